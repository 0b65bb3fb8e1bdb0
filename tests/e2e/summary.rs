//! `summary`: the parts add up, and the first sentence names the true cause, also without paths.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::Value;

use crate::harness::*;

fn ns(thread: &Value, key: &str) -> u64 {
    thread[format!("{key}_ns")].as_u64().unwrap()
}

/// Checks that every thread's parts add up, and gives the opening sentence.
#[track_caller]
fn diagnosed(report: &Report, cause: &str) -> String {
    for thread in report.list("summary", "threads") {
        let parts = ["on_cpu", "runnable", "stolen", "blocked"].map(|key| ns(thread, key));
        assert_within(1.0, parts.iter().sum(), ns(thread, "lifetime"));
        let listed: u64 =
            thread["blocked"].as_array().unwrap().iter().map(|it| it["ns"].as_u64().unwrap()).sum();
        assert!(listed.abs_diff(ns(thread, "blocked")) <= ns(thread, "lifetime") / 100, "{thread}");
    }
    let diagnosis = &report.0["reports"]["summary"]["diagnosis"];
    assert_eq!(
        diagnosis["cause"], cause,
        "{diagnosis} {}",
        report.0["reports"]["summary"]["waits"]
    );
    diagnosis["sentences"][0].as_str().unwrap().into()
}

#[test]
fn on_cpu_time_is_each_threads_own_clock() {
    needs_root!();
    let (report, printed) =
        trace("-c summary", if in_guest() { "burn 3 2000" } else { "burn 3 300" });
    assert_eq!(printed.lines().count(), 3);
    for (tid, clock) in printed.lines().filter_map(|line| line.split_once(' ')) {
        let thread = report
            .list("summary", "threads")
            .iter()
            .find(|it| it["tid"] == tid.parse::<u64>().unwrap());
        assert_within(2.0, ns(thread.unwrap(), "on_cpu"), clock.parse().unwrap());
    }
}

#[test]
fn a_thousand_idle_threads_do_not_drown_a_busy_one() {
    needs_root!(alone);
    // The session ends before the pool does: an emulated CPU takes seconds to end its threads.
    let folder = Folder::new();
    let mut target = gated("spin 1 60000 1000");
    target.send("\n");
    let tracer = Process::tracing(&mut tracer(&format!(
        "attach {} -c summary -d 2 -o - -o {}",
        target.pid(),
        folder.join("all.json")
    )));
    let screen = tracer.finish().success().stdout;
    assert!(screen.lines().count() <= 30 && screen.contains("pool-*"), "{screen}");
    let report = Report::read(&folder.join("all.json"));
    assert_eq!(report.list("summary", "threads").len(), 1001);
    assert!(diagnosed(&report, "cpu").contains("is CPU-bound") && screen.contains("-o cpu.svg"));
}

#[test]
fn a_starved_thread_is_runnable_and_names_its_neighbour() {
    needs_root!(alone);
    let folder = Folder::new();
    let _neighbour =
        Process::start(&mut command(folder.copy_program(WORKLOAD, "neighbour"), "spin 0 60000 0"));
    let (report, _) = trace("-c summary", "spin 0 2000 0");
    assert!(diagnosed(&report, "runnable").contains("behind neighbour ("));
    let thread = &report.list("summary", "threads")[0];
    assert!(
        ns(thread, "runnable") > 600_000_000 && ns(thread, "blocked") < 500_000_000,
        "{thread}"
    );
}

#[test]
fn a_slow_server_is_named_by_its_address() {
    needs_root!(alone);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        while client.read_exact(&mut [0]).is_ok() {
            std::thread::sleep(Duration::from_millis(200));
            client.write_all(b"!").unwrap();
        }
    });
    let sentence = diagnosed(&trace("-c summary", &format!("ask {address}")).0, "network");
    assert!(sentence.contains(&format!("recvfrom on the socket to {address}")), "{sentence}");
}

#[test]
fn a_contended_mutex_is_a_lock() {
    needs_root!(alone);
    let (report, _) = trace("-c summary", "contend");
    assert!(diagnosed(&report, "lock").contains("futex"));
    assert!(
        diagnosed(&trace_native("-c summary", "plain", "contend").0, "lock")
            .contains("futex on lock 0x")
    );
}

