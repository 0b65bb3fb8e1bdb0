//! Reading the kernel's structures, at the offsets that the loader found.

mod task;
mod typed_task;

use aya_ebpf::helpers::generated::bpf_skc_to_tcp_sock;
use tracer_ebpf::field::Field;
use zerocopy::{FromBytes, IntoBytes};

pub use self::task::Task;
pub use self::typed_task::{Name, TypedTask};
use crate::sys::{CONFIG, read_kernel, setting};

/// The kernel's `PID_MAX_LIMIT`.
pub const TID_LIMIT: u32 = 1 << 22;
const TASK_DEAD: u32 = 0x80;
const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x20_0000;

/// Returns the field's offset in bytes in the running kernel, or `Field::ABSENT`.
#[inline(always)]
pub fn offset(field: Field) -> u64 {
    setting(&CONFIG.offsets[field as usize]).into()
}

/// Returns whether the running kernel has the field.
#[inline(always)]
pub fn has(field: Field) -> bool {
    offset(field) != Field::ABSENT.into()
}

/// The offset of a member that only one module reads. User space finds it with `find_member`.
#[derive(FromBytes)]
#[repr(transparent)]
pub struct Member(u16);

/// Either kind of pointer into the kernel, for code that has a [`Typed`] one only on some hooks.
pub trait Pointer: Copy {
    fn read<T: FromBytes>(self, field: Field) -> T;
    fn follow(self, field: Field) -> Self;
    fn address(self) -> Address;
}

macro_rules! implement_pointer {
    ($($pointer:ty),*) => {$(
        impl Pointer for $pointer {
            #[inline(always)]
            fn read<T: FromBytes>(self, field: Field) -> T {
                self.read(field)
            }

            #[inline(always)]
            fn follow(self, field: Field) -> Self {
                self.follow(field)
            }

            #[inline(always)]
            fn address(self) -> Address {
                Address(self.0 as u64)
            }
        }
    )*};
}

implement_pointer!(Address, Typed);

/// Any kernel address. Each read calls a helper, and gives zero if the address is bad.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    /// Returns the address of a field of the structure at this address, without reading it.
    #[inline(always)]
    pub fn member(self, field: Field) -> Self {
        Self(self.0 + offset(field))
    }

    /// Reads the value at this address.
    #[inline(always)]
    pub fn get<T: FromBytes>(self) -> T {
        read_kernel(self.0)
    }

    /// Reads a field of the structure at this address.
    #[inline(always)]
    pub fn read<T: FromBytes>(self, field: Field) -> T {
        self.member(field).get()
    }

    /// Reads a member of the structure at this address.
    #[inline(always)]
    pub fn read_member<T: FromBytes>(self, member: &Member) -> T {
        self.of_member(member).get()
    }

    /// Returns the address of a member of the structure at this address, without reading it.
    #[inline(always)]
    pub fn of_member(self, member: &Member) -> Self {
        Self(self.0 + u64::from(setting(&member.0)))
    }

    /// Reads a pointer field of the structure at this address.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        self.read(field)
    }

    /// Reads an element of the array of pointers that starts at this address.
    #[inline(always)]
    pub fn element(self, index: u32) -> Self {
        read_kernel(self.0 + u64::from(index) * 8)
    }
}

/// A pointer whose type the verifier knows, so that a read is one instruction.
#[derive(Clone, Copy)]
pub struct Typed(*const u8);

impl Typed {
    /// Wraps a pointer that the verifier has a type for, such as an argument of a BTF tracepoint.
    #[inline(always)]
    pub fn new(pointer: *const u8) -> Self {
        Self(pointer)
    }

    /// Reads a field of the structure with a direct load.
    #[inline(always)]
    pub fn read<T: FromBytes>(self, field: Field) -> T {
        self.read_at(offset(field))
    }

    /// Reads a member of the structure with a direct load.
    #[inline(always)]
    pub fn read_member<T: FromBytes>(self, member: &Member) -> T {
        self.read_at(setting(&member.0).into())
    }

    /// Reads the value `offset` bytes into the structure. The verifier must know the offset.
    #[inline(always)]
    pub fn read_at<T: FromBytes>(self, offset: u64) -> T {
        // SAFETY: the verifier checks the access against the type, and a fault reads as zero.
        unsafe { self.0.add(offset as usize).cast::<T>().read() }
    }

    /// Reads a pointer field, whose type the verifier then knows too.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.read::<u64>(field) as *const u8)
    }

    /// Returns the pointer as an `Address`, whose reads go through a helper.
    #[inline(always)]
    pub fn address(self) -> Address {
        Address(self.0 as u64)
    }

    /// Returns a `struct sock` as the `tcp_sock` that it is a part of, if it is one.
    #[inline(always)]
    pub fn as_tcp_sock(self) -> Option<Self> {
        // SAFETY: the verifier checks that the pointer is to a socket.
        let sock = unsafe { bpf_skc_to_tcp_sock(self.raw()) };
        (!sock.is_null()).then_some(Self(sock.cast_const().cast()))
    }

    /// Returns the raw pointer, for passing to a BPF helper.
    #[inline(always)]
    pub fn raw<T>(self) -> *mut T {
        self.0.cast_mut().cast()
    }
}
