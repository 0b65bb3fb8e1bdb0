//! The path of each thread, piece by piece, for programs that serve no requests.

use tracer_ebpf::requests::Progress;

use super::brief::BriefProcesses;
use super::effort::Effort;
use super::history::History;
use super::log::Log;
use super::rate_limit::RateLimiter;
use super::stacks::Stacks;
use super::walk::{Thread, Walk};
use crate::backend::ebpf::recorder::task;
use crate::collectors::requests::path::{State, for_each_innermost};
use crate::collectors::requests::tables::{OffCpu, SHORTEST_PATH_NS, ThreadTime};
use crate::model::table::Tables;

/// Each piece may read so many entries, whatever the others have taken.
const LEAST_ENTRIES: u64 = 64;
/// Of a slice. Past these, time goes only to the rows that there are.
const MAX_ROWS: usize = 100_000;

#[derive(Default)]
pub struct Threads {
    pub effort: Effort,
    /// When the session began.
    pub began: u64,
    pending: Vec<Progress>,
    pub brief: BriefProcesses,
    rate_limit: RateLimiter,
    times: Tables,
    /// The steps that have found no room, since this was last taken.
    pub dropped_steps: u64,
    off_cpu: Tables,
}

impl Threads {
    /// Notes for how long a thread has been off CPU, as a slice of the history ends.
    pub fn note_off_cpu(&mut self, flush: &Progress) {
        self.off_cpu.add(OffCpu { tid: flush.tid }, [flush.off_cpu_ns]);
    }

    /// Takes the next piece of a thread's time.
    pub fn add(&mut self, piece: Progress) {
        if piece.tid == piece.process.id && (1..SHORTEST_PATH_NS).contains(&piece.lifetime_ns) {
            self.brief.add(task(&piece.process));
        }
        let since = piece.since.max(self.began);
        let is_of_pool = piece.tid != piece.process.id && piece.time > since;
        if piece.time > since + SHORTEST_PATH_NS || is_of_pool {
            self.pending.push(Progress { since, ..piece });
        }
    }

    /// Works out the pieces that have ended by this time.
    pub fn explain(&mut self, log: &impl Log, history: &History, stacks: &mut Stacks, until: u64) {
        for piece in Vec::from_iter(self.pending.extract_if(.., |piece| piece.time <= until)) {
            let Progress { tid, position, since, time, .. } = piece;
            let process = self.brief.in_path(task(&piece.process));
            let allowed = RateLimiter::entries_in(time - since, self.effort.cpu_share)
                * u64::from(self.rate_limit.is_left(time));
            let walk = Walk::new(log, history, stacks).within(allowed.max(LEAST_ENTRIES));
            let thread = Thread { process, tid, position };
            let (mut path, entries) =
                walk.path_of_thread(thread, since..time, self.effort.nested_wait_ns, &self.brief);
            self.rate_limit.pay(time, 1, entries, self.effort.cpu_share);

            path.retain(|step| step.place.state != State::Unknown);
            // A server can have a new thread for each request.
            let tid = if time - since > SHORTEST_PATH_NS { tid } else { 0 };
            let known_ns = path.iter().map(|step| step.ns).sum::<u64>();
            let scale = (time - since) as f64 / known_ns.max(1) as f64;
            for_each_innermost(&path, |places, ns, _| {
                let key = ThreadTime { process, tid, places: places.into() };
                self.add_time(key, (ns as f64 * scale) as u64);
            });
        }
    }

    fn add_time(&mut self, key: ThreadTime, ns: u64) {
        if self.times.row_count() < MAX_ROWS || self.times.has(&key) {
            self.times.add(key, [ns]);
        } else {
            self.dropped_steps += 1;
        }
    }

    /// Moves the times so far to `rows`.
    pub fn take_rows(&mut self, rows: &mut Tables) {
        rows.absorb(std::mem::take(&mut self.times));
        rows.absorb(std::mem::take(&mut self.off_cpu));
    }
}

#[test]
fn a_step_that_finds_no_room_is_counted() {
    let time = |tid| ThreadTime {
        process: crate::model::task::Task::new(1, Default::default()),
        tid,
        places: Vec::new(),
    };
    let mut threads = Threads::default();
    (0..=MAX_ROWS as u32).chain([0]).for_each(|tid| threads.add_time(time(tid), 5));
    assert_eq!(threads.dropped_steps, 1);
    assert_eq!(threads.times.rows::<ThreadTime, 1>().next().unwrap().1, [10]);
}
