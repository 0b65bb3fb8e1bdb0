//! Python's frames in a stack.

use tracer_ebpf::stack::{Frame, MAX_FRAMES};

use super::walk::Walk;
use super::{INTERPRETERS, PYTHON_NUMBER, PYTHON_PLACES, Python, place_of};
use crate::memory::Memory;
use crate::stacks::runtime::Runtime;
use crate::stacks::scratch::Scratch;
use crate::sys::{self, CONFIG, iterate, setting};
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
        let innermost = python.current_frame(scratch.task, thread);
        scratch.frames_left = u64::from(setting(&CONFIG.max_frames)) + 1;
        scratch.room::<Walk>().begin();
        iterate(MAX_FRAMES as u32, innermost, |frame, _| {
            if *frame == 0 {
                return false;
            }
            let walk = scratch.room::<Walk>();
            walk.move_to(&python, *frame);
            if walk.is_marker(&python) {
                let last =
                    sys::opaque(scratch.stack.record.depth.wrapping_sub(1) as usize) % MAX_FRAMES;
                if let Frame::Runtime { runtime, id, .. } =
                    Frame::decode(scratch.stack.frames[last])
                {
                    scratch.stack.frames[last] = Frame::in_runtime(runtime, id, true);
                }
            } else {
                let function = walk.function(&python, thread);
                let number = setting(&PYTHON_NUMBER);
                scratch.push(Frame::in_runtime(number, function, walk.is_entry(&python)));
            }
            *frame = walk.caller(&python);
            scratch.frames_left != 0
        });
    }
}
