//! The diagnosis of tables that are made up. Those of real programs are in `tests/diagnoses`.

use proptest::prelude::*;
use tracer_ebpf::histogram::bucket;

use super::diagnose;
use super::evidence::Evidence;
use crate::collectors::memory::tables::{AddedBy, ResidentIn};
use crate::collectors::requests::path::{Callee, Place, State};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::tables::{
    Durations, Kind, Role, Sampled, SampledTime, ThreadTime, Totals,
};
use crate::collectors::summary::account::{Object, ThreadAccount, Times};
use crate::collectors::summary::commands::Parent;
use crate::collectors::summary::report::Diagnosis;
use crate::model::name::Comm;
use crate::model::options::Options;
use crate::model::profile::{Frame, FrameKind, Stack};
use crate::model::slice::Sum;
use crate::model::task::Task;

const MS: u64 = 1_000_000;
const SESSION_NS: u64 = 2000 * MS;

/// A session of one process, whose first thread has the id 1.
#[derive(Default)]
struct Story {
    sum: Sum,
    threads: Vec<ThreadAccount>,
    is_history: bool,
}

fn app() -> Task {
    Task::new(1, Comm::new(b"app"))
}

fn blocked(call: &str, object: Object, woken_by: Option<Task>) -> State {
    State::Blocked { call: Some(call.into()), object, is_io: false, woken_by }
}

fn mutex(woken_by: Option<Task>) -> State {
    blocked("futex", Object::Futex { address: 8, is_mutex: true }, woken_by)
}

impl Story {
    /// `functions` has the root first.
    fn stack(&mut self, functions: &str) -> Option<u32> {
        let names = &mut self.sum.names;
        let first = names.frames.len() as u32;
        let frame = |name| Frame::named(FrameKind::Native, "app", name, 0);
        names.frames.extend(functions.split_whitespace().map(frame));
        let frames = (first..names.frames.len() as u32).collect();
        names.stacks.push(Stack { process: None, thread: None, frames });
        Some(names.stacks.len() as u32 - 1)
    }

    fn places(&mut self, steps: &[(State, &str)]) -> Vec<Place> {
        let place = |(state, functions): &(State, &str)| Place {
            process: app(),
            state: state.clone(),
            stack: self.stack(functions),
        };
        steps.iter().map(place).collect()
    }

    fn thread(&mut self, tid: u32, ms: u64, steps: &[(State, &str)]) {
        let places = self.places(steps);
        self.sum.tables.add(ThreadTime { process: app(), tid, places }, [ms * MS]);
        self.threads.push(ThreadAccount {
            serial: tid.into(),
            lacks_kernel_time: false,
            pid: 1,
            instance: 0,
            tid,
            process: app().comm,
            comm: app().comm,
            times: Times { on_cpu_ns: 1, lifetime_ns: ms * MS, ..Times::default() },
            blocked: Vec::new(),
            behind: Vec::new(),
        });
    }

    fn idle_thread(&mut self, tid: u32) {
        self.thread(tid, 2000, &[(blocked("epoll_wait", Object::Unknown, None), "serve")]);
    }

    fn requests(&mut self, count: u64, ms: u64, steps: &[(State, &str)]) {
        let kind = Kind {
            process: app(),
            role: Role::Server,
            protocol: Protocol::Http,
            name: "GET /".into(),
            peer: ":80".into(),
        };
        let of = Durations { kind: kind.clone(), bucket: bucket(ms * MS) };
        let places = self.places(steps);
        let tables = &mut self.sum.tables;
        tables.add(of.clone(), [count, count * ms * MS]);
        tables.add(Totals(kind), [0, 0, ms * MS]);
        tables.add(Sampled(of.clone()), [1]);
        tables.add(SampledTime { of, places }, [ms * MS]);
    }

    fn sizes(&mut self, megabytes: [u64; 8], functions: &str) {
        for (quarter, size) in (0..).zip(megabytes) {
            self.sum.tables.add(ResidentIn { process: app(), quarter }, [size * 1_000_000; 3]);
        }
        let stack = self.stack(functions);
        let held_and_added = [megabytes[7], megabytes.into_iter().max().unwrap()];
        let bytes = held_and_added.map(|size| size * 1_000_000);
        self.sum.tables.add(AddedBy { process: app(), stack }, bytes);
    }

