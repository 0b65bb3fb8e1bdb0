//! Go's frames, in stripped programs that are already running.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use crate::harness::*;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/go");
const BUILT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/go");
const STRIPPED: &str = "-ldflags=-s -w";
const MAIN: [&str; 3] = ["runtime.goexit", "runtime.main", "main.main"];

struct Go {
    program: String,
    /// As 19 for Go 1.19.
    version: u32,
}

fn for_each_go(test: impl Fn(&Go) + std::panic::RefUnwindSafe) {
    for_each_version("TRACER_GOS", "/usr/bin/go", |program| {
        // In a guest, each is a folder of the programs that its version has built.
        if in_guest() {
            let version = program.rsplit('.').next().unwrap().parse().unwrap();
            return test(&Go { program: program.into(), version });
        }
        let unknown = Go { program: program.into(), version: 0 };
        let printed = finish(&mut unknown.command("version")).success().stdout;
        let version = printed.split(['.', ' ']).nth(3).unwrap().parse().unwrap();
        test(&Go { version, ..unknown });
    });
}

impl Go {
    fn command(&self, words: &str) -> Command {
        let mut go = command(&self.program, words);
        go.env("GOCACHE", format!("{BUILT}/cache")).env("GO111MODULE", "off").env("CC", "gcc");
        // conda-forge's oldest builds do not find their own files.
        let root = Path::new(&self.program).with_file_name("../go");
        go.env_remove("GOROOT").envs(root.canonicalize().map(|root| ("GOROOT", root)));
        go
    }

    /// Builds a program of `tests/go`, once. Go's cache makes that cheap in later runs.
    fn build(&self, source: &str, name: &str, flags: &[&str]) -> String {
        if in_guest() {
            return format!("{}/{name}", self.program);
        }
        static DONE: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let mut done = DONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let path = format!("{BUILT}/1.{}/{name}", self.version);
        if !done.contains(&path) {
            let mut build = self.command("build -o");
            build.arg(&path).args(flags).current_dir(format!("{SOURCES}/{source}"));
            // A cold build of the standard library can outlast the harness's patience.
            let output = build.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            done.push(path.clone());
        }
        path
    }

    fn known(&self) -> String {
        self.build("known", "known", &[STRIPPED])
    }

    fn trace(&self, options: &str, case: &str) -> Report {
        trace_command(options, &mut command(self.known(), case)).0
    }
}

/// The label that `--lines` gives a function at the line of `known` that has this comment.
fn at_line(function: &str, comment: &str) -> String {
    let path = format!("{SOURCES}/known/main.go");
    format!("{function} ({path}:{})", line_with(&path, &format!("// {comment}\n")))
}

fn percent(profile: &Profile, frames: &[&str]) -> f64 {
    100.0 * profile.through(frames) as f64 / profile.total() as f64
}

/// The value of the stacks that pass through `frames` under `main.main`, and reach its root.
fn in_main(profile: &Profile, frames: &[&str]) -> u64 {
    profile.through(&[&MAIN, frames].concat())
}

#[test]
fn a_known_split_has_its_shares_and_its_stacks_are_complete() {
    needs_root!(alone);
    for_each_go(|go| {
        let report = go.trace("-c cpu --frequency 4999", "split");
        let profile = report.profile("cpu");
        let [heavy, light] = ["main.heavy", "main.light"]
            .map(|name| in_main(&profile, &["main.split", name, "main.load.work", "main.burn"]));
        let share = 100.0 * heavy as f64 / (heavy + light) as f64;
        let incomplete = percent(&profile, &["[incomplete]"]);
        println!("{share:.2}% heavy, {incomplete:.2}% of {} incomplete", profile.total());
        assert!(
            (share - 75.0).abs() <= unless_emulated(2.0, 4.0) && incomplete <= 1.0,
            "{profile}"
        );
        assert!(heavy + light > profile.total() * unless_emulated(9, 7) / 10, "{profile}");
        assert!(!report.notes().contains("Go code"), "{}", report.notes());
        if go.version >= 12 {
            let inlined = ["main.heavy", "main.thrice", "main.burn", "main.mix"];
            // An emulator takes a sample only at a branch, and `mix` has none.
            let inlined = &inlined[..unless_emulated(4, 3)];
            // Its share depends on the processor, which blames a stall on a later instruction.
            assert!(percent(&profile, inlined) > 10.0, "{profile}");
            assert_eq!(profile.through(&["main.(*load).work"]), 0, "{profile}");
        }
    });
}

