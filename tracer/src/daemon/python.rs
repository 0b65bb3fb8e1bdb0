//! A group's Python calls. Each such group has a session of its own, so the others pay nothing.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::config::{Collecting, Config};
use super::source::Source;
use crate::backend;
use crate::model::group::{Count, Metric};
use crate::model::plan::{Backend, Rules};
use crate::model::python::{Function, FunctionStats};

const MAX_LABEL_CHARACTERS: usize = 200;

pub struct PythonGroup {
    pub source: Source,
    collecting: Collecting,
    /// Calls and exclusive time, as of the last snapshot.
    last: HashMap<Function, [u64; 2]>,
}

/// Fails if the daemon lacks the capabilities to take stacks, which Python and profiles need.
/// `what` names the one that is asked for, in the message.
pub fn require_capabilities(backend: Backend, what: &str) -> Result<()> {
    let lacking = backend::lacking_for_stacks(backend).join(", ");
    ensure!(
        lacking.is_empty(),
        "the daemon lacks {lacking}, which {what} needs; under systemd, copy \
         /usr/share/tracer/stacks.conf to /etc/systemd/system/tracer.service.d/ and restart it"
    );
    Ok(())
}

impl PythonGroup {
    /// Starts the session that counts the Python calls of the tasks that `rules` select.
    pub fn start(config: &Config, rules: Rules, collecting: &Collecting) -> Result<Self> {
        require_capabilities(config.backend, "the python collector")?;
        let source = Source::start(config.plan(rules, collecting.python_needs()), drop)?;
        Ok(Self { source, collecting: collecting.clone(), last: HashMap::new() })
    }

    /// Takes a snapshot and discards it, so that later counts begin from now.
    pub fn forget_so_far(&mut self) -> Result<()> {
        self.source.ask();
        let snapshot = self.source.receive(Duration::MAX)?.unwrap_or_default();
        self.counts(snapshot.python);
        Ok(())
    }

    /// Returns whether `wanted` asks for Python calls with the same filters as this session has.
    pub fn serves(&self, wanted: &Collecting) -> bool {
        let Collecting { python_files, python_functions, .. } = &self.collecting;
        wanted.wants_python()
            && (python_files, python_functions) == (&wanted.python_files, &wanted.python_functions)
    }

    /// Returns the increments since the last totals, and remembers these. The busiest functions
    /// come first, as the series may run out.
    pub fn counts(&mut self, totals: Vec<FunctionStats>) -> Vec<Count> {
        let mut now = HashMap::<Function, [u64; 2]>::new();
        for row in totals {
            let [calls, ns] = now.entry(row.function).or_default();
            (*calls, *ns) = (*calls + row.calls, *ns + row.exclusive_ns);
        }
        let news = now.iter().map(|(function, totals)| {
            let last = self.last.get(function).unwrap_or(&[0; 2]);
            (function, [0, 1].map(|index| totals[index].saturating_sub(last[index])))
        });
        let mut news: Vec<_> = news.filter(|(_, news)| *news != [0; 2]).collect();
        news.sort_by_key(|(function, [_, ns])| (Reverse(*ns), *function));
        let counts = news.into_iter().flat_map(|(function, [calls, ns])| {
            let labels = [label(&function.file), label(&function.name)];
            [
                Count::new(Metric::PythonCalls, labels, calls),
                Count::new(Metric::PythonCpu, labels, ns),
            ]
        });
        let counts = counts.collect();
        self.last = now;
        counts
    }
}

/// Shortens a text for a label. It keeps the end, which says most in a long path.
fn label(text: &str) -> &str {
    let start =
        text.char_indices().nth_back(MAX_LABEL_CHARACTERS - 1).map_or(0, |(index, _)| index);
    if text.is_empty() { "?" } else { &text[start..] }
}
