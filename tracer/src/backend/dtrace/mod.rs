//! The backend for systems with DTrace: it writes a D program, runs `dtrace`, and reads what that
//! prints. It has what collectors share, and each of them brings the rest as a [`Part`].
//!
//! ```text
//! plan, parts ──> setup ──> script ──> child ──> records ──> translate ──> sink
//! ```

mod child;
mod dialect;
mod members;
pub mod records;
pub mod script;
pub mod setup;
mod tracing;
pub mod translate;

use anyhow::Result;

pub use self::dialect::{Dialect, Systems};
use self::script::{Point, Script, Setting};
use self::setup::Setup;
pub use self::tracing::trace;
use self::translate::{Reading, Stream, Totals};
use super::Check;
use crate::model::plan::{Needs, Plan};
use crate::model::profile::ProfileKind;

/// Every collector's name and part. New rules or a profile may come to want any of them.
pub type Parts = [(&'static str, &'static Part)];

/// What one collector asks of this backend.
pub struct Part {
    /// Where it cannot be served, and why.
    pub refusal: Option<(Systems, &'static str)>,
    /// Where and how it gives less than with eBPF.
    pub caveats: &'static [(Systems, &'static str)],
    /// Collectors of one family have the same `write`, `read` and `stream`, which are used once.
    pub family: Option<&'static str>,
    pub uses: fn(&Needs) -> &'static [Facility],
    pub stacks: Option<StackProbe>,
    /// Adds its clauses. It is called at each point of the script.
    pub write: fn(&mut Script, Point) -> Result<()>,
    /// Fills one group's tables with all that its aggregations have counted so far.
    pub read: fn(&Totals, &mut Reading),
    pub stream: Option<Stream>,
}

/// Clauses of the backend's own, which a script has only if a collector uses them.
#[derive(Clone, Copy, PartialEq)]
pub enum Facility {
    /// `calls` records count the entries of system calls.
    CallCounts,
    /// `call_of` has the system call that each thread is in.
    CurrentCall,
    /// The bytes that calls move on sockets are found.
    Transfers,
    /// Each thread's changes of state are followed.
    ThreadStates,
    /// At each of those, `this->serial` tells the thread from others that have had its id.
    ThreadSerials,
}

/// Where the stacks of a profile are taken. All but `kind` is D.
#[derive(Clone, Copy)]
pub struct StackProbe {
    pub kind: ProfileKind,
    pub probe: &'static str,
    pub predicate: &'static str,
    pub value: &'static str,
    /// Whether the kernel's frames are part of the stack.
    pub in_kernel: &'static str,
    /// A statement to run once the stack is counted.
    pub afterwards: &'static str,
}

impl StackProbe {
    /// Counts the user stack of a traced thread each time that it fires `probe`.
    pub const fn counting(kind: ProfileKind, probe: &'static str) -> Self {
        let predicate = "this->group > 0";
        Self { kind, probe, predicate, value: "1", in_kernel: "0", afterwards: "" }
    }
}

impl Part {
    pub const EMPTY: Self = Self {
        refusal: None,
        caveats: &[],
        family: None,
        uses: |_| &[],
        stacks: None,
        write: |_, _| Ok(()),
        read: |_, _| {},
        stream: None,
    };

    /// Declares the part of a collector that DTrace can serve on no system.
    pub const fn refused(reason: &'static str) -> Self {
        Self { refusal: Some((Systems::All, reason)), ..Self::EMPTY }
    }

    /// Declares the part of a collector that only counts stacks.
    pub const fn profile(stacks: StackProbe) -> Self {
        Self { stacks: Some(stacks), ..Self::EMPTY }
    }

    /// Returns the reason why this dialect cannot serve the collector, or `None` if it can.
    pub fn refusal_on(&self, dialect: &Dialect) -> Option<&'static str> {
        self.refusal.filter(|(systems, _)| systems.include(dialect)).map(|(_, reason)| reason)
    }
}

/// Returns the D program for a plan, leaving out the processes that are already descendants of its
/// targets.
pub fn script_for(plan: &Plan, parts: &Parts) -> Result<String> {
    let members = script::groups(plan)?
        .into_iter()
        .rev()
        .flat_map(|group| group.pids.into_iter().map(move |pid| (pid, group.number)));
    // tracer's pid ends the script, and none has this one.
    let tracer_pid = i32::MAX as u32;
    let setting = Setting { marker: records::new_marker(), tracer_pid, members: members.collect() };
    script::generate(&Setup::new(plan, parts), &setting)
}

/// Checks that the dialect suits this machine, and that the dtrace program can be found.
pub fn checks() -> Vec<Check> {
    let check = |name, found: String, hint: Option<&str>| Check {
        name,
        found,
        hint: hint.map(String::from),
        essential: true,
    };
    let system = rustix::system::uname();
    let [name, release, machine] =
        [system.sysname(), system.release(), system.machine()].map(|field| field.to_string_lossy());
    let is_foreign = cfg!(all(target_os = "linux", not(target_arch = "x86_64")));
    let found =
        format!("{name} {release} on {machine}, whose dialect is {}", Dialect::native().name);
    vec![
        check(
            "kernel",
            found,
            is_foreign.then_some("that dialect is for x86-64; use the backend ebpf"),
        ),
        match child::program() {
            Ok(path) => check("dtrace", path.display().to_string(), None),
            Err((found, hint)) => check("dtrace", found, Some(hint)),
        },
    ]
}
