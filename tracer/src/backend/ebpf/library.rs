//! What D scripts borrow from the backend: the unwinder, and the probes in Python.
//!
//! A script's program has the routines that it calls appended to it. They use the maps of the
//! object that is loaded here, which the usual threads of [`Stacks`] serve.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result, bail};
use aya_obj::generated::bpf_insn;

use super::clock::Clock;
use super::probes::{OBJECT, Probes};
use super::stacks::Stacks;
use super::{features, host, targets};
use crate::backend::{QUEUED_INPUTS, Sink};
use crate::model::input::{Input, Snapshot};
use crate::model::plan::Plan;
use crate::model::profile::{Frame, Stack};
use crate::model::quality::Quality;

/// By name, each with all that it calls.
pub type Routines = HashMap<String, Vec<bpf_insn>>;

/// The loaded object: its maps exist, and nothing is attached yet.
pub struct Loaded {
    plan: Plan,
    probes: Probes,
    pub routines: Routines,
}

pub struct Library {
    probes: Probes,
    stacks: Stacks,
    snapshots: Receiver<Result<Input>>,
    frames: Vec<Frame>,
    known: Vec<Stack>,
}

impl Loaded {
    /// Loads the programs and maps for `plan`, and links the routines that scripts call.
    pub fn new(plan: Plan) -> Result<Self> {
        targets::check(&plan.targets)?;
        let selection = targets::Selection::new(&plan.targets)?;
        let mut probes = features::load(&plan, &selection).map_err(host::explain)?;
        let routines = routines(&probes)?;
        selection.install(&mut probes)?;
        Ok(Self { plan, probes, routines })
    }

    /// Starts the threads that handle stacks, attaches the hooks and finds the running targets.
    /// `python_program` is what the probes in interpreters are to run.
    pub fn start(self, python_program: Option<OwnedFd>) -> Result<Library> {
        let Self { plan, mut probes, .. } = self;
        let (sink, snapshots): (Sink, _) = mpsc::sync_channel(QUEUED_INPUTS);
        probes.script_program = python_program;
        let mut stacks = Stacks::new(&mut probes, &plan, Clock::new(), &sink)?;
        probes.attach_planned()?;
        if plan.targets.may_run_already() {
            targets::seed(&plan.targets, &mut probes)?;
        }
        stacks.prepare(&mut probes, &plan.targets)?;
        stacks.begin(&mut probes, false)?;
        Ok(Library { probes, stacks, snapshots, frames: Vec::new(), known: Vec::new() })
    }
}

/// Links the routines that scripts call. aya links them too, but keeps the result to itself.
fn routines(probes: &Probes) -> Result<Routines> {
    let mut object = aya_obj::Object::parse(OBJECT)?;
    object.programs.retain(|name, _| name.starts_with("script_"));
    let sections = object.functions.keys().map(|(section, _)| *section).collect();
    let maps = std::mem::take(&mut object.maps);
    let descriptors =
        maps.iter().filter_map(|(name, map)| Some((&**name, probes.descriptor_of(name)?, map)));
    object.relocate_maps(descriptors, &sections)?;
    object.relocate_calls(&sections)?;
    let code =
        |program: &aya_obj::Program| object.functions[&program.function_key()].instructions.clone();
    Ok(object.programs.iter().map(|(name, program)| (name.clone(), code(program))).collect())
}

impl Library {
    /// Returns the frames of a stack, the leaf first, by the id that its routine gave.
    pub fn frames(&mut self, id: u64) -> Result<Vec<&Frame>> {
        let values = self.ask(id.checked_sub(1))?.stacks.values;
        let stack = values.first().and_then(|(_, number, _)| self.known.get(*number as usize));
        Ok(stack
            .iter()
            .flat_map(|stack| stack.frames.iter().rev())
            .map(|frame| &self.frames[*frame as usize])
            .collect())
    }

    /// Returns the counts of all that has been lost so far, and the notes.
    pub fn quality(&mut self) -> Result<Quality> {
        let mut quality = self.ask(None)?.quality;
        self.probes.account(&mut quality)?;
        Ok(quality)
    }

    fn ask(&mut self, id: Option<u64>) -> Result<Snapshot> {
        self.stacks.describe(id.map(|id| [0, id]));
        let Input::Snapshot(mut snapshot) =
            self.snapshots.recv().context("the unwinder has ended")??
        else {
            bail!("the unwinder has given no stacks");
        };
        self.frames.append(&mut snapshot.stacks.new_frames);
        self.known.append(&mut snapshot.stacks.new_stacks);
        Ok(*snapshot)
    }

    /// Detaches everything, and returns once the probes are out of the targets.
    pub fn finish(mut self) -> Result<()> {
        self.probes.detach();
        self.stacks.finish()
    }
}
