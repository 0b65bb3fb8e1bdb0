//! Every call and return, from probes in the interpreter.
//!
//! Up to 3.10 the evaluator is called for each frame, and its entry and exit are the whole story.
//! Later ones are probed at opcodes, and no one opcode runs when an exception ends a frame. So a
//! frame that an exception reaches is marked, and the next probe finds out what became of it.

use aya_ebpf::EbpfContext;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::{btf_map, uprobe};
use aya_ebpf::programs::ProbeContext;
use tracer_ebpf::field::Field;
use tracer_ebpf::python::{ABSENT, FlowRecord, Probe, UnboundRecord, event, loss, record};
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use super::call::Call;
use super::function::KnownPath;
use super::shadow::{self, Shadow};
use super::{PYTHON_CALLS, PYTHON_FLOW, Place, Python, ThreadState, lose, script, tag_of};
use crate::arch;
use crate::iteration::TaskIteration;
use crate::kernel::{Task, TypedTask};
use crate::listener::Listener;
use crate::memory::Faulting;
use crate::schedule::is_running;
use crate::stacks::ring;
use crate::sys::{self, CONFIG, Context, enabled, iterate, now};
use crate::thread::Thread;
use crate::{cost, members, status};
use tracer_ebpf::cost::work;

/// Between a frame and the one that was seen to call it are only markers and delegating generators.
const MAX_HIDDEN_CALLERS: u32 = 32;
/// An exception ends frames one at a time, so the one that it reaches is near the top.
const MAX_SEARCH: u32 = 16;
const SIGNAL_GROUP_EXIT: u32 = 4;

/// By cookie. User space writes 1 to `PYTHON_ACTIVE` when all probes are in, and 0 before any goes.
#[btf_map]
static PYTHON_PROBES: Array<Probe, 1> = Array::new();

#[btf_map]
static PYTHON_ACTIVE: Array<u64, 1> = Array::new();

struct Hit {
    python: Python<Faulting>,
    thread: &'static mut Thread,
    shadow: &'static mut Shadow,
    time: u64,
}

#[uprobe(sleepable)]
fn python_probe(context: ProbeContext) -> u32 {
    let task = TypedTask::current();
    if members::contains(task.tid()) {
        hit(task, context.as_ptr());
    }
    0
}

/// Handles a probe for a D script, and returns how many calls and returns it has queued.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_probe(context: Context) -> u64 {
    let task = TypedTask::current();
    if !members::contains(task.tid()) {
        return 0;
    }
    let Some(queue) = script::Queue::emptied(task.untyped()) else { return 0 };
    hit(task, context);
    queue.length.into()
}

/// Handles a probe in the interpreter: updates the thread's shadow stack, and keeps the probe's own
/// cost out of the times of its calls.
#[inline(always)]
fn hit(current: TypedTask, context: Context) {
    let task = current.untyped();
    let cookie = sys::cookie(context) as u32;
    let time = now();
    let (Some(probe), Some(1)) = (PYTHON_PROBES.get(cookie), PYTHON_ACTIVE.get(0)) else { return };
    let Some(thread) = members::state_or_lose(task) else { return };
    if !PYTHON_CALLS.is_on(thread) {
        return;
    }
    is_running(task, thread, time);
    let registers = current.registers();
    let bias = registers.read::<u64>(Field::RegistersPc).wrapping_sub(probe.place);
    let Some(python) = Python::at(Place { bias, file: probe.file.into() }, Faulting) else {
        return lose(loss::TABLE_FULL);
    };
    let Some(shadow) = Shadow::of(task).or_else(|| Shadow::create(task)) else {
        return lose(loss::TABLE_FULL);
    };
    let argument = |index| arch::function_argument(registers, index);
    let top_frame = shadow.top().map_or(0, |top| top.frame);
    shadow.frame.reset(top_frame);
    let mut hit = Hit { python, thread, shadow, time };
    let frame = match probe.event {
        event::ENTER_FIRST_ARGUMENT => argument(0),
        event::ENTER_SECOND_ARGUMENT => argument(1),
        event::LEAVE | event::JIT => 0,
        _ => hit.current_frame(current, probe.event),
    };
    // An extension module can add a made-up frame to a traceback.
    let made_up =
        || python.read::<u64>(argument(0), python.layout().header.wrapping_add(8)) != frame;
    if probe.event == event::JIT {
        lose(loss::JIT);
    } else if probe.event != event::RAISE || !made_up() {
        hit.follow(probe.event, frame);
    }
    let done = now();
    hit.shadow.resume_at(hit.thread.clock.running_until(done).wrapping_add(probe.cost_ns));
    let cost_ns = done - time + probe.cost_ns;
    hit.shadow.count_probe(cost_ns);
    cost::charge(hit.thread.membership.group, work::FUNCTION_CALLS, cost_ns);
}

