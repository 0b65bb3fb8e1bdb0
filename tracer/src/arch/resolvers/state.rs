//! What the reading of an ifunc resolver knows: its file, and the addresses that it has in hand.

use std::collections::{BTreeMap, BTreeSet};

use crate::arch::code::MachineCode;

/// A register goes by the number that instructions have for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Register(u8),
    /// At an offset from the frame pointer or the stack pointer.
    Stack(u8, u64),
}

/// The addresses that each location can hold. One that is missing can hold anything.
pub type Values = BTreeMap<Location, BTreeSet<u64>>;

pub struct Interpreter<'a> {
    pub code: &'a dyn MachineCode,
    /// Gives the address in this file that the dynamic linker puts in a slot.
    pub address_in: &'a dyn Fn(u64) -> Option<u64>,
}
