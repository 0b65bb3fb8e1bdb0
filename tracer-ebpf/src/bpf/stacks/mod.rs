//! Taking a stack and counting it. Nothing here knows which hook it runs in.

mod area;
mod copy;
mod files;
mod jit;
mod managed;
mod maple;
mod mappings;
mod moved;
pub mod ring;
pub mod runtime;
pub mod scan;
pub mod scratch;
mod script;
mod switch_cache;
mod user;
mod window;

use aya_ebpf::btf_maps::{ArrayOfMaps, HashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{MAX_FRAMES, ProcessRecord, StackId, StackRecord, end, tag};
use tracer_ebpf::status::Loss;

use self::scratch::{Description, Scratch};
use crate::kernel::TypedTask;
use crate::members::{self, Traced};
use crate::memory::{Current, Memory};
use crate::status;
use crate::switch::{Switch, settings};
use crate::sys::{
    self, Atomic, CONFIG, Context, NO_EXIST, NO_PREALLOC, enabled, iterate, setting, zeroed,
};
use crate::thread::Thread;

pub use self::managed::Live;
pub use self::mappings::identify_image;

/// A round of a loop costs more than hashing a frame does.
const FRAMES_PER_ROUND: u32 = 4;

settings! {
    /// On wherever any other switch takes stacks. Its scratch space is for `exec`.
    pub STACKS: Switch;
    /// User space is told at each system call if the process has new code, so that a runtime can
    /// probe that at once.
    pub WATCHES_CODE: Switch;
}

type Counts = HashMap<StackId, u64, 1, NO_PREALLOC>;

/// User space swaps the one entry to take a slice. The kernel makes that swap wait for the
/// programs that are running.
#[btf_map]
static STACK_COUNTS: ArrayOfMaps<Counts, 1> = ArrayOfMaps::new();

/// A stack that is being taken.
pub struct Stack(&'static mut Scratch);

impl Stack {
    /// Begins an empty stack of `task` for `profile`. Nothing else on this CPU may be using the
    /// scratch `space`.
    #[inline(always)]
    pub fn begin(space: u16, profile: u16, task: TypedTask) -> Option<Self> {
        let scratch = Scratch::get(space)?;
        scratch.detail_words = 0;
        let thread = if enabled(&CONFIG.split_threads) { task.name() } else { zeroed() };
        scratch.stack.record = StackRecord {
            tag: tag::STACK,
            process: task.process_name(),
            thread,
            profile: profile.into(),
            end: end::ROOT,
            ..zeroed()
        };
        Some(Self(scratch))
    }

    /// Adds the kernel's frames, which must come first. `fill` writes return addresses to the
    /// buffer, and returns how many bytes it wrote.
    #[inline(always)]
    pub fn add_kernel(&mut self, fill: impl FnOnce(&mut [u64; sys::KERNEL_FRAMES]) -> usize) {
        if let Some(buffer) = self.0.stack.frames.first_chunk_mut() {
            self.0.stack.record.depth = (fill(buffer) / 8) as u32;
        }
    }

    /// Unwinds the task's user stack and adds its frames, including those of its runtime. Without
    /// the thread's state, the stack is marked as broken.
    #[inline(always)]
    pub fn add_user(&mut self, task: TypedTask, thread: Option<&mut Thread>, memory: impl Memory) {
        match thread {
            Some(thread) => user::unwind(self.0, task, thread, memory),
            None => self.0.stack.record.end = end::BROKEN,
        }
    }

    /// Returns whether unwinding stopped at a file whose table is not loaded.
    #[inline(always)]
    pub fn awaits_table(&self) -> bool {
        self.0.stack.record.end == end::COPIED
    }

    /// Adds `value` to the stack's count, and describes the stack if it is new.
    #[inline(always)]
    pub fn count(self, value: u64) -> Option<StackId> {
        count(self.0, value).then_some(self.0.stack.record.id)
    }
}

/// Tells user space of the process's code, if that has changed: it may now have an interpreter.
#[inline(always)]
pub fn announce_new_code(space: u16, task: TypedTask, thread: &mut Thread) {
    let pages: u64 = task.0.follow(Field::TaskMemory).read(Field::MemoryExecutablePages);
    if thread.executable_pages == pages {
        return;
    }
    let Some(scratch) = Scratch::get(space) else { return };
    scratch.task = task.untyped();
    scratch.stamp = mappings::stamp(task, thread.image);
    let known_files = files::count();
    let mapping_set = copy::send_mappings(scratch);
    let record = ProcessRecord {
        tag: tag::PROCESS,
        mapping_set,
        pid: thread.pid.into(),
        image: thread.image,
        group: thread.membership.group,
    };
    // A new file may be an interpreter, and each process of one needs its probes before it starts.
    let is_urgent = files::count() != known_files || WATCHES_CODE.is_on(thread);
    if ring::send_start(&record, size_of_val(&record), is_urgent) {
        thread.executable_pages = pages;
    }
}

/// Adds `value` to the count of the current user stack, if the task's group wants this profile.
#[inline(always)]
pub fn count_user(traced: Traced, profile: &Switch, value: u64) {
    if traced.wants(profile) {
        count_user_stack(profile.space().into(), profile.number().into(), 0, value);
    }
}

/// Describes the current user stack without counting it, and returns its id.
#[inline(always)]
pub fn describe_current(switch: &Switch) -> Option<&'static StackId> {
    describe(switch, |_| 0)
}

/// Does as [`describe_current`] at a context switch, with the kernel's frames too.
#[inline(always)]
pub fn describe_at_switch(switch: &Switch, context: Context) -> Option<&'static StackId> {
    describe(switch, |frames| switch_cache::kernel_stack(context, frames))
}

