//! Which request a call is made for.
//!
//! A thread that has read one request and not yet answered it is working on that. Anything else is
//! a guess: an event loop takes its requests up in the order in which their input came.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::exchange::{Key, Moment};

/// Only so many of a process's requests are candidates.
const MAX_READY: usize = 64;
/// A request that has made no call for so long since its input is waiting for something else.
const TURN_NS: u64 = 20_000_000;

/// A request that has had input, and has made no call since.
struct Ready {
    key: Key,
    input: Moment,
    name: Option<Arc<str>>,
}

#[derive(Default)]
struct Process {
    open: usize,
    /// The oldest input first.
    ready: VecDeque<Ready>,
    last_caller: Option<Key>,
}

/// The open requests that one thread has read.
struct Thread {
    open: usize,
    /// The only one that it has had since it last had none.
    only: Option<Key>,
}

#[derive(Default)]
pub struct Owners {
    processes: HashMap<u32, Process>,
    threads: HashMap<u32, Thread>,
}

impl Owners {
    /// Notes that a thread has begun to read a request.
    pub fn open(&mut self, pid: u32, tid: u32, key: Key) {
        self.processes.entry(pid).or_default().open += 1;
        let thread = self.threads.entry(tid).or_insert(Thread { open: 0, only: None });
        thread.only = (thread.open == 0).then_some(key);
        thread.open += 1;
    }

    /// Notes that a request has been read, or a reply to one of its calls.
    pub fn has_input(&mut self, pid: u32, key: Key, input: Moment, name: Option<Arc<str>>) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.ready.retain(|ready| ready.key != key);
        if process.ready.len() == MAX_READY {
            process.ready.pop_front();
        }
        process.ready.push_back(Ready { key, input, name });
    }

    /// Notes the end of a request that `tid` has read. Returns whether that has had no other.
    pub fn close(&mut self, pid: u32, tid: u32, key: Key) -> bool {
        if let Entry::Occupied(mut entry) = self.processes.entry(pid) {
            let process = entry.get_mut();
            process.open -= 1;
            process.ready.retain(|ready| ready.key != key);
            process.last_caller.take_if(|caller| *caller == key);
            if process.open == 0 {
                entry.remove();
            }
        }
        let Entry::Occupied(mut thread) = self.threads.entry(tid) else { return false };
        thread.get_mut().open -= 1;
        thread.get().open == 0 && thread.remove().only == Some(key)
    }

    /// Returns the request for which a call is made, if any is open, and whether that is a guess.
    pub fn choose(&mut self, pid: u32, call: Moment, name: Option<&str>) -> Option<(Key, bool)> {
        let process = self.processes.get_mut(&pid)?;
        let only = self.threads.get(&call.tid).and_then(|thread| thread.only);
        // A proxy passes a request on under the same name.
        let is_passed_on = |ready: &&Ready| name.is_some() && ready.name.as_deref() == name;
        let is_next = |ready: &&Ready| {
            ready.input.tid == call.tid && call.time.saturating_sub(ready.input.time) < TURN_NS
        };
        let guess = || {
            let ready = || process.ready.iter();
            let found = ready().find(is_passed_on).or_else(|| ready().find(is_next));
            found.or(process.ready.back()).map(|ready| ready.key).or(process.last_caller)
        };
        let key = only.or_else(guess)?;
        process.ready.retain(|ready| ready.key != key);
        process.last_caller = Some(key);
        Some((key, only.is_none()))
    }
}
