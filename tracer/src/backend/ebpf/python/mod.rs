//! The user-space half of the Python collectors. Its parts run on the threads of [`super::stacks`].

mod attacher;
mod calibrate;
mod functions;
mod interleave;

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData};
use tracer_ebpf::python::{FunctionTotals, GilKey};
use tracer_ebpf::status::Status;

pub use self::attacher::Attacher;
pub use self::functions::Functions;
pub use self::interleave::{Role, interleave};
use super::clock::Clock;
use super::maps::Plain;
use super::probes::Probes;
use super::reader::{Detail, Opened, Reader};
use super::setup::{Hook, Program, Setup};
use crate::model::input::Snapshot;
use crate::model::plan::{Needs, Plan};
use crate::model::units::brief;

/// Beyond this many processes, what is known of those that have ended is dropped.
pub const REMEMBERED_PROCESSES: usize = 4096;
const MAX_INTERPRETERS: u32 = 256;
const MAX_PROBES: u32 = 32 * MAX_INTERPRETERS;
const RUNNING_CALLS_NOTE: &str = "Python calls that began before the attach, such as a main loop, \
                                  have no row; -c cpu shows their time";

/// Adds what Python's frames, calls and interpreter lock need.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    let needs = &plan.needs;
    if needs.takes_stacks() {
        let sizes =
            [("INTERPRETERS", MAX_INTERPRETERS), ("PYTHON_PLACES", 4096), ("FUNCTIONS", 1 << 18)];
        setup.map_sizes.extend(sizes);
    }
    if needs.gil {
        setup.config.gil = 1;
        setup.map_sizes.insert("GIL_WAITS", 1 << 18);
        setup.hooks.extend([Hook::SysEnter, Hook::SysExit]);
    }
    if !needs.traces_python_calls() {
        return;
    }
    setup.config.python_exact = 1;
    setup.config.python_flow = needs.python_flow.into();
    setup.map_sizes.extend([
        ("PYTHON_PROBES", MAX_PROBES),
        ("SHADOWS", 1 << 15),
        ("SHADOW_CALLS", 1 << 19),
    ]);
    setup.follow_states();
    // It is at a system call that a process is seen to have loaded an interpreter.
    setup.hooks.insert(Hook::SysEnter);
    setup.programs.insert(Program::Scan("finish_python"));
    if needs.scripted {
        let sizes =
            [("SCRIPT_QUEUES", 1 << 15), ("SCRIPT_NAMES", 1 << 17), ("SCRIPT_LINES", 1 << 17)];
        setup.map_sizes.extend(sizes);
    } else {
        setup.programs.insert(Program::Uprobe(attacher::PROGRAM));
    }
}

/// Says what exact tracing has cost and missed. The counts themselves come with the stacks, whose
/// threads know the functions' names.
struct Notes {
    misses_running_calls: bool,
}

/// Opens the reader that adds the notes on exact tracing.
pub fn open(_: &mut Probes, plan: &Plan, _: Clock) -> Opened {
    let misses_running_calls = plan.needs.python_calls && plan.targets.may_run_already();
    Ok(plan.needs.traces_python_calls().then(|| Box::new(Notes { misses_running_calls }) as _))
}

impl Reader for Notes {
    fn fill(&mut self, snapshot: &mut Snapshot, status: &Status, _: Detail) -> Result<()> {
        snapshot.quality.notes.extend(cost_note(status));
        if self.misses_running_calls {
            snapshot.quality.note(RUNNING_CALLS_NOTE);
        }
        Ok(())
    }
}

/// The kernel's counts, by function id.
#[derive(Default)]
pub struct Counts {
    pub functions: Vec<(u64, FunctionTotals)>,
    pub gil: Vec<(GilKey, u64)>,
}

pub struct Counters {
    needs: Needs,
    active: Array<MapData, u64>,
    functions: HashMap<MapData, u64, Plain<FunctionTotals>>,
    gil: HashMap<MapData, Plain<GilKey>, u64>,
}

impl Counters {
    /// Takes the maps of Python's function totals and GIL waits from `probes`.
    pub fn new(probes: &mut Probes, needs: &Needs) -> Result<Self> {
        Ok(Self {
            needs: needs.clone(),
            active: probes.take_map("PYTHON_ACTIVE")?,
            functions: probes.take_map("FUNCTIONS")?,
            gil: probes.take_map("GIL_WAITS")?,
        })
    }

    /// Sets the flag that lets the probes in interpreters count.
    pub fn begin(&mut self) -> Result<()> {
        Ok(self.active.set(0, 1, 0)?)
    }

    /// Counts the calls in progress. Probes go one by one, so they are all silenced first.
    pub fn end(&mut self, probes: &mut Probes) -> Result<()> {
        self.active.set(0, 0, 0)?;
        if self.needs.traces_python_calls() {
            probes.run_over_tasks("finish_python")
        } else {
            Ok(())
        }
    }

    /// Reads the cumulative totals of functions and GIL waits, without resetting them.
    pub fn read(&self) -> Result<Counts> {
        let functions = self.functions.iter().take_while(|_| self.needs.python_calls);
        let functions = functions.map(|entry| entry.map(|(id, Plain(totals))| (id, totals)));
        let gil = self.gil.iter().map(|entry| entry.map(|(Plain(key), waited)| (key, waited)));
        Ok(Counts {
            functions: functions.collect::<Result<_, _>>()?,
            gil: gil.collect::<Result<_, _>>()?,
        })
    }
}

fn cost_note(status: &Status) -> Option<String> {
    let Status { python_probes, python_cost_ns, .. } = *status;
    (python_probes > 0).then(|| {
        let all = brief(python_cost_ns);
        let each = brief(python_cost_ns / python_probes);
        format!(
            "exact Python tracing cost the target {all}: {python_probes} probes at {each} each. \
             That measured cost has been taken out of the times"
        )
    })
}
