//! The tests on this machine.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::packages::Archive;
use crate::shell::{Run, cargo, command, is_root, scratch};
use crate::{packages, pythons, runtimes};

/// The end-to-end tests race real programs, and a hypervisor can take a CPU from any of them. If no
/// more than these fail, they get one more run.
const MAX_REPEATED: usize = 3;

/// What `tests/build.rs` runs.
const BUILD_PACKAGES: &[&str] = &["binutils", "gcc", "xz-utils"];

/// The real programs that the end-to-end tests trace, or compare with.
pub const TEST_PACKAGES: &[&str] =
    &["binutils", "curl", "gcc", "python3", "strace", "sudo", "util-linux", "xz-utils"];

/// Those that the guests do without: the readers of tracer's formats, mostly.
const READER_PACKAGES: &[&str] = &[
    "babeltrace2",
    "bolt-16",
    "bzip2",
    "bolt-22",
    "chromium",
    "clang-16",
    "dwz",
    "g++",
    "iproute2",
    "libpython3-dev",
    "linux-perf",
    "lld-16",
    "llvm-16",
    "make",
    "mold",
    "redis-server",
    "python3-numpy",
    "python3-venv",
    "zstd",
];

/// The servers and clients whose requests are timed. None of these starts a service.
const SERVER_PACKAGES: &[&str] = &[
    "mariadb-client-core",
    "mariadb-server-core",
    "nghttp2-client",
    "openssl",
    "python3-grpcio",
    "python3-gunicorn",
    "python3-psycopg2",
    "wrk",
];
const POSTGRES: &str = "usr/lib/postgresql/15/bin";

pub const POSTGRES_VARIABLE: &str = "TRACER_POSTGRES";
const NGINX_VARIABLE: &str = "TRACER_NGINX";
const PROMETHEUS_VARIABLE: &str = "TRACER_PROMETHEUS";
const PY_SPY_VARIABLE: &str = "TRACER_PY_SPY";
const PERFETTO_VARIABLE: &str = "TRACER_PERFETTO_PYTHON";

/// The tests that run tracer's binary.
pub fn end_to_end_tests() -> Command {
    let mut test = cargo();
    test.args(["test", "--locked", "--workspace", "--bins", "--test=*"]);
    test
}

/// They take less time to run than to optimise.
fn unit_tests() -> Command {
    let mut test = cargo();
    test.args(["test", "--locked", "--workspace", "--lib"]);
    test.arg("--config=profile.dev.package.tracer.opt-level=0");
    test
}

/// Installs the tests' tools, and returns the variables that tell the tests where they are.
fn install_tools(interpreters: &[PathBuf]) -> Result<Vec<(&'static str, OsString)>> {
    packages::install(&[TEST_PACKAGES, READER_PACKAGES, SERVER_PACKAGES].concat())?;
    let programs = pythons::with_packages(&["perfetto", "protobuf", "py-spy"])?;
    let mut tools = vec![
        (pythons::VARIABLE, std::env::join_paths(interpreters)?),
        (PERFETTO_VARIABLE, programs.join("python").into()),
        (PY_SPY_VARIABLE, programs.join("py-spy").into()),
    ];
    tools.extend(runtimes::install()?);
    if packages::has_apt() {
        tools.push((PROMETHEUS_VARIABLE, packages::programs_of("prometheus")?.into()));
        let nginx = packages::programs_of("nginx")?.with_file_name("sbin/nginx");
        tools.extend([(NGINX_VARIABLE, nginx.into()), (POSTGRES_VARIABLE, postgres()?.into())]);
    }
    Ok(tools)
}

/// Returns the folder of Postgres's programs. Installing them would start a service.
pub fn postgres() -> Result<PathBuf> {
    let installed = Path::new("/").join(POSTGRES);
    if installed.join("postgres").exists() {
        return Ok(installed);
    }
    packages::install(&["libicu72", "libpq5", "libxml2"])?;
    let folder = scratch("tools/postgresql");
    if !folder.exists() {
        Archive::own().unpack(&["postgresql-15", "postgresql-client-15"], &folder)?;
    }
    Ok(folder.join(POSTGRES))
}

/// Installs what the tests need.
pub fn fetch() -> Result<()> {
    install_tools(&pythons::few()?).map(drop)
}

