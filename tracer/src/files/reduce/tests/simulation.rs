//! Random schedules, from a small scheduler that keeps its own account of every nanosecond.

use std::collections::BTreeMap;

use proptest::prelude::*;
#[cfg(target_os = "linux")]
use tracer_ebpf::states::{ThreadClock, state};

use super::*;

const CPUS: usize = 3;
/// The states of a thread, as indexes into what [`times`] gives.
const RUNNING: usize = 0;
const RUNNABLE: usize = 1;
const BLOCKED: usize = 2;

/// After a delay, moves a thread on to its next state.
#[derive(Clone, Debug)]
struct Step {
    delay_ns: u64,
    tid: u32,
    /// Where it is woken or runs.
    cpu: usize,
    /// Whether the thread that leaves a CPU in this step stays runnable.
    is_preemption: bool,
}

#[derive(Default)]
struct Scheduler {
    now_ns: u64,
    running: [u32; CPUS],
    states: BTreeMap<u32, usize>,
    trace: Vec<Line>,
    /// The right answer.
    times: BTreeMap<u32, [u64; 3]>,
}

impl Scheduler {
    fn simulate(steps: &[Step], window: &Range<u64>) -> Self {
        let mut scheduler = Self::default();
        for step in steps {
            scheduler.pass_time(step.delay_ns, window);
            scheduler.take(step);
        }
        scheduler.pass_time(5, window);
        scheduler
    }

    fn pass_time(&mut self, ns: u64, window: &Range<u64>) {
        let counted = (self.now_ns..self.now_ns + ns).filter(|time| window.contains(time)).count();
        for (tid, state) in &self.states {
            self.times.entry(*tid).or_default()[*state] += counted as u64;
        }
        self.now_ns += ns;
    }

    fn take(&mut self, step: &Step) {
        if let Some(cpu) = self.running.iter().position(|tid| *tid == step.tid) {
            self.switch(cpu, IDLE, step.is_preemption);
        } else if self.states.insert(step.tid, RUNNABLE) == Some(RUNNABLE) {
            self.switch(step.cpu, step.tid, step.is_preemption);
        } else {
            self.trace.push((self.now_ns, 0, wakeup(step.tid, step.cpu as u32)));
        }
    }

    fn switch(&mut self, cpu: usize, to: u32, is_preemption: bool) {
        let from = std::mem::replace(&mut self.running[cpu], to);
        let (leaving, state) =
            if is_preemption { (Leaving::Runnable, RUNNABLE) } else { (Leaving::Asleep, BLOCKED) };
        self.states.extend([(from, state), (to, RUNNING)]);
        self.states.remove(&IDLE);
        self.trace.push((self.now_ns, cpu as u32, switch(from, leaving, to)));
    }
}

