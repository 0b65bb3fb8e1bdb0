//! What Python's parts on several threads have in common.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tracer_ebpf::python::{FunctionTotals, GilKey};

use super::attacher::{Attacher, REMEMBERED_PROCESSES};
use crate::model::function::FunctionFilter;
use crate::runtimes::python::interpreter::Interpreter;
use crate::system::lock;

#[derive(Default)]
pub struct Shared {
    /// `None` until some group wants calls.
    pub attacher: Mutex<Option<Attacher>>,
    /// By the index of their file, those that the kernel has been told of.
    pub interpreters: Mutex<HashMap<u32, Arc<Interpreter>>>,
    /// By image, each with its pid.
    pub working_folders: Mutex<HashMap<u64, (u32, Option<PathBuf>)>>,
    /// By group, those that the namer has yet to take.
    pub new_filters: Mutex<Vec<(u64, FunctionFilter)>>,
    /// One for each slice that is on its way to the namer.
    pub counts: Mutex<VecDeque<Counts>>,
    /// Some group wants stacks by time blocked, so the tasks of event loops are looked at.
    pub wants_waits: AtomicBool,
    /// Some group wants more than calls and the interpreter's lock, so it may show stacks.
    pub wants_stacks: AtomicBool,
    /// See [`crate::model::plan::Plan::poll_slowdown`].
    pub poll_slowdown: u32,
    /// Why the tasks of asyncio cannot be read in some of the targets.
    pub unreadable_tasks: Mutex<BTreeSet<&'static str>>,
}

/// The kernel's totals since the start. Functions are known by their ids.
#[derive(Default)]
pub struct Counts {
    pub functions: Vec<(u64, FunctionTotals)>,
    pub gil: Vec<(GilKey, u64)>,
}

impl Shared {
    /// Looks up the working folder of a process, if its image is new.
    pub fn note_folder(&self, pid: u32, image: u64) {
        let find = || (pid, std::fs::read_link(format!("/proc/{pid}/cwd")).ok());
        lock(&self.working_folders).entry(image).or_insert_with(find);
    }

    /// Forgets the working folders of processes that have ended, once there are too many. Call it
    /// only after a slice, as the records of a process can come after its end.
    pub fn forget_folders_of_the_dead(&self) {
        let mut folders = lock(&self.working_folders);
        if folders.len() > REMEMBERED_PROCESSES {
            folders.retain(|_, (pid, _)| Path::new(&format!("/proc/{pid}")).exists());
        }
    }
}
