//! Changes, as the page's script takes them.

use serde_json::{Value, json};

use super::{Change, Changes, Measure, StackChanges};
use crate::output::html::flame::{Tree, Values};
use crate::output::html::rows;

/// Returns a table for each measure, and the flame graph if there are stacks.
pub fn data(changes: &Changes, room: usize) -> Value {
    let change = |row: &Change| json!({"name": row.name, "before": row.before, "after": row.after});
    let measure = |measure: &Measure| {
        json!({
            "name": measure.name,
            "total": measure.total.as_ref().map(change),
            "table": rows::first(measure.rows.iter().map(change), changes.top, room),
        })
    };
    json!({
        "view": "changes",
        "measures": Vec::from_iter(changes.measures.iter().map(measure)),
        "flame": changes.stacks.as_ref().map(|stacks| stacks.tree().page_data(room)),
    })
}

impl StackChanges {
    /// Returns the stacks as the script draws them.
    pub fn tree(&self) -> Tree {
        let mut tree = Tree::new(self.unit);
        let labels = self.labels.iter().map(|label| {
            let place = label.text.find(" (").map_or("", |start| &label.text[start..]);
            let qualified = self.qualnames.get(&label.text).map(|name| format!("{name}{place}"));
            let is_own = self.own_labels.contains(&label.text);
            tree.label(qualified.unwrap_or_else(|| label.text.clone()), label.kind, is_own)
        });
        let labels = Vec::from_iter(labels);
        for (stack, [before, after]) in &self.rows {
            let values = Values::new(self.idle_rows.contains(stack), *after, *before);
            tree.add(stack.iter().map(|label| labels[*label as usize]), values);
        }
        tree
    }
}
