//! The events that the reducer takes.

use crate::model::calls::{Call, CallTable};
use crate::model::profile::Numbering;
use crate::model::task::Task;

/// One event of a kernel trace.
pub struct SchedEvent {
    /// Unix time.
    pub time_ns: u64,
    pub cpu: u32,
    /// Its number among the [`Names`].
    pub name: u32,
    /// The tid and the pid of the thread that was running, if the event says.
    pub by: Option<(u32, u32)>,
    pub kind: EventKind,
}

pub enum EventKind {
    Switch {
        from: Task,
        leaving: Leaving,
        to: Task,
    },
    /// The task joins the queue of this CPU.
    Wakeup {
        task: Task,
        cpu: u32,
    },
    Migration {
        tid: u32,
        cpu: u32,
    },
    /// The thread belongs to this process.
    Process {
        task: Task,
        pid: u32,
        is_kernel: bool,
    },
    /// The thread has begun to exit.
    Exit {
        tid: u32,
    },
    /// The entry of a system call. The event's name says which call it is.
    Enter,
    Return {
        result: i64,
    },
    /// Another tool has found that the task waited too long.
    Marker {
        task: Task,
        delay_ns: u64,
    },
    /// Not an event itself: events may be missing from now until `until_ns`.
    Gap {
        until_ns: u64,
        events: u64,
        packets: u64,
    },
    Other,
}

/// In what state a thread leaves its CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    Runnable,
    Asleep,
    Uninterruptible,
    /// Stopped, parked or dead, which kernels number in several ways.
    Otherwise,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    /// As the source has it.
    pub event: String,
    /// As a chronology has it.
    pub label: String,
    /// For the entry of a system call.
    pub call: Option<Call>,
}

impl Name {
    /// Returns the row under which this name is counted in the table of events.
    pub(super) fn as_event(&self) -> Call {
        Call {
            table: CallTable::Events,
            name: self.event.clone(),
            number: Call::NO_NUMBER,
            abi: None,
        }
    }
}

#[derive(Default)]
pub struct Names {
    numbers: Numbering<Name>,
    all: Vec<Name>,
}

impl Names {
    /// Returns the number of a name, and gives it the next one if it is new.
    pub fn number(&mut self, name: Name) -> u32 {
        let number = self.numbers.number(name);
        self.all.extend(self.numbers.take_new());
        number
    }

    /// Returns the name that has this number. Panics if none has.
    pub fn get(&self, number: u32) -> &Name {
        &self.all[number as usize]
    }

    /// Returns all names, in the order of their numbers.
    pub fn all(&self) -> impl Iterator<Item = &Name> {
        self.all.iter()
    }
}
