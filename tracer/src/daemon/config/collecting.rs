//! What is collected for a group, and what makes an incident there.

use std::time::Duration;

use crate::collectors::requests::Route;
use crate::collectors::{self, cpu};
use crate::model::function::FunctionFilter;
use crate::model::incident::trigger;
use crate::model::options::{Options, WakeupNeeds};
use crate::model::plan::Needs;

#[derive(Clone, Debug, PartialEq)]
pub struct Collecting {
    pub collectors: Vec<&'static str>,
    pub wakeup_threshold: Option<Duration>,
    pub request_threshold: Option<Duration>,
    pub stall_threshold: Option<Duration>,
    pub filter: FunctionFilter,
    pub reads_payload: bool,
    pub routes: Vec<Route>,
}

impl Default for Collecting {
    fn default() -> Self {
        Self {
            collectors: vec!["summary", "syscall", "wakeup"],
            wakeup_threshold: Some(Duration::from_millis(50)),
            request_threshold: None,
            stall_threshold: None,
            filter: FunctionFilter::default(),
            reads_payload: true,
            routes: Vec::new(),
        }
    }
}

impl Collecting {
    /// Returns the name of any of the collectors that probes every call of a function.
    pub fn prober_of_functions(&self) -> Option<&'static str> {
        let probes =
            |name: &&str| collectors::find(name).is_some_and(|found| found.probes_functions);
        self.collectors.iter().copied().find(probes)
    }

    /// Returns the same without some of the collectors.
    pub fn without(&self, is_off: impl Fn(&str) -> bool) -> Self {
        let collectors = self.collectors.iter().copied().filter(|name| !is_off(name)).collect();
        Self { collectors, ..self.clone() }
    }

    /// Returns the threshold of a trigger in nanoseconds, unless the trigger is off. A kill has 0.
    pub fn threshold_ns(&self, trigger: &str) -> Option<u64> {
        let (collector, threshold) = match trigger {
            trigger::WAKEUP => ("wakeup", self.wakeup_threshold),
            trigger::REQUEST => ("requests", self.request_threshold),
            trigger::STALL => ("requests", self.stall_threshold),
            _ => ("summary", Some(Duration::ZERO)),
        };
        threshold
            .filter(|_| self.collectors.contains(&collector))
            .map(|time| time.as_nanos() as u64)
    }

    /// Returns what is needed for the metrics and the incidents of these collectors, and if
    /// `is_detailed` for their history.
    pub fn needs(&self, is_detailed: bool) -> Needs {
        let wakeup = WakeupNeeds { explain: 0, threshold_ns: self.threshold_ns(trigger::WAKEUP) };
        let options =
            Options { wakeup, frequency: Some(cpu::STEADY_FREQUENCY), ..Options::DEFAULT };
        Needs {
            filter: self.filter.clone(),
            routes: self.routes.iter().map(Route::to_string).collect(),
            no_payload: !self.reads_payload,
            for_metrics: true,
            for_history: is_detailed,
            for_diagnosis: self.collectors.contains(&"requests"),
            request_threshold_ns: self.threshold_ns(trigger::REQUEST),
            ..Needs::of(self.collectors.iter().copied(), options)
        }
    }
}
