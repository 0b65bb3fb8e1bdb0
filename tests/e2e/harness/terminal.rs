//! A program in a real pseudo-terminal, whose screen an emulator keeps.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZero;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::process::prepare_child;
use super::{eventually, patience};

pub struct Terminal {
    child: Child,
    /// The side that a terminal emulator has, and the program's.
    outer: File,
    inner: File,
    emulator: Arc<Mutex<vt100::Parser>>,
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count).unwrap()
}

impl Terminal {
    /// Starts a command as the session leader of a terminal of 80 by 24.
    pub fn start(command: &mut Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outer = File::from(openpt(flags).unwrap());
        unlockpt(&outer).unwrap();
        let inner = File::from(ioctl_tiocgptpeer(&outer, flags).unwrap());
        tcsetwinsize(&outer, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let [stdin, stdout, stderr] = [(); 3].map(|()| inner.try_clone().unwrap());
        let take_terminal = || {
            setsid()?;
            ioctl_tiocsctty(rustix::stdio::stdin())?;
            prepare_child()
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { command.pre_exec(take_terminal) };
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(cells(24), cells(80), 0)));
        let mut output = outer.try_clone().unwrap();
        let shared = emulator.clone();
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { child, outer, inner, emulator }
    }

    /// Types these keys.
    pub fn press(&mut self, keys: &str) {
        self.outer.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the screen passes a test, and returns its text.
    #[track_caller]
    pub fn await_screen(&self, is_right: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let emulator = self.emulator.lock().unwrap();
            let text = Vec::from_iter(emulator.screen().rows(0, u16::MAX)).join("\n");
            drop(emulator);
            if is_right(&text) {
                return text;
            }
            assert!(began.elapsed() < patience(), "the screen is still:\n{text}");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until the screen has all of these texts at once.
    #[track_caller]
    pub fn shows(&self, texts: &[&str]) -> String {
        self.await_screen(|screen| texts.iter().all(|text| screen.contains(text)))
    }

    /// Changes the size of the window.
    pub fn resize(&self, columns: u16, rows: u16) {
        self.emulator.lock().unwrap().screen_mut().set_size(cells(rows), cells(columns));
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.outer, size).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until the terminal is as a shell would want it.
    pub fn await_restored(&self) {
        eventually("the terminal to be restored", || {
            let modes = tcgetattr(&self.inner).unwrap().local_modes;
            let emulator = self.emulator.lock().unwrap();
            modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
                && !emulator.screen().alternate_screen()
                && !emulator.screen().hide_cursor()
        });
    }

    /// Waits for the end, and returns the exit code or the negated signal.
    pub fn status(&mut self) -> i32 {
        eventually("a process to exit", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        status.code().or(status.signal().map(|signal| -signal)).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
