//! `cpu`, `offcpu`, `syscall-stacks` and `io-stacks`: stacks by what they cost.

use std::collections::BTreeMap;

use super::{Collector, Options};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::profile::{Frame, Profile, ProfileKind, Stack};
use crate::model::quality::Quality;
use crate::model::report::Body;
use crate::model::stack_limits::MAX_DEPTH;
use crate::model::weight::Weight;

const BUFFERED_WRITES: &str = "io-stacks: buffered writes that the kernel flushes later, from its \
                               own threads, are not charged to the writer";

struct Stacks {
    kind: ProfileKind,
    options: Options,
    frames: Vec<Frame>,
    stacks: Vec<Stack>,
    values: BTreeMap<u32, u64>,
    weight: Weight,
}

/// Makes the collector that adds up the stacks of one kind of profile.
pub fn collector(kind: ProfileKind, options: &Options) -> Box<dyn Collector> {
    Box::new(Stacks {
        kind,
        options: options.clone(),
        frames: Vec::new(),
        stacks: Vec::new(),
        values: BTreeMap::new(),
        weight: Weight::Plain,
    })
}

impl Collector for Stacks {
    fn require(&self, needs: &mut Needs) {
        needs.profiles.insert(self.kind);
        needs.frequency = self.options.frequency.unwrap_or(Options::FREQUENCY);
        needs.frames = self.options.frames;
        needs.split_threads = self.options.threads;
    }

    fn fold(&mut self, input: &Input) {
        let Input::Snapshot(snapshot) = input else { return };
        self.frames.extend_from_slice(&snapshot.stacks.new_frames);
        self.stacks.extend_from_slice(&snapshot.stacks.new_stacks);
        self.weight.clone_from(&snapshot.stacks.weight);
        for &(_, stack, value) in
            snapshot.stacks.values.iter().filter(|(kind, ..)| *kind == self.kind)
        {
            *self.values.entry(stack).or_default() += value;
        }
    }

    fn report(&mut self, Quality { notes, .. }: &mut Quality) -> Body {
        let stacks = std::mem::take(&mut self.stacks);
        let in_unit = |value: u64| {
            if self.kind == ProfileKind::OffCpu { (value + 500) / 1000 } else { value }
        };
        let values = std::mem::take(&mut self.values).into_iter();
        let values = values.filter_map(|(stack, value)| {
            Some((stacks.get(stack as usize)?.clone(), in_unit(value)))
        });
        let counts_samples = !matches!(self.weight, Weight::Periods { .. });
        let profile = Profile {
            kind: self.kind,
            frequency: self
                .options
                .frequency
                .filter(|_| self.kind == ProfileKind::Cpu && counts_samples),
            weight: self.weight.clone(),
            frames: std::mem::take(&mut self.frames),
            stacks: values.filter(|(_, value)| *value > 0).collect(),
            top: self.options.top,
        };
        notes.extend(marked(&profile, Frame::INCOMPLETE, "could not be followed to their root"));
        let too_deep = match profile.stacks.iter().any(|(stack, _)| stack.frames.len() > MAX_DEPTH)
        {
            true => format!("are deeper than the limit of {MAX_DEPTH} frames"),
            false => "are deeper than --frames".into(),
        };
        notes.extend(marked(&profile, Frame::TRUNCATED, &too_deep));
        if self.kind == ProfileKind::Io {
            notes.push(BUFFERED_WRITES.into());
        }
        Body::Profile(profile)
    }
}

fn marked(profile: &Profile, marker: &str, what: &str) -> Option<String> {
    let number = profile.frames.iter().position(|frame| *frame == Frame::marker(marker))? as u32;
    let stacks = profile.stacks.iter().filter(|(stack, _)| stack.frames.first() == Some(&number));
    let value = stacks.map(|(_, value)| value).sum::<u64>();
    let total = profile.total();
    let unit = profile.unit();
    let share = 100.0 * value as f64 / total as f64;
    (value > 0).then(|| format!("{value} of {total} {unit} ({share:.1}%) have stacks that {what}, and are marked {marker}"))
}
