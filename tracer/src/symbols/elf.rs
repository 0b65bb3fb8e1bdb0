//! An ELF file, read in parts. It is never mapped: its owner could truncate it under us.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;
use object::elf::{Rela64, SHT_RELA};
use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{
    CompressionFormat, Endianness, Object, ObjectSection, ReadCache, ReadCacheOps, ReadRef,
};

use super::held_file::HeldFile;
use crate::arch::Cpu;

/// A larger section is left unread.
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// The limit on all parts that are read of a file. A sparse file can claim any size at no cost to
/// its owner.
const MAX_HELD_BYTES: u64 = 2 << 30;
/// The limit on the name of a symbol or a section. Mangled C++ can reach thousands of bytes.
pub const MAX_NAME_BYTES: usize = 16 << 10;
/// A table of names is read in blocks that begin this far apart.
const NAME_BLOCK_BYTES: u64 = 64 << 10;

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

    /// The cache would keep a copy of each name, though any number of them can share their bytes.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let within = range.start % NAME_BLOCK_BYTES;
        let start = range.start - within;
        let left = range.end.min(self.len()?).saturating_sub(start);
        let block =
            self.read_bytes_at(start, left.min(NAME_BLOCK_BYTES + MAX_NAME_BYTES as u64))?;
        let rest = block.get(within as usize..).ok_or(())?;
        let length = rest.find_byte(delimiter).filter(|length| *length < MAX_NAME_BYTES);
        Ok(&rest[..length.ok_or(())?])
    }
}

impl Content {
    /// Holds an open file as content. Returns `None` if the file cannot be read.
    pub fn of_file(file: std::fs::File) -> Option<Self> {
        Some(Self::File(HeldFile::new(file).ok()?.into()))
    }

    /// Returns the size in bytes. For a file, it is the size when the file was opened.
    pub fn size(&self) -> u64 {
        match self {
            Self::File(held) => held.size(),
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// Parses the content as ELF, and returns what `read` makes of it. `None` if this is not a
    /// 64-bit ELF file, or has been written to since it was opened.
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

    /// Reads into `buffer` from the byte at `position`, and returns the count, which is 0 at the
    /// end.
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

/// Returns the address and the uncompressed bytes of the named section.
pub fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<(u64, Cow<'a, [u8]>)> {
    let section = elf.section_by_name(name)?;
    Some((section.address(), uncompressed(&section)?))
}

/// Returns the bytes of all sections of this name, one after the other. Only a file that has not
/// been linked has more than one.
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

/// Lists the relocations that are applied when the file is loaded. Each comes once, however many
/// section headers point at it.
pub fn relocations<'a>(elf: &Elf<'a>) -> impl Iterator<Item = &'a Rela64<Endianness>> {
    let endian = elf.endian();
    let mut headers: Vec<_> = elf.elf_section_table().iter().collect();
    headers.retain(|header| header.sh_type(endian) == SHT_RELA && header.sh_addr(endian) != 0);
    headers.sort_by_key(|header| header.sh_offset(endian));
    headers.dedup_by(|later, earlier| {
        later.sh_offset(endian) - earlier.sh_offset(endian) < earlier.sh_size(endian)
    });
    let data = elf.data();
    headers.into_iter().filter_map(move |header| Some(header.rela(endian, data).ok()??.0)).flatten()
}

/// Lists the pointers that the loader writes into a file that it loads at 0: the address of each,
/// and its value. In the file itself, a linker may leave any value there.
pub fn relative_pointers(elf: &Elf<'_>) -> impl Iterator<Item = (u64, u64)> {
    let endian = elf.endian();
    let relative = Cpu::of(elf.architecture()).relocations().relative;
    relocations(elf)
        .filter(move |relocation| relocation.r_type(endian, false) == relative)
        .map(move |relocation| (relocation.r_offset(endian), relocation.r_addend(endian) as u64))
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

#[test]
fn names_and_relocations_that_share_their_bytes_are_read_once() {
    let read = |bytes: &[u8]| {
        let file = Content::Bytes(bytes.into());
        let count = file.with_elf(|elf| {
            let names = elf.elf_dynamic_symbol_table().strings();
            let [whole, tail] = [1, 2].map(|offset| names.get(offset).unwrap().as_ptr_range());
            assert_eq!(whole.end, tail.end);
            Some(relocations(elf).count())
        });
        count.unwrap()
    };
    let mut bytes = std::fs::read("/bin/sh").unwrap();
    let count = read(&bytes);
    assert!(count > 0);

    // The section headers end the file. They are repeated, and their number doubled.
    let headers = u64::from_ne_bytes(*bytes[0x28..].first_chunk().unwrap());
    bytes.extend_from_within(headers as usize..);
    bytes[0x3c] *= 2;
    assert_eq!(read(&bytes), count);
}
