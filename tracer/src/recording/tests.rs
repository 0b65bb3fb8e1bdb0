use std::io::Cursor;
use std::ops::Range;

use proptest::prelude::*;

use super::*;
use crate::model::input::Input;
use crate::model::slice;
use crate::model::table::Declaration;

const SLICE_NS: u64 = 100;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Calls;

impl Table for Calls {
    const NAME: &'static str = "calls";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}

/// Gives the file, and its length after each slice.
fn calls(each_slice: &[u64]) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(Vec::new(), Options::DEFAULT, None);
    let mut bytes = Vec::new();
    let mut lengths = Vec::new();
    writer.begin(&mut bytes, &Start::default()).unwrap();
    lengths.push(bytes.len());
    for (number, calls) in (1..).zip(each_slice) {
        let mut slice = slice::Slice { end_ns: number * SLICE_NS, ..Default::default() };
        slice.tables().add(Calls, [*calls]);
        writer.write(&mut bytes, &Input::Slice(slice.into())).unwrap();
        lengths.push(bytes.len());
    }
    writer
        .write(&mut bytes, &Input::Ended { duration_ns: (lengths.len() as u64 - 1) * SLICE_NS })
        .unwrap();
    (bytes, lengths)
}

fn sum(bytes: &[u8], window: Range<u64>) -> anyhow::Result<slice::Slice> {
    let mut reader = Reader::open(Cursor::new(bytes.to_vec()))?;
    reader.choose(window, Options::DEFAULT.wakeup, 100, &[Declaration::of::<Calls>()]);
    let Piece::Sum(sum) = reader.next()? else { panic!("there are no rows") };
    Ok(*sum)
}

fn total(sum: &slice::Slice) -> u64 {
    let rows = sum.groups.values().flat_map(|group| group.tables.rows());
    rows.map(|(Calls, [calls])| calls).sum()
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
        if let Ok(read) = sum(&bytes, 0..u64::MAX) {
            prop_assert!(total(&read) == 765 || !read.quality.is_complete());
        }
    }
}

#[test]
fn a_row_that_the_writer_has_forgotten_still_adds_up() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Brief(u64, usize);

    impl Table for Brief {
        const NAME: &'static str = "brief";
        const COLUMNS: &'static [Column] = &[Column::Sum];
    }

    let mut writer = Writer::new(Vec::new(), Options::DEFAULT, None);
    let mut bytes = Vec::new();
    writer.begin(&mut bytes, &Start::default()).unwrap();
    for number in 1..=3 {
        let mut slice = slice::Slice { end_ns: number * SLICE_NS, ..Default::default() };
        slice.tables().add(Calls, [number % 2]);
        let others = if number < 3 { writer::REMEMBERED_COUNTERS + 1 } else { 0 };
        (0..others).for_each(|index| slice.tables().add(Brief(number, index), [1]));
        writer.write(&mut bytes, &Input::Slice(slice.into())).unwrap();
    }
    assert_eq!(writer.counter_count(), 2 * (writer::REMEMBERED_COUNTERS + 1) + 2);

    let mut reader = Reader::open(Cursor::new(bytes)).unwrap();
    let tables = [Declaration::of::<Calls>(), Declaration::of::<Brief>()];
    reader.choose(0..u64::MAX, Options::DEFAULT.wakeup, 100, &tables);
    let Piece::Sum(sum) = reader.next().unwrap() else { panic!("there are no rows") };
    assert_eq!(total(&sum), 2);
}
