//! The names of the kernel's types and of their values.

use super::{Btf, Type, kind};

/// Returns the C spelling of a pointer to the type `name`, such as `char *` or `char **`.
pub fn pointer_to(name: &str) -> String {
    format!("{name}{}*", if name.ends_with('*') { "" } else { " " })
}

/// Returns the C spelling of an array of `count` of the type `name`. If that is an array too, the
/// outermost count comes first.
pub fn array_of(name: &str, count: u32) -> String {
    match name.split_once('[') {
        Some((element, counts)) => format!("{element}[{count}][{counts}"),
        None => format!("{name} [{count}]"),
    }
}

impl<'a> Btf<'a> {
    /// Returns the C spelling of a type, without qualifiers or a function's parameters. `None`
    /// stands for `void`.
    pub fn spelling(&self, of: Option<Type<'a>>) -> String {
        let Some(of) = of else { return "void".into() };
        let target = || self.spelling(self.by_id(of.size_or_target()));
        let tagged = |word| format!("{word} {}", self.name(of)).trim_end().into();
        match of.kind() {
            kind::INT | kind::FLOAT | kind::TYPEDEF => self.name(of).into(),
            kind::POINTER => pointer_to(&target()),
            kind::ARRAY => array_of(&self.spelling(self.by_id(of.word(3))), of.word(5)),
            kind::FORWARD if of.has_flag() => tagged("union"),
            kind::STRUCT | kind::FORWARD => tagged("struct"),
            kind::UNION => tagged("union"),
            kind::ENUM | kind::ENUM64 => tagged("enum"),
            kind::FUNC_PROTO => target() + " ()",
            _ => target(),
        }
    }

    /// Lists the names and values of an enumeration of up to 32 bits. For other types it is empty.
    pub fn enumerators(&self, of: Type<'a>) -> Vec<(String, i64)> {
        let Some(of) = self.underlying(of).filter(|underlying| underlying.kind() == kind::ENUM)
        else {
            return Vec::new();
        };
        let named = |item| {
            let name = String::from_utf8_lossy(self.string(of.word(3 + 2 * item)));
            (name.into(), of.word(4 + 2 * item).cast_signed().into())
        };
        (0..of.items()).map(named).collect()
    }
}

#[test]
fn a_forward_declaration_is_a_union_if_its_flag_is_set() {
    let forward = |flag: u32| [1, flag << 31 | kind::FORWARD << 24, 0];
    let header = [super::MAGIC, 24, 0, 24, 24, 3];
    let words = header.into_iter().chain(forward(0)).chain(forward(1));
    let bytes: Vec<u8> = words.flat_map(u32::to_ne_bytes).chain(*b"\0t\0").collect();
    let btf = Btf::parse(&bytes).unwrap();
    assert_eq!([1, 2].map(|id| btf.spelling(btf.by_id(id))), ["struct t", "union t"]);
}
