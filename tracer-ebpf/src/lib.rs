//! What the kernel programs and `tracer` must agree on: map keys, records and settings.
//!
//! This is an internal part of `tracer`, with no stable interface.

#![no_std]

pub mod call;
pub mod command;
pub mod config;
pub mod cost;
pub mod field;
pub mod group;
pub mod histogram;
pub mod python;
pub mod requests;
pub mod resident;
pub mod runtimes;
pub mod schedule;
pub mod selector;
pub mod stack;
pub mod states;
pub mod status;
pub mod timeline;
pub mod unwind;
pub mod walk;

/// 2^64 divided by the golden ratio. It is odd, so multiplying by it loses nothing, and it spreads
/// nearby values over the upper bits.
pub const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Declares a struct that crosses between kernel and user space as bytes.
macro_rules! shared {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        $item
    )*};
}
pub(crate) use shared;
