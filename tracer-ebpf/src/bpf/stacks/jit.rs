//! Dating a stack that runs through a JIT's code.
//!
//! A JIT reuses addresses, and the lines of its perf map have no times. So each such stack notes
//! how much of the map has been written, which orders it exactly among the lines.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{NO_PERF_MAP, WatchedFile};

use super::files;
use super::scratch::Scratch;
use crate::iteration::TaskIteration;
use crate::kernel::{Address, TypedTask};
use crate::sys::{self, Atomic, NO_PREALLOC, zeroed};
use crate::thread::Thread;

/// By image. User space replaces or removes an entry before it closes the file.
#[btf_map]
static PERF_MAPS: HashMap<u64, WatchedFile, 1, NO_PREALLOC> = HashMap::new();

/// tracer's own `files_struct`.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.files")]
static TRACER_FILES: Atomic = zeroed();

/// Remembers where tracer's descriptors are. An iterator runs in the thread that reads it.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn find_tracer_files(_: &TaskIteration) -> i32 {
    TRACER_FILES.swap(TypedTask::current().untyped().0.follow(Field::TaskFiles).0);
    0
}

/// Ties the stack to its process, and to the state of that process's perf map.
#[inline(never)]
pub fn date(scratch: &mut Scratch, thread: &Thread) {
    let record = &mut scratch.stack.record;
    record.pid = thread.pid;
    record.jit.image = thread.image;
    let Some(watched) = sys::entry(PERF_MAPS.get_ptr_mut(&record.jit.image)) else { return };
    if watched.descriptor == NO_PERF_MAP {
        return;
    }
    if watched.inode == 0 {
        let table = Address(TRACER_FILES.load()).follow(Field::FilesTable);
        let file = table.follow(Field::TableFiles).element(watched.descriptor as u32);
        watched.inode = file.follow(Field::FileInode).0;
    }
    record.jit.perf_map.size = Address(watched.inode).read(Field::InodeSize);
    record.jit.perf_map.changed = files::change_time(Address(watched.inode));
}

/// Adds the process's start time, which only the description of a stack needs. Returns true if user
/// space has yet to look for the perf map of that process.
#[inline(always)]
pub fn describe(scratch: &mut Scratch) -> bool {
    let record = &mut scratch.stack.record;
    if record.pid == 0 {
        return false;
    }
    record.jit.started = scratch.task.leader().0.read(Field::TaskStartBootTime);
    PERF_MAPS.get_ptr(&record.jit.image).is_none()
}
