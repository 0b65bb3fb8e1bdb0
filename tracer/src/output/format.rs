//! The formats: their names, their extensions, and what each can hold.

use std::path::Path;

use crate::output::report::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// All reports as text (.txt)
    Text,
    /// All reports as one JSON document (.json)
    Json,
    /// A shareable HTML report that works offline (.html)
    Html,
    /// A recording to study later with `tracer report` (.tracer)
    Recording,
    /// The timeline, the Python flow, the worst waits and the slowest requests, for Perfetto (.pftrace)
    Perfetto,
    /// The timeline, or one table (.csv)
    Csv,
    /// One profile, a line for each stack (.fold, .folded)
    Folded,
    /// One profile as a flame graph (.svg)
    Svg,
    /// One profile in DTrace's layout (.user_stacks)
    Stacks,
    /// One profile for pprof (.pb.gz, .pprof)
    Pprof,
}

const EXTENSIONS: &[(&str, Format)] = &[
    (".txt", Format::Text),
    (".json", Format::Json),
    (".html", Format::Html),
    (".tracer", Format::Recording),
    (".pftrace", Format::Perfetto),
    (".csv", Format::Csv),
    (".fold", Format::Folded),
    (".folded", Format::Folded),
    (".svg", Format::Svg),
    (".user_stacks", Format::Stacks),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
];

impl Format {
    /// Returns the format whose rules hold for a diff in this one. In CSV all changes are one table,
    /// so it can hold whatever text can.
    pub fn for_diff(self) -> Self {
        if self == Self::Csv { Self::Text } else { self }
    }

    /// Returns the format that a path's extension picks, in any case, or `None` if it picks none.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        EXTENSIONS
            .iter()
            .find(|(extension, _)| name.ends_with(extension))
            .map(|(_, format)| *format)
    }

    /// Returns whether the extension is that of something else, like `.png`, so that text would
    /// come as a surprise.
    pub fn is_foreign(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        // A date or a version number is no extension.
        let says_nothing = !extension.starts_with(char::is_alphabetic)
            || ["log", "out", "text"].contains(&&*extension);
        !says_nothing && Self::of_path(path).is_none()
    }

    /// Returns all extensions that pick a format, each with its dot.
    pub fn extensions() -> Vec<&'static str> {
        EXTENSIONS.iter().map(|(extension, _)| *extension).collect()
    }

    /// Returns the usual extension of a file of this format, with its dot.
    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(_, format)| *format == self).map_or("", |(extension, _)| extension)
    }

    /// Returns whether a file of this format has a single profile and no other report.
    pub fn holds_one_profile(self) -> bool {
        matches!(self, Self::Folded | Self::Svg | Self::Stacks | Self::Pprof)
    }

    /// Returns the `Content-Type` with which the daemon serves this format.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text | Self::Folded | Self::Stacks => "text/plain; charset=utf-8",
            Self::Json => "application/json",
            Self::Html => "text/html; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Svg => "image/svg+xml",
            Self::Perfetto | Self::Pprof | Self::Recording => "application/octet-stream",
        }
    }

    /// Returns whether the format is not text.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Perfetto | Self::Recording)
    }

    /// Returns whether the format can show the result of `--diff`.
    pub fn holds_changes(self) -> bool {
        !self.is_binary() && self != Self::Stacks
    }

    /// Returns the collectors that asking for this format implies.
    pub fn default_collectors(self) -> &'static [&'static str] {
        match self {
            Self::Csv | Self::Perfetto => &["timeline"],
            Self::Text | Self::Json => &["summary", "requests", "memory"],
            Self::Html | Self::Recording => {
                &["summary", "requests", "cpu", "offcpu", "wakeup", "memory"]
            }
            Self::Folded | Self::Svg | Self::Stacks | Self::Pprof => &["cpu"],
        }
    }

    /// Checks that a session with collectors of these shapes can be written in this format. The
    /// error says what the format holds.
    pub fn check(self, shapes: &[Shape]) -> Result<(), &'static str> {
        let count = |shape| shapes.iter().filter(|other| **other == shape).count();
        if shapes == [Shape::Wakeups] {
            return Ok(());
        }
        match self {
            Self::Csv if shapes.iter().filter(|shape| self.holds(**shape, shapes)).count() != 1 => {
                Err("CSV holds the timeline or one table")
            }
            _ if self.holds_one_profile() && count(Shape::Profile) != 1 => {
                Err("this format holds one profile")
            }
            Self::Perfetto if !shapes.iter().any(|shape| self.holds(*shape, shapes)) => {
                Err("a Perfetto trace holds timeline, python-flow, wakeup and requests")
            }
            _ => Ok(()),
        }
    }

    /// Returns whether this format writes the report of `shape`, in a session whose collectors have
    /// `shapes`.
    pub fn holds(self, shape: Shape, shapes: &[Shape]) -> bool {
        match self {
            Self::Text | Self::Json | Self::Html | Self::Recording => true,
            // Alone, chronologies can pass for a table or a profile.
            _ if shapes == [Shape::Wakeups] => true,
            Self::Perfetto => {
                matches!(shape, Shape::Timeline | Shape::Flow(_) | Shape::Wakeups | Shape::Requests)
            }
            Self::Csv if shapes.contains(&Shape::Timeline) => shape == Shape::Timeline,
            Self::Csv if shapes.contains(&Shape::Table) => shape == Shape::Table,
            Self::Csv => shape == Shape::Requests,
            Self::Folded | Self::Svg | Self::Stacks | Self::Pprof => shape == Shape::Profile,
        }
    }
}
