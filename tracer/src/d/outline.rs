//! A type as `print` shows it: with its name, and those of all its parts.

#[derive(Debug)]
pub struct Outline {
    /// As C spells it.
    pub name: String,
    pub bytes: u32,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    /// With the values that have names.
    Integer {
        is_signed: bool,
        names: Vec<(String, i64)>,
    },
    Pointer,
    Float,
    Text,
    Array(Box<Outline>),
    Record(Vec<Part>),
}

#[derive(Debug)]
pub struct Part {
    /// Empty for a structure or union whose members count as its parent's.
    pub name: String,
    pub bit_offset: u32,
    /// 0 unless it is a bit field.
    pub bits: u32,
    pub outline: Outline,
}
