//! Reading the memory of a traced program.

use aya_ebpf::helpers::generated::{bpf_copy_from_user_task, bpf_probe_read_user};
use zerocopy::FromBytes;

use crate::kernel::TypedTask;

pub trait Memory: Copy {
    fn read_into<T: FromBytes>(self, value: &mut T, address: u64) -> bool;

    #[inline(always)]
    fn read<T: FromBytes>(self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.read_into(&mut value, address).then_some(value)
    }
}

/// That of the running task. A page that is not resident cannot be read.
#[derive(Clone, Copy)]
pub struct Current;

impl Memory for Current {
    #[inline(always)]
    fn read_into<T: FromBytes>(self, value: &mut T, address: u64) -> bool {
        let destination = core::ptr::from_mut(value).cast();
        // SAFETY: the destination is this large, and takes any bytes.
        unsafe { bpf_probe_read_user(destination, size_of::<T>() as u32, address as _) == 0 }
    }
}

/// That of any task, for programs that may sleep.
#[derive(Clone, Copy)]
pub struct Of(pub TypedTask);

impl Memory for Of {
    #[inline(always)]
    fn read_into<T: FromBytes>(self, value: &mut T, address: u64) -> bool {
        let (destination, size) = (core::ptr::from_mut(value).cast(), size_of::<T>() as u32);
        // SAFETY: as above; the verifier checks that the pointer is to a task.
        unsafe { bpf_copy_from_user_task(destination, size, address as _, self.0.0.raw(), 0) == 0 }
    }
}
