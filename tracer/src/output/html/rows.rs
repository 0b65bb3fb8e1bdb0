//! The rows of a page's table, with the count of those that are left out.

use serde_json::{Value, json};

/// Returns the first of `rows`: no more than `--top` keeps, and no more than the page has room for.
pub fn first(rows: impl ExactSizeIterator<Item = Value>, top: Option<usize>, room: usize) -> Value {
    let all = rows.len();
    let by_top = all.saturating_sub(top.unwrap_or(usize::MAX));
    after_top(rows.take(all - by_top), by_top, room)
}

/// Returns the rows that fit the page, where `--top` has left out so many already.
pub fn after_top(rows: impl ExactSizeIterator<Item = Value>, by_top: usize, room: usize) -> Value {
    let for_size = rows.len().saturating_sub(room);
    let rows = Vec::from_iter(rows.take(room));
    json!({"rows": rows, "left_out_by_top": by_top, "left_out_for_size": for_size})
}

/// Returns the bars of a histogram, each with its shortest duration and its count.
pub fn histogram(bins: Vec<(u64, u64)>) -> Value {
    bins.into_iter().map(|(from_ns, count)| json!({"from_ns": from_ns, "count": count})).collect()
}
