//! For the benchmark: each line on standard input starts a round, and gets its nanoseconds for
//! each operation.

use std::io::{self, Read, Write};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::raw;

/// Runs and times a round for each line.
pub fn rounds(operations: u64, mut round: impl FnMut()) {
    for _ in io::stdin().lines() {
        let began = Instant::now();
        round();
        println!("{}", began.elapsed().as_nanos() as f64 / operations as f64);
    }
}

pub fn getppid(cpu: u64, calls: u64) {
    raw::pin_to_cpu(cpu);
    rounds(calls, || raw::getppid(calls));
}

/// Two threads on one CPU pass a byte to and fro.
pub fn switch(cpu: u64, switches: u64) {
    raw::pin_to_cpu(cpu);
    let mut switch = ping_pong();
    rounds(switches, || switch(switches));
}

/// Switches at this rate for good, while a hundred processes a second come and go.
pub fn paced_switches(per_second: u64) {
    const PERIOD: Duration = Duration::from_millis(10);
    let own = std::env::current_exe().unwrap();
    thread::spawn(move || {
        while Command::new(&own).args(["threads", "2", "10"]).status().is_ok() {
            thread::sleep(PERIOD);
        }
    });
    raw::pin_to_cpu(1);
    let (mut switch, mut due) = (ping_pong(), Instant::now());
    loop {
        switch(per_second / 100);
        due += PERIOD;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn ping_pong() -> impl FnMut(u64) {
    let ((mut from_main, mut to_echo), (mut from_echo, mut to_main)) =
        (io::pipe().unwrap(), io::pipe().unwrap());
    thread::spawn(move || {
        while from_main.read_exact(&mut [0]).is_ok() {
            to_main.write_all(&[0]).unwrap();
        }
    });
    move |switches| {
        for _ in 0..switches / 2 {
            to_echo.write_all(&[0]).unwrap();
            from_echo.read_exact(&mut [0]).unwrap();
        }
    }
}

/// Has so many children that last for five minutes. Some wake at an interval, and the others never.
pub fn sleepers(count: u64, waking: u64, interval_ms: u64) {
    const LIFE: Duration = Duration::from_secs(300);
    for number in 0..count {
        crate::tasks::start_child(|| {
            let death = Some(rustix::process::Signal::KILL);
            rustix::process::set_parent_process_death_signal(death).unwrap();
            let interval = if number < waking { Duration::from_millis(interval_ms) } else { LIFE };
            (0..LIFE.as_millis() / interval.as_millis()).for_each(|_| thread::sleep(interval));
        });
    }
    println!("ready");
    std::io::stdin().lines().for_each(drop);
}
