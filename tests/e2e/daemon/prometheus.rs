//! The daemon under a real Prometheus, with the rules and the dashboard that are shipped.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::Program;
use crate::harness::*;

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

#[test]
fn host_only_prometheus_has_exact_counts_fires_the_alert_and_fills_the_dashboard() {
    needs_root!(alone);
    let program = Program::new('k');
    let daemon = Daemon::start(&program.group("web", "wakeup_threshold = '40ms'"));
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

    let dashboard = fs::read_to_string(format!("{PACKAGING}/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let queries =
        panels.iter().flat_map(|it| it["targets"].as_array().unwrap()).map(|it| &it["expr"]);
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter();
    for query in queries.chain(variables.filter(|it| it["type"] == "query").map(|it| &it["query"]))
    {
        let query = query.as_str().unwrap().replace("$__rate_interval", "1m");
        let query = query.replace("$instance", ".*").replace("$group", ".*");
        let selector = query.strip_prefix("label_values(").map(|it| it.rsplit_once(',').unwrap().0);
        eventually(&query, || {
            prometheus.query(selector.unwrap_or(&query)).iter().any(|it| it.is_finite())
        });
    }
}

#[test]
fn host_only_promtool_accepts_the_metrics_and_the_rules() {
    needs_root!();
    let target = Process::at_gate(&mut command(PYTHON, &format!("{KNOWN_PY} library")));
    let all = "['summary', 'syscall', 'futex', 'fcntl', 'socketcall', 'wakeup', 'python']";
    let daemon =
        Daemon::start(&group(r#"a "b" \ é"#, &format!("pid = {}\ncollect = {all}", target.pid())));
    target.finish().success();
    let mut check = Process::start(&mut program("promtool", "check metrics"));
    check.send(&get(&daemon.address, "/metrics", "").text(200));
    check.finish().success();
    finish(&mut program("promtool", &format!("test rules {PACKAGING}/prometheus/alerts.test.yml")))
        .success();
}
