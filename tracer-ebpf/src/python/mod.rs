//! What the kernel programs need to know of a CPython, and what they report of it.

pub mod lines;
pub mod tasks;

/// In a [`Layout`], a member that this version does not have.
pub const ABSENT: u16 = u16::MAX;
/// BOLT splits the evaluator into three parts. More than this many share ranges.
pub const EVALUATOR_RANGES: usize = 4;
/// The members that are needed of a code object or a thread state are within this.
pub const MAX_OBJECT_BYTES: usize = 248;
/// No frame is smaller, and this much of it has its code, its caller and its owner.
pub const FRAME_BYTES: usize = 80;
/// Before 3.11 a frame is a larger object, and this much of it has its position too.
pub const FRAME_OBJECT_BYTES: usize = 128;
pub const TEXT_BYTES: usize = 232;
pub const MAX_NAME_BYTES: usize = 4096;
pub const MAX_LINE_TABLE_BYTES: usize = 64 << 10;
/// The room for a function's file, and after it for its name, where D scripts read them.
pub const SCRIPT_TEXT_BYTES: usize = 508;

/// What a probe's place in the interpreter means.
pub mod event {
    /// The current frame starts or resumes. Passing it again in the same call does no harm.
    pub const ENTER: u32 = 0;
    /// The evaluator is called, with the frame as its first or its second argument.
    pub const ENTER_FIRST_ARGUMENT: u32 = 1;
    pub const ENTER_SECOND_ARGUMENT: u32 = 2;
    /// The innermost frame ends, however it does.
    pub const LEAVE: u32 = 3;
    /// It returns or yields. The interpreter may have made its caller current already.
    pub const RETURN: u32 = 4;
    /// An exception reaches the frame whose object is the first argument.
    pub const RAISE: u32 = 5;
    pub const RERAISE: u32 = 6;
    pub const CATCH: u32 = 7;
    /// Compiled code takes over, in which calls pass no probe.
    pub const JIT: u32 = 8;
}

/// The kinds of Python's records in the ring of stacks.
pub mod record {
    pub const TEXT: u64 = 0;
    pub const FUNCTION: u64 = 1;
    pub const FLOW: u64 = 2;
    pub const UNBOUND: u64 = 3;
}

pub mod loss {
    pub const FLOW_RING_FULL: usize = 0;
    /// Calls whose code object could not be read, or not be described.
    pub const UNREADABLE: usize = 1;
    pub const TABLE_FULL: usize = 2;
    /// Entries into the JIT's code.
    pub const JIT: usize = 3;
    pub const COUNT: usize = 4;
}

/// The parts of a function's description.
pub mod part {
    pub const NAME: u8 = 0;
    pub const FILE: u8 = 1;
    pub const LINE_TABLE: u8 = 2;
    pub const QUALNAME: u8 = 3;
    pub const COUNT: usize = 4;
}

/// What a function may be to asyncio, by its name alone.
pub mod role {
    pub const NONE: u32 = 0;
    /// `Handle._run`, which resumes a task.
    pub const RUNS_CALLBACK: u32 = 1;
    /// `BaseEventLoop._run_once`, which calls that and the selector.
    pub const TURNS_LOOP: u32 = 2;
    pub const SELECTS: u32 = 3;
}

/// The details at the end of a stack in which an event loop is in its selector: the pid, the index
/// of the interpreter's file, its load bias, and the thread's `PyThreadState`.
pub type WaitingLoop = [u64; 4];

/// A frame in a stack. It fits in one word, as the function goes by its number and not by its id.
#[derive(Clone, Copy)]
pub struct FrameId(pub u64);

impl FrameId {
    const POSITION_BITS: u32 = 24;
    const NO_POSITION: u32 = (1 << Self::POSITION_BITS) - 1;
    /// A frame that has not begun is one instruction before its first.
    const BEFORE_START: i32 = -2;

    /// Joins the [number](FunctionTotals::number) of a function and a [position](FlowRecord).
    #[inline(always)]
    pub fn new(number: u32, position: i32) -> Self {
        let position = position.wrapping_sub(Self::BEFORE_START).cast_unsigned();
        Self(u64::from(number) << Self::POSITION_BITS | u64::from(position.min(Self::NO_POSITION)))
    }

    /// Returns the number of the function, or 0 if that could not be described.
    pub fn number(self) -> u32 {
        (self.0 >> Self::POSITION_BITS) as u32
    }

    /// Returns the position, unless it was out of range.
    pub fn position(self) -> Option<i32> {
        let position = self.0 as u32 & Self::NO_POSITION;
        (position != Self::NO_POSITION).then(|| position.cast_signed() + Self::BEFORE_START)
    }
}

