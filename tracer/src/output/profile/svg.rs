//! A flame graph that zooms and searches, drawn by inferno.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded;
use crate::model::change::StackChanges;
use crate::model::profile::{FrameKind, Label, Profile, ProfileKind};
use crate::model::report::Document;
use crate::model::units::brief;

pub fn write(out: &mut dyn Write, profile: &Profile, document: &Document) -> io::Result<()> {
    let stacks = profile.folded();
    let mut colours = PaletteMap::default();
    for label in &stacks.labels {
        colours.insert(folded::escape(&label.text), colour(label));
    }
    let mut subtitle = format!("{} {}", profile.total(), profile.kind.unit());
    if document.duration_ns > 0 {
        subtitle += &format!(" in {}", brief(document.duration_ns));
    }
    let has = |kind| stacks.labels.iter().any(|it| it.kind == Some(kind));
    let legend =
        [(FrameKind::Python, "; Python is green"), (FrameKind::Kernel, "; the kernel is blue")];
    subtitle.extend(legend.into_iter().filter(|(kind, _)| has(*kind)).map(|(_, words)| words));
    draw(out, folded::lines(&stacks), profile.kind, subtitle, colours, document)
}

/// Widths are those after. A stack that is gone has none, so the subtitle gives their sum.
pub fn write_changes(
    out: &mut dyn Write,
    changes: &StackChanges,
    document: &Document,
) -> io::Result<()> {
    let ([before, after], unit) = (changes.totals(), changes.kind.unit());
    let gone: u64 = changes.rows.iter().filter(|(_, it)| it[1] == 0).map(|(_, it)| it[0]).sum();
    let subtitle = format!(
        "{before} {unit} before and {after} after; red has grown, blue has shrunk, and {gone} were in stacks that are gone"
    );
    let lines = if after == 0 { Vec::new() } else { folded::lines_of_changes(changes) };
    draw(out, lines, changes.kind, subtitle, PaletteMap::default(), document)
}

fn draw(
    out: &mut dyn Write,
    mut lines: Vec<String>,
    kind: ProfileKind,
    mut subtitle: String,
    mut colours: PaletteMap,
    document: &Document,
) -> io::Result<()> {
    let mut options = Options::default();
    if lines.is_empty() {
        // inferno refuses to draw nothing.
        lines.push(format!("[no {}] 1", kind.unit()));
        options.factor = 0.0;
    }
    if !document.quality.is_complete() {
        subtitle += &format!(
            "; INCOMPLETE: {} events were lost",
            document.quality.lost.values().sum::<u64>()
        );
    }
    options.title = kind.title().into();
    options.subtitle = Some(subtitle);
    options.count_name = kind.unit().into();
    options.palette_map = Some(&mut colours);
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}

/// The hue says what kind of code it is; the shade only tells neighbours apart.
fn colour(label: &Label) -> Color {
    let shade = (foldhash::quality::FixedState::default().hash_one(&label.text) % 40) as u8;
    let (r, g, b) = match label.kind {
        Some(FrameKind::Native | FrameKind::Imported) => (250, 140 + 2 * shade, 70 + shade),
        Some(FrameKind::Python) => (120 + shade, 200 + shade / 2, 130 + shade),
        Some(FrameKind::Kernel) => (130 + shade, 175 + shade, 240),
        Some(FrameKind::Marker) | None => (205, 205, 205),
    };
    Color { r, g, b }
}
