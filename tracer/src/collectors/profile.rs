//! What the collectors that count stacks have in common.

use crate::collector::Collector;
use crate::model::options::Options;
use crate::model::profile::{Frame, Measure, Profile, ProfileKind, StackValue};
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::stack_limits::MAX_DEPTH;
use crate::model::weight::Weight;
use crate::output::report::{Report, Shape};
use crate::runtimes;

/// Declares a collector whose report is a profile of this kind.
pub const fn collector(name: &'static str, kind: ProfileKind, about: &'static str) -> Collector {
    Collector {
        title: Some(kind.title),
        profile: Some(kind),
        report: Some(report),
        ..Collector::new(name, Shape::Profile, about)
    }
}

/// Makes the collector's profile, and notes how much of it has stacks that are not whole.
pub fn report(
    collector: &Collector,
    Sum { tables, names, .. }: &Sum,
    options: &Options,
    quality: &mut Quality,
) -> Box<dyn Report> {
    let kind = collector.profile.expect("it is declared with a profile");
    let in_unit = |value: u64| match kind.measure {
        Measure::TimeBlocked => (value + 500) / 1000,
        _ => value,
    };
    let rows = tables.rows::<StackValue, 1>().filter(|(key, _)| key.profile == kind.tag);
    let mut values: Vec<_> = rows.map(|(key, [value])| (key.stack, in_unit(value))).collect();
    values.retain(|(_, value)| *value > 0);
    values.sort_unstable();
    let named = |(stack, value)| Some((names.stacks.get(stack as usize)?.clone(), value));
    let has_rate =
        kind.measure == Measure::Samples && !matches!(names.weight, Weight::Periods { .. });
    let stacks: Vec<_> = values.into_iter().filter_map(named).collect();
    let shown = |frame: &Frame| Frame { shows_line: options.lines, ..frame.clone() };
    let each = || stacks.iter().map(|(stack, _)| stack);
    let activities = runtimes::activities(&names.frames, each());
    let profile = Profile {
        kind,
        frequency: options.frequency.filter(|_| has_rate),
        weight: names.weight.clone(),
        frames: names.frames.iter().map(shown).collect(),
        own_frames: runtimes::code::own_frames(&names.frames, each()),
        idle_stacks: match kind.measure {
            Measure::TimeBlocked => runtimes::idle::stacks(&names.frames, each().zip(&activities)),
            _ => Vec::new(),
        },
        activities,
        stacks,
        top: options.top,
    };
    let too_deep = match profile.stacks.iter().any(|(stack, _)| stack.frames.len() > MAX_DEPTH) {
        true => format!("are deeper than the limit of {MAX_DEPTH} frames"),
        false => "are deeper than --frames".into(),
    };
    let notes = &mut quality.notes;
    notes.extend(marked(&profile, Frame::INCOMPLETE, "could not be followed to their root"));
    notes.extend(marked(&profile, Frame::TRUNCATED, &too_deep));
    Box::new(profile)
}

fn marked(profile: &Profile, marker: &str, what: &str) -> Option<String> {
    let number = profile.frames.iter().position(|frame| *frame == Frame::marker(marker))? as u32;
    let stacks = profile.stacks.iter().filter(|(stack, _)| stack.frames.first() == Some(&number));
    let value = stacks.map(|(_, value)| value).sum::<u64>();
    let total = profile.total();
    let share = 100.0 * value as f64 / total as f64;
    let [part, all] = [value, total].map(|value| profile.amount(value));
    let part = part.strip_suffix(profile.unit()).unwrap_or(&part).trim_end();
    (value > 0).then(|| {
        format!("{part} of {all} ({share:.1}%) have stacks that {what}, and are marked {marker}")
    })
}
