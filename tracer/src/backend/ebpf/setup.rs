//! What the kernel programs are loaded with. Each collector and runtime adds what it needs.

use std::collections::{BTreeMap, BTreeSet};

use tracer_ebpf::config::{self, Config};
use tracer_ebpf::group::COUNTER_SLOTS;
use tracer_ebpf::stack::space;
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::counters::Decode;
use super::events::Event;
use super::hook::{Hook, Program};
use super::probes::has_socket_hooks;
use super::reader::OpenReader;
use super::stacks::managed::Recognise;
use super::stacks::runtime::OpenRuntime;
use super::switches::{Switch, Switches};
use super::sys::cpus;
use crate::model::plan::Needs;
use crate::model::profile::ProfileKind;

/// Adds what the collectors that `Needs` names ask of this backend. It only describes that: it is
/// also called to learn which switches a group wants, and again whenever the groups change.
pub type SetUp = fn(&Needs, &mut Setup);

const STACKS: &str = "STACKS";

pub struct Setup {
    /// The verifier removes the code of whatever this and the switches leave off.
    pub config: Config,
    /// The bytes of a module's own settings, by their names.
    pub settings: BTreeMap<&'static str, Vec<u8>>,
    /// The settings that are to hold an offset, each with the path of its member in the kernel's
    /// BTF.
    pub members: BTreeMap<&'static str, &'static str>,
    pub switches: Switches,
    /// A map that is not listed has the size that the object gives it, which is mostly one entry.
    pub map_sizes: BTreeMap<&'static str, u32>,
    /// These are emptied when no stacks are taken any more.
    pub stack_maps: BTreeSet<&'static str>,
    /// The whole machine pays for a hook, so only these are attached.
    pub hooks: BTreeSet<Hook>,
    pub programs: BTreeSet<Program>,
    /// By the name of its program.
    pub events: BTreeMap<&'static str, Event>,
    /// By any name, so that several collectors can ask for one.
    pub readers: BTreeMap<&'static str, OpenReader>,
    /// In the order of their numbers, each with the setting that has that.
    pub runtimes: Vec<(&'static str, OpenRuntime)>,
    /// Of the runtimes that have managed frames, by language.
    pub recognisers: BTreeMap<&'static str, Recognise>,
    /// The program that takes the stacks of the targets that already run.
    pub stack_scan: &'static str,
    /// Some listener has work in progress to count before each slice.
    pub flushes_threads: bool,
    /// The tasks that runtimes have parked are looked at now and then.
    pub looks_at_tasks: bool,
    /// Some metrics are complete only once a slice has been through the threads of the stacks.
    pub counts_with_stacks: bool,
    pub uses_recorder: bool,
    /// The recorder counts system calls and interrupts, at a cost to the whole machine.
    pub counts_events: bool,
    pub targets_may_run_already: bool,
}

impl Setup {
    /// Gathers what all of these needs take.
    pub fn new<'a>(
        set_up: SetUp,
        all: impl IntoIterator<Item = &'a Needs>,
        targets_may_run_already: bool,
    ) -> Self {
        let mut setup = Self {
            config: Config::new_zeroed(),
            settings: BTreeMap::new(),
            members: BTreeMap::new(),
            switches: Switches::default(),
            map_sizes: BTreeMap::new(),
            stack_maps: BTreeSet::new(),
            hooks: BTreeSet::new(),
            programs: BTreeSet::new(),
            events: BTreeMap::new(),
            readers: BTreeMap::new(),
            runtimes: Vec::new(),
            recognisers: BTreeMap::new(),
            stack_scan: "scan_stacks",
            flushes_threads: false,
            looks_at_tasks: false,
            counts_with_stacks: false,
            uses_recorder: false,
            counts_events: false,
            targets_may_run_already,
        };
        for needs in all {
            if needs.scripted {
                setup.config.scripted = 1;
                setup.take_stacks(STACKS);
            }
            setup.config.max_frames = needs.options.frames;
            setup.config.split_threads = needs.options.threads.into();
            set_up(needs, &mut setup);
        }
        setup
    }

    /// Gives a value to one of the kernel's `settings!`.
    pub fn set(&mut self, name: &'static str, value: impl IntoBytes + Immutable) {
        self.settings.insert(name, value.as_bytes().into());
    }

    /// Has the kernel's `Member` of this name hold the offset of `path`, such as `task_struct.pid`.
    pub fn find_member(&mut self, name: &'static str, path: &'static str) {
        self.members.insert(name, path);
    }

