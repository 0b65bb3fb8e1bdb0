//! The aggregations as tracer has added them up, and their order.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use zerocopy::IntoBytes;

use super::cells::{Cell, Names};
use crate::d::Options;
use crate::d::ir::{Aggregation, Field, Function, Program, Scale};

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Words(&'a [u64]),
    /// Of an aggregation that needs no hash table.
    Row(usize),
}

pub struct Table<'a> {
    program: &'a Program,
    pub aggregation: &'a Aggregation,
    pub rows: HashMap<Vec<Cell>, Totals>,
    pub normal: i64,
    /// The script has printed it, so it is not printed again at the end.
    pub was_printed: bool,
}

/// By bucket, or else by the number of the word.
#[derive(Clone, Default)]
pub struct Totals(pub BTreeMap<i64, i128>);

impl<'a> Table<'a> {
    /// Creates an empty table for `aggregation`, with no normalization.
    pub fn new(program: &'a Program, aggregation: &'a Aggregation) -> Self {
        Self { program, aggregation, rows: HashMap::new(), normal: 1, was_printed: false }
    }

    /// The fields of a key, as the statement that counted it shows them.
    fn fields_of(&self, key: &[u64]) -> Vec<Field> {
        let Aggregation { keys, key_looks, .. } = self.aggregation;
        let own_words: usize = keys.iter().map(|field| field.bytes as usize / 8).sum();
        let way = if key_looks.len() > 1 { key[own_words] as usize } else { 0 };
        keys.iter().zip(&key_looks[way]).map(|(field, &look)| Field { look, ..*field }).collect()
    }

    /// Merges the words that one CPU has counted for `key` into that key's row.
    pub fn add(&mut self, key: Key<'_>, words: &[u64], names: &mut Names) {
        let cells = match (key, &self.aggregation.by_probe) {
            (Key::Words(key), _) => names.cells(&self.fields_of(key), key.as_bytes()),
            (Key::Row(_), None) => Vec::new(),
            (Key::Row(row), Some((site, parts))) => {
                let probe = &self.program.sites[*site].site.probes[row];
                let longest = self.program.options.string_bytes as usize - 1;
                let text = |part| Cell::Text(probe.text(part).bytes().take(longest).collect());
                parts.iter().copied().map(text).collect()
            }
        };
        let Totals(totals) = self.rows.entry(cells).or_default();
        for (place, &value) in (0..).zip(words) {
            match (&self.aggregation.function, key) {
                (Function::Buckets(..), Key::Words([.., bucket, _])) => {
                    *totals.entry(bucket.cast_signed()).or_default() +=
                        i128::from(value.cast_signed())
                }
                (Function::Min | Function::Max, _) if place > 0 => {
                    let greatest = totals.entry(place).or_default();
                    *greatest = (*greatest).max(value.into());
                }
                _ => *totals.entry(place).or_default() += i128::from(value.cast_signed()),
            }
        }
    }

    /// Returns a row's value before it is normalized. That of a distribution serves only to sort
    /// it.
    pub fn value(&self, Totals(totals): &Totals) -> i128 {
        let at = |place| totals.get(&place).copied().unwrap_or(0);
        let count = at(0);
        let sum = i128::from(at(1) as i64);
        match &self.aggregation.function {
            Function::Buckets(scale, bounds) => {
                let least = if *scale == Scale::Linear { bounds[1] - 1 } else { i64::MIN };
                totals.iter().fold(0, |sum: i128, (bucket, count)| {
                    sum.saturating_add(count.saturating_mul((*bucket).max(least).into()))
                })
            }
            _ if count == 0 => 0,
            Function::Count => count,
            Function::Sum => sum,
            Function::Average => sum / count,
            Function::Max => (at(1) as i64 ^ i64::MIN).into(),
            Function::Min => (at(1) as i64 ^ i64::MAX).into(),
            Function::Deviation => {
                let squares = (0..7).fold(0u128, |sum, place| {
                    sum.wrapping_add(at(2 + place).cast_unsigned() << (16 * place))
                });
                let squared_mean = (sum / count).unsigned_abs().pow(2);
                (squares / count.cast_unsigned()).saturating_sub(squared_mean).isqrt().cast_signed()
            }
        }
    }

    /// Returns what a row is sorted by. Of two distributions that weigh the same, the one with more
    /// zeros is the greater.
    fn rank_of(&self, key: &[Cell]) -> (i128, i128) {
        let has_buckets = matches!(self.aggregation.function, Function::Buckets(..));
        self.rows.get(key).map_or((0, 0), |totals| {
            (self.value(totals), totals.0.get(&0).copied().filter(|_| has_buckets).unwrap_or(0))
        })
    }

    /// Keeps only the `count` rows with the greatest values, or if `count` is negative the least.
    pub fn truncate(&mut self, count: i64) {
        let mut keys = sorted_keys(&[self], &Options::default());
        if count > 0 {
            keys.reverse();
        }
        keys.iter().skip(count.unsigned_abs() as usize).for_each(|key| drop(self.rows.remove(key)));
    }
}

/// Returns the keys that any of the tables has, in the order in which they are printed.
pub fn sorted_keys(tables: &[&Table], options: &Options) -> Vec<Vec<Cell>> {
    let keys: BTreeSet<_> = tables.iter().flat_map(|table| table.rows.keys()).collect();
    let first = options.sort_aggregation % tables.len().max(1);
    let values = |key: &[Cell]| -> Vec<_> {
        tables[first..].iter().chain(&tables[..first]).map(|table| table.rank_of(key)).collect()
    };
    let by_key = |a: &[Cell], b: &[Cell]| {
        let first = if options.first_sort_key < a.len() { options.first_sort_key } else { 0 };
        let order =
            |a: &[Cell], b: &[Cell]| a.iter().map(Cell::unsigned).cmp(b.iter().map(Cell::unsigned));
        order(&a[first..], &b[first..]).then_with(|| order(a, b))
    };
    let mut rows: Vec<_> = keys.into_iter().map(|key| (values(key), key)).collect();
    rows.sort_by(|a, b| {
        if options.sorts_by_key { Ordering::Equal } else { a.0.cmp(&b.0) }
            .then_with(|| by_key(a.1, b.1))
    });
    if options.sorts_in_reverse {
        rows.reverse();
    }
    rows.into_iter().map(|(_, key)| key.clone()).collect()
}
