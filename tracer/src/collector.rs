//! What a collector declares about itself.

use crate::backend::dtrace;
#[cfg(target_os = "linux")]
use crate::backend::ebpf::setup::SetUp;
use crate::model::metric::Metric;
use crate::model::options::Options;
use crate::model::profile::ProfileKind;
use crate::model::quality::{LOSSES_OF_STACKS, Quality};
use crate::model::slice::Sum;
use crate::model::table::{Declaration, Tables};
use crate::output::report::{Heading, Report, Shape};

/// Makes a report, and adds what a reader should know of it to the quality. It does no I/O, so it
/// is the same for a live session and for a file.
pub type MakeReport = fn(&Collector, &Sum, &Options, &mut Quality) -> Box<dyn Report>;

pub type CountProgress = fn(&Collector, &Tables) -> u64;

pub struct Collector {
    pub name: &'static str,
    /// For `--help`.
    pub about: &'static str,
    /// Of its part of the page, if that is not to be its name.
    pub title: Option<&'static str>,
    pub shape: Shape,
    /// Its tables, beside that of stacks.
    pub tables: &'static [Declaration],
    /// The stacks that it counts.
    pub profile: Option<ProfileKind>,
    /// `None` if its rows stream past to the outputs.
    pub report: Option<MakeReport>,
    /// What the status line counts of each slice, after this label.
    pub progress: Option<(&'static str, CountProgress)>,
    /// The daemon can run it if it has any, or if it is for the history.
    pub metrics: &'static [Metric],
    /// The daemon runs it only with [`crate::model::plan::Needs::for_history`].
    pub is_for_history: bool,
    /// The kinds of [`tracer_ebpf::cost::work`] that get cheaper if the daemon's budget sheds it.
    pub work: &'static [u8],
    /// Takes out of its tables, which are the sum of several slices, what old history does without.
    pub thin: fn(&mut Tables),
    /// It probes every call of a function, so that the daemon runs it only for a configured group,
    /// whose filters it takes.
    pub probes_functions: bool,
    /// Its profile rests on all that it has seen since the probes were loaded, so it cannot be
    /// turned on and off for a group.
    pub needs_whole_session: bool,
    /// Only other tools' files have it.
    pub is_imported: bool,
    /// Unless the user asks for it, a session goes on without it where it cannot run.
    pub is_optional: bool,
    /// The reasons for loss that only it can have. They matter only if it is optional.
    pub losses: &'static [&'static str],
    /// It takes stacks, although it has no profile.
    pub takes_stacks: bool,
    #[cfg(target_os = "linux")]
    pub ebpf: SetUp,
    pub dtrace: dtrace::Part,
}

impl Collector {
    /// Declares a collector that has nothing but this yet.
    pub const fn new(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self {
            name,
            about,
            title: None,
            shape,
            tables: &[],
            profile: None,
            report: None,
            progress: None,
            metrics: &[],
            is_for_history: false,
            work: &[],
            thin: |_| {},
            probes_functions: false,
            needs_whole_session: false,
            is_imported: false,
            is_optional: false,
            losses: &[],
            takes_stacks: false,
            #[cfg(target_os = "linux")]
            ebpf: |_, _| {},
            dtrace: dtrace::Part::refused("tracer has it only for eBPF, on Linux"),
        }
    }

    /// Returns whether a loss is one of its own, or one of stacks and it takes any.
    pub fn can_lose(&self, reason: &str) -> bool {
        let takes_stacks = self.takes_stacks || self.profile.is_some();
        self.losses.contains(&reason) || (takes_stacks && LOSSES_OF_STACKS.contains(&reason))
    }

    /// Returns whether it can be in a daemon's `collect`.
    pub fn runs_in_daemon(&self) -> bool {
        self.is_for_history || !self.metrics.is_empty()
    }

    /// Returns whether the daemon can take its profile of a group.
    pub fn profiles_groups(&self) -> bool {
        self.profile.is_some() && !self.needs_whole_session
    }

    /// Returns what outputs know of it.
    pub fn heading(&self) -> Heading {
        Heading { name: self.name, title: self.title.unwrap_or(self.name), shape: self.shape }
    }
}
