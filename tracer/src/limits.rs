//! The limit on open files. Tracer holds one for each CPU and each file that a target maps.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The limit that tracer was started with, which is the one for its command.
pub fn inherited_open_files() -> Rlimit {
    static INHERITED: OnceLock<Rlimit> = OnceLock::new();
    *INHERITED.get_or_init(|| getrlimit(Resource::Nofile))
}

pub fn raise_open_files() {
    let limit = inherited_open_files();
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
