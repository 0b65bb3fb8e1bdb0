//! How much of a file's stacks is taken. A small file can describe more than any output can hold.

use anyhow::{Result, ensure};

use super::profile::Frame;

/// A deeper stack loses its root.
pub const MAX_DEPTH: usize = 10_000;
/// A longer name is cut, and ends in [`CUT_MARK`].
pub const MAX_NAME_BYTES: usize = 16 << 10;
const CUT_MARK: &str = "...";
pub const CUT_NAMES_NOTE: &str = "names of more than 16 KiB were cut, and end in `...`";

const MAX_FRAMES: u64 = 100_000_000;
const MAX_DISTINCT_NAME_BYTES: u64 = 512 << 20;
const MAX_WRITTEN_BYTES: u64 = 4 << 30;

/// Cuts the names in a frame that are too long, and says whether there were any.
pub fn cut_names(frame: &mut Frame) -> bool {
    let file = frame.source.as_mut().map(|source| &mut source.file);
    let names = [Some(&mut frame.module), frame.function.as_mut(), frame.qualname.as_mut(), file];
    let mut has_cut = false;
    for name in names.into_iter().flatten().filter(|name| name.len() > MAX_NAME_BYTES) {
        let end = name.floor_char_boundary(MAX_NAME_BYTES - CUT_MARK.len());
        *name = [&name[..end], CUT_MARK].concat().into();
        has_cut = true;
    }
    has_cut
}

/// The size of the distinct frames and stacks that have been read.
#[derive(Default)]
pub struct StacksSize {
    /// Of each frame, by its number.
    name_bytes: Vec<u32>,
    distinct_name_bytes: u64,
    frames: u64,
    /// The names in all stacks, as often as they appear there.
    written_bytes: u64,
}

impl StacksSize {
    /// Counts the frame that has the next number.
    pub fn add_frame(&mut self, frame: &Frame) {
        let bytes = frame.module.len()
            + frame.function.as_ref().map_or(0, |function| function.len())
            + frame.qualname.as_ref().map_or(0, |qualname| qualname.len())
            + frame.source.as_ref().map_or(0, |source| source.file.len());
        self.name_bytes.push(bytes as u32);
        self.distinct_name_bytes += (bytes + size_of::<Frame>()) as u64;
    }

    /// Counts a stack of frames that have been counted.
    pub fn add_stack(&mut self, frames: &[u32]) {
        self.frames += frames.len().max(1) as u64;
        let bytes = frames.iter().map(|&frame| u64::from(self.name_bytes[frame as usize]));
        self.written_bytes += bytes.sum::<u64>();
    }

    /// Fails once a limit has been passed.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.distinct_name_bytes <= MAX_DISTINCT_NAME_BYTES,
            "its distinct frames take more than 512 MiB; report on a part of it"
        );
        ensure!(
            self.frames <= MAX_FRAMES && self.written_bytes <= MAX_WRITTEN_BYTES,
            "its distinct stacks have more than 100 million frames, or 4 GiB of names, in all; \
             cut them with --frames"
        );
        Ok(())
    }
}
