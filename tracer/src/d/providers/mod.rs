//! The probes: which hook of the kernel each is on, and its arguments, written in D.

mod calls;
mod functions;
mod ifunc;
mod instructions;
mod kernel;
mod markers;
mod operands;
mod processes;
mod relocations;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use globset::{Glob, GlobMatcher};

pub use self::processes::Subjects;
use crate::symbols::Module;

const UNSUPPORTED: &str =
    "fbt lockstat sdt vminfo sysinfo tcp udp ip plockstat mib cpc vfs mach_trap";
/// Each system has its own name for the kernel.
const KERNEL_MODULES: &str = "vmlinux genunix unix kernel mach_kernel freebsd";
/// The most probes that one site in a process can have.
const MAX_PROBES: u32 = 50_000;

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
    Python,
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
    pub number: &'static str,
    /// Whether a firing of the hook is one of the site.
    pub condition: String,
    /// The task that the probe is of, if that is not the one that runs.
    pub task: Option<&'static str>,
    pub arguments: Vec<String>,
    pub errno: &'static str,
}

#[derive(Clone, Default)]
pub struct Probe {
    pub module: String,
    pub function: String,
    /// It only stands in for another, as a 32-bit call does.
    pub is_alias: bool,
    pub places: Vec<Place>,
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

pub struct Description {
    parts: [String; 4],
    matchers: [GlobMatcher; 4],
}

/// The sites that there are. Those of timers and processes are added as scripts name them.
pub struct Catalog {
    pub sites: Vec<Site>,
    pub warnings: BTreeSet<String>,
    subjects: Subjects,
    /// By Linux's name for a call, the name under which it fires in this script.
    spellings: calls::Spellings,
    files: HashMap<u32, Vec<Arc<Module>>>,
}

impl Site {
    fn new(provider: &str, name: &str, hook: Hook, arguments: &[&str]) -> Self {
        Self {
            provider: provider.into(),
            name: name.into(),
            hook,
            first_id: 1,
            probes: vec![Probe::default()],
            number: "0",
            condition: "1".into(),
            task: None,
            arguments: arguments.iter().map(|argument| (*argument).into()).collect(),
            errno: "0",
        }
    }

    fn when(self, condition: impl Into<String>) -> Self {
        Self { condition: condition.into(), ..self }
    }

    /// Tells whether the site has exactly this provider and this probe name.
    pub fn is(&self, provider: &str, name: &str) -> bool {
        self.provider == provider && self.name == name
    }
}

impl Probe {
    /// Returns the probe's module for `Part::Module`, and its function for any other part.
    pub fn text(&self, part: Part) -> &str {
        if part == Part::Module { &self.module } else { &self.function }
    }
}

impl Description {
    /// Parses `provider:module:function:name`, in which each part is a glob and leading parts may
    /// be left out. `last` is the part that the text ends with, and so what one without a colon
    /// names.
    pub fn parse(text: &str, last: Part) -> Result<Self, String> {
        let given: Vec<_> = text.split(':').collect();
        let first = (last as usize + 1)
            .checked_sub(given.len())
            .ok_or("this has too many parts; a probe is provider:module:function:name")?;
        let parts = [0, 1, 2, 3].map(|part: usize| {
            part.checked_sub(first).and_then(|index| given.get(index)).copied().unwrap_or_default()
        });
        let matchers = parts.map(|pattern| {
            Glob::new(if pattern.is_empty() { "*" } else { pattern })
                .map(|glob| glob.compile_matcher())
        });
        let [Ok(provider), Ok(module), Ok(function), Ok(name)] = matchers else {
            return Err("this pattern cannot be read".into());
        };
        Ok(Self { parts: parts.map(String::from), matchers: [provider, module, function, name] })
    }

    fn text(&self, part: Part) -> &str {
        &self.parts[part as usize]
    }

    fn matches(&self, part: Part, text: &str) -> bool {
        self.text(part).is_empty() || self.matchers[part as usize].is_match(text)
    }

