//! The processes that have lived for only a moment.
//!
//! A parent's path has several steps for each child, so a script that starts 50,000 would take
//! hundreds of megabytes. Past the first thousand, such children are told apart only by name.

use crate::model::recent::Recent;
use crate::model::task::{Identity, Task};

const KEPT_APART: usize = 1000;
/// At least so many of the latest are remembered. The log of each CPU reaches back over fewer.
const REMEMBERED: usize = 50_000;

#[derive(Default)]
pub struct BriefProcesses {
    count: usize,
    merged: Recent<Identity, (), REMEMBERED>,
}

impl BriefProcesses {
    /// Notes that such a process has ended.
    pub fn add(&mut self, process: Task) {
        self.count += 1;
        if self.count > KEPT_APART && process.id.is_some() {
            self.merged.forget_old();
            self.merged.insert(process.identity(), ());
        }
    }

    /// Starts to count anew, for a slice that stands alone.
    pub fn restart(&mut self) {
        if std::mem::take(&mut self.count) <= KEPT_APART {
            self.merged = Recent::default();
        }
    }

    /// Returns what stands for a process in a path.
    pub fn in_path(&self, process: Task) -> Task {
        self.merged.get(&process.identity()).map_or(process, |()| Task::many(process.comm))
    }
}
