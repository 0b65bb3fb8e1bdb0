//! Safe wrappers around BPF's helpers, maps and atomics.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::intrinsics::{self, AtomicOrdering::SeqCst};
use core::mem::MaybeUninit;
use core::ptr;

use aya_ebpf::helpers::generated as helper;
use tracer_ebpf::config::Config;
use zerocopy::{FromBytes, IntoBytes};

#[unsafe(no_mangle)]
pub static CONFIG: Config = zeroed();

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

#[inline(always)]
pub fn enabled(flag: &u8) -> bool {
    setting(flag) != 0
}

/// Hides what the compiler knows of a value, so that it keeps a check that the verifier needs.
#[inline(always)]
pub fn opaque(value: usize) -> usize {
    core::hint::black_box(value)
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper has no arguments.
    unsafe { helper::bpf_get_smp_processor_id() }
}

/// Zeros if the address cannot be read, which ends any walk along pointers.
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

#[inline(always)]
pub fn read_user<T: FromBytes>(address: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills all of the destination.
    unsafe {
        let destination = value.as_mut_ptr().cast();
        let error = helper::bpf_probe_read_user(destination, size_of::<T>() as u32, address as _);
        (error == 0).then(|| value.assume_init())
    }
}

/// Calls `step` with 0, 1, … until it returns false or has run `limit` times.
///
/// Old verifiers check only the first round, and cut out the branches that its values do not take;
/// new ones check each round that looks different. So the state is made unknown to both.
#[inline(always)]
pub fn iterate<S, F>(limit: u32, mut state: S, step: F) -> S
where
    S: FromBytes,
    F: Fn(&mut S, u32) -> bool,
{
    extern "C" fn round<S, F: Fn(&mut S, u32) -> bool>(index: u32, it: &mut (&mut S, F)) -> u64 {
        u64::from(!(it.1)(it.0, index))
    }

    fn forget<S: FromBytes>(state: &mut S) {
        let place = ptr::from_mut(state).cast::<c_void>();
        // SAFETY: copies the value onto itself.
        unsafe { helper::bpf_probe_read_kernel(place, size_of::<S>() as u32, place) };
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
    #[inline(always)]
    pub fn load(&self) -> u64 {
        // SAFETY: the word is valid and aligned, so BPF reads it whole.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_xadd::<u64, u64, { SeqCst }>(self.0.get(), amount) };
    }

    #[inline(always)]
    pub fn or(&self, bits: u64) {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_or::<u64, u64, { SeqCst }>(self.0.get(), bits) };
    }

    #[inline(always)]
    pub fn and(&self, bits: u64) {
        // SAFETY: the word is valid and aligned.
        unsafe { intrinsics::atomic_and::<u64, u64, { SeqCst }>(self.0.get(), bits) };
    }
}

/// The entry that a map's lookup returned.
#[inline(always)]
pub fn entry<T: FromBytes + IntoBytes>(found: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: map memory outlives the program's run, and holds plain bytes. Callers write only to
    // entries of their own CPU or of a task that is not running elsewhere, or to single bytes.
    found.map(|value| unsafe { &mut *value })
}

pub const NO_EXIST: u64 = aya_ebpf::bindings::BPF_NOEXIST as u64;
pub const NO_PREALLOC: usize = aya_ebpf::bindings::BPF_F_NO_PREALLOC as usize;
pub const EEXIST: i32 = -17;
