//! For the benchmark: a server that does nothing but answer, and its clients. Each line on a
//! client's standard input starts a round, and gets its nanoseconds for each request.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::raw;
use crate::service::REPLY;

const REQUEST: &[u8] =
    b"GET /users/812 HTTP/1.1\r\nHost: localhost\r\nUser-Agent: workload\r\nAccept: */*\r\n\r\n";
/// The server and the client share it, so that no wait for an idle CPU adds noise.
const CPU: u64 = 1;

/// Prints its port, and answers one client.
pub fn answer() {
    raw::pin_to_cpu(CPU);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    let mut client = listener.accept().unwrap().0;
    while client.read_exact(&mut [0; REQUEST.len()]).is_ok() {
        client.write_all(REPLY).unwrap();
    }
}

fn connect(port: u16) -> impl FnMut() {
    raw::pin_to_cpu(CPU);
    let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
    move || {
        server.write_all(REQUEST).unwrap();
        server.read_exact(&mut [0; REPLY.len()]).unwrap();
    }
}

/// Asks as fast as it can, and prints the time that passed.
pub fn ask(port: u16, requests: u64) {
    let mut ask = connect(port);
    crate::speed::rounds(requests, || (0..requests).for_each(|_| ask()));
}

/// Asks at a steady rate, and prints its own CPU time.
pub fn ask_paced(port: u16, requests: u64, per_second: u64) {
    let mut ask = connect(port);
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    for _ in io::stdin().lines() {
        let before = cpu_time();
        let mut due = Instant::now();
        for _ in 0..requests {
            ask();
            due += Duration::from_secs(1) / per_second as u32;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        println!("{}", (cpu_time() - before).as_nanos() as f64 / requests as f64);
    }
}
