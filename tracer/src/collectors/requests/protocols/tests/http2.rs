use super::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const GET: &[u8] = b"\x82\x86";
const OK: &[u8] = b"\x88";

fn frame(kind: u8, flags: u8, stream: u32, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), body].concat()
}

/// Returns a field for the path, which is added to the table.
fn path(text: &str) -> Vec<u8> {
    [&[0x44, text.len() as u8], text.as_bytes()].concat()
}

fn get(stream: u32, fields: &[u8]) -> Transfer {
    client(frame(1, 5, stream, &[GET, fields].concat()))
}

fn ok(stream: u32) -> Transfer {
    server([frame(1, 4, stream, OK), frame(0, 1, stream, b"hunter")].concat())
}

#[test]
fn streams_end_in_any_order() {
    // This is www.example.com in Huffman's code.
    let host = b"\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
    let block = [GET, &path("/users/7?key=hunter"), host].concat();
    let transfers = [
        client(PREFACE),
        client(frame(1, 0x29, 1, &[b"\x02\0\0\0\0\x10", &block[..5], b"\0\0"].concat())),
        client(frame(9, 4, 1, &block[5..])),
        get(3, b"\xbf"),
        get(5, b"\x04\x0c/sample/path"),
        get(7, b"\x84"),
        get(9, b"\x85"),
        server(frame(1, 5, 5, b"\x48\x03503")),
        server(frame(1, 5, 3, b"\xbe")),
        client(frame(3, 0, 7, &[0; 4])),
        server(frame(7, 0, 0, b"\0\0\0\x07\0\0\0\0")),
        ok(1),
    ];
    let expected = [
        "GET /sample/path (error)",
        "GET /users/{id} (error)",
        "GET / (abandoned)",
        "GET /index.html (abandoned)",
        "GET /users/{id}",
    ];
    check(Protocol::Http2, &transfers, &expected);
}

#[test]
fn grpc_fails_by_its_trailers() {
    let mut transfers = vec![client(PREFACE)];
    for (stream, fields, trailers) in [
        (1, &path("/shop.v1.Cart/AddItem")[..], &b"\x40\x0bgrpc-status\x010"[..]),
        (3, b"\xbe", b"\x7e\x0214"),
        (5, b"\xbe", b"\xbf"),
    ] {
        transfers.extend([
            client(frame(1, 4, stream, &[b"\x83\x86", fields].concat())),
            client(frame(0, 1, stream, b"hunter")),
            server([frame(1, 4, stream, OK), frame(1, 5, stream, trailers)].concat()),
        ]);
    }
    let name = "POST /shop.v1.Cart/AddItem";
    check(Protocol::Http2, &transfers, &[name, &format!("{name} (error)"), name]);
}

#[test]
fn an_entry_from_before_the_join_gives_no_name() {
    let transfers = [
        client(frame(8, 0, 0, b"\0\0\x10\0")),
        get(101, b"\xbe"),
        ok(101),
        get(103, &[&path("/new")[..], b"\x7f\x01\x07/hunter"].concat()),
        ok(103),
        get(105, b"\xbf"),
        ok(105),
        get(107, b"\xbe"),
        ok(107),
    ];
    check(Protocol::Http2, &transfers, &["unnamed", "GET /new", "GET /new", "unnamed"]);
}

#[test]
fn an_upgraded_request_ends_with_the_first_stream() {
    let transfers = [
        client("GET /a HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"),
        server([&b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n"[..], &PREFACE[24..]].concat()),
        client(PREFACE),
        server(frame(1, 5, 1, b"\x8e")),
    ];
    check(Protocol::Http2, &transfers, &["GET /a (error)"]);
}

#[test]
fn hidden_requests_are_counted_and_the_table_forgotten() {
    let mut replay = Replay::default();
    for transfer in [client(PREFACE), get(1, &path("/a")), ok(1)] {
        replay.send(transfer);
    }
    replay.hide(Side::Client, 100);
    for transfer in [ok(5), get(9, b"\xbe"), ok(3), ok(7), ok(9)] {
        replay.send(transfer);
    }
    assert_eq!(replay.lines(), ["GET /a", "unnamed", "unnamed", "unnamed", "unnamed"]);
}

#[test]
fn a_large_reply_ends_by_its_tail_or_the_next_request() {
    let start = |stream| [frame(1, 4, stream, OK), frame(0, 0, stream, &[7; 16_384]).repeat(6)];
    let transfers = [
        client(PREFACE),
        get(1, &path("/a")),
        server([start(1).concat(), frame(0, 1, 1, b"")].concat()),
        get(3, &path("/b")),
        server([start(3).concat(), frame(0, 1, 3, &[7; 99])].concat()),
        get(5, b"\xbf"),
        ok(5),
    ];
    check_cut(&transfers, &["GET /a", "GET /b (earlier)", "GET /a"]);
}
