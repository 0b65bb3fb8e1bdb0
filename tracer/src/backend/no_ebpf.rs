//! What stands in for the eBPF backend where there is no Linux.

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