    /// Turns on the kernel's switch of this name.
    pub fn switch_on(&mut self, name: &'static str) -> &mut Switch {
        self.switches.0.entry(name).or_default()
    }

    /// Turns on a switch that has counters, and makes room for `entries` of those.
    pub fn count(&mut self, name: &'static str, entries: u32, decode: Decode) {
        self.switch_on(name).decode = Some(decode);
        let size = self.map_sizes.entry("COUNTERS").or_default();
        *size = entries.max(*size);
        self.map_sizes.insert("SLOTTED_COUNTERS", cpus() * COUNTER_SLOTS);
    }

    /// Turns on a switch that unwinds stacks or reads mappings, in a scratch space of its own. Only one
    /// program may use that, as another could preempt it.
    pub fn take_stacks(&mut self, name: &'static str) {
        self.switch_on(name).has_scratch_space = true;
        self.switch_on(STACKS).has_scratch_space = true;
    }

    /// Turns on a switch whose stacks are counted as a profile of this kind.
    pub fn add_profile(&mut self, name: &'static str, kind: ProfileKind) {
        self.take_stacks(name);
        self.switch_on(name).profile = Some(kind);
    }

    /// Returns whether any switch takes stacks.
    pub fn takes_stacks(&self) -> bool {
        self.switches.0.contains_key(STACKS)
    }

    /// Has user space told of a process's new code at its next system call.
    pub fn watch_code(&mut self) {
        self.take_stacks("WATCHES_CODE");
        self.hooks.insert(Hook::SysEnter);
    }

    /// Adds a runtime, which gets its number in the setting of this name.
    pub fn add_runtime(&mut self, setting: &'static str, open: OpenRuntime) {
        if self.runtimes.iter().all(|(known, _)| *known != setting) {
            self.runtimes.push((setting, open));
            self.set(setting, self.runtimes.len() as u32);
        }
    }

    /// Sizes maps whose entries mean something only while stacks are being taken.
    pub fn size_stack_maps(&mut self, sizes: impl IntoIterator<Item = (&'static str, u32)>) {
        for (name, entries) in sizes {
            self.map_sizes.insert(name, entries);
            self.stack_maps.insert(name);
        }
    }

    /// Gives each switch its number and its scratch space, in the settings.
    pub fn number_switches(&mut self) {
        let switches = self.switches.clone();
        assert!(switches.0.len() < u64::BITS as usize, "a group has a bit for each switch");
        let is_scripted = self.config.scripted != 0;
        let mut last_space = if is_scripted { space::LAST_OF_SCRIPT } else { space::SCAN };
        self.map_sizes.insert("SCRIPT_THREADS", u32::from(last_space) + 1);
        for (number, name, switch) in switches.numbered() {
            last_space += u16::from(switch.has_scratch_space);
            self.set(name, config::Switch { number, space: last_space });
        }
        self.size_stack_maps([("STACK_SCRATCH", u32::from(last_space) + 1)]);
    }

    /// Returns the names of all programs that it has.
    pub fn program_names(&self) -> impl Iterator<Item = &'static str> {
        let others =
            self.programs.iter().map(|(Program::Scan(name) | Program::Uprobe(name))| *name);
        self.hooks.iter().map(|hook| hook.name()).chain(others).chain(self.events.keys().copied())
    }

    /// Has the programs see which system calls move bytes on IP sockets, and how many.
    pub fn watch_transfers(&mut self) {
        self.hooks.extend([Hook::SysEnter, Hook::SysExit]);
        if has_socket_hooks() {
            self.set("SOCKETS_REPORT_USE", 1u8);
            self.hooks.extend(Hook::ON_SOCKETS);
        }
    }

    /// Has the programs see each context switch. A thread then ends at its last one.
    pub fn watch_switches(&mut self) {
        self.config.watches_switches = 1;
        self.hooks.insert(Hook::SchedSwitch);
    }

    /// Has the programs keep each thread's time on a CPU.
    pub fn follow_states(&mut self) {
        self.watch_switches();
        self.config.follows_states = 1;
    }

    /// Has the programs also tell a thread's time waiting for a CPU from its time blocked.
    pub fn time_waits(&mut self) {
        self.follow_states();
        self.hooks.extend([Hook::SchedWakeup, Hook::SchedWakeupNew]);
    }
}
