//! Stacks as the tree that the script draws as a flame graph.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::model::profile::{Frame, FrameKind, Label, Numbering, Profile};

/// A node is this many times smaller than the row of a table.
const NODES_PER_ROW: usize = 10;
/// Stands for the frames that are too narrow to have room in the page.
const SMALLER: &str = "[smaller frames]";
const ROOT: u32 = 0;

/// The values of the stacks that end in a node: those that are busy, and those that wait for work, which
/// are drawn only on request. In a comparison, the same two of the earlier profile follow.
#[derive(Clone, Copy, Default)]
pub struct Values([u64; 4]);

impl Values {
    /// Makes those of one stack.
    pub fn new(is_idle: bool, value: u64, before: u64) -> Self {
        Self(if is_idle { [0, value, 0, before] } else { [value, 0, before, 0] })
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum = sum.saturating_add(value));
    }
}

struct Node {
    /// It comes before its children.
    parent: u32,
    label: u32,
    own: Values,
}

pub struct Tree {
    unit: &'static str,
    /// Each with whether it is of the program's own code.
    labels: Numbering<(Label, bool)>,
    nodes: Vec<Node>,
    children: HashMap<(u32, u32), u32>,
}

impl Tree {
    /// Makes a tree with no stacks, whose values are in this unit.
    pub fn new(unit: &'static str) -> Self {
        let mut labels = Numbering::default();
        let label = labels.number((Label { text: "all".into(), kind: None }, false));
        let root = Node { parent: ROOT, label, own: Values::default() };
        Self { unit, labels, nodes: vec![root], children: HashMap::default() }
    }

    /// Makes the tree of a profile. Its functions have their qualified names, and the stacks of each
    /// activity are on a box of their own.
    pub fn of(profile: &Profile) -> Self {
        let mut tree = Self::new(profile.unit());
        let of_frames = profile.frames.iter().enumerate().map(|(index, frame)| {
            let function = frame.qualname.clone().or(frame.function.clone());
            let text = Frame { function, ..frame.clone() }.label();
            tree.label(text, Some(frame.kind), profile.own_frames.get(index) == Some(&true))
        });
        let of_frames = Vec::from_iter(of_frames);
        for (index, (stack, value)) in profile.stacks.iter().enumerate() {
            let process = stack.process.iter().map(|name| name.text());
            let tasks = process.chain(stack.thread.iter().map(|name| name.text()));
            let activity =
                profile.activity(index).map(|activity| format!("[{}]", activity.title()).into());
            let mut labels = Vec::from_iter(
                tasks.chain(activity).map(|text| tree.label(text.into(), None, false)),
            );
            labels.extend(stack.frames.iter().map(|frame| of_frames[*frame as usize]));
            tree.add(labels, Values::new(profile.is_idle(index), *value, 0));
        }
        tree
    }

    /// Returns the number of a label. One with no kind is a heading, such as the name of a process.
    pub fn label(&mut self, text: String, kind: Option<FrameKind>, is_own: bool) -> u32 {
        self.labels.number((Label { text, kind }, is_own))
    }

    /// Adds a stack of labels, whose root is first.
    pub fn add(&mut self, labels: impl IntoIterator<Item = u32>, values: Values) {
        let leaf = labels.into_iter().fold(ROOT, |parent, label| self.child(parent, label));
        self.nodes[leaf as usize].own.add(values);
    }

