//! Naming the frames that the walker has described in one process.

use std::sync::Arc;

use tracer_ebpf::runtimes::node::{fingerprint, kind};
use tracer_ebpf::stack::Frame as Word;
use tracer_ebpf::walk::{self, Details};

use super::super::LANGUAGE;
use super::compiled::{Call, Compiled};
use super::functions::Functions;
use super::heap::Heap;
use super::layout::Layout;
use super::positions;
use crate::backend::ebpf::stacks::managed::RuntimeProcess;
use crate::model::profile::{Frame, FrameKind};
use crate::system::memory::Memory;

pub struct Process {
    layout: Arc<Layout>,
    memory: Arc<dyn Memory>,
    functions: Functions,
}

impl Process {
    /// Needs nothing from the process yet, as each frame leads to its own heap.
    pub fn new(layout: Arc<Layout>, memory: Arc<dyn Memory>) -> Self {
        Self { layout, memory, functions: Functions::default() }
    }
}

impl RuntimeProcess for Process {
    fn layout(&self) -> walk::Layout {
        walk::Layout::of(&self.layout.walker)
    }

    fn frames(&mut self, word: u64, [first, identity, place]: Details) -> Option<Vec<Frame>> {
        let heap = Heap { layout: &self.layout, memory: &*self.memory };
        let subject = first >> kind::BITS;
        let in_frame = Some(subject).filter(|shared| heap.identity(*shared) == Some(identity));
        let calls = match (first % (1 << kind::BITS), Word::decode(word)) {
            (kind::MARKED, _) => return Some(marked(heap.layout, subject)),
            (kind::INTERPRETED, _) => {
                let shared = in_frame?;
                let offset = place as i64 - heap.layout.walker.first_bytecode;
                vec![(shared, positions::of_bytecode(heap, shared, offset))]
            }
            (kind::COMPILED, Word::Anonymous { address }) => {
                let is_unchanged = heap.memory.read(address).map(fingerprint) == Some(place);
                let code = is_unchanged.then(|| Compiled::around(heap, address)).flatten();
                match code.and_then(|code| code.calls(in_frame)) {
                    Some(calls) if subject == 0 => calls,
                    Some(calls) => with_frame(heap, calls, in_frame, identity)?,
                    None if subject == 0 => {
                        return Some(vec![Frame::unnamed(FrameKind::Native, "", address)]);
                    }
                    None => vec![(in_frame?, None)],
                }
            }
            _ => return None,
        };
        let frame = |(shared, position)| self.functions.frame(heap, shared, position);
        calls.into_iter().map(frame).collect()
    }
}

/// Reconciles the calls in some code with the function that was in the frame. If that is another,
/// the code had no frame of its own at that moment, and the function is its caller.
fn with_frame(
    heap: Heap,
    mut calls: Vec<Call>,
    in_frame: Option<u64>,
    identity: u64,
) -> Option<Vec<Call>> {
    if heap.identity(calls.last()?.0)? != identity {
        calls.push((in_frame?, None));
    }
    Some(calls)
}

/// Names a type of frame that has no JavaScript function. Most only pass a call on.
fn marked(layout: &Layout, frame_type: u64) -> Vec<Frame> {
    let named = [(layout.walker.regexp_frame, "(regexp)"), (layout.wasm_frame, "(wasm)")];
    let named = named.into_iter().filter(|(other, _)| *other == frame_type);
    named.map(|(_, name)| Frame::named(FrameKind::Runtime(LANGUAGE), "", name, 0)).collect()
}
