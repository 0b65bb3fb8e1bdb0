//! The figures of each kind of request.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::names::Names;
use crate::collectors::requests::tables::{Durations, Kind, PeerProcess, Role, Totals};
use crate::model::histogram::Histogram;
use crate::model::quality::Quality;
use crate::model::table::Tables;
use crate::model::task::Task;

pub struct Row {
    pub kind: Kind,
    pub figures: Figures,
}

/// All but `unfinished` are of the finished requests.
#[derive(Default)]
pub struct Figures {
    pub durations: Histogram,
    pub errors: u64,
    pub queued_ns: u64,
    pub max_ns: u64,
    pub lower_bounds: u64,
    pub unfinished: u64,
    /// How many of these calls each local process was seen to serve.
    pub servers: BTreeMap<Task, u64>,
}

impl Figures {
    /// Returns how many requests have finished.
    pub fn count(&self) -> u64 {
        self.durations.count()
    }

    /// Returns the sum of their durations.
    pub fn total_ns(&self) -> u64 {
        self.durations.total_ns()
    }

    /// Returns a percentile of their durations, at most the longest, or 0 if none has finished.
    pub fn percentile(&self, percent: u64) -> u64 {
        self.durations.percentile(percent).unwrap_or(0).min(self.max_ns)
    }

    /// Returns the local process that served the most of these calls.
    pub fn server(&self) -> Option<Task> {
        let most = self.servers.iter().min_by_key(|(_, calls)| Reverse(**calls));
        most.map(|(process, _)| *process)
    }

    /// Adds the requests of `other` to these.
    pub fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.errors += other.errors;
        self.queued_ns += other.queued_ns;
        self.max_ns = self.max_ns.max(other.max_ns);
        self.lower_bounds += other.lower_bounds;
        self.unfinished += other.unfinished;
        for (process, calls) in &other.servers {
            *self.servers.entry(*process).or_default() += calls;
        }
    }

    fn rank(&self) -> impl Ord + use<> {
        Reverse((self.total_ns(), self.count(), self.unfinished))
    }
}

/// Returns a row for each kind, the one with the most time first.
pub fn all(tables: &Tables, names: &Names) -> Vec<Row> {
    let mut by_kind = BTreeMap::<Kind, Figures>::new();
    for (Durations { kind, bucket }, [count, ns]) in tables.rows() {
        by_kind.entry(names.kind(kind)).or_default().durations.add(*bucket, count, ns);
    }
    for (Totals(kind), [errors, queued_ns, max_ns, lower_bounds, unfinished]) in tables.rows() {
        let totals =
            Figures { errors, queued_ns, max_ns, lower_bounds, unfinished, ..Figures::default() };
        by_kind.entry(names.kind(kind)).or_default().merge(&totals);
    }
    for (PeerProcess { call, process }, [calls]) in tables.rows() {
        if let Some(figures) = by_kind.get_mut(&names.kind(call)) {
            *figures.servers.entry(*process).or_default() += calls;
        }
    }
    let mut rows: Vec<_> =
        by_kind.into_iter().map(|(kind, figures)| Row { kind, figures }).collect();
    rows.sort_by_cached_key(|row| row.figures.rank());
    rows
}

/// Rows that have been added up.
pub struct Merged<'a, K> {
    pub key: K,
    pub kinds: Vec<&'a Kind>,
    pub figures: Figures,
}

/// Adds up the rows that have the same key. The result with the most time is first.
pub fn merge_by<'a, K: Ord>(
    rows: impl IntoIterator<Item = &'a Row>,
    key: impl Fn(&'a Row) -> K,
) -> Vec<Merged<'a, K>> {
    let mut by_key = BTreeMap::<K, (Vec<&Kind>, Figures)>::new();
    for row in rows {
        let (kinds, figures) = by_key.entry(key(row)).or_default();
        kinds.push(&row.kind);
        figures.merge(&row.figures);
    }
    let merged = by_key.into_iter().map(|(key, (kinds, figures))| Merged { key, kinds, figures });
    let mut merged: Vec<_> = merged.collect();
    merged.sort_by_cached_key(|group| group.figures.rank());
    merged
}

/// Notes the requests whose time is only a lower bound, and those that did not finish.
pub fn add_notes(rows: &[Row], quality: &mut Quality) {
    let lower_bounds: u64 = rows.iter().map(|row| row.figures.lower_bounds).sum();
    if lower_bounds > 0 {
        quality.note(format!(
            "the time of {lower_bounds} request(s) is a lower bound: they may have been queued in \
             a socket for longer than the kernel could tell"
        ));
    }
    let unfinished: u64 = rows.iter().map(|row| row.figures.unfinished).sum();
    if unfinished > 0 {
        quality.note(format!(
            "{unfinished} request(s) were unfinished: abandoned, or still open when tracing ended; \
             they are not in the counts and percentiles"
        ));
    }
}

/// Returns the name of a role in reports.
pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Server => "server",
        Role::Client => "client",
    }
}
