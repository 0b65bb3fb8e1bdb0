//! Threads and processes that come, go and change.

use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::{gate, raw};

/// `count` threads exist at the gate and as many start after it; each makes `calls` calls.
pub fn threads(count: u64, calls: u64) {
    let barrier = Barrier::new(count as usize + 1);
    thread::scope(|scope| {
        let early = || {
            barrier.wait();
            raw::getppid(calls);
        };
        let mut threads: Vec<_> = (0..count).map(|_| scope.spawn(early)).collect();
        gate();
        barrier.wait();
        threads.extend((0..count).map(|_| scope.spawn(|| raw::getppid(calls))));
        // A scope waits only for the closures, and the process could end before a thread's `exit`.
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// The main thread exits between two gates; then the other thread makes its calls.
pub fn leader_exits(calls: u64) {
    gate();
    thread::spawn(move || {
        while !std::fs::read_to_string("/proc/self/stat").unwrap().contains(") Z ") {
            thread::sleep(Duration::from_millis(5));
        }
        gate();
        raw::getppid(calls);
        std::process::exit(0);
    });
    raw::syscall(libc::SYS_exit, &[0]);
}

/// A thread makes its calls, and then replaces the process with one that makes as many.
pub fn exec_in_thread(calls: u64) {
    gate();
    let replace = move || {
        raw::getppid(calls);
        let mut next = Command::new(std::env::current_exe().unwrap());
        panic!("{}", next.args(["getppid", &calls.to_string()]).env_remove("GATED").exec())
    };
    thread::spawn(replace).join().unwrap()
}

/// Two threads each make `calls` calls before the process is renamed, and as many after.
pub fn rename(name: &str, calls: u64) {
    let name = CString::new(name).unwrap();
    let barrier = Barrier::new(2);
    let work = |between: &dyn Fn()| {
        raw::getppid(calls);
        barrier.wait();
        between();
        barrier.wait();
        raw::getppid(calls);
    };
    gate();
    thread::scope(|scope| {
        scope.spawn(|| work(&|| {}));
        work(&|| rustix::thread::set_name(&name).unwrap());
    });
}

/// For each of `count` new cgroups under `parent`, a child moves in, makes three calls and exits.
pub fn churn(parent: &str, count: u64) {
    for number in 0..count {
        let folder = format!("{parent}/job-{}-{number}.service", std::process::id());
        std::fs::create_dir(&folder).unwrap();
        in_a_child(|| {
            std::fs::write(format!("{folder}/cgroup.procs"), "0").unwrap();
            raw::getppid(3);
        });
        std::fs::remove_dir(&folder).unwrap();
    }
}

/// Each of `threads` has `count` children, one after another, which make three calls each.
pub fn forks(threads: u64, count: u64) {
    let storm = || (0..count).for_each(|_| in_a_child(|| raw::getppid(3)));
    gate();
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(storm))));
}

fn in_a_child(work: impl FnOnce()) {
    match raw::syscall(libc::SYS_clone, &[libc::SIGCHLD as usize]) {
        0 => {
            work();
            raw::syscall(libc::SYS_exit, &[0]);
        }
        child => assert_eq!(raw::syscall(libc::SYS_wait4, &[child as usize]), child),
    }
}

pub fn cpu_clock() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// Each thread uses this much CPU time, with naps, and prints its id and its CPU clock.
pub fn burn(threads: u64, milliseconds: u64) {
    let work = || {
        for slice in 1..=milliseconds / 10 {
            while cpu_clock() < Duration::from_millis(slice * 10) {}
            thread::sleep(Duration::from_millis(1));
        }
        println!("{} {}", rustix::thread::gettid().as_raw_pid(), cpu_clock().as_nanos());
    };
    gate();
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}
