//! The moments before a file's table is loaded: the rest of the stack is copied to user space,
//! with the process's mappings, and unwound there.

use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{
    CopyRecord, Frame, MAPPING_SETS, MAX_FRAMES, MappingRecord, PAGE_BYTES, PageRecord, StackId,
    tag,
};
use tracer_ebpf::thread::Thread;

use super::mappings;
use super::ring;
use super::scratch::Scratch;
use crate::memory::Memory;
use crate::python::{self, Place};
use crate::sys::{Atomic, iterate, opaque, zeroed};

/// Both bound the time with interrupts off.
const MAX_PAGES: u64 = 64;
const MAX_AREAS_AND_GAPS: u32 = 4096;
/// x86-64 lets a function keep this much below its stack pointer.
const RED_ZONE: u64 = 128;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.copies")]
static SENT_SETS: [Atomic; MAPPING_SETS] = zeroed();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.copies")]
static COPIES: Atomic = zeroed();

/// Copies leave half of the ring to the small records, which nothing can stand in for.
#[inline(always)]
pub fn has_room() -> bool {
    !ring::is_fuller_than(4)
}

#[inline(always)]
pub fn send(scratch: &mut Scratch, thread: &Thread, memory: impl Memory) -> bool {
    if !has_room() {
        return false;
    }
    let id = [0, COPIES.add(1)];
    scratch.stack.record.id = id;
    // A library that replaces one of its size is new to us, so it is the file that stopped us.
    let last = opaque(scratch.stack.record.depth.wrapping_sub(1) as usize) % MAX_FRAMES;
    let mapping_set = send_mappings(scratch, thread.image ^ scratch.stack.frames[last] >> 40);
    send_pages(scratch, memory);
    send_registers(scratch, mapping_set, thread.pid)
}

#[inline(never)]
fn send_registers(scratch: &Scratch, mapping_set: u64, pid: u32) -> bool {
    let (id, registers): (StackId, _) = (scratch.stack.record.id, scratch.registers);
    ring::send(&CopyRecord { tag: tag::COPY, id, mapping_set, pid: pid.into(), registers })
}

#[inline(never)]
pub fn send_mappings(scratch: &mut Scratch, image: u64) -> u64 {
    let executable_pages: u64 = scratch.task.memory().read(Field::MemoryExecutablePages);
    let set = (image ^ executable_pages << 24).wrapping_mul(HASH_MULTIPLIER) >> 8;
    let sent = &SENT_SETS[set as usize % MAPPING_SETS];
    if sent.load() != set {
        iterate(MAX_AREAS_AND_GAPS, 0u64, |address, _| {
            if mappings::look_up(scratch, *address) {
                ring::send(&MappingRecord { tag: tag::MAPPING, set, mapping: scratch.mapping });
                // Unwinding has stopped short, perhaps before it came to the evaluator.
                if let Frame::File { index, offset } = Frame::decode(scratch.mapping.first_frame)
                    && python::is_interpreter(index)
                {
                    scratch.python = Place {
                        bias: scratch.mapping.start.wrapping_sub(offset),
                        file: index.into(),
                    };
                }
            }
            *address = scratch.search.last.wrapping_add(1);
            *address != 0
        });
        sent.swap(set);
    }
    set
}

#[inline(never)]
fn send_pages(scratch: &mut Scratch, memory: impl Memory) {
    let sp = scratch.registers.sp;
    // Registers that the frames so far have saved are below `sp`, and still to be read.
    scratch.registers.settle(|address| memory.read(address));
    if mappings::find_area(scratch, sp).is_none() {
        return;
    }
    let first = sp.wrapping_sub(RED_ZONE) & !(PAGE_BYTES as u64 - 1);
    let pages = (scratch.mapping.end.wrapping_sub(first) / PAGE_BYTES as u64).min(MAX_PAGES);
    iterate(pages as u32, (), |(), page| {
        ring::send_in_place(|record: &mut PageRecord| {
            (record.tag, record.id) = (tag::PAGE, scratch.stack.record.id);
            record.address = first + u64::from(page) * PAGE_BYTES as u64;
            memory.read_into(&mut record.bytes, record.address)
        });
        true
    });
}
