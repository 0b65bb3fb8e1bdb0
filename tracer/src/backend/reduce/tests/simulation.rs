//! Random schedules, from a small scheduler that keeps its own account of every nanosecond.

use std::collections::BTreeMap;

use proptest::prelude::*;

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
        let (snapshot, _) = reduce(scheduler.trace, scheduler.now_ns, window, &[]);
        prop_assert_eq!(times(&snapshot), Vec::from_iter(scheduler.times));
        prop_assert_eq!(snapshot.quality, Default::default());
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
        let (snapshot, _) = reduce(kept, scheduler.now_ns, window, &[]);
        for thread in snapshot.threads {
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
