//! The kernel's types as C has them, for D scripts.

use std::sync::OnceLock;

use super::{Btf, KERNEL_BTF, Type, kind};

const SIGNED: u32 = 1 << 24;

/// What a type is, in C's terms. A `None` in place of a type means `void`.
pub enum Shape<'a> {
    Integer {
        bytes: u32,
        is_signed: bool,
    },
    Float {
        bytes: u32,
    },
    Pointer(Option<Type<'a>>),
    Array(Option<Type<'a>>, u32),
    /// A structure or union. Its definition is its type and size, or `None` if it is only declared.
    Record {
        is_union: bool,
        tag: &'a str,
        definition: Option<(Type<'a>, u32)>,
    },
    Function(Vec<Option<Type<'a>>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Structure = kind::STRUCT as isize,
    Union = kind::UNION as isize,
    Typedef = kind::TYPEDEF as isize,
    Function = kind::FUNC as isize,
}

pub struct Function<'a> {
    pub id: u32,
    pub name: &'a str,
    /// `None` stands for `void`, and for `...`.
    pub parameters: Vec<Option<Type<'a>>>,
    pub result: Option<Type<'a>>,
}

/// Returns the running kernel's BTF, which is read once. `None` if it cannot be read or parsed.
pub fn kernel() -> Option<&'static Btf<'static>> {
    static KERNEL: OnceLock<Option<Btf>> = OnceLock::new();
    KERNEL.get_or_init(|| Btf::parse(std::fs::read(KERNEL_BTF).ok()?.leak())).as_ref()
}

impl Type<'_> {
    /// Returns a number that identifies this type, however the type was found.
    pub fn identity(self) -> usize {
        self.0.as_ptr().addr()
    }
}

impl<'a> Btf<'a> {
    /// Finds the first type of this kind and name. Only structures are indexed; for other kinds it
    /// searches all types.
    pub fn find(&self, wanted: Kind, name: &str) -> Option<Type<'a>> {
        if wanted == Kind::Structure {
            return self.structures.get(name.as_bytes()).copied();
        }
        self.types.iter().copied().find(|candidate| {
            candidate.kind() == wanted as u32 && self.is_called(candidate.word(0), name)
        })
    }

    /// Lists the types of a kind whose names begin with `prefix`, each with the rest of its name.
    pub fn with_prefix(&self, wanted: Kind, prefix: &str) -> Vec<(&'a str, Type<'a>)> {
        let all = self.types.iter().filter(|candidate| candidate.kind() == wanted as u32);
        all.filter_map(|found| Some((self.name(*found).strip_prefix(prefix)?, *found))).collect()
    }

    /// Lists the functions whose names are wanted.
    pub fn functions(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Function<'a>> {
        let all = (1..).zip(&self.types).filter(|(_, found)| found.kind() == kind::FUNC);
        let describe = |(id, found): (u32, &Type<'a>)| {
            let name = Some(self.name(*found)).filter(|name| is_wanted(name))?;
            let prototype = self.by_id(found.size_or_target())?;
            let Shape::Function(parameters) = self.shape(prototype)? else { return None };
            Some(Function { id, name, parameters, result: self.by_id(prototype.size_or_target()) })
        };
        all.filter_map(describe).collect()
    }

    /// Returns the value of the named constant, from any enumeration of up to 32 bits.
    pub fn enumerator(&self, name: &str) -> Option<i32> {
        let enumerations = self.types.iter().filter(|candidate| candidate.kind() == kind::ENUM);
        let mut values = enumerations.flat_map(|enumeration| {
            (0..enumeration.items())
                .map(|item| [3, 4].map(|word| enumeration.word(word + 2 * item)))
        });
        values
            .find(|[name_at, _]| self.is_called(*name_at, name))
            .map(|[_, value]| value.cast_signed())
    }

    /// Describes a type as C sees it, looking through typedefs and qualifiers. `None` for `void`.
    pub fn shape(&self, of: Type<'a>) -> Option<Shape<'a>> {
        let bytes = of.size_or_target();
        let target = || self.resolve(of.size_or_target());
        let tag = self.name(of);
        let has_flag = of.has_flag();
        Some(match of.kind() {
            kind::INT => Shape::Integer { bytes, is_signed: of.word(3) & SIGNED != 0 },
            kind::ENUM | kind::ENUM64 => Shape::Integer { bytes, is_signed: bytes >= 4 },
            kind::FLOAT => Shape::Float { bytes },
            kind::POINTER => Shape::Pointer(target()),
            kind::ARRAY => Shape::Array(self.resolve(of.word(3)), of.word(5)),
            kind::STRUCT | kind::UNION => Shape::Record {
                is_union: of.kind() == kind::UNION,
                tag,
                definition: Some((of, bytes)),
            },
            kind::FORWARD => Shape::Record { is_union: has_flag, tag, definition: None },
            kind::FUNC_PROTO => Shape::Function(
                (0..of.items()).map(|item| self.resolve(of.word(4 + 2 * item))).collect(),
            ),
            _ => return self.shape(target()?),
        })
    }

    /// Returns the type's name, which is empty if the type is anonymous.
    pub(super) fn name(&self, of: Type<'a>) -> &'a str {
        str::from_utf8(self.string(of.word(0))).unwrap_or_default()
    }

    fn is_called(&self, offset: u32, name: &str) -> bool {
        let rest =
            self.strings.get(offset as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}
