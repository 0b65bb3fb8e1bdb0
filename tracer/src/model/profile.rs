//! Stacks with values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::function::Function;
use super::name::{Comm, ThreadName};
use super::table::{Column, Owner, Table};
use super::tag::Tag;
use super::units::amount;
use super::weight::Weight;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileKind {
    /// Its name in recordings.
    pub tag: Tag,
    /// The heading of its flame graph.
    pub title: &'static str,
    pub measure: Measure,
}

/// What the values of a profile's stacks are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Ticks of a timer.
    Samples,
    /// Nanoseconds, which reports give as microseconds. Each stack ends in the scheduler.
    TimeBlocked,
    /// Something else, in the plural.
    Of(&'static str),
}

impl ProfileKind {
    fn unit(self) -> &'static str {
        match self.measure {
            Measure::Samples => "samples",
            Measure::TimeBlocked => "microseconds",
            Measure::Of(unit) => unit,
        }
    }
}

/// The table of all profiles, whose value is in the profile's measure.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackValue {
    pub profile: Tag,
    /// Its number among the slices' [names](super::slice::Names).
    pub stack: u32,
}

impl Table for StackValue {
    const NAME: &'static str = "stack";
    const COLUMNS: &'static [Column] = &[Column::Sum];
    const HAS_STACKS: bool = true;

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.stack = number(self.stack).unwrap_or(u32::MAX);
    }

    fn owner(&self) -> Owner {
        Owner::Stack(self.stack)
    }
}

impl StackValue {
    /// The profile of tasks that wait without a thread, such as goroutines, in nanoseconds.
    pub const PARKED: Tag = Tag::new("parked");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Tag", into = "Tag")]
pub enum FrameKind {
    Kernel,
    Native,
    /// A function of this language. Its source is the function's file and first line.
    Runtime(Tag),
    /// Not code, but a word on how the stack ends.
    Marker,
    /// Another tool's text for it is its function.
    Imported,
}

impl From<Tag> for FrameKind {
    fn from(tag: Tag) -> Self {
        let fixed = [Self::Kernel, Self::Native, Self::Marker, Self::Imported];
        fixed.into_iter().find(|kind| Tag::from(*kind) == tag).unwrap_or(Self::Runtime(tag))
    }
}

impl From<FrameKind> for Tag {
    fn from(kind: FrameKind) -> Self {
        match kind {
            FrameKind::Kernel => Tag::new("kernel"),
            FrameKind::Native => Tag::new("native"),
            FrameKind::Runtime(language) => language,
            FrameKind::Marker => Tag::new("marker"),
            FrameKind::Imported => Tag::new("imported"),
        }
    }
}

/// All text in it is [printable](super::name::printable).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub kind: FrameKind,
    /// The base name of the file; empty for code that has none.
    pub module: Arc<str>,
    pub function: Option<Arc<str>>,
    /// From the start of the function; if that has no name, where it is in the module.
    pub offset: u64,
    pub source: Option<Source>,
    /// See [`Function::qualname`].
    #[serde(default)]
    pub qualname: Option<Arc<str>>,
    /// In a runtime's function, the line that is running.
    #[serde(default)]
    pub current_line: Option<u32>,
    /// Its label has the line that is running, as for `--lines`.
    #[serde(skip)]
    pub shows_line: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub file: Arc<str>,
    pub line: u32,
}

impl Frame {
    pub const TRUNCATED: &str = "[truncated]";
    /// The module of the frames that a perf map has named.
    pub const JIT_MODULE: &str = "[jit]";
    pub const EMPTY: &str = "[empty]";
    pub const INCOMPLETE: &str = "[incomplete]";

    /// Makes the frame at `offset` bytes from the start of a known function.
    pub fn named(kind: FrameKind, module: &str, function: &str, offset: u64) -> Self {
        Self { function: Some(function.into()), ..Self::unnamed(kind, module, offset) }
    }

    /// Makes the frame at `offset` in a module, for code whose function is not known.
    pub fn unnamed(kind: FrameKind, module: &str, offset: u64) -> Self {
        Self {
            kind,
            module: module.into(),
            function: None,
            offset,
            source: None,
            qualname: None,
            current_line: None,
            shows_line: false,
        }
    }

    /// Makes the frame of a function in this language.
    pub fn of_function(language: Tag, function: &Function) -> Self {
        Self {
            source: Some(Source { file: function.file.clone(), line: function.line }),
            qualname: function.qualname.clone(),
            ..Self::named(FrameKind::Runtime(language), "", &function.name, 0)
        }
    }

