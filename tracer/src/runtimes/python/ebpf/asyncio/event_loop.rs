//! One look at an event loop: whether it is in its selector, and where its tasks are awaiting.

use std::hash::BuildHasher;
use std::path::PathBuf;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use tracer_ebpf::python::tasks::{Awaiters, MAX_STEPS, offset, short_name};
use tracer_ebpf::python::{ABSENT, part};
use zerocopy::FromZeros;

use super::objects::{Objects, Place};
use crate::model::profile::Frame;
use crate::runtimes::python::ebpf::text::{Code, Text};
use crate::runtimes::python::interpreter::Version;

/// Of more awaiting tasks, a look reads so many, chosen at random.
const MAX_TASKS_READ: usize = 64;
const MAX_TASKS_TRIED: usize = 1024;
const MAX_LISTED_TASKS: usize = 1 << 18;
const WEAK_SET_ATTRIBUTES: u64 = 4;
/// In 3.14: where a task has its node of the thread's list, and how far into the thread's state the
/// head of that may be. It follows the running loop and the running task.
const TASK_NODE: u64 = 152;
const THREAD_STATE_WORDS: u64 = 128;

/// The frames of a task and of those that await it, the outermost first.
pub type Chain = Vec<Frame>;

/// The event loop of a thread.
pub struct EventLoop {
    version: Version,
    thread_state: u64,
    working_folder: Option<PathBuf>,
    /// Before 3.14: the set of weak references to all tasks, once it has been found.
    all_tasks: Option<u64>,
}

impl EventLoop {
    /// Stands for whichever loop the thread with this `PyThreadState` runs.
    pub fn new(version: Version, thread_state: u64, working_folder: Option<PathBuf>) -> Self {
        Self { version, thread_state, working_folder, all_tasks: None }
    }

    /// Returns a chain for each task that is awaiting, or for a fair sample of them. Returns `None`
    /// if the loop is not in its selector, or its tasks cannot be listed.
    pub fn look(&mut self, objects: &Objects) -> Option<Vec<Chain>> {
        let heap = &objects.0;
        let layout = &heap.interpreter.layout;
        let is_named = |frame, name| {
            heap.short_name(heap.word(objects.place(frame).0, layout.code_name)) == short_name(name)
        };
        let select = objects.current_frame(self.thread_state);
        let run_once = heap.word(select, layout.frame_previous);
        if !is_named(select, "select") || !is_named(run_once, "_run_once") {
            return None;
        }
        let event_loop = heap.first_argument(run_once);
        let is_listed = self.version >= Version(3, 14);
        let mut tasks = match is_listed {
            true => self.listed_tasks(objects, event_loop)?,
            false => self.references_to_tasks(objects, run_once)?,
        };
        let random = RandomState::default();
        let mut codes = HashMap::default();
        let mut chains = Vec::new();
        for turn in 0..tasks.len().min(MAX_TASKS_TRIED) {
            let task = tasks.swap_remove(random.hash_one(turn) as usize % tasks.len());
            let task = if is_listed { task } else { heap.word(task, offset::FIRST) };
            chains.extend(self.chain(objects, task, event_loop, &mut codes));
            if chains.len() == MAX_TASKS_READ {
                break;
            }
        }
        Some(chains)
    }

    fn listed_tasks(&self, objects: &Objects, event_loop: u64) -> Option<Vec<u64>> {
        let state = objects.words(self.thread_state, THREAD_STATE_WORDS)?;
        let running_loop = state.iter().position(|word| *word == event_loop)?;
        let head = self.thread_state.wrapping_add(8 * (running_loop as u64 + 2));
        let mut tasks = Vec::new();
        let mut node = objects.0.word(head, 0u64);
        while node != head {
            if node == 0 || tasks.len() == MAX_LISTED_TASKS {
                return None;
            }
            tasks.push(node.wrapping_sub(TASK_NODE));
            node = objects.0.word(node, 0u64);
        }
        Some(tasks)
    }

    fn references_to_tasks(&mut self, objects: &Objects, run_once: u64) -> Option<Vec<u64>> {
        let find = || {
            let globals = objects.0.word(run_once, objects.0.interpreter.tasks.frame_globals);
            let of_tasks = objects.0.word(objects.global(globals, "tasks")?, offset::FIRST);
            let name =
                if self.version < Version(3, 12) { "_all_tasks" } else { "_scheduled_tasks" };
            let attributes =
                objects.attributes(objects.global(of_tasks, name)?, WEAK_SET_ATTRIBUTES)?;
            // `data` comes before the other set, `_iterating`.
            attributes.into_iter().find(|value| objects.is_a(*value, "set"))
        };
        self.all_tasks = self.all_tasks.or_else(find);
        objects.members(self.all_tasks?)
    }

    /// The loop may go on meanwhile, so a chain counts only if it is the same after it was named.
    fn chain(
        &self,
        objects: &Objects,
        task: u64,
        event_loop: u64,
        codes: &mut HashMap<u64, Option<Code>>,
    ) -> Option<Chain> {
        let before = places(objects, task, event_loop)?;
        let frame = |&(code, position): &Place| {
            let code = codes.entry(code).or_insert_with(|| self.code(objects, code));
            Some(code.as_ref()?.frame(Some(position)))
        };
        let chain = before.iter().rev().map(frame).collect::<Option<_>>()?;
        (places(objects, task, event_loop)? == before).then_some(chain)
    }

    fn code(&self, objects: &Objects, code: u64) -> Option<Code> {
        if !objects.is_a(code, "code") {
            return None;
        }
        let layout = &objects.0.interpreter.layout;
        let mut texts = <[Text; part::COUNT]>::default();
        let names = [
            (part::NAME, layout.code_name),
            (part::FILE, layout.code_file),
            (part::QUALNAME, layout.code_qualname),
        ];
        for (part, member) in names.into_iter().filter(|(_, member)| *member != ABSENT) {
            texts[usize::from(part)] = objects.string(objects.0.word(code, member))?;
        }
        texts[usize::from(part::LINE_TABLE)].bytes = objects.line_table(code)?;
        let first_line = objects.0.word(code, layout.code_first_line) as u32;
        Some(Code::new(texts, first_line, self.version, self.working_folder.as_deref()))
    }
}

/// Returns where an awaiting task's frames are, and its awaiters', the innermost first.
fn places(objects: &Objects, task: u64, event_loop: u64) -> Option<Vec<Place>> {
    let mut awaiters = Awaiters::new_zeroed();
    let is_found = awaiters.begin_at_awaiting(&objects.0, task, event_loop)
        && (0..MAX_STEPS).any(|_| !awaiters.step(&objects.0));
    (is_found && !awaiters.is_empty())
        .then(|| std::iter::from_fn(|| awaiters.take()).map(|frame| objects.place(frame)).collect())
}
