//! The probes of system calls, and other systems' names for them.

use std::collections::HashMap;

use super::{Catalog, Description, Found, Part, Probe, numbers};
use crate::model::calls::Abi;

/// Probes are numbered by their calls; those of 32-bit tasks from here. The prelude knows it too.
const CALLS_PER_ABI: i64 = 512;

/// Pairs of words: another system's name for a call, and then Linux's.
const OTHER_NAMES: &str = "exec execve exece execve rexit exit_group pread pread64 pwrite pwrite64 getdirentries getdents64 \
                           fork1 fork forkall fork forksys fork pollsys ppoll so_socket socket recv recvfrom send sendto \
                           fstatat newfstatat xstat stat lxstat lstat fxstat fstat gtime time sigaction rt_sigaction \
                           sigprocmask rt_sigprocmask lwp_sigmask rt_sigprocmask fdsync fsync";
/// Calls that are rarely made, each with the one that the C library makes instead.
const SUPERSEDED: [(&str, &str); 5] = [
    ("exit", "exit_group"),
    ("open", "openat"),
    ("fork", "clone"),
    ("stat", "newfstatat"),
    ("lstat", "newfstatat"),
];
const ENDINGS: [&str; 3] = ["_nocancel", "_extended", "64"];
const ONLY_ELSEWHERE: &str = "resolvepath posix_spawn aio_read aio_write lio_listio recvmsg_x sendmsg_x sendfilev kevent kqueue \
                              doorfs portfs lwp_park lwp_create getattrlist";

fn native_names() -> impl Iterator<Item = &'static str> {
    (0..CALLS_PER_ABI).filter_map(|number| Abi::X86_64.syscall_name(number))
}

/// Returns a probe for each system call number: those of x86-64, and then those of i386. The 32-bit
/// calls and the unused numbers are marked as aliases.
pub fn probes() -> Vec<Probe> {
    let probe = |abi: Abi, number| {
        let name = abi.syscall_name(number);
        Probe {
            function: name.unwrap_or_default().into(),
            is_alias: abi == Abi::I386 || name.is_none(),
            ..Probe::default()
        }
    };
    [Abi::X86_64, Abi::I386]
        .into_iter()
        .flat_map(|abi| (0..CALLS_PER_ABI).map(move |number| probe(abi, number)))
        .collect()
}

/// The name under which a call's entry or return fires.
pub type Spellings = HashMap<(&'static str, String), String>;

/// Returns the spellings of the calls that the script names as Linux does.
pub fn native_spellings(descriptions: &[Description]) -> Spellings {
    let is_named = |call, side| {
        descriptions.iter().any(|description| {
            description.matches(Part::Provider, "syscall")
                && !description.text(Part::Function).is_empty()
                && description.matches(Part::Function, call)
                && description.matches(Part::Name, side)
        })
    };
    native_names()
        .flat_map(|call| [(call, "entry"), (call, "return")])
        .filter(|(call, side)| is_named(call, side))
        .map(|(call, side)| ((call, side.into()), call.into()))
        .collect()
}

fn native_name(name: &str) -> Option<&'static str> {
    let words: Vec<_> = OTHER_NAMES.split_whitespace().collect();
    let listed = words.chunks(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
    let shorter = || native_name(ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?);
    native_names().find(|native| *native == name).or(listed).or_else(shorter)
}

impl Catalog {
    /// Adds to `found` the probes of the Linux call that another system knows as `name`, and
    /// returns whether the name is another system's. There each call has one name, so here too it
    /// fires under only one of those that the script has for it: Linux's, or else the first. Warns
    /// of a call that Linux lacks, or that most programs no longer make.
    pub(super) fn add_foreign_call(&mut self, name: &str, found: &mut Found) -> bool {
        let Some(native) = native_name(name) else {
            let is_known = ONLY_ELSEWHERE.split_whitespace().any(|call| call == name);
            self.warnings.extend(
                is_known.then(|| format!("Linux has no call {name}, so its probes never fire")),
            );
            return is_known;
        };
        if let Some((_, usual)) = SUPERSEDED.iter().find(|(old, _)| *old == native)
            && !self.spellings.keys().any(|(call, _)| call == usual)
        {
            self.warnings.insert(format!("on Linux most programs call {usual}, and not {native}"));
        }
        for (site, probes) in found.iter_mut().filter(|_| native != name) {
            let site = &self.sites[*site];
            if *self.spellings.entry((native, site.name.to_string())).or_insert(name.into()) == name
            {
                probes.extend(numbers(site, |function| function == native));
            }
        }
        native != name
    }
}