/// Reads the output of `pprof -traces -lines`, with its frames labelled as `--lines` does it.
fn stacks_of_pprof(traces: &str) -> Profile {
    let stack = |text: &str| {
        let (value, frames) = text.split_once('\n')?.1.trim().split_once("s ")?;
        let milliseconds = match value.strip_suffix('m') {
            Some(milliseconds) => milliseconds.parse().ok()?,
            None => (1000.0 * value.parse::<f64>().ok()?) as u64,
        };
        let label = |line: &str| {
            let mut words = line.split_whitespace();
            Some(format!("{} ({})", words.next()?, words.next()?))
        };
        Some((frames.lines().rev().filter_map(label).collect(), milliseconds))
    };
    Profile(traces.split("-----------+").skip(1).filter_map(stack).collect())
}

#[test]
fn host_only_stacks_and_lines_are_those_of_the_programs_own_profile() {
    needs_root!(alone);
    for_each_go(|go| {
        // Older profiles leave the naming to pprof, which a stripped file gives nothing for it.
        if go.version < 12 {
            return;
        }
        let folder = Folder::new();
        let path = folder.join("own.pb.gz");
        let ours = go.trace("-c cpu --frequency 997 --lines", &format!("profiled {path}"));
        let ours = ours.profile("cpu");
        let traces = finish(command("/usr/bin/go", "tool pprof -traces -lines").arg(path));
        let theirs = stacks_of_pprof(&traces.success().stdout);

        let shares = |profile: &Profile| {
            let mut shares = BTreeMap::<Vec<String>, f64>::new();
            for (frames, value) in &profile.0 {
                let is_main = |frame: &&String| frame.starts_with("runtime.main ");
                // Go's sample lands there if its signal comes together with that of a preemption.
                let is_work = |frame: &&String| !frame.starts_with("runtime.asyncPreempt ");
                let frames = frames.iter().skip_while(|frame| !is_main(frame));
                let frames = frames.take_while(is_work).cloned().collect();
                *shares.entry(frames).or_default() += *value as f64 / profile.total() as f64;
            }
            shares
        };
        let our_shares = shares(&ours);
        let mut their_shares = shares(&theirs);
        their_shares.retain(|frames, share| !frames.is_empty() && *share >= 0.05);
        assert!(their_shares.values().sum::<f64>() > 0.6, "{theirs}");
        // Four times the largest standard error of its few samples, each of which is 10 ms.
        let error = 2.0 / (theirs.total() as f64 / 10.0).sqrt();
        for (frames, share) in their_shares {
            let is_close = our_shares.get(&frames).is_some_and(|ours| (ours - share).abs() < error);
            assert!(is_close, "{share} for {frames:?} in {theirs}\nbut {ours}");
        }
        let lines = [
            at_line("main.light", "calls work"),
            at_line("main.load.work", "calls burn"),
            at_line("main.burn", "calls mix"),
            at_line("main.mix", "in mix"),
        ];
        assert!(percent(&ours, &lines.each_ref().map(String::as_str)) > 5.0, "{ours}");
    });
}

