//! Names are shapes, and there are none without the payload.

use super::client::Client;
use super::session::*;
use crate::harness::*;

#[test]
fn ids_routes_and_segments_of_many_values_are_shapes() {
    needs_root!();
    let server = Server::workload();
    let session = Session::start(&server, "--route /users/{name} --route /users/{name}/cart");
    let mut client = Client::connect(server.port);
    for id in ["7", "123456", "3f2b8c1e-9a4d-4e6f-8b7a-0c1d2e3f4a5b", "9f86d081884c7d659a2feaa0"] {
        client.get(&format!("/orders/{id}/lines"));
    }
    for name in ["ada", "grace", SECRET] {
        client.get(&format!("/users/{name}"));
        client.get(&format!("/users/{name}/cart"));
    }
    for first in 'a'..='z' {
        ('a'..='z').for_each(|second| client.get(&format!("/tags/{first}o{second}")));
    }
    let requests = session.end(&server);

    let mut counts = requests.sums("count", &[]);
    let tags: Vec<_> = counts.extract_if(.., |name, _| name.starts_with("GET /tags/")).collect();
    let others =
        [("GET /orders/{id}/lines", 4), ("GET /users/{name}", 3), ("GET /users/{name}/cart", 3)];
    assert_eq!(counts, others.into(), "{requests}");
    assert_eq!(tags.iter().map(|(_, count)| count).sum::<u64>(), 26 * 26, "{requests}");
    assert!(number(&requests.row("server", "GET /tags/{id}")["count"]) > 400, "{requests}");
}

#[test]
fn without_the_payload_requests_are_timed_by_port_and_peer() {
    needs_root!();
    let server = Server::workload();
    let session = Session::start(&server, "--no-payload");
    let mut client = Client::connect(server.port);
    for path in [&format!("/{SECRET}"), "/cart", "/slow", "/vectors"] {
        client.get(path);
    }
    drop(client);
    let requests = session.end(&server);

    let port = format!(":{}", server.port);
    requests.assert_counts(&[("role", "server"), ("peer", &port)], &[("[turn]", 4)]);
    requests.assert_counts(&[("role", "client")], &[("[turn]", 3)]);
    assert!(requests.rows().iter().all(|row| row["protocol"] == "unknown"), "{requests}");
    assert!(requests.sums("max_ns", &[("peer", &port)])["[turn]"] >= 300 * MILLISECOND);
}
