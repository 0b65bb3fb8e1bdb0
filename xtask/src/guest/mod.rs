//! The end-to-end tests in QEMU guests: other kernels, and tests that change machine state.

mod image;
mod machine;
mod systemd;
mod tree;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use self::machine::Machine;
use crate::shell::{Run, command, files_under};
use crate::{packages, testing};

pub const PACKAGES: &[&str] = &["busybox-static", "cpio", "qemu-system-x86"];
const TIME_LIMIT: &str = "60m";
/// What `init.sh` prints last if the tests pass.
const PASSED: &str = "guest tests exited with 0";

/// An emulated tracer takes seconds to start, and all tests together a quarter of an hour.
const QUICK: [&str; 14] = [
    "systemd_only",
    "a_starved_thread",
    "guest_only",
    "doctor_finds",
    "odd_numbers",
    "every_way_to_move",
    "exec_in_a_thread",
    "every_call_of_a_brief_process",
    "blocked_before_the_attach",
    "two_streams",
    "slow_server",
    "variables_types_and_control",
    "freebsd_one_liners",
    "processes_are_seen",
];

#[derive(clap::Args)]
pub struct Options {
    /// The series of Debian's cloud kernel.
    #[arg(long, value_delimiter = ',', default_value = "6.1,6.12")]
    kernel: Vec<String>,
    #[arg(long, default_value_t = 2)]
    cpus: u32,
    #[arg(long, value_enum, default_value_t = Machine::Amd64)]
    machine: Machine,
    /// Run only the tests that need a guest, and one or two of each kind beside them.
    #[arg(long, conflicts_with = "filters")]
    quick: bool,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, PACKAGES].concat())?;
    let filters =
        if options.quick { QUICK.map(String::from).into() } else { options.filters.clone() };
    let machine = options.machine;
    let image = image::build(machine, &test_programs(machine)?, &filters)?;
    let kernels: Vec<_> =
        options.kernel.iter().map(|series| machine.kernel(series)).collect::<Result<_>>()?;
    let wants_systemd = |filter: &String| "daemon::systemd::systemd_only".contains(filter);
    let with_systemd =
        machine == Machine::Amd64 && (filters.is_empty() || filters.iter().any(wants_systemd));
    let plain = options.kernel.iter().zip(&kernels).map(|guest| (guest, ""));
    let systemd = plain.clone().take(with_systemd.into()).map(|(guest, _)| (guest, "systemd"));
    std::thread::scope(|scope| {
        let image = &image;
        let guests: Vec<_> = (plain.chain(systemd))
            .map(|((series, kernel), init)| {
                (series, scope.spawn(move || boot(series, kernel, image, options, init)))
            })
            .collect();
        guests.into_iter().try_for_each(|(series, guest)| {
            let result = guest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            result.with_context(|| format!("the tests failed on Linux {series}"))
        })
    })
}

/// Builds the tests and what they run, and gives the paths: the `e2e` test program first.
fn test_programs(machine: Machine) -> Result<Vec<PathBuf>> {
    let mut build = testing::end_to_end_tests();
    machine.aim(&mut build)?;
    let messages = build.args(["--no-run", "--message-format=json-render-diagnostics"]).read()?;
    let mut programs = Vec::new();
    for line in messages.lines() {
        let message: serde_json::Value = serde_json::from_str(line)?;
        if let Some(folder) =
            message["out_dir"].as_str().filter(|folder| folder.contains("/tracer-tests-"))
        {
            programs.extend(files_under(folder.as_ref())?);
        }
        let Some(path) = message["executable"].as_str() else { continue };
        match (message["target"]["name"].as_str(), message["profile"]["test"] == true) {
            (Some("e2e"), true) => programs.insert(0, path.into()),
            (Some("tracer" | "workload"), false) => programs.push(path.into()),
            _ => {}
        }
    }
    Ok(programs)
}

/// `init` is the argument for the first process.
fn boot(series: &str, kernel: &Path, image: &Path, options: &Options, init: &str) -> Result<()> {
    let (emulator, console) = options.machine.emulator();
    let disk = tempfile::NamedTempFile::new()?;
    disk.as_file().set_len(64 << 20)?;
    let mut qemu = command("timeout")
        .args(["--foreground", TIME_LIMIT])
        .args(emulator)
        .args(["-nic", "none", "-no-reboot"])
        // With a thread for each CPU, QEMU 7 can keep a stale breakpoint when the kernel patches a
        // tracepoint in, and the guest then spins for good.
        .args(["-accel", "tcg,thread=single", "-m", "3G", "-smp", &options.cpus.to_string()])
        .args(["-device", "nvme,drive=disk,serial=0", "-drive"])
        .arg(format!("id=disk,if=none,format=raw,cache=unsafe,file={}", disk.path().display()))
        .args(["-display", "none", "-serial", "stdio", "-monitor", "none", "-kernel"])
        .arg(kernel)
        .arg("-initrd")
        .arg(image)
        .arg("-append")
        .arg(format!("console={console} quiet panic=-1 mitigations=off tsc=reliable {init}"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut passed = false;
    for line in BufReader::new(qemu.stdout.take().context("no console")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        passed |= line == PASSED;
        println!("{series:>5}| {line}");
    }
    let status = qemu.wait()?;
    ensure!(passed, "the guest did not report success (QEMU: {status})");
    Ok(())
}
