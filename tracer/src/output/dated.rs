//! `--out-dir`: three files for each profile, named after the local time at which it began.

use std::io;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Format, Output, Style};
use crate::system::destination::Destination;
use crate::system::replace;

const FORMATS: [(&str, Format); 3] =
    [("user_stacks", Format::Stacks), ("fold", Format::Folded), ("svg", Format::Svg)];

pub struct DatedFolder {
    pub path: PathBuf,
    /// The names of the collectors whose profiles are written.
    profiles: Vec<&'static str>,
}

impl DatedFolder {
    /// Creates the folder if it is missing, and checks that it can be written to.
    pub fn open(path: PathBuf, profiles: Vec<&'static str>) -> io::Result<Self> {
        replace::create_folder(&path, replace::Owner::Invoker)?;
        Destination::file(&path.join(".tracer"))?;
        Ok(Self { path, profiles })
    }

    /// Opens the three files of each profile, named after `started_ns`, or after the first later
    /// second whose names are free.
    pub fn outputs(&self, started_ns: u64) -> io::Result<Vec<Output>> {
        let mut time = Timestamp::from_nanosecond(started_ns.into()).map_err(io::Error::other)?;
        // Another run in the same second, or the hour that comes twice, must not lose its files.
        while self.files(time).any(|(path, ..)| path.exists()) {
            time += SignedDuration::from_secs(1);
        }
        let open = |(path, format, name): (PathBuf, _, _)| {
            let style = Style { profile: Some(name), ..Style::default() };
            Ok(Output::new(format, Destination::file(&path)?, &[], style))
        };
        self.files(time).map(open).collect()
    }

    fn files(&self, time: Timestamp) -> impl Iterator<Item = (PathBuf, Format, &'static str)> {
        let date =
            time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d_%H-%M-%S").to_string();
        self.profiles.iter().flat_map(move |&name| {
            let stem =
                if self.profiles.len() > 1 { format!("{date}.{name}") } else { date.clone() };
            FORMATS.map(|(extension, format)| {
                (self.path.join(format!("{stem}.{extension}")), format, name)
            })
        })
    }
}
