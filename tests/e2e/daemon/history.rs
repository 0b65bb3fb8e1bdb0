//! The history: what it gives for a past time, and what it survives.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::server::{BEARER, WITH_TOKEN, folder_with_token};
use super::{PRESET, Program};
use crate::harness::*;

#[test]
fn a_past_window_has_its_own_answer_after_a_reload_and_a_kill() {
    needs_root!(alone);
    let server = Server::workload();
    let idle = Program::new('h');
    let _idle = idle.gated("getppid 1");
    let shop = group("shop", &format!("pid = {}", server.pid()));
    let config = format!("{PRESET}{WITH_TOKEN}{shop}{}", idle.group("idle", ""));
    let mut daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    let began = unix_seconds();
    server.ask("/slow", 3);
    (0..2).for_each(|_| daemon.await_slice());
    let mended = unix_seconds();
    // This frees all stacks, as the daemon does by itself once a day.
    daemon.reload(&format!("collect = ['summary']\n{config}"), "reloaded");
    eventually("the hooks to come off", || !daemon.hooks().contains(&"mm_page_alloc".into()));
    daemon.reload(&config, "reloaded");
    server.ask("/pool", 2);
    daemon.await_slice();
    daemon.process.signal(Signal::KILL);
    eventually("the daemon to die", || !daemon.process.is_running());
    std::thread::sleep(std::time::Duration::from_secs(1));
    let daemon = Daemon::start_in(daemon.folder, &config, &mut tracer(""));
    daemon.await_slice();

    let first = daemon.history(&format!("--group shop --from {began} --to {mended}"));
    let (cause, answer) = first.answer();
    assert!(cause == "sleep" && answer.contains("be_slow"), "{answer}");
    assert_eq!([first.requests_named("GET /slow"), first.requests_named("GET /pool")], [3, 0]);
    let rest = daemon.history(&format!("--from {mended}"));
    let (_, answer) = rest.answer();
    assert!(
        answer.starts_with("In shop: GET /pool") && answer.contains("work_in_pool"),
        "{answer}"
    );
    assert_eq!(
        (rest.requests_named("GET /pool"), rest.lost("history_gaps")),
        (2, 1),
        "{}",
        rest.notes()
    );

    let page =
        get(&daemon.address, &format!("/history?group=shop&from={began}&to={mended}"), BEARER);
    assert!(page.text(200).contains("be_slow"));
    assert!(get(&daemon.address, "/history?from=tuesday", BEARER).text(400).contains("-10m"));
    finish(&mut history(&daemon.folder, "--group shoop")).exits(1, &["no group", "idle, shop"]);
    for entry in fs::read_dir(daemon.folder.join("state/history")).unwrap().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn host_only_samples_reach_a_comparison_and_go_tool_pprof_beside_a_profile_on_request() {
    needs_root!(alone);
    let program = Program::new('p');
    let _waiting = program.gated("getppid 1");
    let config = format!("{PRESET}{WITH_TOKEN}{}", program.group("web", ""));
    let daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    let calm = unix_seconds();
    daemon.await_slice();
    let _spinning = Process::start(&mut command(&program.path, "spin 0 60000 0"));
    let url =
        format!("http://me:0123456789abcdef@{}/debug/pprof/profile?group=web", daemon.address);
    let mut pprof =
        command("go", &format!("tool pprof -top -cum -symbolize=none -seconds=2 {url}"));
    let pprof = Process::start(pprof.env("PPROF_TMPDIR", daemon.folder.path()));
    let began = unix_seconds();
    let query = "/profile?group=web&seconds=1.5&format=json";
    let on_request = Report::parse(&get(&daemon.address, query, BEARER).text(200));
    assert_within(20.0, on_request.profile("cpu").through(&["workload::causes::spin"]), 1500);
    let top = pprof.finish().success().stdout;
    assert!(top.contains("workload::causes::spin"), "{top}");

    let query = format!("/profile?group=web&from={began}&format=json");
    let steady = Report::parse(&get(&daemon.address, &query, BEARER).text(200));
    let expected = steady.0["session"]["duration_ns"].as_u64().unwrap() * 19 / 1_000_000_000;
    assert_within(20.0, steady.profile("cpu").through(&["workload::causes::spin"]), expected);
    let words = format!("--from -1s --diff {} -f folded", calm - 0.8);
    let changes = finish(&mut history(&daemon.folder, &words)).success().stdout;
    assert!(
        changes.lines().any(|row| row.contains("causes::spin") && row.contains(" 0 ")),
        "{changes}"
    );
}

#[test]
fn host_only_a_full_disk_leaves_a_gap_and_the_history_goes_on() {
    needs_root!();
    let program = Program::new('f');
    let _waiting = program.gated("getppid 1");
    let folder = Folder::new();
    let state = folder.join("state");
    let script = format!(
        "mkdir {state} && mount -t tmpfs -o size=256k,mode=700 none {state} && exec $TRACER \"$@\""
    );
    let mut confined = shell("/usr/bin/unshare --mount", &script);
    let config = format!("slice = '250ms'\nhistory = true\n{}", program.group("web", ""));
    let mut daemon = Daemon::start_in(folder, &config, confined.arg("sh"));
    let state = format!("/proc/{}/root{state}", daemon.process.pid());
    let read = || finish(&mut tracer(&format!("history --state-dir {state} -c syscall -f json")));
    let calls = |count| {
        eventually("the calls", || {
            let finished = read();
            finished.status == 0
                && Report::parse(&finished.stdout).counts("syscall").get("getppid") == Some(&count)
        })
    };
    program.run("getppid 70");
    calls(70);

    fs::write(format!("{state}/filler"), vec![1; 1 << 20]).unwrap_err();
    daemon.process.says("No space left");
    eventually("more losses", || {
        daemon.metrics().sum("lost_events_total", &["history_not_saved"]) >= 6.0
    });
    fs::remove_file(format!("{state}/filler")).unwrap();
    daemon.process.says("being written again");
    program.run("getppid 5");
    calls(75);
    // The other gap is before the daemon's start.
    assert_eq!(Report::parse(&read().stdout).lost("history_gaps"), 2);
}
