//! A flame graph that zooms and searches, drawn by inferno.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded;
use crate::model::profile::{FrameKind, Label, Profile};
use crate::model::report::Document;
use crate::model::units::brief;

pub fn write(out: &mut dyn Write, profile: &Profile, document: &Document) -> io::Result<()> {
    let stacks = profile.folded();
    let mut lines = folded::lines(&stacks);
    let mut options = Options::default();
    if lines.is_empty() {
        // inferno refuses to draw nothing.
        lines.push(format!("[no {}] 1", profile.kind.unit()));
        options.factor = 0.0;
    }
    let mut colours = PaletteMap::default();
    for label in &stacks.labels {
        colours.insert(folded::escape(&label.text), colour(label));
    }
    let mut subtitle =
        format!("{} {} in {}", profile.total(), profile.kind.unit(), brief(document.duration_ns));
    if !document.quality.is_complete() {
        subtitle += &format!(
            "; INCOMPLETE: {} events were lost",
            document.quality.lost.values().sum::<u64>()
        );
    }
    options.title = profile.kind.title().into();
    options.subtitle = Some(subtitle);
    options.count_name = profile.kind.unit().into();
    options.palette_map = Some(&mut colours);
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}

/// The hue says what kind of code it is; the shade only tells neighbours apart.
fn colour(label: &Label) -> Color {
    let shade = (foldhash::quality::FixedState::default().hash_one(&label.text) % 40) as u8;
    let (r, g, b) = match label.kind {
        Some(FrameKind::Native) => (250, 140 + 2 * shade, 70 + shade),
        Some(FrameKind::Python) => (120 + shade, 200 + shade / 2, 130 + shade),
        Some(FrameKind::Kernel) => (130 + shade, 175 + shade, 240),
        Some(FrameKind::Marker) | None => (205, 205, 205),
    };
    Color { r, g, b }
}