    fn diagnosis(self) -> Option<Diagnosis> {
        let quality = Default::default();
        let options = Options { is_history: self.is_history, ..Options::DEFAULT };
        diagnose(&Evidence::new(&self.sum, &self.threads, &options, &quality, SESSION_NS))
    }

    #[track_caller]
    fn says(self, cause: &str, words: &str) {
        let diagnosis = self.diagnosis().unwrap();
        let answer = diagnosis.sentences.join(" ");
        assert!(diagnosis.cause == cause && answer.contains(words), "{} {answer}", diagnosis.cause);
    }
}

/// Returns the story of a script that has waited for these children, each for so many milliseconds.
fn script_with(children: &[(Task, u64)]) -> Story {
    let mut story = Story::default();
    story.thread(1, 1, &[(State::Running, "main")]);
    story.threads[0].times.lifetime_ns = SESSION_NS;
    for &(child, ms) in children {
        let steps =
            [(blocked("wait4", Object::Unknown, Some(child)), "main"), (State::Running, "work")];
        let mut places = story.places(&steps);
        places[1].process = child;
        story.sum.tables.add(ThreadTime { process: app(), tid: 1, places }, [ms * MS]);
        story.sum.tables.add(Parent { process: child, parent: app() }, [1]);
    }
    story
}

#[test]
fn a_child_is_named_alone_only_if_it_outweighs_its_like() {
    let child = |pid| Task::new(pid, Comm::new(b"cc"));
    script_with(&[(child(2), 200), (child(3), 1500), (child(4), 200)])
        .says("cpu", "its child cc (3)");
    script_with(&[(child(2), 600), (child(3), 700), (child(4), 600)])
        .says("cpu", "3 children such as");
    let many = Task::many(child(0).comm);
    script_with(&[(child(2), 600), (child(3), 700), (child(4), 600), (many, 5)])
        .says("cpu", "many children such as cc (3)");
    script_with(&[(child(2), 5), (many, 1900)]).says("cpu", "many brief children named cc");
}

#[test]
fn an_idle_pool_does_not_outvote_the_thread_that_works() {
    let mut story = Story::default();
    (1..100).for_each(|tid| story.idle_thread(tid));
    story.thread(100, 1500, &[(blocked("fsync", Object::File("log".into()), None), "main save")]);
    story.thread(100, 500, &[(State::Running, "main parse")]);
    story.says(
        "disk",
        "75% of that is waiting for the disk, in fsync on file log. That is mostly in save.",
    );
}

#[test]
fn the_function_is_the_innermost_that_has_much_of_the_time() {
    let mut story = Story::default();
    for helper in ["split", "trim", "count", "hash"] {
        story.thread(1, 500, &[(State::Running, &format!("main import tokenize {helper}"))]);
    }
    story.says("cpu", "in tokenize, under import.");
}

#[test]
fn a_lock_names_its_holder_through_those_that_had_it_earlier() {
    let mut story = Story::default();
    story.idle_thread(1);
    let wait = || (mutex(Some(app())), "lookup");
    story.requests(50, 40, &[wait(), wait(), (State::Running, "janitor expire")]);
    story.says("lock", "The wait is in lookup. The holder is running on a CPU, in expire");
}

#[test]
fn rare_slow_requests_are_explained_and_fast_ones_are_healthy() {
    let story = |slow_count| {
        let mut story = Story::default();
        story.idle_thread(1);
        story.requests(150, 1, &[(State::Running, "render")]);
        story.requests(slow_count, 200, &[(blocked("nanosleep", Object::Unknown, None), "retry")]);
        story
    };
    story(3).says("sleep", "but 3 of 153 took 200 ms, and 100% of that is sleeping");
    story(0).says("none", "Nothing stands out: app served 150 requests");
}

#[test]
fn threads_that_are_deadlocked_come_before_one_that_works() {
    let mut story = Story::default();
    story.thread(1, 2000, &[(State::Running, "work")]);
    story.thread(2, 2000, &[(mutex(None), "debit")]);
    story.thread(3, 2000, &[(mutex(None), "credit")]);
    story.says("lock", "They wait in debit, and in credit.");
}

