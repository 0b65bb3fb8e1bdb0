//! arm64.

use gimli::{AArch64, Vendor};
use tracer_ebpf::unwind::{Rule, cfa};

use super::FrameConventions;

/// The offsets are within `rt_sigframe`.
const SIGNAL_FRAME: Rule =
    Rule { cfa: cfa::SIGNAL, cfa_offset: 560, return_offset: 552, fp_offset: 544, bx_offset: 0 };

pub const FRAMES: FrameConventions = FrameConventions {
    vendor: Vendor::AArch64,
    sp: AArch64::SP,
    fp: AArch64::X29,
    bx: None,
    return_address: AArch64::X30,
    return_offset: 0,
    signal_frame: SIGNAL_FRAME,
    // It is in the vDSO. A `nop` before it stands for the call.
    undescribed_trampoline: Some(("__kernel_rt_sigreturn", -4..12)),
    known_expression: |_| None,
};
