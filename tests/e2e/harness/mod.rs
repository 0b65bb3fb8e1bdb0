//! What the tests share: starting tracer and workloads, and reading reports.

mod browser;
mod daemon;
mod process;
mod report;
mod servers;
mod terminal;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

pub use self::browser::Page;
pub use self::daemon::{
    Daemon, Metrics, await_slice_in, get, group, history, incidents, unix_seconds,
};
pub use self::process::{Finished, Process};
pub use self::report::line_with;
pub use self::report::{Profile, Report};
pub use self::servers::{SERVICES, Server};
pub use self::terminal::Terminal;

pub const WORKLOAD: &str = env!("CARGO_BIN_EXE_workload");
pub const PYTHON: &str = "/usr/bin/python3";
pub const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");
pub const NOBODY: u32 = 65534;
pub const NEW_PID_NAMESPACE: &str = "/usr/bin/unshare --pid --fork --kill-child --mount-proc";
/// The frames of a thread that waits in the C library's `read`. The arm64 guest's library is newer,
/// and jumps out of that function.
pub const IN_READ: &[&str] =
    if cfg!(target_arch = "x86_64") { &["read", "ksys_read_[k]"] } else { &["ksys_read_[k]"] };
/// Only a hang takes this long.
pub fn patience() -> Duration {
    Duration::from_secs(if in_guest() { 300 } else { 40 })
}

/// Returns a limit for this machine or else for a guest, whose emulator makes a runtime's start and
/// its calls far slower than its loops.
pub fn unless_emulated<T>(real: T, emulated: T) -> T {
    if in_guest() { emulated } else { real }
}

/// Skips the test, loudly, without root. With `alone`, no other such test runs beside it.
macro_rules! needs_root {
    () => {
        let Some(_turn) = crate::harness::is_root().then(crate::harness::shared_turn) else {
            return;
        };
    };
    (alone) => {
        let Some(_turn) = crate::harness::is_root().then(crate::harness::own_turn) else { return };
    };
}

macro_rules! needs_guest {
    () => {
        assert!(crate::harness::in_guest(), "this test changes the machine: use `cargo xtask vm`");
        needs_root!(alone);
    };
}

static TURNS: RwLock<()> = RwLock::new(());

pub fn shared_turn() -> RwLockReadGuard<'static, ()> {
    TURNS.read().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn own_turn() -> RwLockWriteGuard<'static, ()> {
    TURNS.write().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn in_guest() -> bool {
    std::env::var_os("TRACER_TEST_GUEST").is_some()
}

/// Tells whether the kernel preempts probes, and so skips some. Nearly all of those are of untraced
/// tasks, so the tests accept the report of that, and still check every count.
pub fn skips_probes() -> bool {
    std::env::var_os("TRACER_TEST_PREEMPT").is_some()
}

pub fn is_root() -> bool {
    let root = rustix::process::geteuid().is_root();
    if !root {
        skip("it needs root");
    }
    root
}

pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var_os("CI").is_none(), "CI may not skip {test}: {reason}");
    // `eprintln!` would be captured, and never seen.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}; run `cargo xtask test`");
}

pub fn tracer_path() -> PathBuf {
    let path = Path::new(WORKLOAD).with_file_name("tracer");
    assert!(path.exists(), "tracer is not built; test the whole workspace with `cargo test`");
    path
}

/// tracer, under the name `dtrace`.
pub fn own_dtrace() -> PathBuf {
    let link = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dtrace");
    if !link.exists() {
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // Another test may have just made it.
        let _ = std::os::unix::fs::symlink(tracer_path(), &link);
    }
    link
}

/// The DTrace backend is tested with tracer's own, unless this names a real one.
pub fn real_dtrace() -> Option<PathBuf> {
    std::env::var_os("TRACER_DTRACE").map(PathBuf::from)
}

/// A command whose arguments are `words`, split at spaces.
pub fn command(program: impl AsRef<Path>, words: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(words.split_whitespace()).env_remove("SUDO_UID").env_remove("SUDO_GID");
    command.env("TRACER_DTRACE", real_dtrace().unwrap_or_else(own_dtrace));
    command
}

pub fn tracer(words: &str) -> Command {
    command(tracer_path(), words)
}

pub fn finish(command: &mut Command) -> Finished {
    Process::start(command).finish()
}

