//! The formats that hold one profile.

pub mod folded;
pub mod pprof;
pub mod stacks;
pub mod svg;

use std::io::{self, Write};

use super::Renderer;
use crate::model::profile::Profile;
use crate::model::report::{Body, Document};

pub struct OneProfile {
    /// The collector; `None` if the session has only one profile.
    pub name: Option<&'static str>,
    pub write: fn(&mut dyn Write, &Profile, &Document) -> io::Result<()>,
}

impl Renderer for OneProfile {
    fn end(&mut self, out: &mut dyn Write, document: &Document) -> io::Result<()> {
        let mut reports =
            document.reports.iter().filter(|it| self.name.is_none_or(|name| name == it.name));
        let profile = reports.find_map(|report| match &report.body {
            Body::Profile(profile) => Some(profile),
            _ => None,
        });
        profile.map_or(Ok(()), |profile| (self.write)(out, profile, document))
    }
}