#[test]
fn stacks_cross_from_the_threads_stack_and_from_signals_to_the_goroutine() {
    needs_root!();
    for_each_go(|go| {
        let with_lines =
            go.trace("-c syscall-stacks --lines", "switches").profile("syscall-stacks");
        let profile = with_lines.names();
        let growing = ["main.descend", "runtime.morestack", "runtime.newstack"];
        assert!(in_main(&profile, &growing) > 0, "{profile}");
        let allocating = ["main.allocate", "runtime.systemstack", "runtime.sysMap"];
        assert!(in_main(&profile, &allocating) > 0, "{profile}");
        let panicking = ["main.survive", "main.load64", "runtime.sigpanic", "main.survive.func1"];
        // A preemption there adds calls of its own.
        let calls = in_main(&profile, &[&panicking[..], &["syscall.Getppid"]].concat());
        assert!(calls >= 10, "{profile}");
        assert!(in_main(&profile, &["main.survive", "main.load64", "[signal]"]) >= 10, "{profile}");
        assert!(with_lines.through(&[&at_line("main.load64", "faults")]) >= 20, "{with_lines}");
    });
}

#[test]
fn the_collector_and_locks_are_marked_and_the_clock_has_its_callers() {
    needs_root!(alone);
    for_each_go(|go| {
        let report = go.trace("-c cpu --frequency 1999", "busy");
        let profile = report.profile("cpu");
        let incomplete = percent(&profile, &["[incomplete]"]);
        println!("{incomplete:.2}% of {} incomplete", profile.total());
        assert!(incomplete <= 1.0, "{profile}");
        let [collecting, locking, working] =
            ["gc", "lock", "none"].map(|activity| report.doing("cpu", activity));
        let workers = ["runtime.goexit", "runtime.gcBgMarkWorker"];
        assert!(profile.through(&workers) > 0, "{profile}");
        assert_eq!(collecting.through(&workers), profile.through(&workers), "{profile}");
        assert!(
            locking.with_frame(|frame| frame.ends_with("Mutex).Lock")).total() > 0,
            "{profile}"
        );

        let in_clock = in_main(&profile, &["main.clock", "time.Now"]);
        assert!(in_clock > profile.through(&["time.Now"]) * 9 / 10, "{profile}");
        assert!(working.through(&["main.clock"]) >= in_clock * 9 / 10, "{profile}");
        let is_in_vdso = |frame: &str| frame.contains("vdso") || frame.contains("clock_gettime");
        assert!(in_main(&profile.with_frame(is_in_vdso), &["main.clock"]) > 0, "{profile}");
    });
}

#[test]
fn a_program_that_waits_in_a_container_shows_where_and_its_other_threads_are_idle() {
    needs_root!();
    for_each_go(|go| {
        // The program's file is on a file system that only its container has.
        let folder = Folder::new();
        let (root, name) = (folder.path(), unique_name('g'));
        let script = format!(
            "mount -t tmpfs none {root} && cp {} {root}/{name} && exec {root}/{name} nothing",
            go.known()
        );
        let target = Process::at_gate(&mut shell(NEW_PID_NAMESPACE, &script));
        let pid = target.child_pid().unwrap();
        let report = attach(&format!("{pid} -c offcpu -d 300ms")).report();
        let profile = report.profile("offcpu");
        let reading = in_main(&profile, &["main.gate", "syscall.Read"]);
        assert!(reading > 200_000, "{profile}");
        let idle = report.doing("offcpu", "idle");
        assert!(idle.through(&["runtime.sysmon"]) > 200_000, "{profile}");
        // A thread that wakes for a moment can be preempted anywhere.
        assert_within(20.0, report.doing("offcpu", "none").total(), reading);
        assert!(percent(&profile, &["[incomplete]"]) < 5.0, "{profile}");
    });
}

/// Checks the stacks of `mixed`, whose function `run` is called under `root`.
fn check_mixed(program: &str, root: &[&str]) {
    // The return from a signal that preempts a goroutine would be one more call in its stack.
    let target = Process::at_gate(command(program, "").env("GODEBUG", "asyncpreemptoff=1"));
    let tracer = attach(&format!("{} -c offcpu,syscall-stacks", target.pid()));
    std::thread::sleep(Duration::from_millis(100));
    target.finish().success();
    let report = tracer.report();
    let profile = report.profile("offcpu");
    let waiting = ["main.run", "runtime.cgocall", "runtime.asmcgocall", "waitInC"];
    assert!(profile.through(&[root, &waiting, IN_READ].concat()) > 50_000, "{profile}");

    let profile = report.profile("syscall-stacks");
    let back_and_forth =
        ["crosscall2", "runtime.cgocallbackg", "main.inGo", "runtime.cgocall", "inC"];
    let twice = [root, &["main.run", "inC"], &back_and_forth, &back_and_forth, &["getppid"]];
    assert_eq!(profile.through(&twice.concat()), 1, "{profile}");
    let from_thread = [&["start_thread", "threadMain"][..], &back_and_forth, &["getppid"]];
    assert_eq!(profile.through(&from_thread.concat()), 1, "{profile}");
}

