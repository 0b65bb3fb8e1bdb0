//! A script once it is checked: no names and no types, only integers of 64 bits and runs of bytes.
//!
//! An integer is extended from its type's width; but as in DTrace, one that has overflowed a signed
//! type keeps its 64 bits until it is converted or recorded. A string is followed by zeros to the
//! end of its run, so runs can be compared and hashed whole.

use std::collections::{BTreeSet, HashSet};

use super::format::Piece;
use super::outline::Outline;
use super::providers::{Hook, Part, Site};
use super::{Options, Source};
use crate::model::plan::Targets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub bytes: u8,
    pub is_signed: bool,
}

impl Scalar {
    pub const INT: Self = Self { bytes: 4, is_signed: true };
    pub const LONG: Self = Self { bytes: 8, is_signed: true };
    pub const WORD: Self = Self { bytes: 8, is_signed: false };

    /// Truncates `value` to this type's width, then sign- or zero-extends it to 64 bits.
    pub fn wrap(self, value: i64) -> i64 {
        let unused = 64 - 8 * u32::from(self.bytes);
        if self.is_signed {
            value << unused >> unused
        } else {
            (value.cast_unsigned() << unused >> unused).cast_signed()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What only the kernel can tell.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// The same throughout a clause.
    Timestamp,
    Cpu,
    Random,
    /// The address of the running task.
    Task,
    /// The address of a member of that, or of its user registers. These can be read with no call.
    InTask(i16),
    InRegisters(i16),
    /// The word at this offset of the hook's context.
    Context(i16),
    /// What a uprobe was attached with.
    Cookie,
    /// The number of the probe among those of its site.
    Probe,
    /// The id of the clause at its site.
    Enabling,
    /// The size of all that its actions record.
    RecordedBytes,
    /// On a hook that has [`Program::rounds`]: the number of this one, and what it is for.
    Round,
    Item,
    /// A word of the fault that has fired ERROR.
    Fault(i16),
    Routine(Routine),
}

/// The name of kernel code that scripts share with the collectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Routine(pub &'static str);

impl Routine {
    pub const USER_STACK: Self = Self("script_user_stack");
    pub const USER_DEPTH: Self = Self("script_user_depth");
    pub const USER_CALLER: Self = Self("script_user_caller");
    pub const UNWINDING: [Self; 3] = [Self::USER_STACK, Self::USER_DEPTH, Self::USER_CALLER];
}

/// Numbered as DTrace numbers them.
pub mod fault {
    pub const ADDRESS: i32 = 1;
    pub const OPERATION: i32 = 3;
    pub const DIVISION: i32 = 4;
    pub const SCRATCH: i32 = 5;
    pub const INDEX: i32 = 10;
}

/// What each CPU counts when it finds no room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Record,
    Aggregation,
    Variable,
    Speculation,
    SpeculativeRecord,
}

#[derive(Clone, Debug)]
pub enum Int {
    Constant(i64),
    Reading(Reading),
    Load(Box<Access>, Scalar),
    /// Its value is that which was stored.
    Store(Box<Access>, Scalar, Box<Int>),
    /// Stores a word atomically, and gives the one that was there.
    Swap(Box<Access>, Box<Int>),
    Read {
        address: Box<Int>,
        scalar: Scalar,
        is_user: bool,
    },
    /// To the first half of a variable, at most as many bytes as that half has.
    Copy {
        to: Box<Access>,
        address_and_length: Box<[Int; 2]>,
        is_user: bool,
    },
    /// Within it, what cannot be read is zeros, and no fault.
    Quietly(Box<Int>),
    /// Evaluates the expression until it is 0, at most the given number of times.
    Repeat(u32, Box<Int>),
    /// Ends the clause, with the value to report.
    Fault(i32, Box<Int>),
    /// Ends the clause, with no record.
    Quit,
    Count(Loss),
    /// Removes the variables of the task at this address.
    Forget(Box<Int>),
    Binary {
        operator: Operator,
        is_signed: bool,
        operands: Box<[Int; 2]>,
    },
    Wrap(Scalar, Box<Int>),
    Choose(Box<[Int; 3]>),
    After(Box<Datum>, Box<Int>),
    /// It is a fault if the value, unsigned, is greater than the limit.
    AtMost(Box<Int>, u32),
    AddressOf(Box<Access>),
    /// It is good until the end of the statement.
    AddressOfRun(Box<Run>),
    /// The greatest power of two that is not greater; 0 for 0.
    FloorToPower(Box<Int>),
    /// Compares two runs, and gives a number below, at or above 0.
    Compare(Box<[Run; 2]>),
    Length(Box<Run>),
    /// The first or the last place within `bounds` at which the part is, or is not; else -1.
    Find {
        text_and_part: Box<[Run; 2]>,
        bounds: Box<[Int; 2]>,
        is_last: bool,
        is_match: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Run {
    /// A multiple of 8.
    pub bytes: u32,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Constant(Vec<u8>),
    /// These take exactly so many bytes.
    Load(Box<Access>, u32),
    Store(Box<Access>, u32, Box<Run>),
    /// At most `length` bytes from an address; of a string, with its zero.
    Read {
        address_and_length: Box<[Int; 2]>,
        is_string: bool,
        is_user: bool,
    },
    Choose(Box<Int>, Box<[Run; 2]>),
    After(Box<Datum>, Box<Run>),
    Join(Box<[Run; 2]>),
    Quietly(Box<Run>),
    Case {
        text: Box<Run>,
        is_upper: bool,
    },
    /// The module or the function of the probe that has fired.
    ProbeText(Part),
    KernelStack,
}

#[derive(Clone, Debug)]
pub enum Datum {
    Int(Int),
    Run(Run),
}

/// A part of a variable.
#[derive(Clone, Debug)]
pub struct Access {
    pub variable: usize,
    pub keys: Vec<Datum>,
    pub offset: Int,
    /// Only then does storing 0 remove an element.
    pub is_whole: bool,
}

pub struct Variable {
    pub storage: Storage,
    pub bytes: u32,
}

#[derive(PartialEq)]
pub enum Storage {
    Global,
    /// For one firing of a probe.
    Local,
    /// In one record for each thread, whose only key is the task's address.
    Thread,
    /// With the size of each key. The elements of a brief one make way for newer ones.
    Table {
        keys: Vec<u32>,
        is_brief: bool,
    },
}

/// How a datum is shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DisplayKind {
    Integer(Scalar),
    Float(u8),
    Text,
    /// Addresses; or for a user stack its id. So many frames are shown.
    Stack {
        is_user: bool,
        frames: u32,
    },
    /// Three words: the pid, the address, and the `__image` of the process.
    Symbol {
        is_user: bool,
        part: SymbolPart,
    },
    /// So many bytes.
    Bytes(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SymbolPart {
    Module,
    Function,
    Address,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub look: DisplayKind,
    pub bytes: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    Average,
    Deviation,
    /// With the value that stands for each bucket, in order. A bucket is one more key.
    Buckets(Scale, Vec<i64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Powers,
    /// Its first bucket is for all that is below the second, and its last for all from there on.
    Linear,
    /// The same on both sides of the bucket 0. Its ends are for all that is beyond them.
    Logarithmic,
}

pub struct Aggregation {
    pub name: String,
    pub function: Function,
    /// Each is as large as the largest that any statement has in its position.
    pub keys: Vec<Field>,
    /// The ways in which its statements show the keys. One may have a kernel stack where another
    /// has a user stack, or a function where another has a module. If there are several ways, the
    /// number of the way is a hidden key after the script's own.
    pub key_looks: Vec<Vec<DisplayKind>>,
    /// How many words it has for each key.
    pub words: u32,
    /// If its keys are always these parts of a probe at this site, the probe's number will do.
    pub by_probe: Option<(usize, Vec<Part>)>,
}

#[derive(Debug)]
pub enum Action {
    Trace,
    /// A second field is how many bytes of the first to show.
    TraceMemory,
    /// Each of these has the id of a speculation, and above that the number of its use.
    Speculate,
    Commit,
    Discard,
    /// With the value's bytes; and before them its address, if that was given.
    Print(Outline),
    Printf(Vec<Piece>),
    Printa(Option<Vec<Piece>>, Vec<usize>),
    Normalize(usize),
    Clear(usize),
    Truncate(usize),
    Exit,
    SetOption,
}

pub enum Statement {
    /// What follows begins so far into its source, which a fault reports.
    At(usize),
    Evaluate(Datum),
    If(Int, Vec<Statement>, Vec<Statement>),
    /// For the action with this number in its enabling.
    Record(usize, Vec<Datum>),
    /// The first word is added to. So are the others, but of `min` and `max` the greatest is kept.
    Aggregate {
        aggregation: usize,
        keys: Vec<Datum>,
        /// An index into [`Aggregation::key_looks`].
        key_looks: usize,
        /// The least value of the bucket, if the function has buckets.
        bucket: Option<Int>,
        words: Vec<Int>,
    },
}

/// One clause at one site.
pub struct Enabling {
    pub site: usize,
    /// Its text's number, unless it is the compiler's own.
    pub source: Option<usize>,
    /// The numbers of its probes there.
    pub probes: BTreeSet<u32>,
    /// The `this->` variables that it uses, which each firing begins with as 0.
    pub locals: BTreeSet<usize>,
    pub predicate: Option<Int>,
    pub statements: Vec<Statement>,
    pub actions: Vec<(Action, Vec<Field>)>,
    /// Each firing is a record, with or without actions.
    pub is_recorded: bool,
}

pub struct SiteCode {
    pub site: Site,
    pub condition: Int,
    pub probe: Int,
}

#[derive(Default)]
pub struct Program {
    pub options: Options,
    pub sites: Vec<SiteCode>,
    pub enablings: Vec<Enabling>,
    /// How many of them the script has written. The rest are the compiler's.
    pub own_enablings: usize,
    pub variables: Vec<Variable>,
    pub aggregations: Vec<Aggregation>,
    /// For each source, how many probes it has enabled.
    pub matched: Vec<usize>,
    /// One run of these hooks is many firings, for as long as this gives another item.
    pub rounds: Vec<(Hook, Int)>,
    /// The processes in which a runtime is probed, or whose stacks are likely to be taken.
    pub targets: Targets,
    pub user_frames: u32,
    /// The strings that the script itself has.
    pub literals: HashSet<Vec<u8>>,
    pub warnings: BTreeSet<String>,
    /// It names `$target`, and there is none.
    pub lacks_target: bool,
    pub sources: Vec<Source>,
}

impl Program {
    /// Lists the enablings whose sites are on a hook.
    pub fn enablings_on(&self, hook: Hook) -> impl Iterator<Item = &Enabling> {
        self.enablings.iter().filter(move |enabling| self.sites[enabling.site].site.hook == hook)
    }

    /// Returns the id (`epid`) of each enabling, numbered as Oracle's dtrace does: 1 is its own
    /// handler of ERROR, the script's handlers come next, and the rest go by their probes.
    pub fn enabling_ids(&self) -> Vec<u32> {
        let mut order: Vec<_> =
            self.enablings.iter().map(|enabling| enabling.site).enumerate().collect();
        order.sort_by_key(|(_, site)| (self.sites[*site].site.hook != Hook::Error, *site));
        let mut ids = vec![0; order.len()];
        (2..).zip(order).for_each(|(id, (index, _))| ids[index] = id);
        ids
    }
}

impl Datum {
    /// Returns the size of the datum in bytes, which is 8 for any integer.
    pub fn bytes(&self) -> u32 {
        match self {
            Self::Int(_) => 8,
            Self::Run(run) => run.bytes,
        }
    }
}

impl Access {
    /// Returns an access to all of a variable, or to all of its element at `keys`.
    pub fn whole(variable: usize, keys: Vec<Datum>) -> Self {
        Self { variable, keys, offset: 0.into(), is_whole: true }
    }
}

impl Run {
    /// Creates a run of bytes, with its size rounded up to a multiple of 8.
    pub fn new(bytes: u32, origin: Origin) -> Self {
        Self { bytes: bytes.next_multiple_of(8), origin }
    }

    /// Creates a constant string, with room for its terminating zero.
    pub fn text(text: &[u8]) -> Self {
        Self::new(text.len() as u32 + 1, Origin::Constant(text.into()))
    }
}

/// These constructors fold what is known at compile time.
impl Int {
    /// Returns the value if it is known at compile time.
    pub fn constant(&self) -> Option<i64> {
        if let Self::Constant(value) = self { Some(*value) } else { None }
    }

    /// Returns an expression that reads a `scalar` from kernel memory at the address `self`.
    pub fn read(self, scalar: Scalar) -> Self {
        Self::Read { address: self.into(), scalar, is_user: false }
    }

    /// Returns an expression that evaluates `self` for its side effects, and then gives `value`.
    pub fn then(self, value: Self) -> Self {
        Self::After(Datum::Int(self).into(), value.into())
    }

    /// Returns an expression that truncates `self` to the width of `scalar` and extends it to 64
    /// bits again. A constant is converted at once.
    pub fn wrap(self, scalar: Scalar) -> Self {
        match self {
            Self::Load(_, loaded) | Self::Read { scalar: loaded, .. } | Self::Wrap(loaded, _)
                if loaded == scalar =>
            {
                self
            }
            Self::Constant(value) => Self::Constant(scalar.wrap(value)),
            _ if scalar.bytes == 8 => self,
            _ => Self::Wrap(scalar, self.into()),
        }
    }

    /// Returns the expression `self ? then : otherwise`, or just one side if `self` is constant.
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        match self {
            Self::Constant(0) => otherwise,
            Self::Constant(_) => then,
            _ => Self::Choose([self, then, otherwise].into()),
        }
    }

    /// Returns the expression `self operator right`, with both operands taken as signed.
    pub fn signed(self, operator: Operator, right: impl Into<Self>) -> Self {
        self.binary(operator, true, right.into())
    }

    /// Returns the expression `self operator right`, with both operands taken as unsigned.
    pub fn unsigned(self, operator: Operator, right: impl Into<Self>) -> Self {
        self.binary(operator, false, right.into())
    }

    /// Returns the expression `self operator right`. It folds constants, except for a division by
    /// 0, and may swap the operands of an addition to put a constant on the right.
    pub fn binary(self, operator: Operator, is_signed: bool, right: Self) -> Self {
        if operator == Operator::Add && right.constant() == Some(0) {
            return self;
        }
        // A constant on the right needs no register.
        if operator == Operator::Add
            && self.constant().is_some()
            && right.constant().is_none()
            && !matches!(right, Self::Reading(_))
        {
            return right.binary(operator, is_signed, self);
        }
        let known = self
            .constant()
            .zip(right.constant())
            .and_then(|(left, right)| operator.apply(is_signed, left, right));
        known.map_or_else(
            || Self::Binary { operator, is_signed, operands: [self, right].into() },
            Self::Constant,
        )
    }
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        Self::Constant(value)
    }
}

impl Operator {
    /// Computes the operation on two constants. Returns `None` for a division by 0.
    fn apply(self, is_signed: bool, left: i64, right: i64) -> Option<i64> {
        let [wide_left, wide_right] = [left, right].map(|operand| {
            if is_signed { i128::from(operand) } else { operand.cast_unsigned().into() }
        });
        Some(match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => wide_left.checked_div(wide_right)? as i64,
            Self::Remainder => wide_left.checked_rem(wide_right)? as i64,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left << (right & 63),
            Self::ShiftRight => (wide_left >> (right & 63)) as i64,
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (wide_left < wide_right).into(),
            Self::LessOrEqual => (wide_left <= wide_right).into(),
            Self::Greater => (wide_left > wide_right).into(),
            Self::GreaterOrEqual => (wide_left >= wide_right).into(),
        })
    }
}