/// A Python lock is a semaphore, as is the queue on which a pool's workers wait.
#[test]
fn a_slow_python_lock_is_a_lock_and_an_idle_pool_is_not() {
    needs_root!(alone);
    let waits_for_a_lock = |script: &str| {
        let (report, _) = run("-c summary", PYTHON, &["-Ic", script]);
        let is_long = |wait: &&Value| wait["ns"].as_u64().unwrap() > 1_000_000_000;
        let mut long = report.list("summary", "waits").iter().filter(is_long);
        long.any(|it| it["idle"] == false && it["what"].as_str().unwrap().contains("futex"))
    };
    assert!(waits_for_a_lock(
        "import threading, time\n\
         lock = threading.Lock()\n\
         def work():\n for _ in range(4):\n  with lock: time.sleep(0.1)\n  time.sleep(0.03)\n\
         for _ in range(4): threading.Thread(target=work).start()"
    ));
    assert!(waits_for_a_lock(
        "import threading, time\n\
         lock = threading.Lock()\n\
         def once():\n with lock: time.sleep(0.5)\n\
         for _ in range(4): threading.Thread(target=once).start()"
    ));
    assert!(!waits_for_a_lock(
        "import concurrent.futures, time\n\
         with concurrent.futures.ThreadPoolExecutor(4) as pool:\n \
          list(pool.map(time.sleep, [0.05] * 4)); time.sleep(1)"
    ));
    assert!(!waits_for_a_lock(
        "import concurrent.futures, time\n\
         pool = concurrent.futures.ThreadPoolExecutor(4)\n\
         list(pool.map(time.sleep, [0.05] * 4))\n\
         for _ in range(200): pool.submit(int); time.sleep(0.005)"
    ));
}

#[test]
fn fsync_is_the_disk() {
    needs_root!(alone);
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let (report, _) = trace("-c summary", &format!("sync {}/journal", on_disk.path().display()));
    let waits = report.list("summary", "waits");
    assert!(
        waits.iter().any(|it| it["what"].as_str().unwrap().contains("fsync on file journal")),
        "{waits:?}"
    );
    let is_fsync = |wait: &&Value| wait["what"].as_str().unwrap().contains("fsync");
    assert!(waits.iter().filter(is_fsync).all(|wait| wait["idle"] == false), "{waits:?}");
}

/// An emulated disk is as fast as the emulated CPU.
#[test]
fn host_only_a_program_that_syncs_is_waiting_for_the_disk() {
    needs_root!(alone);
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let (report, _) = trace("-c summary", &format!("sync {}/journal", on_disk.path().display()));
    assert!(diagnosed(&report, "disk").contains("fsync on file journal"));
}

#[test]
fn a_timer_blames_no_bystander_and_a_writer_is_named() {
    needs_root!(alone);
    let _bystander = Process::start(&mut command(WORKLOAD, "spin 0 60000 0"));
    // An emulated CPU takes a good part of a second to start these programs.
    let script = format!("(sleep {}; echo) | cat", if in_guest() { 8.0 } else { 0.5 });
    let (report, _) = run("-c summary", "taskset", &["1", "sh", "-c", &script]);
    let waker = |name: &str, call: &str| {
        let thread =
            report.list("summary", "threads").iter().find(|it| it["comm"] == name).unwrap();
        let wait = thread["blocked"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["on"].as_str().unwrap().contains(call));
        wait.unwrap()["details"][0]["woken_by"]["comm"].clone()
    };
    assert_eq!((waker("sleep", "nanosleep"), waker("cat", "")), (Value::Null, "sh".into()));
    assert!(diagnosed(&report, "sleep").starts_with("sleep ("));
}

#[test]
fn host_only_the_next_command_collects_only_what_the_report_lacks() {
    needs_root!();
    let folder = Folder::new();
    let next = |script: &str| {
        let printed = finish(shell("", script).current_dir(folder.path())).success().stdout;
        printed.lines().find_map(|line| line.strip_prefix("Next: ")).map(String::from)
    };
    assert_eq!(next("$TRACER run -o a.tracer -o - -- sleep 0.5"), None);
    assert_eq!(next("$TRACER report a.tracer"), None);
    let from_the_file = "tracer report a.tracer -c offcpu -o offcpu.svg";
    assert_eq!(next("$TRACER report a.tracer -c summary").unwrap(), from_the_file);
    let anew = "tracer run -c offcpu -o offcpu.svg -- sleep ...";
    assert_eq!(next("$TRACER report - --from 0.1 -c summary <a.tracer").unwrap(), anew);
}

