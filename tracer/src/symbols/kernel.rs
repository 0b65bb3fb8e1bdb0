//! The names of the kernel's functions.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::sync::OnceLock;

use bstr::ByteSlice;

use super::table::SymbolTable;
use crate::model::name::printable;
use crate::model::profile::{Frame, FrameKind};
use crate::system::proc;

const LIST_PATH: &str = "/proc/kallsyms";
const CORE: &str = "vmlinux";
/// The type letters with which `/proc/kallsyms` marks functions.
const FUNCTIONS: &str = "tTwW";
/// The list has no sizes, so a function ends where the next symbol begins, or after this.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

pub struct KernelSymbols {
    table: SymbolTable,
    /// The kernel shows addresses only to those that it trusts with them.
    pub hidden: bool,
    modules: Vec<u8>,
}

/// Returns the address, the type letter and the name on a line, unless the address is hidden.
fn parse_line(line: &str) -> Option<(u64, &str, &str)> {
    let (address, rest) = line.split_once(' ')?;
    let (kind, name) = rest.split_once(' ')?;
    Some((u64::from_str_radix(address, 16).ok().filter(|address| *address != 0)?, kind, name))
}

impl KernelSymbols {
    /// Tells whether a module has been loaded or unloaded since the names were read.
    pub fn is_outdated(&self) -> bool {
        self.modules != proc::kernel_modules()
    }

    /// Reads the kernel's functions from `/proc/kallsyms`. If it gives no addresses, `hidden` is
    /// set.
    pub fn read() -> Self {
        Self::read_kinds(FUNCTIONS)
    }

    /// Like [`Self::read`], but includes the kernel's variables.
    pub fn read_with_variables() -> Self {
        Self::read_kinds(&format!("{FUNCTIONS}bBdDrR"))
    }

    fn read_kinds(kinds: &str) -> Self {
        match File::open(LIST_PATH) {
            Ok(list) => Self::parse(BufReader::new(list), kinds),
            Err(_) => Self::parse(io::empty(), kinds),
        }
    }

    /// Returns the address of a kernel function, or with `CONFIG_KALLSYMS_ALL` of a variable too.
    pub fn address_of(name: &str) -> Option<u64> {
        static LIST: OnceLock<String> = OnceLock::new();
        let list = LIST.get_or_init(|| fs::read_to_string(LIST_PATH).unwrap_or_default());
        let is_named = |line: &&str| line.split([' ', '\t']).nth(2) == Some(name);
        let line_at = |at| list[list[..at].rfind('\n').map_or(0, |end| end + 1)..].lines().next();
        let start = format!(" {name}");
        let line = list.as_bytes().find_iter(&start).filter_map(line_at).find(is_named)?;
        parse_line(line).map(|(address, ..)| address)
    }

    /// The list has 10 MB, so it is taken line by line.
    fn parse(list: impl BufRead, kinds: &str) -> Self {
        let mut table = SymbolTable::default();
        let mut starts = Vec::new();
        let mut wanted = Vec::new();
        for line in list.lines().map_while(Result::ok) {
            let Some((address, kind, name)) = parse_line(&line) else { continue };
            starts.push(address);
            if kinds.contains(kind) {
                wanted.extend(table.hold(name.as_bytes()).map(|name| (address, name)));
            }
        }
        starts.sort_unstable();
        for (address, name) in wanted.into_iter().rev() {
            let next_start = starts.get(starts.partition_point(|start| *start <= address));
            let furthest = address.saturating_add(MAX_FUNCTION_BYTES);
            let end = next_start.map_or(furthest, |next| furthest.min(*next));
            table.add_held(address..end, name.clone(), name.len() as u32);
        }
        table.sort();
        Self { table, hidden: starts.is_empty(), modules: proc::kernel_modules() }
    }

    /// Returns the start of the function that has this address.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.table.find(address).map(|(_, offset)| address - offset)
    }

    /// Returns the frame for a kernel address, named `[unknown]` if no symbol covers it.
    pub fn frame(&self, address: u64) -> Frame {
        // A raw address would tell the reader of a report where the kernel is.
        self.find(address).unwrap_or_else(|| Frame::named(FrameKind::Kernel, CORE, "[unknown]", 0))
    }

    /// Returns the frame for a kernel address, or `None` if no symbol covers it.
    pub fn find(&self, address: u64) -> Option<Frame> {
        let (entry, offset) = self.table.find(address)?;
        let mut parts = entry.split_str("\t").map(printable);
        let function = parts.next().unwrap_or_default();
        let module = parts.next();
        let module = module.as_deref().map_or(CORE, |name| name.trim_matches(['[', ']']));
        Some(Frame::named(FrameKind::Kernel, module, &function, offset))
    }
}

#[test]
fn names_functions_and_their_modules() {
    let symbols = KernelSymbols::parse(
        "ffffffff81000000 T schedule\nffffffff81000100 D data\nffffffffc0000000 t ext4_sync_file\t[ext4]\n".as_bytes(),
        FUNCTIONS,
    );
    let frame =
        |module, function, offset| Frame::named(FrameKind::Kernel, module, function, offset);
    assert_eq!(symbols.frame(0xffff_ffff_8100_0010), frame("vmlinux", "schedule", 0x10));
    assert_eq!(symbols.frame(0xffff_ffff_8100_0110), frame("vmlinux", "[unknown]", 0));
    assert_eq!(symbols.frame(0xffff_ffff_c000_0001), frame("ext4", "ext4_sync_file", 1));
    assert!(KernelSymbols::parse("0000000000000000 T schedule\n".as_bytes(), FUNCTIONS).hidden);
}

#[test]
fn names_are_outdated_once_a_module_has_gone() {
    let mut symbols = KernelSymbols::parse(io::empty(), FUNCTIONS);
    assert!(!symbols.is_outdated());
    symbols.modules.extend(b"unloaded0xffffffffc0000000");
    assert!(symbols.is_outdated());
}
