//! Short traces, each of one thing that the scheduler or a tracer does.

use super::Leaving::{Asleep, Otherwise, Runnable, Uninterruptible};
use super::*;
use crate::collectors::summary::account::Object;

const END_NS: u64 = 100;

struct Story {
    name: &'static str,
    trace: Vec<Line>,
    window: Range<u64>,
    tids: &'static [u32],
    /// As [`times`] gives them.
    times: &'static [(u32, [u64; 3])],
    /// As [`waits`] gives them.
    waits: (u64, u64),
}

const WHOLE: Story =
    Story { name: "", trace: Vec::new(), window: ALL_TIME, tids: &[], times: &[], waits: (0, 0) };

fn reduce_whole(trace: Vec<Line>) -> Reduced {
    reduce(trace, END_NS, ALL_TIME, &[]).0
}

fn one_wakeup() -> Vec<Line> {
    vec![(10, 0, wakeup(1, 0)), (30, 0, leave_idle(1)), (60, 0, switch(1, Asleep, IDLE))]
}

fn preemption() -> Vec<Line> {
    vec![
        (10, 0, leave_idle(1)),
        (20, 0, wakeup(2, 0)),
        (25, 0, switch(1, Runnable, 2)),
        (65, 0, switch(2, Asleep, 1)),
    ]
}

fn migration() -> Vec<Line> {
    vec![
        (0, 0, leave_idle(2)),
        (0, 1, leave_idle(3)),
        (10, 0, wakeup(1, 0)),
        (40, 0, EventKind::Migration { tid: 1, cpu: 1 }),
        (50, 1, switch(3, Asleep, 1)),
    ]
}

/// The switch from thread 1 to thread 2 is missing.
fn lost_switch() -> Vec<Line> {
    vec![
        (10, 0, leave_idle(1)),
        (50, 0, switch(2, Asleep, IDLE)),
        (60, 0, leave_idle(1)),
        (70, 0, switch(1, Asleep, IDLE)),
    ]
}

fn gap_in_first_wait() -> Vec<Line> {
    vec![
        (10, 0, wakeup(1, 0)),
        (15, 0, EventKind::Gap { until_ns: 25, events: 7, packets: 2 }),
        (30, 0, leave_idle(1)),
        (40, 0, switch(1, Asleep, IDLE)),
        (50, 0, wakeup(1, 0)),
        (53, 0, leave_idle(1)),
    ]
}

fn reused_tid() -> Vec<Line> {
    vec![
        (10, 0, leave_idle(1)),
        (25, 0, EventKind::Exit { tid: 1 }),
        (30, 0, switch(1, Otherwise, IDLE)),
        (50, 0, wakeup(1, 0)),
        (55, 0, leave_idle(1)),
    ]
}

fn stories() -> Vec<Story> {
    vec![
        Story {
            name: "a wakeup",
            trace: one_wakeup(),
            times: &[(1, [30, 20, 40])],
            waits: (1, 20),
            ..WHOLE
        },
        Story {
            name: "a wakeup of a thread that is runnable or running changes nothing",
            trace: vec![
                (10, 0, wakeup(1, 0)),
                (20, 0, wakeup(1, 0)),
                (30, 0, leave_idle(1)),
                (40, 1, wakeup(1, 0)),
            ],
            times: &[(1, [70, 20, 0])],
            waits: (1, 20),
            ..WHOLE
        },
        Story {
            name: "a preempted thread is runnable, but has had no wakeup",
            trace: preemption(),
            times: &[(1, [50, 40, 0]), (2, [40, 5, 35])],
            waits: (1, 5),
            ..WHOLE
        },
        Story {
            name: "a migration does not split a wait",
            trace: migration(),
            times: &[(1, [50, 40, 0]), (2, [100, 0, 0]), (3, [50, 0, 50])],
            waits: (1, 40),
            ..WHOLE
        },
        Story {
            name: "the time around a lost switch goes to no state",
            trace: lost_switch(),
            times: &[(1, [10, 0, 30]), (2, [0, 0, 50])],
            ..WHOLE
        },
        Story {
            name: "a wait across a gap is not counted",
            trace: gap_in_first_wait(),
            times: &[(1, [57, 23, 10])],
            waits: (1, 3),
            ..WHOLE
        },
        Story {
            name: "a reused tid is another thread",
            trace: reused_tid(),
            times: &[(1, [20, 0, 0]), (1, [45, 5, 0])],
            waits: (1, 5),
            ..WHOLE
        },
        Story {
            name: "a stopped thread has not ended",
            trace: vec![(10, 0, leave_idle(1)), (30, 0, switch(1, Otherwise, IDLE))],
            times: &[(1, [20, 0, 70])],
            ..WHOLE
        },
        Story {
            name: "a window cuts states, but a wait that ends in it counts whole",
            trace: one_wakeup(),
            window: 25..70,
            times: &[(1, [30, 5, 10])],
            waits: (1, 20),
            ..WHOLE
        },
        Story {
            name: "a wait that ends before the window is not counted",
            trace: one_wakeup(),
            window: 40..50,
            times: &[(1, [10, 0, 0])],
            ..WHOLE
        },
        Story {
            name: "only the listed threads count",
            trace: preemption(),
            tids: &[1],
            times: &[(1, [50, 40, 0])],
            ..WHOLE
        },
    ]
}

