//! What an input can give.

use anyhow::{Result, ensure};

use crate::model::options::Options;

#[derive(Clone)]
pub struct Contents {
    /// Such as "a recording".
    pub what: &'static str,
    /// The collectors that it gives unasked.
    pub usual: Vec<String>,
    pub(super) on_request: Vec<String>,
    /// The options with which the input was made.
    pub options: Options,
    pub has_times: bool,
    pub has_tids: bool,
    pub has_latency: bool,
    pub has_thread_names: bool,
}

impl Contents {
    /// Describes an input that has these collectors and threads' names, but no times, tids or
    /// latencies.
    pub(super) fn new(what: &'static str, usual: &[&str], on_request: &[&str]) -> Self {
        let [usual, on_request] =
            [usual, on_request].map(|names| names.iter().map(|name| name.to_string()).collect());
        Self {
            what,
            usual,
            on_request,
            options: Options { frequency: None, is_imported: true, ..Options::DEFAULT },
            has_times: false,
            has_tids: false,
            has_latency: false,
            has_thread_names: true,
        }
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.usual.iter().chain(&self.on_request)
    }

    fn gives(&self, collector: &str) -> bool {
        self.all().any(|name| name == collector)
    }

    /// Checks that the input can give this collector. The error has the reason and a hint.
    pub fn check(&self, collector: &str) -> Result<(), String> {
        if self.gives(collector) {
            return Ok(());
        }
        let reason = match collector {
            "insns/rcb" => {
                ": only the `rr dump -r` and the trace_0 of 2014 and before count instructions"
            }
            _ => "",
        };
        let others = self.all().cloned().collect::<Vec<_>>().join(",");
        Err(format!("{} has no {collector}{reason}; pick from `-c {others}`", self.what))
    }

    /// Returns what both inputs can give. Fails if `other` gives none of this one's usual
    /// collectors.
    pub fn shared_with(&self, other: &Self) -> Result<Self> {
        let shared = |names: &[String]| {
            names.iter().filter(|name| other.gives(name)).cloned().collect::<Vec<_>>()
        };
        let usual = shared(&self.usual);
        let mut options = self.options.clone();
        ensure!(
            !usual.is_empty(),
            "{} with {} has nothing in common with {} with {}; report on them one at a time",
            other.what,
            other.usual.join(","),
            self.what,
            self.usual.join(",")
        );
        options.latency &= other.options.latency;
        options.frequency =
            options.frequency.filter(|_| options.frequency == other.options.frequency);
        Ok(Self {
            what: if self.what == other.what { self.what } else { "one of the inputs" },
            usual,
            on_request: shared(&self.on_request),
            options,
            has_times: self.has_times && other.has_times,
            has_tids: self.has_tids && other.has_tids,
            has_latency: self.has_latency && other.has_latency,
            has_thread_names: self.has_thread_names && other.has_thread_names,
        })
    }
}