    /// Undoes [`Self::of_function`]. Returns `None` for a frame that is not a runtime's.
    pub fn runtime_function(&self) -> Option<Function> {
        let Source { file, line } =
            self.source.clone().filter(|_| matches!(self.kind, FrameKind::Runtime(_)))?;
        Some(Function { file, name: self.function.clone()?, line, qualname: self.qualname.clone() })
    }

    /// Makes a frame that is a remark and not code, such as [`Self::TRUNCATED`].
    pub fn marker(text: &str) -> Self {
        Self::named(FrameKind::Marker, "", text, 0)
    }

    /// Returns the name of the function, which is empty if that is not known.
    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or_default()
    }

    /// Tells whether the name of the function begins with one of these.
    pub fn begins_with(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name().starts_with(prefix))
    }

    /// Returns the frame as DTrace prints it, with its module and offset where it has them.
    pub fn with_offset(&self) -> String {
        let Self { module, offset, .. } = self;
        match &self.function {
            _ if !matches!(self.kind, FrameKind::Native | FrameKind::Kernel) => self.label(),
            Some(_) if module.is_empty() && self.kind == FrameKind::Kernel => self.label(),
            None if module.is_empty() => format!("{offset:#x}"),
            None => format!("{module}`{offset:#x}"),
            Some(function) => format!("{module}`{function}+{offset:#x}"),
        }
    }

    /// Returns the frame's text in a folded stack, where all places in a function are one, or
    /// all on one line if it shows that.
    pub fn label(&self) -> String {
        let name = match &self.function {
            Some(function) => function.to_string(),
            None if self.module.is_empty() => "[anonymous]".into(),
            None => format!("{}+{:#x}", self.module, self.offset),
        };
        let place = match self.kind {
            FrameKind::Kernel => return name + "_[k]",
            FrameKind::Runtime(_) if self.shows_line && self.current_line.is_none() => {
                return self
                    .source
                    .iter()
                    .fold(name, |name, source| format!("{name} ({})", source.file));
            }
            FrameKind::Native | FrameKind::Runtime(_) if self.shows_line => self.place(),
            FrameKind::Runtime(_) => {
                self.source.as_ref().map(|source| (&*source.file, source.line))
            }
            FrameKind::Native | FrameKind::Marker | FrameKind::Imported => None,
        };
        match place {
            Some((file, line)) => format!("{name} ({file}:{line})"),
            None => name,
        }
    }

    /// Returns the file and the line that is running. Where that is not known, the first line of a
    /// runtime's function stands in for it.
    pub fn place(&self) -> Option<(&str, u32)> {
        self.source.as_ref().map(|source| (&*source.file, self.current_line.unwrap_or(source.line)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    pub process: Option<Comm>,
    pub thread: Option<ThreadName>,
    /// Numbers of frames, the root first.
    pub frames: Arc<[u32]>,
}

#[derive(Clone)]
pub struct Profile {
    pub kind: ProfileKind,
    /// Samples per second, for a sampled profile.
    pub frequency: Option<u32>,
    pub frames: Vec<Frame>,
    /// Values are in [its unit](Self::unit), and not zero.
    pub stacks: Vec<(Stack, u64)>,
    /// That of each stack. It may be empty if none has any.
    pub activities: Vec<Option<Activity>>,
    /// For each frame, whether it is of the program's own code, and for each stack, whether it is a
    /// wait for work. Either may be empty if none is.
    pub own_frames: Vec<bool>,
    pub idle_stacks: Vec<bool>,
    pub weight: Weight,
    /// How many rows to show, where a format has rows.
    pub top: Option<usize>,
}

/// A profile in which stacks that read the same are one.
pub struct Folded {
    pub labels: Vec<Label>,
    /// Numbers of labels, from the process to the leaf. The largest value first, ties by name.
    pub rows: Vec<(Vec<u32>, u64)>,
    /// That of each row, and whether each is a wait for work.
    pub activities: Vec<Option<Activity>>,
    pub idle_rows: Vec<bool>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub text: String,
    /// `None` for the name of a process or thread.
    pub kind: Option<FrameKind>,
}

impl Profile {
    /// Gives what its values count, in the plural.
    pub fn unit(&self) -> &'static str {
        self.weight.unit().unwrap_or(self.kind.unit())
    }

    /// Returns a value as people read it: a time in a unit that suits it, or else a count.
    pub fn amount(&self, value: u64) -> String {
        amount(value, self.unit())
    }

    /// Returns the sum of all stacks' values, in [its unit](Self::unit).
    pub fn total(&self) -> u64 {
        self.stacks.iter().map(|(_, value)| value).sum()
    }

    /// Returns the activity of the stack with this index.
    pub fn activity(&self, stack: usize) -> Option<Activity> {
        self.activities.get(stack).copied().flatten()
    }

    /// Returns whether the stack with this index is a wait for work.
    pub fn is_idle(&self, stack: usize) -> bool {
        self.idle_stacks.get(stack) == Some(&true)
    }

    /// Returns the sum of the stacks' values for each activity that any has.
    pub fn by_activity(&self) -> BTreeMap<Activity, u64> {
        let mut sums = BTreeMap::new();
        for (activity, (_, value)) in self.activities.iter().zip(&self.stacks) {
            activity.inspect(|activity| *sums.entry(*activity).or_default() += value);
        }
        sums
    }

    /// Returns, by label, the qualified names of the frames for which those say more than
    /// the plain names. A label that stands for functions with different ones is left out.
    pub fn qualnames(&self) -> BTreeMap<String, Arc<str>> {
        let mut by_label = BTreeMap::new();
        for frame in self.frames.iter().filter(|frame| frame.qualname.is_some()) {
            let qualname = frame.qualname.clone().filter(|_| frame.qualname != frame.function);
            let known = by_label.entry(frame.label()).or_insert(qualname.clone());
            known.take_if(|known| Some(&*known) != qualname.as_ref());
        }
        by_label.into_iter().filter_map(|(label, qualname)| Some((label, qualname?))).collect()
    }

    /// Turns the frames into labels, and adds up the stacks that then read the same.
    pub fn folded(&self) -> Folded {
        let mut labels = Numbering::default();
        let of_frames: Vec<_> = (self.frames.iter())
            .map(|frame| labels.number(Label { text: frame.label(), kind: Some(frame.kind) }))
            .collect();
        let mut rows = HashMap::<Vec<u32>, (u64, Option<Activity>, bool)>::new();
        for (index, (stack, value)) in self.stacks.iter().enumerate() {
            let process = stack.process.iter().map(Comm::text);
            let tasks = process.chain(stack.thread.iter().map(ThreadName::text));
            let tasks = tasks.map(|name| labels.number(Label { text: name.into(), kind: None }));
            let frames = stack.frames.iter().map(|&frame| of_frames[frame as usize]);
            let new = (0, self.activity(index), self.is_idle(index));
            rows.entry(tasks.chain(frames).collect()).or_insert(new).0 += value;
        }
        let labels = labels.take_new();
        let text = |label: &u32| &labels[*label as usize].text;
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by(|a, b| {
            Reverse(a.1.0)
                .cmp(&Reverse(b.1.0))
                .then_with(|| a.0.iter().map(text).cmp(b.0.iter().map(text)))
        });
        let rows = rows
            .into_iter()
            .map(|(row, (value, activity, is_idle))| ((row, value), activity, is_idle));
        let (rows, activities, idle_rows) = rows.collect();
        Folded { labels, rows, activities, idle_rows }
    }
}

impl Folded {
    /// Returns the text of each label in `row`, in the same order.
    pub fn texts<'a>(&'a self, row: &'a [u32]) -> impl DoubleEndedIterator<Item = &'a str> {
        row.iter().map(|&label| &*self.labels[label as usize].text)
    }

    /// Returns each function with its own value and that of all stacks through it, the hottest
    /// first. Those with no value of their own are left out.
    pub fn functions(&self, kind: ProfileKind) -> Vec<(&str, u64, u64)> {
        let mut rows: Vec<_> = self.labels.iter().map(|label| (&*label.text, 0, 0)).collect();
        let mut last_seen_in = vec![usize::MAX; rows.len()];
        for (index, (row, value)) in self.rows.iter().enumerate() {
            // Every wait ends in the scheduler, so the function that asked for it says more.
            let is_informative = |label: &&u32| {
                kind.measure != Measure::TimeBlocked
                    || self.labels[**label as usize].kind != Some(FrameKind::Kernel)
            };
            if let Some(&leaf) = row.iter().rfind(is_informative).or(row.last()) {
                rows[leaf as usize].1 += value;
            }
            for &label in row {
                if std::mem::replace(&mut last_seen_in[label as usize], index) != index {
                    rows[label as usize].2 += value;
                }
            }
        }
        rows.retain(|(_, own, _)| *own > 0);
        rows.sort_by_key(|&(label, own, _)| (Reverse(own), label));
        rows
    }
}

/// Numbers distinct values in the order in which they come.
pub struct Numbering<T> {
    numbers: foldhash::HashMap<T, u32>,
    new: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { numbers: Default::default(), new: Vec::new() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbering<T> {
    /// Returns the number of `value`, and gives it the next one, from 0, if it is new.
    pub fn number(&mut self, value: T) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.new.push(value.clone());
            next
        })
    }

    /// Gives how many distinct values have come.
    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// Returns the values that were first numbered since the last call, in order.
    pub fn take_new(&mut self) -> Vec<T> {
        std::mem::take(&mut self.new)
    }
}