#[test]
fn each_story_has_its_known_times_and_waits() {
    for story in stories() {
        let (reduced, _) = reduce(story.trace, END_NS, story.window, story.tids);
        assert_eq!(times(&reduced), story.times, "{}", story.name);
        assert_eq!(waits(&reduced), story.waits, "{}", story.name);
    }
}

#[test]
fn runnable_time_is_blamed_on_the_process_that_had_the_cpu() {
    let reduced = reduce_whole(preemption());
    assert_eq!(reduced.threads[0].behind, [(task(2), 40)]);
    assert_eq!(reduced.threads[1].behind, [(task(1), 5)]);
}

#[test]
fn a_migrated_wait_is_shared_between_the_threads_on_both_cpus() {
    let reduced = reduce_whole(migration());
    let wait = &reduced.wakeups.worst[0];
    assert_eq!((wait.task, wait.cpu, wait.woken_ns, wait.delay_ns), (task(1), 1, 10, 40));
    let shares = wait.time_by_thread().into_iter().filter(|(_, ns)| *ns > 0);
    assert_eq!(shares.collect::<Vec<_>>(), [(Some(task(2)), 30), (Some(task(3)), 10)]);
}

#[test]
fn what_a_trace_lacks_is_reported() {
    assert_eq!(reduce_whole(preemption()).quality, Default::default());
    let notes = reduce_whole(lost_switch()).quality.notes;
    assert!(notes[0].starts_with("the trace lacks at least 1 switch"), "{notes:?}");
    let lost = reduce_whole(gap_in_first_wait()).quality.lost;
    assert_eq!((lost["discarded_events"], lost["discarded_packets"]), (7, 2));
    let (after_the_gap, _) = reduce(gap_in_first_wait(), END_NS, 40..END_NS, &[]);
    assert!(after_the_gap.quality.is_complete());
}

#[test]
fn a_reused_tid_ends_and_starts_again() {
    let (reduced, rows) = reduce(reused_tid(), END_NS, ALL_TIME, &[]);
    assert_ne!(reduced.threads[0].owner(), reduced.threads[1].owner());
    assert_eq!(
        rows.iter().map(|row| (row.wall_ns, row.op)).collect::<Vec<_>>(),
        [
            (10, Op::Start),
            (30, Op::Sched { cpu_ns: 20 }),
            (30, Op::Exit { cpu_ns: 20 }),
            (50, Op::Start)
        ]
    );
}

#[test]
fn a_system_call_has_its_duration_its_kernel_time_and_its_sleep() {
    let reduced = reduce_whole(vec![
        (0, 0, leave_idle(1)),
        (10, 0, EventKind::Enter),
        (14, 0, switch(1, Uninterruptible, IDLE)),
        (44, 0, wakeup(1, 0)),
        (46, 0, leave_idle(1)),
        (49, 0, EventKind::Return { result: -5 }),
    ]);
    let thread = &reduced.threads[0];
    assert_eq!(thread.times.kernel_ns, 7);
    let [sleep] = &thread.blocked[..] else { panic!("{:?}", thread.blocked) };
    assert_eq!((sleep.call.as_deref(), &sleep.object), (Some("read"), &Object::Kernel));
    assert_eq!((sleep.wakeups, sleep.ns, sleep.longest_ns), (1, 30, 30));
    let read = reduced.calls.iter().find(|stats| stats.call.name == "read").unwrap();
    assert_eq!((read.entered, read.returns.errors, read.returns.durations.total_ns()), (1, 1, 39));
}
