//! An ELF file, read in parts. It is never mapped: its owner could truncate it under us.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{
    CompressionFormat, Endianness, Object, ObjectSection, ReadCache, ReadCacheOps, ReadRef,
};

use super::held_file::HeldFile;

/// A larger section is left unread.
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// Of all parts together. A sparse file can claim any size at no cost to its owner.
const MAX_HELD_BYTES: u64 = 2 << 30;

#[derive(Clone)]
pub enum Content {
    File(Arc<HeldFile>),
    Bytes(Arc<[u8]>),
}

struct Cursor {
    content: Content,
    position: u64,
    held_bytes: Rc<Cell<u64>>,
}

/// The parts that have been read.
pub struct Parts {
    cache: ReadCache<Cursor>,
    held_bytes: Rc<Cell<u64>>,
}

pub type Elf<'a> = ElfFile64<'a, Endianness, &'a Parts>;

impl<'a> ReadRef<'a> for &'a Parts {
    fn len(self) -> Result<u64, ()> {
        self.cache.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let fits = size <= MAX_HELD_BYTES.saturating_sub(self.held_bytes.get());
        if fits { self.cache.read_bytes_at(offset, size) } else { Err(()) }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.cache.read_bytes_at_until(range, delimiter)
    }
}

impl Content {
    /// `None` if the file cannot be read.
    pub fn of_file(file: std::fs::File) -> Option<Self> {
        Some(Self::File(HeldFile::new(file).ok()?.into()))
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::File(held) => held.size(),
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// `None` if this is not a 64-bit ELF file, or has been written to since it was opened.
    pub fn with_elf<T>(&self, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
        let held_bytes = Rc::new(Cell::new(0));
        let cursor = Cursor { content: self.clone(), position: 0, held_bytes: held_bytes.clone() };
        let parts = Parts { cache: ReadCache::new(cursor), held_bytes };
        let result = read(&Elf::parse(&parts).ok()?)?;
        match self {
            Self::File(held) => held.is_unchanged().then_some(result),
            Self::Bytes(_) => Some(result),
        }
    }

    pub fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        match self {
            Self::File(held) => held.file.read_at(buffer, position),
            Self::Bytes(bytes) => {
                Read::read(&mut bytes.get(position as usize..).unwrap_or_default(), buffer)
            }
        }
    }
}

impl ReadCacheOps for Cursor {
    fn len(&mut self) -> Result<u64, ()> {
        Ok(self.content.size())
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        let bytes = self.content.read_at(buffer, self.position).map_err(drop)?;
        self.position += bytes as u64;
        Ok(bytes)
    }

    fn read_exact(&mut self, mut buffer: &mut [u8]) -> Result<(), ()> {
        self.held_bytes.update(|held| held + buffer.len() as u64);
        while !buffer.is_empty() {
            let bytes = self.read(buffer).ok().filter(|bytes| *bytes > 0).ok_or(())?;
            buffer = &mut buffer[bytes..];
        }
        Ok(())
    }
}

/// The address and the bytes of a section, uncompressed.
pub fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<(u64, Cow<'a, [u8]>)> {
    let section = elf.section_by_name(name)?;
    Some((section.address(), uncompressed(&section)?))
}

/// The bytes of all sections of this name, one after the other. Only a file that has not been
/// linked has more than one.
pub fn joined_sections(elf: &Elf<'_>, name: &str) -> Option<Vec<u8>> {
    let mut joined = Vec::new();
    for section in elf.sections().filter(|section| section.name() == Ok(name)) {
        joined.extend_from_slice(&uncompressed(&section)?);
        if joined.len() as u64 > MAX_SECTION_BYTES {
            return None;
        }
    }
    Some(joined)
}

fn uncompressed<'a>(section: &impl ObjectSection<'a>) -> Option<Cow<'a, [u8]>> {
    let range = section.compressed_file_range().ok()?;
    if range.compressed_size.max(range.uncompressed_size) > MAX_SECTION_BYTES {
        return None;
    }
    let packed = section.compressed_data().ok()?;
    if packed.format != CompressionFormat::Zstandard {
        return packed.decompress().ok();
    }
    Some(unpack_zstd(packed.data, packed.uncompressed_size)?.into())
}

/// Stops at the declared size, with which `object` would compare only at the end.
fn unpack_zstd(mut frames: &[u8], declared_size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let room @ 1.. = declared_size - bytes.len() as u64 {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut frames).ok()?;
        frame.take(room).read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}

#[test]
fn a_zstd_section_yields_no_more_than_it_declares() {
    // A frame with a window of 128 KiB, whose blocks each repeat one byte to fill that: 128 GiB.
    let mut bomb = b"\x28\xb5\x2f\xfd\x00\x38".to_vec();
    bomb.extend(b"\x02\x00\x10x".repeat(1 << 20));
    assert_eq!(unpack_zstd(&bomb, 1000), Some(vec![b'x'; 1000]));

    let frame =
        ruzstd::encoding::compress_to_vec(&b"abc"[..], ruzstd::encoding::CompressionLevel::Fastest);
    assert_eq!(unpack_zstd(&frame.repeat(2), 6).unwrap(), b"abcabc");
    assert_eq!(unpack_zstd(&frame, 4), None, "it has less than it declares");
}
