//! A file whose section headers were stripped: what the loader needs can still be found.

use gimli::{BaseAddresses, EhFrameHdr, LittleEndian, Pointer};
use object::elf::{
    DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB, FileHeader64, PT_GNU_EH_FRAME, Sym64,
};
use object::read::elf::{Dyn, GnuHashTable, HashTable, ProgramHeader};
use object::{Endianness, Object, ObjectSegment};

use super::{Elf, segments};

type Header = FileHeader64<Endianness>;

/// Finds `.eh_frame` by the program headers, and returns its address, and its bytes with all that
/// follows them in their segment.
pub fn eh_frame<'a>(elf: &Elf<'a>) -> Option<(u64, &'a [u8])> {
    let endian = elf.endian();
    let mut headers = elf.elf_program_headers().iter();
    let header = headers.find(|header| header.p_type(endian) == PT_GNU_EH_FRAME)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr(endian));
    let index = EhFrameHdr::new(header.data(endian, elf.data()).ok()?, LittleEndian);
    let Pointer::Direct(address) = index.parse(&bases, 8).ok()?.eh_frame_ptr() else { return None };
    Some((address, rest_of_segment(elf, address)?))
}

/// Finds the dynamic symbols, and the table of their names, by the dynamic segment.
pub fn symbols<'a>(elf: &Elf<'a>) -> Option<(&'a [Sym64<Endianness>], &'a [u8])> {
    let endian = elf.endian();
    let mut headers = elf.elf_program_headers().iter();
    let entries = headers.find_map(|header| header.dynamic(endian, elf.data()).ok()?)?;
    let value = |tag| Some(entries.iter().find(|entry| entry.tag(endian) == tag)?.d_val(endian));
    let table = |tag| rest_of_segment(elf, value(tag)?);
    // Only the hash tables say how many symbols there are.
    let count = match table(DT_HASH) {
        Some(hashes) => HashTable::<Header>::parse(endian, hashes).ok()?.symbol_table_length(),
        None => {
            let hashes = GnuHashTable::<Header>::parse(endian, table(DT_GNU_HASH)?).ok()?;
            hashes.symbol_table_length(endian)?
        }
    };
    let (symbols, _) = object::pod::slice_from_bytes(table(DT_SYMTAB)?, count as usize).ok()?;
    Some((symbols, table(DT_STRTAB)?.get(..value(DT_STRSZ)? as usize)?))
}

fn rest_of_segment<'a>(elf: &Elf<'a>, address: u64) -> Option<&'a [u8]> {
    elf.segments().find_map(|segment| {
        let (_, bytes) = segment.file_range();
        let within = address.checked_sub(segment.address()).filter(|within| *within < bytes)?;
        segments::read_at(elf, segment.address(), bytes)?.get(within as usize..)
    })
}
