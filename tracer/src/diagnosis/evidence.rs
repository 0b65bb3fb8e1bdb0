//! What a session has gathered, in the form in which the diagnosis reads it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use crate::collectors::requests::lacks_transfers;
use crate::collectors::requests::path::Place;
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::report::names::Names;
use crate::collectors::requests::report::rows::{self, Row};
use crate::collectors::requests::tables::{Role, SHORTEST_PATH_NS, ThreadTime};
use crate::collectors::summary::account::ThreadAccount;
use crate::collectors::summary::commands::{self, Launches, Parent};
use crate::model::name::Comm;
use crate::model::options::Options;
use crate::model::profile::StackValue;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::Tables;
use crate::model::task::{Identity, Task};
use crate::runtimes::code::{Code, Codes};

/// A recording can have circles of parents.
const MAX_GENERATIONS: usize = 64;
/// The commands by which a client of Redis waits for work.
#[rustfmt::skip]
const AWAITS_WORK: [&str; 12] = [
    "BLMOVE", "BLMPOP", "BLPOP", "BRPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN",
    "PSUBSCRIBE", "SUBSCRIBE", "XREAD", "XREADGROUP",
];

/// Time in one innermost step of a path.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// The outermost first. There is at least one.
    pub places: &'a [Place],
    pub ns: f64,
}

/// A stack, and the time or the bytes that it has.
pub type Weighted = (Rc<Code>, f64);

pub struct Evidence<'a> {
    pub tables: &'a Tables,
    pub options: &'a Options,
    pub duration_ns: u64,
    pub threads: &'a [ThreadAccount],
    /// Of each thread, by its process and its id.
    pub paths: BTreeMap<(Identity, u32), Vec<Share<'a>>>,
    pub names: Names,
    pub requests: Vec<Row>,
    /// Some reads and writes are missing, and so requests and the replies to others.
    pub lacks_transfers: bool,
    /// The addresses at which processes of each name have asked for their next job.
    pub work_queues: BTreeSet<(Comm, Arc<str>)>,
    pub codes: Codes<'a>,
    /// The tasks that runtimes have parked, by the name of their process.
    parked: BTreeMap<Comm, Vec<Weighted>>,
    launches: Launches,
    traced: BTreeMap<Identity, Task>,
    /// By the name of a process, the names of the parents that such processes have had.
    parent_names: BTreeMap<Comm, BTreeSet<Comm>>,
}

impl<'a> Evidence<'a> {
    /// Gathers it from the tables and the accounts of a session that has lasted so long.
    pub fn new(
        sum: &'a Sum,
        threads: &'a [ThreadAccount],
        options: &'a Options,
        quality: &Quality,
        duration_ns: u64,
    ) -> Self {
        let tables = &sum.tables;
        let codes = Codes::new(&sum.names);
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        for (ThreadTime { process, tid, places }, [ns]) in tables.rows() {
            let share = Share { places, ns: ns as f64 };
            paths.entry((process.identity(), *tid)).or_default().push(share);
        }
        let mut parked = BTreeMap::<_, Vec<_>>::new();
        for (&StackValue { profile, stack }, [ns]) in tables.rows() {
            let process = sum.names.stacks.get(stack as usize).and_then(|stack| stack.process);
            if let Some(comm) = process.filter(|_| profile == StackValue::PARKED) {
                parked.entry(comm).or_default().push((codes.get(Some(stack)), ns as f64));
            }
        }
        let names = Names::new(tables, &options.routes);
        let requests = rows::all(tables, &names);
        let kinds = requests.iter().map(|row| &row.kind);
        let work_queues = kinds.filter(|kind| awaits_work(kind.protocol, &kind.name));
        let work_queues = work_queues.map(|kind| (kind.process.comm, kind.peer.clone())).collect();
        let processes = threads.iter().map(ThreadAccount::owner);
        let mut parent_names = BTreeMap::<_, BTreeSet<_>>::new();
        for (Parent { process, parent }, []) in tables.rows() {
            parent_names.entry(process.comm).or_default().insert(parent.comm);
        }
        Self {
            tables,
            options,
            duration_ns: duration_ns.max(1),
            threads,
            paths,
            requests,
            lacks_transfers: lacks_transfers(quality),
            work_queues,
            names,
            codes,
            parked,
            launches: commands::launches(tables),
            parent_names,
            traced: processes.map(|process| (process.identity(), process)).collect(),
        }
    }

    /// Returns what the stack of a place tells.
    pub fn code(&self, place: &Place) -> Rc<Code> {
        self.codes.get(place.stack)
    }

    /// Returns the stacks of the tasks that processes of this name have parked.
    pub fn parked(&self, comm: Comm) -> &[Weighted] {
        self.parked.get(&comm).map_or(&[], Vec::as_slice)
    }

    /// Returns each thread's own steps, without those of the threads that it has waited for.
    pub fn own_steps(&self) -> impl Iterator<Item = (&'a Place, f64)> {
        self.paths.values().flatten().map(|share| (&share.places[0], share.ns))
    }

