//! The daemon under a real Prometheus, with the rules and the dashboard that are shipped.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::Program;
use crate::harness::*;

/// The preset's collectors, and the one that it leaves out.
const WITH_SYSCALL: &str =
    "['summary', 'wakeup', 'faults', 'requests', 'cpu', 'memory', 'syscall']";

/// The xtask unpacks them: installed, Prometheus would start as a service on every address.
fn program(name: &str, words: &str) -> Command {
    command(Path::new(&std::env::var("TRACER_PROMETHEUS").unwrap_or_default()).join(name), words)
}

struct Prometheus {
    address: String,
    _process: Process,
    _folder: Folder,
}

impl Prometheus {
    fn scraping(target: &str) -> Self {
        let folder = Folder::new();
        let config = format!(
            "global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}\n\
             rule_files: ['{PACKAGING}/prometheus/alerts.yml']\n\
             scrape_configs: [{{job_name: tracer, static_configs: [{{targets: ['{target}']}}]}}]\n"
        );
        fs::write(folder.join("prometheus.yml"), config).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let (config, data) = (folder.join("prometheus.yml"), folder.join("data"));
        let words = format!(
            "--config.file={config} --storage.tsdb.path={data} --web.listen-address={address}"
        );
        let mut process = Process::start(&mut program("prometheus", &words));
        process.says("Server is ready");
        Self { address, _process: process, _folder: folder }
    }

    fn api(&self, path: &str) -> Value {
        let reply = get(&self.address, &format!("/api/v1/{path}"), "").text(200);
        serde_json::from_str::<Value>(&reply).unwrap()["data"].take()
    }

    fn query(&self, query: &str) -> Vec<f64> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let series = self.api(&format!("query?query={escaped}"))["result"].take();
        series
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["value"][1].as_str().unwrap().parse().unwrap())
            .collect()
    }
}

/// Returns the queries of the dashboard's panels and variables, as Grafana would send them.
fn dashboard_queries() -> Vec<String> {
    let dashboard = fs::read_to_string(format!("{PACKAGING}/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let graphs = panels.filter(|panel| panel["type"] != "row");
    let targets = graphs.flat_map(|graph| graph["targets"].as_array().unwrap());
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter();
    let selectors = variables.filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?;
        Some(arguments.rsplit_once(',').unwrap().0)
    });
    targets
        .map(|target| target["expr"].as_str().unwrap())
        .chain(selectors)
        .map(|query| query.replace("$__rate_interval", "1m"))
        .map(|query| query.replace("$instance", ".*").replace("$group", ".*"))
        .collect()
}

/// Has the workload's service answer a request that makes calls, and one that fails.
fn make_requests(port: u16) {
    let mut web = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut store = TcpStream::connect(("127.0.0.1", port + 1)).unwrap();
    for (server, request) in [
        (&mut web, "GET /cart HTTP/1.1\r\nHost: a\r\n\r\n"),
        (&mut store, "*2\r\n$3\r\nDEL\r\n$1\r\na\r\n"),
    ] {
        server.set_read_timeout(Some(patience())).unwrap();
        server.write_all(request.as_bytes()).unwrap();
        assert!(server.read(&mut [0; 100]).unwrap() > 0);
    }
}

#[test]
fn host_only_prometheus_has_exact_counts_fires_the_alert_and_fills_the_dashboard() {
    needs_root!(alone);
    let program = Program::new('k');
    let server = Server::workload();
    // The counts are exact only if the budget sheds nothing.
    let daemon = Daemon::start(&format!(
        "preset = 'always-on'\nmax_overhead = '100%'\n{}{}",
        program.group("web", &format!("wakeup_threshold = '40ms'\ncollect = {WITH_SYSCALL}")),
        group("shop", &format!("pid = {}\nwakeup_threshold = 'off'", server.pid())),
    ));
    let prometheus = Prometheus::scraping(&daemon.address);
    program.run("threads 4 1000");
    let calls = || prometheus.query(r#"tracer_syscalls_total{group="web",syscall="getppid"}"#);
    eventually("a scrape", || !calls().is_empty());
    assert_eq!(calls(), [8000.0]);

    program.starve();
    let alert = || {
        let all = prometheus.api("alerts")["alerts"].as_array().unwrap().clone();
        all.into_iter().find(|alert| alert["state"] == "firing").unwrap_or_default()
    };
    eventually("the alert", || !alert().is_null());
    assert_eq!(alert()["labels"]["alertname"], "TracerLongWait");
    let advice = alert()["annotations"]["description"].as_str().unwrap().to_owned();
    let words = advice.split('`').nth(1).unwrap().strip_prefix("sudo tracer incidents").unwrap();
    assert!(
        finish(&mut daemon.incidents(words)).success().stdout.contains("currently running hog (")
    );

    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    program.run(&format!("read-from-disk {}/file 10", on_disk.path().display()));
    for query in dashboard_queries() {
        // Some panels hide what is zero, and nothing here stalls, is killed or is shed.
        let query = query.replace(" > 0", " >= 0");
        eventually(&query, || {
            let is_filled = prometheus.query(&query).iter().any(|value| value.is_finite());
            // A percentile takes requests after the first scrape of their series.
            if !is_filled {
                make_requests(server.port);
            }
            is_filled
        });
    }
}

#[test]
fn host_only_promtool_accepts_the_metrics_and_the_rules() {
    needs_root!();
    let target = Process::at_gate(&mut command(PYTHON, &format!("{KNOWN_PY} library")));
    let server = Server::workload();
    let all = "['summary', 'syscall', 'futex', 'fcntl', 'socketcall', 'wakeup', 'python']";
    let daemon = Daemon::start(&format!(
        "preset = 'always-on'\n{}{}",
        group(r#"a "b" \ é"#, &format!("pid = {}\ncollect = {all}", target.pid())),
        group("shop", &format!("pid = {}", server.pid())),
    ));
    target.finish().success();
    make_requests(server.port);
    eventually("the requests", || daemon.metrics().sum("requests_total", &["shop"]) > 0.0);
    let mut check = Process::start(&mut program("promtool", "check metrics"));
    check.send(&get(&daemon.address, "/metrics", "").text(200));
    check.finish().success();
    finish(&mut program("promtool", &format!("test rules {PACKAGING}/prometheus/alerts.test.yml")))
        .success();
}
