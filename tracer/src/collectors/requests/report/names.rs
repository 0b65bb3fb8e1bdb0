//! The names that the report shows. Only the whole session tells which segments of a path take so
//! many values that they are ids.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::collectors::requests::path::{Place, State, Step};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::shapes::paths::merge_crowded;
use crate::collectors::requests::tables::{
    CallsMade, Durations, Kind, PeerProcess, SampledTime, Slow, Totals,
};
use crate::model::name::printable;
use crate::model::table::Tables;

const NAME_CHARACTERS: usize = 100;

/// The new name of each HTTP name that has one.
pub struct Names(HashMap<String, String>);

impl Names {
    /// Finds the HTTP names in all tables, and merges those that differ only in an id. Those
    /// that the user has given as `routes` stay.
    pub fn new(tables: &Tables, routes: &[String]) -> Self {
        let mut found = Found::default();
        tables.rows::<Durations, 0>().for_each(|(key, _)| found.add_kind(&key.kind));
        tables.rows::<Totals, 0>().for_each(|(key, _)| found.add_kind(&key.0));
        tables.rows::<PeerProcess, 0>().for_each(|(key, _)| found.add_kind(&key.call));
        tables.rows::<CallsMade, 0>().for_each(|(key, _)| found.add_kind(&key.call));
        for (key, _) in tables.rows::<SampledTime, 0>() {
            key.places.iter().for_each(|place| found.add_place(place));
        }
        for (slow, _) in tables.rows::<Slow, 0>() {
            found.add_kind(&slow.kind);
            found.add_steps(&slow.path);
        }
        let is_route = |name: &str| {
            name.split_once(' ').is_some_and(|(_, path)| routes.iter().any(|route| route == path))
        };
        Self(merge_crowded(found.0.into_iter().filter(|name| !is_route(name))))
    }

    /// Returns the name to show for one in the tables.
    pub fn name(&self, protocol: Protocol, name: &str) -> Arc<str> {
        let merged = self.0.get(name).filter(|_| has_paths(protocol));
        printable(merged.map_or(name, String::as_str).as_bytes()).into()
    }

    /// Returns the kind under which one in the tables is shown.
    pub fn kind(&self, kind: &Kind) -> Kind {
        Kind {
            name: self.name(kind.protocol, &kind.name),
            peer: printable(kind.peer.as_bytes()).into(),
            ..kind.clone()
        }
    }
}

/// Returns a name, without its end if it would fill more than a line.
pub fn shortened(name: &str) -> String {
    match name.char_indices().nth(NAME_CHARACTERS) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.into(),
    }
}

fn has_paths(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Http | Protocol::Http2)
}

#[derive(Default)]
struct Found<'a>(BTreeSet<&'a str>);

impl<'a> Found<'a> {
    fn add(&mut self, protocol: Protocol, name: &'a str) {
        self.0.extend(has_paths(protocol).then_some(name));
    }

    fn add_kind(&mut self, kind: &'a Kind) {
        self.add(kind.protocol, &kind.name);
    }

    fn add_place(&mut self, place: &'a Place) {
        if let State::Calling(callee) = &place.state {
            self.add(callee.protocol, &callee.name);
        }
    }

    fn add_steps(&mut self, steps: &'a [Step]) {
        for step in steps {
            self.add_place(&step.place);
            self.add_steps(&step.inner);
        }
    }
}
