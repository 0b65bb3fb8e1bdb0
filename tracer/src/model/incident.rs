//! What the list of incidents says of each.

use serde::{Deserialize, Serialize};

use super::blame::{Culprit, Shares};
use super::chronology::{Cause, Chronology};
use super::task::Task;
use super::units::brief;

/// What makes an incident. There is one trigger so far.
pub const WAKEUP_TRIGGER: &str = "wakeup";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    /// When the wait began, in Unix time.
    pub time_ns: u64,
    pub group: String,
    pub trigger: String,
    pub task: Task,
    pub cause: Cause,
    pub delay_ns: u64,
    /// The thread that ran longest, of those who are to blame.
    pub culprit: Option<Task>,
    /// `None` also in an incident from a release that blamed threads alone.
    #[serde(default)]
    pub blame: Option<Culprit>,
}

impl Incident {
    /// Describes the wait of a thread in `group`.
    pub fn of(wait: &Chronology, group: &str) -> Self {
        let blame = Shares::of(wait).culprit();
        Self {
            time_ns: wait.woken_ns,
            group: group.into(),
            trigger: WAKEUP_TRIGGER.into(),
            task: wait.task,
            cause: wait.cause,
            delay_ns: wait.delay_ns,
            culprit: blame.as_ref().map(|culprit| culprit.thread),
            blame,
        }
    }

    /// Says who waited, for how long, and behind whom.
    pub fn sentence(&self) -> String {
        let reason = match (self.culprit, &self.blame) {
            _ if self.cause == Cause::Throttled => ", throttled by its quota".into(),
            (Some(thread), _) if thread.is_idle() => " that was idle".into(),
            (_, Some(Culprit { description, ns, .. })) => {
                let percent = 100.0 * *ns as f64 / self.delay_ns.max(1) as f64;
                format!(", behind {description} for {percent:.0}% of that")
            }
            (Some(thread), None) => format!(", behind {thread}"),
            (None, None) => String::new(),
        };
        format!("{} waited {} for a CPU{reason}", self.task, brief(self.delay_ns))
    }
}
