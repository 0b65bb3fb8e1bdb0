//! Keeping the slowest sampled path of each kind of request.

use std::sync::Arc;

use foldhash::HashMap;

use super::exchange::Exchange;
use crate::collectors::requests::path::Step;
use crate::collectors::requests::tables::Kind;

/// Later kinds have no example.
const MAX_KINDS: usize = 500;

#[derive(Default)]
pub struct Examples {
    longest_ns: HashMap<Arc<Kind>, u64>,
    /// Those that are in no slice yet.
    new: HashMap<Arc<Kind>, (Exchange, Vec<Step>)>,
}

impl Examples {
    /// Keeps a path if it is the longest of its kind.
    pub fn offer(&mut self, exchange: Exchange, path: Vec<Step>) {
        let has_room = self.longest_ns.len() < MAX_KINDS;
        if self.longest_ns.get(&exchange.kind).map_or(has_room, |ns| exchange.duration() > *ns) {
            self.longest_ns.insert(exchange.kind.clone(), exchange.duration());
            self.new.insert(exchange.kind.clone(), (exchange, path));
        }
    }

    /// Returns the examples for a slice. If slices stand alone, the next has examples of its own.
    pub fn take(&mut self, stands_alone: bool) -> impl Iterator<Item = (Exchange, Vec<Step>)> {
        if stands_alone {
            self.longest_ns.clear();
        }
        self.new.drain().map(|(_, example)| example)
    }
}
