//! Where reports go, and what happens when they cannot.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn several_outputs_collect_the_union_and_leave_stdout_empty() {
    needs_root!();
    let folder = Folder::new();
    let words = format!("run --latency -o a.csv -o b.json -o c.txt -- {WORKLOAD} getppid 5000");
    assert_eq!(finish(tracer(&words).current_dir(folder.path())).success().stdout, "");
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let header = "name,number,abi,count,returned,errors,total_ns,p50_ns,p90_ns,p99_ns,max_ns";
    assert!(read("a.csv").starts_with(&format!("{header}\ngetppid,")));
    assert_eq!(Report::parse(&read("b.json")).calls("getppid"), 5000);
    assert!(read("c.txt").contains("\n  5000\t"));
}

#[test]
fn a_reader_that_leaves_ends_the_session_quietly() {
    needs_root!();
    let script = format!("echo ready; {}", loop_while_parent_lives("sleep 0.01"));
    let target = Process::at_gate(&mut shell("", &script));
    let script =
        format!("($TRACER attach {} -c timeline; echo status $? >&2) | head -n 2", target.pid());
    let finished = finish(&mut shell("", &script)).success();
    assert_eq!(finished.stdout.lines().count(), 2);
    assert_eq!(finished.stderr, "Tracing... Hit Ctrl-C to end.\nstatus 0\n");
}

#[test]
fn a_full_disk_is_an_error_and_spares_the_old_file_and_the_other_outputs() {
    needs_root!();
    let (small, roomy) = (Folder::new(), Folder::new());
    let script = format!(
        "mount -t tmpfs -o size=16k none {0} && cd {0} && echo old >run.csv || exit
         $TRACER run -c timeline -o run.csv -o {1} -- $WORKLOAD datagrams 5000
         echo $?; ls -A; cat run.csv",
        small.path(),
        roomy.join("run.json"),
    );
    let finished = finish(&mut shell("/usr/bin/unshare --mount", &script));
    assert_eq!(
        finished.exits(0, &["cannot write run.csv", "No space left"]).stdout,
        "125\nrun.csv\nold\n"
    );
    assert_eq!(Report::read(&roomy.join("run.json")).amounts("WRITE").len(), 5000);
}

#[test]
fn a_second_signal_gives_up_on_a_stuck_reader() {
    needs_root!();
    let (folder, mut target) = (Folder::new(), gated("datagrams 20000"));
    let script = format!(
        "cd {}; mkfifo pipe; exec 3<>pipe; exec $TRACER attach {} -o pipe -f csv -o kept.json",
        folder.path(),
        target.pid()
    );
    let mut tracer = Process::tracing(&mut shell("", &script));
    target.run_to_next_gate();
    eventually("tracer to give up", || {
        tracer.signal(Signal::TERM);
        !tracer.is_running()
    });
    tracer.finish().exits(1, &["cannot write pipe", "stopped reading"]);
    assert_eq!(Report::read(&folder.join("kept.json")).amounts("WRITE").len(), 20_000);
}

#[test]
fn a_killed_tracer_leaves_no_file_and_spares_the_target() {
    needs_root!();
    let (folder, target) = (Folder::new(), gated("getppid 1"));
    let tracer = attach(&format!("{} -o {}", target.pid(), folder.join("run.csv")));
    tracer.signal(Signal::KILL);
    tracer.finish();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    target.finish().success();
}

#[test]
fn root_follows_its_own_links_and_no_strangers() {
    needs_root!();
    let folder = Folder::new();
    let (link, precious) = (folder.join("out.txt"), folder.join("precious"));
    fs::write(&precious, "precious").unwrap();
    fs::set_permissions(&precious, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("precious", &link).unwrap();
    let write = || finish(&mut tracer(&format!("run -c syscall -o {link} -- true")));

    lchown(&link, Some(NOBODY), None).unwrap();
    write().exits(125, &["another user's symbolic link"]);
    assert_eq!(fs::read_to_string(&precious).unwrap(), "precious");

    lchown(&link, Some(0), None).unwrap();
    lchown(&precious, Some(NOBODY), None).unwrap();
    write().exits(125, &["another user's, in a folder that all can write to"]);

    lchown(&precious, Some(0), None).unwrap();
    write().success();
    assert!(fs::read_to_string(&precious).unwrap().starts_with("count\t"));
    assert_eq!(fs::metadata(&precious).unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_terminal_gets_a_status_line() {
    needs_root!();
    let target = gated("getppid 1");
    let on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut python = command(PYTHON, "-c");
    python.arg(on_terminal).arg(tracer_path()).env("TERM", "xterm");
    let screen =
        finish(python.args(["attach", &target.pid().to_string(), "-d", "2"])).success().stdout;
    assert!(screen.contains(" s  threads: 1  lost: 0\r\x1b[K"), "{screen:?}");
}

#[test]
fn an_output_that_fails_is_reported_while_the_command_still_runs() {
    needs_root!();
    let small = Folder::new();
    let script = format!(
        "mount -t tmpfs -o size=16k none {0} && cd {0} || exit
         exec $TRACER run -c timeline -o run.csv -- sh -c '$WORKLOAD datagrams 5000; read _; exit 0'",
        small.path(),
    );
    let mut tracer = Process::start(&mut shell("/usr/bin/unshare --mount", &script));
    assert!(tracer.says("cannot write run.csv").contains("No space left"));
    assert!(tracer.is_running());
    assert!(!tracer.finish().exits(125, &[]).stderr.contains("error"), "it was said twice");
}

#[test]
fn host_only_a_full_temporary_folder_costs_no_small_report_and_is_named_for_a_large_one() {
    needs_root!();
    let folder = Folder::new();
    let run = |words: &str| {
        let script = format!(
            "mount -t tmpfs -o size=4k none {0} && echo full >{0}/filler || exit
             TMPDIR={0} $TRACER run {words}",
            folder.path()
        );
        finish(&mut shell("/usr/bin/unshare --mount", &script))
    };
    assert!(run("-c syscall -- true").success().stdout.ends_with("Total\n"));
    let words = ["for standard output in the temporary folder", folder.path(), "set TMPDIR"];
    run("-c timeline -f json -- $WORKLOAD datagrams 300000").exits(125, &words);
}

#[test]
fn host_only_an_extension_that_names_no_format_gets_a_warning() {
    let folder = Folder::new();
    let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings/version-1/fcntl.tracer");
    let warning = |words: &str| {
        let mut report = tracer(&format!("report {recording} {words}"));
        finish(report.current_dir(folder.path())).success().stderr
    };
    for name in ["x.png", "x.json.gz"] {
        let warning = warning(&format!("-o {name}"));
        assert!(warning.contains("will be plain text") && warning.contains(".svg"), "{warning}");
    }
    assert_eq!(warning("-o x -o x.log -o x.2026 -o x.JSON") + &warning("-o x.png -f json"), "");
}