    /// Returns whether the paths of threads are of this session's time, and of most of it. Outside of
    /// the history a wait is in them only when it has ended, so a part of a session can have much more or much less.
    pub fn has_whole_paths(&self) -> bool {
        let with_paths = self.threads.iter().filter(|thread| {
            thread.tid != thread.pid || thread.times.lifetime_ns > SHORTEST_PATH_NS
        });
        let lived: f64 = with_paths.map(|thread| thread.times.lifetime_ns as f64).sum();
        let in_paths: f64 = self.own_steps().map(|(_, ns)| ns).sum();
        let is_excerpt = self.options.replay.as_ref().is_some_and(|replay| replay.is_excerpt);
        (!is_excerpt || self.options.is_history) && (0.5..1.25).contains(&(in_paths / lived))
    }

    /// Returns the ids of the threads that have run, which include the 0 of those that were brief.
    pub fn have_run(&self) -> BTreeSet<u32> {
        let threads = self.threads.iter().filter(|thread| thread.times.on_cpu_ns > 0);
        threads.flat_map(|thread| [thread.tid, 0]).collect()
    }

    /// Returns how long all threads have been on a CPU.
    pub fn cpu_ns(&self) -> u64 {
        self.threads.iter().map(|thread| thread.times.on_cpu_ns).sum()
    }

    /// Returns whether any request has been served, or begun.
    pub fn serves_requests(&self) -> bool {
        self.requests_as(Role::Server).next().is_some()
    }

    /// Returns the rows of the requests that were served, or of those that were made.
    pub fn requests_as(&self, role: Role) -> impl Iterator<Item = &Row> {
        self.requests.iter().filter(move |row| row.kind.role == role)
    }

    /// Returns the process that answered the calls to a peer, if it is known.
    pub fn server_at(&self, peer: &str) -> Option<Task> {
        let mut calls = self.requests.iter().filter(|row| *row.kind.peer == *peer);
        calls.find_map(|row| row.figures.server())
    }

    /// Returns the tasks behind which a program's threads waited for a CPU, with the times.
    pub fn waits_behind(&self, comm: Comm) -> impl Iterator<Item = (Task, f64)> {
        let threads = self.threads.iter().filter(move |thread| thread.process == comm);
        threads.flat_map(|thread| &thread.behind).map(|(task, ns)| (*task, *ns as f64))
    }

    /// Returns the traced processes.
    pub fn processes(&self) -> impl Iterator<Item = Task> {
        self.traced.values().copied()
    }

    /// Returns whether a process is traced.
    pub fn is_traced(&self, process: Task) -> bool {
        process.is_many() || self.traced.contains_key(&process.identity())
    }

    /// Returns the process that came under trace first. It is the command, or the oldest target.
    pub fn first_process(&self) -> Option<Task> {
        self.threads.iter().min_by_key(|thread| thread.serial).map(ThreadAccount::owner)
    }

    /// Returns a process's parent, the parent of that, and so on.
    pub fn ancestors(&self, process: Task) -> impl Iterator<Item = Task> {
        let parent = |child: &Task| self.launches.get(&child.identity())?.parent;
        std::iter::successors(parent(&process), parent).take(MAX_GENERATIONS)
    }

    /// Returns whether a process descends from another. If one stands for many, only names can tell.
    pub fn descends_from(&self, process: Task, ancestor: Task) -> bool {
        if process.is_many() || ancestor.is_many() {
            return self.ancestor_names(process.comm).contains(&ancestor.comm);
        }
        self.ancestors(process).any(|parent| parent.identity() == ancestor.identity())
    }

    /// Returns the names of the processes that have started any with this name, directly or not.
    fn ancestor_names(&self, name: Comm) -> BTreeSet<Comm> {
        let mut found = BTreeSet::new();
        let mut unsearched = VecDeque::from([name]);
        for _ in 0..MAX_GENERATIONS {
            let Some(child) = unsearched.pop_front() else { break };
            let parents = self.parent_names.get(&child).into_iter().flatten().copied();
            unsearched.extend(parents.filter(|parent| found.insert(*parent)));
        }
        found
    }

    /// Returns as much of a process's command line as may be shown.
    pub fn command(&self, process: Task) -> Option<&str> {
        self.launches.get(&process.identity())?.command.as_deref()
    }
}

/// Returns whether a call of this name is how a worker asks for its next job.
pub fn awaits_work(protocol: Protocol, name: &str) -> bool {
    protocol == Protocol::Redis && AWAITS_WORK.contains(&name)
}

/// Adds up the weights of equal keys, and returns the sums with the largest first.
pub fn ranked<K: Ord>(weights: impl IntoIterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::<K, f64>::new();
    weights.into_iter().for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    sums
}

/// Returns the key whose weights add up to the most, with that sum.
pub fn heaviest<K: Ord>(weights: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    ranked(weights).into_iter().next()
}

/// Returns the sum of the weights of some stacks.
pub fn total<'a>(stacks: impl IntoIterator<Item = &'a Weighted>) -> f64 {
    stacks.into_iter().map(|(_, weight)| weight).sum()
}
