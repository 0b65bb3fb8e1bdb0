//! Holds a crate's top modules to the order that `ARCHITECTURE.md` states.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::modules::{Crate, Reference};

/// The list follows these words, up to a full stop. Semicolons separate its layers.
const INTRODUCTION: &str = "A layer uses only those after it:";

/// The position of each top module's layer in the list.
pub struct Layers(BTreeMap<String, usize>);

impl Layers {
    /// Reads the list of layers from the text of `ARCHITECTURE.md`.
    pub fn parse(document: &str) -> Result<Self> {
        let text = document.split_whitespace().collect::<Vec<_>>().join(" ");
        let (list, _) = text
            .split_once(INTRODUCTION)
            .and_then(|(_, rest)| rest.split_once('.'))
            .with_context(|| format!("ARCHITECTURE.md lacks the sentence {INTRODUCTION:?}"))?;
        let mut positions = BTreeMap::new();
        for (position, layer) in list.split(';').enumerate() {
            let quoted_names = layer.split('`').skip(1).step_by(2);
            positions.extend(quoted_names.map(|name| (name.to_owned(), position)));
        }
        Ok(Self(positions))
    }

    /// Describes each top module that has no layer, and each use of the same or an earlier layer.
    pub fn violations(&self, modules: &Crate) -> Vec<String> {
        let mut problems: BTreeSet<_> = modules
            .top_modules()
            .filter(|name| !self.0.contains_key(*name))
            .map(|name| format!("layer: `{name}` is not among the layers in ARCHITECTURE.md"))
            .collect();
        for Reference { user, path, exporter, .. } in modules.references() {
            if let (Some(from), Some(to)) = (user.first(), exporter.first())
                && let (Some(from_layer), Some(to_layer)) = (self.0.get(from), self.0.get(to))
                && from != to
                && to_layer <= from_layer
            {
                problems.insert(format!(
                    "layer: {} uses {}, but `{to}` does not come after `{from}`",
                    modules.file(user).display(),
                    path.join("::"),
                ));
            }
        }
        problems.into_iter().collect()
    }
}
