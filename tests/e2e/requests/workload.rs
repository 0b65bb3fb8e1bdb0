//! Exchanges with the Rust workload's service.

use super::client::Client;
use super::session::*;
use crate::harness::*;

/// In the guests, this covers the system call hooks of kernels without the sockets' tracepoints.
#[test]
fn exchanges_of_every_kind_are_counted_and_a_slow_one_has_its_stack() {
    needs_root!();
    let server = Server::workload();
    let session = Session::start(&server, "--explain 40");
    let mut web = Client::connect(server.port);
    for path in ["/plain", "/vectors", "/file", "/cart"].repeat(2) {
        web.get(path);
    }
    web.get(&format!("/slow?{SECRET}"));
    let mut store = Client::connect(server.port + 1);
    let commands =
        ["GET", "DEL", "GET"].map(|name| format!("*2\r\n$3\r\n{name}\r\n$9\r\n{SECRET}\r\n"));
    store.send_bytes(commands.concat().as_bytes());
    assert_eq!([(); 5].map(|()| store.line()), ["$2", "ok", "-ERR no", "$2", "ok"]);
    let requests = session.end(&server);

    let [web_port, store_port] = [0, 1].map(|offset| format!(":{}", server.port + offset));
    requests.assert_counts(
        &[("role", "server"), ("protocol", "http"), ("peer", &web_port)],
        &[
            ("GET /plain", 2),
            ("GET /vectors", 2),
            ("GET /file", 2),
            ("GET /cart", 2),
            ("GET /slow", 1),
        ],
    );
    requests.assert_counts(&[("peer", &store_port)], &[("GET", 2), ("DEL", 1)]);
    requests.assert_counts(&[("role", "server"), ("protocol", "redis")], &[("GET", 8), ("DEL", 1)]);
    requests.assert_counts(&[("role", "client")], &[("GET", 6)]);
    assert!(text(&requests.row("client", "GET")["peer"]).ends_with("store.sock"), "{requests}");
    assert_eq!(requests.sums("errors", &[]), [("DEL", 1)].into(), "{requests}");
    requests.assert_spent("GET /slow", 150, |step| {
        step["state"] == "blocked" && is_in(step, "be_slow")
    });
}

#[test]
fn a_connection_from_before_the_attach_counts_and_an_open_request_is_unfinished() {
    needs_root!();
    let mut server = Server::workload();
    let mut early = Client::connect(server.port);
    early.get("/before");
    server.await_idle();
    let session = Session::start(&server, "--explain 10");
    // The first of these ends a read that began before the attach.
    (0..5).for_each(|_| early.get("/after"));
    early.send(&["/stuck"]);
    server.process.prints("stuck");
    std::thread::sleep(std::time::Duration::from_millis(100));
    let requests = session.end(&server);

    let counts = requests.sums("count", &[("role", "server")]);
    assert!(counts.values().sum::<u64>() == 5 && counts["GET /after"] >= 4, "{requests}");
    assert_eq!(requests.sums("unfinished", &[]), [("GET /stuck", 1)].into(), "{requests}");
    requests.assert_spent("GET /stuck", 90, |step| step["state"] == "blocked");
    assert_eq!(requests.explained("GET /stuck")[0]["unfinished"], true);
}

#[test]
fn traffic_through_io_uring_is_seen_or_reported_as_unseen() {
    needs_root!();
    let server = Server::workload();
    let session = Session::start(&server, "");
    let mut client = Client::connect(server.port + 2);
    (0..5).for_each(|_| client.get("/ring"));
    drop(client);
    let requests = session.end(&server);

    let seen: u64 = requests.sums("count", &[("role", "server")]).values().sum();
    let is_reported = requests.report.lost("requests_unseen_io") > 0;
    assert!(seen == 5 || (seen < 5 && is_reported), "{requests}");
}