/// Counts the calls in progress of the threads that are no longer probed.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn finish_python(iteration: &TaskIteration) -> i32 {
    iteration.any_task(|task| {
        if let Some(thread) = members::state(task.untyped())
            && (PYTHON_ACTIVE.get(0) != Some(&1) || !PYTHON_CALLS.is_on(thread))
        {
            shadow::finish(task.untyped(), thread);
        }
    })
}

/// A thread's shadow stack is too large to be kept for all threads, so it has a map of its own.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Exact;

impl Listener for Exact {
    #[inline(always)]
    fn executes(task: Task) {
        if PYTHON_CALLS.is_loaded()
            && let Some(thread) = members::state(task)
        {
            shadow::finish(task, thread);
        }
    }

    #[inline(always)]
    fn dies(task: Task) {
        if PYTHON_CALLS.is_loaded()
            && let Some(thread) = members::state(task)
        {
            if PYTHON_CALLS.is_on(thread) {
                report_lost_probes(task, thread);
            }
            shadow::finish(task, thread);
        }
    }
}

/// Tells user space if a process may lose its probes as this thread ends. They are bound to one
/// thread, and end with it. That thread is the leader while it lives.
#[inline(always)]
fn report_lost_probes(task: Task, thread: &Thread) {
    let signal = task.0.follow(Field::TaskSignal);
    let others_go_on = signal.read::<u32>(Field::SignalLiveThreads) != 0
        && signal.read::<u32>(Field::SignalFlags) & SIGNAL_GROUP_EXIT == 0;
    if others_go_on && (thread.tid == thread.pid || task.leader().is_dead()) {
        let record = UnboundRecord {
            tag: tag_of(record::UNBOUND),
            pid: thread.pid.into(),
            group: thread.membership.group,
        };
        if !ring::send_start(&record, size_of_val(&record), true) {
            status::lose(Loss::StackRingFull, 1);
        }
    }
}

impl Hit {
    #[inline(always)]
    fn current_frame(&mut self, task: TypedTask, event: u32) -> u64 {
        let pointer = task.0.read(Field::TaskThreadPointer);
        let known = self.thread.state::<ThreadState>();
        let caller_of_top = self.shadow.top().map_or(0, |top| top.previous);
        let copy = &mut self.shadow.frame;
        let frame = copy.innermost_of_state(&self.python, known.0, pointer);
        // The call that returns may be off its state's stack already, and may have been the last
        // there. A search would then find a frame of another interpreter, which is not returning.
        if event == event::RETURN && copy.is_of(caller_of_top) {
            return frame;
        }
        // The thread may have moved into another interpreter, and its state in the first lives on.
        // It has not if that state has gained a frame, and then two reads are saved.
        let may_have_moved = event == event::ENTER
            && !copy.is_called_by_known_frame(&self.python)
            && self.python.has_subinterpreters();
        if frame == 0 || may_have_moved {
            return copy.search(&self.python, task.untyped(), pointer, known);
        }
        frame
    }

    #[inline(always)]
    fn is_top(&mut self, frame: u64) -> bool {
        self.shadow.top().is_some_and(|top| top.frame == frame)
    }

    #[inline(never)]
    fn copy(&mut self, frame: u64) {
        self.shadow.frame.read(&self.python, frame);
    }

    #[inline(never)]
    fn copy_with_code(&mut self, frame: u64) {
        self.shadow.frame.read(&self.python, frame);
        self.shadow.code.read(&self.python, self.shadow.frame.code(&self.python));
    }

    /// 3.15 runs the start of a generator expression before it makes the generator. That is no call.
    #[inline(always)]
    fn is_generator_to_be(&self) -> bool {
        self.shadow.frame.is_owned_by_thread(&self.python)
            && self.shadow.code.is_resumable(&self.python)
    }

    #[inline(never)]
    fn follow(&mut self, event: u32, frame: u64) {
        if self.shadow.top().is_some_and(|top| top.raising != 0) {
            self.leave_ended(event, frame);
        }
        self.shadow.advance(self.thread.clock.running_until(self.time));

        match event {
            event::LEAVE => self.leave(),
            event::RETURN => {
                if self.unwind_to(frame, true) {
                    self.leave();
                }
            }
            event::RAISE | event::RERAISE | event::CATCH => self.exception(event, frame),
            _ if frame == 0 => lose(loss::UNREADABLE),
            event::ENTER if self.is_top(frame) => {}
            _ => {
                self.copy_with_code(frame);
                if event != event::ENTER || !self.is_generator_to_be() {
                    self.enter(frame)
                }
            }
        }
    }

