//! The providers of probes: which hook of the kernel each is on, and its arguments, written in D.

mod description;
mod dtrace;
mod fbt;
mod fsinfo;
mod io;
mod lockstat;
pub mod network;
mod on_demand;
mod pid;
mod plockstat;
mod proc;
mod profile;
mod python;
mod rawtp;
mod sched;
mod syscall;
mod sysinfo;
mod uprobes;
mod usdt;
mod vminfo;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use self::description::Description;
pub use self::uprobes::Subjects;
use crate::symbols::Module;

const UNSUPPORTED: &str = "sdt mib cpc vfs mach_trap";
/// The most probes that one site in a process can have.
const MAX_PROBES: u32 = 50_000;

/// Returns every provider, for a script with these clauses. Sites on one hook fire in this
/// order.
fn providers(clauses: &[Wording]) -> Vec<Box<dyn Provider>> {
    vec![
        Box::new(dtrace::Dtrace),
        Box::new(profile::Profile),
        Box::new(syscall::Syscall::new(clauses)),
        Box::new(proc::Proc),
        Box::new(sched::Sched),
        Box::new(io::Io),
        Box::new(sysinfo::PROVIDER),
        Box::new(vminfo::PROVIDER),
        Box::new(fsinfo::PROVIDER),
        Box::new(network::ip::PROVIDER),
        Box::new(network::tcp::PROVIDER),
        Box::new(network::udp::PROVIDER),
        Box::new(lockstat::PROVIDER),
        Box::new(plockstat::PROVIDER),
        Box::new(fbt::Fbt),
        Box::new(rawtp::RawTracepoints),
        Box::new(pid::Pid),
        Box::new(python::Python),
        Box::new(usdt::Usdt),
    ]
}

trait Provider {
    /// Returns the declarations in D that its sites are written with.
    fn prelude(&self) -> &'static str {
        ""
    }

    /// Returns the sites in the kernel that every script has.
    fn sites(&self) -> Vec<Site> {
        Vec::new()
    }

    /// Returns the sites in the kernel that exist only once a description has named them.
    fn sites_for(&self, _: &Description) -> Option<Vec<Site>> {
        None
    }

    /// Adds the probes that matching the names of the kernel's sites has not found.
    fn find(&mut self, _: &mut Catalog, _: &mut Search<'_>) -> Result<(), String> {
        Ok(())
    }
}

