//! Calls and returns for D scripts, with the arguments that CPython's own provider gives.
//!
//! One probe can show several, so they wait in a queue until the script's clauses take them.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::python::lines::Search;
use tracer_ebpf::python::{MAX_LINE_TABLE_BYTES, SCRIPT_TEXT_BYTES, loss};
use zerocopy::{FromBytes, IntoBytes};

use super::text::Text;
use super::{Place, Python, lose};
use crate::kernel::{Task, TypedTask};
use crate::memory::{Faulting, Memory};

use crate::sys::{self, NO_EXIST, NO_PREALLOC, entry, iterate, opaque, zeroed};

/// More than the frames that one probe can end.
const MAX_EVENTS: usize = 64;
/// An event that is neither a call nor a return.
const SKIPPED: u64 = 2;

#[btf_map]
static SCRIPT_QUEUES: HashMap<u64, Queue, 1, NO_PREALLOC> = HashMap::new();

/// By function.
#[btf_map]
static SCRIPT_NAMES: HashMap<u64, Names, 1, NO_PREALLOC> = HashMap::new();

/// By function and position.
#[btf_map]
static SCRIPT_LINES: HashMap<[u64; 2], u32, 1, NO_PREALLOC> = HashMap::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Queue {
    place: Place,
    events: [Event; MAX_EVENTS],
    pub length: u32,
    padding: u32,
}

/// A call or a return.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Event {
    pub function: u64,
    pub code: u64,
    pub position: i32,
    pub is_call: u32,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Names {
    texts: [[u8; SCRIPT_TEXT_BYTES]; 2],
    is_whole: u64,
}

impl Queue {
    #[inline(always)]
    fn of(task: Task) -> Option<&'static mut Self> {
        entry(SCRIPT_QUEUES.get_ptr_mut(&task.0.0))
    }

    /// Empties the task's queue and returns it, creating it if need be. If there is no room, counts
    /// a loss and returns `None`.
    #[inline(always)]
    pub fn emptied(task: Task) -> Option<&'static mut Self> {
        static EMPTY: Queue = zeroed();
        let found = Self::of(task).or_else(|| {
            let _ = SCRIPT_QUEUES.insert(&task.0.0, &EMPTY, NO_EXIST);
            Self::of(task)
        });
        let Some(queue) = found else {
            lose(loss::TABLE_FULL);
            return None;
        };
        queue.length = 0;
        Some(queue)
    }

    #[inline(always)]
    fn get(&self, index: u32) -> Option<(&Event, Python<Faulting>)> {
        let event = &self.events[opaque(index as usize) % MAX_EVENTS];
        Python::at(self.place, Faulting)
            .filter(|_| index < self.length)
            .map(|python| (event, python))
    }
}

/// Adds an event in the interpreter at `place` to the task's queue, if it has one.
#[inline(always)]
pub fn enqueue(task: Task, place: Place, event: Event) {
    if let Some(queue) = Queue::of(task) {
        queue.events[queue.length as usize % MAX_EVENTS] = event;
        queue.place = place;
        queue.length += 1;
    }
}

/// Frees the task's queue.
#[inline(always)]
pub fn forget(task: &Task) {
    let _ = SCRIPT_QUEUES.remove(&task.0.0);
}

/// Returns the address of the file and function names for the queued event at `index`, plus 1 if it
/// is a call. Returns `SKIPPED` if there is no room for the names, and 0 if there is no such event.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_event(index: u32) -> u64 {
    event(TypedTask::current().untyped(), index).unwrap_or(0)
}

#[inline(always)]
fn event(task: Task, index: u32) -> Option<u64> {
    static EMPTY: Names = zeroed();
    let (event, python) = Queue::of(task)?.get(index)?;
    let known = || entry(SCRIPT_NAMES.get_ptr_mut(&event.function));
    let made = || {
        let _ = SCRIPT_NAMES.insert(&event.function, &EMPTY, NO_EXIST);
        known()
    };
    let Some(names) = known().or_else(made) else {
        lose(loss::TABLE_FULL);
        return Some(SKIPPED);
    };
    if names.is_whole == 0 {
        let [file, name] = &mut names.texts;
        encode(&python, event.code, python.layout().code_file, file);
        encode(&python, event.code, python.layout().code_name, name);
        crate::arch::store_last(&mut names.is_whole, 1);
    }
    Some(sys::address_of(core::ptr::from_mut(names).cast()) + u64::from(event.is_call))
}

/// Writes a name from a code object to `out` as UTF-8. A lone surrogate in the name stands for a
/// byte that Python could not decode.
#[inline(never)]
fn encode(python: &Python<Faulting>, code: u64, member: u16, out: &mut [u8; SCRIPT_TEXT_BYTES]) {
    let Some(Text { address, bytes, width }) = python.name(code, member) else { return };
    let step = u32::from(width.max(1));
    iterate(bytes / step, 0u32, move |length, index| {
        let mut point = 0u32;
        Faulting.read_start(
            &mut point,
            step,
            address.wrapping_add(index.wrapping_mul(step).into()),
        );
        let (more, lead) = match point {
            _ if width == 0 => (0, 0),
            ..0x80 | 0xdc80..=0xdcff => (0, 0),
            ..0x800 => (1, 0xc0),
            0x800..0x10000 => (2, 0xe0),
            _ => (3, 0xf0),
        };
        // The last byte stays 0.
        let room =
            out.get_mut(opaque(*length as usize)..).and_then(|rest| rest.first_chunk_mut::<5>());
        let Some(room) = room else { return false };
        room[0] = lead | (point >> (6 * more)) as u8;
        for place in (1..4).filter(|place| *place <= more) {
            room[place] = 0x80 | (point >> (6 * (more - place))) as u8 & 0x3f;
        }
        *length = length.wrapping_add(1 + more as u32);
        true
    });
}

/// Returns the source line of the queued event at `index`, or 0 if there is no such event.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_line(index: u32) -> u64 {
    line(TypedTask::current().untyped(), index).unwrap_or(0).into()
}

#[inline(always)]
fn line(task: Task, index: u32) -> Option<u32> {
    let (event, python) = Queue::of(task)?.get(index)?;
    let key = [event.function, event.position as u64];
    if let Some(line) = sys::shared(SCRIPT_LINES.get_ptr(&key)) {
        return Some(*line);
    }
    let layout = python.layout();
    let first_line = python.read(event.code, layout.code_first_line);
    let Some(search) = Search::new(python.interpreter.line_format, event.position) else {
        return Some(first_line);
    };
    let Text { address, bytes, .. } =
        python.bytes(python.read(event.code, layout.code_line_table), MAX_LINE_TABLE_BYTES);
    let search = iterate(bytes, search, move |search, at| {
        search.take(Faulting.read_or_zero(address.wrapping_add(at.into())))
    });
    let line = search.line(first_line);
    let _ = SCRIPT_LINES.insert(&key, &line, NO_EXIST);
    Some(line)
}