#[test]
fn workers_that_take_turns_to_await_input_are_idle() {
    let mut story = Story::default();
    story.idle_thread(1);
    (2..5).for_each(|tid| story.thread(tid, 2000, &[(mutex(None), "serve")]));
    story.says("idle", "is mostly idle");
}

#[test]
fn many_threads_that_each_run_a_little_are_busy_together() {
    let mut story = Story::default();
    for tid in 1..=100 {
        story.idle_thread(tid);
        story.thread(tid, 80, &[(State::Running, "work")]);
    }
    story.says("cpu", "The 100 threads that are not idle take 8.00 s together");
}

#[test]
fn a_thread_that_has_waited_for_a_server_all_along_is_mentioned() {
    let mut story = Story::default();
    story.idle_thread(1);
    let peer = Object::Peer("10.0.0.7:80".parse().unwrap());
    story.thread(2, 2000, &[(blocked("recvfrom", peer, None), "ask_billing")]);
    story.threads[1].times.on_cpu_ns = 0;
    story.says(
        "idle",
        "Also: app (1) had 1 thread waiting for 10.0.0.7:80 for all of the session's",
    );
}

#[test]
fn memory_is_the_cause_only_if_it_keeps_growing() {
    let story = |sizes| {
        let mut story = Story::default();
        story.idle_thread(1);
        story.sizes(sizes, "serve remember");
        story
    };
    story([10, 20, 30, 40, 50, 60, 70, 80]).says("memory", "by 70 MB in 2.00 s, to 80 MB");
    story([10, 80, 80, 80, 80, 80, 80, 80]).says("idle", "is mostly idle");
    story([10, 80, 10, 80, 10, 80, 10, 80]).says("idle", "is mostly idle");
}

#[test]
fn the_history_finds_large_growth_that_is_over() {
    let story = |sizes| {
        let mut story = Story { is_history: true, ..Story::default() };
        story.idle_thread(1);
        story.sizes(sizes, "serve remember");
        story
    };
    story([10, 10, 10, 300, 600, 900, 0, 0]).says("memory", "by 890 MB in 1.00 s, to 900 MB");
    story([10, 10, 10, 30, 60, 90, 0, 0]).says("idle", "is mostly idle");
    story([10, 900, 900, 900, 900, 900, 0, 0]).says("idle", "is mostly idle");
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// A recording can hold any paths at all.
    #[test]
    fn any_paths_give_an_answer_whose_figures_are_in_range(
        rows in prop::collection::vec(
            (0..4u32, 0..3000u64, prop::collection::vec((0..10usize, 0..3usize), 1..5)),
            1..12,
        ),
    ) {
        let other = Task::new(2, Comm::new(b"other"));
        let callee =
            Callee { protocol: Protocol::Redis, name: "GET".into(), peer: ":1".into(), process: None };
        let states = [
            State::InSocket,
            State::Running,
            State::Faulting,
            State::Unknown,
            State::Runnable { is_throttled: false },
            State::Calling(callee),
            mutex(None),
            mutex(Some(app())),
            blocked("read", Object::Pipe, Some(other)),
            blocked("futex", Object::Unknown, Some(app())),
        ];
        let mut story = Story::default();
        for (tid, ms, steps) in rows {
            let step = |(state, stack): (usize, usize)| (states[state].clone(), ["", "a", "a b"][stack]);
            let steps = Vec::from_iter(steps.into_iter().map(step));
            match tid {
                0 => story.requests(1 + ms % 7, ms, &steps),
                _ => story.thread(tid, ms, &steps),
            }
        }
        if let Some(diagnosis) = story.diagnosis() {
            let answer = diagnosis.sentences.join(" ");
            prop_assert!(!answer.is_empty() && !answer.contains("NaN"), "{answer}");
            prop_assert!(diagnosis.best_ns <= diagnosis.now_ns);
        }
    }
}

#[test]
fn growth_names_a_second_function_that_may_be_keeping_what_the_first_has_freed() {
    let mut story = Story::default();
    story.idle_thread(1);
    story.sizes([10, 20, 30, 40, 50, 60, 70, 80], "main handle render");
    let stack = story.stack("main handle remember");
    story.sum.tables.add(AddedBy { process: app(), stack }, [40_000_000; 2]);
    story.says(
        "memory",
        "67% of what is new was added by render, under handle, and 33% by remember",
    );
}
