use super::*;

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";

/// Returns the messages, each of which is written as its type and then its body.
fn messages(texts: &[&str]) -> Vec<u8> {
    let message = |text: &&str| {
        let (kind, body) = text.as_bytes().split_at(1);
        [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    };
    texts.iter().flat_map(message).collect()
}

fn send(texts: &[&str]) -> Transfer {
    client(messages(texts))
}

/// Returns messages of these types.
fn reply(kinds: &str) -> Transfer {
    server(kinds.chars().flat_map(|kind| messages(&[&format!("{kind}I")])).collect::<Vec<_>>())
}

const BIND: &str = "B\0\0\0\0\0\x01\0\0\0\x06hunter\0\0";
const BIND_NAMED: &str = "B\0s1\0\0\0\0\x01\0\0\0\x06hunter\0\0";
const EXECUTE: &str = "E\0\0\0\0\0";

#[test]
fn a_login_and_simple_queries() {
    let transfers = [
        client(SSL_REQUEST),
        server("N"),
        client(b"\0\0\0\x15\0\x03\0\0user\0hunter\0\0"),
        reply("R"),
        send(&["phunter\0"]),
        reply("RSKZ"),
        send(&["QSELECT 'hunter'; SELECT 2;\0"]),
        reply("TDCNTDCZA"),
        send(&["QCOPY t FROM STDIN\0"]),
        reply("G"),
        send(&["dhunter", "c"]),
        reply("EZ"),
        send(&["X"]),
    ];
    let expected = ["[connect]", "SELECT ?; SELECT ?", "COPY t FROM STDIN (error)"];
    check(Protocol::Postgres, &transfers, &expected);
}

#[test]
fn a_refused_login_is_an_error_and_a_cancel_no_request() {
    let login = client(b"\0\0\0\x09\0\x03\0\0\0");
    check(Protocol::Postgres, &[login, reply("E")], &["[connect] (error) (earlier)"]);
    check(Protocol::Postgres, &[client(b"\0\0\0\x10\x04\xd2\x16\x2e12345678")], &[]);
}

#[test]
fn an_accepted_request_for_tls_leads_to_a_handshake() {
    let mut transfers = vec![client(SSL_REQUEST), server("S")];
    transfers.extend([client(turns::record(22, 200)), server(turns::record(22, 90))]);
    check(Protocol::Tls, &transfers, &["[handshake] (earlier)"]);
}

#[test]
fn an_execute_is_named_through_its_portal_and_statement() {
    let transfers = [
        send(&["Ps1\0SELECT a FROM t WHERE b = $1\0\0\0", "DSs1\0", "S"]),
        reply("1tTZ"),
        send(&[BIND_NAMED, "DP\0", EXECUTE, "S"]),
        reply("2TDCZ"),
        send(&["P\0DELETE FROM t\0\0\0", "DS\0", "H"]),
        reply("1tn"),
        send(&[BIND, EXECUTE, "S"]),
        reply("2CEZ"),
        send(&["CSs1\0", "S", BIND_NAMED, EXECUTE, "S"]),
        reply("3ZEZ"),
    ];
    let expected = [
        "PREPARE SELECT a FROM t WHERE b = ?",
        "SELECT a FROM t WHERE b = ?",
        "PREPARE DELETE FROM t",
        "DELETE FROM t (error)",
        "unnamed (error)",
    ];
    check(Protocol::Postgres, &transfers, &expected);
}

#[test]
fn an_error_fails_a_pipeline_up_to_its_sync() {
    let statement = |name: &str| messages(&[&format!("P\0CALL {name}\0\0\0"), BIND, EXECUTE]);
    let sync = || messages(&["S"]);
    let pipeline = [statement("a"), statement("b"), statement("c"), sync(), statement("d"), sync()];
    let transfers = [client(pipeline.concat()), reply("12C1EZ12CZ")];
    check(
        Protocol::Postgres,
        &transfers,
        &["CALL a", "CALL b (error)", "CALL c (error)", "CALL d"],
    );
}

#[test]
fn a_sync_before_the_data_of_a_copy_has_no_reply() {
    let transfers = [
        send(&["P\0COPY t FROM STDIN\0\0\0", BIND, EXECUTE, "S"]),
        reply("12G"),
        send(&["dhunter", "c", "S"]),
        reply("CZ"),
        send(&["QEND\0"]),
        reply("CZ"),
    ];
    check(Protocol::Postgres, &transfers, &["COPY t FROM STDIN", "END"]);
}

#[test]
fn a_statement_prepared_before_the_join_has_no_name() {
    let transfers = [reply("DCZ"), send(&[BIND_NAMED, EXECUTE, "S"]), reply("2CZ")];
    check(Protocol::Postgres, &transfers, &["unnamed"]);
}

#[test]
fn a_large_query_and_a_large_result_keep_their_names() {
    let transfers = [
        send(&[&format!("QSELECT f('{}')\0", SECRET.repeat(20_000))]),
        reply(&format!("T{}CZ", "D".repeat(20_000))),
        send(&["QEND\0"]),
        reply("CZ"),
    ];
    check_cut(&transfers, &["SELECT f( …", "END"]);
}
