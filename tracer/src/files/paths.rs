//! Opening what a path names: standard input, the folder of a trace, or a file.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};

use super::detect::{open_file, open_stream};
use super::{Meter, Opened, ctf, rr};

/// Opens the input at a path. Only a folder of CTF traces can hold more than one.
pub fn open(path: &Path, meter: &Meter) -> Result<Vec<Opened>> {
    if path == "-" {
        ensure!(
            !io::stdin().is_terminal(),
            "it is a terminal; pipe the trace in, or name its file"
        );
        return Ok(vec![open_stream(Box::new(meter.follow(io::stdin())))?]);
    }
    if path.is_dir() {
        return rr::folder::open(path, meter)?
            .map_or_else(|| ctf::open(path, meter), |trace| Ok(vec![trace]));
    }
    if path.is_file() && path.file_name() == Some(ctf::METADATA.as_ref()) {
        return ctf::open(&std::path::absolute(path)?.with_file_name(""), meter);
    }
    Ok(vec![open_stream(open_file(path, meter)?)?])
}
