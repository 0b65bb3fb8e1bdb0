//! The rows of an unwind table, as user space keeps them.

use std::ops::Range;

use indexmap::IndexSet;
use tracer_ebpf::unwind::{Row, Rule};

/// A large library has millions of rows but only thousands of rules, so each rule is kept once.
#[derive(Debug, Default)]
pub struct Rows {
    /// The offset at which each starts, and the index of its rule.
    rows: Vec<(u32, u32)>,
    rules: IndexSet<Rule, foldhash::fast::RandomState>,
}

impl Rows {
    /// Returns the number of rows.
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// Adds a row at the end.
    pub fn push(&mut self, Row { start, rule }: Row) {
        self.rows.push((start, self.rules.insert_full(rule).0 as u32));
    }

    /// Keeps the first `count` rows.
    pub fn truncate(&mut self, count: usize) {
        self.rows.truncate(count);
    }

    /// Returns the rows at these positions.
    pub fn part(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = Row> {
        let row = |&(start, rule): &(u32, u32)| Row { start, rule: self.rules[rule as usize] };
        self.rows[positions].iter().map(row)
    }

    /// Returns all rows.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Row> {
        self.part(0..self.count())
    }

    /// Returns the last row.
    pub fn last(&self) -> Option<Row> {
        self.iter().next_back()
    }

    fn count_before(&self, offset: u64) -> usize {
        self.rows.partition_point(|(start, _)| u64::from(*start) < offset)
    }

    /// Returns the rule that holds at a file offset, unless that is before the first row. The rows
    /// must be in order.
    pub fn rule_at(&self, offset: u64) -> Option<Rule> {
        Some(self.part(0..self.count_before(offset.saturating_add(1))).next_back()?.rule)
    }

    /// Returns a table that has `rows` within `range`, and these elsewhere. `rows` are in order, and
    /// the first is at the start of the range.
    pub fn overlay(&self, range: Range<u32>, rows: impl IntoIterator<Item = Row>) -> Self {
        let before = self.part(0..self.count_before(range.start.into()));
        let resumed = self.rule_at(range.end.into()).map(|rule| Row { start: range.end, rule });
        let after = self.part(self.count_before(u64::from(range.end) + 1)..self.count());
        before.chain(rows).chain(resumed).chain(after).collect()
    }
}

impl FromIterator<Row> for Rows {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut all = Self::default();
        rows.into_iter().for_each(|row| all.push(row));
        all
    }
}

#[test]
fn an_overlay_leaves_the_rules_around_it() {
    let row = |(start, cfa)| Row { start, rule: Rule { cfa, ..Rule::default() } };
    let base = Rows::from_iter([(0, 1), (10, 2), (20, 3), (30, 4)].map(row));
    let within = base.overlay(5..25, [(5, 7), (8, 8)].map(row));
    assert_eq!(Vec::from_iter(within.iter()), [(0, 1), (5, 7), (8, 8), (25, 3), (30, 4)].map(row));
    let at_start = base.overlay(0..30, [row((0, 7))]);
    assert_eq!(Vec::from_iter(at_start.iter()), [(0, 7), (30, 4)].map(row));
}
