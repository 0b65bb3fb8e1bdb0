//! Conversations with known answers. Each is also played split at every byte, and at random ones.

mod http;
mod http2;
mod mysql;
mod postgres;
mod redis;
mod samples;
mod turns;

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use super::replay::{Replay, cut};
use super::{Payload, Side};
use crate::collectors::requests::protocol::Protocol;

/// It is planted wherever data goes, and no name may hold it.
const SECRET: &str = "hunter";

type Transfer = (Side, Vec<u8>);

fn client(bytes: impl AsRef<[u8]>) -> Transfer {
    (Side::Client, bytes.as_ref().into())
}

fn server(bytes: impl AsRef<[u8]>) -> Transfer {
    (Side::Server, bytes.as_ref().into())
}

impl Replay {
    fn send(&mut self, (side, bytes): Transfer) {
        self.take(side, Payload::whole(&bytes));
    }

    /// Plays bytes of which none is seen.
    fn hide(&mut self, side: Side, missing: u64) {
        self.take(side, Payload { missing, ..Payload::default() });
    }

    fn lines(&self) -> Vec<String> {
        self.outcomes.iter().map(ToString::to_string).collect()
    }
}

/// Plays the transfers in pieces of these sizes, in rotation.
fn play_split(transfers: &[Transfer], sizes: &[usize]) -> Replay {
    let mut replay = Replay::default();
    let mut sizes = sizes.iter().cycle();
    for (side, bytes) in transfers {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let size = rest.len().min(*sizes.next().unwrap());
            replay.take(*side, Payload::whole(rest.split_off(..size).unwrap()));
        }
    }
    replay.close();
    replay
}

/// Plays the transfers as the kernel would give them with this budget for each turn.
fn play_cut(transfers: &[Transfer], budget: usize) -> Replay {
    let mut replay = Replay::default();
    for turn in transfers.chunk_by(|earlier, later| earlier.0 == later.0) {
        let mut left = budget;
        for (side, bytes) in turn {
            let payload = match bytes[..] {
                [20..=23, 3, ..] => cut(bytes, 0),
                _ if bytes.starts_with(b"HTTP/1.") => cut(bytes, left.min(2048)),
                _ => cut(bytes, left),
            };
            left = left.saturating_sub(payload.head.len());
            replay.take(*side, payload);
        }
    }
    replay.close();
    replay
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, ..crate::model::seeded() })
}

/// Checks the outcomes of a conversation, however it is split.
#[track_caller]
fn check(protocol: Protocol, transfers: &[Transfer], expected: &[&str]) {
    for size in [usize::MAX, 1] {
        let replay = play_split(transfers, &[size]);
        assert_eq!(replay.lines(), expected, "in pieces of {size}");
        assert_eq!((replay.protocol(), replay.is_uncounted), (protocol, false));
    }
    let outcome = runner(12).run(&prop::collection::vec(1..40usize, 1..8), |sizes| {
        prop_assert_eq!(play_split(transfers, &sizes).lines(), expected);
        Ok(())
    });
    outcome.unwrap();
}

/// Checks the outcomes of a conversation that is larger than the kernel's budget.
#[track_caller]
fn check_cut(transfers: &[Transfer], expected: &[&str]) {
    let replay = play_cut(transfers, 1 << 16);
    assert_eq!(replay.lines(), expected);
    assert!(!replay.is_uncounted);
}

#[test]
fn a_conversation_is_small() {
    assert!(size_of::<super::Conversation>() <= 96);
}