/// Runs the kernel's state machine over a trace, and gives each thread's times as [`times`] does.
/// The switches to a thread at the `unseen` lines do not reach it, as happens in some kernels.
#[cfg(target_os = "linux")]
fn kernel_times(trace: &[Line], end_ns: u64, unseen: &BTreeSet<usize>) -> Vec<(u32, [u64; 3])> {
    let mut clocks = BTreeMap::<u32, ThreadClock>::new();
    let mut cpu_clocks = BTreeMap::<u32, u64>::new();
    let mut running_since = BTreeMap::<u32, u64>::new();
    let mut leave_cpu = |tid: u32, clock: &mut ThreadClock, run: Range<u64>, is_preempted| {
        let cpu_clock = cpu_clocks.entry(tid).or_default();
        *cpu_clock += run.end - run.start;
        if clock.state != state::RUNNING {
            clock.bridge(run.end, *cpu_clock);
        }
        clock.leave_cpu(run.end, *cpu_clock, is_preempted);
    };
    for (line, &(time, _, ref kind)) in trace.iter().enumerate() {
        match *kind {
            EventKind::Wakeup { task, .. } => {
                let clock = clocks.entry(task.id.unwrap()).or_insert_with(|| {
                    let mut clock: ThreadClock = zerocopy::FromZeros::new_zeroed();
                    clock.start(state::BLOCKED, time, 0);
                    clock
                });
                clock.wake(time);
            }
            EventKind::Switch { from, leaving, to } => {
                let [from, to] = [from, to].map(|task| task.id.unwrap());
                if let Some(clock) = clocks.get_mut(&from) {
                    let run = running_since.remove(&from).unwrap()..time;
                    leave_cpu(from, clock, run, leaving == Leaving::Runnable);
                }
                if let Some(clock) = clocks.get_mut(&to) {
                    running_since.insert(to, time);
                    if !unseen.contains(&line) {
                        clock.take_cpu(time);
                    }
                }
            }
            _ => unreachable!("the simulation has no other events"),
        }
    }
    let finish = |(tid, mut clock): (u32, ThreadClock)| {
        match running_since.get(&tid) {
            Some(since) => leave_cpu(tid, &mut clock, *since..end_ns, false),
            None if clock.is_runnable() => _ = clock.take_cpu(end_ns),
            None => _ = clock.wake(end_ns),
        }
        (tid, [clock.running_ns, clock.runnable_ns, clock.blocked_ns])
    };
    clocks.into_iter().map(finish).collect()
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = (0..20u64, 1..6u32, 0..CPUS, any::<bool>())
        .prop_map(|(delay_ns, tid, cpu, is_preemption)| Step { delay_ns, tid, cpu, is_preemption });
    prop::collection::vec(step, 1..80)
}

fn windows() -> impl Strategy<Value = Range<u64>> {
    let part = (0..400u64, 1..400u64).prop_map(|(start, length)| start..start + length);
    prop_oneof![Just(ALL_TIME), part]
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_whole_trace_gives_the_exact_times(steps in steps(), window in windows()) {
        let scheduler = Scheduler::simulate(&steps, &window);
        let (reduced, _) = reduce(scheduler.trace, scheduler.now_ns, window, &[]);
        prop_assert_eq!(times(&reduced), Vec::from_iter(scheduler.times));
        prop_assert_eq!(reduced.quality, Default::default());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_kernel_gives_the_same_times_even_if_it_misses_switches(
        steps in steps(),
        unseen in prop::collection::btree_set(0..80usize, 0..20),
    ) {
        let scheduler = Scheduler::simulate(&steps, &ALL_TIME);
        let of_kernel = kernel_times(&scheduler.trace, scheduler.now_ns, &unseen);
        let (reduced, _) = reduce(scheduler.trace, scheduler.now_ns, ALL_TIME, &[]);
        prop_assert_eq!(of_kernel, times(&reduced));
    }

    #[test]
    fn the_parts_add_up_to_the_lifetime_whichever_events_are_lost(
        steps in steps(),
        window in windows(),
        lost in prop::collection::btree_set(0..80usize, 0..20),
    ) {
        let scheduler = Scheduler::simulate(&steps, &window);
        let numbered = scheduler.trace.into_iter().enumerate();
        let kept = numbered.filter(|(index, _)| !lost.contains(index)).map(|(_, line)| line);
        let (reduced, _) = reduce(kept, scheduler.now_ns, window, &[]);
        for thread in reduced.threads {
            let times = thread.times;
            let parts_ns = times.on_cpu_ns + times.runnable_ns + times.blocked_ns + times.stolen_ns;
            let blocked_ns: u64 = thread.blocked.iter().map(|blocked| blocked.ns).sum();
            let behind_ns: u64 = thread.behind.iter().map(|(_, ns)| ns).sum();
            prop_assert_eq!(parts_ns, times.lifetime_ns);
            prop_assert!(times.lifetime_ns <= scheduler.times[&thread.tid].iter().sum());
            prop_assert_eq!(blocked_ns, times.blocked_ns);
            prop_assert!(behind_ns <= times.runnable_ns);
        }
    }
}
