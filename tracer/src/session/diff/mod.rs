//! `--diff`: the reports of two inputs, set against each other.

mod functions;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use self::functions::Pairing;
use crate::model::profile::{Frame, FrameKind, Numbering, Profile};
use crate::model::units::brief;
use crate::output::changes::{Change, Changes, Measure, StackChanges};
use crate::output::report::{Column, Document, Section};
use crate::runtimes;

/// Brings the profiles of two documents to one unit, or says why they have none in common.
pub fn share_units(before: &mut Document, after: &mut Document) -> Result<(), String> {
    for (before, after) in before.sections.iter_mut().zip(&mut after.sections) {
        let Some((before, after)) = before.get_mut::<Profile>().zip(after.get_mut::<Profile>())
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
    let compare = |(before, after)| compare(before, after, top);
    let sections = before.sections.iter_mut().zip(&after.sections).filter_map(compare).collect();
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
    Document { sections, losses: quality.losses(&runtimes::losses()), quality, ..after }
}

fn compare(before: &mut Section, after: &Section, top: Option<usize>) -> Option<Section> {
    let later = after.report.as_ref()?;
    let pairing = Pairing::new(before.report.as_ref()?.functions(), later.functions());
    before.get_mut().into_iter().for_each(|profile| move_frames(profile, &pairing));
    let before_columns =
        before.report.as_ref()?.columns(&|function| pairing.label_before(function));
    let after_columns = later.columns(&|function| pairing.label_after(function));
    let measures = before_columns.into_iter().zip(after_columns).map(measure).collect();
    let stacks = before.get().zip(after.get()).map(|(before, after)| stacks([before, after]));
    let report = Box::new(Changes { measures, stacks, top });
    let is_hidden = before.is_hidden && after.is_hidden;
    Some(Section { heading: after.heading, report: Some(report), is_hidden })
}

fn measure((before, after): (Column, Column)) -> Measure {
    let Column { name, adds_up, .. } = before;
    let mut sums = BTreeMap::<String, [u64; 2]>::new();
    for (side, rows) in [before.rows, after.rows].into_iter().enumerate() {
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

/// The label of a runtime's frame has its line, so the earlier profile gets the lines of the later.
fn move_frames(before: &mut Profile, pairing: &Pairing) {
    for frame in &mut before.frames {
        if let FrameKind::Runtime(language) = frame.kind
            && let Some(function) = frame.runtime_function()
            && let Some(partner) = pairing.partner(&function)
        {
            let moved = |line: u32| line.saturating_add(partner.line).saturating_sub(function.line);
            *frame = Frame {
                current_line: frame.current_line.map(moved),
                shows_line: frame.shows_line,
                ..Frame::of_function(language, partner)
            };
        }
    }
}

fn stacks(sides: [&Profile; 2]) -> StackChanges {
    // Two kinds of input may give one frame different kinds.
    let mut texts = Numbering::default();
    let mut labels = Vec::new();
    let mut rows = BTreeMap::<Vec<u32>, [u64; 2]>::new();
    let mut idle_rows = BTreeSet::new();
    for (side, folded) in sides.map(Profile::folded).into_iter().enumerate() {
        let number = |label: &crate::model::profile::Label| {
            let number = texts.number(label.text.clone());
            labels.extend(texts.take_new().first().map(|_| label.clone()));
            number
        };
        let numbers: Vec<_> = folded.labels.iter().map(number).collect();
        for ((row, value), is_idle) in folded.rows.into_iter().zip(folded.idle_rows) {
            let row = Vec::from_iter(row.iter().map(|&label| numbers[label as usize]));
            idle_rows.extend(is_idle.then(|| row.clone()));
            rows.entry(row).or_default()[side] += value;
        }
    }
    let qualnames = sides.into_iter().flat_map(Profile::qualnames).collect();
    let own = sides.into_iter().flat_map(|side| side.frames.iter().zip(&side.own_frames));
    StackChanges {
        kind: sides[1].kind,
        unit: sides[1].unit(),
        labels,
        own_labels: own.filter(|(_, is_own)| **is_own).map(|(frame, _)| frame.label()).collect(),
        qualnames,
        rows: rows.into_iter().collect(),
        idle_rows,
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
        losses: Vec::new(),
        sections: Vec::new(),
    };
    let changes = between(with_notes(["old", "both"]), with_notes(["both", "new"]), None);
    assert_eq!(changes.quality.notes, ["before: old", "both", "after: new"]);
}