/// Returns the declarations of all providers, in D.
pub fn prelude() -> String {
    providers(&[]).iter().map(|provider| provider.prelude()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Provider,
    Module,
    Function,
    Name,
}

/// Where a program is attached. Each hook has one program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    Begin,
    End,
    Error,
    Tracepoint(&'static str),
    /// By its id in the kernel's BTF.
    KernelFunction {
        id: u32,
        is_return: bool,
    },
    /// Any number of them, which a cookie tells apart.
    KernelFunctions {
        is_return: bool,
    },
    Timer {
        period_ns: u64,
        is_on_all_cpus: bool,
    },
    /// The sites of a process's functions share a program, as one instruction can be an entry and
    /// a return. `marker` tells those of its static probes apart.
    Uprobes {
        pid: u32,
        marker: Option<usize>,
    },
    Runtime(&'static Runtime),
}

/// A language runtime whose probes a collector places. One hit queues any number of events, and
/// each is a firing. The members after the collector's name are names of kernel routines.
#[derive(Debug, PartialEq)]
pub struct Runtime {
    pub collector: &'static str,
    /// Gives 0 if the hit has queued nothing.
    pub queue_events: &'static str,
    /// These take the number of an event. They are `__next_event` and `__event_line` in D.
    pub take_event: &'static str,
    pub event_line: &'static str,
}

impl Hook {
    /// Tells whether the hook is in a process's code, where its program can be preempted.
    pub fn is_in_process(self) -> bool {
        matches!(self, Self::Uprobes { .. } | Self::Runtime(_))
    }

    /// Tells whether a description needs its provider to match a site of this hook. It depends on the
    /// process, and a function of the kernel can have two sites.
    fn is_chosen_by_provider(self) -> bool {
        self.is_in_process()
            || matches!(self, Self::KernelFunction { .. } | Self::KernelFunctions { .. })
    }

    /// Tells whether the hook fires for what happens on any CPU, and not at a time of the script's own.
    pub fn is_anywhere(self) -> bool {
        !matches!(
            self,
            Self::Begin | Self::End | Self::Error | Self::Timer { is_on_all_cpus: false, .. }
        )
    }

    /// Returns the language runtime that the hook is in, if any.
    pub fn runtime(self) -> Option<&'static Runtime> {
        if let Self::Runtime(runtime) = self { Some(runtime) } else { None }
    }
}

/// Probes that differ at most in their module and function.
#[derive(Clone)]
pub struct Site {
    pub provider: String,
    pub name: String,
    pub hook: Hook,
    pub first_id: u32,
    /// By number.
    pub probes: Vec<Probe>,
    /// D for the number of the probe that has fired. A number beyond the probes stands for none.
    pub number: String,
    /// Whether a firing of the hook is one of the site.
    pub condition: String,
    /// The task that the probe is of, if that is not the one that runs.
    pub task: Option<&'static str>,
    pub arguments: Vec<String>,
    pub errno: &'static str,
    /// If one run of the hook can be many firings, D for the item of the next, or 0 after the last.
    pub next_item: Option<&'static str>,
    /// The process to which its provider's name confines a runtime's site.
    pub pid: Option<u32>,
    /// The clauses, in D, that keep what its condition and its arguments read.
    pub support: &'static str,
    /// It fires before the other sites of its hook, whose clauses would change what it needs.
    pub fires_first: bool,
    /// A pattern has matched it among others, so the script goes on if the kernel refuses it.
    pub may_be_refused: bool,
    /// Other systems have it in functions of their own, which scripts name: `proc::proc_exit:exit`.
    is_portable: bool,
}

#[derive(Clone, Default)]
pub struct Probe {
    pub module: String,
    pub function: String,
    /// It only stands in for another, as a 32-bit call does.
    pub is_alias: bool,
    pub places: Vec<Place>,
    /// That of its function, for [`Hook::KernelFunctions`].
    pub address: u64,
}

/// An instruction in a file.
#[derive(Clone)]
pub struct Place {
    pub file: Arc<Module>,
    pub offset: u64,
    pub semaphore: u64,
    /// The cookies of the probes on one instruction are ORed.
    pub cookie: u64,
}

/// The numbers of probes, by the index of their site.
pub type Found = BTreeMap<usize, BTreeSet<u32>>;

/// A clause's descriptions, and the names and strings in its predicate and its body. A call with one
/// name for its argument is a word too, such as `copyinstr(arg1)`.
pub struct Wording {
    pub descriptions: Vec<Description>,
    pub words: HashSet<String>,
}

/// The search for the probes of one description.
struct Search<'a> {
    description: &'a Description,
    /// Those that the clause's predicate names.
    pids: &'a [u32],
    found: Found,
    /// The description is valid even if it has no probes here.
    may_find_nothing: bool,
}

/// The sites that there are. Those of timers and processes are added as scripts name them.
#[derive(Default)]
pub struct Catalog {
    pub sites: Vec<Site>,
    pub warnings: BTreeSet<String>,
    providers: Vec<Box<dyn Provider>>,
    subjects: Subjects,
    files: HashMap<u32, Vec<Arc<Module>>>,
}

impl Search<'_> {
    fn add(&mut self, site: usize, numbers: BTreeSet<u32>) {
        if !numbers.is_empty() {
            self.found.entry(site).or_default().extend(numbers);
        }
    }
}

impl Site {
    fn new(provider: &str, name: &str, hook: Hook, arguments: &[&str]) -> Self {
        Self {
            provider: provider.into(),
            name: name.into(),
            hook,
            first_id: 1,
            probes: vec![Probe::default()],
            number: "0".into(),
            condition: "1".into(),
            task: None,
            arguments: arguments.iter().map(|argument| (*argument).into()).collect(),
            errno: "0",
            next_item: None,
            pid: None,
            support: "",
            fires_first: false,
            may_be_refused: false,
            is_portable: false,
        }
    }

