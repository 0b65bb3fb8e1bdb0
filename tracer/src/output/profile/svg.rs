//! A flame graph, drawn by inferno. Where scripts run, the page's own takes its place.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::io::{self, Write};

use bstr::ByteSlice;
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use serde_json::json;

use super::folded;
use super::outline::{MIN_SHARE, Outline};
use crate::model::profile::{Folded, FrameKind, Label, Profile, ProfileKind};
use crate::model::units::{amount, brief};
use crate::output::changes::StackChanges;
use crate::output::html::flame::Tree;
use crate::output::html::{self, script};
use crate::output::report::Document;

/// Stands on top of a tower that was cut.
const DEEPER: &str = "[deeper frames]";

/// Draws a profile.
pub fn write(out: &mut dyn Write, profile: &Profile, document: &Document) -> io::Result<()> {
    let mut stacks = profile.folded();
    gather_activities(&mut stacks);
    let mut colours = PaletteMap::default();
    for label in &stacks.labels {
        colours.insert(folded::escape(&label.text), colour(label));
    }
    let mut subtitle = profile.amount(profile.total());
    if document.duration_ns > 0 {
        subtitle += &format!(" in {}", brief(document.duration_ns));
    }
    let kinds = || stacks.labels.iter().filter_map(|label| label.kind);
    let language = |kind| if let FrameKind::Runtime(tag) = kind { Some(tag) } else { None };
    for language in kinds().filter_map(language).collect::<BTreeSet<_>>() {
        subtitle += &format!("; {} is green", language.capitalised());
    }
    if kinds().any(|kind| kind == FrameKind::Kernel) {
        subtitle += "; the kernel is blue";
    }
    colours.insert(DEEPER, colour(&Label { text: DEEPER.into(), kind: None }));
    let rows = stacks.rows.iter().map(|(stack, value)| (&stack[..], [0, *value]));
    let lines =
        lines(&stacks.labels, rows.collect(), |[_, value]| value.to_string(), &mut subtitle);
    let kind = (profile.kind, profile.unit());
    let picture = draw((lines, &stacks.labels), kind, subtitle, colours, document)?;
    write_with_script(out, &picture, &|| Tree::of(profile), profile.kind, document)
}

/// Puts the stacks of each activity on a box of their own, just above the names of their tasks.
fn gather_activities(Folded { labels, rows, activities, .. }: &mut Folded) {
    let mut numbers = BTreeMap::new();
    for ((row, _), activity) in rows.iter_mut().zip(activities) {
        let Some(activity) = *activity else { continue };
        let number = *numbers.entry(activity).or_insert_with(|| {
            labels.push(Label {
                text: format!("[{}]", activity.title()),
                kind: Some(FrameKind::Marker),
            });
            labels.len() as u32 - 1
        });
        let tasks = row.iter().take_while(|label| labels[**label as usize].kind.is_none()).count();
        row.insert(tasks, number);
    }
}

/// Draws a differential flame graph, whose widths are those of the later profile. A stack that is
/// gone has no width, so the subtitle gives the sum of those.
pub fn write_changes(
    out: &mut dyn Write,
    changes: &StackChanges,
    document: &Document,
) -> io::Result<()> {
    let [before, after] = changes.totals();
    let unit = changes.unit;
    let gone: u64 =
        changes.rows.iter().filter(|(_, values)| values[1] == 0).map(|(_, values)| values[0]).sum();
    let mut subtitle = format!(
        "{} before and {} after; red has grown, blue has shrunk, and {} were in stacks that are gone",
        amount(before, unit),
        amount(after, unit),
        amount(gone, unit)
    );
    let rows =
        changes.rows.iter().filter(|_| after > 0).map(|(stack, values)| (&stack[..], *values));
    let lines = lines(&changes.labels, rows.collect(), folded::both_values, &mut subtitle);
    let kind = (changes.kind, unit);
    let picture = draw((lines, &changes.labels), kind, subtitle, PaletteMap::default(), document)?;
    write_with_script(out, &picture, &|| changes.tree(), changes.kind, document)
}

