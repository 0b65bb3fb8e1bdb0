//! A running daemon, and requests to it or to Prometheus.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::{Folder, Process, Report, eventually, finish, patience, tracer};

pub struct Daemon {
    pub process: Process,
    pub address: String,
    pub folder: Folder,
}

impl Daemon {
    /// On a free port, with a state folder of its own.
    pub fn start(config: &str) -> Self {
        Self::start_in(Folder::new(), config, &mut tracer(""))
    }

    pub fn start_in(folder: Folder, config: &str, tracer: &mut Command) -> Self {
        write_config(&folder, config);
        let mut process =
            Process::start(tracer.args(["daemon", "--config", &folder.join("tracer.toml")]));
        let address = process.says("serving").split('/').nth(2).unwrap().into();
        Self { process, address, folder }
    }

    /// Gives the line in which the daemon says `outcome`.
    pub fn reload(&mut self, config: &str, outcome: &str) -> String {
        write_config(&self.folder, config);
        self.process.signal(Signal::HUP);
        self.process.says(outcome)
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::scrape(&self.address)
    }

    pub fn incidents(&self, words: &str) -> Command {
        incidents(&self.folder, words)
    }

    /// Returns the report of `tracer history` with these options.
    pub fn history(&self, words: &str) -> Report {
        Report::parse(
            &finish(&mut history(&self.folder, &format!("{words} -f json"))).success().stdout,
        )
    }

    /// Returns once the history has all that has happened so far.
    pub fn await_slice(&self) {
        await_slice_in(&self.folder.join("state"));
    }

    /// Waits for an incident of this trigger, and returns its entry in the list.
    pub fn await_incident(&self, trigger: &str) -> Value {
        let find = || self.listed_incidents().into_iter().find(|one| one["trigger"] == trigger);
        eventually("an incident", || find().is_some());
        find().unwrap()
    }

    /// Returns the names of the tracepoints to which it has programs attached.
    pub fn hooks(&self) -> Vec<String> {
        self.descriptors("tp_name:")
    }

    /// Returns the value of a field in the `fdinfo` of each of its descriptors that has it, sorted.
    pub fn descriptors(&self, field: &str) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", self.process.pid())).unwrap();
        let infos = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
        let value = |info: String| {
            Some(info.lines().find_map(|line| line.strip_prefix(field))?.trim().into())
        };
        let mut values: Vec<String> = infos.filter_map(value).collect();
        values.sort();
        values
    }

    pub fn listed_incidents(&self) -> Vec<Value> {
        serde_json::from_str(&finish(&mut self.incidents("-f json")).success().stdout).unwrap()
    }
}

pub fn incidents(folder: &Folder, words: &str) -> Command {
    tracer(&format!("incidents --state-dir {} {words}", folder.join("state")))
}

pub fn history(folder: &Folder, words: &str) -> Command {
    tracer(&format!("history --state-dir {} {words}", folder.join("state")))
}

/// Returns once the history in this state folder has all that has happened so far.
pub fn await_slice_in(state: &str) {
    let words = format!("history --state-dir {state} --from {} -f json", unix_seconds());
    eventually("a slice", || finish(&mut tracer(&words)).status == 0);
}

pub fn unix_seconds() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn write_config(folder: &Folder, config: &str) {
    let config = format!("listen = '127.0.0.1:0'\nstate_dir = 'state'\n{config}");
    fs::write(folder.join("tracer.toml"), config).unwrap();
}

/// A group in the configuration, with more `keys`.
pub fn group(name: &str, keys: &str) -> String {
    format!("[[group]]\nname = '{name}'\n{keys}\n")
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Response {
    #[track_caller]
    pub fn text(self, status: u16) -> String {
        let text = String::from_utf8_lossy(&self.body).into_owned();
        assert_eq!(self.status, status, "{text}");
        text
    }
}

/// `headers` are whole lines.
pub fn get(address: &str, path: &str, headers: &str) -> Response {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
    let mut bytes = Vec::new();
    // A server that refuses a request may reset the connection after its reply.
    let _ = stream.read_to_end(&mut bytes);
    let end = bytes.windows(4).position(|it| it == b"\r\n\r\n").expect("no reply");
    let head = String::from_utf8_lossy(&bytes[..end]).into_owned();
    Response { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(end + 4) }
}

/// By series, as it is written without `tracer_`.
pub struct Metrics(pub BTreeMap<String, f64>);

impl Metrics {
    pub fn scrape(address: &str) -> Self {
        let mut all = BTreeMap::new();
        for line in get(address, "/metrics", "").text(200).lines().filter(|it| !it.starts_with('#'))
        {
            let (series, value) = line.trim_start_matches("tracer_").rsplit_once(' ').unwrap();
            assert_eq!(
                all.insert(series.into(), value.parse().unwrap()),
                None,
                "{series} is there twice"
            );
        }
        Self(all)
    }

    /// Over the series of `metric` that have all of these as the values of labels.
    pub fn sum(&self, metric: &str, values: &[&str]) -> f64 {
        self.series(metric, values).map(|(_, value)| value).sum()
    }

    pub fn series(&self, metric: &str, values: &[&str]) -> impl Iterator<Item = (&String, &f64)> {
        self.0.iter().filter(move |(series, _)| {
            series.split('{').next() == Some(metric)
                && values.iter().all(|value| series.contains(&format!("=\"{value}\"")))
        })
    }

    pub fn calls(&self, group: &str, syscall: &str) -> u64 {
        self.sum("syscalls_total", &[group, syscall]) as u64
    }

    /// The kernel skips a probe only for what the test cannot help.
    #[track_caller]
    pub fn complete(self) -> Self {
        let lost = self.series("lost_events_total", &[]);
        let lost: Vec<_> =
            lost.filter(|(it, count)| **count > 0.0 && !it.contains("skipped")).collect();
        assert!(lost.is_empty(), "{lost:?}");
        self
    }

    /// Checks that no counter has gone down.
    #[track_caller]
    pub fn after(self, earlier: &Self) -> Self {
        for (series, before) in earlier.0.iter().filter(|(series, _)| series.contains("_total")) {
            assert!(self.0.get(series).is_some_and(|now| now >= before), "{series} was {before}");
        }
        self
    }
}
