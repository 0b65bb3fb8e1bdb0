//! The names, files and lines of methods.

use bstr::ByteSlice;
use foldhash::HashMap;
use tracer_ebpf::runtimes::java::{Method, MethodFields};

use super::field;
use super::stream::Encoding;
use super::structs::Structs;
use crate::model::name::{cut, printable};
use crate::model::profile::{Frame, FrameKind, Source};
use crate::runtimes::java::LANGUAGE;
use crate::system::memory::Memory;

const MAX_SYMBOL_BYTES: usize = 512;
/// All methods are forgotten when they take about this much, and read again as they are needed.
const MAX_KEPT_BYTES: usize = 32 << 20;
const HAS_LINES: u16 = 1;
/// In a table of lines, this is followed by two steps that do not fit in one byte.
const LONG_STEPS: u8 = 0xff;

pub struct Methods {
    fields: MethodFields,
    encoding: Encoding,
    flags: u32,
    name_index: u32,
    file_index: u32,
    first_constant: u32,
    symbol_length: u32,
    symbol_text: u32,
    /// By address and identity.
    kept: HashMap<(u64, u64), Described>,
    kept_bytes: usize,
}

struct Described {
    frame: Frame,
    /// The index of the first bytecode of each statement, and its line.
    lines: Vec<(u16, u16)>,
}

impl Methods {
    /// Looks up the fields that it will read.
    pub fn new(
        structs: &Structs,
        fields: MethodFields,
        encoding: Encoding,
    ) -> Result<Self, String> {
        let flags = structs.offset("ConstMethod::_flags");
        Ok(Self {
            fields,
            encoding,
            flags: flags.or(structs.offset("ConstMethod::_flags._flags"))?,
            name_index: structs.offset("ConstMethod::_name_index")?,
            file_index: structs.offset("ConstantPool::_source_file_name_index")?,
            first_constant: structs.size("ConstantPool")?,
            symbol_length: structs.offset("Symbol::_length")?,
            symbol_text: structs.offset("Symbol::_body")?,
            kept: HashMap::default(),
            kept_bytes: 0,
        })
    }

    /// Returns the frame of the method at an address, if it has the identity that is expected.
    pub fn frame(
        &mut self,
        memory: &dyn Memory,
        address: u64,
        identity: Option<u64>,
        bytecode: Option<u32>,
    ) -> Option<Frame> {
        // One that was read before can be named even after it, or its process, is gone.
        let key = match identity.filter(|identity| self.kept.contains_key(&(address, *identity))) {
            Some(identity) => (address, identity),
            None => self.keep(memory, address, identity)?,
        };
        let Described { frame, lines } = self.kept.get(&key)?;
        let begun = lines.iter().filter(|(start, _)| Some(u32::from(*start)) <= bytecode);
        let current_line = begun.max_by_key(|(start, _)| start).map(|(_, line)| u32::from(*line));
        Some(Frame { current_line, ..frame.clone() })
    }

    /// Returns the text of the symbol that has this index in a constant pool.
    pub fn constant(&self, memory: &dyn Memory, pool: u64, index: u16) -> Option<Vec<u8>> {
        self.symbol(memory, field(memory, pool, self.first_constant + 8 * u32::from(index))?)
    }

    /// Reads a method unless it is kept already, and returns its key.
    fn keep(
        &mut self,
        memory: &dyn Memory,
        address: u64,
        identity: Option<u64>,
    ) -> Option<(u64, u64)> {
        let fields = self.fields;
        let read = || fields.read(address, &memory);
        let method = read().filter(|method| identity.is_none_or(|was| method.has_identity(was)))?;
        let key = (address, method.identity);
        if !self.kept.contains_key(&key) {
            let described = self.describe(memory, &method)?;
            // Its class may have been unloaded meanwhile.
            read().filter(|again| again.identity == method.identity)?;
            if self.kept_bytes > MAX_KEPT_BYTES {
                self.kept.clear();
                self.kept_bytes = 0;
            }
            let text = described.frame.label().len();
            self.kept_bytes += size_of::<Described>() + size_of_val(&*described.lines) + text;
            self.kept.insert(key, described);
        }
        Some(key)
    }

    fn describe(&self, memory: &dyn Memory, method: &Method) -> Option<Described> {
        let Method { const_method, constant_pool, .. } = *method;
        let class = self.symbol(memory, method.class_name)?;
        // A hidden class's name ends in its address, which would differ in each run.
        let class =
            class.rsplit_once_str("+0x").map_or(&*class, |(name, _)| name).replace("/", ".");
        let name =
            self.constant(memory, constant_pool, field(memory, const_method, self.name_index)?)?;
        let name = format!("{}.{}", printable(&class), printable(&name));
        let lines = self.lines(memory, method)?;
        let file_index = field(memory, constant_pool, self.file_index)?;
        let source = match lines.iter().map(|(_, line)| *line).min() {
            Some(line) if file_index != 0 => {
                let file = self.constant(memory, constant_pool, file_index)?;
                Some(Source { file: printable(&file).into(), line: line.into() })
            }
            _ => None,
        };
        let frame = Frame { source, ..Frame::named(FrameKind::Runtime(LANGUAGE), "", &name, 0) };
        Some(Described { frame, lines })
    }

    /// Reads the table that follows the bytecodes. It has the steps from each entry to the next.
    fn lines(&self, memory: &dyn Memory, method: &Method) -> Option<Vec<(u16, u16)>> {
        let mut lines = Vec::new();
        if field::<u16>(memory, method.const_method, self.flags)? & HAS_LINES == 0 {
            return Some(lines);
        }
        let table = method.bytecodes.start.checked_add(method.bytecodes.bytes)?;
        let mut stream = self.encoding.stream(memory, table);
        while lines.len() <= u16::MAX.into() {
            let (bytecodes, line_step) = match stream.byte()? {
                0 => return Some(lines),
                LONG_STEPS => (stream.signed()? as u16, stream.signed()? as u16),
                both => (u16::from(both >> 3), u16::from(both & 7)),
            };
            let (start, line) = lines.last().copied().unwrap_or_default();
            lines.push((start.wrapping_add(bytecodes), line.wrapping_add(line_step)));
        }
        None
    }

    fn symbol(&self, memory: &dyn Memory, symbol: u64) -> Option<Vec<u8>> {
        let length = usize::from(field::<u16>(memory, symbol, self.symbol_length)?);
        let text = symbol.checked_add(self.symbol_text.into())?;
        Some(cut(&memory.bytes(text, length.min(MAX_SYMBOL_BYTES + 1))?, MAX_SYMBOL_BYTES).into())
    }
}
