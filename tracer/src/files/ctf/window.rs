//! The part of a stream's file that is in memory. It slides along, however large the packets are.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::program::{Cursor, Fault, Op, PADDING, Values};

const USUAL_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 64 << 20;

/// Places are in bits from the start of the file.
pub struct Window {
    file: File,
    pub file_bits: u64,
    bytes: Vec<u8>,
    start: u64,
    end: u64,
    pub packet: u64,
    pub place: u64,
    /// No field goes on after this.
    pub limit: u64,
}

impl Window {
    /// Opens a stream's file at its first bit, without reading any of it yet.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let file_bits = file.metadata()?.len() * 8;
        Ok(Self {
            file,
            file_bits,
            bytes: Vec::new(),
            start: 0,
            end: 0,
            packet: 0,
            place: 0,
            limit: file_bits,
        })
    }

    /// Runs a program from `place`. If the window ends first, it slides and the program runs again.
    pub fn run(&mut self, program: &[Op], values: &mut Values) -> Result<()> {
        let clock = values.clock;
        loop {
            let mut cursor = Cursor {
                data: &self.bytes,
                place: self.place - self.start,
                end: self.end.min(self.limit) - self.start,
                shift: self.start.wrapping_sub(self.packet),
            };
            match cursor.run(program, values) {
                Ok(()) => {
                    self.place = self.start + cursor.place;
                    return Ok(());
                }
                Err(Fault::Short) if self.end < self.limit => self.slide()?,
                Err(Fault::Short) if self.limit == self.file_bits => {
                    bail!("the file ends within a field; it is cut short or damaged")
                }
                Err(Fault::Short) => {
                    bail!("a field goes on after the end of its packet; the file is damaged")
                }
                Err(Fault::NoChoice) => {
                    bail!("a variant's tag matches none of its options; the file is damaged")
                }
            }
            values.clock = clock;
        }
    }

    fn slide(&mut self) -> Result<()> {
        let start = self.place / 8 * 8;
        let had = (self.end.saturating_sub(start) / 8) as usize;
        ensure!(had < MAX_BYTES, "an event is larger than 64 MiB; the file is damaged");
        let length = (2 * had).max(USUAL_BYTES).min(((self.file_bits - start) / 8) as usize);
        self.bytes.resize(length + PADDING, 0);
        self.file.read_exact_at(&mut self.bytes[..length], start / 8)?;
        self.start = start;
        self.end = start + 8 * length as u64;
        Ok(())
    }
}
