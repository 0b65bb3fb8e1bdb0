//! A session of the `requests` collector, and what must hold for every one of them.

use std::collections::BTreeMap;
use std::{fmt, fs};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

/// The clients put it in query strings, headers, literals, keys and bodies. It looks like a plain
/// word, so that nothing hides it for being like an id.
pub const SECRET: &str = "swordfish";
/// The extensions of the reports that each session writes, beside its recording.
pub const FORMATS: [&str; 5] = ["json", "txt", "csv", "html", "pftrace"];
pub const MILLISECOND: u64 = 1_000_000;

pub struct Session {
    tracer: Process,
    folder: Folder,
}

impl Session {
    /// Attaches to a server. `options` may begin with more pids.
    pub fn start(server: &Server, options: &str) -> Self {
        let folder = Folder::new();
        let mut attach = tracer(&format!("attach {} {options} -c requests", server.pid()));
        for extension in FORMATS.iter().chain(&["tracer"]) {
            attach.args(["-o", &folder.join(&format!("live.{extension}"))]);
        }
        Self { tracer: Process::tracing(&mut attach), folder }
    }

    /// Ends it once the server is idle. Checks that no output has the secret, that each row is
    /// consistent, and that each path adds up.
    pub fn end(self, server: &Server) -> Requests {
        server.await_idle();
        self.tracer.signal(Signal::INT);
        let messages = self.tracer.finish().success().stderr;
        let report = Report::read(&self.folder.join("live.json"));
        let requests = Requests { report, folder: self.folder };

        let unpack = format!("-dc {}", requests.file("tracer"));
        let recording = finish(&mut command("gzip", &unpack)).success().stdout;
        let outputs = FORMATS.map(|extension| (extension, requests.output(extension)));
        for (name, text) in [("stderr", messages), ("tracer", recording)].iter().chain(&outputs) {
            assert!(!text.to_lowercase().contains(SECRET), "{name} has the secret: {requests}");
        }
        for row in requests.rows() {
            let [median, tail, longest] =
                ["p50_ns", "p99_ns", "max_ns"].map(|key| row[key].as_u64());
            assert!(median <= tail && tail <= longest, "{row}");
            assert!(number(&row["errors"]) <= number(&row["count"]), "{row}");
            assert!(number(&row["queued_ns"]) <= number(&row["total_ns"]), "{row}");
        }
        for request in requests.report.list("requests", "slowest") {
            assert_eq!(time_in(request, |_| true), number(&request["duration_ns"]), "{request:#}");
        }
        requests
    }
}

/// What a session has reported. It prints as the text report.
pub struct Requests {
    pub report: Report,
    folder: Folder,
}

impl Requests {
    /// Returns the path of the output with this extension.
    pub fn file(&self, extension: &str) -> String {
        self.folder.join(&format!("live.{extension}"))
    }

    pub fn output(&self, extension: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(extension)).unwrap()).into_owned()
    }

    pub fn rows(&self) -> &[Value] {
        self.report.list("requests", "rows")
    }

    /// Returns the only row with this role and name.
    #[track_caller]
    pub fn row(&self, role: &str, name: &str) -> &Value {
        let is_wanted = |row: &&Value| row["role"] == role && row["name"] == name;
        let rows: Vec<_> = self.rows().iter().filter(is_wanted).collect();
        assert_eq!(rows.len(), 1, "rows of {name} as {role}: {self}");
        rows[0]
    }

    /// Returns the sums of a column by name, for the rows that have all of the `wanted` values.
    /// Names whose sum is 0 are left out.
    pub fn sums(&self, column: &str, wanted: &[(&str, &str)]) -> BTreeMap<&str, u64> {
        let mut sums = BTreeMap::new();
        for row in self.rows() {
            if wanted.iter().all(|(key, value)| row[key] == *value) && row[column] != 0 {
                *sums.entry(text(&row["name"])).or_default() += number(&row[column]);
            }
        }
        sums
    }

    /// Asserts the count of each name among those rows, and that there is no other name.
    #[track_caller]
    pub fn assert_counts(&self, wanted: &[(&str, &str)], counts: &[(&str, u64)]) {
        let expected = BTreeMap::from_iter(counts.iter().copied());
        assert_eq!(self.sums("count", wanted), expected, "{wanted:?}: {self}");
    }

    /// Returns the explained requests with this name.
    pub fn explained(&self, name: &str) -> Vec<&Value> {
        let slowest = self.report.list("requests", "slowest").iter();
        slowest.filter(|request| request["name"] == name).collect()
    }

    /// Asserts that a request of this name spent at least so long in the steps that are wanted.
    #[track_caller]
    pub fn assert_spent(&self, name: &str, milliseconds: u64, is_wanted: impl Fn(&Value) -> bool) {
        let explained = self.explained(name);
        let most = explained.iter().map(|request| time_in(request, &is_wanted)).max();
        assert!(most >= Some(milliseconds * MILLISECOND), "only {most:?} ns of {name}: {self}");
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{:.6000}\n{}", self.output("txt"), self.report.0["quality"])
    }
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

/// Returns a string, or an empty one for null.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the items of a list that may be absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns whether a step's stack has this function, whatever its module or its file.
pub fn is_in(step: &Value, function: &str) -> bool {
    let name = |frame| text(frame).split(" (").next().unwrap().rsplit("::").next().unwrap();
    items(&step["frames"]).iter().any(|frame| name(frame) == function)
}

fn time_in(request: &Value, is_wanted: impl Fn(&Value) -> bool) -> u64 {
    let steps = items(&request["path"]).iter();
    steps.filter(|step| is_wanted(step)).map(|step| number(&step["ns"])).sum()
}

/// The milliseconds that timed requests take. The median and the longest each have an equal
/// neighbour, so that it does not matter how a percentile is defined.
pub const NAPS: [u64; 9] = [40, 40, 120, 40, 40, 40, 120, 40, 40];

/// Asserts that tracer's median and 99th percentile are within 5% of the client's. `measure`
/// returns tracer's row and the client's times. Another task can hold up either side for longer
/// than that, so a miss is measured again: an error of tracer's would be there each time.
pub fn assert_times_agree(mut measure: impl FnMut() -> (Value, Vec<u64>)) {
    let mut misses = String::new();
    for _ in 0..5 {
        let (row, mut times) = measure();
        assert_eq!(row["count"], times.len(), "{row}");
        times.sort();
        let pairs = [("p50_ns", times[times.len() / 2]), ("p99_ns", times[times.len() - 1])];
        if pairs.iter().all(|(key, own)| number(&row[key]).abs_diff(*own) <= own / 20) {
            return;
        }
        misses += &format!("\n{row}\nbut the client has {times:?}");
    }
    panic!("{misses}");
}
