//! What a runtime does for its managed frames: recognise a file, attach to a process, name a frame.

use std::sync::Arc;

use tracer_ebpf::walk::{Details, Layout};

use crate::model::name::{Comm, ThreadName};
use crate::model::profile::Frame;
use crate::symbols::{Module, Rows};
use crate::system::memory::Memory;

/// Looks for the runtime in a file.
pub type Recognise = fn(&Arc<Module>) -> Option<Recognised>;

/// An error is the note that says why the file's frames will be native ones, as for a version that
/// tracer does not know.
pub type Recognised = Result<Arc<dyn RuntimeFile>, String>;

/// A file that holds a runtime.
pub trait RuntimeFile: Send + Sync {
    /// Returns the whole unwind table that stands in for the file's own; see [`Rows::overlay`].
    fn rows(&self) -> Option<&Rows> {
        None
    }

    /// Returns the frames at a file offset, the innermost first, if the runtime knows them better
    /// than the file's symbols do.
    fn frames(&self, _offset: u64) -> Option<Vec<Frame>> {
        None
    }

    /// Returns the layout for the rows that are [`tracer_ebpf::unwind::cfa::MANAGED_BY_FILE`]. If
    /// there is one, no process is attached to for this file.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// Returns whether it generates code. A process is attached to for one runtime only, and this
    /// kind comes first, as no frame of it can be named otherwise.
    fn has_jit(&self) -> bool {
        true
    }

    /// Opens the list of a process's tasks, if the runtime parks any that have stacks of their own.
    fn tasks(self: Arc<Self>, _pid: u32) -> Option<Box<dyn Tasks>> {
        None
    }

    /// Reads what it takes to walk the stacks of a process. `bias` is what that adds to the file's
    /// virtual addresses.
    fn attach(
        self: Arc<Self>,
        memory: Arc<dyn Memory>,
        bias: u64,
    ) -> Result<Box<dyn RuntimeProcess>, Unreadable>;
}

/// The tasks of a process, such as goroutines.
pub trait Tasks: Send {
    /// Returns the stacks of those that are parked now, or of a sample of them, and how many tasks
    /// each stands for. A stack is offsets in the runtime's file, the leaf first.
    fn look(&mut self) -> (Vec<Vec<u64>>, f64);
}

/// Why a process cannot be attached to. Each has the note that says so.
#[derive(Debug)]
pub enum Unreadable {
    /// The runtime may just be starting, so it is tried again for a while.
    SoFar(String),
    ForGood(String),
}

/// A process that runs a runtime.
pub trait RuntimeProcess: Send {
    /// Returns what its walker needs. It must hold for as long as the process runs this program.
    fn layout(&self) -> Layout;

    /// Returns the frames that a walker has described, the innermost first; there are none for code
    /// that only passes a call on. `word` is the frame itself, as [`tracer_ebpf::stack::Frame`]
    /// encodes it. It returns `None` unless the memory, which is read up to some 50 ms after the
    /// sample, still has the same function. Each answer is kept.
    fn frames(&mut self, _word: u64, _details: Details) -> Option<Vec<Frame>> {
        None
    }

    /// Returns its own name for the thread that has this thread pointer now. Both this and
    /// [`Self::thread_role`] need [`tracer_ebpf::walk::Walker::NAMES_THREADS`].
    fn thread_name(&mut self, _thread_pointer: u64) -> Option<ThreadName> {
        None
    }

    /// Returns a frame for the root of a stack without managed frames, if only the kernel's name
    /// for its thread shows what that is for.
    fn thread_role(&self, _name: Comm) -> Option<Frame> {
        None
    }
}
