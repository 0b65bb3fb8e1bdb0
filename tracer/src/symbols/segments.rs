//! Converting between offsets in a file and the addresses that its tables use.

use object::ReadRef;
use object::elf::{PF_X, PT_LOAD};
use object::read::elf::ProgramHeader;
use tracer_ebpf::stack::{MovedCode, anchor};

use super::Elf;

const MAX_SEGMENTS: usize = 256;

/// Gives the bytes of the file that the loader puts at a virtual address.
pub fn read_at<'a>(elf: &Elf<'a>, address: u64, length: u64) -> Option<&'a [u8]> {
    elf.data().read_bytes_at(file_offset(elf, address)?, length).ok()
}

/// Gives the offset of the byte of the file that the loader puts at a virtual address.
pub fn file_offset(elf: &Elf<'_>, address: u64) -> Option<u64> {
    Segments::of(elf).offset(address)
}

#[derive(Default)]
pub struct Segments(Vec<Segment>);

struct Segment {
    offset: u64,
    address: u64,
    bytes: u64,
    is_code: bool,
}

impl Segment {
    /// As if the segment went on for ever in both directions.
    fn address_of(&self, offset: u64) -> u64 {
        self.address.wrapping_add(offset.wrapping_sub(self.offset))
    }

    fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.address))
    }

    fn has_address(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|within| within < self.bytes)
    }

    fn has_offset(&self, offset: u64) -> bool {
        offset.checked_sub(self.offset).is_some_and(|within| within < self.bytes)
    }
}

impl Segments {
    /// Reads the file's loadable segments, up to `MAX_SEGMENTS`.
    pub fn of(elf: &Elf<'_>) -> Self {
        let endian = elf.endian();
        let headers = elf.elf_program_headers().iter();
        let loaded = headers.filter(|header| header.p_type(endian) == PT_LOAD);
        let segments = loaded.take(MAX_SEGMENTS).map(|header| Segment {
            offset: header.p_offset(endian),
            address: header.p_vaddr(endian),
            bytes: header.p_filesz(endian),
            is_code: header.p_flags(endian) & PF_X != 0,
        });
        Self(segments.collect())
    }

    /// Returns the virtual address of the byte at `offset`, if that byte is loaded.
    pub fn address(&self, offset: u64) -> Option<u64> {
        Some(self.0.iter().find(|segment| segment.has_offset(offset))?.address_of(offset))
    }

    /// Returns the file offset of the byte at `address`, if the file has it.
    pub fn offset(&self, address: u64) -> Option<u64> {
        Some(self.0.iter().find(|segment| segment.has_address(address))?.offset_of(address))
    }

    /// Returns the file offset of the first of these `bytes` of memory, if they lie where the file
    /// has code. It wraps below zero if they begin well before the code.
    pub fn offset_of_moved(&self, moved: &MovedCode, bytes: u64) -> Option<u64> {
        let start = self.address_of_anchor(moved)?.wrapping_sub(moved.distance);
        let overlaps = |segment: &&Segment| {
            segment.has_address(start)
                || (start..start.saturating_add(bytes)).contains(&segment.address)
        };
        Some(self.code().find(overlaps)?.offset_of(start))
    }

    fn code(&self) -> impl Iterator<Item = &Segment> {
        self.0.iter().filter(|segment| segment.is_code)
    }

    /// Two segments can share a page of the file, so the offset alone does not say.
    fn address_of_anchor(&self, moved: &MovedCode) -> Option<u64> {
        let offset = moved.anchor_offset;
        let segment = match moved.anchor {
            anchor::PROGRAM_CODE => return self.code().map(|segment| segment.address).min(),
            anchor::REST_OF_CODE => self.code().find(|segment| segment.has_offset(offset)),
            anchor::NEXT_SEGMENT => {
                let page_bytes = rustix::param::page_size() as u64;
                let mut after_code = self.0.iter().skip_while(|segment| !segment.is_code).skip(1);
                after_code.find(|segment| segment.offset.wrapping_sub(offset) < page_bytes)
            }
            _ => self.0.first(),
        };
        Some(segment?.address_of(offset))
    }
}
