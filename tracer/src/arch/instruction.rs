//! What an instruction of any CPU does to the flow of control, and which address it uses.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    /// The address of the next instruction.
    pub end: u64,
    pub flow: Flow,
    /// The address that it computes, reads or writes, if that is at a fixed distance from the code.
    pub data: Option<u64>,
    /// At a uprobe, the kernel emulates a few instructions. It runs the rest one step at a time,
    /// which costs several times as much.
    pub is_emulated: bool,
    /// The kernel would refuse a uprobe on it, which nobody is told if the file is mapped later.
    pub is_refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// It has the callee's address, unless the call is indirect.
    Call(Option<u64>),
    Jump(u64),
    /// A conditional jump.
    Branch(u64),
    /// It has the address of the slot that the target is read from, if that is fixed.
    IndirectJump(Option<u64>),
    Return,
    Trap,
    Invalid,
}

impl Flow {
    /// Returns the target of a direct jump, conditional or not.
    pub fn jump_target(self) -> Option<u64> {
        match self {
            Self::Jump(target) | Self::Branch(target) => Some(target),
            _ => None,
        }
    }
}
