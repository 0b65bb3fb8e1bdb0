//! Where a static binary looks up users and hosts.

use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

const BUILT_IN: [(&CStr, &CStr); 5] = [
    (c"passwd", c"files"),
    (c"group", c"files"),
    (c"initgroups", c"files"),
    (c"services", c"files"),
    (c"hosts", c"files dns"),
];

/// Confines glibc to the services that are built into it. It would otherwise load the modules that
/// `/etc/nsswitch.conf` names, which can crash beside another version of itself.
pub fn use_no_modules() {
    for (database, services) in BUILT_IN {
        // SAFETY: both are C strings, and no other thread is looking anything up yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
