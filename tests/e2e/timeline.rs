//! The timeline's rows.

use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::SystemTime;

use crate::harness::*;

#[test]
fn slices_add_up_to_each_threads_own_cpu_clock() {
    needs_root!();
    let unix_now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let began = unix_now();
    // An emulated thread takes milliseconds to print and exit, after it has read its clock.
    let (report, printed) =
        trace("-c timeline", if in_guest() { "burn 3 2000" } else { "burn 3 300" });
    let lifetimes = report.lifetimes();
    assert_eq!((lifetimes.len(), printed.lines().count()), (4, 3));
    for line in printed.lines() {
        let (tid, clock) = line.split_once(' ').unwrap();
        let (_, cpu_ns) = lifetimes.iter().find(|(it, _)| it.to_string() == tid).unwrap();
        assert_within(2.0, *cpu_ns, clock.parse().unwrap());
    }
    let session = began..unix_now();
    assert!(report.complete().events().iter().all(|event| session.contains(&event.wall_ns)));
}

#[test]
fn every_way_to_move_socket_bytes_is_counted_and_nothing_else() {
    needs_root!();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let inherited = OwnedFd::from(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let mut workload = command(WORKLOAD, "every-transfer");
    workload.env("GATED", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(inherited);
    let mut target = workload.spawn().unwrap();
    std::io::Read::read_exact(target.stdout.as_mut().unwrap(), &mut b"ready\n".clone()).unwrap();

    let tracer = attach(&format!("{} -c timeline", target.id()));
    let output = target.wait_with_output().unwrap();
    assert!(output.status.success());
    let events = tracer.report().complete().events();
    let transfers = events.iter().filter(|event| matches!(&*event.op, "READ" | "WRITE"));
    let rows: String = transfers.map(|event| format!("{} {}\n", event.op, event.amount)).collect();
    assert_eq!(rows, String::from_utf8(output.stdout).unwrap());
}

#[test]
fn a_read_counts_though_it_began_before_the_attach_or_lost_its_descriptor() {
    needs_root!(alone);
    assert_eq!(trace("-c timeline", "blocked-read").0.complete().amounts("READ"), [5, 9]);
}

#[test]
fn io_comm_keeps_only_the_transfers_of_those_processes() {
    needs_root!();
    let folder = Folder::new();
    let ssh = folder.copy_program(WORKLOAD, "ssh");
    let script = format!("{ssh} datagrams 3; $WORKLOAD datagrams 50; :");
    let (report, _) = run("-c timeline --io-comm ssh", "sh", &["-c", &script]);
    assert_eq!(report.amounts("WRITE"), [1, 1, 1]);
    assert!(report.events().iter().any(|event| event.op == "EXIT" && event.comm == "workload"));
}

#[test]
fn io_comm_covers_the_threads_and_children_of_a_script_with_a_long_name() {
    needs_root!();
    let text = "#!/usr/bin/python3
import os, socket, threading
def send(size): socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(size), ('127.0.0.1', own.getsockname()[1]))
own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', 0))
thread = threading.Thread(target=send, args=[2]); thread.start(); thread.join()
send(3) if os.fork() == 0 else os.wait()";
    let folder = Folder::new();
    let script = folder.script("ansible-playbook", text);
    assert_eq!(
        run("-c timeline --io-comm ansible-playbook", &script, &[]).0.amounts("WRITE"),
        [2, 3]
    );
}

#[test]
fn rows_are_written_while_the_session_runs() {
    needs_root!();
    let mut target = gated("datagrams 1");
    let mut tracer = Process::tracing(&mut tracer(&format!("attach {} -f csv", target.pid())));
    assert_eq!(tracer.prints("op"), "wall_nsec,op,nbytes,cpu_nsec,pid,execname");
    assert!(tracer.prints("START").ends_with(&format!(",START,,,{},workload", target.pid())));
    target.run_to_next_gate();
    assert!(tracer.prints("WRITE").ends_with(",WRITE,1,,,"));
}

#[test]
fn a_hostile_name_stays_text() {
    needs_root!();
    let mut run = tracer(&format!("run -f csv --wide -- {WORKLOAD} rename"));
    let printed = finish(run.args(["=1,\"\n\x1b[2J", "1"])).success().stdout;
    let rows: Vec<_> = csv::Reader::from_reader(printed.as_bytes()).into_records().collect();
    assert_eq!(&rows.last().unwrap().as_ref().unwrap()[5], r#"'=1,"\x0a\x1b[2J"#);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_cpus_may_come_and_go() {
    needs_guest!();

    set_cpu_online(false);
    let target = Process::at_gate(&mut shell(
        "",
        "echo ready; read _; GATED= taskset 2 $WORKLOAD datagrams 500",
    ));
    let tracer = attach(&format!("{} -c timeline,syscall", target.pid()));
    let keeps_session_open = gated("getppid 0");
    let counts = attach(&format!("{} {} -c syscall", target.pid(), keeps_session_open.pid()));
    set_cpu_online(true);
    target.finish().success();
    set_cpu_online(false);
    let (timeline, counts) = (tracer.report(), counts.interrupt());
    set_cpu_online(true);
    assert_eq!(timeline.complete().amounts("WRITE").len(), 500);
    assert_eq!(counts.complete().calls("sendto"), 500);
}
