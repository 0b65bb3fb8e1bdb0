//! Tables as rows of named values: their JSON objects, and the columns of their CSV.

use serde_json::{Value, json};

use super::html::rows;

pub struct Grid {
    pub keys: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Of the main column, over all rows.
    pub total: u64,
    /// How many rows `--top` has cut off.
    pub left_out: usize,
}

impl Grid {
    /// Makes a grid from rows that each have one value for each key.
    pub fn new<const N: usize>(
        keys: [&str; N],
        rows: impl Iterator<Item = [Value; N]>,
        total: u64,
    ) -> Self {
        let rows = rows.map(Vec::from).collect();
        Self { keys: keys.map(String::from).into(), rows, total, left_out: 0 }
    }

    /// Returns an object with the `total` and the `rows`, each of which is an object by key.
    pub fn into_json(self) -> Value {
        let object = |row| self.keys.iter().cloned().zip(row).collect::<Value>();
        json!({"rows": self.rows.into_iter().map(object).collect::<Value>(), "total": self.total})
    }

    /// Returns up to so many such rows, for a page.
    pub fn into_page_rows(self, room: usize) -> Value {
        let object = |row| self.keys.iter().cloned().zip(row).collect::<Value>();
        rows::after_top(self.rows.into_iter().map(object), self.left_out, room)
    }
}
