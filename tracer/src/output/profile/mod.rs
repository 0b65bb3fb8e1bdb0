//! The formats that hold one profile.

pub mod folded;
pub mod pprof;
pub mod stacks;
pub mod svg;

use crate::model::profile::Profile;
use crate::model::report::{Body, Document};

/// The profile of that collector, or else the session's only one.
pub fn find<'a>(document: &'a Document, name: Option<&str>) -> Option<&'a Profile> {
    let mut reports = document.reports.iter().filter(|it| name.is_none_or(|name| name == it.name));
    reports.find_map(|report| match &report.body {
        Body::Profile(profile) => Some(profile),
        _ => None,
    })
}
