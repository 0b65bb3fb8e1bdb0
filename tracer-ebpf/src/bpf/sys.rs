//! Safe wrappers around BPF's helpers, maps and atomics.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::intrinsics::{self, AtomicOrdering::SeqCst};
use core::mem::MaybeUninit;
use core::ptr;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::btf_maps::RingBuf;
use aya_ebpf::helpers::generated as helper;
use tracer_ebpf::config::Config;
use zerocopy::{FromBytes, IntoBytes};

#[unsafe(no_mangle)]
pub static CONFIG: Config = zeroed();

/// Returns a value whose bytes are all zero. It can initialise a static.
pub const fn zeroed<T: FromBytes>() -> T {
    // SAFETY: any bytes are a valid `FromBytes` value.
    unsafe { core::mem::zeroed() }
}

/// Reads a part of [`CONFIG`], which the compiler must not take for the zeros it was built with.
#[inline(always)]
pub fn setting<T: Copy>(field: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { ptr::read_volatile(field) }
}

/// Returns whether a flag of [`CONFIG`] is set. The verifier removes the branch that is not taken.
#[inline(always)]
pub fn enabled(flag: &u8) -> bool {
    setting(flag) != 0
}

/// Hides what the compiler knows of a value, so that it keeps a check that the verifier needs.
#[inline(always)]
pub fn opaque(value: usize) -> usize {
    core::hint::black_box(value)
}

/// Returns the time on `CLOCK_MONOTONIC`, in nanoseconds.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_ktime_get_ns() }
}

/// Returns the kernel's count of timer ticks, `jiffies`. The verifier turns this into one load.
#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_jiffies64() }
}

/// Returns a pseudo-random number.
#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_get_prandom_u32() }
}

/// Returns the number of the CPU on which the program is running.
#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_get_smp_processor_id() }
}

