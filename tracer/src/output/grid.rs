//! Tables as rows of named values: their JSON objects, and the columns of their CSV.

use serde_json::{Value, json};

pub struct Grid {
    pub keys: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Of the main column, over all rows.
    pub total: u64,
}

impl Grid {
    /// Makes a grid from rows that each have one value for each key.
    pub fn new<const N: usize>(
        keys: [&str; N],
        rows: impl Iterator<Item = [Value; N]>,
        total: u64,
    ) -> Self {
        Self { keys: keys.map(String::from).into(), rows: rows.map(Vec::from).collect(), total }
    }

    /// Returns an object with the `total` and the `rows`, each of which is an object by key.
    pub fn into_json(self) -> Value {
        let object = |row| self.keys.iter().cloned().zip(row).collect::<Value>();
        json!({"rows": self.rows.into_iter().map(object).collect::<Value>(), "total": self.total})
    }
}
