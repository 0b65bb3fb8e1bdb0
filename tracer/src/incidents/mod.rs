//! The folder of incidents. Each is a recording, named after the time at which it began.

pub mod recordings;
pub mod spacing;
mod store;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

pub use self::store::{Retention, Store};
use crate::model::glob::is_named;
use crate::model::incident::Incident;
use crate::recording::Reader;
use crate::system::dated_files::{DatedFiles, id_at, time_of};

/// Stands for the id of the newest.
const LATEST: &str = "latest";

#[derive(Clone)]
pub struct Folder(DatedFiles);

impl Folder {
    /// Names the folder of incidents in a daemon's state directory, without creating it.
    pub fn under(state_dir: &Path) -> Self {
        Self(DatedFiles { folder: state_dir.join("incidents") })
    }

    fn times(&self) -> Result<Vec<Timestamp>> {
        self.0.times("give the daemon's state_dir with --state-dir")
    }

    /// Reads the incidents of one group or of all, with their ids, the newest first. One that is
    /// deleted meanwhile is left out.
    pub fn list(
        &self,
        group: Option<&str>,
    ) -> Result<impl Iterator<Item = Result<(String, Incident)>>> {
        let all = self.times()?.into_iter().rev().filter_map(move |time| match self.read(time) {
            Ok(incident) => group
                .is_none_or(|wanted| is_named(&incident.group, wanted))
                .then(|| Ok((id_at(time), incident))),
            Err(error) => self.0.path(time).exists().then_some(Err(error)),
        });
        Ok(all)
    }

    /// Returns the path of an incident's recording. The id `latest` stands for the newest, of
    /// `group` if one is given.
    pub fn find(&self, id: &str, group: Option<&str>) -> Result<PathBuf> {
        let id = match id {
            LATEST => self.list(group)?.flatten().next().context("there is no incident")?.0,
            id => id.into(),
        };
        let times = self.times()?;
        let time = time_of(&id).filter(|time| times.contains(time)).with_context(|| {
            format!("there is no incident {id:?}, or it has expired; `tracer incidents` lists them")
        })?;
        Ok(self.0.path(time))
    }

    fn read(&self, time: Timestamp) -> Result<Incident> {
        let path = self.0.path(time);
        let read = || {
            Reader::open(File::open(&path)?)?.header.incident.context(
                "it is a recording, but \
                not of an incident",
            )
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
