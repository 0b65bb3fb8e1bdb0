//! Giving the selectors to the kernel programs, and finding the tasks that already run.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail, ensure};
use aya::maps::{Array, HashMap, MapData};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tracer_ebpf::selector::{GlobState, Selectors};

use super::globs::{self, Globs};
use super::hook::{Hook, Program, preempts_probes};
use super::host;
use super::maps::Plain;
use super::probes::Probes;
use super::setup::Setup;
use crate::model::plan::Targets;

/// A scan finds the children of the tasks that earlier ones found. Pids mostly rise from parent
/// to child, so two or three are usual; the limit only ends the chase of a fork storm.
const MAX_SCANS: usize = 64;

/// Refuses ids that cannot be traced, before anything is loaded.
pub fn check(targets: &Targets) -> Result<()> {
    let existing = |id: u32| {
        Pid::from_raw(id.try_into().ok()?).filter(|pid| test_kill_process(*pid) != Err(Errno::SRCH))
    };
    for &id in &targets.pids {
        ensure!(
            existing(id).is_some(),
            "no process has pid {id}; find it with `pgrep NAME`, or use --comm NAME"
        );
        ensure!(id != std::process::id(), "pid {id} is tracer itself");
        if matches!(crate::system::process::Process::open(id), Err(Errno::INVAL | Errno::NOENT)) {
            bail!("{id} is a thread, not a process; give its process's pid, or use --tid {id}");
        }
    }
    if let Some(tid) = targets.tids.iter().find(|tid| existing(**tid).is_none()) {
        bail!("no thread has id {tid}; list a process's threads with `ps -T -p PID`");
    }
    Ok(())
}

/// Adds what it takes to find the targets and to follow them. It comes after the collectors,
/// because they decide at which hook a thread ends.
pub fn set_up(targets: &Targets, setup: &mut Setup) {
    let Targets { comms, io_comms, cgroups, rules, .. } = targets;
    let has_rules = rules.is_some();
    setup.set("FOLLOWS_WAITS", u8::from(targets.follow_waits));
    setup.hooks.extend([Hook::TaskNewtask, Hook::SchedProcessExec]);
    setup.hooks.extend(preempts_probes().then_some(Hook::LATE_CREATION));
    if setup.config.watches_switches == 0 || has_rules {
        setup.hooks.insert(Hook::SchedProcessExit);
    }
    if !comms.is_empty() || !io_comms.is_empty() || has_rules {
        setup.hooks.insert(Hook::TaskRename);
    }
    if !cgroups.is_empty() || has_rules {
        setup.hooks.insert(Hook::CgroupAttachTask);
    }
    if targets.may_run_already() && !has_rules {
        setup.programs.insert(Program::Scan("seed"));
    }
}

pub struct Selection<'a> {
    targets: &'a Targets,
    selectors: Selectors,
    globs: Globs,
}

impl<'a> Selection<'a> {
    /// Compiles `targets` to the selectors and glob automata that the kernel programs use.
    pub fn new(targets: &'a Targets) -> Result<Self> {
        let mut globs = Globs::new(false);
        let selectors = Selectors {
            cgroup_root: if targets.cgroups.is_empty() { 0 } else { cgroup_root_id()? },
            incident_interval_ns: 0,
            launched: targets.launched.unwrap_or(0),
            name_start: globs.add(&targets.comms)?,
            io_name_start: globs.add(&targets.io_comms)?,
            cgroup_start: globs.add(&targets.cgroups)?,
            all: targets.all.into(),
            follow_children: targets.follow_children.into(),
            only_listed_threads: (!targets.tids.is_empty()).into(),
            padding: [0; 3],
        };
        Ok(Self { targets, selectors, globs })
    }

    /// Sizes the maps that hold the selectors.
    pub fn size_maps(&self, setup: &mut Setup) {
        let Targets { pids, tids, rules, .. } = self.targets;
        let states =
            if rules.is_some() { 2 * globs::MAX_STATES } else { self.globs.states().count() };
        let sizes = [("GLOBS", states), ("PIDS", pids.len()), ("TIDS", tids.len())];
        setup.map_sizes.extend(sizes.map(|(map, entries)| (map, entries as u32)));
    }

    /// Writes the selectors and their globs to the kernel's maps.
    pub fn install(&self, probes: &mut Probes) -> Result<()> {
        SelectorMaps::new(probes)?.set(self.selectors, &self.globs)
    }
}

pub struct SelectorMaps {
    states: HashMap<MapData, u16, Plain<GlobState>>,
    selectors: Array<MapData, Plain<Selectors>>,
}

impl SelectorMaps {
    /// Opens the maps of selectors and glob states.
    pub fn new(probes: &mut Probes) -> Result<Self> {
        Ok(Self { states: probes.map("GLOBS")?, selectors: probes.map("SELECTORS")? })
    }

    /// Writes the states of `globs`, and only then the `selectors` that point into them.
    pub fn set(&mut self, selectors: Selectors, globs: &Globs) -> Result<()> {
        for (number, state) in globs.states() {
            self.states.insert(number, Plain(*state), 0)?;
        }
        Ok(self.selectors.set(0, Plain(selectors), 0)?)
    }

    /// Deletes the glob states with these numbers from the kernel's map.
    pub fn free(&mut self, numbers: &[u16]) -> Result<()> {
        Ok(numbers.iter().try_for_each(|number| self.states.remove(number))?)
    }
}

/// Returns the id of the root of the cgroup2 mount. A cgroup's id is the inode of its folder.
pub fn cgroup_root_id() -> Result<u64> {
    let missing =
        || format!("selecting by cgroup needs the cgroup2 file system; {}", host::NO_CGROUP2);
    Ok(host::cgroup_root().with_context(missing)?.metadata()?.ino())
}

/// Starts tracing the targets that already run. It fails if a listed pid or tid is not found.
pub fn seed(targets: &Targets, probes: &mut Probes) -> Result<()> {
    let pids = Wanted::new(probes, "PIDS", &targets.pids)?;
    let tids = Wanted::new(probes, "TIDS", &targets.tids)?;
    scan_until_stable(probes, "seed")?;
    if let Some(pid) = pids.missing()? {
        bail!("process {pid} exited before tracing began; start it with `tracer run -- COMMAND`");
    }
    if let Some(tid) = tids.missing()? {
        bail!("thread {tid} has exited, or belongs to none of the selected processes");
    }
    Ok(())
}

/// Runs a task iterator until a pass selects no new task, at most `MAX_SCANS` times.
pub fn scan_until_stable(probes: &mut Probes, program: &str) -> Result<()> {
    let mut seeded = probes.status()?.seeded;
    for _ in 0..MAX_SCANS {
        probes.run_over_tasks(program).context("cannot scan the running tasks")?;
        if std::mem::replace(&mut seeded, probes.status()?.seeded) == seeded {
            break;
        }
    }
    Ok(())
}

/// Ids that the kernel ticks off as it finds their tasks.
struct Wanted(HashMap<MapData, u32, u8>);

impl Wanted {
    fn new(probes: &mut Probes, map: &str, ids: &BTreeSet<u32>) -> Result<Self> {
        let mut map: HashMap<_, _, _> = probes.map(map)?;
        ids.iter().try_for_each(|id| map.insert(id, 0, 0))?;
        Ok(Self(map))
    }

    fn missing(&self) -> Result<Option<u32>> {
        let entries = self.0.iter().collect::<Result<Vec<_>, _>>()?;
        Ok(entries.into_iter().filter(|(_, found)| *found == 0).map(|(id, _)| id).min())
    }
}
