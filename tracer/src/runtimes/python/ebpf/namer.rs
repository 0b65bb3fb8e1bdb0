//! Naming Python's frames, and the rows that the kernel has counted by the ids of functions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use tracer_ebpf::python::{FrameId, FunctionRecord, FunctionTotals, GilKey, record};

use super::asyncio::{self, Waits};
use super::functions::Functions;
use super::shared::Shared;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::stacks::runtime::{Namer, Role, read};
use crate::model::function::FlowEvent;
use crate::model::profile::{Frame, FrameKind};
use crate::model::slice::Origin;
use crate::model::tag::Tag;
use crate::runtimes::python::calls::Called;
use crate::runtimes::python::gil::GilWait;
use crate::runtimes::python::{GARBAGE_COLLECTOR, LANGUAGE};
use crate::system::lock;

const PLUMBING: &[&str] = &[
    "_PyEval_",
    "PyEval_Eval",
    "PyEval_Call",
    "_PyFunction_",
    "_Py_VectorCall",
    "_Py_Call",
    "_TAIL_CALL_",
    "call_function",
    "fast_function",
    "function_c",
    "do_call",
    "ext_do_call",
    "cfunction_",
    "instancemethod_call",
    "gen_send_ex",
    "PyIter_Send",
    "PyGen_am_send",
    "run_eval_code_obj",
    "run_mod",
];

pub struct Names {
    shared: Arc<Shared>,
    functions: Functions,
    event_loops: Waits,
    /// The kernel's totals, as far as slices have had them.
    calls: HashMap<u64, FunctionTotals>,
    waits: HashMap<GilKey, u64>,
    /// By group id. A call can outlast its id, if a reload changes what its group selects.
    origins: HashMap<u64, Origin>,
}

impl Names {
    /// Creates a namer that knows no functions yet.
    pub fn new(clock: Clock, shared: Arc<Shared>) -> Self {
        let functions = Functions::new(clock);
        Self {
            event_loops: Waits::new(shared.clone()),
            shared,
            functions,
            calls: HashMap::default(),
            waits: HashMap::default(),
            origins: HashMap::default(),
        }
    }

    fn take_filters(&mut self) {
        let filters = std::mem::take(&mut *lock(&self.shared.new_filters));
        filters.iter().for_each(|(group, filter)| self.functions.filter(*group, filter));
    }
}

impl Namer for Names {
    fn language(&self) -> Tag {
        LANGUAGE
    }

    fn take(&mut self, kind: u64, bytes: &[u8]) -> Option<FlowEvent> {
        match kind {
            record::TEXT => self.functions.add_text(&read(bytes)?),
            record::FUNCTION => {
                self.take_filters();
                let function: FunctionRecord = read(bytes)?;
                let interpreter = lock(&self.shared.interpreters).get(&function.file)?.clone();
                let folders = lock(&self.shared.working_folders);
                let folder = folders.get(&function.image).and_then(|(_, folder)| folder.as_deref());
                self.functions.add(&function, interpreter.version, folder);
                if interpreter.shared.tasks.minor == 0
                    && self.functions.get(function.function).is_some_and(asyncio::is_of_event_loop)
                {
                    lock(&self.shared.unreadable_tasks).insert(asyncio::IN_OTHER_BUILD);
                }
            }
            record::FLOW => return self.functions.flow_event(&read(bytes)?),
            _ => {}
        }
        None
    }

    fn frames(&mut self, id: u64) -> Vec<Frame> {
        let id = FrameId(id);
        match self.functions.numbered(id.number()) {
            // The shim through which 3.13 and later call `__init__`.
            Some(code) if *code.function.file == *"__init__" => Vec::new(),
            Some(code) => vec![code.frame(id.position())],
            None => {
                vec![Frame::named(FrameKind::Runtime(LANGUAGE), "", "[unknown Python function]", 0)]
            }
        }
    }

    fn role(&self, file: u32, offset: u64, frames: &mut Vec<Frame>) -> Option<Role> {
        let interpreter = lock(&self.shared.interpreters).get(&file)?.clone();
        if interpreter.is_evaluator(offset) {
            return Some(Role::Evaluator);
        }
        if let [frame @ Frame { function: None, .. }] = &mut frames[..]
            && interpreter.is_collector(offset)
        {
            frame.qualname = Some(GARBAGE_COLLECTOR.into());
        }
        let role = role_of(frames.last().and_then(|frame| frame.function.as_deref()));
        if role == Role::Other {
            // Plumbing is folded away also where it was inlined into a function that stays.
            frames.retain(|frame| role_of(frame.function.as_deref()) != Role::Plumbing);
        }
        Some(role)
    }

    fn notice_wait(&mut self, details: &[u64]) {
        if let Ok(waiting) = details.try_into() {
            self.event_loops.watch(waiting);
        }
    }

    fn share_wait(&mut self, details: &[u64], ns: u64) -> Vec<(Vec<Frame>, u64)> {
        details.try_into().map(|waiting| self.event_loops.share(waiting, ns)).unwrap_or_default()
    }

    fn parked(&mut self, details: &[u64]) -> Vec<(Vec<Frame>, u64)> {
        details.try_into().map(|waiting| self.event_loops.seen(waiting)).unwrap_or_default()
    }

    fn fill(&mut self, draft: &mut Draft) {
        self.event_loops.end_slice();
        draft.slice.quality.notes.extend(self.event_loops.take_note());
        if self.shared.wants_stacks.load(Relaxed) {
            let notes = lock(&self.shared.unreadable_tasks);
            draft.slice.quality.notes.extend(notes.iter().copied().map(String::from));
        }
        let Some(counts) = lock(&self.shared.counts).pop_front() else { return };
        self.take_filters();
        for (id, now) in counts.functions {
            let last = self.calls.insert(id, now).unwrap_or_default();
            if let Some((function, group)) = self.functions.reported(id).filter(|_| now != last) {
                let gains = [
                    now.calls - last.calls,
                    now.exclusive_ns - last.exclusive_ns,
                    now.inclusive_ns - last.inclusive_ns,
                ];
                self.origins.extend(draft.origin(group).map(|origin| (group, origin.clone())));
                let group = match self.origins.get(&group) {
                    Some(origin) => draft.slice.groups.entry(origin.clone()).or_default(),
                    None => draft.group(group),
                };
                group.tables.add(Called(function.clone()), gains);
            }
        }
        for (key, ns) in counts.gil {
            let GilKey { group, waiter_tid, holder_tid, instances, function } = key;
            let function = self.functions.get(function).cloned();
            let gain = ns - self.waits.insert(key, ns).unwrap_or(0);
            let wait = GilWait { waiter_tid, holder_tid, instances, function };
            draft.group(group).tables.add(wait, [gain]);
        }
        self.shared.forget_folders_of_the_dead();
    }
}

/// Classifies, by its name, a function in the interpreter's file that is not the evaluator.
fn role_of(name: Option<&str>) -> Role {
    let Some(name) = name else { return Role::Nameless };
    let passes_calls_on = PLUMBING.iter().any(|prefix| name.starts_with(prefix))
        || ["ectorcall", "Object_Call", "_FastCall", "MakeTpCall"]
            .iter()
            .any(|part| name.contains(part));
    if passes_calls_on { Role::Plumbing } else { Role::Other }
}
