//! Telling apart the tasks of a timeline that had one id, by their START and EXIT rows.

use foldhash::HashMap;

use super::event::{Event, Op};

/// The holders of each id are numbered from 0, in the order of time.
#[derive(Default)]
pub struct Lifetimes {
    processes: HashMap<u32, Holders>,
    threads: HashMap<u32, Holders>,
}

#[derive(Default)]
struct Holders {
    /// When each of them ended.
    ends: Vec<u64>,
    /// How many threads the last one has.
    alive: u64,
    leader_has_exited: bool,
}

impl Holders {
    fn observe(&mut self, event: &Event, is_leader: bool) -> u64 {
        let has_ended = self.alive == 0 && self.leader_has_exited;
        if has_ended && is_leader && event.op == Op::Start {
            self.leader_has_exited = false;
        } else if has_ended {
            // A thread that was there before the trace may have no START, and is seen only now.
            self.ends.pop();
        }
        let number = self.ends.len() as u64;
        match event.op {
            Op::Start => self.alive += 1,
            Op::Exit { .. } => {
                self.alive = self.alive.saturating_sub(1);
                self.leader_has_exited |= is_leader;
                if self.alive == 0 && self.leader_has_exited {
                    self.ends.push(event.wall_ns);
                }
            }
            _ => self.alive = self.alive.max(1),
        }
        number
    }

    fn at(&self, wall_ns: u64) -> u64 {
        self.ends.partition_point(|end| *end < wall_ns) as u64
    }
}

/// Which holder of a pid, and which of a tid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instances {
    pub process: u64,
    pub thread: u64,
}

impl Lifetimes {
    /// Takes the next row of a timeline, and says whose it is.
    pub fn observe(&mut self, event: &Event) -> Instances {
        let process = self.processes.entry(event.pid).or_default();
        let thread = self.threads.entry(event.tid).or_default();
        Instances {
            process: process.observe(event, event.tid == event.pid),
            thread: thread.observe(event, true),
        }
    }

    /// Returns which process and thread had these ids at a time. It is for events that are not rows
    /// of the timeline.
    pub fn at(&self, pid: u32, tid: u32, wall_ns: u64) -> Instances {
        Instances {
            process: self.processes.get(&pid).map_or(0, |holders| holders.at(wall_ns)),
            thread: self.threads.get(&tid).map_or(0, |holders| holders.at(wall_ns)),
        }
    }
}

#[test]
fn an_id_has_a_new_holder_only_after_the_old_one_has_ended() {
    let exit = Op::Exit { cpu_ns: 0 };
    let rows = [
        (5, Op::Start, [0, 0]),
        (6, Op::Start, [0, 0]),
        (6, exit, [0, 0]),
        (6, Op::Start, [0, 1]),
        (5, exit, [0, 0]),
        (6, exit, [0, 1]),
        // This thread had no START, so the process has not ended after all.
        (7, Op::Sched { cpu_ns: 0 }, [0, 0]),
        (7, exit, [0, 0]),
        (5, Op::Start, [1, 1]),
    ];
    let mut lifetimes = Lifetimes::default();
    for (wall_ns, (tid, op, [process, thread])) in (0..).zip(rows) {
        let event = Event { wall_ns, pid: 5, tid, comm: Default::default(), op };
        assert_eq!(lifetimes.observe(&event), Instances { process, thread }, "row {wall_ns}");
    }
    assert_eq!([7, 8].map(|wall_ns| lifetimes.at(5, 5, wall_ns).process), [0, 1]);
}
