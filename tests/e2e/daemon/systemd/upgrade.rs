//! The upgrade from the last release's package. `cargo xtask vm --upgrade-from DEB` brings that.

use std::collections::BTreeSet;
use std::fs;

use super::{ADDRESS, BEARER, OPTIONS, add_service, sh};
use crate::harness::*;

const CONFIGURATION: &str = "/etc/tracer/tracer.toml";

/// Returns the name and the type of each metric, and the names of the labels of each series.
fn layout_of_metrics() -> BTreeSet<String> {
    let reply = get(ADDRESS, "/metrics", "");
    let layout = |line: &str| match line.starts_with('#') {
        true => line.starts_with("# TYPE").then(|| line.to_owned()),
        false => Some(line.rsplit_once(' ')?.0.split('"').step_by(2).collect()),
    };
    reply.text(200).lines().filter_map(layout).collect()
}

/// Runs a service until it has had an incident, and returns how many calls the daemon has counted.
fn count_calls() -> u64 {
    sh("systemctl start calls");
    eventually("an incident", || {
        Metrics::scrape(ADDRESS).sum("incidents_total", &["calls.service"]) > 0.0
    });
    Metrics::scrape(ADDRESS).calls("calls.service", "getppid")
}

#[test]
#[ignore = "runs in a guest"]
fn systemd_only_an_upgrade_keeps_the_configuration_the_metrics_and_the_incidents() {
    needs_guest!();
    add_service("calls", "oneshot", &format!("{WORKLOAD} threads 2 500"));
    sh("/usr/bin/dpkg -i /released.deb
        cd /etc/tracer; echo 0123456789abcdef >token; chown root:tracer token; chmod 640 token
        echo 'token_file = \"token\"' >>tracer.toml; echo 'wakeup_threshold = \"1us\"' >>tracer.toml
        systemctl enable --now tracer");
    assert_eq!(count_calls(), 2000);
    let old_version = sh("tracer --version");
    let old_layout = layout_of_metrics();
    let configuration = fs::read(CONFIGURATION).unwrap();
    let incidents = sh("ls /var/lib/tracer/incidents");
    assert!(!incidents.is_empty());

    // With no input, a question about the configuration would be a failure.
    sh("/usr/bin/dpkg -i /tracer.deb </dev/null
        systemctl is-enabled tracer; systemctl is-active tracer
        test /proc/$(systemctl show -P MainPID tracer)/exe -ef /usr/bin/tracer");
    assert_ne!(sh("tracer --version"), old_version);
    assert_eq!(fs::read(CONFIGURATION).unwrap(), configuration);
    assert!(!fs::exists(OPTIONS).unwrap());

    assert_eq!(count_calls(), 2000);
    let layout = layout_of_metrics();
    assert_eq!(Vec::from_iter(old_layout.difference(&layout)), [""; 0]);
    let listed = sh("tracer incidents");
    for id in incidents.lines().filter_map(|name| name.strip_suffix(".tracer")) {
        assert!(listed.contains(id), "{id} is not in {listed}");
        get(ADDRESS, &format!("/incidents/{id}"), BEARER).text(200);
    }
}
