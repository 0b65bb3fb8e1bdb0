//! A JSON report.

use std::collections::BTreeMap;

use serde_json::Value;

/// A kernel that preempts probes skips a few in a test, where a full buffer drops thousands.
const MAX_SKIPS: u64 = 500;

pub struct Report(pub Value);

#[derive(Debug)]
pub struct Event {
    pub wall_ns: u64,
    pub op: String,
    /// Bytes, or CPU time.
    pub amount: u64,
    pub pid: u32,
    pub tid: u32,
    pub comm: String,
}

/// Stacks, the root first, with their values.
pub struct Profile(pub Vec<(Vec<String>, u64)>);

impl Profile {
    pub fn total(&self) -> u64 {
        self.through(&[])
    }

    /// The value of the stacks that have these frames in this order, perhaps with others between.
    pub fn through(&self, wanted: &[&str]) -> u64 {
        let passes = |frames: &[String]| {
            let mut frames = frames.iter();
            wanted.iter().all(|wanted| frames.any(|frame| frame == wanted))
        };
        self.0.iter().filter(|(frames, _)| passes(frames)).map(|(_, value)| value).sum()
    }

    /// The stacks that have a frame which passes this test.
    pub fn with_frame(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let has_it = |frames: &[String]| frames.iter().any(|frame| is_wanted(frame));
        Self(self.0.iter().filter(|(frames, _)| has_it(frames)).cloned().collect())
    }

    /// The same stacks, without the files and lines of their frames.
    pub fn names(&self) -> Self {
        let name = |label: &String| label.split(" (").next().unwrap().to_owned();
        let stack = |(frames, value): &(Vec<_>, u64)| (frames.iter().map(name).collect(), *value);
        Self(self.0.iter().map(stack).collect())
    }
}

/// The number of the first line of a source file that has this text.
pub fn line_with(path: &str, text: &str) -> usize {
    // A text that ends in a newline is found only at the end of a line.
    let source = std::fs::read_to_string(path).unwrap();
    let before = source.split_once(text).unwrap_or_else(|| panic!("no {text:?} in {path}")).0;
    before.matches('\n').count() + 1
}

impl std::fmt::Display for Profile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0
            .iter()
            .take(200)
            .try_for_each(|(frames, value)| write!(formatter, "\n{} {value}", frames.join(";")))
    }
}

impl Report {
    /// Returns the cause, and the first two sentences of the diagnosis.
    pub fn answer(&self) -> (String, String) {
        let diagnosis = &self.0["reports"]["summary"]["diagnosis"];
        let sentences = diagnosis["sentences"].as_array().unwrap().iter().take(2);
        let sentences = Vec::from_iter(sentences.filter_map(Value::as_str));
        (diagnosis["cause"].as_str().unwrap().into(), sentences.join(" "))
    }

    pub fn profile(&self, name: &str) -> Profile {
        let stack = |it: &Value| {
            (serde_json::from_value(it["frames"].clone()).unwrap(), it["value"].as_u64().unwrap())
        };
        Profile(self.list(name, "stacks").iter().map(stack).collect())
    }

    /// The stacks of a profile that have this activity, which is "none" for a program's own work.
    pub fn doing(&self, name: &str, activity: &str) -> Profile {
        let stacks = self.profile(name).0.into_iter().zip(self.list(name, "stacks"));
        let has_it = |json: &Value| json["activity"].as_str().unwrap_or("none") == activity;
        Profile(stacks.filter(|(_, json)| has_it(json)).map(|(stack, _)| stack).collect())
    }

    pub fn notes(&self) -> String {
        self.0["quality"]["notes"].as_array().unwrap().iter().map(Value::to_string).collect()
    }
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in: {text:.2000}")))
    }

    pub fn read(path: &str) -> Self {
        Self::parse(&std::fs::read_to_string(path).unwrap())
    }

    #[track_caller]
    pub fn complete(self) -> Self {
        let quality = &self.0["quality"];
        let lost = quality["lost"].as_object().unwrap();
        // As the DTrace backend's dtrace, tracer reports its skipped firings as drops.
        let is_skip = |reason: &String| {
            reason == "probe_skipped" || reason == "dtrace_drops" && self.lost(reason) <= MAX_SKIPS
        };
        let is_excused = super::skips_probes() && !lost.is_empty() && lost.keys().all(is_skip);
        assert!(quality["complete"] == true || is_excused, "{quality}");
        self
    }

    pub fn lost(&self, reason: &str) -> u64 {
        self.0["quality"]["lost"][reason].as_u64().unwrap_or(0)
    }

    /// Returns how many requests of this name have finished.
    pub fn requests_named(&self, name: &str) -> u64 {
        let rows = self.list("requests", "rows").iter().filter(|row| row["name"] == name);
        rows.map(|row| row["count"].as_u64().unwrap()).sum()
    }

    pub fn list(&self, report: &str, key: &str) -> &[Value] {
        self.0["reports"][report][key].as_array().unwrap_or_else(|| panic!("no {report}.{key}"))
    }

    pub fn row(&self, table: &str, name: &str) -> &Value {
        self.list(table, "rows").iter().find(|row| row["name"] == name).unwrap_or(&Value::Null)
    }

    pub fn counts(&self, table: &str) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for row in self.list(table, "rows") {
            *counts.entry(row["name"].as_str().unwrap()).or_default() +=
                row["count"].as_u64().unwrap();
        }
        counts
    }

    pub fn calls(&self, syscall: &str) -> u64 {
        self.counts("syscall").get(syscall).copied().unwrap_or(0)
    }

    pub fn events(&self) -> Vec<Event> {
        let event = |event: &Value| Event {
            wall_ns: event["wall_ns"].as_str().unwrap().parse().unwrap(),
            op: event["op"].as_str().unwrap().into(),
            amount: event["bytes"].as_u64().or(event["cpu_ns"].as_u64()).unwrap_or(0),
            pid: event["pid"].as_u64().unwrap() as u32,
            tid: event["tid"].as_u64().unwrap() as u32,
            comm: event["comm"].as_str().unwrap().into(),
        };
        self.list("timeline", "events").iter().map(event).collect()
    }

    pub fn amounts(&self, op: &str) -> Vec<u64> {
        self.events().iter().filter(|event| event.op == op).map(|event| event.amount).collect()
    }

    /// Checks the order of the rows, and that each thread's run from START to EXIT and add up.
    /// Gives the CPU time of each thread that ended.
    pub fn lifetimes(&self) -> Vec<(u32, u64)> {
        let events = self.events();
        assert!(events.is_sorted_by_key(|event| event.wall_ns));
        let (mut alive, mut ended) = (BTreeMap::new(), Vec::new());
        for event in events {
            if event.op == "START" {
                assert_eq!(alive.insert(event.tid, 0), None, "{event:?} starts twice");
            }
            let sum = alive.get_mut(&event.tid).unwrap_or_else(|| panic!("{event:?} has no START"));
            if event.op == "SCHED" {
                *sum += event.amount;
            } else if event.op == "EXIT" {
                assert_eq!(alive.remove(&event.tid), Some(event.amount), "{event:?}");
                ended.push((event.tid, event.amount));
            }
        }
        ended
    }
}
