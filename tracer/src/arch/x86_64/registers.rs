//! Where the calling conventions put values, written in D. Registers go by their places in
//! `pt_regs`.

use crate::model::calls::Abi;

pub const PRELUDE: &str = include_str!("registers.d");

/// The native ABI of system calls, and the 32-bit one.
pub const CALL_ABIS: [Abi; 2] = [Abi::X86_64, Abi::I386];
#[rustfmt::skip]
pub const FUNCTION_ARGUMENTS: [&str; 10] = [
    "__context(14)", "__context(13)", "__context(12)", "__context(11)", "__context(9)",
    "__context(8)", "__stack_word[1]", "__stack_word[2]", "__stack_word[3]", "__stack_word[4]",
];
pub const RETURN_VALUE: &str = "__context(10)";
