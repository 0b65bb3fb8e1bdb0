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
