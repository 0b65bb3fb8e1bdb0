//! Compressed inputs. Each may be several streams, one after another.
//!
//! The decoders are all in Rust, so that tracer builds for any target without a C compiler.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use infer::archive;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::decode::Bytes;

/// A stream says how much of its output the decoder must keep. `xz -9` asks for 64 MiB, and
/// `zstd --long` for 128.
const MAX_WINDOW_BYTES: u64 = 512 << 20;

pub struct Compression {
    name: &'static str,
    matches: fn(&[u8]) -> bool,
    decoder: fn(Bytes) -> Bytes,
}

const COMPRESSIONS: [Compression; 4] = [
    Compression {
        name: "gzip",
        matches: archive::is_gz,
        decoder: |bytes| Box::new(MultiGzDecoder::new(bytes)),
    },
    Compression {
        name: "bzip2",
        matches: archive::is_bz2,
        decoder: |bytes| Box::new(MultiBzDecoder::new(bytes)),
    },
    Compression {
        name: "xz",
        matches: archive::is_xz,
        decoder: |bytes| {
            let max_kib = (MAX_WINDOW_BYTES >> 10) as u32;
            Box::new(XzReader::new_mem_limit(BufReader::new(bytes), true, max_kib))
        },
    },
    Compression {
        name: "zstd",
        matches: archive::is_zst,
        decoder: |bytes| {
            Box::new(Zstd { source: BufReader::new(bytes), frame: FrameDecoder::new() })
        },
    },
];

impl Compression {
    /// Gives the compression of an input that begins with `head`, if it has one.
    pub fn of(head: &[u8]) -> Option<&'static Self> {
        COMPRESSIONS.iter().find(|compression| (compression.matches)(head))
    }

    /// Gives what `bytes` decompress to, as they are read.
    pub fn decompress(&self, bytes: Bytes) -> Bytes {
        Box::new(Decompressed { name: self.name, decoder: (self.decoder)(bytes) })
    }
}

/// Gives the errors of all decoders the same words.
struct Decompressed {
    name: &'static str,
    decoder: Bytes,
}

impl Read for Decompressed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(bytes).map_err(|error| {
            let fault = match error.kind() {
                _ if error.raw_os_error().is_some() => return error,
                io::ErrorKind::UnexpectedEof => "is cut short; copy it again".into(),
                io::ErrorKind::OutOfMemory => format!(
                    "needs a window of more than {} MiB; decompress it first",
                    MAX_WINDOW_BYTES >> 20
                ),
                _ => format!("is damaged or cut short ({error})"),
            };
            io::Error::new(error.kind(), format!("its {} data {fault}", self.name))
        })
    }
}

/// ruzstd's own reader stops after the first frame, ignores its checksum, and takes any window.
struct Zstd {
    source: BufReader<Bytes>,
    frame: FrameDecoder,
}

impl Zstd {
    /// Reads the header of the next frame, or all of a frame that is to be skipped.
    fn begin_frame(&mut self) -> io::Result<()> {
        // RFC 8878, 3.1.1.1: the magic number, the frame's descriptor, and the window's.
        let mut start = [0; 6];
        self.source.read_exact(&mut start)?;
        let [.., descriptor, window] = start;
        // A decoder that has been used refuses the windows of `zstd --long`.
        self.frame = FrameDecoder::new();
        match self.frame.init(start.chain(&mut self.source)) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut skipped = (&mut self.source).take(length.into());
                io::copy(&mut skipped, &mut io::sink())?;
                if skipped.limit() > 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
            }
            Err(error) => Err(io::Error::other(error)),
            Ok(()) => {
                let is_one_segment = descriptor & 0x20 != 0;
                let window_bytes =
                    if is_one_segment { self.frame.content_size() } else { 1024 << (window >> 3) };
                if window_bytes > MAX_WINDOW_BYTES {
                    return Err(io::ErrorKind::OutOfMemory.into());
                }
                Ok(())
            }
        }
    }
}

impl Read for Zstd {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(io::Error::other)?;
                continue;
            }
            let stated = self.frame.get_checksum_from_data();
            if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                return Err(io::Error::other("it does not match its checksum"));
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.begin_frame()?;
        }
        self.frame.read(bytes)
    }
}
