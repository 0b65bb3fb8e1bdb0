//! Finding the area around an address in the maple tree of a process.
//!
//! `bpf_find_vma` takes a lock, so it fails when that is held, and works only once while
//! interrupts are off. This takes none; the caller checks the area against what it asked for.

use tracer_ebpf::field::Field;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::Address;
use crate::sys::{iterate, read_kernel_into};

const MAX_HEIGHT: u32 = 8;
const NODE_MASK: u64 = 0xff;
// `enum maple_type`. A node is its parent, N - 1 pivots and N slots.
const LEAF: u64 = 1;
const WITH_GAPS: u64 = 3;
const SLOTS: usize = 16;
const SLOTS_WITH_GAPS: usize = 10;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Search {
    /// The `vm_area_struct`, or 0 in a gap.
    pub area: Address,
    /// The last address of that area or gap.
    pub last: u64,
    address: u64,
    node: [u64; 2 * SLOTS],
}

impl Search {
    /// Searches the `mm_struct` at `memory` for `address`, and leaves the result in `area` and
    /// `last`.
    #[inline(never)]
    pub fn run(&mut self, memory: Address, address: u64) {
        self.area = memory.follow(Field::MemoryAreas);
        self.last = u64::MAX;
        self.address = address;
        iterate(MAX_HEIGHT, (), |(), _| self.descend());
    }

    #[inline(always)]
    fn descend(&mut self) -> bool {
        let kind = self.area.0 >> 3 & 0xf;
        read_kernel_into(&mut self.node, self.area.0 & !NODE_MASK);
        if kind == WITH_GAPS {
            self.choose::<SLOTS_WITH_GAPS>();
        } else {
            self.choose::<SLOTS>();
        }
        kind != LEAF && self.area.0 != 0
    }

    /// A pivot is the last address of its slot. Those after the one that matches may be stale.
    #[inline(always)]
    fn choose<const N: usize>(&mut self) {
        for slot in 0..N - 1 {
            if self.node[1 + slot] >= self.address {
                self.area = Address(self.node[N + slot]);
                self.last = self.node[1 + slot];
                return;
            }
        }
        self.area = Address(self.node[2 * N - 1]);
    }
}
