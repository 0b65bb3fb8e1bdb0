//! A frame as `perf script` prints it: `ADDRESS [SYMBOL[+0xOFFSET]] [(FILE)]`.

use bstr::ByteSlice;

use crate::files::text;
use crate::model::demangle::demangle_label;
use crate::model::name::printable;
use crate::model::profile::{Frame, FrameKind};

/// On 64-bit machines, the kernel has the addresses from here up.
const KERNEL_START: u64 = 0xffff_0000_0000_0000;

pub struct FrameText<'a> {
    pub is_in_kernel: bool,
    /// Without the address, which differs from process to process, unless that is all there is.
    pub name: &'a [u8],
    pub has_symbol_or_file: bool,
}

impl<'a> FrameText<'a> {
    /// Reads text that begins with an address.
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (digits, rest) = text::split_once(line, " ").unwrap_or((line, b""));
        let address = text::number(digits, 16)?;
        let rest = rest.trim_ascii_start();
        Some(Self {
            is_in_kernel: address >= KERNEL_START,
            name: if rest.is_empty() { digits } else { rest },
            has_symbol_or_file: !rest.is_empty(),
        })
    }
}

/// Returns whether a line is the `file:line` or `file[address]` that `-F +srcline` puts below a
/// frame.
pub fn is_source_line(line: &[u8]) -> bool {
    let place = line.strip_suffix(b" (inlined)").unwrap_or(line);
    let has_line = place
        .rsplit_once_str(":")
        .is_some_and(|(_, number)| number == b"?" || text::number(number, 10).is_some());
    let has_address = place
        .rsplit_once_str("[")
        .is_some_and(|(file, address)| !file.ends_with(b" ") && address.ends_with(b"]"));
    line.starts_with(b"  ") && (has_line || has_address)
}

/// Splits `SYMBOL (FILE)`. Both may have spaces and parentheses, and either may be missing.
fn split_file(text: &str) -> (&str, &str) {
    let Some(inside) = text.strip_suffix(')') else { return (text, "") };
    let mut depth = 1;
    let matching = inside.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    let matching = matching.filter(|&open| open == 0 || inside[..open].ends_with(' '));
    // The parentheses in a path need not match.
    let before_path = || inside.rfind(" (/").map(|space| space + 1);
    let is_path = |open: &usize| inside[open + 1..].starts_with(['/', '[']);
    match matching.filter(is_path).or_else(before_path).or(matching) {
        Some(open) => {
            (inside[..open].trim_end(), inside[open + 1..].trim_end_matches(" (deleted)"))
        }
        None => (text, ""),
    }
}

fn split_offset(text: &str) -> (&str, u64) {
    let split = text.rsplit_once("+0x");
    split
        .and_then(|(name, offset)| Some((name, u64::from_str_radix(offset, 16).ok()?)))
        .unwrap_or((text, 0))
}

/// Reads the name of a frame. Its file may show that it is the kernel's.
pub fn parse(name: &[u8]) -> Frame {
    let name = printable(name);
    let (symbol, file) = split_file(&name);
    let (function, offset) = split_offset(symbol);
    // `-F +dsoff` adds an offset to the file.
    let module = split_offset(file).0.rsplit('/').next().unwrap_or_default();
    let is_kernel =
        ["[kernel.", "[guest.kernel", "vmlinux"].iter().any(|start| module.starts_with(start))
            || module.ends_with(".ko")
            || module.contains(".ko.");
    let kind = if is_kernel { FrameKind::Kernel } else { FrameKind::Native };
    let function = match function {
        "" | "[unknown]" if !module.is_empty() => {
            format!("[{}]", module.trim_matches(['[', ']'])).into()
        }
        _ => demangle_label(function),
    };
    Frame::named(kind, module, &function, offset)
}

#[test]
fn symbols_and_paths_may_both_have_parentheses() {
    for (text, symbol, file) in [
        ("main (/my dir (x86)/job (v2))", "main", "/my dir (x86)/job (v2)"),
        ("f<void (int)> (/job (deleted))", "f<void (int)>", "/job"),
        ("main (/a (b/job)", "main", "/a (b/job"),
        ("main (/a :)/job)", "main", "/a :)/job"),
        ("JS:f (/a.js:3) (/tmp/perf-1.map)", "JS:f (/a.js:3)", "/tmp/perf-1.map"),
        ("(anonymous namespace)::Op::operator()", "(anonymous namespace)::Op::operator()", ""),
        ("inner (inlined)", "inner", "inlined"),
        ("([vdso])", "", "[vdso]"),
    ] {
        assert_eq!(split_file(text), (symbol, file));
    }
}
