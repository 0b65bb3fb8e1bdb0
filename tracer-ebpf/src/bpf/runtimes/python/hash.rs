//! Hashing a Python string where it lies in the target's memory.

use tracer_ebpf::HASH_MULTIPLIER;

use super::Python;
use super::text::Text;
use crate::memory::Memory;
use crate::sys::iterate;

const CHUNK_WORDS: usize = 6;
/// From a string's length to its text, if that is ASCII. From 3.12 on it is one word less.
const HEAD_WORDS: usize = 4;
const CHUNK_BYTES: u32 = 8 * CHUNK_WORDS as u32;

/// Returns the hash with one more word mixed in.
#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(HASH_MULTIPLIER);
    product ^ product >> 32
}

/// Mixes in as much of the chunk as `bytes` says.
#[inline(always)]
fn mix_chunk(mut hash: u64, chunk: &[u64], mut bytes: u32) -> u64 {
    for &word in chunk.iter().take(CHUNK_WORDS) {
        if bytes < 8 {
            return mix(hash, word & !(u64::MAX << (8 * bytes)));
        }
        hash = mix(hash, word);
        bytes -= 8;
    }
    hash
}

/// A hash, and the text that is still to go into it. The hash is 0 once a read has failed.
struct Hashing {
    hash: u64,
    address: u64,
    bytes: u32,
}

/// Starts hashing a string. Reads are the main cost of a stack, so the first chunk is read along
/// with the string's head. That fails if the string ends just before a missing page.
#[inline(never)]
fn hash_start<M: Memory>(python: &Python<M>, string: u64, hashing: &mut Hashing) {
    let head = string.wrapping_add(python.layout().header.into());
    let mut words = [0u64; HEAD_WORDS + CHUNK_WORDS];
    let has_chunk = python.memory.read_into(&mut words, head);
    if !has_chunk && let Some(words) = words.first_chunk_mut::<3>() {
        python.memory.read_into(words, head);
    }
    let Some(Text { address, bytes, .. }) = python.string(string, words[0], words[2]) else {
        return *hashing = Hashing { hash: 0, address: 0, bytes: 0 };
    };
    *hashing = Hashing { hash: mix(hashing.hash, bytes.into()), address, bytes };
    let chunk = match address.wrapping_sub(head) {
        24 => &words[3..],
        32 => &words[4..],
        _ => return,
    };
    if has_chunk && bytes > 0 {
        hashing.hash = mix_chunk(hashing.hash, chunk, bytes);
        hashing.address = address.wrapping_add(CHUNK_BYTES.into());
        hashing.bytes = bytes.saturating_sub(CHUNK_BYTES);
    }
}

#[inline(never)]
fn hash_rest<M: Memory>(python: &Python<M>, hashing: &Hashing) -> u64 {
    let Hashing { hash, address, bytes } = *hashing;
    let memory = python.memory;
    iterate(bytes.div_ceil(CHUNK_BYTES), hash, move |hash, chunk| {
        let mut words = [0u64; CHUNK_WORDS];
        let done = chunk.wrapping_mul(CHUNK_BYTES);
        let left = bytes.wrapping_sub(done);
        let read = memory.read_start(&mut words, left, address.wrapping_add(done.into()));
        *hash = if read { mix_chunk(*hash, &words, left) } else { 0 };
        read
    })
}

/// Returns `hash` with the length and the start of a bytes object mixed in, which takes one read.
#[inline(never)]
pub fn hash_bytes_start<M: Memory>(python: &Python<M>, hash: u64, object: u64) -> u64 {
    let head = object.wrapping_add(python.layout().header.into());
    // The length, the object's own hash, and its bytes. 2.7 has four bytes of flags before those.
    let mut words = [0u64; 2 + CHUNK_WORDS];
    if !python.memory.read_into(&mut words, head) {
        python.memory.read_into(&mut words[0], head);
    }
    let before_data = u32::from(python.layout().bytes_data % 8);
    mix_chunk(mix(hash, words[0]), &words[2..], (words[0] as u32).wrapping_add(before_data))
}

/// Returns `hash` with the Python string at `string` mixed in, or 0 if that cannot be read.
#[inline(always)]
pub fn hash_name<M: Memory>(python: &Python<M>, hash: u64, string: u64) -> u64 {
    let mut hashing = Hashing { hash, address: 0, bytes: 0 };
    hash_start(python, string, &mut hashing);
    if hashing.bytes == 0 { hashing.hash } else { hash_rest(python, &hashing) }
}
