//! Stacks as the kernel programs count and describe them.
//!
//! A stack is counted under a 128-bit hash, and described by a record the first time that it is
//! seen. Frames name files and offsets, not addresses, so they mean the same in every process.

use crate::walk::Cursor;

pub const MAX_FRAMES: usize = 2048;
pub const PAGE_BYTES: usize = 4096;
pub const PATH_BYTES: usize = 1024;
/// How many sets of [`MappingRecord`]s both sides remember, each in the slot of its remainder.
pub const MAPPING_SETS: usize = 1024;

/// In place of a descriptor: the process has been looked at, and has no perf map.
pub const NO_PERF_MAP: u64 = u64::MAX;

pub type StackId = [u64; 2];

/// The scratch spaces that belong to no switch. Programs can interrupt each other, so each has its
/// own.
pub mod space {
    /// The scan of the targets that already run.
    pub const SCAN: u16 = 0;
    /// A D script has these and those between them.
    pub const FIRST_OF_SCRIPT: u16 = 1;
    pub const LAST_OF_SCRIPT: u16 = 3;
}

/// Runtimes are numbered from 1, and below this.
pub const RUNTIME_NUMBERS: u32 = 8;
/// A runtime names one of its frames in so many bits.
pub const RUNTIME_ID_BITS: u32 = 58;
/// A word of the details of a managed frame has so many.
pub const DETAIL_BITS: u32 = RUNTIME_ID_BITS + 1;

/// How a stack ends.
pub mod end {
    pub const ROOT: u32 = 0;
    /// At the limit of `--frames`.
    pub const TRUNCATED: u32 = 1;
    /// The caller could not be found.
    pub const BROKEN: u32 = 2;
    /// In a file whose table is not loaded yet. User space goes on from a [`CopyRecord`].
    pub const COPIED: u32 = 3;
}

/// What the place of [`MovedCode`] is measured from.
pub mod anchor {
    /// The start of the program's first executable segment.
    pub const PROGRAM_CODE: u32 = 0;
    /// The others are the mapping that follows it directly. This one is code that was not moved.
    pub const REST_OF_CODE: u32 = 1;
    pub const NEXT_SEGMENT: u32 = 2;
    /// What is left of the mapping with which the dynamic linker reserved the library's addresses.
    pub const PADDING: u32 = 3;
}

/// A frame in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Kernel {
        address: u64,
    },
    /// Code that no file backs, as a JIT's.
    Anonymous {
        address: u64,
    },
    File {
        index: u32,
        offset: u64,
    },
    /// A frame that a runtime has found, and that only it can name. An interpreter's follow all
    /// native frames, and its evaluator was called for each one that `is_entry`.
    Runtime {
        runtime: u32,
        id: u64,
        is_entry: bool,
    },
    /// Not a frame, but one of the [`crate::walk::Details`] of the frame before it. Those after
    /// an interpreter's last frame say on whose behalf the thread waits.
    Detail(u64),
}

impl Frame {
    const OFFSET_BITS: u32 = 40;
    const FILE_TAG: u64 = 1;
    const RUNTIME_TAG: u64 = 2;
    pub const FILE_INDEXES: u32 = 1 << 22;
    pub const VDSO_INDEX: u32 = 0;
    /// The first frame of a mapping whose [`MovedCode`] user space has yet to judge. Its index has
    /// no table, so a stack that comes to it is copied.
    pub const UNDECIDED: u64 = Self::in_file(Self::FILE_INDEXES - 1, 0);

    /// Encodes a frame at `offset` in the file with this index. The offset is cut to 40 bits.
    #[inline(always)]
    pub const fn in_file(index: u32, offset: u64) -> u64 {
        let index = (index % Self::FILE_INDEXES) as u64;
        Self::FILE_TAG << 62 | index << Self::OFFSET_BITS | offset & ((1 << Self::OFFSET_BITS) - 1)
    }

    /// Returns the frame at the start of the file that this frame is in.
    #[inline(always)]
    pub const fn start_of_file(word: u64) -> u64 {
        word >> Self::OFFSET_BITS << Self::OFFSET_BITS
    }

    /// Encodes a frame of the runtime with this number. Its id must fit in `RUNTIME_ID_BITS`.
    #[inline(always)]
    pub const fn in_runtime(runtime: u32, id: u64, is_entry: bool) -> u64 {
        let kind = (runtime % RUNTIME_NUMBERS) as u64 * 2 + is_entry as u64;
        Self::RUNTIME_TAG << 62 | kind << RUNTIME_ID_BITS | id
    }

    /// Encodes a word of a frame's details, which is cut to `DETAIL_BITS`.
    #[inline(always)]
    pub const fn detail(value: u64) -> u64 {
        Self::RUNTIME_TAG << 62 | value & ((1 << DETAIL_BITS) - 1)
    }

