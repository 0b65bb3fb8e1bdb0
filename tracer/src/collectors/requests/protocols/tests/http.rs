use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhunter";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n";

fn get(path: &str) -> Transfer {
    client(format!("GET {path} HTTP/1.1\r\nHost: hunter\r\nCookie: hunter\r\n\r\n"))
}

#[test]
fn bodies_end_as_their_heads_say() {
    let transfers = [
        get("/users/17?token=hunter"),
        server(OK),
        client("POST /a HTTP/1.1\r\ncontent-length: 22\r\nExpect: 100-continue\r\n\r\n"),
        server("HTTP/1.1 100 Continue\r\n\r\n"),
        client("GET /hunter HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"),
        client("PUT /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n6;x\r\nhunter\r\n0\r\n\r\n"),
        server(format!("{CHUNKED}A\r\n0123456789\r\n0\r\nTrailer: hunter\r\n\r\n")),
        client("HEAD /c HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"),
        get("/d"),
        server("HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n"),
        get("/e"),
        server("HTTP/1.0 404 Not Found\r\n\r\nuntil the end"),
    ];
    let expected =
        ["GET /users/{id}", "POST /a (error)", "PUT /b", "HEAD /c", "GET /d", "GET /e (earlier)"];
    check(Protocol::Http, &transfers, &expected);
}

#[test]
fn a_pipeline_is_answered_in_order() {
    let requests = client([get("/a").1, get("/b").1, get("/c").1].concat());
    let replies = server(format!("{OK}HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n"));
    check(
        Protocol::Http,
        &[requests, replies],
        &["GET /a", "GET /b (error)", "GET /c (abandoned)"],
    );
}

#[test]
fn a_tunnel_or_an_upgrade_is_timed_by_turns() {
    for (request, reply, name) in [
        (client("CONNECT hunter:443 HTTP/1.1\r\n\r\n"), "HTTP/1.1 200 OK\r\n\r\n", "CONNECT"),
        (get("/chat"), "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n\x01\x02", "GET /chat"),
    ] {
        let transfers = [request, server(reply), client(b"\x81hunter"), server(b"\x81hunter")];
        check(Protocol::Unknown, &transfers, &[name, "unnamed (earlier)"]);
    }
}

#[test]
fn a_connection_is_joined_within_a_reply_or_a_request() {
    let transfers = [server("of a reply"), client("of a body"), server(OK), get("/a"), server(OK)];
    check(Protocol::Http, &transfers, &["unnamed (earlier)", "GET /a"]);
}

#[test]
fn a_body_from_sendfile_ends_with_its_last_byte() {
    let mut replay = Replay::default();
    replay.send(get("/film"));
    replay.send(server("HTTP/1.1 200 OK\r\nContent-Length: 5000000000\r\n\r\n"));
    replay.hide(Side::Server, 4_999_999_999);
    replay.pause();
    assert_eq!(replay.outcomes, []);
    replay.hide(Side::Server, 1);
    assert_eq!(replay.lines(), ["GET /film"]);
}

#[test]
fn what_is_cut_ends_by_its_tail_or_its_turn() {
    let chunks = format!("1000\r\n{}\r\n", "x".repeat(0x1000)).repeat(20);
    let transfers = [
        get("/chunks"),
        server(format!("{CHUNKED}{chunks}0\r\n\r\n")),
        get("/head"),
        server(format!("HTTP/1.1 502 Bad\r\nCookie: {}\r\n\r\n", "x".repeat(3000))),
        client(format!("PUT /up HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n")),
        server(OK),
        get("/last"),
        server(OK),
    ];
    check_cut(&transfers, &["GET /chunks", "GET /head (error) (earlier)", "PUT /up", "GET /last"]);
}

#[test]
fn a_garbled_request_costs_only_its_name() {
    let garbled = client("\x01hunter\r\n\r\n");
    let transfers = [get("/a"), server(OK), garbled, server(OK), get("/b"), server(OK)];
    check(Protocol::Http, &transfers, &["GET /a", "unnamed", "GET /b"]);
}

#[test]
fn a_reply_reported_before_its_request_does_not_shift_the_rest() {
    let mut replay = Replay::default();
    for transfer in [get("/a"), server(OK), server(OK), get("/b"), get("/c"), server(OK)] {
        replay.send(transfer);
    }
    assert_eq!(replay.lines(), ["GET /a", "GET /b", "GET /c"]);
}

#[test]
fn a_loss_withdraws_what_is_open() {
    let mut replay = Replay::default();
    replay.send(get("/a"));
    replay.lose();
    for transfer in [server(OK), get("/b"), server(OK)] {
        replay.send(transfer);
    }
    assert_eq!(replay.lines(), ["GET /b"]);
}

#[test]
fn turns_are_counted_when_both_directions_are_hidden() {
    let mut replay = Replay::default();
    replay.send(get("/a"));
    replay.send(server(OK));
    for _ in 0..2 {
        replay.hide(Side::Client, 50);
        replay.hide(Side::Server, 50);
    }
    replay.pause();
    assert_eq!(replay.lines(), ["GET /a", "unnamed (earlier)", "unnamed (earlier)"]);
    assert!(replay.is_uncounted);
}
