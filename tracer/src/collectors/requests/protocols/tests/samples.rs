//! The fuzzer's samples, which are transcripts of real clients and servers.

use std::fs;

use proptest::sample::Index;

use super::super::replay::steps;
use super::*;

/// Each has its number of exchanges, of errors among them, and one of its names.
const SAMPLES: [(Protocol, &str, usize, usize, &str); 9] = [
    (Protocol::Http, "curl", 3, 1, "POST /users/{id}"),
    (Protocol::Http2, "nghttp", 6, 2, "GET /shopping-cart"),
    (Protocol::Mysql, "prepared", 7, 0, "select * from t where b=?"),
    (Protocol::Mysql, "queries", 10, 1, "insert into t values (?)"),
    (Protocol::Postgres, "pipeline", 7, 1, "SELECT ? AS b"),
    (Protocol::Postgres, "simple", 15, 0, "SELECT abalance FROM pgbench_accounts WHERE aid = ?"),
    (Protocol::Redis, "inline", 6, 0, "PING"),
    (Protocol::Redis, "pipeline", 6, 0, "HSET"),
    (Protocol::Tls, "curl", 3, 0, "[handshake]"),
];

fn read(protocol: Protocol, name: &str) -> Vec<Transfer> {
    let path = format!("../fuzz/samples/{}/{name}.transcript", protocol.name());
    let transfer = |(letter, bytes)| if letter == b'c' { client(bytes) } else { server(bytes) };
    steps(&fs::read(path).unwrap()).map(transfer).collect()
}

#[test]
fn each_has_its_known_answer_however_it_is_split() {
    for (protocol, sample, count, errors, name) in SAMPLES {
        let transfers = read(protocol, sample);
        let replay = play_split(&transfers, &[usize::MAX]);
        let outcomes = &replay.outcomes;
        let failed = outcomes.iter().filter(|outcome| outcome.is_error).count();
        assert_eq!((outcomes.len(), failed), (count, errors), "{outcomes:?}");
        assert!(outcomes.iter().any(|outcome| outcome.name.as_deref() == Some(name)));
        let lines = replay.lines();
        assert!(!lines.concat().contains(SECRET) && !lines.concat().contains("abandoned"));
        check(protocol, &transfers, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn any_budget_keeps_the_count_or_says_that_it_may_not() {
    for (protocol, sample, count, ..) in SAMPLES {
        let transfers = read(protocol, sample);
        // The first request must be seen for the protocol to be recognised.
        for budget in 48..300 {
            let replay = play_cut(&transfers, budget);
            let lines = replay.lines();
            assert!(lines.len() == count || replay.is_uncounted, "{sample}, {budget}: {lines:?}");
            assert!(!lines.concat().contains(SECRET), "{lines:?}");
        }
    }
}

#[test]
fn a_join_at_any_byte_shows_no_data() {
    for (protocol, sample, ..) in SAMPLES {
        let mut transfers = read(protocol, sample);
        while let Some((side, bytes)) = transfers.first_mut() {
            if *side == Side::Server || bytes.len() == 1 {
                transfers.remove(0);
            } else {
                bytes.remove(0);
            }
            let lines = play_split(&transfers, &[usize::MAX]).lines();
            assert!(!lines.concat().contains(SECRET), "{lines:?}");
        }
    }
}

/// A replay panics if an exchange has two names, or any number of ends but one.
#[test]
fn hostile_bytes_keep_the_rules_of_events() {
    for (protocol, sample, ..) in SAMPLES {
        let transfers = read(protocol, sample);
        let change = (0..12u8, any::<Index>(), any::<u8>());
        let changes = prop::collection::vec(change, transfers.len());
        let outcome = runner(100).run(&changes, |changes| {
            let mut replay = Replay::default();
            for ((side, mut bytes), (kind, place, byte)) in transfers.iter().cloned().zip(changes) {
                let place = place.index(bytes.len());
                match kind {
                    0 => bytes[place] = byte,
                    1 => bytes.truncate(place),
                    2 => bytes.rotate_left(place),
                    3 => replay.take(side, cut(&bytes, place)),
                    4 => replay.hide(side, u64::MAX >> (byte % 64)),
                    5 => replay.pause(),
                    6 if byte < 64 => replay.lose(),
                    _ => {}
                }
                replay.send((side, bytes));
            }
            replay.close();
            Ok(())
        });
        outcome.unwrap();
    }
}
