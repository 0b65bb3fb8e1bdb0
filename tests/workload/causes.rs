//! Programs that are slow for a known reason.

use std::ffi::CString;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::tasks::{start_child, wait_for_child};
use crate::{gate, raw};

fn spin_until(end: Instant) {
    while Instant::now() < end {}
}

fn after(milliseconds: u64) -> Instant {
    Instant::now() + Duration::from_millis(milliseconds)
}

/// Spins on one CPU, beside a pool of threads that wait for work.
pub fn spin(cpu: u64, milliseconds: u64, idle_threads: u64) {
    raw::pin_to_cpu(cpu);
    let started = Arc::new(Barrier::new(idle_threads as usize + 1));
    for number in 0..idle_threads {
        let started = started.clone();
        let idle = move || {
            started.wait();
            thread::park();
        };
        thread::Builder::new()
            .name(format!("pool-{number}"))
            .stack_size(64 << 10)
            .spawn(idle)
            .unwrap();
    }
    started.wait();
    gate();
    spin_until(after(milliseconds));
}

/// Five requests of one byte, each with an answer of one byte.
pub fn ask(address: &str) {
    let mut server = TcpStream::connect(address).unwrap();
    gate();
    for _ in 0..5 {
        server.write_all(b"?").unwrap();
        server.read_exact(&mut [0]).unwrap();
    }
}

pub fn contend() {
    let lock = Mutex::new(());
    let take_turns = || {
        for _ in 0..100 {
            let held = lock.lock().unwrap();
            spin_until(after(1));
            // An emulator's CPUs take turns, so only a holder that blocks makes the others wait.
            thread::sleep(Duration::from_millis(1));
            drop(held);
            thread::sleep(Duration::from_micros(200));
        }
    };
    gate();
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(take_turns))));
}

pub fn sync(path: &str) {
    let mut file = std::fs::File::create(path).unwrap();
    gate();
    let end = after(1000);
    while Instant::now() < end {
        file.write_all(&[0; 1 << 16]).unwrap();
        file.sync_all().unwrap();
    }
}

fn become_real_time() {
    let mut priority = 1;
    assert_eq!(
        raw::syscall(
            libc::SYS_sched_setscheduler,
            &[0, libc::SCHED_FIFO as usize, raw::address(&mut priority)]
        ),
        0
    );
}

/// A real-time task that wakes `victim` on its own CPU, and then keeps that for so long, making 25
/// calls of `getppid`. Prints for how long it really did.
pub fn hog(victim: u32, milliseconds: u64) {
    raw::pin_to_cpu(0);
    let mut input =
        std::fs::File::options().write(true).open(format!("/proc/{victim}/fd/0")).unwrap();
    become_real_time();
    thread::sleep(Duration::from_millis(10));
    input.write_all(b"\n").unwrap();
    let began = Instant::now();
    for call in 1..=25 {
        raw::getppid(1);
        spin_until(began + Duration::from_millis(milliseconds * call / 25));
    }
    let held = began.elapsed();
    thread::sleep(Duration::from_millis(100));
    println!("{}", held.as_nanos());
}

/// Wakes `victim` on CPU 0, which eight real-time tasks then keep for 20 ms each, and a process
/// named `bystander` for 50 ms. The eight are `threads`, `processes` of one name, or processes of
/// `names`.
pub fn crowd(victim: u32, kind: &str, bystander: &str) {
    raw::pin_to_cpu(0);
    let mut input =
        std::fs::File::options().write(true).open(format!("/proc/{victim}/fd/0")).unwrap();
    let (mut waiting, mut starting) = std::io::pipe().unwrap();
    become_real_time();
    let mut run = |name: Option<String>, milliseconds| {
        name.inspect(|name| rustix::thread::set_name(&CString::new(&**name).unwrap()).unwrap());
        waiting.read_exact(&mut [0]).unwrap();
        spin_until(after(milliseconds));
    };
    let mut children = vec![start_child(|| run(Some(bystander.into()), 50))];
    if kind != "threads" {
        let name = |number| (kind == "names").then(|| format!("job{number}"));
        children.extend((0..8).map(|number| start_child(|| run(name(number), 20))));
    }
    thread::scope(|scope| {
        for _ in (0..8).filter(|_| kind == "threads") {
            scope.spawn(|| {
                (&waiting).read_exact(&mut [0]).unwrap();
                spin_until(after(20));
            });
        }
        thread::sleep(Duration::from_millis(100));
        starting.write_all(&[0; 9]).unwrap();
        input.write_all(b"\n").unwrap();
    });
    children.into_iter().for_each(wait_for_child);
}

/// Keeps CPU 0 from all others.
pub fn hold(milliseconds: u64) {
    raw::pin_to_cpu(0);
    become_real_time();
    spin_until(after(milliseconds));
}

pub fn victim() {
    raw::pin_to_cpu(0);
    gate();
}

/// A real-time thread wakes another on its CPU, and keeps it waiting for 1, 2, … `waits` times
/// 100 µs. Prints each wait as the two of them saw it.
pub fn staircase(waits: u64) {
    raw::pin_to_cpu(0);
    let (mut waiting, mut waking) = std::io::pipe().unwrap();
    let now = || Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap().as_nanos() as u64;
    let waker = thread::spawn(move || {
        become_real_time();
        gate();
        let wake = |step| {
            thread::sleep(Duration::from_millis(3));
            waking.write_all(&[0]).unwrap();
            let woke = now();
            spin_until(Instant::now() + Duration::from_micros(100 * step));
            woke
        };
        (1..=waits).map(wake).collect::<Vec<_>>()
    });
    become_real_time();
    let ran: Vec<_> =
        (0..waits).map(|_| waiting.read_exact(&mut [0]).map(|()| now()).unwrap()).collect();
    let woke = waker.join().unwrap();
    woke.iter().zip(ran).for_each(|(woke, ran)| println!("{}", ran - woke));
}