/// Reads a value from kernel memory. Returns zeros if the address cannot be read, which ends any
/// walk along pointers.
#[inline(always)]
pub fn read_kernel<T: FromBytes>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills all of the destination, with zeros if it fails.
    unsafe {
        let destination = value.as_mut_ptr().cast();
        helper::bpf_probe_read_kernel(destination, size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// Fills `value` from kernel memory, or with zeros if the address cannot be read.
#[inline(always)]
pub fn read_kernel_into<T: FromBytes>(value: &mut T, address: u64) {
    let destination = ptr::from_mut(value).cast();
    // SAFETY: the destination is this large, and takes any bytes.
    unsafe { helper::bpf_probe_read_kernel(destination, size_of::<T>() as u32, address as _) };
}

/// Fills as much of `buffer` from kernel memory as `bytes` says.
#[inline(always)]
pub fn read_kernel_start<T: FromBytes>(buffer: &mut T, bytes: u32, address: u64) {
    let bytes = opaque(bytes as usize).min(size_of::<T>()) as u32;
    // SAFETY: the destination is at least this large, and takes any bytes.
    unsafe { helper::bpf_probe_read_kernel(ptr::from_mut(buffer).cast(), bytes, address as _) };
}

/// Copies a string from kernel memory, cut to fit the buffer. Returns the number of bytes written,
/// including the NUL, or 0 if it cannot be read.
#[inline(always)]
pub fn read_kernel_string<const N: usize>(buffer: &mut [u8; N], address: u64) -> u32 {
    let destination = buffer.as_mut_ptr().cast();
    // SAFETY: the destination is this large.
    unsafe { helper::bpf_probe_read_kernel_str(destination, N as u32, address as _) }.max(0) as u32
}

/// What a hook passes to its program.
pub type Context = *mut c_void;

/// Returns the address of a context as a plain number, which the verifier allows arithmetic on.
#[inline(always)]
pub fn address_of(context: Context) -> u64 {
    read_kernel(ptr::from_ref(&core::hint::black_box(context)) as u64)
}

/// Stores `value` between the accesses to memory before it and those after it, as far as code that
/// interrupts this CPU can tell. It costs no more than any store.
#[inline(always)]
pub fn store_in_order(place: &mut u64, value: u64) {
    // The backend has no fences, and takes this for code that may read and write any memory.
    core::hint::black_box(());
    *place = value;
    core::hint::black_box(());
}

/// Returns the number that user space gave the probe when it attached it.
#[inline(always)]
pub fn cookie(context: Context) -> u64 {
    // SAFETY: the verifier checks the context.
    unsafe { helper::bpf_get_attach_cookie(context) }
}

/// The kernel's default for `perf_event_max_stack`.
pub const KERNEL_FRAMES: usize = 127;

/// Writes the current kernel stack to `buffer`. Returns the number of bytes written, which is 0 for
/// a sample of user code.
#[inline(always)]
pub fn kernel_stack(context: Context, buffer: &mut [u64; KERNEL_FRAMES]) -> usize {
    let size = size_of_val(buffer) as u32;
    // SAFETY: the buffer is this large; the verifier checks the context.
    unsafe { helper::bpf_get_stack(context, buffer.as_mut_ptr().cast(), size, 0) }.max(0) as usize
}

/// Returns whether a timer's sample has interrupted the kernel, and not user code.
#[inline(always)]
pub fn is_in_kernel(context: Context) -> bool {
    let mut leaf = 0u64;
    // SAFETY: the buffer is this large; the verifier checks the context.
    unsafe { helper::bpf_get_stack(context, (&raw mut leaf).cast(), 8, 0) > 0 }
}

/// Writes another task's kernel stack to `buffer`. Returns the number of bytes written, or 0 if
/// that fails.
#[inline(always)]
pub fn kernel_stack_of(task: *mut c_void, buffer: &mut [u64; KERNEL_FRAMES]) -> usize {
    let destination = buffer.as_mut_ptr().cast();
    let size = size_of_val(buffer) as u32;
    // SAFETY: the buffer is this large; the verifier checks the task.
    unsafe { helper::bpf_get_task_stack(task.cast(), destination, size, 0) }.max(0) as usize
}

/// Returns whether a record of `bytes` takes what waits in the ring past a multiple of `step`, which
/// is a power of two. To wake the reader for every record beyond that would cost an interrupt each.
#[inline(always)]
pub fn fills_step<T, const N: usize>(ring: &RingBuf<T, N>, bytes: usize, step: u64) -> bool {
    const HEADER_AND_PADDING: u64 = 16;
    (waiting_bytes(ring) & step.wrapping_sub(1)) + bytes as u64 + HEADER_AND_PADDING >= step
}

/// Returns how many bytes of the ring user space has yet to read.
#[inline(always)]
pub fn waiting_bytes<T, const N: usize>(ring: &RingBuf<T, N>) -> u64 {
    // SAFETY: the pointer is to a ring buffer map.
    unsafe { helper::bpf_ringbuf_query(ptr::from_ref(ring) as _, BPF_RB_AVAIL_DATA.into()) }
}

/// Returns the ring buffer flag that forces a wakeup of the reader, or the one that prevents it.
#[inline(always)]
pub fn wakeup_flag(wake: bool) -> u64 {
    if wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}

/// Sends the first `bytes` of `record`. Returns false if the ring is full.
#[inline(always)]
pub fn ring_output<T, R, const N: usize>(
    ring: &RingBuf<T, N>,
    record: &R,
    bytes: usize,
    wake: bool,
) -> bool {
    let ring = ptr::from_ref(ring) as _;
    let record = ptr::from_ref(record) as _;
    // SAFETY: the verifier checks that the record has that many bytes.
    unsafe { helper::bpf_ringbuf_output(ring, record, bytes as u64, wakeup_flag(wake)) == 0 }
}

/// Calls `step` with 0, 1, … until it returns false or has run `limit` times.
///
/// Old verifiers check only the first round, and cut out the branches that its values do not take;
/// new ones check each round that looks different. So the state is made unknown to both.
/// Beside it, `step` may change only the memory of maps.
#[inline(always)]
pub fn iterate<S, F>(limit: u32, mut state: S, step: F) -> S
where
    S: FromBytes,
    F: FnMut(&mut S, u32) -> bool,
{
    extern "C" fn round<S, F: FnMut(&mut S, u32) -> bool>(
        index: u32,
        context: &mut (&mut S, F),
    ) -> u64 {
        u64::from(!(context.1)(context.0, index))
    }

    #[inline(always)]
    fn forget<S: FromBytes>(state: &mut S) {
        if size_of::<S>() > 0 {
            let address = ptr::from_mut(state) as u64;
            read_kernel_into(state, address);
        }
    }

    forget(&mut state);
    let mut context = (&mut state, step);
    // SAFETY: `round` gets the context that it expects, which outlives the loop.
    unsafe { helper::bpf_loop(limit, round::<S, F> as _, ptr::from_mut(&mut context).cast(), 0) };
    forget(&mut state);
    state
}

/// A word that all CPUs change.
#[derive(FromBytes)]
#[repr(transparent)]
pub struct Atomic(UnsafeCell<u64>);

// SAFETY: every access is atomic.
unsafe impl Sync for Atomic {}

impl Atomic {
    /// Reads the word from memory, with no ordering against other accesses.
    #[inline(always)]
    pub fn load(&self) -> u64 {
        // SAFETY: the word is valid and aligned, so BPF reads it whole.
        unsafe { self.0.get().read_volatile() }
    }

    /// Treats a word as atomic. The word must be in a map.
    #[inline(always)]
    pub fn at(word: &mut u64) -> &'static Self {
        // SAFETY: the layouts are the same, and the word is in a map, which outlives the program.
        unsafe { &*ptr::from_mut(word).cast() }
    }

    /// Adds `amount`, and returns the previous value.
    #[inline(always)]
    pub fn add(&self, amount: u64) -> u64 {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_xadd::<u64, u64, { SeqCst }>(self.0.get(), amount) }
    }

    /// Stores `value`, and returns the previous value.
    #[inline(always)]
    pub fn swap(&self, value: u64) -> u64 {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_xchg::<u64, { SeqCst }>(self.0.get(), value) }
    }

    /// Stores `new` if the value is `old`. Returns false if it was not.
    #[inline(always)]
    pub fn replace(&self, old: u64, new: u64) -> bool {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(self.0.get(), old, new).1 }
    }

    /// Sets the bits that are set in `bits`.
    #[inline(always)]
    pub fn or(&self, bits: u64) {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_or::<u64, u64, { SeqCst }>(self.0.get(), bits) };
    }

    /// Clears the bits that are clear in `bits`.
    #[inline(always)]
    pub fn and(&self, bits: u64) {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_and::<u64, u64, { SeqCst }>(self.0.get(), bits) };
    }
}

