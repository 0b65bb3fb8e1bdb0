//! Finding the members of structures in the kernel's BTF.
//!
//! The crates for this build an object for each of 150,000 types, which alone would cost more
//! time and memory than the rest of the start-up. This only notes where each type begins.

mod shapes;
mod spelling;

use std::collections::HashMap;

use crate::model::name::before_nul;

pub use self::shapes::{Function, Kind, Shape, kernel};
pub use self::spelling::{array_of, pointer_to};

pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

const MAGIC: u32 = 0xeb9f;

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

pub struct Btf<'a> {
    strings: &'a [u8],
    /// The types in order of id. Ids begin at 1, so each is at its id less one.
    types: Vec<Type<'a>>,
    structures: HashMap<&'a [u8], Type<'a>>,
}

/// A type's three header words, and what follows them.
#[derive(Clone, Copy)]
pub struct Type<'a>(&'a [[u8; 4]]);

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub of: Type<'a>,
    pub bit_offset: u32,
    /// 0 unless it is a bit field.
    pub bits: u32,
}

impl Type<'_> {
    fn word(self, index: usize) -> u32 {
        u32::from_ne_bytes(self.0[index])
    }

    fn kind(self) -> u32 {
        self.word(1) >> 24 & 0x1f
    }

    /// Returns BTF's `kind_flag`, whose meaning depends on the kind.
    fn has_flag(self) -> bool {
        self.word(1) >> 31 != 0
    }

    fn items(self) -> usize {
        (self.word(1) & 0xffff) as usize
    }

    fn size_or_target(self) -> u32 {
        self.word(2)
    }

    fn words(self) -> usize {
        3 + match self.kind() {
            kind::INT | kind::VAR | kind::DECL_TAG => 1,
            kind::ARRAY => 3,
            kind::ENUM | kind::FUNC_PROTO => 2 * self.items(),
            kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => 3 * self.items(),
            _ => 0,
        }
    }
}

impl<'a> Btf<'a> {
    /// Indexes raw BTF in this machine's byte order. Returns `None` if it is malformed.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Type(bytes.as_chunks().0.get(..6)?);
        if header.word(0) & 0xffff != MAGIC {
            return None;
        }
        let section = |at| {
            let body = bytes.get(header.word(1) as usize..)?;
            body.get(header.word(at) as usize..)?.get(..header.word(at + 1) as usize)
        };
        let mut btf = Self { strings: section(4)?, types: Vec::new(), structures: HashMap::new() };
        let mut words = section(2)?.as_chunks().0;
        while words.len() >= 3 {
            let (this, rest) = words.split_at_checked(Type(words).words())?;
            let this = Type(this);
            if this.kind() == kind::STRUCT {
                // A driver may reuse a name; the core kernel's types come first.
                let name = btf.string(this.word(0));
                btf.structures.entry(name).or_insert(this);
            }
            btf.types.push(this);
            words = rest;
        }
        Some(btf)
    }

    /// Returns the byte offset of `structure.member.member…`, or the size of a bare `structure`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        self.bit_offset(path).map(|bits| bits / 8)
    }

    /// Like [`Self::offset`], but in bits, which also locates a bit field.
    pub fn bit_offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let mut current = *self.structures.get(names.next()?.as_bytes())?;
        if !path.contains('.') {
            return Some(current.size_or_target() * 8);
        }
        let mut offset = 0;
        for name in names {
            let member = self.member(current, name)?;
            offset += member.bit_offset;
            current = member.of;
        }
        Some(offset)
    }

    /// Tells whether the BTF describes a function of this name, by searching all types.
    pub fn has_function(&self, name: &str) -> bool {
        self.find(Kind::Function, name).is_some()
    }

    /// Finds a member by name, with its type stripped of typedefs and qualifiers. It looks inside
    /// anonymous structures and unions too, as C does.
    pub fn member(&self, parent: Type<'a>, name: &str) -> Option<Member<'a>> {
        self.declared_members(parent).find_map(|(found, member)| match found {
            "" => self
                .member(self.underlying(member.of)?, name)
                .map(|inner| Member { bit_offset: member.bit_offset + inner.bit_offset, ..inner }),
            _ if found == name => Some(Member { of: self.underlying(member.of)?, ..member }),
            _ => None,
        })
    }

    /// Lists the members of a structure or union, with their names and their types as declared.
    pub fn declared_members(&self, of: Type<'a>) -> impl Iterator<Item = (&'a str, Member<'a>)> {
        let count = if matches!(of.kind(), kind::STRUCT | kind::UNION) { of.items() } else { 0 };
        (1..=count).filter_map(move |item| {
            let [name_at, id, bits] = [0, 1, 2].map(|word| of.word(3 * item + word));
            let member =
                Member { of: self.by_id(id)?, bit_offset: bits & 0xff_ffff, bits: bits >> 24 };
            Some((str::from_utf8(self.string(name_at)).ok()?, member))
        })
    }

    fn by_id(&self, id: u32) -> Option<Type<'a>> {
        self.types.get(id.checked_sub(1)? as usize).copied()
    }

    fn resolve(&self, id: u32) -> Option<Type<'a>> {
        self.underlying(self.by_id(id)?)
    }

    fn underlying(&self, found: Type<'a>) -> Option<Type<'a>> {
        match found.kind() {
            kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => {
                self.resolve(found.size_or_target())
            }
            _ => Some(found),
        }
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        before_nul(self.strings.get(offset as usize..).unwrap_or_default())
    }
}
