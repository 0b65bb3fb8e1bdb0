//! The `-XX` options that a JVM runs with.

use super::structs::Structs;
use crate::system::memory::Memory;

const MAX_FLAGS: u32 = 4096;

/// Tells whether each of these flags is on. One that this build does not have is off.
pub fn read<const N: usize>(
    structs: &Structs,
    memory: &dyn Memory,
    names: [&str; N],
) -> Result<[bool; N], String> {
    let first: u64 = structs.value(memory, "JVMFlag::flags")?;
    let count: u32 = structs.value(memory, "JVMFlag::numFlags")?;
    let size = structs.size("JVMFlag")?;
    let mut values = [false; N];
    for index in 0..count.min(MAX_FLAGS) {
        let flag = first.wrapping_add((index * size).into());
        let name = structs.member(memory, flag, "JVMFlag::_name")?;
        // Two letters rule out most of them.
        let start: [u8; 2] = memory.read(name).unwrap_or_default();
        let is_named = |wanted: &&str| {
            wanted.as_bytes().starts_with(&start)
                && memory.c_string(name).is_some_and(|name| name == wanted.as_bytes())
        };
        if let Some(place) = names.iter().position(is_named) {
            let value = structs.member(memory, flag, "JVMFlag::_addr")?;
            values[place] = memory.read::<u8>(value) == Some(1);
        }
    }
    Ok(values)
}
