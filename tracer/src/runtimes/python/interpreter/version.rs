//! What differs between versions of CPython on 64-bit Linux. The figures are `offsetof` in each
//! version's `Include/internal` headers.

use std::fmt;

use tracer_ebpf::python::lines::{Search, format};
use tracer_ebpf::python::{ABSENT, FRAME_BYTES, Layout, MAX_LINE_TABLE_BYTES, MAX_OBJECT_BYTES};

use super::symbol;
use crate::symbols::code::Code;
use crate::symbols::{Elf, read_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// Before `Py_Version`, each version is known by a function that it added. The newest first.
const FIRST_WITH: [(&str, Version); 5] = [
    ("PyIter_Send", Version(3, 10)),
    ("PyFrame_GetCode", Version(3, 9)),
    ("PyConfig_Clear", Version(3, 8)),
    ("PyModule_Create2", Version(3, 0)),
    ("PyCapsule_New", Version(2, 7)),
];
const RELEASE_CANDIDATE: u8 = 0xc;

/// Addresses are the file's own.
pub struct Runtime {
    pub head: u64,
    pub lock: Option<u64>,
    pub layout: Layout,
}

const V3_8: Layout = Layout {
    header: 16,
    interpreter_next: 0,
    interpreter_threads: 8,
    interpreter_lock: ABSENT,
    lock_holder: 8,
    thread_next: 8,
    thread_id: 176,
    thread_frame: 24,
    c_frame: ABSENT,
    frame_previous: 24,
    frame_code: 32,
    frame_position: 104,
    frame_owner: ABSENT,
    frame_is_entry: ABSENT,
    frame_copy: ABSENT,
    code_copies: ABSENT,
    code_flags: 36,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_qualname: ABSENT,
    code_line_table: 120,
    code_instructions: ABSENT,
    bytes_data: 32,
    ascii_data: 48,
    wide_data: 72,
    width_shift: 2,
};

const V2_7: Layout = Layout {
    thread_next: 0,
    thread_id: 144,
    thread_frame: 16,
    frame_position: 120,
    code_flags: 28,
    code_first_line: 96,
    code_file: 80,
    code_name: 88,
    code_line_table: 104,
    bytes_data: 36,
    ascii_data: ABSENT,
    ..V3_8
};

const V3_10: Layout = Layout { frame_position: 96, ..V3_8 };

const V3_11: Layout = Layout {
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 56,
    c_frame: 8,
    frame_previous: 48,
    frame_position: 56,
    frame_owner: 69,
    frame_is_entry: 68,
    code_flags: 48,
    code_first_line: 72,
    code_file: 112,
    code_name: 120,
    code_qualname: 128,
    code_line_table: 136,
    code_instructions: 184,
    ..V3_8
};

const V3_12: Layout = Layout {
    interpreter_threads: 72,
    interpreter_lock: 384,
    thread_id: 136,
    c_frame: 0,
    frame_previous: 8,
    frame_code: 0,
    frame_owner: 70,
    frame_is_entry: ABSENT,
    code_first_line: 68,
    code_instructions: 192,
    ascii_data: 40,
    wide_data: 56,
    ..V3_11
};

/// From 3.13 on, `_PyRuntime` begins with `_Py_DebugOffsets`. These are the words at which its
/// groups begin.
struct Groups {
    lock: usize,
    thread_next: usize,
    thread_id: usize,
    frame: usize,
    code: usize,
    object: usize,
    string: usize,
}

const V3_13: Groups = Groups {
    lock: 14,
    thread_next: 21,
    thread_id: 24,
    frame: 29,
    code: 35,
    object: 44,
    string: 68,
};
const V3_14: Groups = Groups {
    lock: 15,
    thread_next: 24,
    thread_id: 27,
    frame: 32,
    code: 40,
    object: 50,
    string: 78,
};
const V3_15: Groups = Groups {
    lock: 15,
    thread_next: 24,
    thread_id: 30,
    frame: 40,
    code: 48,
    object: 58,
    string: 90,
};

impl Version {
    /// Returns the format of this version's line tables, as one of the `format` constants.
    pub fn line_format(self) -> u32 {
        match self {
            Self(3, 11..) => format::LOCATIONS,
            Self(3, 10) => format::RANGES,
            Self(3, _) => format::SIGNED_STEPS,
            _ => format::UNSIGNED_STEPS,
        }
    }

    /// Returns the source line of a frame's `position`, unless its code's line table ends before
    /// that. A frame that has not begun is at its first line.
    pub fn line_at(self, table: &[u8], first_line: u32, position: i32) -> Option<u32> {
        let Some(mut search) = Search::new(self.line_format(), position) else {
            return Some(first_line);
        };
        let is_found = !table.iter().all(|byte| search.take(*byte));
        (is_found || table.len() < MAX_LINE_TABLE_BYTES && search.is_covered())
            .then(|| search.line(first_line))
    }

    /// Finds the version of the CPython in a file. The error says why tracer does not support it.
    pub fn of(elf: &Elf<'_>) -> Result<Self, String> {
        let stated = symbol(elf, "Py_Version").and_then(|address| read_at(elf, address, 4));
        let version = match stated {
            Some(&[level, _, minor, major]) if level >> 4 < RELEASE_CANDIDATE => {
                return Err(format!("this is a pre-release of Python {major}.{minor}"));
            }
            Some(&[_, _, minor, major]) => Some(Self(major, minor)),
            _ => FIRST_WITH
                .iter()
                .find(|(name, _)| symbol(elf, name).is_some())
                .map(|(_, version)| *version),
        };
        match version {
            Some(known @ (Self(2, 7) | Self(3, 8..=15))) => Ok(known),
            Some(Self(3, 0)) | None => {
                Err("this Python is older than 3.8; of the older versions, \
                tracer supports only 2.7"
                    .into())
            }
            Some(newer) => Err(format!("Python {newer} is newer than this tracer")),
        }
    }

    /// Finds the list of interpreters, the GIL and the layout of this version's structures. Returns
    /// `None` if the file is not laid out as expected.
    pub fn runtime(self, elf: &Elf<'_>, code: &Code<'_>) -> Option<Runtime> {
        if self == Self(2, 7) {
            // The list's head is a private variable, which this function does nothing but load.
            let getter = code.function(symbol(elf, "PyInterpreterState_Head")?)?;
            let head = code.instructions(&getter).filter_map(|step| step.data).last()?;
            return Some(Runtime { head, lock: None, layout: V2_7 });
        }
        let runtime = symbol(elf, "_PyRuntime")?;
        let (head, lock, layout) = match self.1 {
            8 => (32, Some(1152), V3_8),
            9 => (32, Some(352), V3_8),
            10 => (32, Some(352), V3_10),
            11 => (40, Some(360), V3_11),
            12 => (40, None, V3_12),
            minor => {
                let groups = [V3_13, V3_14, V3_15].into_iter().nth(usize::from(minor) - 13)?;
                let (head, layout) = described(code.bytes(runtime, 1024)?, &groups)?;
                (head, None, layout)
            }
        };
        Some(Runtime {
            head: runtime.wrapping_add(head),
            lock: lock.map(|offset| runtime.wrapping_add(offset)),
            layout,
        })
    }
}

fn described(offsets: &[u8], at: &Groups) -> Option<(u64, Layout)> {
    let words = offsets.strip_prefix(b"xdebugpy").map(|_| offsets.as_chunks().0)?;
    let wide = |index: usize| u64::from_le_bytes(words[index]);
    let word = |index| u16::try_from(wide(index)).ok().filter(|offset| *offset < 1 << 15);
    let header = word(at.object)?;
    let is_free_threaded = wide(2) != 0;
    let has_copies = is_free_threaded && at.lock != V3_13.lock;
    let layout = Layout {
        header,
        interpreter_next: word(8)?,
        interpreter_threads: word(9)?,
        interpreter_lock: word(at.lock)?,
        lock_holder: wide(at.lock + 4).checked_sub(wide(at.lock + 1))?.try_into().ok()?,
        thread_next: word(at.thread_next)?,
        thread_frame: word(at.thread_next + 2)?,
        thread_id: word(at.thread_id)?,
        c_frame: ABSENT,
        frame_previous: word(at.frame)?,
        frame_code: word(at.frame + 1)?,
        frame_position: word(at.frame + 2)?,
        frame_owner: word(at.frame + 4)?,
        frame_is_entry: ABSENT,
        frame_copy: if has_copies { word(at.frame + 6)? } else { ABSENT },
        code_copies: if has_copies { word(at.code + 9)? } else { ABSENT },
        code_file: word(at.code)?,
        code_name: word(at.code + 1)?,
        code_qualname: word(at.code + 2)?,
        code_line_table: word(at.code + 3)?,
        code_first_line: word(at.code + 4)?,
        // The flags are not listed, but come just before the count of arguments.
        code_flags: word(at.code + 5)?.checked_sub(4)?,
        code_instructions: word(at.code + 8)?,
        bytes_data: header + 16,
        ascii_data: word(at.string + 2)?,
        wide_data: word(at.string + 2)? + 16,
        // Without the lock, a string's first flag has a byte to itself. 3.13 left it as it was.
        width_shift: if is_free_threaded && at.lock != V3_13.lock { 8 } else { 2 },
    };
    let Layout { frame_previous, frame_code, frame_position, frame_owner, .. } = layout;
    let fits = [frame_previous, frame_code, frame_position, frame_owner]
        .iter()
        .all(|member| usize::from(*member) < FRAME_BYTES);
    let fits = fits && (!has_copies || usize::from(layout.frame_copy) < FRAME_BYTES);
    let last_members = [layout.code_file.saturating_add(24), layout.thread_id, layout.thread_frame];
    let fits =
        fits && last_members.iter().all(|member| usize::from(*member) + 8 <= MAX_OBJECT_BYTES);
    (fits && word(at.string)? == header + 16).then_some((wide(5), layout))
}
