//! Page faults in known numbers.

use std::fs::File;
use std::ptr::null_mut;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};
use rustix::param::page_size;

use crate::gate;

/// Makes `pages` faults in `touch_many` and a quarter as many in `touch_few`, between two gates.
pub fn touch(pages: u64) {
    let memory = [pages, pages / 4].map(|pages| untouched(pages as usize));
    // The code and the stack of both take their own faults now.
    touch_many(&mut []);
    touch_few(&mut []);
    gate();
    let [many, few] = memory;
    touch_many(many);
    touch_few(few);
    gate();
}

/// Makes a major fault on each page of a new file, which must be on a disk.
pub fn read_from_disk(path: &str, pages: u64) {
    let bytes = pages as usize * page_size();
    std::fs::write(path, vec![1; bytes]).unwrap();
    let file = File::open(path).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    // SAFETY: the mapping is new, and nothing changes the file. The advice turns read-ahead off.
    let memory = unsafe {
        let start = mmap(null_mut(), bytes, ProtFlags::READ, MapFlags::PRIVATE, &file, 0).unwrap();
        madvise(start, bytes, Advice::Random).unwrap();
        std::slice::from_raw_parts(start.cast::<u8>(), bytes)
    };
    gate();
    memory.iter().step_by(page_size()).for_each(|byte| _ = std::hint::black_box(*byte));
    gate();
}

fn untouched(pages: usize) -> &'static mut [u8] {
    let bytes = pages * page_size();
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, and is never unmapped.
    unsafe {
        let start = mmap_anonymous(null_mut(), bytes, access, MapFlags::PRIVATE).unwrap();
        // It fails only if the kernel has no huge pages.
        let _ = madvise(start, bytes, Advice::LinuxNoHugepage);
        std::slice::from_raw_parts_mut(start.cast(), bytes)
    }
}

#[inline(never)]
fn touch_many(memory: &mut [u8]) {
    for byte in std::hint::black_box(memory).iter_mut().step_by(page_size()) {
        *byte = 1;
    }
}

#[inline(never)]
fn touch_few(memory: &mut [u8]) {
    for byte in std::hint::black_box(memory).iter_mut().step_by(page_size()) {
        *byte = 2;
    }
}
