//! `max_overhead`.

use super::PRESET;
use crate::harness::*;

const CALLS: &str = "
import os, select
def tick(): pass
print('ready', flush=True)
while not select.select([0], [], [], 0)[0]:
    for _ in range(10000): tick()
";

#[test]
fn host_only_pythons_probes_are_shed_and_tried_again_and_the_history_says_so() {
    needs_root!(alone);
    let folder = Folder::new();
    let target = Process::at_gate(&mut command(PYTHON, &folder.script("calls.py", CALLS)));
    let web = group("web", &format!("pid = {}\ncollect = ['summary', 'python']", target.pid()));
    let mut daemon = Daemon::start(&format!("{}{web}", PRESET.replace("'off'", "'3%'")));
    let shedding = daemon.process.says("shedding python in web");
    let percent: f64 = shedding.split(['%', ' ']).find_map(|word| word.parse().ok()).unwrap();
    assert!((50.0..110.0).contains(&percent), "{shedding}");

    daemon.await_slice();
    let before = daemon.metrics();
    assert_eq!(before.sum("collector_shed", &["web", "python"]), 1.0);
    assert_eq!(
        ["python", "summary"].map(|name| before.sum("collector_active", &[name])),
        [0.0, 1.0]
    );
    assert!(!daemon.hooks().contains(&"sys_enter".into()));
    daemon.await_slice();
    let after = daemon.metrics();
    let gain = |metric| after.sum(metric, &[]) - before.sum(metric, &[]);
    assert!(gain("python_calls_total") == 0.0 && gain("cpu_seconds_total") > 0.0);
    let report = daemon.history("--from -1m");
    assert!(
        report.notes().contains("python was off in web for") && report.lost("over_budget") == 1
    );

    daemon.process.says("trying python again in web");
    let calls = after.sum("python_calls_total", &[]);
    eventually("more calls", || daemon.metrics().sum("python_calls_total", &[]) > calls);
}
