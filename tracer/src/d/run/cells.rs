//! The values in records and keys, with addresses turned into names.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::hosts::Hosts;
use super::processes::{Image, Processes};
use crate::backend::ebpf::library::Library;
use crate::d::ir::{DisplayKind, Field, Scalar, SymbolPart};
use crate::model::name::before_nul;
use crate::model::profile::{Frame, FrameKind};
use crate::symbols::KernelSymbols;

/// The functions through which a tracepoint calls a program. The program itself has no name.
const PROBE_FUNCTIONS: [&str; 5] =
    ["`bpf_prog_", "`bpf_trampoline_", "`bpf_trace_run", "`__bpf_trace_", "`__traceiter_"];
const MAX_PROBE_FRAMES: usize = 6;

/// The bytes of an integer's type. All are equal, so that `printa` joins an `int` key to a `long`.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Width(pub u8);

impl PartialEq for Width {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl PartialOrd for Width {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Width {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl Hash for Width {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    Integer(i128, Width),
    /// The bits of a `double`.
    Float(u64),
    Text(Vec<u8>),
    Symbol(String),
    Stack(Rc<[String]>),
    Bytes(Vec<u8>),
}

impl Cell {
    /// Returns the cell with an integer taken as unsigned, in its type's width. dtrace sorts all
    /// keys that way, and prints those of one or two bytes that way.
    pub fn unsigned(&self) -> Cow<'_, Self> {
        match *self {
            Self::Integer(value, width @ Width(bytes)) => {
                let unsigned = Scalar { bytes, is_signed: false }.wrap(value as i64);
                Cow::Owned(Self::Integer(unsigned.cast_unsigned().into(), width))
            }
            _ => Cow::Borrowed(self),
        }
    }
}

#[derive(Default)]
pub struct Names {
    pub library: Option<Library>,
    user_stacks: HashMap<u64, Rc<[String]>>,
    kernel: Option<KernelSymbols>,
    pub processes: Processes,
    pub hosts: Hosts,
    target: Option<u32>,
}

/// Returns the integer in a cell, or 0 if the cell is missing or of another kind.
pub fn number(cell: Option<&Cell>) -> i64 {
    if let Some(Cell::Integer(value, _)) = cell { *value as i64 } else { 0 }
}

/// Reads the native-endian 64-bit word at a byte offset. Returns 0 if it is out of bounds.
pub fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |chunk| u64::from_ne_bytes(*chunk))
}

impl Names {
    /// Creates a resolver with empty caches. Without `library`, user stacks have no frames.
    pub fn new(library: Option<Library>, target: Option<u32>) -> Self {
        Self { library, target, ..Self::default() }
    }

    /// Names a plain address as one of `$target`, or gives it in hex.
    pub fn name_in_target(&mut self, address: u64) -> String {
        match self.target.and_then(|pid| self.processes.last_image(pid)) {
            Some(image) => self.name(Some(image), address, 0, SymbolPart::Address),
            None => format!("{address:#x}"),
        }
    }

    /// Decodes fields that lie one after another in `bytes`, and names their addresses and stacks.
    pub fn cells(&mut self, fields: &[Field], mut bytes: &[u8]) -> Vec<Cell> {
        let mut next = |length| bytes.split_off(..length as usize).unwrap_or_default();
        fields.iter().map(|field| self.cell(field.look, next(field.bytes))).collect()
    }

    fn cell(&mut self, look: DisplayKind, bytes: &[u8]) -> Cell {
        let first = word(bytes, 0);
        match look {
            DisplayKind::Integer(Scalar { bytes, is_signed }) => Cell::Integer(
                if is_signed { first.cast_signed().into() } else { first.into() },
                Width(bytes),
            ),
            DisplayKind::Float(4) => Cell::Float(f64::from(f32::from_bits(first as u32)).to_bits()),
            DisplayKind::Float(8) => Cell::Float(first),
            DisplayKind::Float(_) => Cell::Bytes(bytes.into()),
            DisplayKind::Text => Cell::Text(before_nul(bytes).into()),
            DisplayKind::Bytes(length) => {
                Cell::Bytes(bytes.iter().copied().take(length as usize).collect())
            }
            DisplayKind::Symbol { is_user, part } => {
                let image = Image { pid: first as u32, layout: word(bytes, 16) };
                Cell::Symbol(self.name(is_user.then_some(image), word(bytes, 8), 0, part))
            }
            DisplayKind::Stack { is_user, frames } => {
                let all = if is_user { self.user_stack(first) } else { self.kernel_stack(bytes) };
                Cell::Stack(all.get(..frames as usize).map_or(all.clone(), Into::into))
            }
        }
    }

    fn user_stack(&mut self, id: u64) -> Rc<[String]> {
        let name = || {
            let frames = self.library.as_mut().and_then(|library| library.frames(id).ok());
            let names = frames.into_iter().flatten().map(Frame::with_offset);
            names.filter(|frame| frame != Frame::TRUNCATED).collect()
        };
        self.user_stacks.entry(id).or_insert_with(name).clone()
    }

    fn kernel_stack(&mut self, bytes: &[u8]) -> Rc<[String]> {
        let words = bytes.as_chunks().0.iter().map(|chunk| u64::from_ne_bytes(*chunk));
        let addresses = words.take_while(|address| *address != 0).enumerate();
        let name = |(depth, at)| self.name(None, at, u64::from(depth > 0), SymbolPart::Address);
        let frames: Vec<_> = addresses.map(name).collect();
        let is_probe =
            |frame: &String| PROBE_FUNCTIONS.iter().any(|function| frame.contains(function));
        let last_of_probe = frames.iter().take(MAX_PROBE_FRAMES).rposition(is_probe);
        frames[last_of_probe.map_or(0, |last| last + 1)..].into()
    }

    /// Names an address in `image`, or in the kernel if that is `None`; an unknown one is given in
    /// hex. A return address may be just past its function, so the lookup is `back` bytes earlier.
    pub fn name(
        &mut self,
        image: Option<Image>,
        address: u64,
        back: u64,
        part: SymbolPart,
    ) -> String {
        let frame = match image {
            None => self
                .kernel
                .get_or_insert_with(KernelSymbols::read_with_variables)
                .find(address - back),
            Some(image) => self.processes.frame(image, address - back),
        };
        match (frame, part) {
            (None, _) => format!("{address:#x}"),
            (Some(frame), SymbolPart::Module) => frame.module.to_string(),
            (Some(Frame { module, function: Some(function), offset, .. }), _)
                if offset + back == 0 || part == SymbolPart::Function =>
            {
                format!("{module}`{function}")
            }
            (Some(frame), _) => {
                Frame { offset: frame.offset + back, kind: FrameKind::Native, ..frame }
                    .with_offset()
            }
        }
    }
}
