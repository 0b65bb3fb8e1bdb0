//! The processes that the configuration gives by pid.
//!
//! A pid stands for the process that had it when it first appeared in the configuration. Rules are
//! installed anew at each reload and for each profile, and by then a stranger may have it.

use std::collections::{BTreeMap, BTreeSet};

use rustix::io::Errno;

use super::config::Config;
use super::log;
use crate::system::process::Process;

#[derive(Default)]
pub struct GivenPids {
    handles: BTreeMap<u32, Result<Process, Errno>>,
    /// Those whose end has been logged.
    reported: BTreeSet<u32>,
}

fn pids_in(config: &Config) -> BTreeSet<u32> {
    config.groups.iter().flat_map(|group| &group.selection.pids).copied().collect()
}

impl GivenPids {
    /// Takes a handle on each process in `config` that has none yet.
    pub fn watch(&mut self, config: &Config) {
        for pid in pids_in(config) {
            self.handles.entry(pid).or_insert_with(|| Process::open(pid));
        }
    }

    /// Forgets the pids that `config` does not have.
    pub fn keep_only(&mut self, config: &Config) {
        let pids = pids_in(config);
        self.handles.retain(|pid, _| pids.contains(pid));
        self.reported.retain(|pid| pids.contains(pid));
    }

    /// Returns the pids whose processes have exited, or never existed.
    pub fn exited(&self) -> BTreeSet<u32> {
        let is_gone = |handle: &Result<Process, Errno>| match handle {
            Ok(process) => process.has_exited(),
            Err(error) => matches!(*error, Errno::SRCH | Errno::INVAL | Errno::NOENT),
        };
        self.handles.iter().filter(|(_, handle)| is_gone(handle)).map(|(pid, _)| *pid).collect()
    }

    /// Logs each exit once.
    pub fn report_exits(&mut self, config: &Config) {
        let exited = self.exited();
        for group in &config.groups {
            for &pid in group.selection.pids.intersection(&exited) {
                if self.reported.insert(pid) {
                    log::warning(format_args!("group {}: no process has pid {pid}", group.name));
                }
            }
        }
    }
}
