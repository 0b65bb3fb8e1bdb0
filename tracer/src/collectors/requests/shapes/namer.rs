//! Gives requests their names, and bounds how many there are.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use super::MAX_NAME_BYTES;
use super::route::Route;
use super::sql::{self, Dialect};
use super::targets::Targets;
use crate::collectors::requests::protocol::Protocol;
use crate::model::name::printable;

/// The most names of one protocol. Further ones are all [`OTHER`].
const MAX_NAMES: usize = 1000;
const OTHER: &str = "[other]";
/// Beyond this many, the statements that were seen are forgotten.
const MAX_CACHED: usize = 8192;
const MAX_METHOD_BYTES: usize = 16;

/// Makes the names of a session. A name that was made before is shared, not allocated.
pub struct Namer {
    names: Names,
    targets: Targets,
    /// The names of statements, by a hash of their text, since tokenising takes microseconds.
    statements: HashMap<u64, Option<Arc<str>>>,
    hasher: RandomState,
    /// Where a name is put together.
    draft: String,
}

#[derive(Default)]
struct Names([HashSet<Arc<str>>; Protocol::Unknown as usize + 1]);

impl Names {
    fn share(&mut self, protocol: Protocol, name: &str) -> Arc<str> {
        let names = &mut self.0[protocol as usize];
        if let Some(known) = names.get(name) {
            return known.clone();
        }
        let mut name = printable(name.as_bytes());
        if name.len() > MAX_NAME_BYTES {
            name = format!("{}…", &name[..name.floor_char_boundary(MAX_NAME_BYTES - 3)]).into();
        }
        let is_allowed = names.len() < MAX_NAMES || names.contains(&*name);
        let name = if is_allowed { &name } else { OTHER };
        names.get(name).cloned().unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            names.insert(name.clone());
            name
        })
    }
}

fn protocol_of(dialect: Dialect) -> Protocol {
    match dialect {
        Dialect::Postgres => Protocol::Postgres,
        Dialect::Mysql => Protocol::Mysql,
    }
}

impl Namer {
    /// Creates a namer that names a path by the first of the routes that matches it, if any does.
    pub fn new(routes: Vec<Route>) -> Self {
        Self {
            names: Names::default(),
            targets: Targets::new(routes),
            statements: HashMap::default(),
            hasher: RandomState::default(),
            draft: String::new(),
        }
    }

    /// Where a protocol has half of the names that it can have, forgets those that fail the test. So
    /// names that nobody serves cannot crowd the others out for good.
    pub fn make_room(&mut self, is_kept: impl Fn(&str) -> bool) {
        for names in self.names.0.iter_mut().filter(|names| names.len() >= MAX_NAMES / 2) {
            names.retain(|name| is_kept(name));
            self.statements.clear();
        }
    }

    /// Returns a name that does not come from what was sent.
    pub fn fixed(&mut self, protocol: Protocol, name: &'static str) -> Arc<str> {
        self.names.share(protocol, name)
    }

    /// Returns the name of an HTTP request.
    pub fn http(&mut self, protocol: Protocol, method: &[u8], target: &[u8]) -> Arc<str> {
        let is_method = (1..=MAX_METHOD_BYTES).contains(&method.len())
            && method.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'-');
        self.draft.clear();
        self.draft.push_str(str::from_utf8(method).ok().filter(|_| is_method).unwrap_or("?"));
        self.targets.write(target, &mut self.draft);
        self.names.share(protocol, &self.draft)
    }

    /// Returns the name of a statement, of which this is only the start if `is_cut`. It has none
    /// if too little was seen.
    pub fn sql(&mut self, dialect: Dialect, text: &[u8], is_cut: bool) -> Option<Arc<str>> {
        let is_cut = is_cut || text.len() > sql::MAX_TEXT_BYTES;
        let text = &text[..text.len().min(sql::MAX_TEXT_BYTES)];
        let mut hasher = self.hasher.build_hasher();
        hasher.write(&[dialect as u8, is_cut.into()]);
        sql::hash(text, &mut hasher);
        if self.statements.len() >= MAX_CACHED {
            self.statements.clear();
        }
        let name = self.statements.entry(hasher.finish()).or_insert_with(|| {
            sql::shape(dialect, text, is_cut)
                .map(|shape| self.names.share(protocol_of(dialect), &shape))
        });
        name.clone()
    }

    /// Returns the name of a round trip that only prepares a statement with this name.
    pub fn prepare(&mut self, dialect: Dialect, statement: &str) -> Arc<str> {
        self.draft.clear();
        self.draft.extend(["PREPARE ", statement]);
        self.names.share(protocol_of(dialect), &self.draft)
    }
}

#[cfg(test)]
mod tests;
