//! The least of io_uring that can move bytes through a socket.

use std::net::TcpStream;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::mm::{MapFlags, ProtFlags, mmap};

use crate::raw::{address, fd, syscall};

const ENTRIES_OFFSET: u64 = 0x1000_0000;
const WAIT_FOR_COMPLETIONS: usize = 1;

/// Words of `struct io_uring_params`, which hold offsets into the page of the queues.
const SUBMISSION_TAIL: usize = 11;
const COMPLETION_HEAD: usize = 20;
const COMPLETION_MASK: usize = 22;
const COMPLETIONS: usize = 25;

/// A ring with one entry.
pub struct Ring {
    file: OwnedFd,
    parameters: [u32; 30],
    queues: *mut u32,
    entry: *mut [u64; 8],
}

impl Ring {
    pub const SEND: u64 = 26;
    pub const RECEIVE: u64 = 27;

    pub fn new() -> Self {
        let mut parameters = [0; 30];
        let descriptor = syscall(libc::SYS_io_uring_setup, &[1, address(&mut parameters)]);
        assert!(descriptor >= 0, "io_uring_setup gave {descriptor}");
        // SAFETY: the descriptor is new.
        let file = unsafe { OwnedFd::from_raw_fd(descriptor as i32) };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let [queues, entry] = [0, ENTRIES_OFFSET].map(|offset| {
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            unsafe { mmap(std::ptr::null_mut(), 4096, access, MapFlags::SHARED, &file, offset) }
                .unwrap()
        });
        Self { file, parameters, queues: queues.cast(), entry: entry.cast() }
    }

    /// Sends or receives, waits for that, and returns the bytes moved or the negated error.
    pub fn transfer(&mut self, operation: u64, socket: &TcpStream, buffer: &mut [u8]) -> i32 {
        let word = |index: usize| self.queues.wrapping_byte_add(self.parameters[index] as usize);
        let first = operation | (fd(socket) as u64) << 32;
        // SAFETY: the kernel's offsets lie within the page, and it writes the completion and the
        // buffer only until the call returns.
        unsafe {
            *self.entry = [first, 0, address(buffer) as u64, buffer.len() as u64, 0, 0, 0, 0];
            *word(SUBMISSION_TAIL) += 1;
            let arguments = [fd(&self.file), 1, 1, WAIT_FOR_COMPLETIONS];
            assert_eq!(syscall(libc::SYS_io_uring_enter, &arguments), 1);
            let slot = *word(COMPLETION_HEAD) & *word(COMPLETION_MASK);
            *word(COMPLETION_HEAD) += 1;
            *word(COMPLETIONS).add(4 * slot as usize + 2) as i32
        }
    }
}
