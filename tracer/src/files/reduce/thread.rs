//! A thread's state, and the account of its time.

use std::collections::BTreeMap;
use std::ops::Range;

use super::log::Wait;
use super::{Names, overlap};
use crate::collectors::summary::account::{Blocked, Object, ThreadAccount, Times};
use crate::model::name::Comm;
use crate::model::task::Task;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Unknown,
    Running {
        cpu: u32,
    },
    Runnable,
    Blocked {
        is_uninterruptible: bool,
    },
}

#[derive(Default)]
pub struct Thread {
    pub tid: u32,
    /// `None` until an event says which process it is in.
    pub pid: Option<u32>,
    pub comm: Comm,
    pub state: State,
    since_ns: u64,
    /// Its time is in the account up to this.
    counted_ns: u64,
    pub has_appeared: bool,
    pub is_exiting: bool,
    /// It runs no program.
    pub is_kernel: bool,
    /// The name of the system call that it is in, and since when.
    call: Option<(u32, u64)>,
    pub wait: Option<Wait>,
    pub last_wait: Option<Wait>,
    /// A marker has come for the wait in progress.
    pub is_marked: bool,
    /// All of its time on a CPU, in the window or not.
    pub all_cpu_ns: u64,
    times: Times,
    /// The time, the wakeups and the longest wait, by call and by whether it could be interrupted.
    blocked: BTreeMap<(Option<u32>, bool), (u64, u64, u64)>,
    pub behind: BTreeMap<Task, u64>,
}

impl Thread {
    /// Creates a thread whose state is unknown, with no time counted.
    pub fn new(tid: u32) -> Self {
        Self { tid, ..Self::default() }
    }

    /// Makes the state unknown and drops any wait. An event is missing, so the time since the last
    /// one goes to no state.
    pub fn forget(&mut self) {
        self.state = State::Unknown;
        self.wait = None;
        self.is_marked = false;
    }

    /// Moves the thread to `state`, and returns the state that it was in and for how long. With no
    /// window, no account is kept.
    pub fn enter(
        &mut self,
        state: State,
        now_ns: u64,
        window: Option<&Range<u64>>,
    ) -> (State, u64) {
        if let Some(window) = window {
            self.count(now_ns, window, state != State::Unknown);
        }
        let ns = now_ns - std::mem::replace(&mut self.since_ns, now_ns);
        self.all_cpu_ns += if matches!(self.state, State::Running { .. }) { ns } else { 0 };
        (std::mem::replace(&mut self.state, state), ns)
    }

    /// Notes that the thread enters `call`, or with `None` that it returns. Returns the call that
    /// it was in, and since when.
    pub fn change_call(
        &mut self,
        call: Option<u32>,
        now_ns: u64,
        window: &Range<u64>,
    ) -> Option<(u32, u64)> {
        self.count(now_ns, window, false);
        std::mem::replace(&mut self.call, call.map(|name| (name, now_ns)))
    }

    fn count(&mut self, now_ns: u64, window: &Range<u64>, is_woken: bool) {
        let ns = overlap(std::mem::replace(&mut self.counted_ns, now_ns)..now_ns, window);
        let times = &mut self.times;
        match self.state {
            _ if ns == 0 => return,
            State::Unknown => return,
            State::Running { .. } => {
                times.on_cpu_ns += ns;
                times.kernel_ns += self.call.map_or(0, |_| ns);
            }
            State::Runnable => times.runnable_ns += ns,
            State::Blocked { is_uninterruptible } => {
                times.blocked_ns += ns;
                let sums = self
                    .blocked
                    .entry((self.call.map(|(name, _)| name), is_uninterruptible))
                    .or_default();
                let so_far_ns = overlap(self.since_ns..now_ns, window).min(sums.0 + ns);
                *sums = (sums.0 + ns, sums.1 + u64::from(is_woken), sums.2.max(so_far_ns));
            }
        }
        times.lifetime_ns += ns;
    }

    /// Returns the account of the thread's time, as a thread of `process`. All the CPU time of a
    /// kernel thread is kernel time.
    pub fn into_account(self, process: Task, names: &Names) -> ThreadAccount {
        let blocked = self.blocked.into_iter().map(
            |((call, is_uninterruptible), (ns, wakeups, longest_ns))| {
                let call = call.and_then(|name| Some(names.get(name).call.as_ref()?.name.clone()));
                let object = if is_uninterruptible { Object::Kernel } else { Object::Unknown };
                Blocked { longest_ns, ..Blocked::plain(call, object, wakeups, ns) }
            },
        );
        let Self { tid, comm, mut times, .. } = self;
        if self.is_kernel {
            times.kernel_ns = times.on_cpu_ns;
        }
        let blocked = blocked.collect();
        let behind = self.behind.into_iter().collect();
        ThreadAccount {
            serial: 0,
            lacks_kernel_time: false,
            pid: process.id.unwrap_or(tid),
            instance: process.instance,
            tid,
            process: process.comm,
            comm,
            times,
            blocked,
            behind,
        }
    }
}
