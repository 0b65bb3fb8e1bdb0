//! The daemon's preset for a long time: first undisturbed, and then with restarts, SIGKILL and a full disk.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{assert_all_freed, kernel_objects};
use crate::harness::*;

const MINUTES: &str = "TRACER_SOAK_MINUTES";
const REQUEST: &str = "GET /cart/{id}";
const REQUESTS_PER_ROUND: u64 = 40;
const PAUSE: Duration = Duration::from_secs(2);
const ROUNDS_PER_LIFE: usize = 10;

/// A service, a stream of brief processes, and a small disk that outlives each daemon.
struct Machine {
    shop: Server,
    _redis: Server,
    /// Holds the mount namespace in which the daemon's state is on that disk.
    mounts: Process,
    state: String,
    brief: String,
    config: String,
    served: u64,
}

impl Machine {
    fn new(folder: &Folder) -> Self {
        let redis = Server::start("redis");
        let shop = Server::in_front_of("gunicorn", &redis);
        let state = folder.join("state");
        let script = format!(
            "mkdir {state} && mount -t tmpfs -o size=64m,mode=700 none {state} && echo ready && cat"
        );
        let mounts = Process::at_gate(&mut shell("/usr/bin/unshare --mount", &script));
        let name = unique_name('k');
        let config = format!(
            "preset = 'always-on'\nmax_overhead = 'off'\n\
             [history]\nmax_size = '32MB'\n[incidents]\nmax_size = '8MB'\n{}{}{}",
            group("web", &format!("pid = {}", shop.pid())),
            group("cache", &format!("pid = {}", redis.pid())),
            group("brief", &format!("comm = '{name}'")),
        );
        let state = format!("/proc/{}/root{state}", mounts.pid());
        let brief = folder.copy_program(WORKLOAD, &name);
        Self { shop, _redis: redis, mounts, state, brief, config, served: 0 }
    }

    fn start_daemon(&self, folder: Folder) -> Daemon {
        let mut inside = command("nsenter", &format!("--mount --target {}", self.mounts.pid()));
        Daemon::start_in(folder, &self.config, inside.arg(tracer_path()))
    }

    /// Every reply must be right, whatever is happening to the daemon.
    fn round(&mut self) {
        let address = format!("127.0.0.1:{}", self.shop.port);
        for _ in 0..REQUESTS_PER_ROUND {
            self.served += 1;
            get(&address, "/cart/5", "").text(200);
        }
        finish(&mut command(&self.brief, "forks 2 10")).success();
        std::thread::sleep(PAUSE);
    }

    fn history(&self, from: f64) -> Finished {
        finish(&mut tracer(&format!(
            "history --state-dir {} --group web --from {from} -c requests -f json",
            self.state
        )))
    }

    /// Fills the disk until the daemon has lost a slice to that.
    fn fill_disk(&mut self, daemon: &mut Daemon) {
        let filler = format!("{}/filler", self.state);
        fs::write(&filler, vec![1; 65 << 20]).unwrap_err();
        eventually("a slice to be lost", || {
            self.round();
            daemon.metrics().sum("lost_events_total", &["history_not_saved"]) > 0.0
        });
        fs::remove_file(filler).unwrap();
        daemon.process.says("being written again");
    }
}

/// Checks that a daemon has counted these many requests, or has said that it lost some.
#[track_caller]
fn assert_counted(daemon: &Daemon, served: u64) {
    let metrics = daemon.metrics();
    let counted = metrics.sum("requests_total", &["web", "server", REQUEST]) as u64;
    let lost = metrics.series("lost_events_total", &[]);
    let lost = lost.filter(|(series, _)| series.contains("request")).map(|(_, count)| count);
    let lost = lost.sum::<f64>() as u64;
    assert!((counted..=counted + lost).contains(&served), "{counted} and {lost} of {served}");
}

/// Returns the daemon's own memory in kB, and how many descriptors it has.
fn footprint(daemon: &Daemon) -> [u64; 2] {
    let folder = format!("/proc/{}", daemon.process.pid());
    let status = fs::read_to_string(format!("{folder}/status")).unwrap();
    let size = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    [size.parse().unwrap(), fs::read_dir(format!("{folder}/fd")).unwrap().count() as u64]
}

/// What the history holds grows for the half hour of a file, so a little growth is no leak.
fn assert_no_leak(footprints: &[[u64; 2]]) {
    let quarters = footprints.chunks_exact(footprints.len() / 4).take(4);
    let least = |quarter: &[[u64; 2]]| {
        [0, 1].map(|column| quarter.iter().map(|footprint| footprint[column]).min().unwrap())
    };
    let quarters = Vec::from_iter(quarters.map(least));
    println!("kB and descriptors, by quarter: {quarters:?}");
    let [[early_size, early_descriptors], [late_size, late_descriptors]] =
        [quarters[1], quarters[3]];
    assert!(late_size < early_size + early_size / 5 && late_descriptors <= early_descriptors + 4);
}

#[test]
#[ignore = "stress"]
fn host_only_the_preset_leaks_nothing_and_accounts_for_every_request() {
    needs_root!();
    let minutes: u64 = std::env::var(MINUTES).map_or(4, |minutes| minutes.parse().unwrap());
    let half = Duration::from_secs(30 * minutes);
    let folder = Folder::new();
    let mut machine = Machine::new(&folder);
    let first_second = unix_seconds();
    let mut daemon = machine.start_daemon(folder);

    let began = Instant::now();
    let mut footprints = Vec::new();
    while began.elapsed() < half {
        machine.round();
        daemon.metrics();
        footprints.push(footprint(&daemon));
    }
    assert_no_leak(&footprints);

    // The requests that the history may lack, as they came just before SIGKILL or on a full disk.
    let mut at_risk = 0;
    let mut served_before = 0;
    let mut lives = 0;
    while began.elapsed() < 2 * half || lives < 3 {
        if lives % 3 == 2 {
            await_slice_in(&machine.state);
            let before = machine.served;
            machine.fill_disk(&mut daemon);
            at_risk += machine.served - before;
        }
        (0..ROUNDS_PER_LIFE).for_each(|_| machine.round());
        await_slice_in(&machine.state);
        assert_counted(&daemon, machine.served - served_before);

        machine.round();
        let objects = kernel_objects(daemon.process.pid());
        let Daemon { process, folder, .. } = daemon;
        if lives % 3 == 1 {
            at_risk += REQUESTS_PER_ROUND;
            process.signal(Signal::KILL);
            process.finish().exits(-9, &[]);
        } else {
            process.signal(Signal::TERM);
            process.finish().success();
        }
        assert_all_freed(&objects);
        daemon = machine.start_daemon(folder);
        served_before = machine.served;
        lives += 1;
    }

    let report = Report::parse(&machine.history(first_second).success().stdout);
    let kept = report.requests_named(REQUEST);
    let served = machine.served;
    println!(
        "{lives} restarts; {kept} of {served} requests are in the history, {at_risk} were at risk"
    );
    println!("lost: {}", report.0["quality"]["lost"]);
    assert!((kept..=kept + at_risk).contains(&served) && report.lost("history_gaps") >= lives);
}
