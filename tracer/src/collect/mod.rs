//! Collectors: each says what it needs from a backend, folds that, and gives a report. No I/O.

mod calls;
mod timeline;

use crate::model::calls::CallTable;
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::report::{Body, Shape};

pub trait Collector {
    fn require(&self, needs: &mut Needs);
    fn fold(&mut self, input: &Input);
    fn report(&mut self) -> Body;
}

/// The options that shape reports.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub latency: bool,
    pub top: Option<usize>,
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
];

pub fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name == name)
}