    fn names(&self, site: &Site) -> bool {
        // `io::start` has the provider where the module belongs.
        let mut modules = KERNEL_MODULES.split(' ').chain([&*site.provider]);
        let is_in_kernel = self.matches(Part::Module, "")
            || modules.any(|module| module == self.text(Part::Module));
        is_in_kernel
            && self.matches(Part::Provider, &site.provider)
            && self.matches(Part::Name, &site.name)
    }
}

impl Catalog {
    /// Creates a catalog with the kernel's fixed sites. `descriptions` are all that the script has.
    pub fn new(subjects: Subjects, descriptions: &[Description]) -> Self {
        let spellings = calls::native_spellings(descriptions);
        let mut catalog = Self {
            sites: Vec::new(),
            warnings: BTreeSet::new(),
            subjects,
            spellings,
            files: HashMap::new(),
        };
        kernel::sites().into_iter().for_each(|site| _ = catalog.add(site));
        catalog
    }

    /// Adds a site unless it is there already, and returns its index.
    fn add(&mut self, site: Site) -> usize {
        let is_same =
            |known: &Site| known.is(&site.provider, &site.name) && known.hook == site.hook;
        self.sites.iter().position(is_same).unwrap_or_else(|| {
            let room = |site: &Site| {
                if matches!(site.hook, Hook::Uprobes { .. }) {
                    MAX_PROBES
                } else {
                    site.probes.len() as u32
                }
            };
            let first_id =
                self.sites.last().map_or(1, |last| last.first_id.saturating_add(room(last)));
            self.sites.push(Site { first_id, ..site });
            self.sites.len() - 1
        })
    }

    /// Finds the probes that a description matches, and adds sites for them as needed. `pids` are
    /// those that the clause's predicate names. Returns `None` for a call that only another system
    /// has, or that the script has under Linux's name too.
    pub fn find(
        &mut self,
        description: &Description,
        pids: &[u32],
    ) -> Result<Option<Found>, String> {
        let provider = description.text(Part::Provider);
        let family = provider
            .trim_end_matches(|character: char| character.is_ascii_digit() || character == '*');
        if UNSUPPORTED.split(' ').any(|unsupported| unsupported == family) {
            return Err(format!(
                "the provider {family} is not supported; there are dtrace, profile, syscall, proc, sched, io, rawtp, pid and USDT"
            ));
        }
        if family == "pid" {
            return self.find_functions(description).map(Some);
        }
        let more = kernel::timer(description.text(Part::Name))
            .into_iter()
            .chain(kernel::tracepoints(description));
        more.chain(kernel::python(description, family)).for_each(|site| _ = self.add(site));

        let mut found = Found::new();
        let mut is_of_calls = false;
        for (index, site) in self
            .sites
            .iter()
            .enumerate()
            .filter(|(_, site)| !matches!(site.hook, Hook::Uprobes { .. }))
        {
            // Python's sites are named as their descriptions are, and no other glob reaches them.
            let is_named = match site.hook {
                Hook::Python => {
                    site.provider == provider.trim_end_matches('*')
                        && description.matches(Part::Name, &site.name)
                }
                _ => description.names(site),
            };
            if is_named {
                is_of_calls |= site.provider == "syscall";
                // Another system's function, as in `proc::proc_exit:exit`, is not where Linux has
                // the probe.
                let is_anywhere = ["proc", "sched", "io"].contains(&provider)
                    && !description.text(Part::Name).is_empty();
                found.insert(
                    index,
                    numbers(site, |function| {
                        is_anywhere
                            || site.hook == Hook::Python
                            || description.matches(Part::Function, function)
                    }),
                );
            }
        }
        let is_foreign =
            is_of_calls && self.add_foreign_call(description.text(Part::Function), &mut found);
        found.retain(|_, probes| !probes.is_empty());
        if found.is_empty()
            && !family.is_empty()
            && !self.sites.iter().any(|site| site.provider == provider && site.is_the_kernels())
        {
            found = self.find_markers(description, pids)?;
        }
        Ok(Some(found).filter(|found| !found.is_empty() || !is_foreign))
    }
}

impl Site {
    /// Tells whether the site is in the kernel, in which case no process can have its provider.
    fn is_the_kernels(&self) -> bool {
        !matches!(self.hook, Hook::Uprobes { .. } | Hook::Python)
    }
}

fn numbers(site: &Site, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<u32> {
    let exists = |probe: &Probe| !probe.is_alias || !probe.function.is_empty();
    (0..)
        .zip(&site.probes)
        .filter(|(_, probe)| exists(probe) && is_wanted(&probe.function))
        .map(|(number, _)| number)
        .collect()
}
