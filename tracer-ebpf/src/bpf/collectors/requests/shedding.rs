//! Leaving transfers out, where a server is saturated and nobody has asked for its requests.
//!
//! Those that are kept are the first of each second, so that most requests among them are whole.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use super::ring;
use crate::status;
use crate::switch::settings;
use crate::sys::{enabled, entry};

/// A window is about a second.
const WINDOW_SHIFT: u32 = 30;
/// For each CPU: all transfers of a window are kept up to the first number. After a window that has
/// had more, they are kept up to the second.
const BUSY_TRANSFERS: u64 = 50_000;
const SAMPLE_TRANSFERS: u64 = 2000;

settings! {
    SHEDS_TRANSFERS: u8;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Window {
    number: u64,
    transfers: u64,
    allowed: u64,
}

#[btf_map]
static TRANSFER_WINDOWS: PerCpuArray<Window, 1> = PerCpuArray::new();

/// Returns whether a transfer at this time is to be left out, and if so counts the loss.
#[inline(always)]
pub fn sheds(time: u64) -> bool {
    if !enabled(&SHEDS_TRANSFERS) {
        return false;
    }
    let Some(window) = entry(TRANSFER_WINDOWS.get_ptr_mut(0)) else { return false };
    let number = time >> WINDOW_SHIFT;
    if window.number != number {
        let was_busy = window.number + 1 == number && window.transfers > BUSY_TRANSFERS;
        let allowed = if was_busy { SAMPLE_TRANSFERS } else { BUSY_TRANSFERS };
        *window = Window { number, transfers: 0, allowed };
    }
    window.transfers += 1;
    // A pipeline has many requests in each transfer.
    if window.transfers <= window.allowed && ring::is_behind() {
        window.transfers += BUSY_TRANSFERS;
    }
    let is_shed = window.transfers > window.allowed;
    if is_shed {
        status::lose(Loss::RequestsShed, 1);
    }
    is_shed
}
