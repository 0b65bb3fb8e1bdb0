//! What V8's walker asks of each CPU.

/// The return address is above the frame pointer.
pub const IN_FRAME: i32 = -1;
/// The return address is in arm64's link register.
pub const IN_LINK: i32 = -2;

/// The first three are places in [`crate::walk::Cursor::general`].
pub struct Conventions {
    pub function: usize,
    pub bytecode_array: usize,
    pub bytecode_offset: usize,
    /// The last byte of the interpreter's call of a handler, and its reloading of two registers.
    /// This tells the interpreter where V8 has copied its builtins to anonymous memory.
    pub interpreter_call: u64,
}

/// Where generated code at the leaf has its return address. A number is a distance above the stack
/// pointer, or [`IN_FRAME`] or [`IN_LINK`].
pub enum Return {
    /// The function is still only in its register.
    Entering(i32),
    At(i32),
    InRegister(usize),
}
