use super::*;

const OK: &[u8] = b"\0\0\0\x02\0\0\0";
const OK_AND_MORE: &[u8] = b"\0\0\0\x0a\0\0\0";
const EOF: &[u8] = b"\xfe\0\0\x02\0";
/// What ends the rows when the sides have agreed to do without EOF.
const LAST_OK: &[u8] = b"\xfe\0\0\x02\0\0\0";
const ERROR: &[u8] = b"\xff\x28\x04#42000hunter";
const COLUMN: &[u8] = b"\x03def\0\0\0\x01a";
const ROW: &[u8] = b"\x06hunter";

fn packets(first: u8, bodies: &[&[u8]]) -> Vec<u8> {
    let packet = |(index, body): (usize, &&[u8])| {
        let number = first.wrapping_add(index as u8);
        [&body.len().to_le_bytes()[..3], &[number], body].concat()
    };
    bodies.iter().enumerate().flat_map(packet).collect()
}

fn command(body: &[u8]) -> Transfer {
    client(packets(0, &[body]))
}

fn reply(bodies: &[&[u8]]) -> Transfer {
    server(packets(1, bodies))
}

fn login(options: u32, rest: &[u8]) -> [Transfer; 2] {
    let body = [&(options | 1 << 9).to_le_bytes()[..], &[0; 28], rest].concat();
    [server(packets(0, &[b"\x0a8.0.36\0"])), client(packets(1, &[&body]))]
}

#[test]
fn a_login_and_queries_with_and_without_eof() {
    let mut transfers = login(0, b"hunter\0").to_vec();
    transfers.extend([
        server(packets(2, &[b"\xfemysql_native_password\0"])),
        client(packets(3, &[b"hunter"])),
        server(packets(4, &[OK])),
        command(b"\x03SELECT \"hunter\""),
        reply(&[b"\x01", COLUMN, EOF, ROW, b"\0", EOF]),
        command(b"\x03\0\x01CALL p()"),
        reply(&[OK_AND_MORE, b"\x01", COLUMN, ROW, LAST_OK]),
        command(b"\x03\x02\x01\0\x01\xfe\0\x01a\x03\0\x01b\x06hunter1234DO 1"),
        reply(&[b"\xff\xff\xffprogress", b"\x01", COLUMN, EOF, ROW, ERROR]),
        command(b"\x02hunter"),
        reply(&[OK]),
        command(b"\x01"),
    ]);
    let expected = ["[connect]", "SELECT ?", "CALL p()", "DO ? (error)", "[use database]"];
    check(Protocol::Mysql, &transfers, &expected);
}

#[test]
fn an_execute_is_named_by_its_statement() {
    let execute = || command(b"\x17\x07\0\0\0\0\x01\0\0\0hunter");
    let transfers = [
        execute(),
        reply(&[OK]),
        command(b"\x16SELECT a FROM t WHERE b = ?"),
        reply(&[b"\0\x07\0\0\0\x01\0\x01\0\0\0\0", COLUMN, EOF, COLUMN, EOF]),
        command(b"\x18\x07\0\0\0\0\0hunter"),
        execute(),
        reply(&[b"\x01", COLUMN, b"\xfe\0\0\x42\0"]),
        command(b"\x1c\x07\0\0\0\x01\0\0\0"),
        reply(&[b"\0\0\x06hunter", EOF]),
        command(b"\x19\x07\0\0\0"),
        execute(),
        reply(&[ERROR]),
    ];
    let expected = [
        "unnamed",
        "PREPARE SELECT a FROM t WHERE b = ?",
        "SELECT a FROM t WHERE b = ?",
        "[fetch]",
        "unnamed (error)",
    ];
    check(Protocol::Mysql, &transfers, &expected);
}

#[test]
fn the_packets_of_a_file_are_no_commands() {
    let mut file = vec![&b"\x03SELECT hunter"[..]; 300];
    file.push(b"");
    let transfers = [
        command(b"\x03LOAD DATA LOCAL INFILE 'hunter' INTO TABLE t"),
        reply(&[b"\xfbhunter"]),
        client(packets(2, &file)),
        server(packets(47, &[OK])),
    ];
    check(Protocol::Mysql, &transfers, &["LOAD DATA LOCAL INFILE ? INTO TABLE t"]);
}

#[test]
fn tls_and_compression_are_timed_by_turns() {
    let mut transfers = login(1 << 11, b"").to_vec();
    transfers.extend([client(turns::record(22, 200)), server(turns::record(22, 90))]);
    check(Protocol::Tls, &transfers, &["[handshake] (earlier)"]);
    let mut transfers = login(1 << 5, b"hunter\0").to_vec();
    transfers.extend([server(packets(2, &[OK])), client(b"\x05\0\0\0\0\0\0\x01\0\0\0\x0e")]);
    check(Protocol::Unknown, &transfers, &["[connect]", "unnamed (abandoned)"]);
}

#[test]
fn a_large_result_ends_by_its_tail() {
    let rows = [&[&b"\x01"[..], COLUMN, EOF][..], &vec![ROW; 10_000], &[EOF]].concat();
    let transfers = [command(b"\x03TABLE t"), reply(&rows), command(b"\x0e"), reply(&[OK])];
    check_cut(&transfers, &["TABLE t", "[ping]"]);
}
