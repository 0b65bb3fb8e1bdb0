//! `summary`: where each thread's wall time went, and which part of that is to blame.

mod causes;
mod sentences;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use super::{Collector, Options};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::report::Body;
use crate::model::summary::{Summary, ThreadAccount};

struct Accounts {
    options: Options,
    threads: Vec<ThreadAccount>,
}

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

    fn report(&mut self, _: &mut Vec<String>) -> Body {
        let mut threads = std::mem::take(&mut self.threads);
        threads.sort_by_key(|it| {
            (Reverse(it.times.lifetime_ns.saturating_sub(it.times.blocked_ns)), it.tid)
        });
        let findings = causes::rank(&threads);
        Body::Summary(Summary {
            diagnosis: sentences::diagnose(&findings, &threads, self.options.command.as_deref()),
            waits: findings.iter().filter_map(sentences::wait).collect(),
            threads,
            top: self.options.top,
        })
    }
}
