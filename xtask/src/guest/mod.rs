//! The end-to-end tests in QEMU guests: other kernels, and tests that change machine state.

mod arm64;
mod container;
mod image;
mod machine;
mod scorer;
pub mod scripts;
mod systemd;
mod tree;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::machine::Machine;
use crate::shell::{Run, command, files_under};
use crate::{packages, testing};

const PACKAGES: &[&str] = &["busybox-static", "cpio", "qemu-system-x86"];
const TIME_LIMIT: &str = "120m";
/// What `init.sh` prints last if the tests pass.
const PASSED: &str = "guest tests exited with 0";
/// The starts of the names of the tests that each have a guest with systemd to themselves.
const PACKAGE_TEST: &str = "daemon::systemd::systemd_only_the_package";
const UPGRADE_TEST: &str = "daemon::systemd::upgrade::systemd_only_an_upgrade";
const CONTAINER_TEST: &str = "daemon::systemd::container::systemd_only_the_daemonset";

/// The tests of `--quick`, for each kernel. An emulated tracer takes seconds to start, so there are
/// few, and the doctor stands for the rest: it loads every program, on the kernel with the strictest
/// verifier. The second list is shorter, as the guest with systemd follows it.
const QUICK: [(&str, &[&str]); 2] = [
    (
        "6.1",
        &[
            "doctor_finds",
            "every_way_to_move",
            "exchanges_of_every_kind",
            "guest_only_a_cpu_that_comes_online",
            "guest_only_a_kill_for_lack",
            "guest_only_lockdown",
            "guest_only_the_kernels_functions",
            "odd_numbers",
            "profiles_in_a_row",
            "probes_are_listed",
        ],
    ),
    (
        "6.12",
        &[
            "guest_only_services_and_containers",
            "summary::guest_only",
            "targets::guest_only",
            "timeline::guest_only",
            "top::guest_only",
            "wakeup::guest_only",
        ],
    ),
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
    /// Let the kernel preempt its own code. From Linux 7.2 on, that includes tracer's probes.
    #[arg(long)]
    preempt: bool,
    /// Run most of the tests that need a guest, and one or two of each kind beside them.
    #[arg(long, conflicts_with_all = ["filters", "kernel"])]
    quick: bool,
    /// Also test the upgrade from this package, which is the last release's.
    #[arg(long, value_name = "DEB", conflicts_with = "quick")]
    upgrade_from: Option<PathBuf>,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

impl Options {
    /// Returns those of the tests under systemd that are to run.
    fn systemd_tests(&self) -> Vec<&'static str> {
        let tests: &[&str] = match self.machine {
            Machine::Arm64 => &[],
            Machine::Amd64 if self.quick => &[PACKAGE_TEST],
            Machine::Amd64 if self.upgrade_from.is_some() => {
                &[PACKAGE_TEST, UPGRADE_TEST, CONTAINER_TEST]
            }
            Machine::Amd64 => &[PACKAGE_TEST, CONTAINER_TEST],
        };
        let is_wanted = |test: &&str| {
            self.filters.is_empty() || self.filters.iter().any(|filter| test.contains(filter))
        };
        tests.iter().copied().filter(is_wanted).collect()
    }
}

/// One boot of a kernel.
struct Guest<'a> {
    series: &'a str,
    kernel: PathBuf,
    /// What `init.sh` is told on the kernel's command line.
    arguments: String,
}

/// Installs the emulator, and fetches the kernels of `--quick`.
pub fn fetch() -> Result<()> {
    packages::install(PACKAGES)?;
    QUICK.iter().try_for_each(|(series, _)| Machine::Amd64.kernel(series).map(drop))
}

