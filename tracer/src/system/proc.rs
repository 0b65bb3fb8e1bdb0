//! The files in `/proc` that the procfs crate cannot be left to read. Use procfs for all others.
//!
//! procfs reads most files as UTF-8 and gives up on the whole file at the first line that it cannot
//! parse, while the names of tasks, files and mount points can hold any bytes. It also has no
//! parser for some files.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::str::FromStr;

use bstr::ByteSlice;
use procfs::process::{MemoryMap, MemoryMaps};
use procfs::{FromBufRead, MountEntry};

/// A file that cannot be read, as when its process has exited, counts as empty.
fn read(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap_or_default()
}

/// Returns the id of a thread of the process that has not exited, which the main one may have.
/// If there is none, it returns the pid.
pub fn live_thread(pid: u32) -> u32 {
    let is_alive = |tid: &u32| std::fs::read_link(format!("/proc/{pid}/task/{tid}/exe")).is_ok();
    if is_alive(&pid) {
        return pid;
    }
    let tasks = procfs::process::Process::new(pid as i32).and_then(|process| process.tasks());
    let mut tids = tasks.into_iter().flatten().flatten().map(|task| task.tid as u32);
    tids.find(is_alive).unwrap_or(pid)
}

/// Returns the numbers on the line that begins with `key`.
fn numbers_after<T: FromStr>(text: &[u8], key: &str) -> Option<Vec<T>> {
    let values = text.lines().find_map(|line| line.strip_prefix(key.as_bytes()))?;
    values.to_str().ok()?.split_whitespace().map(|value| value.parse().ok()).collect()
}

/// Lists the mappings of the process whose folder in `/proc` is given, each with its name.
/// procfs gets only the numbers: it would also trim a path, and panic on one like `/SYSV`.
pub fn mappings(process: &str) -> Vec<(MemoryMap, Vec<u8>)> {
    read(&format!("{process}/maps")).split_str("\n").filter_map(parse_mapping).collect()
}

fn parse_mapping(line: &[u8]) -> Option<(MemoryMap, Vec<u8>)> {
    let name = line.splitn_str(6, " ").nth(5)?.trim_ascii_start();
    let mut maps = MemoryMaps::from_buf_read(line.strip_suffix(name)?).ok()?;
    Some((maps.0.pop()?, name.into()))
}

/// Returns a process's pid in its own pid namespace, and the user as whom it creates files.
/// procfs rejects the `status` of a task whose name is not UTF-8.
pub fn inner_pid_and_uid(pid: u32) -> Option<(u32, u32)> {
    let status = read(&format!("/proc/{pid}/status"));
    Some((numbers_after(&status, "NSpid:")?.pop()?, numbers_after(&status, "Uid:")?.pop()?))
}

/// Returns the value that a variable had when the process started.
/// Of two with the same name procfs keeps the last, but `getenv` finds the first.
pub fn environment_variable(pid: u32, name: &str) -> Option<Vec<u8>> {
    let environment = read(&format!("/proc/{pid}/environ"));
    let mut variables = environment.split_str("\0").filter_map(|entry| entry.split_once_str("="));
    variables.find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value.into())
}

/// Finds the first mount of a type of file system. procfs gets one line at a time, so that it
/// skips only the mounts that it cannot parse.
pub fn mount_point(file_system: &str) -> Option<PathBuf> {
    let table = read("/proc/self/mounts");
    let mut mounts = table.lines().flat_map(Vec::<MountEntry>::from_buf_read).flatten();
    mounts.find(|mount| mount.fs_vfstype == file_system).map(|mount| mount.fs_file.into())
}

/// Returns the names and addresses of the kernel's modules, as one text that changes when a module
/// is loaded or unloaded. procfs leaves out the addresses.
pub fn kernel_modules() -> Vec<u8> {
    names_and_addresses(&read("/proc/modules"))
}

fn names_and_addresses(list: &[u8]) -> Vec<u8> {
    let name_and_address = list
        .lines()
        .map(|line| line.split_str(" "))
        .flat_map(|mut words| [words.next(), words.find(|word| word.starts_with(b"0x"))]);
    bstr::concat(name_and_address.flatten())
}

/// Returns how often the kernel skipped an eBPF program that was already running on the same CPU.
pub fn skipped_runs(program: BorrowedFd<'_>) -> u64 {
    let info = read(&format!("/proc/self/fdinfo/{}", program.as_raw_fd()));
    numbers_after(&info, "recursion_misses:").and_then(|mut numbers| numbers.pop()).unwrap_or(0)
}

/// Returns the nanoseconds that tracer's time namespace adds to the monotonic clock.
pub fn monotonic_offset_ns() -> Option<i64> {
    let offset = numbers_after::<i64>(&read("/proc/self/timens_offsets"), "monotonic")?;
    Some(offset.first()? * 1_000_000_000 + offset.get(1)?)
}

/// Tells whether tracer is in a user namespace that maps only some of the host's users.
pub fn is_in_user_namespace() -> bool {
    let first_range = numbers_after::<u32>(&read("/proc/self/uid_map"), "");
    first_range.is_some_and(|range| range.last() != Some(&u32::MAX))
}

#[test]
fn a_mapping_keeps_every_byte_of_its_name() {
    for name in [&b"/tmp/caf\xe9 au lait "[..], b"/SYSV", b"/a\r", b"[vdso]", b""] {
        let line = [b"7f00-8f00 r-xp 00001000 fd:01 42       ", name].concat();
        let (map, parsed) = parse_mapping(&line).unwrap();
        assert_eq!((map.address, map.offset, map.inode), ((0x7f00, 0x8f00), 0x1000, 42));
        assert_eq!(parsed, name);
    }
}

#[test]
fn a_task_name_that_is_not_utf8_hides_no_other_field() {
    let status = b"Name:\tcaf\xc3\nNSpid:\t4321\t7\n";
    assert_eq!(numbers_after(status, "NSpid:"), Some(vec![4321, 7]));
}

#[test]
fn modules_differ_by_name_and_address_but_not_by_their_use() {
    let loaded = names_and_addresses(b"fuse 176128 1 - Live 0xffffffffc0000000\n");
    assert_eq!(loaded, names_and_addresses(b"fuse 176128 2 cuse, Live 0xffffffffc0000000 (E)\n"));
    assert_ne!(loaded, names_and_addresses(b"fuse 176128 1 - Live 0xffffffffc0100000\n"));
    assert_ne!(loaded, names_and_addresses(b"loop 176128 1 - Live 0xffffffffc0000000\n"));
}