#[test]
fn a_thread_that_only_waits_has_no_cpu_time_and_no_latency() {
    needs_root!();
    let target = gated("getppid 0");
    eventually("it to block", || {
        fs::read_to_string(format!("/proc/{}/stat", target.pid())).unwrap().contains(") S ")
    });
    let report = attach(&format!("{} -c summary,wakeup -d 300ms", target.pid())).report();
    assert!(diagnosed(&report, "idle").contains("read on a pipe"));
    assert_eq!(
        (
            ns(&report.list("summary", "threads")[0], "on_cpu"),
            &report.0["reports"]["wakeup"]["count"]
        ),
        (0, &0.into())
    );
}

#[test]
fn host_only_a_parallel_make_has_more_jobs_than_cpus() {
    needs_root!(alone);
    let folder = Folder::new();
    let rule = format!(
        "all: a b c d e f\na b c d e f:\n\t@cc -O2 -c -o $@.o {}/native/stacks.c\n",
        env!("CARGO_MANIFEST_DIR")
    );
    fs::write(folder.join("Makefile"), rule).unwrap();
    let (report, _) =
        run("-c summary", "taskset", &["1", "make", "-s", "-j6", "-C", folder.path()]);
    let sentence = diagnosed(&report.complete(), "runnable");
    assert!(
        sentence.starts_with("cc1 (6 processes)")
            && sentence.contains("more busy threads than CPUs"),
        "{sentence}"
    );
}

#[test]
fn host_only_redis_under_load_is_cpu_bound() {
    needs_root!(alone);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut redis = Process::start(
        command("taskset", &format!("1 redis-server --bind 127.0.0.1 --port {port} --save"))
            .arg(""),
    );
    redis.prints("Ready to accept");
    let load = format!("2 redis-benchmark -h 127.0.0.1 -p {port} -q -n 100000000 -P 32 -t incr");
    let mut load = Process::start(&mut command("taskset", &load));
    let report = attach(&format!("{} -c summary -d 2", redis.pid())).report().complete();
    assert!(diagnosed(&report, "cpu").starts_with("redis-server ("));

    // Requests that nobody has asked for may be a sample, which fails nothing.
    let report = attach(&format!("{} -d 2 --strict", redis.pid())).report();
    let (cause, answer) = report.answer();
    assert!(load.is_running() && cause == "cpu" && answer.contains("on a CPU"), "{answer}");
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_quota_is_throttling_and_blames_no_neighbour() {
    needs_guest!();
    let (target, _neighbour) =
        (gated("spin 0 3000 0"), Process::start(&mut command(WORKLOAD, "spin 0 60000 0")));
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu").unwrap();
    fs::create_dir_all("/sys/fs/cgroup/limited").unwrap();
    fs::write("/sys/fs/cgroup/limited/cpu.max", "20000 400000").unwrap();
    fs::write("/sys/fs/cgroup/limited/cgroup.procs", target.pid().to_string()).unwrap();
    let tracer = attach(&format!("{} -c summary,wakeup", target.pid()));
    target.finish().success();
    let report = tracer.report();
    assert!(diagnosed(&report, "throttled").contains("quota"));
    let worst = &report.list("wakeup", "worst")[0];
    assert!(
        worst["cause"] == "throttled" && worst["ran"].as_array().unwrap().is_empty(),
        "{worst}"
    );
}

#[test]
fn host_only_children_have_their_command_lines_and_waits_their_count_and_longest() {
    needs_root!();
    let script = "/bin/true data.csv --password=hunter2; sleep 0.1; :";
    let commands = |report: &Report| {
        let threads = report.list("summary", "threads").iter();
        let mut commands = Vec::from_iter(threads.map(|thread| thread["command"].to_string()));
        commands.sort();
        commands.join(" ").replace('"', "|")
    };
    let (report, _) = run("-c summary", "sh", &["-c", script]);
    assert_eq!(commands(&report), "|sh| |sleep| |true data.csv|");
    let waits = report.list("summary", "waits");
    let sleep = waits.iter().find(|wait| wait["what"].to_string().contains("sleep")).unwrap();
    assert_eq!(sleep["count"], 1);
    assert_eq!(sleep["longest_ns"], sleep["ns"]);

    let target = gated("getppid 1");
    let whole = attach(&format!("{} -c summary --command-lines", target.pid())).interrupt();
    assert!(commands(&whole).ends_with(" getppid 1|"), "{}", commands(&whole));
}
