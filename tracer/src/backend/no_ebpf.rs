//! What stands in for the eBPF backend where there is no Linux.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use anyhow::Result;

use super::{Request, Sink};
use crate::model::plan::{Backend, Plan, Rules};

/// Always fails, saying that eBPF is only on Linux.
pub(super) fn trace(_: &Plan, _: &Sink, _: &Receiver<Request>) -> Result<()> {
    super::require_essentials(Backend::Ebpf)
}

/// Refuses all rules, saying that eBPF is only on Linux.
pub fn check_rules(_: &Rules) -> Result<()> {
    super::require_essentials(Backend::Ebpf)
}

/// Returns no files, as only the eBPF backend loads any ahead of a command.
pub fn code_files(_: &OsStr) -> Vec<PathBuf> {
    Vec::new()
}

pub mod host {
    use crate::backend::Check;

    /// Returns the one finding that eBPF is only on Linux.
    pub fn checks() -> Vec<Check> {
        let found = "eBPF is only on Linux".into();
        let hint = Some("use the backend dtrace".into());
        vec![Check { name: "kernel", found, hint, essential: true }]
    }

    /// Returns true, so that `sudo` is not tried: no privileges would help.
    pub fn is_privileged() -> bool {
        true
    }

    /// Returns no capabilities, as only Linux has them.
    pub fn lacking_for_stacks() -> Vec<&'static str> {
        Vec::new()
    }
}
