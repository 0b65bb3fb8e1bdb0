//! `tracer top`, through a real pseudo-terminal.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

const ESCAPE: &str = "\x1b";
const LEFT: &str = "\x1b[D";
const RIGHT: &str = "\x1b[C";

fn top(folder: &Folder, words: &str) -> Terminal {
    let words = format!("top --interval 200ms --state-dir {} {words}", folder.join("state"));
    Terminal::start(tracer(&words).current_dir(folder.path()))
}

/// Returns the words of the first line that has this text.
fn line_with<'a>(screen: &'a str, text: &str) -> Vec<&'a str> {
    screen.lines().find(|line| line.contains(text)).unwrap().split_whitespace().collect()
}

#[test]
fn a_row_leads_to_the_cause_and_its_function_and_is_saved() {
    needs_root!(alone);
    let folder = Folder::new();
    let server = Server::workload();
    let idle = gated("getppid 1");
    let mut top = top(&folder, &format!("--window 60s {} {}", idle.pid(), server.pid()));
    top.shows(&["LIVE", "processes: 2"]);
    server.ask("/slow", 4);
    let screen = top.shows(&["└ wait_here (service.rs:", "sleeping", "GET /slow takes"]);
    assert!(screen.lines().nth(2).unwrap().contains(&server.pid().to_string()), "{screen}");

    top.press("\r");
    top.shows(&["1 Answer", "be_slow"]);
    top.press("\t");
    top.shows(&["blocked in clock_nanosleep", "be_slow", "[idle]"]);
    top.press("3");
    top.await_screen(|screen| {
        screen.contains("REQUEST SERVED") && line_with(screen, "GET /slow")[0] == "4"
    });
    top.shows(&["GET /slow in workload", "took 3"]);
    top.press("4");
    top.shows(&["WAIT", "clock_nanosleep"]);
    top.press("5");
    top.shows(&["TID", &server.pid().to_string(), "accept"]);

    top.press(" ");
    top.shows(&["PAUSED"]);
    server.ask("/slow", 1);
    top.press("w");
    let saved = line_with(&top.shows(&["Saved top-"]), "Saved")[1].trim_end_matches('.').to_owned();
    let report =
        finish(tracer(&format!("report {saved} -f json")).current_dir(folder.path())).success();
    let report = Report::parse(&report.stdout);
    let (cause, answer) = report.answer();
    assert!(cause == "sleep" && answer.contains("be_slow"), "{answer}");
    assert_eq!(report.counts("requests"), [("GET /slow", 4)].into());
    assert_eq!(report.list("summary", "processes").len(), 1);
    top.press("q");
    assert_eq!(top.status(), 0);
}

#[test]
fn the_list_sorts_filters_fits_any_size_and_runs_no_name() {
    needs_root!(alone);
    let folder = Folder::new();
    let busy =
        Process::start(&mut command(folder.copy_program(WORKLOAD, "zbusy"), "spin 0 600000 0"));
    let hostile = Process::at_gate(&mut command(
        folder.copy_program(WORKLOAD, "a\x1b[2J\x07界"),
        "getppid 1",
    ));
    let mut top = top(&folder, &format!("--window 1s {} {}", hostile.pid(), busy.pid()));
    let is_first = |name: &'static str| {
        move |screen: &str| screen.lines().nth(2).is_some_and(|line| line.contains(name))
    };
    top.shows(&["a\\x1b[2J\\x07界", "running on a CPU"]);
    let screen = top.await_screen(is_first("zbusy"));
    let cpu: f64 = line_with(&screen, "zbusy")[3].parse().unwrap();
    assert!((50.0..=100.0).contains(&cpu), "{screen}");
    top.press("S");
    top.await_screen(is_first("[2J"));
    top.press("r");
    top.await_screen(is_first("zbusy"));
    top.press("/BUS\r");
    top.await_screen(|screen| screen.contains("with \"BUS\": 1") && !screen.contains("[2J"));
    top.press(ESCAPE);
    top.shows(&["processes: 2"]);
    top.press("g");
    top.shows(&["groups: 2", &format!("pid {}", busy.pid())]);

    for (keys, text) in [("g", "LIV"), ("2", "LIV"), ("?", "LIV")] {
        top.press(keys);
        for (columns, rows) in [(20, 5), (4, 2), (200, 60)] {
            top.resize(columns, rows);
            top.await_screen(|screen| {
                screen.contains(text)
                    && (columns < 200
                        || screen.lines().nth(59).is_some_and(|last| !last.is_empty()))
            });
        }
    }
    top.shows(&["Columns", "HELD%"]);
    top.press("x");
    eventually("an earlier window to step to", || {
        top.press(LEFT);
        std::thread::sleep(std::time::Duration::from_millis(200));
        top.await_screen(|_| true).contains("PAUSED")
    });
    top.press("t-1h\r");
    top.shows(&["There is nothing of that time", "a daemon keeps history"]);
    drop([busy, hostile]);
    top.press("n");
    top.shows(&["have exited"]);
}

