use super::*;

/// Returns the commands, which semicolons separate, as a client sends them.
fn commands(text: &str) -> Transfer {
    let command = |text: &str| {
        let words = text.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len()));
        format!("*{}\r\n{}", text.split(' ').count(), words.collect::<String>())
    };
    client(text.split(';').map(command).collect::<String>())
}

#[test]
fn a_name_is_only_a_known_command() {
    let transfers = [
        commands("hgetall hunter;AUTH hunter;config get hunter;CONFIG hunter;hunter"),
        server("*2\r\n$1\r\na\r\n*1\r\n$-1\r\n+OK\r\n*0\r\n-ERR hunter\r\n-ERR hunter\r\n"),
        client("PING\r\n\r\nget hunter\r\n"),
        server("+PONG\r\n$6\r\nhunter\r\n"),
    ];
    let expected = [
        "HGETALL",
        "AUTH",
        "CONFIG GET",
        "CONFIG (error)",
        "[unknown command] (error)",
        "PING",
        "GET",
    ];
    check(Protocol::Redis, &transfers, &expected);
}

#[test]
fn version_3_has_maps_attributes_and_pushes() {
    let transfers = [
        commands("HELLO 3;GET a;GET b"),
        server("%1\r\n+a\r\n~2\r\n#t\r\n,1.5\r\n>2\r\n$10\r\ninvalidate\r\n_\r\n"),
        server("|1\r\n+ttl\r\n:1\r\n!3\r\nERR\r\n=5\r\ntxt:a\r\n"),
    ];
    check(Protocol::Redis, &transfers, &["HELLO", "GET (error)", "GET"]);
}

#[test]
fn published_messages_are_no_replies() {
    let pushed = |kind: &str, last: &str| {
        format!("*3\r\n${}\r\n{kind}\r\n$1\r\na\r\n{last}\r\n", kind.len())
    };
    let message = pushed("message", "$6\r\nhunter");
    let transfers = [
        commands("SUBSCRIBE a b"),
        server(pushed("subscribe", ":1") + &pushed("subscribe", ":2") + &message),
        commands("UNSUBSCRIBE"),
        server(message.clone() + &pushed("unsubscribe", ":1") + &pushed("unsubscribe", ":0")),
        commands("LRANGE a 0 2;BLPOP a 0"),
        server(message),
    ];
    check(
        Protocol::Redis,
        &transfers,
        &["SUBSCRIBE", "UNSUBSCRIBE", "LRANGE", "BLPOP (abandoned)"],
    );
}

#[test]
fn commands_without_replies_are_no_requests() {
    let text = "CLIENT REPLY SKIP;DEL a;GET a;CLIENT REPLY OFF;DEL a;CLIENT REPLY ON";
    check(Protocol::Redis, &[commands(text), server("$-1\r\n+OK\r\n")], &["GET", "CLIENT REPLY"]);
}

#[test]
fn either_direction_keeps_the_count_of_a_large_pipeline() {
    for (command, reply) in [("SET key hunter", "+OK\r\n"), ("GET a", &format!("+{:200}\r\n", ""))]
    {
        let count = if reply.len() > 200 { 400 } else { 2500 };
        let requests = commands(&vec![command; count].join(";"));
        let transfers = [requests, server(reply.repeat(count)), commands("PING"), server("+\r\n")];
        let replay = play_cut(&transfers, 1 << 16);
        assert_eq!((replay.outcomes.len(), replay.is_uncounted), (count + 1, false));
        assert_eq!(replay.lines().last().unwrap(), "PING");
    }
}

#[test]
fn a_large_value_is_skipped() {
    let value = "x".repeat(100_000);
    let transfers = [
        commands(&format!("SET a {value}")),
        server("+OK\r\n"),
        commands("GET a"),
        server(format!("$100000\r\n{value}\r\n")),
    ];
    check_cut(&transfers, &["SET", "GET"]);
}

#[test]
fn open_requests_are_bounded() {
    let mut replay = Replay::default();
    replay.send(client("PING\r\n".repeat(super::super::queue::MAX_OPEN + 1)));
    assert_eq!(replay.lines(), ["PING (abandoned)"]);
}
