//! Lockdown cannot be lifted, so this module's name puts it after all other tests.

use crate::harness::*;

#[test]
#[ignore = "runs in a guest"]
fn guest_only_lockdown_is_named_with_its_cure() {
    needs_guest!();
    let lock_down = |mode| std::fs::write("/sys/kernel/security/lockdown", mode).unwrap();
    lock_down("integrity");
    assert_eq!(trace("-c syscall", "getppid 3").0.calls("getppid"), 3);
    lock_down("confidentiality");
    crate::host::refused("", "", &["lockdown", "lockdown=integrity"]);
}