/// Writes the picture, with the script and its data just before the end.
fn write_with_script(
    out: &mut dyn Write,
    picture: &[u8],
    tree: &dyn Fn() -> Tree,
    kind: ProfileKind,
    document: &Document,
) -> io::Result<()> {
    let end = picture.rfind("</svg>").unwrap_or(picture.len());
    out.write_all(&picture[..end])?;
    let data = html::fit(html::REPORT_BYTES, |rows| {
        json!({
            "title": kind.title,
            "started_ns": document.start.started_ns.to_string(),
            "duration_ns": document.duration_ns,
            "losses": document.losses,
            "style": script::STYLE_SHEET,
            "flame": tree().page_data(rows),
        })
    });
    html::write_data(out, "flame-data", &data)?;
    let code = [script::BASICS, script::FLAME, script::STANDALONE_FLAME].concat();
    write!(out, "<script><![CDATA[\n\"use strict\";\n{code}]]></script>")?;
    out.write_all(&picture[end..])
}

/// Folds what is drawn of the stacks, whose second values are their widths. If that is not all that
/// is wide enough to draw, the subtitle says so.
fn lines(
    labels: &[Label],
    mut rows: Vec<(&[u32], [u64; 2])>,
    show: fn(&[u64; 2]) -> String,
    subtitle: &mut String,
) -> Vec<String> {
    let labels: Vec<_> = labels.iter().map(|label| folded::escape(&label.text)).collect();
    rows.sort_unstable();
    let widths: Vec<_> = rows.iter().map(|(stack, [_, width])| (*stack, *width)).collect();
    let Outline { depths, height } = Outline::of(&widths, &labels);
    let mut drawn = BTreeMap::<_, [u64; 2]>::new();
    for ((stack, [before, after]), depth) in rows.into_iter().zip(depths) {
        let sums = drawn.entry((&stack[..depth.min(height)], depth > height)).or_default();
        *sums = [sums[0] + before, sums[1] + after];
    }
    if drawn.keys().any(|(_, is_cut)| *is_cut) {
        *subtitle += &format!("; towers are cut at {height} frames");
    }
    let line = |((stack, is_cut), values)| {
        let top = if is_cut { format!(";{DEEPER}") } else { String::new() };
        format!("{}{top} {}", folded::join(&labels, stack), show(&values))
    };
    drawn.into_iter().map(line).collect()
}

fn draw(
    (mut lines, labels): (Vec<String>, &[Label]),
    (kind, unit): (ProfileKind, &str),
    mut subtitle: String,
    mut colours: PaletteMap,
    document: &Document,
) -> io::Result<Vec<u8>> {
    let mut options = Options::default();
    if lines.is_empty() {
        // inferno refuses to draw nothing.
        lines.push(format!("[no {unit}] 1"));
        options.factor = 0.0;
    }
    if !document.quality.is_complete() {
        subtitle += &format!(
            "; INCOMPLETE: {} events were lost",
            document.quality.lost.values().sum::<u64>()
        );
    }
    options.title = kind.title.into();
    options.subtitle = Some(subtitle);
    options.count_name = unit.into();
    options.min_width = 100.0 * MIN_SHARE;
    options.palette_map = Some(&mut colours);
    options.deterministic = true;
    options.text_truncate_direction = end_to_cut(labels);
    options.no_javascript = true;
    let mut picture = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut picture)?;
    Ok(picture)
}

/// Where most of a language's names begin with their packages, a narrow box shows their ends.
fn end_to_cut(labels: &[Label]) -> TextTruncateDirection {
    let of_runtimes =
        labels.iter().filter(|label| matches!(label.kind, Some(FrameKind::Runtime(_))));
    let names = of_runtimes.filter_map(|label| label.text.split(' ').next());
    let in_packages = names.clone().filter(|name| name.matches('.').count() >= 3).count();
    if 2 * in_packages > names.count() {
        TextTruncateDirection::Left
    } else {
        TextTruncateDirection::Right
    }
}

/// The hue says what kind of code it is; the shade only tells neighbours apart.
fn colour(label: &Label) -> Color {
    let shade = (foldhash::quality::FixedState::default().hash_one(&label.text) % 40) as u8;
    let (r, g, b) = match label.kind {
        Some(FrameKind::Native | FrameKind::Imported) => (250, 140 + 2 * shade, 70 + shade),
        Some(FrameKind::Runtime(_)) => (120 + shade, 200 + shade / 2, 130 + shade),
        Some(FrameKind::Kernel) => (130 + shade, 175 + shade, 240),
        Some(FrameKind::Marker) | None => (205, 205, 205),
    };
    Color { r, g, b }
}
