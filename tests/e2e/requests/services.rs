//! Services in Python, Go and Node have the counts and the times of their clients.

use super::client::{curl, nanoseconds, punctual};
use super::session::*;
use crate::harness::*;

fn agrees_with_curl(name: &str) {
    let server = Server::start(name);
    let urls = NAPS.map(|nap| server.url(&format!("/nap?{nap}"))).join(" ");
    assert_times_agree(|| {
        let session = Session::start(&server, "");
        let times = curl(&urls);
        let requests = session.end(&server);
        requests.assert_counts(&[("role", "server")], &[("GET /nap", NAPS.len() as u64)]);
        (requests.row("server", "GET /nap").clone(), times)
    });
}

#[test]
fn host_only_gunicorn_has_the_times_of_curl() {
    needs_root!();
    agrees_with_curl("gunicorn");
}

#[test]
fn host_only_asyncio_has_the_times_of_curl() {
    needs_root!();
    agrees_with_curl("asyncio");
}

#[test]
fn host_only_go_has_the_times_of_curl() {
    needs_root!();
    agrees_with_curl("go");
}

/// It sends its first chunk at once, so the time to the first byte would be far too short.
#[test]
fn host_only_node_has_the_times_of_curl() {
    needs_root!();
    agrees_with_curl("node");
}

#[test]
fn host_only_grpc_has_the_times_and_the_errors_of_its_client() {
    needs_root!();
    let server = Server::start("grpc");
    assert_times_agree(|| {
        let session = Session::start(&server, "");
        let mut client = punctual(&format!("{PYTHON} {SERVICES}/remote_calls.py call"));
        // The client's times include its own work in Python, which longer calls make up for.
        client.args(NAPS.map(|nap| (nap + 30).to_string()));
        client.env("PORT", server.port.to_string()).env("SECRET", SECRET);
        let times = finish(&mut client).success().stdout.lines().map(nanoseconds).collect();
        let requests = session.end(&server);

        let row = |method| {
            let mut rows = requests.rows().iter();
            let row =
                rows.find(|row| text(&row["name"]).ends_with(&format!("shop.Orders/{method}")));
            row.unwrap_or_else(|| panic!("no row of {method}: {requests}"))
        };
        assert!(row("Fail")["count"] == 2 && row("Fail")["errors"] == 2, "{requests}");
        assert!(row("Nap")["protocol"] == "http2" && row("Nap")["errors"] == 0, "{requests}");
        (row("Nap").clone(), times)
    });
}
