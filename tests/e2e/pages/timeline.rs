//! The page's timeline: its waits, its names, and what is going on at the end.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use crate::harness::*;

#[test]
fn host_only_a_wait_has_its_length_its_call_its_peer_and_its_waker() {
    needs_root!(alone);
    let folder = Folder::new();
    let [recording, path] = ["run.tracer", "page.html"].map(|name| folder.join(name));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer_slowly = move || {
        let (mut client, _) = listener.accept().unwrap();
        while client.read(&mut [0]).unwrap() > 0 {
            std::thread::sleep(Duration::from_millis(200));
            client.write_all(b"x").unwrap();
        }
    };
    std::thread::Builder::new().name("answerer".into()).spawn(answer_slowly).unwrap();
    finish(&mut tracer(&format!("run -c timeline -o {recording} -- {WORKLOAD} ask {address}")))
        .success();
    finish(&mut tracer(&format!("report {recording} -o {path}"))).success();

    let mut page = Page::open(&path);
    page.drag("#timeline canvas", [0.6, 0.6]);
    page.press(&["ArrowRight", "ArrowRight"]);
    let peer = format!("ms in recvfrom on the socket to {address}, woken by answerer (");
    page.shows("#timeline .status", &["workload (", ": 20", &peer]);
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_lanes_are_named_by_thread_and_have_what_goes_on_at_the_end() {
    needs_root!(alone);
    let folder = Folder::new();
    let path = folder.join("page.html");
    let mut target = gated("spin 1 60000 1");
    target.send("\n");
    // With its CPU to itself it seldom leaves that, and so has next to no rows.
    finish(
        command("taskset", "-c 0")
            .arg(tracer_path())
            .args(format!("attach {} -c timeline -d 300ms -o {path}", target.pid()).split(' ')),
    )
    .success();
    let pid = target.pid();
    drop(target);

    let mut page = Page::open(&path);
    page.focus("#timeline canvas", "");
    page.press(&["ArrowDown"]);
    let names =
        ["pool-0 (", &format!(") in workload ({pid})"), "at least 30", "in futex", "still waiting"];
    page.shows("#timeline .status", &names);
    page.press(&["ArrowUp"]);
    let status = page.text("#timeline .status");
    let cpu_ms: u64 = status.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(status.contains("ms on a CPU") && (250..=320).contains(&cpu_ms), "{status}");
}