#[inline(always)]
fn describe(
    switch: &Switch,
    add_kernel: impl FnOnce(&mut [u64; sys::KERNEL_FRAMES]) -> usize,
) -> Option<&'static StackId> {
    let scratch = Scratch::get(switch.space())?;
    let depth = add_kernel(scratch.stack.frames.first_chunk_mut()?);
    let is_described =
        count_user_stack(switch.space().into(), switch.number().into(), depth as u32, 0) != 0;
    is_described.then_some(&scratch.stack.record.id)
}

/// The scratch space has `kernel_depth` frames already. It is exported, and so verified once for
/// all callers.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn count_user_stack(space: u32, profile: u32, kernel_depth: u32, value: u64) -> i32 {
    let task = TypedTask::current();
    let Some(mut stack) = Stack::begin(space as u16, profile as u16, task) else { return 0 };
    stack.0.stack.record.depth = kernel_depth;
    stack.add_user(task, members::state(task.untyped()), Current);
    stack.count(value).is_some().into()
}

#[inline(never)]
fn count(scratch: &mut Scratch, value: u64) -> bool {
    if scratch.stack.record.end != end::COPIED {
        hash(scratch);
    }
    let Some(counts) = STACK_COUNTS.get(0) else { return false };
    let record = &scratch.stack.record;
    if let Some(count) = sys::entry(counts.get_ptr_mut(&record.id)).map(Atomic::at) {
        if value != 0 {
            count.add(value);
        }
        return true;
    }
    // The description goes first, so that user space has one for every count that it reads.
    let is_unwatched = jit::describe(scratch);
    let record = &scratch.stack.record;
    let is_urgent = is_unwatched || record.end == end::COPIED;
    let bytes = size_of::<StackRecord>() + sys::opaque(record.depth as usize) % MAX_FRAMES * 8;
    if !ring::send_start(&scratch.stack, bytes, is_urgent) {
        status::lose(Loss::StackRingFull, 1);
        return false;
    }
    add(&record.id, value)
}

/// Adds `value` to the count of a stack that has been described. Returns false if there is no room
/// for the count.
#[inline(never)]
pub fn add(id: &StackId, value: u64) -> bool {
    let Some(counts) = STACK_COUNTS.get(0) else { return false };
    let found = counts.get_ptr_mut(id).or_else(|| {
        let _ = counts.insert(id, 0, NO_EXIST);
        counts.get_ptr_mut(id)
    });
    let Some(count) = sys::entry(found).map(Atomic::at) else {
        status::lose(Loss::StackTableFull, 1);
        return false;
    };
    count.add(value);
    true
}

/// Two lanes, each a bijection of its state for any word. The random seed keeps a target from
/// choosing stacks that collide.
#[inline(always)]
fn mix(id: &mut StackId, word: u64) {
    let first = (id[0] ^ word).wrapping_mul(HASH_MULTIPLIER);
    id[0] = first ^ first >> 32;
    let second =
        id[1].wrapping_add(word).wrapping_add(first >> 17).wrapping_mul(0xd6e8_feb8_6659_fd93);
    id[1] = second ^ second >> 29;
}

#[inline(always)]
fn hash(scratch: &mut Scratch) {
    let record = &mut scratch.stack.record;
    let mut id = [setting(&CONFIG.hash_seed[0]), setting(&CONFIG.hash_seed[1])];
    mix(&mut id, record.group);
    mix(&mut id, record.process[0]);
    mix(&mut id, record.process[1]);
    mix(&mut id, record.thread[0]);
    mix(&mut id, record.thread[1]);
    mix(&mut id, record.tid);
    mix(&mut id, record.jit.perf_map.size << 16 | u64::from(record.profile << 8 | record.end));
    mix(&mut id, record.jit.image ^ record.jit.perf_map.changed);
    record.id = id;
    iterate(record.depth.div_ceil(FRAMES_PER_ROUND), (), |(), round| {
        let Description { record, frames } = &mut scratch.stack;
        let mut id = record.id;
        let first = (round * FRAMES_PER_ROUND) as usize % MAX_FRAMES;
        for index in first..first + FRAMES_PER_ROUND as usize {
            // Past the end it is 0, which no frame is. A branch would multiply the verifier's
            // paths.
            let is_frame =
                sys::opaque(index.wrapping_sub(record.depth as usize)).cast_signed() >> 63;
            mix(&mut id, frames[index % MAX_FRAMES] & is_frame as u64);
        }
        record.id = id;
        true
    });
    // A script keeps one word of it.
    if enabled(&CONFIG.scripted) {
        scratch.stack.record.id[0] = 0;
    }
}
