//! From a code object to the id of its function, which user space is told of the first time.
//!
//! The id is a hash of the names themselves, and is worked out anew each time. Nothing cheaper can
//! stand in for it: a freed code object's successor often has its address, and so have its names.

use crate::thread::Thread;
use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::python::{
    ABSENT, FunctionRecord, FunctionTotals, MAX_LINE_TABLE_BYTES, TEXT_BYTES, TextRecord, part,
    record,
};
use tracer_ebpf::stack::RUNTIME_ID_BITS;

use zerocopy::{FromBytes, IntoBytes};

use super::hash::{hash_bytes_start, hash_name, mix};
use super::object::Object;
use super::text::Text;
use super::{PYTHON_STATUS, Python, RESUMABLE, tag_of};
use crate::memory::Memory;
use crate::stacks::ring;

use crate::sys::{self, Atomic, CONFIG, NO_EXIST, NO_PREALLOC, iterate, setting, zeroed};

/// [`FunctionTotals`], as all CPUs add to it.
#[derive(FromBytes)]
#[repr(C)]
pub struct Totals {
    pub calls: Atomic,
    pub exclusive_ns: Atomic,
    pub inclusive_ns: Atomic,
    pub number: u32,
    pub role: u32,
}

/// The functions that have been described.
#[btf_map]
static FUNCTIONS: HashMap<u64, FunctionTotals, 1, NO_PREALLOC> = HashMap::new();

/// Returns the counters of a function, or `None` if it has not been described to user space.
#[inline(always)]
pub fn totals(function: u64) -> Option<&'static Totals> {
    sys::shared(FUNCTIONS.get_ptr(function).map(|totals| totals.cast()))
}

impl<M: Memory> Python<M> {
    /// The check that the layout is right, made once for each function.
    #[inline(always)]
    fn is_code(&self, code: u64) -> bool {
        let header = self.layout().header;
        let kind = self.read(code, header.wrapping_sub(8));
        let name: u64 = self.read(kind, header.wrapping_add(8));
        // Nothing may have touched the name's page yet.
        name != 0 && self.memory.read::<[u8; 5]>(name).is_none_or(|name| name == *b"code\0")
    }
}

/// The address of a path's string, and its hash. It holds for as long as a code object has that string.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct KnownPath {
    string: u64,
    hash: u64,
}

/// A copy of a code object, with the path that was hashed last. A function's caller is often in the same
/// file, and keeps that path from being freed.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Code {
    address: u64,
    object: Object,
    pub path: KnownPath,
}

impl Code {
    /// Copies the code object at an address. If that cannot be read, it has no names.
    #[inline(always)]
    pub fn read<M: Memory>(&mut self, python: &Python<M>, address: u64) {
        self.address = address;
        // In every version the names and the line table are the four members from the file on, and the
        // numbers that are needed are before the last of those.
        self.object.read(python.memory, address, python.layout().code_file.wrapping_add(24));
    }

    /// Returns whether it is a generator's or a coroutine's.
    #[inline(always)]
    pub fn is_resumable<M: Memory>(&self, python: &Python<M>) -> bool {
        self.object.number(python.layout().code_flags) & RESUMABLE != 0
    }

    /// Returns the id of its function and the entry of that, and describes it to user space if it is new.
    /// Returns `None` if it cannot be read, or there is no room to describe it.
    #[inline(always)]
    pub fn identify<M: Memory>(
        &mut self,
        python: &Python<M>,
        thread: &Thread,
    ) -> Option<(u64, &'static Totals)> {
        // The steps are called one by one, not one from another: a chain of calls has little stack.
        let function = hash_code(python, self, thread.membership.group);
        if function == 0 {
            return None;
        }
        if let Some(known) = totals(function) {
            return Some((function, known));
        }
        let code = self.address;
        let is_described = send_text(python, function, code, part::NAME)
            && send_text(python, function, code, part::FILE)
            && send_text(python, function, code, part::QUALNAME)
            && send_text(python, function, code, part::LINE_TABLE)
            && announce(python, function, code, thread);
        if is_described { Some((function, totals(function)?)) } else { None }
    }
}

#[inline(always)]
fn hash_code<M: Memory>(python: &Python<M>, code: &mut Code, group: u64) -> u64 {
    let layout = python.layout();
    let Code { object, path, .. } = code;
    let first_line = object.number(layout.code_first_line);
    let mut hash = mix(
        mix(setting(&CONFIG.hash_seed[0]), group),
        python.place.file << 32 | u64::from(first_line),
    );
    let file = object.word(layout.code_file);
    let name = object.word(layout.code_name);
    // Two lambdas on one line have different line tables, as has a function that was reloaded.
    hash = hash_bytes_start(python, hash, object.word(layout.code_line_table));
    if path.string != file {
        path.string = file;
        path.hash = hash_name(python, setting(&CONFIG.hash_seed[1]), file);
    }
    if path.hash == 0 {
        return 0;
    }
    hash = hash_name(python, mix(hash, path.hash), name);
    let qualname = object.word(layout.code_qualname);
    if hash != 0 && layout.code_qualname != ABSENT && qualname != name {
        hash = hash_name(python, hash, qualname);
    }
    hash >> (64 - RUNTIME_ID_BITS)
}

#[inline(never)]
fn announce<M: Memory>(python: &Python<M>, function: u64, code: u64, thread: &Thread) -> bool {
    let number = (PYTHON_STATUS.functions.add(1) as u32).wrapping_add(1);
    let is_sent = python.is_code(code)
        && ring::send_in_place(|record: &mut FunctionRecord| {
            record.tag = tag_of(record::FUNCTION);
            record.function = function;
            record.first_line = python.read(code, python.layout().code_first_line);
            record.file = python.place.file as u32;
            record.pid = thread.pid;
            record.number = number;
            record.image = thread.image;
            record.group = thread.membership.group;
            true
        });
    if is_sent {
        let totals = FunctionTotals { number, role: python.role_of(code), ..zeroed() };
        let _ = FUNCTIONS.insert(function, totals, NO_EXIST);
    }
    is_sent
}

/// Sends one part of a function's description, writing it straight into the ring: a uprobe's
/// program can be preempted, so it can have no scratch space.
#[inline(never)]
fn send_text<M: Memory>(python: &Python<M>, function: u64, code: u64, part: u8) -> bool {
    let layout = python.layout();
    let text = match part {
        part::LINE_TABLE => {
            Some(python.bytes(python.read(code, layout.code_line_table), MAX_LINE_TABLE_BYTES))
        }
        part::QUALNAME if layout.code_qualname == ABSENT => return true,
        part::QUALNAME => python.name(code, layout.code_qualname),
        part::NAME => python.name(code, layout.code_name),
        _ => python.name(code, layout.code_file),
    };
    let Some(Text { address, bytes, width }) = text else { return false };
    let memory = python.memory;
    let sent = iterate(bytes.div_ceil(TEXT_BYTES as u32), 0u32, move |offset, _| {
        let length = bytes.wrapping_sub(*offset).min(TEXT_BYTES as u32);
        let sent = ring::send_in_place(|record: &mut TextRecord| {
            record.tag = tag_of(record::TEXT);
            record.function = function;
            record.part = part;
            record.width = width;
            record.offset = *offset;
            record.length = length as u16;
            memory.read_start(&mut record.bytes, length, address.wrapping_add((*offset).into()))
        });
        *offset = offset.wrapping_add(if sent { length } else { 0 });
        sent
    });
    sent == bytes
}
