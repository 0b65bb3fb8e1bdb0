//! The processes that are traced: those that there are at the start, and whether any is left.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::script::{self, Group};
use crate::model::glob::NameFilter;
use crate::model::input::Census;
use crate::model::plan::Plan;

fn exists(pid: u32) -> bool {
    Pid::from_raw(pid.cast_signed()).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

#[derive(Default)]
pub struct Members {
    /// The group of each process that was a target at the start and has not ended, by pid.
    pub original: BTreeMap<u32, i64>,
    named: BTreeSet<u32>,
    alive: BTreeSet<u32>,
    ever: u64,
    has_matched: bool,
}

impl Members {
    /// Finds the running processes that the plan selects, and their descendants if it follows
    /// children. It runs `ps`, because D could follow a process's parents to a pid, but not to a
    /// name.
    pub fn find(plan: &Plan) -> Result<Self> {
        let targets = &plan.targets;
        let groups = script::groups(plan)?;
        let mut members = Self {
            named: targets.pids.iter().copied().chain(targets.launched).collect(),
            ..Self::default()
        };
        for &pid in &targets.pids {
            ensure!(
                exists(pid),
                "no process has pid {pid}; find it with `pgrep NAME`, or use --comm NAME"
            );
            ensure!(pid != std::process::id(), "pid {pid} is tracer itself");
        }
        if groups.iter().all(|group| group.pids.is_empty() && group.comms.is_empty()) {
            return Ok(members);
        }
        let listing =
            Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "comm="]).output();
        let listing = listing.context("cannot run ps, which lists the targets; check PATH")?.stdout;
        let mut children = BTreeMap::<u32, Vec<u32>>::new();
        let mut named = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            let mut rest = line;
            let mut number = || {
                let digits;
                (digits, rest) = rest.trim_start().split_once(' ')?;
                digits.parse::<u32>().ok()
            };
            if let (Some(pid), Some(parent)) = (number(), number()) {
                children.entry(parent).or_default().push(pid);
                // macOS gives the whole path.
                named.push((pid, rest.trim().rsplit('/').next().unwrap_or_default().to_owned()));
            }
        }
        for Group { number, pids, comms } in groups {
            let filter = NameFilter::new(&comms);
            let mut found: Vec<_> = named
                .iter()
                .filter(|(_, name)| !comms.is_empty() && filter.allows(name))
                .map(|process| process.0)
                .collect();
            members.has_matched |= !found.is_empty();
            found.extend(pids);
            while let Some(pid) = found.pop() {
                if pid != 0 && pid != std::process::id() && !members.original.contains_key(&pid) {
                    members.original.insert(pid, number);
                    found.extend(
                        children
                            .get(&pid)
                            .into_iter()
                            .flatten()
                            .filter(|_| targets.follow_children || targets.rules.is_some()),
                    );
                }
            }
        }
        members
            .original
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|pid| members.add(pid));
        Ok(members)
    }

    /// Notes that a process is traced. Adding one that is already known to be alive changes
    /// nothing.
    pub fn add(&mut self, pid: u32) {
        self.ever += u64::from(self.alive.insert(pid));
    }

    /// Notes that a process has ended.
    pub fn remove(&mut self, pid: u32) {
        self.alive.remove(&pid);
        self.named.remove(&pid);
        self.original.remove(&pid);
    }

    /// Drops the processes that no longer exist. One may have ended while dtrace started, or the
    /// record of its end may have been dropped.
    pub fn forget_the_dead(&mut self) {
        self.alive.retain(|pid| exists(*pid));
        self.named.retain(|pid| exists(*pid));
        self.original.retain(|pid, _| self.alive.contains(pid));
    }

    /// Returns the counts of the targets. They are of processes, as DTrace does not know a thread
    /// until it runs.
    pub fn census(&self) -> Census {
        Census {
            ever: self.ever,
            alive: self.alive.len() as u64,
            named_alive: self.named.len() as u64,
            matched: self.has_matched,
        }
    }
}