/// Turns the result of a map's lookup into a mutable reference to the entry.
#[inline(always)]
pub fn entry<T: FromBytes + IntoBytes>(found: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: map memory outlives the program's run, and holds plain bytes. Callers write only to
    // entries of their own CPU or of a task that is not running elsewhere, or to single bytes.
    found.map(|value| unsafe { &mut *value })
}

/// Turns the result of a map's lookup into a shared reference, for an entry that other CPUs use
/// too.
#[inline(always)]
pub fn shared<T: FromBytes>(found: Option<*const T>) -> Option<&'static T> {
    // SAFETY: map memory outlives the program's run, and holds plain bytes.
    found.map(|value| unsafe { &*value })
}

/// Treats the start of some words of a map's entry as a `T`, which the caller has made room for.
#[inline(always)]
pub fn part_of_entry<T: FromBytes + IntoBytes>(words: &mut [u64]) -> &'static mut T {
    // SAFETY: as for `entry`. The verifier checks every access against the size of the entry.
    unsafe { &mut *words.as_mut_ptr().cast() }
}

pub const NO_EXIST: u64 = aya_ebpf::bindings::BPF_NOEXIST as u64;
pub const NO_PREALLOC: usize = aya_ebpf::bindings::BPF_F_NO_PREALLOC as usize;
pub const EEXIST: i32 = -17;
