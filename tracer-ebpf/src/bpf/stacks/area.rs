//! The flags and the file offset of a virtual memory area, the kernel's `vm_area_struct`.

use tracer_ebpf::field::Field;

use crate::kernel::Address;
use crate::sys::{CONFIG, setting};

pub const VM_READ: u64 = 0x1;
pub const VM_WRITE: u64 = 0x2;
pub const VM_EXEC: u64 = 0x4;
const VM_MAYSHARE: u64 = 0x80;
const VM_HUGETLB: u64 = 0x40_0000;
/// The file of such an area is only memory that the process has filled, which no table describes.
pub const MEMORY_WITH_A_FILE: u64 = VM_MAYSHARE | VM_HUGETLB;

/// Gives the offset in its file of an area's first byte.
#[inline(always)]
pub fn file_offset(area: Address) -> u64 {
    area.read::<u64>(Field::AreaPageOffset) << (setting(&CONFIG.page_shift) % 64)
}
