//! The settings of a module, and the switches that turn its work on.

use tracer_ebpf::config;
use zerocopy::FromBytes;

use crate::sys::{CONFIG, enabled, setting};
use crate::thread::Thread;

/// Declares values that user space sets by name before the programs load. They are 0 otherwise.
/// Read them with [`setting`].
macro_rules! settings {
    ($($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        $visibility static $name: $type = $crate::sys::zeroed();
    )*};
}
pub(crate) use settings;

#[derive(FromBytes)]
#[repr(transparent)]
pub struct Switch(config::Switch);

impl Switch {
    /// Returns the table in which it counts, or the profile of the stacks that it takes.
    #[inline(always)]
    pub fn number(&self) -> u16 {
        setting(&self.0.number)
    }

    /// Returns the scratch space in which it takes stacks.
    #[inline(always)]
    pub fn space(&self) -> u16 {
        setting(&self.0.space)
    }

    /// Returns whether the session may use it. If not, the verifier removes what depends on this.
    #[inline(always)]
    pub fn is_loaded(&self) -> bool {
        self.number() != 0
    }

    /// Returns whether it is one of a group's `switches`.
    #[inline(always)]
    pub fn is_among(&self, switches: u64) -> bool {
        self.is_loaded() && switches >> (self.number() % 64) & 1 != 0
    }

    /// Returns whether it is on for the thread's group.
    #[inline(always)]
    pub fn is_on(&self, thread: &Thread) -> bool {
        if enabled(&CONFIG.follows_rules) {
            self.is_among(thread.membership.switches)
        } else {
            self.is_loaded()
        }
    }
}
