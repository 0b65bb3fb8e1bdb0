//! The file of metadata: text, which may be cut into packets.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::class::Metadata;
use super::{json, tsdl};

const MAX_BYTES: u64 = 64 << 20;
const MAGIC: u32 = 0x75d1_1d57;
const CONTENT_BITS_AT: usize = 24;
const PACKET_BITS_AT: usize = 28;
/// Whether it is compressed, encrypted, or has a checksum.
const SCHEMES_AT: usize = 32;
const MAJOR_VERSION_AT: usize = 35;

/// Reads and parses a metadata file of CTF 1.8 or 2, plain or in packets. It must be under 64 MiB.
pub fn read(path: &Path) -> Result<Metadata> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!((bytes.len() as u64) < MAX_BYTES, "it is larger than 64 MiB");
    let orders = [u32::from_le_bytes, u32::from_be_bytes];
    let order =
        orders.into_iter().find(|order| bytes.first_chunk().copied().map(order) == Some(MAGIC));
    let text = order.map_or(Ok(bytes.clone()), |order| unpack(&bytes, order))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    if text.trim_ascii_start().starts_with(&[json::SEPARATOR]) {
        json::parse(text)
    } else {
        tsdl::parse(text)
    }
}

fn unpack(bytes: &[u8], order: fn([u8; 4]) -> u32) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut offset = 0;
    while let Some(packet) = bytes.get(offset..).filter(|rest| !rest.is_empty()) {
        let word = |at: usize| Some(order(*packet.get(at..)?.first_chunk()?));
        let content = || {
            let header_bytes = if *packet.get(MAJOR_VERSION_AT)? >= 2 { 44 } else { 37 };
            let [content, whole] =
                [word(CONTENT_BITS_AT)?, word(PACKET_BITS_AT)?].map(|bits| bits as usize / 8);
            let is_plain = word(0)? == MAGIC
                && packet[SCHEMES_AT..SCHEMES_AT + 2] == [0, 0]
                && content <= whole;
            Some((packet.get(header_bytes..content).filter(|_| is_plain)?, whole))
        };
        let (content, length) = content()
            .with_context(|| format!("the packet at byte {offset} is cut short or damaged"))?;
        text.extend(content);
        offset += length;
    }
    Ok(text)
}
