//! What stands in for the eBPF backend where there is no Linux.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use anyhow::Result;

use super::{Request, Sink};
use crate::model::plan::{Backend, Plan, Rules};

pub(super) fn trace(_: &Plan, _: &Sink, _: &Receiver<Request>) -> Result<()> {
    super::require_essentials(Backend::Ebpf)
}

pub fn check_rules(_: &Rules) -> Result<()> {
    super::require_essentials(Backend::Ebpf)
}

pub fn code_files(_: &OsStr) -> Vec<PathBuf> {
    Vec::new()
}

pub mod host {
    use crate::backend::Check;

    pub fn checks() -> Vec<Check> {
        let found = "eBPF is only on Linux".into();
        let cure = Some("use the backend dtrace".into());
        vec![Check { name: "kernel", found, cure, essential: true }]
    }

    /// No privileges would help.
    pub fn is_privileged() -> bool {
        true
    }

    pub fn lacking_for_stacks() -> Vec<&'static str> {
        Vec::new()
    }
}
