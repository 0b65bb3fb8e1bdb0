//! Rust and C++ names as their authors wrote them, without hashes or parameters.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use crate::model::name::printable;

/// A short mangled name can expand without end.
const MAX_BYTES: usize = 4096;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Gives the name of a symbol as printable text, which is the symbol itself unless that is mangled.
pub fn demangle(symbol: &[u8]) -> String {
    let name =
        str::from_utf8(symbol).ok().and_then(|text| rust_name(text).or_else(|| cpp_name(text)));
    printable(name.as_ref().map_or(symbol, |name| name.as_bytes())).into_owned()
}

fn rust_name(symbol: &str) -> Option<String> {
    let mut name = Bounded(String::new());
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

fn cpp_name(symbol: &str) -> Option<String> {
    // On macOS, every symbol has one more underscore.
    let encoding = symbol.strip_prefix("_Z").or_else(|| symbol.strip_prefix("__Z"))?;
    let (prefix, encoding) = split_thunk(encoding).unwrap_or(("", encoding));
    let mut name = Bounded(prefix.into());
    let options = DemangleOptions::new().no_params().no_return_type();
    let function = format!("_Z{encoding}");
    Symbol::new(&function).ok()?.structured_demangle(&mut name, &options).ok()?;
    // What qualifies `this` belongs with the parameters.
    let qualifiers = [" &&", " &", " volatile", " const"];
    let name = qualifiers.iter().fold(&*name.0, |name, end| name.strip_suffix(end).unwrap_or(name));
    Some(name.into())
}

/// Gives the words that gdb and perf have for a thunk, and the encoding of the function that it
/// calls. The offsets between the two are those of the Itanium C++ ABI, section 5.1.4.2.
fn split_thunk(encoding: &str) -> Option<(&'static str, &str)> {
    fn skip_offset(text: &str) -> Option<&str> {
        let numbers = if text.starts_with('v') { 2 } else { 1 };
        text.splitn(numbers + 1, '_').nth(numbers)
    }
    let offsets = encoding.strip_prefix('T')?;
    match offsets.as_bytes().first()? {
        b'h' => Some(("non-virtual thunk to ", skip_offset(offsets)?)),
        b'v' => Some(("virtual thunk to ", skip_offset(offsets)?)),
        b'c' => Some(("covariant return thunk to ", skip_offset(skip_offset(&offsets[1..])?)?)),
        _ => None,
    }
}

/// Demangles the symbol in another tool's text for a frame, and keeps what stands around it, as in
/// ``app`_ZN3job4stepEv+0x1f``, `_ZN3job4stepEv_[k]` or `_ZN3job4stepEv (libjob.so)`.
pub fn demangle_label(label: &str) -> Cow<'_, str> {
    let start = label.find(['`', '!']).map_or(0, |separator| separator + 1);
    let (module, rest) = label.split_at(start);
    let is_of_symbol = |character: char| character.is_alphanumeric() || "_.$".contains(character);
    let mut length = rest.find(|character| !is_of_symbol(character)).unwrap_or(rest.len());
    if rest[..length].ends_with('_') && rest[length..].starts_with('[') {
        length -= 1;
    }
    let (symbol, suffix) = rest.split_at(length);
    if ["_Z", "_R", "__Z", "__R"].iter().any(|prefix| symbol.starts_with(prefix)) {
        return [module, &demangle(symbol.as_bytes()), suffix].concat().into();
    }
    // DTrace's frames keep the hashes that FlameGraph's `stackcollapse.pl` leaves on them.
    if module.is_empty() {
        finish_rust(label).map_or(label.into(), Cow::Owned)
    } else {
        label.into()
    }
}

/// A demangler for C++ leaves the hash on a name of Rust's older scheme, and escapes such as
/// `$LT$`.
fn finish_rust(label: &str) -> Option<String> {
    let (path, rest) = label.rsplit_once("::h")?;
    let (hash, suffix) = rest.split_at_checked(16)?;
    if !hash.bytes().all(|digit| digit.is_ascii_hexdigit())
        || suffix.starts_with(char::is_alphanumeric)
    {
        return None;
    }
    let parts: String = path.split("::").map(|part| format!("{}{part}", part.len())).collect();
    let symbol = format!("_ZN{parts}17h{hash}E");
    let name = demangle(symbol.as_bytes());
    Some([if name == symbol { path } else { &name }, suffix].concat())
}

#[test]
fn a_label_keeps_what_stands_around_its_symbol() {
    for (label, expected) in [
        ("_ZN3job6solver4step17hfedcba9876543210E", "job::solver::step"),
        ("_ZN3job4step17hfedcba9876543210E.llvm.123456", "job::step"),
        ("_RNvCs1234_3app4work_[k]", "app::work_[k]"),
        ("_RNvCs1234_3app4work.llvm.99", "app::work"),
        ("app`_ZN3job4stepEv+0x1f", "app`job::step+0x1f"),
        ("__ZN3job4stepEv_[i]", "job::step_[i]"),
        ("_ZN3job4stepEv.llvm.123456", "job::step"),
        ("_ZN3job4stepEv.cold", "job::step"),
        ("_ZNSt6vectorIiSaIiEE5clearEv@plt", "std::vector<int, std::allocator<int> >::clear@plt"),
        ("_ZN3job4stepEv (libjob.so)", "job::step (libjob.so)"),
        ("job::run::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "job::run::{{closure}}"),
        ("_Reset_[k]", "_Reset_[k]"),
        ("job::handle_all_requests", "job::handle_all_requests"),
    ] {
        assert_eq!(demangle_label(label), expected);
    }
}

#[test]
fn demangles_rust_and_cpp_and_leaves_c() {
    assert_eq!(demangle(b"_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
    assert_eq!(demangle(b"_RNvCs1234_3app4work"), "app::work");
    assert_eq!(demangle(b"_ZN6engine4Pump3runEi"), "engine::Pump::run");
    assert_eq!(demangle(b"_Zoo\x1b"), r"_Zoo\x1b");
    assert_eq!(demangle(b"f"), "f");
}

#[test]
fn thunks_and_qualified_methods_are_named_as_perf_names_them() {
    for (symbol, expected) in [
        ("_ZThn16_N1C1fEv", "non-virtual thunk to C::f"),
        ("_ZTv0_n24_N1DD1Ev", "virtual thunk to D::~D"),
        ("_ZTch0_h16_N1C5cloneEv", "covariant return thunk to C::clone"),
        ("_ZNKR1A1fEv", "A::f"),
        ("_ZNO1A1gEv", "A::g"),
        ("_ZNK1AanERKS_", "A::operator&"),
        ("_ZThn16_", "_ZThn16_"),
    ] {
        assert_eq!(demangle(symbol.as_bytes()), expected);
    }
}
