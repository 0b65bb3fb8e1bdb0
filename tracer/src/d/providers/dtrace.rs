//! The `dtrace` provider: the start and the end of a script, and its faults.

use super::{Hook, Provider, Site};

pub struct Dtrace;

impl Provider for Dtrace {
    #[rustfmt::skip]
    fn sites(&self) -> Vec<Site> {
        vec![
            Site::new("dtrace", "BEGIN", Hook::Begin, &[]),
            Site::new("dtrace", "END", Hook::End, &[]),
            Site::new("dtrace", "ERROR", Hook::Error, &["0", "(uint32_t)__fault_word(5)", "__fault_word(5) >> 32", "-1", "__fault_word(1) >> 32", "__fault_word(3)"]),
        ]
    }
}
