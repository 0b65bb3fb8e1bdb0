//! The processes that have lived for only a moment.
//!
//! A parent's path has several steps for each child, so a script that starts 50,000 would take
//! hundreds of megabytes. Past the first thousand, such children are told apart only by name.

use foldhash::HashSet;

use crate::model::task::Task;

const KEPT_APART: usize = 1000;
/// At least so many of the latest are remembered. The log of each CPU reaches back over fewer.
const REMEMBERED: usize = 50_000;

#[derive(Default)]
pub struct BriefProcesses {
    count: usize,
    /// The ids and instances of the latest, and of those before them.
    generations: [HashSet<(u32, u32)>; 2],
}

fn key(process: Task) -> Option<(u32, u32)> {
    Some((process.id?, process.instance as u32))
}

impl BriefProcesses {
    /// Notes that such a process has ended.
    pub fn add(&mut self, process: Task) {
        self.count += 1;
        let [latest, earlier] = &mut self.generations;
        if latest.len() == REMEMBERED {
            *earlier = std::mem::take(latest);
        }
        latest.extend(key(process).filter(|_| self.count > KEPT_APART));
    }

    /// Starts to count anew, for a slice that stands alone.
    pub fn restart(&mut self) {
        if std::mem::take(&mut self.count) <= KEPT_APART {
            self.generations = Default::default();
        }
    }

    /// Returns what stands for a process in a path.
    pub fn in_path(&self, process: Task) -> Task {
        let is_merged = |key| self.generations.iter().any(|known| known.contains(&key));
        if key(process).is_some_and(is_merged) { Task::many(process.comm) } else { process }
    }
}