pub fn run(options: &Options) -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, PACKAGES].concat())?;
    let with_container = options.systemd_tests().contains(&CONTAINER_TEST);
    let mut extras = Vec::from_iter(with_container.then_some(image::Extra::Container));
    extras.extend(options.upgrade_from.as_deref().map(image::Extra::ReleasedPackage));
    let image = image::build(options.machine, &test_programs(options.machine)?, &extras)?;
    let queues = queues(options)?;
    let boot_in_turn = |queue: &[Guest]| {
        queue.iter().try_for_each(|guest| {
            let result = boot(guest, &image, options.machine, options.cpus).map(drop);
            result.with_context(|| format!("the tests failed on Linux {}", guest.series))
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            queues.iter().map(|queue| scope.spawn(|| boot_in_turn(queue))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Returns the guests to boot. The queues run side by side, and the guests of each in turn.
fn queues(options: &Options) -> Result<Vec<Vec<Guest<'_>>>> {
    let shares: Vec<(&str, String)> = match options.quick {
        true => QUICK.iter().map(|(series, filters)| (*series, filters.join(","))).collect(),
        false => {
            options.kernel.iter().map(|series| (&**series, options.filters.join(","))).collect()
        }
    };
    let guest = |series, arguments: String| -> Result<Guest> {
        let arguments =
            arguments + if options.preempt { " preempt=full TRACER_TEST_PREEMPT=1" } else { "" };
        Ok(Guest { series, kernel: options.machine.kernel(series)?, arguments })
    };
    let mut queues = Vec::new();
    for (series, filters) in &shares {
        queues.push(vec![guest(*series, format!("FILTERS={filters}"))?]);
    }
    // Emulated, the verifier of Linux 7.2 takes longer than systemd would wait for the daemon.
    let with_systemd = |test| {
        guest(shares[0].0, format!("systemd systemd.default_timeout_start_sec=600 FILTERS={test}"))
    };
    let systemd =
        options.systemd_tests().into_iter().map(with_systemd).collect::<Result<Vec<_>>>()?;
    match queues.last_mut() {
        Some(shorter) if options.quick => shorter.extend(systemd),
        _ => queues.push(systemd),
    }
    Ok(queues)
}

/// Builds the tests and what they run, and gives the paths: the `e2e` test program first.
fn test_programs(machine: Machine) -> Result<Vec<PathBuf>> {
    let mut build = machine.end_to_end_tests()?;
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

/// Prints the guest's console, each line with the seconds since its start, and returns the lines.
fn boot(guest: &Guest, image: &Path, machine: Machine, cpus: u32) -> Result<Vec<String>> {
    let Guest { series, kernel, arguments } = guest;
    let began = Instant::now();
    let (emulator, console) = machine.emulator();
    let disk = tempfile::NamedTempFile::new()?;
    disk.as_file().set_len(64 << 20)?;
    let mut qemu = command("timeout")
        .args(["--foreground", TIME_LIMIT])
        .args(emulator)
        .args(["-nic", "none", "-no-reboot"])
        // With a thread for each CPU, QEMU 7 can keep a stale breakpoint when the kernel patches a
        // tracepoint in, and the guest then spins for good.
        .args(["-accel", "tcg,thread=single", "-m", "4G", "-smp", &cpus.to_string()])
        .args(["-device", "nvme,drive=disk,serial=0", "-drive"])
        .arg(format!("id=disk,if=none,format=raw,cache=unsafe,file={}", disk.path().display()))
        .args(["-display", "none", "-serial", "stdio", "-monitor", "none", "-kernel"])
        .arg(kernel)
        .arg("-initrd")
        .arg(image)
        .arg("-append")
        .arg(format!("console={console} quiet panic=-1 mitigations=off tsc=reliable {arguments}"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = Vec::new();
    for line in BufReader::new(qemu.stdout.take().context("no console")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        println!("{series:>5} {:4}| {line}", began.elapsed().as_secs());
        lines.push(line);
    }
    let status = qemu.wait()?;
    ensure!(
        lines.iter().any(|line| line == PASSED),
        "the guest did not report success (QEMU: {status})"
    );
    Ok(lines)
}
