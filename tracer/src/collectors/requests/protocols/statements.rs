//! The shapes of the statements that a connection has prepared.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;

/// Beyond this many, all are forgotten: those that are never closed must not keep out new ones.
const MAX_STATEMENTS: usize = 4096;

/// Finds shapes by what the protocol calls a statement or a portal.
#[derive(Default)]
pub(super) struct Statements {
    /// The one with an empty handle. Most clients use no other, and then need no table.
    unnamed: Option<Arc<str>>,
    by_hash: HashMap<u64, Arc<str>>,
}

fn hash(handle: &[u8]) -> u64 {
    FixedState::default().hash_one(handle)
}

impl Statements {
    pub fn get(&self, handle: &[u8]) -> Option<Arc<str>> {
        if handle.is_empty() {
            self.unnamed.clone()
        } else {
            self.by_hash.get(&hash(handle)).cloned()
        }
    }

    /// Gives the handle a shape, or forgets the one that it had.
    pub fn set(&mut self, handle: &[u8], shape: Option<Arc<str>>) {
        if handle.is_empty() {
            self.unnamed = shape;
        } else if let Some(shape) = shape {
            if self.by_hash.len() >= MAX_STATEMENTS {
                self.by_hash.clear();
            }
            self.by_hash.insert(hash(handle), shape);
        } else {
            self.by_hash.remove(&hash(handle));
        }
    }
}
