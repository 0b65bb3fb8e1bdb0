//! nginx, in each way that it can be spoken to.

use super::client::{Client, curl, gated_script};
use super::session::*;
use crate::harness::*;

#[test]
fn host_only_keep_alive_pipelines_chunks_and_files_count_once_on_every_kind_of_socket() {
    needs_root!();
    let nginx = Server::start("nginx");
    let session = Session::start(&nginx, "");
    for path in ["/small", "/file", "/chunks", "/missing", "/fail"] {
        assert_eq!(curl(&nginx.url(&format!("{path}?{SECRET}=[1-7]"))).len(), 7);
    }
    curl(&format!("-d {SECRET} {}", nginx.url("/form?[1-3]")));
    // The reply states a length, and has no body.
    curl(&format!("--head {}", nginx.url("/file?[1-3]")));
    let mut client = Client::connect(nginx.port);
    client.send(&["/first", "/second", "/first", "/second", "/first"]);
    assert_eq!([(); 5].map(|()| client.receive()), [200; 5]);
    let socket = nginx.folder.join("nginx.sock");
    curl(&format!("--unix-socket {socket} http://localhost/local?[1-4]"));
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    if has_ipv6 {
        curl(&format!("http://[::1]:{}/small?[1-2]", nginx.port));
    }
    let requests = session.end(&nginx);

    let port = format!(":{}", nginx.port);
    requests.assert_counts(
        &[("role", "server"), ("protocol", "http"), ("comm", "nginx"), ("peer", &port)],
        &[
            ("GET /small", if has_ipv6 { 9 } else { 7 }),
            ("GET /file", 7),
            ("GET /chunks", 7),
            ("GET /missing", 7),
            ("GET /fail", 7),
            ("POST /form", 3),
            ("HEAD /file", 3),
            ("GET /first", 3),
            ("GET /second", 2),
        ],
    );
    requests.assert_counts(&[("peer", &socket)], &[("GET /local", 4)]);
    assert_eq!(requests.sums("errors", &[]), [("GET /fail", 7)].into(), "{requests}");
    assert!(requests.sums("unfinished", &[]).is_empty(), "{requests}");
}

#[test]
fn host_only_http2_is_named_at_both_ends_and_tls_is_timed_by_its_turns() {
    needs_root!();
    let nginx = Server::start("nginx");
    let [http2, tls] = [1, 2].map(|offset| nginx.port + offset);
    let h2load = gated_script(&format!(
        "for page in small file fail; do
            h2load -n 12 -c 2 -m 3 -H \"cookie: $SECRET\" \"http://127.0.0.1:{http2}/$page?$SECRET\"
        done"
    ));
    let session = Session::start(&nginx, &h2load.pid().to_string());
    assert_eq!(h2load.finish().success().stdout.matches("12 done").count(), 3);
    assert_eq!(curl(&format!("--insecure https://127.0.0.1:{tls}/small?[1-20]")).len(), 20);
    let requests = session.end(&nginx);

    for role in ["server", "client"] {
        let wanted = [("role", role), ("protocol", "http2")];
        requests
            .assert_counts(&wanted, &[("GET /small", 12), ("GET /file", 12), ("GET /fail", 12)]);
        assert_eq!(requests.sums("errors", &wanted), [("GET /fail", 12)].into(), "{requests}");
    }
    // The end of the handshake and the closing can look like turns.
    let turns = requests.sums("count", &[("protocol", "tls"), ("peer", &format!(":{tls}"))]);
    assert_eq!(Vec::from_iter(turns.keys().copied()), ["[handshake]", "[turn]"], "{requests}");
    assert!((19..=22).contains(&turns["[turn]"]), "{requests}");
}

#[test]
fn host_only_the_total_under_load_is_that_of_wrk() {
    needs_root!();
    let nginx = Server::start("nginx");
    let session = Session::start(&nginx, "");
    let wrk = finish(&mut command("wrk", &format!("-t 1 -c 4 -d 1s {}", nginx.url("/small"))));
    let printed = wrk.success().stdout;
    let line = printed.lines().find(|line| line.contains(" requests in ")).unwrap();
    let answered: u64 = line.split_whitespace().next().unwrap().parse().unwrap();
    let requests = session.end(&nginx);

    // wrk leaves a request unread on each connection.
    let total: u64 = requests.sums("count", &[("role", "server")]).values().sum();
    assert!((answered..=answered + 4).contains(&total), "wrk has {answered}: {requests}");
}
