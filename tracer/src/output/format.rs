//! The formats: their names, their extensions, and what each can hold.

use std::path::Path;

use crate::model::report::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Everything, for people (.txt)
    Text,
    /// Everything, as one document (.json)
    Json,
    /// The timeline, or one table (.csv)
    Csv,
}

const EXTENSIONS: &[(&str, Format)] =
    &[(".txt", Format::Text), (".json", Format::Json), (".csv", Format::Csv)];

impl Format {
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        EXTENSIONS.iter().find(|(extension, _)| name.ends_with(extension)).map(|it| it.1)
    }

    /// The collectors that asking for this format implies.
    pub fn default_collectors(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["timeline"],
            Self::Text | Self::Json => &["syscall"],
        }
    }

    /// Whether a session with collectors of these shapes can be written in this format, or else
    /// what the format holds.
    pub fn check(self, shapes: &[Shape]) -> Result<(), &'static str> {
        let count = |shape| shapes.iter().filter(|it| **it == shape).count();
        match self {
            Self::Csv if count(Shape::Timeline) == 0 && count(Shape::Table) != 1 => {
                Err("CSV holds the timeline or one table")
            }
            _ => Ok(()),
        }
    }

    pub fn holds(self, shape: Shape, shapes: &[Shape]) -> bool {
        match self {
            Self::Text | Self::Json => true,
            Self::Csv if shapes.contains(&Shape::Timeline) => shape == Shape::Timeline,
            Self::Csv => shape == Shape::Table,
        }
    }
}
