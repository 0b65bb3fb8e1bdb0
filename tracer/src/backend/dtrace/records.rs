//! The records that the script prints: `Mkind 1 2M'textM'textM.`, where `M` is the session's
//! marker.
//!
//! A name can hold any bytes but the marker, which no target can know. So nothing is escaped, and
//! whatever is outside of records, such as what dtrace prints of its own accord, is passed over.

use std::hash::{BuildHasher, RandomState};

use bstr::{ByteSlice, Finder};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub kind: String,
    pub numbers: Vec<i64>,
    pub texts: Vec<Vec<u8>>,
}

impl Record {
    /// Returns the first `N` numbers of the record, with 0 for those that it lacks.
    pub fn numbers<const N: usize>(&self) -> [i64; N] {
        std::array::from_fn(|index| self.numbers.get(index).copied().unwrap_or(0))
    }

    /// Returns the text at `index`, which is empty if the record lacks it.
    pub fn text(&self, index: usize) -> &[u8] {
        self.texts.get(index).map_or(&[], Vec::as_slice)
    }
}

/// Returns a random marker to frame records with. Its first byte is nowhere else in it, so no two
/// occurrences can overlap.
pub fn new_marker() -> String {
    format!("~{:016x}", RandomState::new().hash_one(0))
}

pub struct Parser {
    marker: Vec<u8>,
    end: Finder<'static>,
    pending: Vec<u8>,
}

impl Parser {
    /// Creates a parser for the records that `marker` frames.
    pub fn new(marker: &str) -> Self {
        Self {
            marker: marker.into(),
            end: Finder::new(&format!("{marker}.")).into_owned(),
            pending: Vec::new(),
        }
    }

    /// Takes more of dtrace's output, and returns the records that it completes, with `None` for
    /// one that is garbled.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Option<Record>> {
        let length = self.end.needle().len();
        let mut records = Vec::new();
        let mut start = 0;
        let mut searched = self.pending.len().saturating_sub(length - 1);
        self.pending.extend(bytes);
        while let Some(end) = self.end.find(&self.pending[searched..]).map(|end| searched + end) {
            self.parse(&self.pending[start..end], &mut records);
            start = end + length;
            searched = start;
        }
        self.pending.drain(..start);
        records
    }

    /// An action that fails can leave a record without its end, and then the next one follows it.
    fn parse(&self, bytes: &[u8], records: &mut Vec<Option<Record>>) {
        let starts: Vec<_> = bytes.find_iter(&self.marker).chain([bytes.len()]).collect();
        let mut record = None::<Record>;
        let mut has_begun = false;
        for piece in starts.windows(2).map(|pair| &bytes[pair[0] + self.marker.len()..pair[1]]) {
            if let Some(text) = piece.strip_prefix(b"'") {
                record.iter_mut().for_each(|record| record.texts.push(text.into()));
                continue;
            }
            records.extend(std::mem::replace(&mut has_begun, true).then_some(None));
            record = str::from_utf8(piece).ok().and_then(|piece| {
                let mut words = piece.split_ascii_whitespace();
                let kind = words.next()?.into();
                Some(Record {
                    kind,
                    numbers: words.map(|word| word.parse().ok()).collect::<Option<_>>()?,
                    texts: Vec::new(),
                })
            });
        }
        records.push(record);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MARKER: &str = "~0123";

    fn print(Record { kind, numbers, texts }: &Record) -> Vec<u8> {
        let mut bytes = format!(
            "{MARKER}{kind}{}",
            numbers.iter().map(|number| format!(" {number}")).collect::<String>()
        )
        .into_bytes();
        texts.iter().for_each(|text| bytes.extend([MARKER.as_bytes(), b"'", text].concat()));
        [&bytes, MARKER.as_bytes(), b".\n\n  stray 5\n"].concat()
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_names_in_any_pieces_come_through_up_to_a_cut(
            fields in prop::collection::vec((
                prop::collection::vec(any::<i64>(), 0..4),
                prop::collection::vec(prop::collection::vec(prop::sample::select(&b"~012.'\n\0\xff \"tick"[..]), 0..20), 0..3),
            ), 1..6),
            size in 1..40usize,
            cut: prop::sample::Index,
        ) {
            let records: Vec<_> = fields.into_iter().map(|(numbers, texts)| Record { kind: "ran".into(), numbers, texts }).collect();
            let bytes: Vec<_> = records.iter().flat_map(print).collect();
            let bytes = &bytes[..cut.index(bytes.len() + 1)];
            let mut parser = Parser::new(MARKER);
            let read: Vec<_> = bytes.chunks(size).flat_map(|piece| parser.feed(piece)).collect();
            let whole = bytes.find_iter("~0123.").count();
            prop_assert_eq!(read, records[..whole].iter().cloned().map(Some).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_record_without_its_end_is_garbled_and_spoils_no_other() {
        let tick = Record { kind: "tick".into(), numbers: vec![5], texts: Vec::new() };
        assert_eq!(
            Parser::new(MARKER).feed(b"~0123ran 1~0123'a~0123tick 5~0123."),
            [None, Some(tick)]
        );
    }
}