#[test]
fn the_terminal_is_restored_however_top_ends() {
    needs_root!();
    let folder = Folder::new();
    let target = gated("getppid 1");
    let start = || {
        let top = top(&folder, &target.pid().to_string());
        top.shows(&["LIVE"]);
        top
    };
    let mut top = start();
    top.press("\x1a");
    top.await_restored();
    eventually("it to go on", || {
        top.signal(Signal::CONT);
        top.await_screen(|_| true).contains("LIVE")
    });
    top.press("\x03");
    assert_eq!(top.status(), 0);
    top.await_restored();
    for (signal, status) in [(Signal::TERM, 143), (Signal::KILL, -9)] {
        let mut top = start();
        top.signal(signal);
        assert_eq!(top.status(), status);
        top.await_restored();
    }
}

#[test]
fn it_steps_back_into_the_history_of_a_daemon() {
    needs_root!(alone);
    let server = Server::workload();
    let shop = group("shop", &format!("pid = {}", server.pid()));
    let daemon = Daemon::start(&format!(
        "preset = 'always-on'\nslice = '250ms'\nmax_overhead = 'off'\n{shop}"
    ));
    let began = unix_seconds();
    server.ask("/pool", 3);
    daemon.await_slice();

    let mut past = top(&daemon.folder, &format!("--from {began}"));
    past.shows(&["HISTORY", "GET /pool takes", "work_in_pool"]);
    let mut top = top(&daemon.folder, &format!("--window 60s {}", server.pid()));
    top.shows(&["LIVE", "mostly idle"]);
    top.press(LEFT);
    top.shows(&["HISTORY", "GET /pool takes", "work_in_pool"]);
    top.press(RIGHT);
    top.shows(&["LIVE", "mostly idle"]);
    past.press("w");
    past.shows(&["Saved top-"]);
}

#[test]
fn what_cannot_work_is_refused_on_the_ordinary_screen() {
    needs_root!();
    let folder = Folder::new();
    finish(&mut tracer("top 1")).exits(2, &["needs a terminal", "tracer attach"]);
    for (words, status, text) in [
        ("4194305", 1, "no process has pid"),
        ("--from -1h", 1, "cannot read"),
        ("--from noon", 2, "--from cannot be"),
        ("4194305 --window 2h", 2, "shorten --window"),
    ] {
        let mut top = top(&folder, words);
        assert_eq!(top.status(), status, "{words}");
        top.shows(&[text]);
        top.await_restored();
    }
}

#[test]
#[ignore = "traces the whole machine"]
fn guest_only_without_targets_it_has_every_process_in_its_service() {
    needs_guest!();
    let folder = Folder::new();
    let cgroup = "/sys/fs/cgroup/spinner.service";
    fs::create_dir(cgroup).unwrap();
    let busy = Process::start(&mut command(WORKLOAD, "spin 0 600000 0"));
    fs::write(format!("{cgroup}/cgroup.procs"), busy.pid().to_string()).unwrap();
    let mut top = top(&folder, "--window 3s");
    top.shows(&[&format!("{} workload", busy.pid()), "running on a CPU"]);
    top.press("g");
    top.shows(&["spinner.service", "other"]);
    drop(busy);
    fs::remove_dir(cgroup).unwrap();
}
