//! The preset: its hooks, its metrics and its incidents.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{PRESET, Program};
use crate::harness::*;

const DEADLOCK: &str = "
import sys, threading, time
first, second = threading.Lock(), threading.Lock()
def deposit():
    with first:
        time.sleep(0.2)
        second.acquire()
def withdraw():
    with second:
        time.sleep(0.2)
        first.acquire()
print('ready', flush=True)
input()
for work in deposit, withdraw, threading.Event().wait:
    threading.Thread(target=work, daemon=True).start()
sys.stdin.read()
";

fn shown(daemon: &Daemon, incident: &Value, format: &str) -> String {
    let words = format!("{} -f {format}", incident["id"].as_str().unwrap());
    finish(&mut daemon.incidents(&words)).success().stdout
}

#[test]
fn host_only_a_slow_call_is_an_incident_with_its_code_and_its_culprit_and_the_metrics_are_exact() {
    needs_root!(alone);
    let redis = Server::start("redis");
    let shop = Server::in_front_of("gunicorn", &redis);
    let web = group("web", &format!("pid = {}\nrequest_threshold = '300ms'", shop.pid()));
    let cache = group("cache", &format!("pid = {}\nrequest_threshold = 'off'", redis.pid()));
    let daemon = Daemon::start(&format!("{PRESET}{web}{cache}"));
    assert!(!daemon.hooks().iter().any(|name| name.starts_with("sys_")), "{:?}", daemon.hooks());
    let address = format!("127.0.0.1:{}", shop.port);
    (0..12).for_each(|_| drop(get(&address, "/cart/5", "").text(200)));
    (0..12).for_each(|_| drop(get(&address, "/insult", "").text(500)));

    let signal = |name| finish(command("sh", "-c").arg(format!("kill -{name} {}", redis.pid())));
    signal("STOP").success();
    let began = Instant::now();
    let slow = std::thread::spawn(move || get(&address, "/cart/1", "").text(200));
    let incident = daemon.await_incident("request");
    let summary = incident["summary"].as_str().unwrap();
    assert!(summary.starts_with("GET /cart/{id} is unfinished after"), "{summary}");
    assert!(summary.contains("redis-server") && summary.contains("load_cart"), "{summary}");
    assert_eq!(
        (&incident["culprit_pid"], &incident["culprit_group"]),
        (&redis.pid().into(), &"cache".into())
    );
    let text = shown(&daemon, &incident, "text");
    assert!(
        text.starts_with("GET /cart/{id} is unfinished") && text.lines().count() < 150,
        "{text}"
    );
    std::thread::sleep(Duration::from_millis(1500).saturating_sub(began.elapsed()));
    let stopped = began.elapsed().as_secs_f64();
    signal("CONT").success();
    slow.join().unwrap();

    shop.await_idle();
    daemon.await_slice();
    let metrics = daemon.metrics().complete();
    let requests = |labels: &[&str]| metrics.sum("requests_total", labels);
    assert_eq!(requests(&["web", "server", "GET /cart/{id}"]), 13.0);
    assert_eq!(requests(&["web", "client", "cache", "GET"]), 61.0);
    assert_eq!(metrics.sum("request_errors_total", &["web", "server", "other"]), 12.0);
    assert!(!metrics.0.keys().any(|series| series.contains("insult")));
    assert_eq!(metrics.sum("request_duration_seconds_bucket", &["web", "server", "1"]), 24.0);
    let held_up = metrics.sum("held_up_seconds_total", &["web", "network", "cache"]);
    // Until a wait has its stack, after half a second, a slice that lies wholly within it looks idle.
    assert!((stopped - 0.6..stopped + 0.2).contains(&held_up), "{held_up} of {stopped}");
    assert!(
        metrics.sum("resident_bytes", &["web"]) > 1e7 && metrics.sum("process_threads", &[]) > 1.0
    );
}

