//! Programs whose right answers are known in advance: `workload NAME [ARGUMENT]...`.

mod calls;
mod causes;
mod ctf;
mod faults;
mod memory;
mod raw;
mod requests;
mod ring;
mod service;
mod sockets;
mod speed;
mod tasks;

use std::io::{self, Write};

/// Where a test attaches: with `GATED` set, says "ready" and waits for a line.
fn gate() {
    if std::env::var_os("GATED").is_some() {
        println!("ready");
        io::stdout().flush().unwrap();
        io::stdin().read_line(&mut String::new()).unwrap();
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments[index].parse::<u64>().unwrap();
    match arguments[0].as_str() {
        "getppid" => calls::getppid_after_gate(number(1)),
        "odd-numbers" => calls::odd_numbers(),
        "distinct-numbers" => calls::distinct_numbers(number(1)),
        "operations" => calls::operations(),
        "sleep-and-fail" => {
            (0..arguments.get(1).map_or(1, |_| number(1))).for_each(|_| calls::sleep_and_fail())
        }
        "getppid-until-told" => calls::getppid_until_told(),
        "getppid-at-each-gate" => (0..=number(1)).for_each(|_| calls::getppid_after_gate(7)),
        "bpf-alive" => calls::print_those_alive(&arguments[1..]),
        "forks" => tasks::forks(number(1), number(2)),
        "one-pid" => tasks::one_pid(number(1)),
        "one-tid" => tasks::one_tid(),
        "churn" => tasks::churn(&arguments[1], number(2)),
        "threads" => tasks::threads(number(1), number(2)),
        "leader-exits" => tasks::leader_exits(number(1)),
        "exec-in-thread" => tasks::exec_in_thread(number(1)),
        "rename" => tasks::rename(&arguments[1], number(2)),
        "burn" => tasks::burn(number(1), number(2)),
        "touch" => faults::touch(number(1)),
        "leak" => memory::leak(number(1)),
        "grow" => memory::grow(),
        "time-faults" => memory::time_faults(number(1)),
        "read-from-disk" => faults::read_from_disk(&arguments[1], number(2)),
        "every-transfer" => sockets::every_transfer(),
        "blocked-read" => sockets::blocked_read(),
        "datagrams" => sockets::datagrams(number(1)),
        "io-uring" => sockets::io_uring(),
        "spin" => causes::spin(number(1), number(2), number(3)),
        "ask" => causes::ask(&arguments[1]),
        "contend" => causes::contend(),
        "sync" => causes::sync(&arguments[1]),
        "hog" => causes::hog(number(1) as u32, 50),
        "long-hog" => causes::hog(number(1) as u32, 600),
        "crowd" => causes::crowd(number(1) as u32, &arguments[2], &arguments[3]),
        "hold" => causes::hold(number(1)),
        "victim" => causes::victim(),
        "staircase" => causes::staircase(number(1)),
        "ctf" => ctf::write(arguments[1].as_ref(), &arguments[2], number(3), &arguments[4..]),
        "paced-switches" => speed::paced_switches(number(1)),
        "sleepers" => speed::sleepers(number(1), number(2), number(3)),
        "time-getppid" => speed::getppid(number(1), number(2)),
        "time-switch" => speed::switch(number(1), number(2)),
        "serve" => service::serve(number(1) as u16),
        "answer" => requests::answer(),
        "time-requests" => requests::ask(number(1) as u16, number(2)),
        "paced-requests" => requests::ask_paced(number(1) as u16, number(2), number(3)),
        unknown => panic!("no workload is called {unknown}"),
    }
}
