//! Finding the builtins in a file that has no symbols for them. V8 has tables of their places and
//! their names, and exports small functions that lead to those.

use std::collections::HashMap;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};
use object::{Object, ObjectSection, ObjectSymbol, ReadRef};

use crate::arch::{Cpu, x86_64};
use crate::symbols::{Elf, file_offset, read_at, relative_pointers};

/// The release whose tables are laid out as below, which is that of Node 20.
pub const VERSION: [i32; 2] = [11, 3];
const CODE: &str = "_ZN2v88internal23DefaultEmbeddedBlobCodeEv";
const CODE_SIZE: &str = "_ZN2v88internal27DefaultEmbeddedBlobCodeSizeEv";
const DATA: &str = "_ZN2v88internal23DefaultEmbeddedBlobDataEv";
const NAME: &str = "_ZN2v88internal8Builtins4nameENS0_7BuiltinE";
/// The data begins with three hashes. Each entry then begins with an offset and a length.
const HASHES_BYTES: u64 = 24;
const PLACE_BYTES: usize = 32;
/// Each entry of the other table begins with a pointer to the name.
const NAME_ENTRY_BYTES: usize = 24;
const MAX_BUILTINS: usize = 1 << 12;
const MAX_NAME_BYTES: u64 = 256;
const MAX_FUNCTION_BYTES: u64 = 64;

/// Lists the addresses and the names of the builtins. Returns `None` unless they follow each other
/// from the start of their code to its end, and each has a name.
pub fn builtins<'a>(elf: &Elf<'a>) -> Option<Vec<(Range<u64>, &'a str)>> {
    let places = places(elf)?;
    let names = names(elf, places.len())?;
    Some(places.into_iter().zip(names).collect())
}

fn places(elf: &Elf<'_>) -> Option<Vec<Range<u64>>> {
    let code = address_in(elf, CODE)?;
    let size = read_at(elf, address_in(elf, CODE_SIZE)?, 4)?;
    let size = u64::from(u32::from_le_bytes(*size.first_chunk()?));
    let table = address_in(elf, DATA)?.checked_add(HASHES_BYTES)?;
    let alignment = if Cpu::of(elf.architecture()) == Cpu::Arm64 { 32 } else { 64 };
    let mut places = Vec::new();
    let mut next = 0;
    for entry in (table..=u64::MAX).step_by(PLACE_BYTES).take(MAX_BUILTINS) {
        let words = read_at(elf, entry, 8)?.as_chunks().0.first_chunk::<2>()?;
        let [offset, length] = words.map(|word| u64::from(u32::from_le_bytes(word)));
        (offset == next).then_some(())?;
        places.push(code.checked_add(offset)?..code.checked_add(offset + length)?);
        // At least one byte of padding follows each.
        next = (offset + length + 1).next_multiple_of(alignment);
        if next == size {
            return Some(places);
        }
    }
    None
}

fn names<'a>(elf: &Elf<'a>, count: usize) -> Option<Vec<&'a str>> {
    let start = address_in(elf, NAME)?;
    let bytes = read_at(elf, start, (count * NAME_ENTRY_BYTES) as u64)?;
    let table = start..start.checked_add(bytes.len() as u64)?;
    let relocated = pointers_in(elf, &table);
    let name = |(address, entry): (u64, &[u8])| {
        let stored = u64::from_le_bytes(*entry.first_chunk()?);
        let offset = file_offset(elf, relocated.get(&address).copied().unwrap_or(stored))?;
        let name = elf.data().read_bytes_at_until(offset..u64::MAX, 0).ok()?;
        let is_word = name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let fits = (1..MAX_NAME_BYTES).contains(&(name.len() as u64));
        str::from_utf8(name).ok().filter(|_| is_word && fits)
    };
    table.step_by(NAME_ENTRY_BYTES).zip(bytes.chunks(NAME_ENTRY_BYTES)).map(name).collect()
}

/// Returns the pointers that the loader puts at these addresses, for a file that is loaded at 0.
fn pointers_in(elf: &Elf<'_>, addresses: &Range<u64>) -> HashMap<u64, u64> {
    relative_pointers(elf).filter(|(address, _)| addresses.contains(address)).collect()
}

/// Returns the first address that the code of an exported function mentions, or takes from the
/// global offset table.
fn address_in(elf: &Elf<'_>, function: &str) -> Option<u64> {
    let symbol = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(function))?;
    let bytes = read_at(elf, symbol.address(), symbol.size().min(MAX_FUNCTION_BYTES))?;
    let address = match Cpu::of(elf.architecture()) {
        Cpu::X86_64 => x86_64::decode(bytes, symbol.address()).find_map(absolute_or_relative),
        cpu => cpu.decode(bytes, symbol.address()).find_map(|instruction| instruction.data),
    }?;
    let table = elf.section_by_name(".got");
    match table.filter(|table| address.wrapping_sub(table.address()) < table.size()) {
        Some(_) => pointers_in(elf, &(address..address.checked_add(1)?)).into_values().next(),
        None => Some(address),
    }
}

/// Returns the address in an instruction of x86-64, where a program may be at a fixed address.
fn absolute_or_relative(instruction: Instruction) -> Option<u64> {
    let address = match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Mov | Mnemonic::Lea, OpKind::Memory) => instruction.memory_displacement64(),
        (Mnemonic::Mov, OpKind::Immediate32) => instruction.immediate(1),
        _ => 0,
    };
    (address != 0).then_some(address)
}
