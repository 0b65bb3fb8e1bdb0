//! Collectors: each says what it needs from a backend, folds that, and gives a report. No I/O.

pub mod accumulator;
mod calls;
pub mod change;
mod profile;
mod python;
mod summary;
mod timeline;
mod wakeup;

use crate::model::calls::CallTable;
use crate::model::input::Input;
pub use crate::model::options::Options;
use crate::model::plan::Needs;
use crate::model::profile::ProfileKind;
use crate::model::quality::Quality;
use crate::model::report::{Body, Shape};

pub trait Collector {
    fn require(&self, needs: &mut Needs);
    fn fold(&mut self, input: &Input);
    /// Gives all that was folded since the last report, and adds what a reader should know of it.
    fn report(&mut self, quality: &mut Quality) -> Body;
}

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    pub shape: Shape,
    pub new: fn(&Options) -> Box<dyn Collector>,
}

pub const KINDS: &[Kind] = &[
    Kind {
        name: "summary",
        about: "Where each thread's time went: on a CPU, waiting for one, or blocked and on what",
        shape: Shape::Summary,
        new: summary::collector,
    },
    Kind {
        name: "timeline",
        about: "Thread lifetimes, CPU slices and network bytes, as they happen",
        shape: Shape::Timeline,
        new: |_| Box::new(timeline::Timeline),
    },
    Kind {
        name: "syscall",
        about: "System calls by name",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Syscall, options),
    },
    Kind {
        name: "futex",
        about: "Futex calls by operation",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Futex, options),
    },
    Kind {
        name: "fcntl",
        about: "Fcntl calls by command",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Fcntl, options),
    },
    Kind {
        name: "socketcall",
        about: "Socket calls by name, direct or through socketcall",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Socketcall, options),
    },
    Kind {
        name: "cpu",
        about: "Sampled stacks, of the kernel and the program in one",
        shape: Shape::Profile,
        new: |options| profile::collector(ProfileKind::Cpu, options),
    },
    Kind {
        name: "offcpu",
        about: "Stacks by time blocked",
        shape: Shape::Profile,
        new: |options| profile::collector(ProfileKind::OffCpu, options),
    },
    Kind {
        name: "syscall-stacks",
        about: "User stacks by system calls made",
        shape: Shape::Profile,
        new: |options| profile::collector(ProfileKind::Syscall, options),
    },
    Kind {
        name: "io-stacks",
        about: "User stacks by block I/O requests issued",
        shape: Shape::Profile,
        new: |options| profile::collector(ProfileKind::Io, options),
    },
    Kind {
        name: "python",
        about: "Exact calls and on-CPU time of each Python function",
        shape: Shape::Table,
        new: |options| python::collector(python::Kind::Calls, options),
    },
    Kind {
        name: "python-flow",
        about: "Every Python call and return, as it happens",
        shape: Shape::Flow,
        new: |options| python::collector(python::Kind::Flow, options),
    },
    Kind {
        name: "gil",
        about: "Who waited for Python's interpreter lock, and which function held it",
        shape: Shape::Table,
        new: |options| python::collector(python::Kind::Gil, options),
    },
    Kind {
        name: "wakeup",
        about: "Waits for a CPU: their distribution, and the chronology of the worst",
        shape: Shape::Wakeups,
        new: wakeup::collector,
    },
];

/// These come only from other tools' files.
pub const IMPORTED_KINDS: &[Kind] = &[
    Kind {
        name: "flush",
        about: "From rr: the event after each flush of the buffer of system calls",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Flush, options),
    },
    Kind {
        name: "insns/rcb",
        about: "From old rr: events by their instructions for each conditional branch",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::InstructionsPerBranch, options),
    },
    Kind {
        name: "buffered",
        about: "From `rr dump -b`: the system calls that rr buffered",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Buffered, options),
    },
    Kind {
        name: "events",
        about: "From rr or CTF: all events by name",
        shape: Shape::Table,
        new: |options| calls::collector(CallTable::Events, options),
    },
];

pub type Named = (&'static str, Box<dyn Collector>);

impl Kind {
    /// Makes a collector of this kind, paired with its name.
    pub fn start(&self, options: &Options) -> Named {
        (self.name, (self.new)(options))
    }
}

/// Returns the kind of collector with this name, including those only for other tools' files.
pub fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().chain(IMPORTED_KINDS).find(|kind| kind.name == name)
}