    fn child(&mut self, parent: u32, label: u32) -> u32 {
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.nodes.push(Node { parent, label, own: Values::default() });
            self.nodes.len() as u32 - 1
        })
    }

    /// Returns which nodes are among the widest so many. Idle waits can be far longer than all else,
    /// so each kind of value counts by its share of that kind.
    fn widest(&self, count: usize) -> Vec<bool> {
        let mut totals = Vec::from_iter(self.nodes.iter().map(|node| node.own));
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[index];
            totals[node.parent as usize].add(total);
        }
        let all = totals[ROOT as usize];
        let share = |(part, whole): (u64, u64)| part as f64 / whole.max(1) as f64;
        let width = |own: Values| own.0.into_iter().zip(all.0).map(share).sum::<f64>();
        // A parent is at least as wide as its child, and comes first among equals.
        let mut order = Vec::from_iter(0..self.nodes.len());
        order.sort_by_key(|index| Reverse(width(totals[*index]).to_bits()));
        let mut is_kept = vec![false; order.len()];
        order.into_iter().take(count.max(1)).for_each(|index| is_kept[index] = true);
        is_kept
    }

    /// Returns as many nodes as take the room of so many rows. Every frame that is there has its whole
    /// width.
    pub fn page_data(mut self, rows: usize) -> Value {
        let is_kept = self.widest(rows * NODES_PER_ROW);
        let smaller = self.label(SMALLER.into(), Some(FrameKind::Native), false);
        let mut kept = Self::new(self.unit);
        let mut used = Numbering::default();
        used.number(self.nodes[ROOT as usize].label);
        let mut places = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let parent = node.parent as usize;
            let place = match (is_kept[index], is_kept[parent]) {
                _ if index == 0 => ROOT,
                (true, _) => kept.child(places[parent], used.number(node.label)),
                (false, true) => kept.child(places[parent], used.number(smaller)),
                (false, false) => places[parent],
            };
            kept.nodes[place as usize].own.add(node.own);
            places.push(place);
        }
        let labels = self.labels.take_new();
        let label = |number: u32| {
            let (Label { text, kind }, is_own) = &labels[number as usize];
            json!([text, kind_name(*kind), u8::from(*is_own)])
        };
        let node = |Node { parent, label, own }: &Node| {
            let numbers = [&[(*parent).into(), (*label).into()], &own.0[..]].concat();
            let length = numbers.iter().rposition(|number| *number > 0).map_or(0, |last| last + 1);
            json!(numbers[..length.max(2)])
        };
        json!({
            "view": "flame",
            "unit": self.unit,
            "labels": Vec::from_iter(used.take_new().into_iter().map(label)),
            "nodes": Vec::from_iter(kept.nodes.iter().map(node)),
            "left_out": is_kept.iter().filter(|is_kept| !**is_kept).count(),
        })
    }
}

fn kind_name(kind: Option<FrameKind>) -> &'static str {
    match kind {
        None => "heading",
        Some(FrameKind::Marker) => "remark",
        Some(FrameKind::Kernel) => "kernel",
        Some(FrameKind::Runtime(_)) => "runtime",
        Some(FrameKind::Native | FrameKind::Imported) => "native",
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_frame_that_has_room_keeps_its_width(
        stacks in proptest::collection::vec((proptest::collection::vec(0..4u8, 0..6), 1..100u64), 1..40),
        rows in 0..4usize,
    ) {
        let mut tree = Tree::new("samples");
        for (frames, value) in &stacks {
            let labels = Vec::from_iter(frames.iter().map(|frame| tree.label(frame.to_string(), None, false)));
            tree.add(labels, Values::new(false, *value, 0));
        }
        let data = tree.page_data(rows);
        let mut paths: Vec<(String, u64)> = Vec::new();
        for node in data["nodes"].as_array().unwrap() {
            let number = |index: usize| node[index].as_u64().unwrap_or(0);
            let text = data["labels"][number(1) as usize][0].as_str().unwrap();
            let path = paths.get(number(0) as usize).map_or(String::new(), |(path, _)| format!("{path}{text}"));
            paths.push((path, number(2)));
        }
        proptest::prop_assert!(paths.len() <= 2 * (rows * NODES_PER_ROW).max(1));
        let text = |frames: &[u8]| String::from_iter(frames.iter().map(u8::to_string));
        for (path, _) in paths.iter().filter(|(path, _)| !path.ends_with(SMALLER)) {
            let drawn = paths.iter().filter(|(other, _)| other.starts_with(path)).map(|(_, value)| value);
            let real = stacks.iter().filter(|(frames, _)| text(frames).starts_with(path)).map(|(_, value)| value);
            proptest::prop_assert_eq!(drawn.sum::<u64>(), real.sum::<u64>());
        }
    }
}