/// Removes the symbols of Go's code from a file, and the name of its table's section.
fn without_go_symbols(path: &str, copy: &str) {
    let kept = "-K inC -K waitInC -K threadMain -K fromThread -K main";
    let renamed =
        "--rename-section .gopclntab=.other --rename-section .data.rel.ro.gopclntab=.more";
    finish(command("objcopy", &format!("-S {kept} {renamed}")).args([path, copy])).success();
}

#[test]
fn host_only_go_and_c_are_in_their_true_order_through_callbacks() {
    needs_root!();
    for_each_go(|go| {
        // conda-forge's older builds have no cgo.
        if go.version < 17 {
            return;
        }
        let folder = Folder::new();
        let program = folder.join("mixed");
        // Each mode is tried with one version. A library is relocated as a PIE is.
        let mode = if go.version < 20 { "pie" } else { "exe" };
        without_go_symbols(&go.build("mixed", mode, &[&format!("-buildmode={mode}")]), &program);
        check_mixed(&program, &MAIN);

        let library = go.build("mixed", "libmixed.so", &["-buildmode=c-shared"]);
        without_go_symbols(&library, &folder.join("libmixed.so"));
        let link = "echo 'void run(void); int main(void) { run(); }' |
            gcc -o host -x c - -L. -lmixed -Wl,-rpath,$PWD";
        finish(shell("", link).current_dir(folder.path())).success();
        check_mixed(&folder.join("host"), &["_start", "main", "crosscall2"]);
    });
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_go_and_c_are_in_their_true_order_through_callbacks() {
    needs_guest!();
    for_each_go(|go| check_mixed(&go.build("mixed", "mixed", &[]), &MAIN));
}

#[test]
fn a_table_of_an_unknown_version_gives_native_frames_and_one_note() {
    needs_root!();
    for_each_go(|go| {
        let folder = Folder::new();
        // The runtime checks the table's version too, so the program fails soon after its start.
        let mut bytes = std::fs::read(go.known()).unwrap();
        let step = if cfg!(target_arch = "x86_64") { 1 } else { 4 };
        let is_header = |bytes: &[u8]| bytes[1..] == [0xff, 0xff, 0xff, 0, 0, step, 8];
        let header = bytes.windows(8).position(is_header).unwrap();
        bytes[header] = 0xf2;
        std::fs::write(folder.join("changed"), bytes).unwrap();
        let program = folder.copy_program(folder.join("changed"), "future");
        finish(&mut command("chmod", &format!("+x {program}"))).success();
        let path = folder.join("report.json");
        finish(&mut tracer(&format!("run -c syscall-stacks -o {path} -- {program} nothing")));
        let report = Report::read(&path);
        assert_eq!(report.notes().matches("Go code in future is read as native code").count(), 1);
        let profile = report.profile("syscall-stacks");
        let mut frames = profile.0.iter().flat_map(|(frames, _)| frames);
        assert!(frames.clone().any(|frame| frame.starts_with("future+0x")), "{profile}");
        assert!(!frames.any(|frame| frame.starts_with("runtime.")), "{profile}");
    });
}

#[test]
fn goroutines_that_were_deadlocked_before_the_attach_are_the_answer() {
    needs_root!();
    for_each_go(|go| {
        let (cause, answer) = go.trace("", "deadlock").answer();
        let places = ["debit", "credit"]
            .map(|name| at_line(&format!("main.{name}"), &format!("waits to {name}")));
        assert!(cause == "lock" && places.iter().all(|place| answer.contains(place)), "{answer}");
    });
}
