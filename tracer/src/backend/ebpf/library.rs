//! What D scripts borrow from the backend: the unwinder, and the probes of the runtimes.
//!
//! A script's program has the routines that it calls appended to it. They use the maps of the
//! object that is loaded here, which the usual threads of [`Stacks`] serve.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use aya_obj::generated::bpf_insn;
use tracer_ebpf::group::TARGETS;

use super::clock::Clock;
use super::groups::Registry;
use super::probes::{OBJECT, Probes};
use super::reader::Context;
use super::setup::{SetUp, Setup};
use super::stacks::Stacks;
use super::{host, loading, targets};
use crate::backend::{QUEUED_INPUTS, Sink};
use crate::model::input::Input;
use crate::model::plan::Plan;
use crate::model::profile::{Frame, Stack, StackValue};
use crate::model::quality::Quality;

/// By name, each with all that it calls.
pub type Routines = HashMap<String, Vec<bpf_insn>>;

/// The loaded object: its maps exist, and nothing is attached yet.
pub struct Loaded {
    plan: Plan,
    setup: Setup,
    probes: Probes,
    pub routines: Routines,
}

pub struct Library {
    probes: Probes,
    stacks: Stacks,
    slices: Receiver<Result<Input>>,
    frames: Vec<Frame>,
    known: Vec<Stack>,
    /// That of the threads, so far.
    quality: Quality,
}

impl Loaded {
    /// Loads the programs and maps for `plan`, and links the routines that scripts call.
    pub fn new(plan: Plan, set_up: SetUp) -> Result<Self> {
        targets::check(&plan.targets)?;
        let (mut probes, setup) = loading::create(&plan, set_up).map_err(host::explain)?;
        probes.load(setup.program_names()).map_err(host::explain)?;
        let routines = routines(&probes)?;
        Ok(Self { plan, setup, probes, routines })
    }

    /// Starts the threads that handle stacks, attaches the hooks and finds the running targets.
    /// `runtime_program` is what the probes in interpreters are to run.
    pub fn start(self, runtime_program: Option<OwnedFd>) -> Result<Library> {
        let Self { plan, setup, mut probes, .. } = self;
        let (sink, slices): (Sink, _) = mpsc::sync_channel(QUEUED_INPUTS);
        probes.script_program = runtime_program;
        let registry = &Registry::new(&probes)?;
        let mut context = Context {
            probes: &mut probes,
            plan: &plan,
            clock: Clock::new(),
            sink: &sink,
            registry,
        };
        let mut stacks = Stacks::new(&mut context, &setup)?;
        stacks.follow(&mut probes, &[(TARGETS, &plan.needs)].into())?;
        probes.attach(&setup.hooks)?;
        if plan.targets.may_run_already() {
            targets::seed(&plan.targets, &mut probes)?;
        }
        stacks.prepare(&setup);
        stacks.is_ready(&mut probes, Duration::MAX)?;
        stacks.begin(&mut probes)?;
        let quality = Quality::default();
        Ok(Library { probes, stacks, slices, frames: Vec::new(), known: Vec::new(), quality })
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
        let stack = self.ask(id.checked_sub(1))?.and_then(|number| self.known.get(number as usize));
        Ok(stack
            .iter()
            .flat_map(|stack| stack.frames.iter().rev())
            .map(|frame| &self.frames[*frame as usize])
            .collect())
    }

    /// Returns the counts of all that has been lost so far, and the notes.
    pub fn quality(&mut self) -> Result<Quality> {
        self.ask(None)?;
        let mut quality = self.probes.losses(&self.probes.status()?);
        quality.merge(&self.quality);
        Ok(quality)
    }

    /// Returns the number of the stack with this id, if it is known.
    fn ask(&mut self, id: Option<u64>) -> Result<Option<u32>> {
        self.stacks.describe(id.map(|id| [0, id]))?;
        let Input::Slice(mut slice) = self.slices.recv().context("the unwinder has ended")?? else {
            bail!("the unwinder has given no stacks");
        };
        self.frames.append(&mut slice.names.frames);
        self.known.append(&mut slice.names.stacks);
        self.quality.notes.clear();
        self.quality.merge(&slice.quality);
        Ok(slice.tables().rows::<StackValue, 1>().next().map(|(key, _)| key.stack))
    }

    /// Detaches everything, and returns once the probes are out of the targets.
    pub fn finish(mut self) -> Result<()> {
        self.probes.detach_all_but(&BTreeSet::new());
        self.stacks.finish()
    }
}