#[test]
fn a_deadlock_is_saved_once_while_it_lasts_and_an_idle_thread_is_no_stall() {
    needs_root!();
    let folder = Folder::new();
    let mut target = Process::at_gate(&mut command(PYTHON, &folder.script("bank.py", DEADLOCK)));
    let keys = format!("pid = {}\nstall_threshold = '1s'\nwakeup_threshold = 'off'", target.pid());
    let daemon =
        Daemon::start(&format!("{PRESET}[incidents]\ninterval = 0\n{}", group("bank", &keys)));
    target.send("\n");
    let incident = daemon.await_incident("stall");
    let (cause, answer) = Report::parse(&shown(&daemon, &incident, "json")).answer();
    assert!(answer.contains("looks deadlocked"), "{answer}");
    assert!(
        cause == "lock" && answer.contains("deposit") && answer.contains("withdraw"),
        "{answer}"
    );
    eventually("both stalls", || daemon.metrics().sum("stalled_threads", &[]) == 2.0);

    let saved = daemon.listed_incidents().len();
    (0..3).for_each(|_| daemon.await_slice());
    let incidents = daemon.listed_incidents();
    assert!(saved <= 2 && incidents.len() <= 2, "{incidents:#?}");
    assert!(daemon.history("--from -1s").answer().1.contains("looks deadlocked"));
    target.finish().success();
    eventually("the stalls to end", || daemon.metrics().sum("stalled_threads", &[]) == 0.0);
}

#[test]
fn host_only_the_sockets_own_tracepoints_count_the_same_bytes_or_say_what_they_miss() {
    needs_root!();
    let program = Program::new('b');
    let daemon = Daemon::start(&program.group("web", "collect = ['summary']"));
    assert!(!daemon.hooks().iter().any(|name| name.starts_with("sys_")), "{:?}", daemon.hooks());
    let output = command(&program.path, "every-transfer").stderr(Stdio::null()).output().unwrap();
    let rows = String::from_utf8(output.stdout).unwrap();
    let total = |op| -> f64 {
        rows.lines().filter_map(|row| row.strip_prefix(op)?.parse::<f64>().ok()).sum()
    };
    let metrics = daemon.metrics();
    // Its first write is to standard error, and one read is a splice.
    assert_eq!(metrics.sum("socket_bytes_total", &["write"]), total("WRITE ") - 11.0);
    assert_eq!(metrics.sum("socket_bytes_total", &["read"]), total("READ ") - 1000.0);
    assert!(metrics.sum("lost_events_total", &["uncounted_io"]) > 0.0);
    assert!(
        !metrics
            .0
            .keys()
            .any(|series| series.starts_with("process_") || series.starts_with("disk_"))
    );
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_kill_for_lack_of_memory_is_an_incident_with_the_code_that_grew() {
    needs_guest!();
    let unit = "/sys/fs/cgroup/leaks.service";
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
    fs::create_dir(unit).unwrap();
    fs::write(format!("{unit}/memory.max"), "60M").unwrap();
    let script = format!("echo 0 >{unit}/cgroup.procs; exec $WORKLOAD leak 200");
    let target = Process::at_gate(shell("", &script).env("GATED", "1"));
    let daemon = Daemon::start(
        "preset = 'always-on'\nslice = '1s'\nwakeup_threshold = 'off'\nmax_overhead = 'off'\n",
    );
    assert_eq!(target.finish().status, -9);

    let incident = daemon.await_incident("oom");
    let summary = incident["summary"].as_str().unwrap();
    assert!(summary.contains("killed for lack of memory") && summary.contains("leak"), "{summary}");
    let metrics = daemon.metrics();
    assert_eq!(metrics.sum("oom_kills_total", &["leaks.service"]), 1.0);
    assert_eq!(
        metrics.0[r#"group_info{group="leaks.service",unit="leaks.service",namespace="",pod="",container=""}"#],
        1.0
    );
}
