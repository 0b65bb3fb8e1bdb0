//! `--diff`: the reports of two inputs, set against each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::change::{Change, Changes, Measure, StackChanges};
use crate::model::profile::{Numbering, Profile};
use crate::model::report::{Body, Document, Report};
use crate::model::units::brief;

/// A measure's name, its rows, and whether they add up.
type Column = (&'static str, Vec<(String, u64)>, bool);

/// Both have the same collectors, and all of their rows.
pub fn between(before: &Document, after: Document, top: Option<usize>) -> Document {
    let report = |(before, after): (&Report, &Report)| {
        let sides = columns(&before.body).into_iter().zip(columns(&after.body));
        let stacks = match (&before.body, &after.body) {
            (Body::Profile(before), Body::Profile(after)) => Some(stacks([before, after])),
            _ => None,
        };
        let changes = Changes { measures: sides.map(measure).collect(), stacks, top };
        Report { name: after.name, body: Body::Changes(changes) }
    };
    let reports = before.reports.iter().zip(&after.reports).map(report).collect();

    let mut quality = after.quality;
    before.quality.lost.iter().for_each(|(reason, events)| quality.lose(reason, *events));
    let of_after = std::mem::take(&mut quality.notes);
    for (side, own, others) in
        [("before", &before.quality.notes, &of_after), ("after", &of_after, &before.quality.notes)]
    {
        for note in own {
            quality.note(if others.contains(note) {
                note.clone()
            } else {
                format!("{side}: {note}")
            });
        }
    }
    let shorter_ns = before.duration_ns.min(after.duration_ns);
    if shorter_ns > 0 && before.duration_ns.abs_diff(after.duration_ns) > shorter_ns / 10 {
        let [before, after] = [before.duration_ns, after.duration_ns].map(brief);
        quality.note(format!(
            "the inputs cover {before} and {after}, and their figures are not scaled"
        ));
    }
    Document { reports, quality, ..after }
}

fn measure(((name, before, adds_up), (_, after, _)): (Column, Column)) -> Measure {
    let mut sums = BTreeMap::<String, [u64; 2]>::new();
    for (side, rows) in [before, after].into_iter().enumerate() {
        rows.into_iter().for_each(|(name, value)| sums.entry(name).or_default()[side] += value);
    }
    let rows = sums.into_iter().filter(|(_, values)| *values != [0, 0]);
    let mut rows: Vec<_> =
        rows.map(|(name, [before, after])| Change { name, before, after }).collect();
    rows.sort_by_key(|row| Reverse(row.amount().unsigned_abs()));
    let total = adds_up.then(|| Change {
        name: "Total".into(),
        before: rows.iter().map(|row| row.before).sum(),
        after: rows.iter().map(|row| row.after).sum(),
    });
    Measure { name, rows, total }
}

/// Rows are named by what stays the same from one run to the next: no pids, and no line numbers.
fn columns(body: &Body) -> Vec<Column> {
    fn column<T>(
        name: &'static str,
        rows: &[T],
        label: fn(&T) -> String,
        value: fn(&T) -> u64,
    ) -> Column {
        (name, rows.iter().map(|row| (label(row), value(row))).collect(), true)
    }
    match body {
        Body::Table(table) => {
            let of = |name, value| column(name, &table.rows, |row| row.call.name.clone(), value);
            let time = table
                .returns
                .as_ref()
                .map(|_| of("total_ns", |row| row.returns.durations.total_ns()));
            [of("count", |row| row.entered)].into_iter().chain(time).collect()
        }
        Body::Functions(rows) => {
            let of = |name, value| {
                column(
                    name,
                    &rows.all,
                    |row| format!("{} ({})", row.function.name, row.function.file),
                    value,
                )
            };
            vec![of("count", |row| row.calls), of("exclusive_ns", |row| row.exclusive_ns)]
        }
        Body::Gil(rows) => vec![column(
            "wait_ns",
            &rows.all,
            |row| {
                row.holder_function
                    .as_ref()
                    .map_or("?".into(), |it| format!("{} ({})", it.name, it.file))
            },
            |row| row.wait_ns,
        )],
        Body::Summary(summary) => {
            let of =
                |name, value| column(name, &summary.threads, |it| it.process.to_string(), value);
            let blocked = summary.threads.iter().flat_map(|thread| {
                thread
                    .blocked
                    .iter()
                    .map(|it| (format!("{} in {}", thread.process, it.on()), it.ns))
            });
            vec![
                of("on_cpu_ns", |it| it.times.on_cpu_ns),
                of("runnable_ns", |it| it.times.runnable_ns),
                ("blocked_ns", blocked.collect(), true),
            ]
        }
        Body::Wakeups(waits) => {
            let times = [
                ("p50", waits.percentile(50)),
                ("p99", waits.percentile(99)),
                ("max", waits.max_ns()),
            ];
            vec![
                ("count", vec![("waits".into(), waits.latencies.count())], false),
                ("latency_ns", times.map(|(name, ns)| (name.into(), ns)).into(), false),
            ]
        }
        Body::Profile(profile) => {
            let folded = profile.folded();
            let rows =
                folded.functions(profile.kind).into_iter().map(|(name, own, _)| (name.into(), own));
            vec![(profile.kind.unit(), rows.collect(), true)]
        }
        Body::Streamed | Body::Changes(_) => Vec::new(),
    }
}

fn stacks(sides: [&Profile; 2]) -> StackChanges {
    // Two kinds of input may give one frame different kinds.
    let (mut texts, mut labels) = (Numbering::default(), Vec::new());
    let mut rows = BTreeMap::<Vec<u32>, [u64; 2]>::new();
    for (side, folded) in sides.map(Profile::folded).into_iter().enumerate() {
        let number = |label: &crate::model::profile::Label| {
            let number = texts.number(label.text.clone());
            labels.extend(texts.take_new().first().map(|_| label.clone()));
            number
        };
        let numbers: Vec<_> = folded.labels.iter().map(number).collect();
        for (row, value) in folded.rows {
            let row = row.iter().map(|&label| numbers[label as usize]).collect();
            rows.entry(row).or_default()[side] += value;
        }
    }
    StackChanges { kind: sides[1].kind, labels, rows: rows.into_iter().collect() }
}
