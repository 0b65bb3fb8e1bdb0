//! The `syscall` provider, and other systems' names for the calls.

mod superseded;

use std::collections::HashMap;
use std::sync::LazyLock;

use self::superseded::Views;
use super::{Catalog, Hook, Part, Probe, Provider, Search, Site, Wording};
use crate::arch::calls::ARCHITECTURE;
use crate::model::calls::Abi;

/// The native ABI of system calls, and the 32-bit one.
const CALL_ABIS: [Abi; 2] = ARCHITECTURE.abis;
/// Probes are numbered by their calls; those of 32-bit tasks from here. `__call` knows it too.
const CALLS_PER_ABI: i64 = 512;

/// Pairs of words: another system's name for a call, and then Linux's.
const OTHER_NAMES: &str = "exec execve exece execve rexit exit_group pread pread64 pwrite pwrite64 getdirentries getdents64 \
                           fork1 fork forkall fork forksys fork pollsys ppoll so_socket socket recv recvfrom send sendto \
                           fstatat newfstatat xstat stat lxstat lstat fxstat fstat gtime time sigaction rt_sigaction \
                           sigprocmask rt_sigprocmask lwp_sigmask rt_sigprocmask fdsync fsync";
const ENDINGS: [&str; 3] = ["_nocancel", "_extended", "64"];
const ONLY_ELSEWHERE: &str = "resolvepath posix_spawn aio_read aio_write lio_listio recvmsg_x sendmsg_x sendfilev kevent kqueue \
                              doorfs portfs lwp_park lwp_create getattrlist";

pub const READS: &str = "read readv pread64 preadv preadv2";
pub const WRITES: &str = "write writev pwrite64 pwritev pwritev2";

/// Returns the numbers of the probes of the calls in a list of words, the native ones first.
fn numbers(names: &str) -> impl Iterator<Item = i64> {
    let name_of =
        |number| CALL_ABIS[(number / CALLS_PER_ABI) as usize].syscall_name(number % CALLS_PER_ABI);
    (0..2 * CALLS_PER_ABI)
        .filter(move |number| names.split(' ').any(|name| name_of(*number) == Some(name)))
}

/// Returns D that tells whether the running thread is in one of the calls in a list of words.
pub fn is_call(names: &str) -> String {
    let tests = Vec::from_iter(numbers(names).map(|number| format!("__which == {number}")));
    format!("(__which = __call[__call_number], {})", tests.join(" || "))
}

fn names_in(abi: Abi) -> impl Iterator<Item = &'static str> {
    (0..CALLS_PER_ABI).filter_map(move |number| abi.syscall_name(number))
}

/// The older calls that this CPU's native ABI has dropped, as arm64's has `open`. Newer calls
/// stand for them, and fire the probes that the 32-bit ABI has for them.
static DROPPED: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let is_dropped = |old: &&str| names_in(CALL_ABIS[0]).all(|native| native != *old);
    superseded::old_calls().filter(is_dropped).collect()
});

fn native_names() -> impl Iterator<Item = &'static str> {
    names_in(CALL_ABIS[0]).chain(DROPPED.iter().copied())
}

/// Returns a probe for each system call number: the native ones, and then the 32-bit ones. Those
/// and the unused numbers are marked as aliases.
fn probes() -> Vec<Probe> {
    let probe = |abi: Abi, number| {
        let name = abi.syscall_name(number);
        let is_alias = name.is_none_or(|name| abi != CALL_ABIS[0] && !DROPPED.contains(&name));
        Probe { function: name.unwrap_or_default().into(), is_alias, ..Probe::default() }
    };
    let of_abi = |abi| (0..CALLS_PER_ABI).map(move |number| probe(abi, number));
    CALL_ABIS.into_iter().flat_map(of_abi).collect()
}

fn native_name(name: &str) -> Option<&'static str> {
    let words: Vec<_> = OTHER_NAMES.split_whitespace().collect();
    let listed = words.chunks(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
    let shorter = || native_name(ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?);
    native_names().find(|native| *native == name).or(listed).or_else(shorter)
}

pub struct Syscall {
    /// By Linux's name for a call and the name of its probe, the name under which it fires.
    spellings: HashMap<(&'static str, String), String>,
    views: Views,
}

impl Syscall {
    /// Creates the provider for a script that has these clauses.
    pub fn new(clauses: &[Wording]) -> Self {
        let is_named = |call, side| {
            clauses.iter().flat_map(|clause| &clause.descriptions).any(|description| {
                description.matches(Part::Provider, "syscall")
                    && !description.text(Part::Function).is_empty()
                    && description.matches(Part::Function, call)
                    && description.matches(Part::Name, side)
            })
        };
        let all = native_names().flat_map(|call| [(call, "entry"), (call, "return")]);
        let named = all.filter(|(call, side)| is_named(call, side));
        let spellings = named.map(|(call, side)| ((call, side.into()), call.into())).collect();
        Self { spellings, views: Views::of(clauses) }
    }
}

impl Provider for Syscall {
    fn prelude(&self) -> &'static str {
        include_str!("calls.d")
    }

    fn sites(&self) -> Vec<Site> {
        let on = |name, tracepoint, call| Site {
            probes: probes(),
            number: self.views.probe(call),
            ..Site::new("syscall", name, Hook::Tracepoint(tracepoint), &["__result"; 2])
        };
        let arguments = (0..6).map(|number| self.views.argument(number)).collect();
        vec![
            Site { arguments, ..on("entry", "sys_enter", "__call[__context(1)]") },
            Site { errno: "__errno", ..on("return", "sys_exit", "__call[__call_number]") },
        ]
    }

    /// Finds the Linux call for another system's name. There each call has one name, so here too it
    /// fires under only one of those that the script has for it: Linux's, or else the first. Warns
    /// of a call that Linux lacks.
    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        let name = description.text(Part::Function);
        let is_named = |site: &Site| site.provider == "syscall" && description.names(site);
        if !catalog.sites.iter().any(is_named) {
            return Ok(());
        }
        let Some(native) = native_name(name) else {
            if ONLY_ELSEWHERE.split_whitespace().any(|call| call == name) {
                catalog
                    .warnings
                    .insert(format!("Linux has no call {name}, so its probes never fire"));
                search.may_find_nothing = true;
            } else if names_in(CALL_ABIS[1]).any(|call| call == name) {
                catalog.warnings.insert(format!("on this CPU only 32-bit programs call {name}"));
                search.may_find_nothing = true;
            }
            return Ok(());
        };
        for (index, site) in catalog.sites.iter().enumerate() {
            if native != name && is_named(site) {
                search.may_find_nothing = true;
                let spelling = self.spellings.entry((native, site.name.clone()));
                if *spelling.or_insert(name.into()) == name {
                    search.add(index, site.numbers(|function| function == native));
                }
            }
        }
        Ok(())
    }
}