/// A shell script, in which `$TRACER` and `$WORKLOAD` are those programs.
pub fn shell(prefix: &str, script: &str) -> Command {
    let mut shell = command("env", prefix);
    shell.args(["sh", "-c", script]).env("TRACER", tracer_path()).env("WORKLOAD", WORKLOAD);
    shell
}

/// A shell loop that ends even if the tests are killed before they can end it.
pub fn loop_while_parent_lives(body: &str) -> String {
    format!("while kill -0 $PPID; do {body}; done")
}

/// A workload that waits at its gate.
pub fn gated(words: &str) -> Process {
    Process::at_gate(&mut command(WORKLOAD, words))
}

/// `tracer attach` with JSON output, once its probes are live.
pub fn attach(words: &str) -> Process {
    Process::tracing(&mut tracer(&format!("attach -f json {words}")))
}

/// Attaches to a workload at its gate; gives the report, and what the workload printed.
pub fn trace(options: &str, workload: &str) -> (Report, String) {
    trace_command(options, &mut command(WORKLOAD, workload))
}

/// The same for a build of the C workload.
pub fn trace_native(options: &str, build: &str, words: &str) -> (Report, String) {
    trace_command(options, &mut command(native(build), words))
}

pub const KNOWN_PY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/known.py");

/// Runs `test` with each interpreter that the xtask has listed, and fails at the end if any did.
pub fn for_each_python(test: impl Fn(&str) + std::panic::RefUnwindSafe) {
    for_each_version("TRACER_PYTHONS", PYTHON, test)
}

/// Does the same for any program: each that `variable` lists, or else the `usual` one.
pub fn for_each_version(
    variable: &str,
    usual: &str,
    test: impl Fn(&str) + std::panic::RefUnwindSafe,
) {
    let list = std::env::var(variable).unwrap_or(usual.into());
    let fails = |program: &&str| {
        println!("{program}:");
        std::panic::catch_unwind(|| test(program)).is_err()
    };
    assert_eq!(list.split(':').filter(fails).collect::<Vec<_>>(), [""; 0]);
}

pub fn python_can(python: &str, script: &str) -> bool {
    finish(command(python, "-c").arg(script)).status == 0
}

/// A file that `build.rs` has made.
pub fn native(name: &str) -> String {
    format!("{}/{name}", env!("OUT_DIR"))
}

pub fn set_cpu_online(online: bool) {
    fs::write("/sys/devices/system/cpu/cpu1/online", if online { "1" } else { "0" }).unwrap();
}

pub fn trace_command(options: &str, workload: &mut Command) -> (Report, String) {
    let target = Process::at_gate(workload);
    let tracer = attach(&format!("{} {options}", target.pid()));
    let printed = target.finish().success().stdout;
    (tracer.report(), printed)
}

/// `tracer run`; gives the report, and what the command printed.
pub fn run(options: &str, program: &str, arguments: &[&str]) -> (Report, String) {
    let folder = Folder::new();
    let path = folder.join("report.json");
    let mut run = tracer(&format!("run {options} -o {path} -- {program}"));
    let printed = finish(run.args(arguments).env("WORKLOAD", WORKLOAD)).success().stdout;
    (Report::read(&path), printed)
}

/// Keeps a victim from its CPU until it exits; gives for how long, as the hog measured it.
pub fn starve(victim: &mut Process) -> u64 {
    let hog = finish(&mut command(
        Folder::new().copy_program(WORKLOAD, "hog"),
        &format!("hog {}", victim.pid()),
    ));
    eventually("the victim to exit", || !victim.is_running());
    hog.success().stdout.trim().parse().unwrap()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < patience(), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_within(percent: f64, measured: u64, expected: u64) {
    let off = 100.0 * measured.abs_diff(expected) as f64 / expected as f64;
    assert!(off <= percent, "{measured} is {off:.1}% off {expected}");
}

/// A temporary folder that every user can write to.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    /// Made by another process: a descriptor here could leak to a child and make `exec` fail.
    pub fn copy_program(&self, program: impl AsRef<Path>, name: &str) -> String {
        finish(command("cp", "").arg(program.as_ref()).arg(self.join(name))).success();
        self.join(name)
    }

    pub fn script(&self, name: &str, text: &str) -> String {
        let source = self.join("script.txt");
        fs::write(&source, text).unwrap();
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        self.copy_program(source, name)
    }
}

/// A process name that nothing else on the machine has, so `--comm` finds only the test's own.
pub fn unique_name(letter: char) -> String {
    format!("t{letter}{}", std::process::id())
}
