//! Measuring what a breakpoint costs on this machine, by putting two into tracer itself.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use crate::arch::breakpoints::{begins_with_a_jump, begins_with_a_move};
use crate::backend::ebpf::uprobe::{self, Place, Uprobe};
use crate::symbols::Mapped;

const BATCHES: usize = 21;
const CALLS_PER_BATCH: u32 = 50;

pub struct Costs {
    pub emulated_ns: u64,
    pub stepped_ns: u64,
    /// Removing them takes longer than measuring, so they go with the others.
    pub probes: Vec<Uprobe>,
}

/// Measures the median cost of an emulated and of a single-stepped uprobe, in tracer itself. The
/// program returns at once for tracer, so this is the cost of all but the program.
pub fn measure(program: BorrowedFd<'_>) -> io::Result<Costs> {
    let file = File::open("/proc/self/exe")?;
    let mut probes = Vec::new();
    let mut time = |function: extern "C" fn()| -> io::Result<u64> {
        let offset = file_offset(function as usize as u64).ok_or(io::ErrorKind::NotFound)?;
        probes.push(uprobe::attach(
            program,
            &Place { file: &file, offset, semaphore: 0, pid: Some(0) },
            0,
        )?);
        let mut batches = [0; BATCHES].map(|_| {
            let began = Instant::now();
            (0..CALLS_PER_BATCH).for_each(|_| std::hint::black_box(function)());
            (began.elapsed() / CALLS_PER_BATCH).as_nanos() as u64
        });
        batches.sort();
        Ok(batches[BATCHES / 2])
    };
    Ok(Costs {
        emulated_ns: time(begins_with_a_jump)?,
        stepped_ns: time(begins_with_a_move)?,
        probes,
    })
}

fn file_offset(address: u64) -> Option<u64> {
    let mapped = Mapped::own().into_iter().find(|mapped| mapped.addresses.contains(&address))?;
    Some(mapped.offset + address - mapped.addresses.start)
}
