use std::io::Cursor;
use std::ops::Range;

use proptest::prelude::*;

use super::*;
use crate::model::calls::{Abi, Call, CallStats};
use crate::model::input::{Input, Snapshot};
use crate::model::summary::{Blocked, Object, Task, ThreadAccount, Times};

const SLICE_NS: u64 = 100;

/// Gives the file, and its length after each slice.
fn record(snapshots: impl Iterator<Item = Snapshot>) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(Vec::new(), Options::DEFAULT, None);
    let mut bytes = Vec::new();
    let mut lengths = Vec::new();
    writer.begin(&mut bytes, &Start::default()).unwrap();
    lengths.push(bytes.len());
    for (number, snapshot) in (1..).zip(snapshots) {
        let snapshot = Snapshot { elapsed_ns: number * SLICE_NS, ..snapshot };
        writer.write(&mut bytes, &Input::Snapshot(snapshot.into())).unwrap();
        lengths.push(bytes.len());
    }
    writer
        .write(&mut bytes, &Input::Ended { duration_ns: (lengths.len() as u64 - 1) * SLICE_NS })
        .unwrap();
    (bytes, lengths)
}

fn sum(bytes: &[u8], window: Range<u64>) -> anyhow::Result<Snapshot> {
    let mut reader = Reader::open(Cursor::new(bytes.to_vec()))?;
    reader.choose(window, Options::DEFAULT.wakeup, 100);
    let Piece::Sum(snapshot) = reader.next()? else { panic!("there are no rows") };
    Ok(*snapshot)
}

fn calls(each_slice: &[u64]) -> (Vec<u8>, Vec<usize>) {
    record((1..=each_slice.len()).map(|slices| {
        let row =
            CallStats::untimed(Call::syscall(Abi::X86_64, 0), each_slice[..slices].iter().sum());
        Snapshot { calls: vec![row], ..Snapshot::default() }
    }))
}

fn total(snapshot: &Snapshot) -> u64 {
    snapshot.calls.iter().map(|row| row.entered).sum()
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_window_has_its_own_slices(each in prop::collection::vec(0..1000u64, 8), from in 0..8u64, length in 1..8u64, early in 0..30u64) {
        let window = (from * SLICE_NS).saturating_sub(early)..(from + length) * SLICE_NS + early;
        let expected = each.iter().skip(from as usize).take(length as usize).sum::<u64>();
        prop_assert_eq!(total(&sum(&calls(&each).0, window).unwrap()), expected);
    }

    #[test]
    fn a_cut_keeps_every_whole_slice_and_says_so(each in prop::collection::vec(1..1000u64, 5), cut: prop::sample::Index) {
        let (bytes, lengths) = calls(&each);
        let length = lengths[0] + cut.index(bytes.len() - lengths[0]);
        let read = sum(&bytes[..length], 0..u64::MAX).unwrap();
        let whole = lengths[1..].iter().filter(|end| **end <= length).count();
        prop_assert_eq!(total(&read), each[..whole].iter().sum::<u64>());
        prop_assert_eq!(read.quality.lost.get("recording_cut_short"), Some(&1));
    }

    #[test]
    fn a_changed_bit_never_changes_a_count_unnoticed(place: prop::sample::Index, bit in 0..8u8) {
        let mut bytes = calls(&[5, 60, 700]).0;
        *place.get_mut(&mut bytes) ^= 1 << bit;
        if let Ok(snapshot) = sum(&bytes, 0..u64::MAX) {
            prop_assert!(total(&snapshot) == 765 || !snapshot.quality.is_complete());
        }
    }
}

#[test]
fn a_long_wait_is_whole_in_the_sum_and_only_its_part_in_a_window() {
    let waker = Task::new(7, Comm::new(b"\xff"));
    let (bytes, _) =
        record([(100, None), (200, None), (250, Some(waker))].into_iter().map(|(ns, woken_by)| {
            let blocked = Blocked {
                woken_by,
                ..Blocked::plain(
                    Some("read".into()),
                    Object::Pipe,
                    woken_by.iter().count() as u64,
                    ns,
                )
            };
            let comm = Comm::default();
            let times = Times { lifetime_ns: ns, blocked_ns: ns, ..Times::default() };
            let blocked = vec![blocked];
            let behind = Vec::new();
            let thread = ThreadAccount {
                serial: 1,
                lacks_kernel_time: false,
                pid: 1,
                instance: 0,
                tid: 1,
                process: comm,
                comm,
                times,
                blocked,
                behind,
            };
            Snapshot { threads: vec![thread], ..Snapshot::default() }
        }));
    let waits = |window| -> Vec<_> {
        sum(&bytes, window).unwrap().threads[0]
            .blocked
            .iter()
            .map(|wait| (wait.ns, wait.woken_by))
            .collect()
    };
    assert_eq!(waits(0..u64::MAX), [(250, Some(waker))]);
    assert_eq!(waits(100..200), [(100, None)]);
    assert_eq!(waits(200..300), [(50, Some(waker))]);
}
