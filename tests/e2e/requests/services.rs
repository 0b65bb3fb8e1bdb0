//! Services in Python, Go and Node have the counts and the times of their clients.

use super::client::{Client, curl, nanoseconds, punctual};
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

const SERVER_WITHOUT_MAIN_THREAD: &str = r#"
import ctypes, socket, threading, time
listener = socket.create_server(("127.0.0.1", 0))
def serve():
    client, _ = listener.accept()
    while client.recv(1000):
        time.sleep(1.5)
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
threading.Thread(target=serve).start()
print("port", listener.getsockname()[1], flush=True)
ctypes.CDLL(None).pthread_exit(None)
"#;

/// While a request is open, tracer checks that its socket still is. Such a process's own folder in
/// `/proc` lists no descriptors.
#[test]
fn host_only_a_slow_request_is_not_taken_for_abandoned_when_the_main_thread_has_exited() {
    needs_root!();
    let folder = Folder::new();
    let script = folder.script("server.py", SERVER_WITHOUT_MAIN_THREAD);
    let mut server = Process::start(&mut command(PYTHON, &script));
    let port = server.prints("port ").rsplit(' ').next().unwrap().trim().parse().unwrap();
    let session = attach(&format!("{} -c requests", server.pid()));
    let mut client = Client::connect(port);
    client.get("/slow");
    // The reply can arrive before the probe of its write has run, but not after the next read.
    client.get("/next");
    assert_eq!(session.interrupt().requests_named("GET /slow"), 1);
}
