//! Python's frames in a stack.

use tracer_ebpf::field::Field;
use tracer_ebpf::python::role;
use tracer_ebpf::stack::{Frame, MAX_FRAMES};

use super::asyncio::{describe_loop, find_awaiters};
use super::walk::Walk;
use super::{INTERPRETERS, PYTHON_NUMBER, PYTHON_PLACES, Python, place_of};
use crate::memory::Memory;
use crate::stacks::runtime::Runtime;
use crate::stacks::scratch::Scratch;
use crate::sys::{self, CONFIG, enabled, iterate, setting};
use crate::thread::Thread;

pub struct Frames;

impl Runtime for Frames {
    #[inline(always)]
    fn is_in(file: u32) -> bool {
        INTERPRETERS.get_ptr(file).is_some()
    }

    #[inline(always)]
    fn is_evaluator(file: u32, offset: u64) -> bool {
        let within = |&[start, end]: &[u32; 2]| (start.into()..end.into()).contains(&offset);
        sys::shared(INTERPRETERS.get_ptr(file))
            .is_some_and(|file| file.evaluator.iter().any(within))
    }

    #[inline(never)]
    fn add_frames(scratch: &mut Scratch, thread: &mut Thread, memory: impl Memory) {
        // A stack that is not finished may not have reached its evaluator.
        let seen = &scratch.interpreter;
        if seen.bias != 0 && place_of(thread) != Some(*seen) && Self::is_in(seen.file as u32) {
            let _ = PYTHON_PLACES.insert(thread.image, seen, 0);
        }
        let Some(python) = place_of(thread).and_then(|place| Python::at(place, memory)) else {
            return;
        };
        scratch.frames_left = u64::from(setting(&CONFIG.max_frames)) + 1;
        let task = scratch.task;
        let walk = scratch.room::<Walk>();
        walk.begin();
        let pointer = task.0.read(Field::TaskThreadPointer);
        let innermost = walk.frame.innermost_of_thread(&python, task, pointer, thread.state());
        iterate(MAX_FRAMES as u32, innermost, |frame, _| {
            if *frame == 0 {
                return false;
            }
            let walk = scratch.room::<Walk>();
            let awaiter = walk.awaiters.take();
            walk.frame.read(&python, awaiter.unwrap_or(*frame));
            if walk.frame.is_marker(&python) {
                set_last_is_entry(scratch, true);
                *frame = walk.frame.caller(&python);
                return true;
            }
            let (id, role) = walk.identify(&python, thread);
            let is_entry = if awaiter.is_some() {
                walk.awaiters.is_empty()
            } else {
                if role == role::RUNS_CALLBACK && walk.callee != 0 {
                    let callee = core::mem::take(&mut walk.callee);
                    find_awaiters(&python, &mut walk.awaiters, *frame, callee);
                    if !walk.awaiters.is_empty() {
                        // They join the task's own frames. This frame has its turn again after
                        // them.
                        set_last_is_entry(scratch, false);
                        return true;
                    }
                }
                if role == role::TURNS_LOOP && walk.callee_role == role::SELECTS {
                    walk.has_waiting_loop = 1;
                }
                walk.callee = *frame;
                walk.callee_role = role;
                *frame = walk.frame.caller(&python);
                walk.frame.is_entry(&python)
            };
            scratch.push(Frame::in_runtime(setting(&PYTHON_NUMBER), id.0, is_entry));
            scratch.frames_left != 0
        });
        let has_waiting_loop = scratch.room::<Walk>().has_waiting_loop != 0;
        if has_waiting_loop && scratch.frames_left != 0 && !enabled(&CONFIG.scripted) {
            describe_loop(&python, scratch, thread);
        }
    }
}

/// Says whether the evaluator was called for the last frame so far.
#[inline(always)]
fn set_last_is_entry(scratch: &mut Scratch, is_entry: bool) {
    let last = sys::opaque(scratch.stack.record.depth.wrapping_sub(1) as usize) % MAX_FRAMES;
    if let Frame::Runtime { runtime, id, .. } = Frame::decode(scratch.stack.frames[last]) {
        scratch.stack.frames[last] = Frame::in_runtime(runtime, id, is_entry);
    }
}
