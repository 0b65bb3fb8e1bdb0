//! What the list of incidents says of each.

use serde::{Deserialize, Serialize};

use super::blame::{Culprit, Shares};
use super::chronology::{Cause, Chronology};
use super::task::Task;
use super::units::brief;

/// What makes an incident.
pub mod trigger {
    pub const WAKEUP: &str = "wakeup";
    pub const REQUEST: &str = "request";
    pub const STALL: &str = "stall";
    pub const OOM: &str = "oom";
    /// Only the first is there without the history's slices.
    pub const ALL: [&str; 4] = [WAKEUP, REQUEST, STALL, OOM];
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    /// When the wait or the request began, or the process was killed, in Unix time.
    pub time_ns: u64,
    pub group: String,
    pub trigger: String,
    pub task: Task,
    /// Only a wait for a CPU has one.
    pub cause: Option<Cause>,
    pub delay_ns: u64,
    /// The thread that ran longest, of those who are to blame.
    pub culprit: Option<Task>,
    /// `None` also in an incident from a release that blamed threads alone.
    #[serde(default)]
    pub blame: Option<Culprit>,
    /// Any but a wait for a CPU has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

/// What the diagnosis has said of an incident.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub cause: String,
    pub sentence: String,
    /// The process at the end of the chain, and its group.
    pub culprit: Option<Task>,
    pub culprit_group: Option<String>,
}

impl Incident {
    /// Describes the wait of a thread in `group`.
    pub fn of(wait: &Chronology, group: &str) -> Self {
        let blame = Shares::of(wait).culprit();
        Self {
            time_ns: wait.woken_ns,
            group: group.into(),
            trigger: trigger::WAKEUP.into(),
            task: wait.task,
            cause: Some(wait.cause),
            delay_ns: wait.delay_ns,
            culprit: blame.as_ref().map(|culprit| culprit.thread),
            blame,
            answer: None,
        }
    }

    /// Returns its cause in one word.
    pub fn cause_name(&self) -> &str {
        let diagnosed = self.answer.as_ref().map(|answer| &*answer.cause);
        diagnosed.or(self.cause.map(Cause::name)).unwrap_or_default()
    }

    /// Returns the process that is to blame, and its group.
    pub fn culprit_process(&self) -> (Option<Task>, Option<&String>) {
        match (&self.answer, &self.blame) {
            (Some(answer), _) => (answer.culprit, answer.culprit_group.as_ref()),
            (None, Some(blame)) => (blame.process, blame.group.as_ref()),
            (None, None) => (None, None),
        }
    }

    /// Says what has happened. Of a wait for a CPU: who waited, for how long, and behind whom.
    pub fn sentence(&self) -> String {
        if let Some(answer) = &self.answer {
            return answer.sentence.clone();
        }
        let reason = match (self.culprit, &self.blame) {
            _ if self.cause == Some(Cause::Throttled) => ", throttled by its quota".into(),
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
