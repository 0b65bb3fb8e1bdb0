//! Numbering the files that hold code, and telling user space of each new one.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{FileKey, PATH_BYTES, tag};
use tracer_ebpf::status::Loss;

use super::ring;
use super::scratch::Scratch;
use crate::kernel::{Address, has, offset};
use crate::status;
use crate::sys::{self, Atomic, NO_EXIST, iterate, opaque, zeroed};

pub const UNKNOWN: u32 = u32::MAX;
const MAX_PATH_STEPS: u32 = 128;
/// Since Linux 6.13, a flag among the nanoseconds.
const CTIME_QUERIED: u32 = 1 << 31;
/// `MNT_NS_INTERNAL`, which marks the private mounts of an overlay's layers.
const INTERNAL_NAMESPACE: Address = Address(-22i64 as u64);

#[btf_map]
static FILES: HashMap<FileKey, u32, 1> = HashMap::new();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.files")]
static LAST_INDEX: Atomic = zeroed();

/// Returns how many files have been numbered.
#[inline(always)]
pub fn count() -> u64 {
    LAST_INDEX.load()
}

/// Returns the inode's `ctime`, in Unix nanoseconds.
#[inline(always)]
pub fn change_time(inode: Address) -> u64 {
    let seconds: u64 = inode.read(Field::InodeChangedSeconds);
    let nanoseconds = inode.read::<u32>(Field::InodeChangedNanoseconds) & !CTIME_QUERIED;
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds.into())
}

/// Returns the index of a file that is mapped at the bounds in `scratch.file`, and tells user space
/// of it if it is new. Returns `UNKNOWN` if the indexes are used up or the ring is full.
#[inline(always)]
pub fn index(scratch: &mut Scratch, file: Address) -> u32 {
    let inode = file.follow(Field::FileInode);
    let key = &mut scratch.file.key;
    key.inode = inode.read(Field::InodeNumber);
    key.size = inode.read(Field::InodeSize);
    key.modified_seconds = inode.read(Field::InodeModifiedSeconds);
    key.modified_nanoseconds = inode.read(Field::InodeModifiedNanoseconds);
    key.device = inode.follow(Field::InodeFileSystem).read(Field::FileSystemDevice);
    key.changed = change_time(inode);
    match sys::shared(FILES.get_ptr(&*key)) {
        Some(index) => *index,
        None => announce(scratch, file),
    }
}

#[inline(never)]
fn announce(scratch: &mut Scratch, file: Address) -> u32 {
    // The files that user space has numbered ahead of us have no device.
    let device = core::mem::take(&mut scratch.file.key.device);
    let preloaded = sys::shared(FILES.get_ptr(&scratch.file.key));
    scratch.file.key.device = device;
    if let Some(index) = preloaded {
        return *index;
    }
    let index = LAST_INDEX.add(1) as u32 + 1;
    if index >= sys::setting(&sys::CONFIG.file_limit) {
        status::lose(Loss::FileTableFull, 1);
        return UNKNOWN;
    }
    let record = &mut scratch.file;
    record.tag = tag::FILE;
    record.index = index;
    record.pid = scratch.task.visible_pid();
    record.parent_pid = scratch.task.parent().visible_pid();
    write_path(scratch, file);
    // The process may be gone in a millisecond, and with it the surest way to open the file.
    if !ring::send_start(&scratch.file, size_of_val(&scratch.file), true) {
        return UNKNOWN;
    }
    // If two CPUs get here at once the file has two numbers, which is harmless.
    let _ = FILES.insert(&scratch.file.key, index, NO_EXIST);
    index
}

#[derive(zerocopy::FromBytes)]
struct Place {
    mount: Address,
    dentry: Address,
}

impl Place {
    #[inline(always)]
    fn of(path: Address) -> Self {
        let mount = Address(path.follow(Field::PathMount).0 - offset(Field::MountVisible));
        Self { mount, dentry: path.follow(Field::PathDentry) }
    }
}

/// Writes the file's path to `scratch.file`, from the root of the process's mount namespace.
#[inline(always)]
fn write_path(scratch: &mut Scratch, file: Address) {
    let mut place = Place::of(file.member(Field::FilePath));
    if has(Field::BackingFilePath)
        && place.mount.follow(Field::MountNamespace) == INTERNAL_NAMESPACE
    {
        place = Place::of(file.member(Field::BackingFilePath));
    }
    let record = &mut scratch.file;
    record.path_bytes = 0;
    iterate(MAX_PATH_STEPS, place, |Place { mount, dentry }, _| {
        if *dentry == mount.member(Field::MountVisible).follow(Field::MountRoot) {
            *dentry = mount.follow(Field::MountPoint);
            return core::mem::replace(mount, mount.follow(Field::MountParent)) != *mount;
        }
        let used = opaque(record.path_bytes as usize) % PATH_BYTES;
        if let Some(room) = record.path[used..].first_chunk_mut::<256>() {
            record.path_bytes += sys::read_kernel_string(room, dentry.follow(Field::DentryName).0);
        }
        let child = core::mem::replace(dentry, dentry.follow(Field::DentryParent));
        child != *dentry && record.path_bytes < PATH_BYTES as u32
    });
}
