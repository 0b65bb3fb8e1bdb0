//! A child process with its streams. It never outlives its test, and if it has to be killed, its
//! descendants are too.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Report, eventually, patience};

pub struct Process {
    child: Child,
    /// Its pid is then free, and may come to name a stranger's process group.
    is_reaped: bool,
    stdout: Lines,
    stderr: Lines,
}

struct Lines {
    incoming: Receiver<String>,
    /// Lines that were passed over while waiting for another.
    skipped: String,
}

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, incoming) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned() + "\n");
            }
        });
        Self { incoming, skipped: String::new() }
    }

    fn wait_for(&mut self, text: &str) -> String {
        loop {
            match self.incoming.recv_timeout(patience()) {
                Ok(line) if line.contains(text) => return line.trim_end().into(),
                Ok(line) => self.skipped += &line,
                Err(error) => panic!("no line with {text:?} ({error}), only:\n{}", self.skipped),
            }
        }
    }

    fn rest(&mut self) -> String {
        let mut text = std::mem::take(&mut self.skipped);
        text.extend(std::iter::from_fn(|| self.incoming.recv_timeout(patience()).ok()));
        text
    }
}

/// A shell ignores SIGINT in its background jobs, `nohup` ignores SIGHUP, and children inherit
/// that.
pub fn prepare_child() -> std::io::Result<()> {
    // SAFETY: these calls are async-signal-safe, and the set is initialised before it is read.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        for signal in 1..=libc::SIGSYS {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::umask(0o022);
        // In a process group of its own, it would survive a Ctrl-C that ends the tests.
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    Ok(())
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        // SAFETY: the function may run between `fork` and `exec`; see its own note.
        unsafe { command.process_group(0).pre_exec(prepare_child) };
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("{piped:?}: {error}"));
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, is_reaped: false, stdout: Lines::of(stdout), stderr: Lines::of(stderr) }
    }

    pub fn at_gate(command: &mut Command) -> Self {
        let mut process = Self::start(command.env("GATED", "1"));
        process.prints("ready");
        process
    }

    pub fn tracing(command: &mut Command) -> Self {
        let mut process = Self::start(command);
        assert_eq!(process.says("Tracing..."), "Tracing... Hit Ctrl-C to end.");
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The pid of its only child, such as the first process of the container that it has made.
    pub fn child_pid(&self) -> Option<u32> {
        let path = format!("/proc/{0}/task/{0}/children", self.pid());
        std::fs::read_to_string(path).unwrap().trim().parse().ok()
    }

    /// Waits for a line of standard output that has `text`.
    pub fn prints(&mut self, text: &str) -> String {
        self.stdout.wait_for(text)
    }

    /// The same for standard error.
    pub fn says(&mut self, text: &str) -> String {
        self.stderr.wait_for(text)
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Opens the gate, and waits until the workload is at its next one.
    pub fn run_to_next_gate(&mut self) {
        self.send("\n");
        self.prints("ready");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The most memory that it has had so far, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn is_running(&mut self) -> bool {
        self.is_reaped = self.child.try_wait().unwrap().is_some();
        !self.is_reaped
    }

    /// Closes standard input, which opens all gates, and waits for the end.
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        eventually("a process to exit", || !self.is_running());
        let status = self.child.wait().unwrap();
        let status = status.code().or(status.signal().map(|signal| -signal)).unwrap();
        let is_excused = |line: &str| super::skips_probes() && line.contains("probe_skipped");
        let said = self.stderr.rest();
        let (excused, others): (Vec<_>, Vec<_>) =
            said.split_inclusive('\n').partition(|line| is_excused(line));
        let count = |line: &&str| {
            line.split(' ').find_map(|word| word.replace(',', "").parse::<u64>().ok())
        };
        let skipped = excused.iter().filter_map(count).sum();
        Finished { status, stdout: self.stdout.rest(), stderr: others.concat(), skipped }
    }

    /// The JSON report of a tracer that ends by itself.
    pub fn report(self) -> Report {
        Report::parse(&self.finish().success().stdout)
    }

    pub fn interrupt(self) -> Report {
        self.signal(Signal::INT);
        self.report()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Finished {
    /// The exit code, or the negated signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// The firings that it has reported as skipped, where the kernel preempts probes.
    pub skipped: u64,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the status, and that standard error has all the `words`.
    #[track_caller]
    pub fn exits(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in: {}", self.stderr);
        }
        self
    }
}
