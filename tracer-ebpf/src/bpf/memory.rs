//! Reading the memory of a traced program.

use core::ffi::c_void;
use core::ptr;

use aya_ebpf::helpers::generated::{
    bpf_copy_from_user, bpf_copy_from_user_task, bpf_probe_read_user,
};
use zerocopy::FromBytes;

use crate::kernel::TypedTask;
use crate::sys::opaque;

pub trait Memory: Copy {
    /// Copies `bytes` bytes from the target's `address`. If that fails, writes zeros and returns
    /// false.
    ///
    /// # Safety
    /// `destination` must take `bytes` bytes of any value.
    unsafe fn copy(self, destination: *mut c_void, bytes: u32, address: u64) -> bool;

    /// Fills as much of `value` as `bytes` says.
    #[inline(always)]
    fn read_start<T: FromBytes>(self, value: &mut T, bytes: u32, address: u64) -> bool {
        let bytes = opaque(bytes as usize).min(size_of::<T>());
        // SAFETY: the value is at least this large, and takes any bytes.
        unsafe { self.copy(ptr::from_mut(value).cast(), bytes as u32, address) }
    }

    /// Fills `bytes` bytes of `buffer`, from `offset` on. Both must be below half of its size,
    /// which is a power of two, as that is how the verifier can tell that they fit.
    #[inline(always)]
    fn read_part<const N: usize>(
        self,
        buffer: &mut [u8; N],
        offset: u32,
        bytes: u32,
        address: u64,
    ) -> bool {
        let destination = &mut buffer[opaque(offset as usize) % (N / 2)..];
        let bytes = opaque(bytes as usize) % (N / 2);
        // SAFETY: at least half of the buffer is left.
        unsafe { self.copy(destination.as_mut_ptr().cast(), bytes as u32, address) }
    }

    #[inline(always)]
    fn read_into<T: FromBytes>(self, value: &mut T, address: u64) -> bool {
        // SAFETY: the value is this large, and takes any bytes.
        unsafe { self.copy(ptr::from_mut(value).cast(), size_of::<T>() as u32, address) }
    }

    #[inline(always)]
    fn read<T: FromBytes>(self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.read_into(&mut value, address).then_some(value)
    }

    #[inline(always)]
    fn read_or_zero<T: FromBytes>(self, address: u64) -> T {
        let mut value = T::new_zeroed();
        self.read_into(&mut value, address);
        value
    }
}

/// The memory of the running task. A page that is not resident cannot be read.
#[derive(Clone, Copy)]
pub struct Current;

impl Memory for Current {
    #[inline(always)]
    unsafe fn copy(self, destination: *mut c_void, bytes: u32, address: u64) -> bool {
        // SAFETY: the caller vouches for the destination.
        unsafe { bpf_probe_read_user(destination, bytes, address as _) == 0 }
    }
}

/// The memory of the running task, for programs that may sleep while a page is brought in.
#[derive(Clone, Copy)]
pub struct Faulting;

impl Memory for Faulting {
    #[inline(always)]
    unsafe fn copy(self, destination: *mut c_void, bytes: u32, address: u64) -> bool {
        // SAFETY: the caller vouches for the destination.
        unsafe { bpf_copy_from_user(destination, bytes, address as _) == 0 }
    }
}

/// The memory of any task, for programs that may sleep.
#[derive(Clone, Copy)]
pub struct TaskMemory(pub TypedTask);

impl Memory for TaskMemory {
    #[inline(always)]
    unsafe fn copy(self, destination: *mut c_void, bytes: u32, address: u64) -> bool {
        // SAFETY: the caller vouches for the destination, and the verifier for the task.
        unsafe { bpf_copy_from_user_task(destination, bytes, address as _, self.0.0.raw(), 0) == 0 }
    }
}

/// The memory of another task, for programs that may not sleep.
#[derive(Clone, Copy)]
pub struct Unreadable;

impl Memory for Unreadable {
    #[inline(always)]
    unsafe fn copy(self, destination: *mut c_void, bytes: u32, _: u64) -> bool {
        // SAFETY: the caller vouches for the destination.
        unsafe { destination.write_bytes(0, bytes as usize) };
        false
    }
}
