//! The formats that hold one profile.

pub mod folded;
mod outline;
pub mod pprof;
mod report;
pub mod stacks;
pub mod svg;

use std::borrow::Cow;

use crate::model::profile::Profile;
use crate::output::changes::{Changes, StackChanges};
use crate::output::report::{Document, Section};

fn sections<'a>(document: &'a Document, name: Option<&str>) -> impl Iterator<Item = &'a Section> {
    document.sections.iter().filter(move |part| name.is_none_or(|name| name == part.heading.name))
}

/// Returns the profile of the named collector, or else the session's only one, or else the stacks
/// that stand for another report.
pub fn find<'a>(document: &'a Document, name: Option<&str>) -> Option<Cow<'a, Profile>> {
    let own = sections(document, name).find_map(Section::get).map(Cow::Borrowed);
    let stand_in = |section: &Section| section.report.as_ref()?.as_profile().map(Cow::Owned);
    own.or_else(|| sections(document, name).find_map(stand_in))
}

/// Returns the changes in the stacks of the named collector, or with no name those of the first
/// report that has any.
pub fn find_changes<'a>(document: &'a Document, name: Option<&str>) -> Option<&'a StackChanges> {
    sections(document, name).find_map(|section| section.get::<Changes>()?.stacks.as_ref())
}
