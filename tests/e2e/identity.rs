//! Ids are reused, and two tasks that had one stay two. A pid namespace makes that happen at will.

use std::fs;

use crate::harness::*;

/// Runs a script in a pid namespace of its own, and gives what it printed.
pub fn with_own_pids(folder: &Folder, script: &str) -> String {
    finish(shell(NEW_PID_NAMESPACE, script).current_dir(folder.path())).success().stdout
}

pub fn processes_named(report: &Report, name: &str) -> usize {
    report.list("summary", "processes").iter().filter(|process| process["comm"] == name).count()
}

#[test]
fn processes_that_had_one_pid_are_told_apart_live_and_in_files() {
    needs_root!();
    let folder = Folder::new();
    let outputs = "-o live.txt -o live.json -o run.tracer -o run.csv";
    with_own_pids(
        &folder,
        &format!(
            "$TRACER run -c summary,timeline {outputs} -- $WORKLOAD one-pid 5 &&
             $TRACER report run.tracer -o again.json -o wide.csv --wide &&
             $TRACER report run.csv -o narrow.json && $TRACER report wide.csv -o wide.json"
        ),
    );
    for name in ["live.json", "again.json", "narrow.json", "wide.json"] {
        assert_eq!(processes_named(&Report::read(&folder.join(name)), "child"), 5, "{name}");
    }
    let text = fs::read_to_string(folder.join("live.txt")).unwrap();
    assert!(text.contains("\nchild (5 processes) "), "{text}");
    assert!(text.contains("woken by child (5 processes)"), "{text}");
}

#[test]
fn host_only_threads_that_had_one_id_have_a_lane_and_a_track_each() {
    needs_root!();
    let folder = Folder::new();
    with_own_pids(&folder, "$TRACER run -c timeline -o a.html -o a.pftrace -- $WORKLOAD one-pid 5");
    let mut page = Page::open(&folder.join("a.html"));
    page.fill("#timeline input", "child (500)");
    page.shows("#timeline .tools", &["of 5 threads"]);
    // A process's name is written once for each of its tracks.
    let trace = fs::read(folder.join("a.pftrace")).unwrap();
    assert_eq!(String::from_utf8_lossy(&trace).matches("child").count(), 5);
}

#[test]
fn a_given_tid_does_not_pass_to_the_next_thread() {
    needs_root!();
    let folder = Folder::new();
    // The main thread is given too, so that the session outlasts the first holder of the id.
    let script = "mkfifo gate ready said
         GATED=1 $WORKLOAD one-tid <gate >ready & exec 3>gate 4<ready; read _ <&4
         $TRACER attach $! --tid $!,500 -c syscall -f json 2>said & exec 5<said; read _ <&5
         echo >&3; wait";
    assert_eq!(Report::parse(&with_own_pids(&folder, script)).calls("getppid"), 1);
}

#[test]
fn host_only_a_pid_in_the_daemons_configuration_does_not_pass_to_a_stranger() {
    needs_root!();
    let folder = Folder::new();
    let config = "listen = '127.0.0.1:0'\nstate_dir = 'state'\n[[group]]\nname = 'web'\npid = 500";
    fs::write(folder.join("tracer.toml"), config).unwrap();
    let script =
        "start() { echo 499 >/proc/sys/kernel/ns_last_pid; sleep 100 & [ $! = 500 ] || exit 1; }
         hear() { while read line <&3; do case $line in *$1*) return;; esac; done; exit 1; }
         start; echo 600 >/proc/sys/kernel/ns_last_pid; mkfifo said
         $TRACER daemon --config tracer.toml 2>said & daemon=$!; exec 3<said
         hear serving; address=$(echo $line | cut -d / -f 3)
         curl -s $address/metrics | grep ^tracer_threads
         kill 500; wait 500; start
         kill -HUP $daemon; hear reloaded
         curl -s $address/metrics | grep ^tracer_threads";
    assert_eq!(
        with_own_pids(&folder, script),
        "tracer_threads{group=\"web\"} 1\ntracer_threads{group=\"web\"} 0\n"
    );
}

#[test]
fn host_only_threads_that_had_one_id_have_their_own_waits_for_the_gil() {
    needs_root!();
    let folder = Folder::new();
    let source = "import threading, time\n\
        def hog(done):\n while not done: pass\n\
        def polite(done):\n for _ in range(20): time.sleep(0.001)\n done.append(1)\n\
        for _ in range(3):\n \
         time.sleep(0.1)\n \
         with open('/proc/sys/kernel/ns_last_pid', 'w') as file: file.write('499')\n \
         done = []; thread = threading.Thread(target=polite, args=[done])\n \
         thread.start(); hog(done); thread.join()";
    fs::write(folder.join("app.py"), source).unwrap();
    let script = format!("$TRACER run -c gil -f json -- {PYTHON} app.py");
    let report = Report::parse(&with_own_pids(&folder, &script));
    let rows = report.list("gil", "rows");
    let behind_hog = rows.iter().filter(|row| row["holder_function"] == "hog");
    assert_eq!(behind_hog.filter(|row| row["waiter_tid"] == 500).count(), 3, "{rows:?}");
}