    /// A frame that an exception has ended did so at its last probe, so this comes before the time
    /// since then is charged.
    #[inline(always)]
    fn leave_ended(&mut self, event: u32, frame: u64) {
        iterate(MAX_SEARCH, (), |(), _| {
            let raising = self.shadow.top().filter(|top| top.raising != 0).map(|top| top.frame);
            let has_ended = raising.is_some_and(|raising| !self.lives(raising, event, frame));
            if has_ended {
                self.leave();
            }
            has_ended
        });
    }

    /// Whether the frame `wanted`, which an exception has reached, is still running.
    #[inline(never)]
    fn lives(&mut self, wanted: u64, event: u32, frame: u64) -> bool {
        if frame == wanted {
            // To start, or to be reached again with nothing caught, it must be a new one there.
            return event != event::ENTER && event != event::RAISE;
        }
        // Unwinding can run a finaliser, whose caller the frame then is.
        event != event::RETURN
            && wanted
                == iterate(MAX_HIDDEN_CALLERS, frame, move |caller, _| {
                    self.copy(*caller);
                    *caller = self.shadow.frame.caller(&self.python);
                    *caller != wanted && *caller != 0
                })
    }

    /// Ends the calls above that of `frame`, or that of its callee. False if there is none.
    #[inline(never)]
    fn unwind_to(&mut self, frame: u64, or_callee: bool) -> bool {
        let is_wanted = move |call: &Call| {
            call.frame == frame || or_callee && (call.previous == frame || frame == 0)
        };
        if self.shadow.top().is_some_and(|top| is_wanted(top)) {
            return true;
        }
        let shadow = &*self.shadow;
        let above = iterate(MAX_SEARCH - 1, u32::MAX, move |above, further| {
            let Some(call) = shadow.caller(further) else { return false };
            if is_wanted(call) {
                *above = further + 1;
            }
            *above == u32::MAX
        });
        if above != u32::MAX {
            iterate(above, (), |(), _| {
                self.leave();
                true
            });
        }
        above != u32::MAX
    }

    #[inline(always)]
    fn exception(&mut self, event: u32, frame: u64) {
        if !self.unwind_to(frame, false) {
            // `throw` and `close` resume a generator without running its `RESUME`.
            if event != event::RAISE {
                return;
            }
            self.copy_with_code(frame);
            if !self.shadow.code.is_resumable(&self.python) {
                return;
            }
            self.enter(frame);
        }
        if let Some(top) = self.shadow.top() {
            top.raising = (event != event::CATCH).into();
        }
    }

    /// Begins the call of the frame that has been copied with its code.
    #[inline(never)]
    fn enter(&mut self, frame: u64) {
        let previous = self.shadow.frame.caller(&self.python);
        let code = self.shadow.frame.code(&self.python);
        // A caller keeps its path alive, and is often in the same file.
        let caller = self.shadow.top().filter(|top| top.frame == previous);
        let has_known_caller = caller.is_some();
        self.shadow.code.path = caller.map_or(KnownPath::default(), |caller| caller.path);
        // From 3.13 on, `__init__` is called by a shim that never starts, but does return.
        let layout = self.python.layout();
        let has_shims = layout.frame_owner != ABSENT && layout.c_frame == ABSENT;
        if has_shims && previous != 0 && !has_known_caller {
            self.copy(previous);
            if self.shadow.frame.is_owned_by_thread(&self.python) {
                self.shadow.push(previous, self.shadow.frame.caller(&self.python), 0, 0);
            }
        }
        let found = self.shadow.code.identify(&self.python, self.thread);
        self.shadow.push(frame, previous, code, found.map_or(0, |(function, _)| function));
        if let Some((_, totals)) = found {
            totals.calls.add(1);
            self.report(true);
        } else {
            lose(loss::UNREADABLE);
        }
    }

    #[inline(never)]
    fn leave(&mut self) {
        self.report(false);
        self.shadow.pop();
    }

    #[inline(never)]
    fn report(&mut self, is_call: bool) {
        if !PYTHON_FLOW.is_loaded() && !enabled(&CONFIG.scripted) {
            return;
        }
        let Some(&mut Call { function: function @ 1.., frame, code, .. }) = self.shadow.top()
        else {
            return;
        };
        self.copy(frame);
        let position = self.shadow.frame.position(&self.python, code);
        if enabled(&CONFIG.scripted) {
            let event = script::Event { function, code, position, is_call: is_call.into() };
            return script::enqueue(self.shadow.task, self.python.place, event);
        }
        let record = FlowRecord {
            tag: tag_of(record::FLOW),
            time: self.time,
            function,
            position,
            is_call: is_call.into(),
            pid: self.thread.pid,
            tid: self.thread.tid,
        };
        // The rest of the ring is for descriptions, without which no call could be counted.
        if ring::is_fuller_than(7) || !ring::send_start(&record, size_of_val(&record), false) {
            lose(loss::FLOW_RING_FULL);
        }
    }
}
