//! A file's bytes by their virtual addresses. The table of a large program has tens of megabytes,
//! of which a profile needs little, so only the blocks that were last used are kept.

use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use crate::symbols::Module;
use crate::system::memory::Memory;

const BLOCK_BYTES: usize = 4096;
const BLOCKS: usize = 64;

pub struct Image {
    module: Arc<Module>,
    /// Each has its number, and is in the slot of that number's remainder.
    blocks: Mutex<Vec<(Option<usize>, [u8; BLOCK_BYTES])>>,
}

impl Image {
    /// Begins with no block read.
    pub fn new(module: &Arc<Module>) -> Self {
        Self { module: module.clone(), blocks: Mutex::new(vec![(None, [0; BLOCK_BYTES]); BLOCKS]) }
    }
}

impl Memory for Image {
    /// Only the first byte has to be in a segment, as the length of a text is not known ahead.
    fn read_into(&self, address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let mut offset = usize::try_from(self.module.code().segments.offset(address)?).ok()?;
        let mut blocks = self.blocks.lock().ok()?;
        while !buffer.is_empty() {
            let number = offset / BLOCK_BYTES;
            let within = offset % BLOCK_BYTES;
            let (held, bytes) = &mut blocks[number % BLOCKS];
            if *held != Some(number) {
                *held = None;
                let read = self.module.file()?.read_at(bytes, (offset - within) as u64).ok();
                bytes[read.filter(|read| *read > 0)?..].fill(0);
                *held = Some(number);
            }
            let part = buffer.split_off_mut(..buffer.len().min(BLOCK_BYTES - within))?;
            part.copy_from_slice(&bytes[within..within + part.len()]);
            offset += part.len();
        }
        Some(())
    }
}
