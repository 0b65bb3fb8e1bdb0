//! Signals: for `attach` they end the session, and for `run` they belong to the command.

use std::env::consts::OS;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use std::{ptr, thread};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ, c_int};
use rustix::process::{Pid, getpgrp, getsid};
use rustix::termios::tcgetpgrp;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Signals, SignalsInfo};

/// Wrappers such as `timeout` can turn one signal into several at once.
const KILL_AFTER: Duration = Duration::from_secs(5);
const FORWARDED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills in the old one, and zeros are a valid one.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Caught from its creation on, so that a signal during start-up is not fatal.
pub struct Ending(Signals);

impl Ending {
    /// Starts to catch SIGINT, SIGTERM and SIGXFSZ, and SIGHUP unless that is being ignored.
    pub fn catch() -> io::Result<Self> {
        // A shell ignores SIGINT for background jobs, yet scripts end the session with it.
        // Only an ignored SIGHUP, as `nohup` leaves it, stays ignored.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        Ok(Self(Signals::new([SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(hangup))?))
    }

    /// Starts a thread that calls `stop` at the first signal. A second abandons stuck output
    /// streams, and a third or later one kills tracer once `KILL_AFTER` has passed.
    pub fn deliver_to(mut self, stop: impl Fn() + Send + 'static) {
        thread::spawn(move || {
            // SIGXFSZ is caught so that the write fails, and is reported as that.
            let mut first_came = None;
            for (earlier, signal) in
                self.0.forever().filter(|signal| *signal != SIGXFSZ).enumerate()
            {
                stop();
                if earlier > 0 {
                    crate::system::destination::abandon_stuck_streams();
                }
                // A target's file on a dead mount can hold up the end for good.
                if first_came.get_or_insert_with(Instant::now).elapsed() > KILL_AFTER && earlier > 1
                {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            }
        });
    }
}

pub struct Forwarding(SignalsInfo<WithRawSiginfo>);

impl Forwarding {
    /// Starts to catch the signals that are forwarded to the command, and SIGCHLD and SIGXFSZ.
    pub fn catch() -> io::Result<Self> {
        // With SIGCHLD ignored, the command's exit status would be thrown away.
        Ok(Self(SignalsInfo::new(FORWARDED.into_iter().chain([SIGCHLD, SIGXFSZ]))?))
    }

    /// Starts a thread that calls `send` with each signal to forward, except those that came from
    /// the terminal's keys.
    pub fn deliver_to(mut self, send: impl Fn(c_int) + Send + 'static) {
        thread::spawn(move || {
            for info in self.0.forever().filter(|info| FORWARDED.contains(&info.si_signo)) {
                // A terminal's keys signal the whole job, so the command has that one already.
                let has_key = matches!(info.si_signo, SIGINT | SIGQUIT);
                if !(has_key
                    && is_typed(OS, info.si_code, || comes_from_outside_the_session(&info)))
                {
                    send(info.si_signo);
                }
            }
        });
    }
}

/// Whether a signal with this `si_code` has come from a terminal's keys on this system.
fn is_typed(system: &str, code: c_int, comes_from_outside: impl FnOnce() -> bool) -> bool {
    /// FreeBSD's other codes are positive too: that of `kill` is 0x10001.
    const FREEBSD_SI_KERNEL: c_int = 0x10006;
    match system {
        "freebsd" => code == FREEBSD_SI_KERNEL,
        // xnu gives every signal the code 0. The sender of a key's is the terminal's own program.
        "macos" => comes_from_outside(),
        _ => code > 0,
    }
}

/// Whether tracer is in the foreground of a terminal, and the sender is not in that terminal's
/// session.
fn comes_from_outside_the_session(info: &libc::siginfo_t) -> bool {
    // SAFETY: the kernel fills in the sender's pid for SIGINT and SIGQUIT, or leaves it 0.
    let sender = Pid::from_raw(unsafe { info.si_pid() });
    let is_in_foreground = File::open("/dev/tty").is_ok_and(|tty| tcgetpgrp(tty) == Ok(getpgrp()));
    // A sender that has exited already was a `kill` command, and not the terminal.
    let is_outside = |sender| getsid(Some(sender)).is_ok_and(|session| Ok(session) != getsid(None));
    is_in_foreground && sender.is_none_or(is_outside)
}

/// The codes are from each system's `signal.h` or `siginfo.h`: that of `kill`, and that of a key.
#[test]
fn a_signal_from_kill_is_not_taken_for_a_key() {
    let codes =
        [("linux", 0, 0x80), ("freebsd", 0x10001, 0x10006), ("illumos", 0, 32767), ("macos", 0, 0)];
    for (system, of_kill, of_key) in codes {
        assert!(!is_typed(system, of_kill, || false), "{system}");
        assert!(is_typed(system, of_key, || true), "{system}");
    }
}
