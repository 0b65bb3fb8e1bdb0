//! The scheduler's state machine: a thread is running, runnable or blocked, and every nanosecond
//! goes to one of those. It is here, and free of BPF, so that tests can run it.

pub mod state {
    pub const RUNNING: u32 = 0;
    /// Waiting for a CPU since it was woken, or since it was preempted.
    pub const WOKEN: u32 = 1;
    pub const PREEMPTED: u32 = 2;
    pub const BLOCKED: u32 = 3;
}

crate::shared! {
    pub struct ThreadClock {
        pub state: u32,
        /// The wait for a CPU was seen to begin, so its length is a sample of latency.
        pub saw_wait_begin: u32,
        /// When the state began. The totals do not have the time since then.
        pub since: u64,
        /// The thread's CPU clock at its last switch.
        cpu_at_switch: u64,
        /// From each switch to the next, which includes what a hypervisor has stolen.
        pub running_ns: u64,
        pub runnable_ns: u64,
        pub blocked_ns: u64,
    }
}

/// The time off CPU before a switch that the kernel did not report.
#[derive(Clone, Copy)]
pub struct Gap {
    pub was_blocked: bool,
    pub ns: u64,
    pub ended: u64,
}

impl ThreadClock {
    /// Starts the clock of a thread that is found in `state`, with this reading of its CPU clock.
    #[inline(always)]
    pub fn start(&mut self, state: u32, time: u64, cpu_time: u64) {
        *self = zerocopy::FromZeros::new_zeroed();
        self.state = state;
        self.since = time;
        self.cpu_at_switch = cpu_time;
    }

    /// Returns whether the thread is waiting for a CPU.
    #[inline(always)]
    pub fn is_runnable(&self) -> bool {
        matches!(self.state, state::WOKEN | state::PREEMPTED)
    }

    /// Returns how long the thread has been in its state.
    #[inline(always)]
    pub fn elapsed(&self, time: u64) -> u64 {
        time.saturating_sub(self.since)
    }

    /// Returns the wall time that the thread has spent on a CPU, up to `time`.
    #[inline(always)]
    pub fn running_until(&self, time: u64) -> u64 {
        self.running_ns + if self.state == state::RUNNING { self.elapsed(time) } else { 0 }
    }

    #[inline(always)]
    fn enter(&mut self, state: u32, time: u64) -> u64 {
        let ns = self.elapsed(time);
        self.state = state;
        self.since = time;
        self.saw_wait_begin = 1;
        ns
    }

    /// Takes a running thread off its CPU.
    #[inline(always)]
    pub fn leave_cpu(&mut self, time: u64, cpu_time: u64, is_preempted: bool) {
        let state = if is_preempted { state::PREEMPTED } else { state::BLOCKED };
        self.running_ns += self.enter(state, time);
        self.cpu_at_switch = cpu_time;
    }

    /// Makes a blocked thread runnable, and returns how long it was blocked.
    #[inline(always)]
    pub fn wake(&mut self, time: u64) -> u64 {
        let ns = self.enter(state::WOKEN, time);
        self.blocked_ns += ns;
        ns
    }

    /// Puts a runnable thread on a CPU, and returns how long it waited.
    #[inline(always)]
    pub fn take_cpu(&mut self, time: u64) -> u64 {
        let ns = self.enter(state::RUNNING, time);
        self.runnable_ns += ns;
        ns
    }

    /// Notes that the thread is on a CPU, though its switch or its wakeup was not seen. Its CPU
    /// clock says how much of the time since its last state it has run.
    #[inline(always)]
    pub fn bridge(&mut self, time: u64, cpu_time: u64) -> Gap {
        let was_blocked = self.state == state::BLOCKED;
        let elapsed = self.enter(state::RUNNING, time);
        let ran = cpu_time.saturating_sub(self.cpu_at_switch).min(elapsed);
        let ns = elapsed - ran;
        self.blocked_ns += if was_blocked { ns } else { 0 };
        self.runnable_ns += if was_blocked { 0 } else { ns };
        self.running_ns += ran;
        self.cpu_at_switch = cpu_time;
        Gap { was_blocked, ns, ended: time - ran }
    }
}
