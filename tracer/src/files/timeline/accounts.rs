//! The summary that a timeline can give: time on and off CPU, by thread where the rows name one,
//! and else by process.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};

use crate::files::reading::{MAX_VALUE, Reading};
use crate::files::reduce::overlap;
use crate::model::event::{Event, Op};

use crate::collectors::summary::account::{Blocked, Object, ThreadAccount, Times};
use crate::model::lifetimes::{Instances, Lifetimes};
use crate::model::name::Comm;

pub struct Accounts {
    origin_ns: u64,
    pub now_ns: u64,
    window: Range<u64>,
    lifetimes: Lifetimes,
    /// By pid and tid, and then by which of their holders it is.
    tasks: BTreeMap<(u32, u32, u64, u64), Task>,
    /// Read and written.
    bytes: [u64; 2],
    total: u64,
}

#[derive(Default)]
struct Task {
    comm: Comm,
    /// How many of its threads have been alive since `since_ns`.
    alive: u64,
    since_ns: u64,
    lifetime_ns: u64,
    on_cpu_ns: u64,
}

impl Task {
    fn age(&mut self, now_ns: u64, window: &Range<u64>) {
        let lived = overlap(std::mem::replace(&mut self.since_ns, now_ns)..now_ns, window);
        self.lifetime_ns = self.lifetime_ns.saturating_add(lived.saturating_mul(self.alive));
    }
}

impl Accounts {
    /// Creates empty accounts for a timeline that begins at `origin_ns`. Only the time and the
    /// bytes within `window` count.
    pub fn new(origin_ns: u64, window: Range<u64>) -> Self {
        Self {
            origin_ns,
            now_ns: origin_ns,
            window,
            lifetimes: Lifetimes::default(),
            tasks: BTreeMap::new(),
            bytes: [0; 2],
            total: 0,
        }
    }

    /// Counts a row, which must not be earlier than the last. Fails if the values of all rows add
    /// up to 2^62 or more.
    pub fn add(&mut self, event: &Event) -> Result<()> {
        let Event { wall_ns, pid, tid, comm, op } = *event;
        self.now_ns = wall_ns;
        self.total += op.amount();
        ensure!(
            self.total < MAX_VALUE,
            "its values add up to more than 2^62, which cannot be true"
        );
        if let Some(bytes) = op.bytes() {
            self.bytes[usize::from(matches!(op, Op::Write { .. }))] +=
                bytes * u64::from(self.window.contains(&wall_ns));
            return Ok(());
        }
        let Instances { process, thread } = self.lifetimes.observe(event);
        let task = self.tasks.entry((pid, tid, process, thread)).or_default();
        task.comm = comm;
        task.age(wall_ns, &self.window);
        match op {
            Op::Start => task.alive += 1,
            Op::Exit { .. } => task.alive = task.alive.saturating_sub(1),
            _ => {
                // A thread that was there before the trace may have no START.
                task.alive = task.alive.max(1);
                task.on_cpu_ns +=
                    overlap(wall_ns.saturating_sub(op.amount())..wall_ns, &self.window);
            }
        }
        Ok(())
    }

    /// Ends the input at its last row, and adds the accounts to `reading` if a summary is needed.
    pub fn finish(self, reading: &mut Reading) -> Result<()> {
        reading.end(self.now_ns - self.origin_ns)?;
        if !reading.query.needs.has("summary") {
            return Ok(());
        }
        let account = |((pid, tid, instance, _), mut task): (_, Task)| {
            task.age(self.now_ns, &self.window);
            let Task { comm, on_cpu_ns, .. } = task;
            let blocked_ns = task.lifetime_ns.saturating_sub(on_cpu_ns);
            let times = Times {
                lifetime_ns: on_cpu_ns + blocked_ns,
                on_cpu_ns,
                blocked_ns,
                ..Times::default()
            };
            let blocked = vec![Blocked::plain(None, Object::OffCpu, 0, blocked_ns)];
            ThreadAccount {
                serial: 0,
                lacks_kernel_time: true,
                pid,
                instance,
                tid,
                process: comm,
                comm,
                times,
                blocked,
                behind: Vec::new(),
            }
        };
        let threads = self.tasks.into_iter().map(account).collect();
        let [read, written] = self.bytes;
        reading.quality().note("summary: a timeline does not tell waiting for a CPU from being blocked, so both are shown as blocked");
        reading.quality().note(format!("its sockets read {read} bytes, and wrote {written}"));
        reading.add_accounts(threads)
    }
}
