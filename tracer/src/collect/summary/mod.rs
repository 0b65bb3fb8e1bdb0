//! `summary`: where each thread's wall time went, and which part of that is to blame.

mod causes;
mod next;
mod sentences;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use super::{Collector, Options};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::report::Body;
use crate::model::summary::{Summary, ThreadAccount};

const NO_KERNEL_TIME: &str = "summary: the source does not tell kernel time from user time, so all time on a CPU is shown as user time";

struct Accounts {
    options: Options,
    threads: Vec<ThreadAccount>,
}

/// Makes the `summary` collector.
pub fn collector(options: &Options) -> Box<dyn Collector> {
    Box::new(Accounts { options: options.clone(), threads: Vec::new() })
}

impl Collector for Accounts {
    fn require(&self, needs: &mut Needs) {
        needs.summary = true;
    }

    fn fold(&mut self, input: &Input) {
        if let Input::Snapshot(snapshot) = input {
            self.threads.clone_from(&snapshot.threads);
        }
    }

    fn report(&mut self, quality: &mut Quality) -> Body {
        let mut threads = std::mem::take(&mut self.threads);
        threads.retain(|thread| thread.times.lifetime_ns > 0);
        threads.iter_mut().for_each(ThreadAccount::tidy);
        if threads.iter().any(|thread| thread.lacks_kernel_time) {
            quality.note(NO_KERNEL_TIME);
        }
        threads.sort_by_key(|thread| {
            (
                Reverse(thread.times.lifetime_ns.saturating_sub(thread.times.blocked_ns)),
                thread.tid,
                thread.serial,
            )
        });
        let findings = causes::rank(&threads);
        let mut diagnosis = sentences::diagnose(&findings, &threads, &self.options);
        if self.options.is_imported {
            (diagnosis.next, diagnosis.then) = (None, None);
        }
        Body::Summary(Summary {
            diagnosis,
            waits: findings.iter().filter_map(sentences::wait).collect(),
            threads,
            top: self.options.top,
        })
    }
}
