//! The parts of a runtime that work with stacks: one for each of the threads that handle those.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

pub use super::interleave::Role;

pub use super::records::read;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::Context;
use crate::model::function::FlowEvent;
use crate::model::plan::Needs;
use crate::model::profile::Frame;
use crate::model::tag::Tag;
use crate::symbols::Module;

pub type OpenRuntime = fn(&mut Context) -> Result<Parts>;

pub struct Parts {
    pub controller: Box<dyn Controller>,
    pub watcher: Watcher,
    pub loader: Box<dyn Loader>,
    pub namer: Box<dyn Namer>,
}

/// A file with code, which the kernel has given an index.
pub struct CodeFile {
    pub module: Arc<Module>,
    /// The first index that this content had. Linking or deleting a file gives it another.
    pub original: u32,
    /// The first index that had this very module.
    pub first: u32,
}

/// A record of the ring of stacks that concerns a runtime.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    /// A process has new code.
    Process(tracer_ebpf::stack::ProcessRecord),
    /// Its own kernel part has sent these bytes, as this kind.
    Own(u64, &'a [u8]),
}

/// On the thread that owns the probes, which must never wait for long.
pub trait Controller {
    /// These are now the needs of the groups, by id. Tasks are put in those groups afterwards.
    fn follow(&mut self, probes: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()>;
    /// The code of those that already run has been loaded.
    fn begin(&mut self, probes: &mut Probes) -> Result<()>;
    /// Reads the kernel's counts for a slice, which [`Namer::fill`] gets later.
    fn read(&mut self, draft: &mut Draft) -> Result<()>;
    fn stop(&mut self, probes: &mut Probes) -> Result<()>;
}

/// On the thread that drains the ring, for what must be looked at before a process ends.
pub type Watcher = Box<dyn FnMut(Record) + Send>;

/// On the thread that reads code files.
pub trait Loader: Send {
    /// Returns whether the runtime is in this file.
    fn recognises(&mut self, file: &CodeFile) -> bool;
    /// Tells the kernel of a file that it recognises, just before that gets the file's table.
    fn load(&mut self, index: u32, file: &CodeFile);
    /// A process of this group has such a file mapped, or is about to.
    fn attach(&mut self, pid: u32, group: u64, file: &CodeFile);
    fn take(&mut self, kind: u64, record: &[u8]);
    /// Adds its notes to a slice, and its losses since the last.
    fn account(&mut self, draft: &mut Draft);
    /// Takes its probes out of the targets.
    fn finish(&mut self);
}

/// On the thread that names frames.
pub trait Namer: Send {
    fn language(&self) -> Tag;
    /// Takes one of its own records. It returns a call or a return if the record is one.
    fn take(&mut self, kind: u64, record: &[u8]) -> Option<FlowEvent>;
    /// Returns the frames that one of its ids stands for, the innermost first.
    fn frames(&mut self, id: u64) -> Vec<Frame>;
    /// Says what the native `frames` at a place are to it, and may take some of them out. Returns
    /// `None` if the file is not its own.
    fn role(&self, file: u32, offset: u64, frames: &mut Vec<Frame>) -> Option<Role>;
    /// A thread waits on behalf of others, such as coroutines, which these details of its stack
    /// lead to.
    fn notice_wait(&mut self, details: &[u64]);
    /// Gives parts of the `ns` of such a stack, in the slice that it has just filled, to those
    /// others. Each part comes with the frames to add beyond the stack's leaf, the outermost first.
    fn share_wait(&mut self, details: &[u64], ns: u64) -> Vec<(Vec<Frame>, u64)>;
    /// Returns all those others, each with its frames and its time in that slice.
    fn parked(&mut self, details: &[u64]) -> Vec<(Vec<Frame>, u64)>;
    /// Adds what [`Controller::read`] has read, now that it can be named.
    fn fill(&mut self, draft: &mut Draft);
}
