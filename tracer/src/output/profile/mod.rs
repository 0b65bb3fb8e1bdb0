//! The formats that hold one profile.

pub mod folded;
mod outline;
pub mod pprof;
pub mod stacks;
pub mod svg;

use std::borrow::Cow;

use crate::model::change::StackChanges;
use crate::model::profile::Profile;
use crate::model::report::{Body, Document};

/// Returns the profile of the named collector, or else the session's only one, or else a profile of
/// who was in the way of its waits.
pub fn find<'a>(document: &'a Document, name: Option<&str>) -> Option<Cow<'a, Profile>> {
    let reports =
        || document.reports.iter().filter(|report| name.is_none_or(|name| name == report.name));
    let profile = reports().find_map(|report| match &report.body {
        Body::Profile(profile) => Some(Cow::Borrowed(profile)),
        _ => None,
    });
    profile.or_else(|| {
        reports().find_map(|report| match &report.body {
            Body::Wakeups(wakeups) => Some(Cow::Owned(wakeups.culprits())),
            _ => None,
        })
    })
}

/// Returns the changes in the stacks of the named collector, or with no name those of the first
/// report that has any.
pub fn find_changes<'a>(document: &'a Document, name: Option<&str>) -> Option<&'a StackChanges> {
    let mut reports =
        document.reports.iter().filter(|report| name.is_none_or(|name| name == report.name));
    reports.find_map(|report| match &report.body {
        Body::Changes(changes) => changes.stacks.as_ref(),
        _ => None,
    })
}
