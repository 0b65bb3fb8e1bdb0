//! The moments before a file's table is loaded: the rest of the stack is copied to user space,
//! with the process's mappings, and unwound there.

use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{
    CopyRecord, Frame, MAPPING_SETS, MappingRecord, PAGE_BYTES, PageRecord, tag,
};

use super::mappings;
use super::ring;
use super::runtime::Runtime;
use super::scratch::{Place, Scratch};
use crate::arch;
use crate::memory::Memory;
use crate::runtimes::Runtimes;
use crate::sys::{self, Atomic, iterate, zeroed};

/// Both bound the time with interrupts off.
const MAX_PAGES: u64 = 80;
const MAX_AREAS_AND_GAPS: u32 = 4096;
/// Of a deeper stack, so many of those pages are its outermost. What lies between is most often one
/// large frame, as in rustc, whose callers can then still be found.
const OUTERMOST_PAGES: u64 = 16;
/// x86-64 lets a function keep this much below its stack pointer.
const RED_ZONE: u64 = 128;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.copies")]
static SENT_SETS: [Atomic; MAPPING_SETS] = zeroed();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.copies")]
static COPIES: Atomic = zeroed();

/// Returns whether the ring has room for a copy of a stack. Copies leave half of it to the small
/// records, which nothing can stand in for.
#[inline(always)]
pub fn has_room() -> bool {
    !ring::is_fuller_than(4)
}

/// Sends the task's mappings, stack pages and registers for user space to finish unwinding, and
/// gives the stack a unique id. Returns false if the ring has no room.
#[inline(always)]
pub fn send(scratch: &mut Scratch, memory: impl Memory) -> bool {
    if !has_room() {
        return false;
    }
    let id = [0, COPIES.add(1)];
    scratch.stack.record.id = id;
    let mapping_set = send_mappings(scratch);
    send_pages(scratch, memory);
    send_cursor(scratch, mapping_set)
}

#[inline(never)]
fn send_cursor(scratch: &Scratch, mapping_set: u64) -> bool {
    ring::send_in_place(|record: &mut CopyRecord| {
        record.tag = tag::COPY;
        record.id = scratch.stack.record.id;
        record.mapping_set = mapping_set;
        // The record is too large to be copied by way of the BPF stack.
        sys::read_kernel_into(&mut record.cursor, (&raw const scratch.cursor) as u64);
        arch::read_general_registers(&mut record.cursor.general, scratch.saved_registers);
        true
    })
}

/// Sends the task's executable mappings unless user space has them, and gives their set's number.
#[inline(never)]
pub fn send_mappings(scratch: &mut Scratch) -> u64 {
    // The stamp moves when a mapping goes, and the size of the code when one comes.
    let executable_pages: u64 = scratch.task.memory().read(Field::MemoryExecutablePages);
    let set = (scratch.stamp ^ executable_pages << 32).wrapping_mul(HASH_MULTIPLIER) >> 8;
    let sent = &SENT_SETS[set as usize % MAPPING_SETS];
    if sent.load() != set {
        iterate(MAX_AREAS_AND_GAPS, 0u64, |address, _| {
            if mappings::look_up(scratch, *address) {
                send_mapping(scratch, set);
                // Unwinding has stopped short, perhaps before it came to the evaluator.
                if let Frame::File { index, offset } = Frame::decode(scratch.mapping.first_frame)
                    && Runtimes::is_in(index)
                {
                    scratch.interpreter = Place {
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

/// Not inlined, so that its record takes no room on the stack of the deepest chain of calls.
#[inline(never)]
fn send_mapping(scratch: &Scratch, set: u64) {
    let Scratch { mapping, moved, .. } = *scratch;
    ring::send(&MappingRecord { tag: tag::MAPPING, set, mapping, moved });
}

#[inline(never)]
fn send_pages(scratch: &mut Scratch, memory: impl Memory) {
    let sp = scratch.cursor.registers.sp;
    // Registers that the frames so far have saved are below `sp`, and still to be read.
    scratch.cursor.registers.read_saved(|address| memory.read(address));
    if mappings::find_area(scratch, sp).is_none() {
        return;
    }
    let first = sp.wrapping_sub(RED_ZONE) & !(PAGE_BYTES as u64 - 1);
    let depth = scratch.mapping.end.wrapping_sub(first) / PAGE_BYTES as u64;
    let pages = depth.min(MAX_PAGES);
    iterate(pages as u32, (), |(), page| {
        ring::send_in_place(|record: &mut PageRecord| {
            record.tag = tag::PAGE;
            record.id = scratch.stack.record.id;
            let page = u64::from(page);
            record.address = match page < MAX_PAGES - OUTERMOST_PAGES {
                true => first + page * PAGE_BYTES as u64,
                false => {
                    scratch.mapping.end.wrapping_sub(pages.wrapping_sub(page) * PAGE_BYTES as u64)
                }
            };
            memory.read_into(&mut record.bytes, record.address)
        });
        true
    });
}
