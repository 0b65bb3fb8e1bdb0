//! `tracer incidents`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Usage;
use super::daemon::state_dir;
use super::report::Report;
use super::reporting::Reporting;
use crate::incidents::Folder;
use crate::output::{self, Format};
use crate::system::console;
use crate::system::destination::Destination;
use crate::system::destination::unwritable;

/// List the incidents that the daemon has saved, or show one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Incidents {
    /// The incident to show, or `latest`
    id: Option<String>,
    /// The daemon's state_dir [default: that of /etc/tracer/tracer.toml, or /var/lib/tracer]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Only this group's; `?` stands for any character
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Write to this file instead of stdout; its extension picks the format (repeatable)
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The format for stdout, or for a file with an unknown extension [default: text]
    #[arg(short, long)]
    format: Option<Format>,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer incidents
  sudo tracer incidents latest --group web.service
  sudo tracer incidents 20261225-100000-001000 -o incident.html
  sudo tracer incidents -f json";

impl Incidents {
    /// Reports on the incident with the given id, or else lists them all. Returns the exit status.
    pub fn execute(self) -> Result<u8> {
        let folder = Folder::under(&state_dir(self.state_dir));
        let group = self.group.as_deref();
        let reporting = Reporting::to(self.output, self.format);
        match self.id {
            Some(id) => Report::of(folder.find(&id, group)?, reporting).execute(),
            None => list(&folder, group, &reporting),
        }
    }
}

fn warn(error: &anyhow::Error) {
    console::say(format_args!("warning: {error:#}"));
}

fn list(folder: &Folder, group: Option<&str>, reporting: &Reporting) -> Result<u8> {
    let requests = reporting.requests()?;
    ensure!(
        requests.iter().all(|request| output::incidents::FORMATS.contains(&request.format)),
        Usage("the list can be text, json or csv; for other formats, give an ID".into())
    );
    let mut all: Vec<_> =
        folder.list(group)?.filter_map(|incident| incident.inspect_err(warn).ok()).collect();
    all.reverse();
    if let Some(group) = group.filter(|_| all.is_empty()) {
        let others = BTreeSet::from_iter(folder.list(None)?.flatten().map(|(_, one)| one.group));
        if !others.is_empty() {
            let others = Vec::from_iter(others).join(", ");
            console::say(format_args!(
                "note: {group:?} has no incident; these groups do: {others}"
            ));
        }
    }
    for request in requests {
        let destination = request.open(false)?;
        let name = destination.name().to_owned();
        let write = |mut destination: Destination| {
            let mut bytes = Vec::new();
            output::incidents::write(&mut bytes, request.format, &all)?;
            destination.write_all(&bytes).and_then(|()| destination.commit())
        };
        match write(destination) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(unwritable(&name, &error));
            }
            _ => {}
        }
    }
    Ok(0)
}