    /// Decodes a frame from its word, whose top two bits say which kind it is.
    #[inline(always)]
    pub const fn decode(word: u64) -> Self {
        match word >> 62 {
            0 => Self::Anonymous { address: word },
            Self::FILE_TAG => Self::File {
                index: (word >> Self::OFFSET_BITS) as u32 % Self::FILE_INDEXES,
                offset: word & ((1 << Self::OFFSET_BITS) - 1),
            },
            Self::RUNTIME_TAG if word >> DETAIL_BITS == Self::detail(0) >> DETAIL_BITS => {
                Self::Detail(word & ((1 << DETAIL_BITS) - 1))
            }
            Self::RUNTIME_TAG => Self::Runtime {
                runtime: (word >> (RUNTIME_ID_BITS + 1)) as u32 % RUNTIME_NUMBERS,
                id: word & ((1 << RUNTIME_ID_BITS) - 1),
                is_entry: word >> RUNTIME_ID_BITS & 1 != 0,
            },
            _ => Self::Kernel { address: word },
        }
    }
}

/// The first word of each record in the ring.
pub mod tag {
    pub const STACK: u64 = 0;
    pub const FILE: u64 = 1;
    pub const MAPPING: u64 = 2;
    pub const PAGE: u64 = 3;
    pub const COPY: u64 = 4;
    pub const PROCESS: u64 = 5;
    /// A runtime's records have its number above these bits, and their own kinds in them.
    pub const RUNTIME_SHIFT: u32 = 8;
}

crate::shared! {
    /// Followed by `depth` frames, the leaf first. A caller's is the byte before its return
    /// address.
    pub struct StackRecord {
        pub tag: u64,
        pub id: StackId,
        pub group: u64,
        pub process: [u64; 2],
        /// Zeros unless profiles are split by thread, or a runtime may tell something by this name.
        pub thread: [u64; 2],
        /// Both are 0 unless profiles are split by thread, and a runtime may have a name for it.
        pub tid: u64,
        pub thread_pointer: u64,
        /// Zeros, as is the pid, unless the stack is copied, or a runtime has a part in naming it.
        pub jit: JitState,
        pub pid: u32,
        /// The number of the switch for which it was taken.
        pub profile: u32,
        pub end: u32,
        pub depth: u32,
    }

    /// What the anonymous frames of a stack mean: they are of one process, at one time.
    pub struct JitState {
        /// The program that the process ran. Unlike a pid, this is never used again.
        pub image: u64,
        /// When the process began, in nanoseconds since the boot.
        pub started: u64,
        /// Zeros while user space has not opened the file.
        pub perf_map: FileVersion,
    }

    /// A perf map that tracer holds open.
    pub struct WatchedFile {
        /// tracer's descriptor, or [`NO_PERF_MAP`].
        pub descriptor: u64,
        /// The address of its inode, which the kernel programs fill in.
        pub inode: u64,
    }

    /// How far a file had been written.
    #[derive(Debug, Default, PartialEq, Eq)]
    pub struct FileVersion {
        pub size: u64,
        /// Its `ctime`, in Unix nanoseconds.
        pub changed: u64,
    }

    /// What tells one file's content from another's.
    #[derive(Debug, PartialEq, Eq)]
    pub struct FileKey {
        pub inode: u64,
        pub size: u64,
        pub modified_seconds: i64,
        pub modified_nanoseconds: u32,
        /// An overlay shows user space another device, so only the kernel fills this in.
        pub device: u32,
        /// Its `ctime`, in Unix nanoseconds. Unlike the time above, no program can set it back.
        pub changed: u64,
    }

    /// Executable memory that no file backs, where the code of a file may have been: programs
    /// move theirs to get it on huge pages. This is the same in every process that does so.
    pub struct MovedCode {
        pub file: u32,
        /// One of [`anchor`].
        pub anchor: u32,
        /// The file offset of the next mapping, if that is the anchor.
        pub anchor_offset: u64,
        /// The address of the anchor less that of the memory. It may wrap.
        pub distance: u64,
    }

    /// A file is seen for the first time.
    pub struct FileRecord {
        pub tag: u64,
        pub key: FileKey,
        /// Where `pid` has it mapped.
        pub start: u64,
        pub end: u64,
        pub pid: u32,
        pub parent_pid: u32,
        pub index: u32,
        pub path_bytes: u32,
        /// The parts of its path, the last first, each ending in a NUL.
        pub path: [u8; PATH_BYTES + 256],
    }

    /// A range of executable memory.
    pub struct Mapping {
        pub start: u64,
        pub end: u64,
        /// The frame of the first byte; those of the others follow on.
        pub first_frame: u64,
    }

    pub struct MappingRecord {
        pub tag: u64,
        /// The same for all mappings of a process at one time.
        pub set: u64,
        pub mapping: Mapping,
        /// Has a meaning only if the first frame is [`Frame::UNDECIDED`].
        pub moved: MovedCode,
    }

    /// A process has new code. Its mappings have been sent.
    pub struct ProcessRecord {
        pub tag: u64,
        pub mapping_set: u64,
        pub pid: u64,
        pub image: u64,
        pub group: u64,
    }

    /// A page of a thread's stack, for the [`CopyRecord`] that follows.
    pub struct PageRecord {
        pub tag: u64,
        pub id: StackId,
        pub address: u64,
        pub bytes: [u8; PAGE_BYTES],
    }

    /// Where unwinding stopped, for the [`StackRecord`] that follows.
    pub struct CopyRecord {
        pub tag: u64,
        pub id: StackId,
        pub mapping_set: u64,
        pub cursor: Cursor,
    }
}
