//! Running dtrace: what it prints, what it complains of, and that it never outlives tracer.

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use super::records::{Parser, Record};
use crate::model::name::printable;

const VARIABLE: &str = "TRACER_DTRACE";
/// Once this many batches are queued, dtrace has to wait, and the kernel counts what it drops.
const QUEUED_BATCHES: usize = 64;

/// A shell script that waits for the end of its input, which only tracer holds open. It then
/// removes the D script and ends its process group, which dtrace is in. dtrace cannot be left to
/// notice by itself: it ignores writes that fail, and a probe on tracer's exit is not live while it
/// compiles.
const WATCHDOG: &str = r#"read -r line; rm -f -- "$1"; kill -s TERM 0"#;

const NO_MEMORY: &str = "DTrace has too little memory for its buffers; free some";

/// Each entry has part of an error message of dtrace, in lower case, and the hint to show for it.
const HINTS: [(&str, &str); 11] = [
    (
        "integrity protection",
        "SIP removes the providers that tracer needs; start in Recovery, and run `csrutil enable --without dtrace`",
    ),
    ("additional privileges", "run tracer with sudo"),
    ("failed to create bpf map", "run tracer with sudo"),
    (
        "device not available",
        "load DTrace: on FreeBSD with `kldload dtraceall`, and a jail or a zone must be allowed it",
    ),
    (
        "does not match any probes",
        "a provider is missing: on FreeBSD run `kldload dtraceall`, and on Linux mount tracefs",
    ),
    (
        "systemic unresponsiveness",
        "DTrace aborts tracing when the dtrace process has not run for 40 s; do not suspend \
         tracer or the machine, or trace less",
    ),
    ("not enough space", NO_MEMORY),
    ("cannot allocate memory", NO_MEMORY),
    ("memory allocation failure", NO_MEMORY),
    (
        "exceeds maximum program size",
        "use fewer collectors, or on macOS run `sudo sysctl kern.dtrace.dof_maxsize=2097152`",
    ),
    (
        "failed to compile",
        "tracer does not support this release of the operating system; --print-script shows the D \
         program that failed to compile",
    ),
];

pub enum ChildOutput {
    Records(Vec<Option<Record>>),
    /// A line of its standard error.
    Complaint(String),
}

pub struct Child {
    process: std::process::Child,
    /// It closes when dtrace has closed both of its streams.
    pub said: Receiver<ChildOutput>,
    _watchdog: Watchdog,
    _script: NamedTempFile,
}

/// The leader of dtrace's process group. In a group of its own, dtrace gets Ctrl-C from tracer
/// alone.
struct Watchdog(std::process::Child);

impl Watchdog {
    fn start(script: &Path) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG, "tracer-watchdog"]).arg(script).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self).context("cannot run /bin/sh, which ends dtrace if tracer is killed")
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group(), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// Finds the program that `TRACER_DTRACE` names, or else `dtrace`. It searches `PATH` and then
/// `/usr/sbin`, which a user's path may not have. The error is a message and a hint.
pub fn program() -> Result<PathBuf, (String, &'static str)> {
    let name = PathBuf::from(env::var_os(VARIABLE).unwrap_or("dtrace".into()));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .filter(|_| name.components().count() == 1);
    let given = Some(name.clone()).filter(|path| path.components().count() > 1);
    folders.map(|folder| folder.join(&name)).chain(given).find(|path| path.is_file()).ok_or_else(
        || {
            (
                format!("there is no program {}", name.display()),
                "install DTrace, or name its program in TRACER_DTRACE",
            )
        },
    )
}

impl Child {
    /// Runs dtrace on `script`, with a watchdog that ends it if tracer dies. Its complaints, and
    /// the records that `marker` frames, arrive on `said`.
    pub fn start(script: &str, marker: &str) -> Result<Self> {
        let program = program().map_err(|(found, hint)| anyhow!("{found}; {hint}"))?;
        // Only its owner can read it, and so learn the marker.
        let mut file =
            NamedTempFile::with_suffix(".d").context("cannot write the script; set TMPDIR")?;
        file.write_all(script.as_bytes())?;
        let mut command = Command::new(&program);
        let watchdog = Watchdog::start(file.path())?;
        command
            .arg("-s")
            .arg(file.path())
            .process_group(watchdog.group().as_raw_pid())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // If tracer dies, dtrace must live to clean up; and it leaves an ignored SIGTERM ignored.
        let set_signals = || {
            // SAFETY: these install no handlers.
            unsafe {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                libc::signal(libc::SIGTERM, libc::SIG_DFL);
            }
            Ok(())
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { command.pre_exec(set_signals) };
        let mut process =
            command.spawn().with_context(|| format!("cannot run {}", program.display()))?;

        let (stdout, stderr) =
            process.stdout.take().zip(process.stderr.take()).context("dtrace has no streams")?;
        let (sender, said) = mpsc::sync_channel(QUEUED_BATCHES);
        let parser = Parser::new(marker);
        let complaints = sender.clone();
        thread::spawn(move || read_records(stdout, parser, &sender));
        thread::spawn(move || {
            let lines = BufReader::new(stderr)
                .split(b'\n')
                .map_while(Result::ok)
                .filter(|line| !line.trim_ascii().is_empty());
            lines
                .map(|line| ChildOutput::Complaint(printable(line.trim_ascii()).into()))
                .try_for_each(|complaint| complaints.send(complaint))
        });
        Ok(Self { process, said, _watchdog: watchdog, _script: file })
    }

    /// Sends SIGTERM to dtrace, which then runs its END clause.
    pub fn ask_to_end(&self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
    }

    /// Waits for a dtrace that has ended too early, and returns the error that explains why.
    pub fn failure(&mut self, complaints: &[String]) -> anyhow::Error {
        let status =
            self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        explain(complaints).unwrap_or_else(|| match complaints.last() {
            Some(last) => anyhow!("dtrace ended ({status}): {last}"),
            None => anyhow!(
                "dtrace ended ({status}) without an error message; check that \
                {VARIABLE} or `dtrace` is DTrace, and not SystemTap's script of that name"
            ),
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn read_records(mut stdout: impl Read, mut parser: Parser, sender: &SyncSender<ChildOutput>) {
    let mut bytes = vec![0; 64 << 10];
    loop {
        match stdout.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(count @ 1..)
                if sender.send(ChildOutput::Records(parser.feed(&bytes[..count]))).is_ok() => {}
            _ => return,
        }
    }
}

/// Returns an error with a complaint and its hint, if any of the complaints has a known hint.
pub fn explain(complaints: &[String]) -> Option<anyhow::Error> {
    HINTS.iter().find_map(|(part, hint)| {
        let complaint =
            complaints.iter().find(|complaint| complaint.to_lowercase().contains(part))?;
        Some(anyhow!("{complaint}; {hint}"))
    })
}

/// Returns the reason and the count of the loss that a complaint reports, if it reports one.
pub fn loss(complaint: &str) -> Option<(&'static str, u64)> {
    let complaint = complaint.split_once(": ")?.1;
    if complaint.starts_with("error on enabled probe") || complaint.starts_with("error in probe") {
        return Some(("dtrace_probe_errors", 1));
    }
    let (count, what) = complaint.split_once(' ')?;
    let reason = match what {
        _ if what.starts_with("aggregation drop") => "dtrace_aggregation_drops",
        _ if what.starts_with("dynamic variable drop") => "dtrace_variable_drops",
        _ if what.contains("drop") || what.contains("overflow") => "dtrace_drops",
        _ if what.contains("error") => "dtrace_probe_errors",
        _ => return None,
    };
    Some((reason, count.parse::<u32>().ok()?.into()))
}
