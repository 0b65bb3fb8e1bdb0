//! `syscall-stacks`: user stacks by the system calls that they make.

use super::calls::dtrace::MACH_TRAPS;
use super::profile;
use crate::backend::dtrace::{Part, StackProbe};
use crate::collector::Collector;
use crate::model::profile::{Measure, ProfileKind};
use crate::model::tag::Tag;

const KIND: ProfileKind =
    ProfileKind { tag: Tag::new("syscall"), title: "System calls", measure: Measure::Of("calls") };

pub const COLLECTOR: Collector = Collector {
    title: Some("System call stacks"),
    #[cfg(target_os = "linux")]
    ebpf: |_, setup| {
        setup.add_profile("SYSCALL_STACKS", KIND);
        setup.hooks.insert(crate::backend::ebpf::hook::Hook::SysEnter);
    },
    dtrace: Part { caveats: &[MACH_TRAPS], ..Part::profile(StackProbe::counting(KIND, "$ENTRY")) },
    ..profile::collector("syscall-stacks", KIND, "User stacks by system calls made")
};