crate::shared! {
    /// Offsets in the interpreter's structures.
    #[derive(Debug, PartialEq, Eq)]
    pub struct Layout {
        /// The size of `PyObject`, from which those of the simple types follow.
        pub header: u16,
        pub interpreter_next: u16,
        pub interpreter_threads: u16,
        /// A pointer to the lock; if absent, it is at [`Interpreter::lock`].
        pub interpreter_lock: u16,
        pub lock_holder: u16,
        pub thread_next: u16,
        pub thread_id: u16,
        pub thread_frame: u16,
        /// If present, `thread_frame` leads to a `_PyCFrame` that has the frame here.
        pub c_frame: u16,
        pub frame_previous: u16,
        pub frame_code: u16,
        /// A pointer into the code if there is `frame_owner`, and else an index.
        pub frame_position: u16,
        pub frame_owner: u16,
        pub frame_is_entry: u16,
        /// Without the lock, each thread may run its own copy of the instructions: this is the
        /// index of the frame's among `code_copies`.
        pub frame_copy: u16,
        pub code_copies: u16,
        pub code_flags: u16,
        pub code_first_line: u16,
        pub code_file: u16,
        pub code_name: u16,
        pub code_qualname: u16,
        pub code_line_table: u16,
        pub code_instructions: u16,
        pub bytes_data: u16,
        /// Absent where names are bytes.
        pub ascii_data: u16,
        pub wide_data: u16,
        /// Where the width of a character, and after it two flags, are in a string's state.
        pub width_shift: u16,
    }

    /// A file that holds an interpreter. Places count from its load bias: the address of any byte
    /// of its evaluator less that byte's offset in the file.
    #[derive(Debug)]
    pub struct Interpreter {
        /// The pointer to the first `PyInterpreterState`.
        pub head: u64,
        /// The interpreter lock, or 0.
        pub lock: u64,
        /// Ranges of file offsets that cover the parts of the evaluator.
        pub evaluator: [[u32; 2]; EVALUATOR_RANGES],
        pub tasks: tasks::TaskLayout,
        /// A [`lines::format`].
        pub line_format: u32,
        pub layout: Layout,
        pub padding: [u16; 3],
    }

    /// What a probe's cookie stands for.
    pub struct Probe {
        /// Counted from the interpreter's load bias.
        pub place: u64,
        pub file: u32,
        pub event: u32,
        /// What passing the probe costs outside of the program.
        pub cost_ns: u64,
    }

    #[derive(Default, PartialEq)]
    pub struct FunctionTotals {
        pub calls: u64,
        pub exclusive_ns: u64,
        pub inclusive_ns: u64,
        /// Functions are numbered from 1 as they are described.
        pub number: u32,
        /// A [`role`].
        pub role: u32,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub struct GilKey {
        pub group: u64,
        pub waiter_tid: u32,
        pub holder_tid: u32,
        /// Tells the two threads from others that had their ids.
        pub instances: u64,
        /// 0 if the holder was in none.
        pub function: u64,
    }

    /// A piece of one of a function's [`part`]s.
    pub struct TextRecord {
        pub tag: u64,
        pub function: u64,
        pub offset: u32,
        pub length: u16,
        pub part: u8,
        /// The bytes in a character; 0 for bytes.
        pub width: u8,
        pub bytes: [u8; TEXT_BYTES],
    }

    /// Follows the texts of a function that is seen for the first time.
    pub struct FunctionRecord {
        pub tag: u64,
        pub function: u64,
        pub first_line: u32,
        pub file: u32,
        pub pid: u32,
        pub number: u32,
        /// See [`crate::stack::JitState::image`].
        pub image: u64,
        /// A function has another id in each group.
        pub group: u64,
    }

    pub struct FlowRecord {
        pub tag: u64,
        pub time: u64,
        pub function: u64,
        /// The frame's position, less the address of its instructions if it is a pointer.
        pub position: i32,
        pub is_call: u32,
        pub pid: u32,
        pub tid: u32,
    }

    /// The thread that held a process's probes may have ended.
    pub struct UnboundRecord {
        pub tag: u64,
        pub pid: u64,
        pub group: u64,
    }

    /// What the probes have cost, and what they have lost.
    pub struct Status {
        pub probes: u64,
        pub cost_ns: u64,
        /// By [`loss`].
        pub lost: [u64; loss::COUNT],
        /// The last [number](FunctionTotals::number) that a function was given.
        pub functions: u64,
    }
}
