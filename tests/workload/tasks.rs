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

/// Makes `pid` the next that this pid namespace gives out. The namespace must be the test's own.
fn reuse(pid: i64) {
    assert!(std::process::id() < 100, "this is no pid namespace of a test's own");
    std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
}

/// Has `count` children named `child`, one after another, that all have the pid 500.
pub fn one_pid(count: u64) {
    for _ in 0..count {
        reuse(500);
        in_a_child(|| {
            assert_eq!(std::process::id(), 500);
            rustix::thread::set_name(c"child").unwrap();
            thread::sleep(Duration::from_millis(20));
        });
    }
}

/// At the gate a thread has the id 500, and then makes one call. The next with that id makes ten.
pub fn one_tid() {
    let start = |work: fn()| {
        eventually_free(500);
        reuse(500);
        thread::spawn(work).join().unwrap();
    };
    start(|| {
        gate();
        raw::getppid(1);
    });
    start(|| {
        assert_eq!(rustix::thread::gettid().as_raw_pid(), 500);
        raw::getppid(10);
    });
}

/// A thread can be joined a moment before its id is free.
fn eventually_free(tid: u32) {
    while std::fs::exists(format!("/proc/self/task/{tid}")).unwrap() {
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(Duration::from_millis(10));
}

fn in_a_child(work: impl FnOnce()) {
    wait_for_child(start_child(work));
}

/// Forks, and gives the pid of the child, which does the work and exits.
pub fn start_child(work: impl FnOnce()) -> i64 {
    let child = raw::syscall(libc::SYS_clone, &[libc::SIGCHLD as usize]);
    if child == 0 {
        work();
        raw::syscall(libc::SYS_exit, &[0]);
    }
    child
}

pub fn wait_for_child(child: i64) {
    assert_eq!(raw::syscall(libc::SYS_wait4, &[child as usize]), child);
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
