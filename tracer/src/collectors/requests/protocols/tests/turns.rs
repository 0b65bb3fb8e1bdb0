use super::*;

/// Returns a record of TLS.
pub fn record(kind: u8, length: u16) -> Vec<u8> {
    [&[kind, 3, 3], &length.to_be_bytes()[..], &vec![1; length.into()]].concat()
}

#[test]
fn handshakes_tickets_and_alerts_are_no_requests() {
    let version_3 = vec![
        client(record(22, 200)),
        server([record(22, 90), record(20, 1), record(23, 900)].concat()),
        client([record(20, 1), record(23, 53)].concat()),
        server(record(23, 250)),
    ];
    let version_2 = vec![
        client(record(22, 200)),
        server(record(22, 900)),
        client([record(22, 37), record(20, 1), record(22, 40)].concat()),
        server([record(20, 1), record(22, 40)].concat()),
    ];
    for (mut transfers, alert) in [(version_3, record(23, 19)), (version_2, record(21, 26))] {
        for _ in 0..2 {
            transfers.extend([client(record(23, 80)), server(record(23, 300).repeat(2))]);
        }
        transfers.extend([client(&alert), server(&alert)]);
        let expected = ["[handshake] (earlier)", "unnamed (earlier)", "unnamed (earlier)"];
        check(Protocol::Tls, &transfers, &expected);
        check_cut(&transfers, &expected);
    }
}

#[test]
fn a_pause_ends_only_a_turn_that_has_a_reply() {
    for (bytes, protocol) in [(record(23, 80), Protocol::Tls), (vec![9; 80], Protocol::Unknown)] {
        let mut replay = Replay::default();
        replay.send(server(&bytes));
        replay.send(client(&bytes));
        replay.pause();
        assert_eq!(replay.outcomes, []);
        replay.send(server(&bytes));
        replay.pause();
        assert_eq!(replay.lines(), ["unnamed (earlier)"]);
        assert_eq!(replay.protocol(), protocol);
    }
}

#[test]
fn turns_need_no_payload() {
    let mut replay = Replay::default();
    for side in [Side::Client, Side::Client, Side::Server, Side::Server, Side::Client] {
        replay.hide(side, 10);
    }
    replay.close();
    assert_eq!(replay.lines(), ["unnamed (earlier)", "unnamed (abandoned)"]);
    assert!(!replay.is_uncounted);
}

#[test]
fn random_bytes_stay_unknown() {
    let turns = prop::collection::vec(prop::collection::vec(any::<u8>(), 1..48), 100);
    let outcome = runner(30).run(&turns, |turns| {
        let transfers: Vec<_> =
            turns.iter().flat_map(|turn| [client(turn), server(turn)]).collect();
        let replay = play_split(&transfers, &[usize::MAX]);
        prop_assert_eq!((replay.protocol(), replay.outcomes.len()), (Protocol::Unknown, 100));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn similar_protocols_stay_unknown() {
    for request in ["get hunter\r\n", "GET hunter\r\n", "EHLO hunter\r\n", "PLAY /a RTSP/1.0\r\n"] {
        check(Protocol::Unknown, &[client(request), server("END\r\n")], &["unnamed (earlier)"]);
    }
}