/// Builds the tests without running them.
pub fn build() -> Result<()> {
    packages::install(BUILD_PACKAGES)?;
    end_to_end_tests().arg("--no-run").run()?;
    unit_tests().arg("--no-run").run()
}

pub fn test(interpreters: &[PathBuf], arguments: &[String]) -> Result<()> {
    let tools = install_tools(interpreters)?;
    build()?;
    let variables: Vec<_> = tools.iter().map(|(name, _)| *name).chain(["CI"]).collect();
    let prepared = |mut run: Command| {
        run_as_root(run.envs(tools.clone()), &variables);
        run.args(["--no-fail-fast", "--"]);
        run
    };
    prepared(unit_tests()).args(arguments).run()?;
    let failed = failures(prepared(end_to_end_tests()).args(arguments))?;
    if failed.is_empty() {
        return Ok(());
    }
    ensure!(failed.len() <= MAX_REPEATED, "these tests have failed: {}", failed.join(", "));
    eprintln!("warning: running these once more, one at a time: {}", failed.join(", "));
    prepared(end_to_end_tests()).args(["--exact", "--test-threads=1"]).args(failed).run()
}

/// Runs tests, and returns the names of those that fail. Any other failure is an error.
fn failures(tests: &mut Command) -> Result<Vec<String>> {
    let mut running = tests.arg("--color=never").stdout(Stdio::piped()).spawn()?;
    let mut failed = Vec::new();
    let mut unfinished = 0;
    for line in BufReader::new(running.stdout.take().context("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        let name = line.strip_prefix("test ").and_then(|rest| rest.strip_suffix(" ... FAILED"));
        failed.extend(name.map(String::from));
        // A program of tests that crashes has no result, and must not pass for one that failed.
        unfinished += i32::from(line.starts_with("running ") && line.contains(" test"));
        unfinished -= i32::from(line.starts_with("test result:"));
    }
    let status = running.wait()?;
    ensure!(
        status.success() || (unfinished == 0 && !failed.is_empty()),
        "the tests failed: {status}"
    );
    Ok(failed)
}

pub fn stress(minutes: u32) -> Result<()> {
    const SOAK_VARIABLE: &str = "TRACER_SOAK_MINUTES";
    let mut run = end_to_end_tests();
    run.env(SOAK_VARIABLE, minutes.to_string());
    run_as_root(&mut run, &["CI", SOAK_VARIABLE]);
    run.args(["--", "--include-ignored", "--nocapture", "stress::", "a_full_disk"]).run()
}

/// On Linux they also compare DTrace with eBPF.
pub fn test_dtrace() -> Result<()> {
    const DTRACE_VARIABLE: &str = "TRACER_DTRACE";
    const PYTHON_VARIABLE: &str = "TRACER_DTRACE_PYTHON";
    let mut run = if cfg!(target_os = "linux") {
        end_to_end_tests()
    } else {
        let mut run = cargo();
        run.args(["test", "--locked", "-p", "tracer", "--test", "dtrace"]);
        run
    };
    run.arg("--no-fail-fast");
    run_as_root(&mut run, &[DTRACE_VARIABLE, PYTHON_VARIABLE]);
    run.env(DTRACE_VARIABLE, std::env::var_os(DTRACE_VARIABLE).unwrap_or("dtrace".into()));
    run.args([
        "--",
        "--include-ignored",
        "--test-threads=1",
        "--skip=guest_only",
        "real_dtrace",
        "beside_ebpf",
    ]);
    match std::env::var_os(PYTHON_VARIABLE) {
        Some(_) => _ = run.arg("real_python_with_dtrace"),
        None => eprintln!(
            "Python is not tested: set {PYTHON_VARIABLE} to one that was built --with-dtrace."
        ),
    }
    run.run()
}

/// Only the test programs do, so `target/` stays the user's.
fn run_as_root(test: &mut Command, variables: &[&str]) {
    if !is_root() {
        eprintln!("These tests trace programs, which takes root.");
        if command("sudo").arg("true").run().is_ok() {
            let runner = format!("sudo --preserve-env={}", variables.join(","));
            test.args(["--config", &format!("target.'cfg(all())'.runner = '{runner}'")]);
        }
    }
}

/// Returns the path of the binary that was given, or else builds that of the tests.
pub fn tracer_binary(given: Option<&std::path::Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    }
    end_to_end_tests().arg("--no-run").run()?;
    Ok(scratch("debug/tracer"))
}
