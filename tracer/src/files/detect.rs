//! Telling the kind of an input from its content.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use bstr::ByteSlice;

use super::compression::Compression;
use super::decode::{Bytes, MAX_LINE_BYTES, Peeked};
use super::text::{self, Text};
use super::{Meter, Opened, replay, rr, stacks, timeline};
use crate::recording;

const MAX_COMPRESSIONS: usize = 4;
const KINDS: &str = "tracer reads its own recordings, folders with CTF or rr traces, rr's dumps, DTrace's stacks, \
                     folded stacks, the text of `perf script`, and timelines in CSV";

/// The kinds of file that are refused, by their first bytes, each with its message.
const REFUSED: &[(&[u8], &str)] = &[
    (b"\x04\x22\x4d\x18", "it is compressed with lz4; pipe it through `lz4cat`"),
    (b"PK\x03\x04", "it is a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (
        b"PERFILE2",
        "it is perf's own file; give `perf script`'s text, or the folder from `perf data convert --to-ctf`",
    ),
    (b"\xc1\x1f\xfc\xc1", "it is one stream of a CTF trace; give its folder"),
    (b"\xc1\xfc\x1f\xc1", "it is one stream of a CTF trace; give its folder"),
    (
        b"{\"schema\":",
        "it is a finished report; to study a session later, record it with -o FILE.tracer",
    ),
];

/// A format of text: how to tell its first line, and how to open it.
struct TextFormat(fn(&[u8]) -> bool, fn(Text) -> Result<Opened>);

/// The first line that one of these accepts decides.
const TEXT_FORMATS: [TextFormat; 4] = [
    TextFormat(rr::old::begins_with, |text| Ok(rr::old::open(text))),
    TextFormat(rr::is_raw_dump_of_today, |_| bail!(rr::RAW_DUMP_OF_TODAY)),
    TextFormat(rr::dump::begins_with, |text| Ok(rr::dump::open(text))),
    TextFormat(timeline::begins_with, timeline::open),
];

/// Opens a file, and has `meter` expect its size and count what is read from it.
pub fn open_file(path: &Path, meter: &Meter) -> Result<Bytes> {
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("there is no such file or folder; check the path"),
        io::ErrorKind::PermissionDenied => {
            anyhow!("permission denied; use sudo, or change its mode")
        }
        _ => error.into(),
    })?;
    meter.expect(file.metadata()?.len());
    Ok(Box::new(meter.follow(file)))
}

/// Decompresses a stream if need be, and opens it with the reader for its kind. Fails with a hint
/// if tracer does not read that kind.
pub fn open_stream(bytes: Bytes) -> Result<Opened> {
    let mut input = Peeked::new(bytes)?;
    for _ in 0..MAX_COMPRESSIONS {
        match Compression::of(&input.head).filter(|_| !is_recording(&input)) {
            Some(compression) => input = Peeked::new(compression.decompress(input.into_bytes()))?,
            None => break,
        }
    }
    if is_recording(&input) {
        return replay::open(input.into_bytes());
    }
    ensure!(
        Compression::of(&input.head).is_none(),
        "it is compressed more than {MAX_COMPRESSIONS} times over; decompress it first"
    );
    if let Some((_, reason)) = REFUSED.iter().find(|(start, _)| input.head.starts_with(start)) {
        bail!(*reason);
    }
    ensure!(
        input.head.get(257..262) != Some(b"ustar"),
        "it is a tar archive; unpack it, and give the folder"
    );
    open_text(input.into_text()?)
}

fn is_recording(input: &Peeked) -> bool {
    let mut start = Vec::new();
    let unpacked = flate2::read::GzDecoder::new(&input.head[..]);
    let _ = unpacked.take(recording::SIGNATURE.len() as u64).read_to_end(&mut start);
    [&start, &input.head].iter().any(|bytes| bytes.starts_with(recording::SIGNATURE))
}

fn open_text(input: Peeked) -> Result<Opened> {
    let head = input.head.clone();
    let mut lines: Vec<_> = head.lines_with_terminator().collect();
    if let Some(index) = lines.iter().position(|line| line.len() > MAX_LINE_BYTES) {
        ensure!(head.contains(&0), "line {}: it is longer than 16 MiB", index + 1);
    }
    // The last may be only a part.
    lines.truncate(lines.len() - usize::from(!input.is_whole && lines.len() > 1));
    let after = |skipped: usize| {
        Text::after(
            &head[..lines[..skipped].iter().map(|line| line.len()).sum()],
            input.into_bytes(),
        )
    };

    let format_of = |line: &[u8]| {
        let is_data = !text::is_remark(line) || timeline::is_whole_heading(line);
        TEXT_FORMATS.iter().find(|format| is_data && format.0(line.trim_ascii_end()))
    };
    if let Some((index, format)) =
        lines.iter().enumerate().find_map(|(index, line)| Some((index, format_of(line)?)))
    {
        return format.1(after(index)?);
    }
    if let Some(index) = stacks::perf::first_line(&lines) {
        return Ok(stacks::perf::open(&lines[index..], after(index)?));
    }
    // A folded stack with no frames looks like the value below one of DTrace's.
    if !stacks::folded::is_all(&lines)
        && let Some(index) = stacks::dtrace::first_line(&lines)
    {
        return Ok(stacks::dtrace::open(after(index)?));
    }
    if let Some(index) = stacks::perf::first_flat_line(&lines) {
        return Ok(stacks::perf::open(&lines[index..], after(index)?));
    }
    if let Some(index) = stacks::folded::first_line(&lines) {
        return Ok(stacks::folded::open(after(index)?));
    }
    match lines.iter().find(|line| !line.trim_ascii().is_empty()) {
        None => bail!("it is empty; check the command that made it"),
        Some(_) if head.contains(&0) => {
            bail!("it is binary from byte 0, and of no known kind; {KINDS}")
        }
        Some(line) => {
            bail!("its first 256 KiB, from {}, are of no known kind; {KINDS}", text::excerpt(line))
        }
    }
}
