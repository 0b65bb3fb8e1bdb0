//! A map that can forget its older entries. To look one up does not make it any newer.

use std::hash::Hash;

use foldhash::HashMap;

/// An entry is forgotten only once at least `REMEMBERED` others have been inserted after it.
pub struct Recent<K, V, const REMEMBERED: usize> {
    latest: HashMap<K, V>,
    earlier: HashMap<K, V>,
}

impl<K, V, const REMEMBERED: usize> Default for Recent<K, V, REMEMBERED> {
    fn default() -> Self {
        Self { latest: HashMap::default(), earlier: HashMap::default() }
    }
}

impl<K: Eq + Hash, V, const REMEMBERED: usize> Recent<K, V, REMEMBERED> {
    /// Returns the value of a key, unless that has been forgotten.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.latest.get(key).or_else(|| self.earlier.get(key))
    }

    /// Adds an entry, or makes it one of the latest again.
    pub fn insert(&mut self, key: K, value: V) {
        self.latest.insert(key, value);
    }

    /// Forgets the earlier entries if there are enough later ones.
    pub fn forget_old(&mut self) {
        if self.latest.len() >= REMEMBERED {
            self.earlier = std::mem::take(&mut self.latest);
        }
    }
}
