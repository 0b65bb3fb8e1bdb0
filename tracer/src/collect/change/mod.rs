//! `--diff`: the reports of two inputs, set against each other.

mod functions;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::functions::Pairing;
use crate::model::change::{Change, Changes, Measure, StackChanges};
use crate::model::profile::{Frame, Numbering, Profile};
use crate::model::python::Function;
use crate::model::report::{Body, Document, Report};
use crate::model::units::brief;

/// A measure's name, its rows, and whether they add up.
type Column = (&'static str, Vec<(String, u64)>, bool);

/// Brings the profiles of two documents to one unit, or says why they have none in common.
pub fn share_units(before: &mut Document, after: &mut Document) -> Result<(), String> {
    for (before, after) in before.reports.iter_mut().zip(&mut after.reports) {
        let (Body::Profile(before), Body::Profile(after)) = (&mut before.body, &mut after.body)
        else {
            continue;
        };
        let (weight, factors) = before.weight.shared_with(&after.weight)?;
        for (profile, factor) in [before, after].into_iter().zip(factors) {
            let total = profile.total().checked_mul(factor).filter(|total| *total < 1 << 62);
            total.ok_or("the periods add up to more than 2^62, which cannot be true")?;
            profile.stacks.iter_mut().for_each(|(_, value)| *value *= factor);
            profile.weight = weight.clone();
        }
    }
    Ok(())
}

/// Returns a document of the changes from `before` to `after`. Both must have the same collectors,
/// and all of their rows.
pub fn between(mut before: Document, after: Document, top: Option<usize>) -> Document {
    let report = |(before, after): (&mut Report, &Report)| {
        let pairing = Pairing::new(functions_in(&before.body), functions_in(&after.body));
        move_frames(&mut before.body, &pairing);
        let before_columns = columns(&before.body, |function| pairing.label_before(function));
        let after_columns = columns(&after.body, |function| pairing.label_after(function));
        let sides = before_columns.into_iter().zip(after_columns);
        let stacks = match (&before.body, &after.body) {
            (Body::Profile(before), Body::Profile(after)) => Some(stacks([before, after])),
            _ => None,
        };
        let changes = Changes { measures: sides.map(measure).collect(), stacks, top };
        Report { name: after.name, body: Body::Changes(changes) }
    };
    let reports = before.reports.iter_mut().zip(&after.reports).map(report).collect();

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

fn functions_in(body: &Body) -> Vec<Function> {
    match body {
        Body::Functions(rows) => rows.all.iter().map(|row| row.function.clone()).collect(),
        Body::Gil(rows) => rows.all.iter().filter_map(|row| row.holder_function.clone()).collect(),
        Body::Profile(profile) => {
            profile.frames.iter().filter_map(Frame::python_function).collect()
        }
        _ => Vec::new(),
    }
}

/// A Python frame's label has its line, so the earlier profile gets the lines of the later.
fn move_frames(before: &mut Body, pairing: &Pairing) {
    let Body::Profile(profile) = before else { return };
    for frame in &mut profile.frames {
        if let Some(partner) =
            frame.python_function().and_then(|function| pairing.partner(&function))
        {
            *frame = Frame::of_python(partner);
        }
    }
}

/// Rows are named by what stays the same from one run to the next, and so by no pid.
fn columns(body: &Body, label_of: impl Fn(&Function) -> String) -> Vec<Column> {
    fn column<T>(
        name: &'static str,
        rows: &[T],
        label: impl Fn(&T) -> String,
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
            let of = |name, value| column(name, &rows.all, |row| label_of(&row.function), value);
            vec![of("count", |row| row.calls), of("exclusive_ns", |row| row.exclusive_ns)]
        }
        Body::Gil(rows) => vec![column(
            "wait_ns",
            &rows.all,
            |row| row.holder_function.as_ref().map_or("?".into(), &label_of),
            |row| row.wait_ns,
        )],
        Body::Summary(summary) => {
            let of = |name, value| {
                column(name, &summary.threads, |thread| thread.process.to_string(), value)
            };
            let blocked = summary.threads.iter().flat_map(|thread| {
                thread
                    .blocked
                    .iter()
                    .map(|wait| (format!("{} in {}", thread.process, wait.on()), wait.ns))
            });
            vec![
                of("on_cpu_ns", |thread| thread.times.on_cpu_ns),
                of("runnable_ns", |thread| thread.times.runnable_ns),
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
            vec![(profile.unit(), rows.collect(), true)]
        }
        Body::Streamed | Body::Changes(_) => Vec::new(),
    }
}

fn stacks(sides: [&Profile; 2]) -> StackChanges {
    // Two kinds of input may give one frame different kinds.
    let mut texts = Numbering::default();
    let mut labels = Vec::new();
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
    let qualnames = sides.into_iter().flat_map(Profile::qualnames).collect();
    StackChanges {
        kind: sides[1].kind,
        unit: sides[1].unit(),
        labels,
        qualnames,
        rows: rows.into_iter().collect(),
    }
}

#[test]
fn a_note_that_only_one_input_has_says_which() {
    let with_notes = |notes: [&str; 2]| Document {
        start: Default::default(),
        duration_ns: 0,
        quality: crate::model::quality::Quality {
            notes: notes.map(String::from).into(),
            ..Default::default()
        },
        reports: Vec::new(),
    };
    let changes = between(with_notes(["old", "both"]), with_notes(["both", "new"]), None);
    assert_eq!(changes.quality.notes, ["before: old", "both", "after: new"]);
}