    fn portable(provider: &str, name: &str, tracepoint: &'static str, arguments: &[&str]) -> Self {
        let site = Self::new(provider, name, Hook::Tracepoint(tracepoint), arguments);
        Self { is_portable: true, ..site }
    }

    fn of_task(self, task: &'static str) -> Self {
        Self { task: Some(task), ..self }
    }

    fn first(self) -> Self {
        Self { fires_first: true, ..self }
    }

    fn when(self, condition: impl Into<String>) -> Self {
        Self { condition: condition.into(), ..self }
    }

    /// Tells whether the site has exactly this provider and this probe name.
    pub fn is(&self, provider: &str, name: &str) -> bool {
        self.provider == provider && self.name == name
    }

    /// Returns the numbers of the probes whose functions are wanted.
    fn numbers(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<u32> {
        let exists = |probe: &Probe| !probe.is_alias || !probe.function.is_empty();
        let all = (0..).zip(&self.probes).filter(|(_, probe)| exists(probe));
        all.filter_map(|(number, probe)| is_wanted(&probe.function).then_some(number)).collect()
    }
}

impl Probe {
    /// Returns the probe's module for `Part::Module`, and its function for any other part.
    pub fn text(&self, part: Part) -> &str {
        if part == Part::Module { &self.module } else { &self.function }
    }
}

impl Catalog {
    /// Creates a catalog with the kernel's fixed sites. `clauses` are all that the script has.
    pub fn new(subjects: Subjects, clauses: &[Wording]) -> Self {
        let providers = providers(clauses);
        let mut catalog = Self { subjects, ..Self::default() };
        for site in providers.iter().flat_map(|provider| provider.sites()) {
            catalog.add(site);
        }
        Self { providers, ..catalog }
    }

    /// Adds a site unless it is there already, and returns its index.
    fn add(&mut self, site: Site) -> usize {
        let is_same =
            |known: &Site| known.is(&site.provider, &site.name) && known.hook == site.hook;
        self.sites.iter().position(is_same).unwrap_or_else(|| {
            let room = |site: &Site| match site.hook {
                Hook::Uprobes { .. } => MAX_PROBES,
                _ => site.probes.len() as u32,
            };
            let first_id =
                self.sites.last().map_or(1, |last| last.first_id.saturating_add(room(last)));
            self.sites.push(Site { first_id, ..site });
            self.sites.len() - 1
        })
    }

    /// Finds the probes that a description matches, and adds sites for them as needed. `pids` are
    /// those that the clause's predicate names. Returns `None` if it has none and is valid all the
    /// same, as for a call that only another system has.
    pub fn find(
        &mut self,
        description: &Description,
        pids: &[u32],
    ) -> Result<Option<Found>, String> {
        let family = description.family();
        if UNSUPPORTED.split(' ').any(|unsupported| unsupported == family) {
            return Err(format!(
                "the provider {family} is not supported; -l lists the probes that there are"
            ));
        }
        let mut providers = std::mem::take(&mut self.providers);
        for site in
            providers.iter().filter_map(|provider| provider.sites_for(description)).flatten()
        {
            self.add(site);
        }
        let mut search = Search { description, pids, found: Found::new(), may_find_nothing: false };
        for (index, site) in self.sites.iter().enumerate() {
            if !site.hook.is_chosen_by_provider() && description.names(site) {
                let is_anywhere = site.is_portable
                    && site.provider == description.text(Part::Provider)
                    && !description.text(Part::Name).is_empty();
                let is_wanted =
                    |name: &str| is_anywhere || description.matches(Part::Function, name);
                search.add(index, site.numbers(is_wanted));
            }
        }
        let result = providers.iter_mut().try_for_each(|provider| provider.find(self, &mut search));
        self.providers = providers;
        result
            .map(|()| Some(search.found).filter(|all| !all.is_empty() || !search.may_find_nothing))
    }
}
