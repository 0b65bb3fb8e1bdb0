//! The folder of incidents. Each is a recording of one wait, named after the time of that in UTC.

mod store;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub use self::store::{Retention, Store};
use crate::model::incident::Incident;
use crate::recording::Reader;
use crate::system::console;

const ID_LAYOUT: &str = "%Y%m%d-%H%M%S-%6f";
const EXTENSION: &str = ".tracer";
/// Stands for the id of the newest.
const LATEST: &str = "latest";

fn id_at(time: Timestamp) -> String {
    time.strftime(ID_LAYOUT).to_string()
}

fn time_of(id: &str) -> Option<Timestamp> {
    let time = TimeZone::UTC.to_timestamp(DateTime::strptime(ID_LAYOUT, id).ok()?).ok()?;
    (id_at(time) == id).then_some(time)
}

/// The alerts put `?` for each character that a shell might act on.
fn is_named(group: &str, wanted: &str) -> bool {
    group.chars().count() == wanted.chars().count()
        && group.chars().zip(wanted.chars()).all(|(has, wanted)| has == wanted || wanted == '?')
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// Names the folder of incidents in a daemon's state directory, without creating it.
    pub fn under(state_dir: &Path) -> Self {
        Self(state_dir.join("incidents"))
    }

    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}{EXTENSION}"))
    }

    /// Returns the ids of the saved incidents, the oldest first.
    pub fn ids(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.0).map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::PermissionDenied => "incidents are private, so use sudo",
                _ => "give the daemon's state_dir with --state-dir",
            };
            anyhow!("cannot read {}: {}; {hint}", self.0.display(), console::describe(&error))
        })?;
        let files =
            entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let id = |name: &str| name.strip_suffix(EXTENSION).map(String::from);
        let ids = files.filter_map(|file| id(file.file_name().to_str()?));
        let mut ids: Vec<_> = ids.filter(|id| time_of(id).is_some()).collect();
        ids.sort();
        Ok(ids)
    }

    /// Reads the incidents of one group or of all, with their ids, the newest first. One that is
    /// deleted meanwhile is left out.
    pub fn list(
        &self,
        group: Option<&str>,
    ) -> Result<impl Iterator<Item = Result<(String, Incident)>>> {
        let all = self.ids()?.into_iter().rev().filter_map(move |id| match self.read(&id) {
            Ok(incident) => group
                .is_none_or(|wanted| is_named(&incident.group, wanted))
                .then_some(Ok((id, incident))),
            Err(error) => self.path(&id).exists().then_some(Err(error)),
        });
        Ok(all)
    }

    /// Returns the path of an incident's recording. The id `latest` stands for the newest, of
    /// `group` if one is given.
    pub fn find(&self, id: &str, group: Option<&str>) -> Result<PathBuf> {
        if id == LATEST {
            let (id, _) = self.list(group)?.flatten().next().context("there is no incident")?;
            return Ok(self.path(&id));
        }
        ensure!(
            self.ids()?.iter().any(|known| known == id),
            "there is no incident {id:?}, or it has expired; `tracer incidents` lists them"
        );
        Ok(self.path(id))
    }

    fn read(&self, id: &str) -> Result<Incident> {
        let path = self.path(id);
        let read =
            || Reader::open(File::open(&path)?)?.header.incident.context("it is no incident");
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
