//! Walking HotSpot's frames. All of its generated code is in the code cache, in blobs:
//! the interpreter, a compiled method each, or stubs.

mod aarch64;
mod blobs;
mod built;
mod interpreter;
mod x86_64;

pub use self::blobs::{BlobFields, CodeHeap};
pub use self::interpreter::{Interpreter, Method, MethodEntry, MethodFields};
use crate::unwind::{Registers, Rule, Step};
use crate::walk::{Cursor, Details, Target, Walker};

crate::shared! {
    #[derive(Default)]
    pub struct Span {
        pub start: u64,
        pub bytes: u64,
    }

    pub struct HotSpot {
        pub code_cache: Span,
        /// Those that the JVM does not have are empty.
        pub heaps: [CodeHeap; 3],
        pub interpreter: Interpreter,
        /// Where Java code returns to when native code has called it.
        pub call_stub_return: u64,
        pub blob: BlobFields,
        pub method: MethodFields,
    }
}

/// What the [`Details`] of a frame say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// `position` is one more than the index of the bytecode, or 0 before the first.
    Interpreted {
        method: u64,
        identity: u64,
        position: u64,
    },
    /// `offset` counts from the blob. It is 0 while the frame is being built or taken down.
    Compiled {
        blob: u64,
        compile_id: u64,
        offset: u64,
        is_leaf: bool,
    },
    /// The interpreter, between two methods.
    Interpreter,
    CallStub,
    /// `name` is the address of a C string. `is_returned_to` says that its callee is Java code.
    Stub {
        blob: u64,
        name: u64,
        is_returned_to: bool,
    },
}

impl Code {
    const KIND_SHIFT: u32 = 56;
    const ADDRESS_MASK: u64 = (1 << Self::KIND_SHIFT) - 1;

    #[inline(always)]
    fn encode(self) -> Details {
        let first = |kind: u64, address| kind << Self::KIND_SHIFT | address & Self::ADDRESS_MASK;
        match self {
            Self::Interpreted { method, identity, position } => {
                [first(1, method), identity, position]
            }
            Self::Compiled { blob, compile_id, offset, is_leaf } => {
                [first(2, blob), compile_id, offset << 1 | u64::from(is_leaf)]
            }
            Self::Interpreter => [first(3, 0), 0, 0],
            Self::CallStub => [first(4, 0), 0, 0],
            Self::Stub { blob, name, is_returned_to } => {
                [first(5, blob), name, is_returned_to.into()]
            }
        }
    }

    /// Reads the details that the walker has given a frame.
    pub fn decode([first, second, third]: Details) -> Option<Self> {
        let address = first & Self::ADDRESS_MASK;
        Some(match first >> Self::KIND_SHIFT {
            1 => Self::Interpreted { method: address, identity: second, position: third },
            2 => Self::Compiled {
                blob: address,
                compile_id: second,
                offset: third >> 1,
                is_leaf: third & 1 != 0,
            },
            3 => Self::Interpreter,
            4 => Self::CallStub,
            5 => Self::Stub { blob: address, name: second, is_returned_to: third != 0 },
            _ => return None,
        })
    }
}

impl Span {
    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

impl Walker for HotSpot {
    const NUMBER: u64 = 2;
    const NAMES_THREADS: bool = true;

    #[inline(always)]
    fn step(&self, _: &Rule, cursor: &mut Cursor, target: &impl Target) -> Option<Step> {
        let pc = cursor.registers.pc;
        if !self.code_cache.contains(pc) {
            return None;
        }
        let caller = if self.interpreter.code.contains(pc) {
            self.interpreted_caller(cursor, target)
        } else if pc.wrapping_add(1) == self.call_stub_return {
            cursor.details = Code::CallStub.encode();
            Caller::by_frame_pointer(&mut cursor.registers, target)
        } else {
            self.caller_of_blob(cursor, target)
        };
        // Compiled code keeps values in the register of the frame pointer, so that is no fallback.
        cursor.registers.followed_fp = 0;
        let step = caller.and_then(|caller| cursor.registers.return_to(caller.pc, caller.sp));
        Some(step.unwrap_or(Step::Broken))
    }
}

/// Where a frame returns to.
struct Caller {
    pc: u64,
    sp: u64,
}

impl Caller {
    /// Leaves a frame whose return address is in this slot of the stack. Whatever has a frame at
    /// all has saved the frame pointer just below that.
    #[inline(always)]
    fn by_slot(slot: u64, registers: &mut Registers, target: &impl Target) -> Option<Self> {
        if slot != registers.sp {
            registers.fp.address = slot.wrapping_sub(8);
        }
        Some(Self { pc: target.stack(slot)?, sp: slot.wrapping_add(8) })
    }

    #[inline(always)]
    fn by_frame_pointer(registers: &mut Registers, target: &impl Target) -> Option<Self> {
        Self::by_slot(frame_pointer(registers, target)?.wrapping_add(8), registers, target)
    }
}

/// Returns the frame pointer, unless that points below the stack.
#[inline(always)]
fn frame_pointer(registers: &Registers, target: &impl Target) -> Option<u64> {
    registers.fp.get(&|address| target.stack(address)).filter(|fp| *fp >= registers.sp)
}

/// Notes that this frame is a Java method's, for [`is_above_java`] at the next.
#[inline(always)]
fn mark_as_java(cursor: &mut Cursor) {
    cursor.carried[0] = cursor.depth.wrapping_add(1);
}

#[inline(always)]
fn is_above_java(cursor: &Cursor) -> bool {
    cursor.depth != 0 && cursor.carried[0] == cursor.depth
}

/// Returns the address of a field.
#[inline(always)]
fn at(base: u64, offset: u32) -> u64 {
    base.wrapping_add(offset.into())
}
