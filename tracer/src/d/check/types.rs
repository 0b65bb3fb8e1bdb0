//! Types, and their declarations.

use std::collections::HashMap;
use std::rc::Rc;

use super::Checker;
use crate::backend::ebpf::btf;
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Field, Scalar};
use crate::d::syntax::MAX_DEPTH;
use crate::d::syntax::tree::{Base, Declaration, Declarator, Derivation, Expression, TypeName};

const MAX_ARRAY_BYTES: u64 = 1 << 31;
/// The size limit of a structure, and of a script's own variable.
pub const MAX_BYTES: u64 = 1 << 24;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Integer(Scalar),
    /// Of so many bytes. It can only be copied and printed.
    Float(u8),
    Pointer(Rc<Type>),
    /// A count of 0 is one that is not known.
    Array(Rc<Type>, u32),
    Record(usize),
    String,
    /// A stack or a symbol, which can only be shown, or be a key.
    Shown(Field),
    /// The members of the translator with this number are worked out from its value.
    Translated(usize),
}

#[derive(Default)]
pub struct Record {
    pub tag: String,
    pub is_union: bool,
    pub definition: Definition,
    pub bytes: u32,
    pub alignment: u32,
}

#[derive(Default)]
pub enum Definition {
    #[default]
    Missing,
    /// Each member is between its name and the spelling of its type.
    Own(Vec<(String, Member, String)>),
    Kernel(btf::Type<'static>),
}

#[derive(Clone)]
pub struct Member {
    pub of: Type,
    pub bit_offset: u32,
    /// 0 unless it is a bit field.
    pub bits: u32,
}

#[derive(Default)]
pub struct Types {
    pub records: Vec<Record>,
    /// By typedef, or by `struct TAG` and its like.
    pub named: HashMap<String, Type>,
    /// The values of each `enum TAG`.
    pub enumerations: HashMap<String, Vec<(String, i64)>>,
    /// The records that are the kernel's, by its identity of them.
    pub imported: HashMap<usize, usize>,
}

impl Type {
    pub const INT: Self = Self::Integer(Scalar::INT);
    pub const LONG: Self = Self::Integer(Scalar::LONG);
    pub const WORD: Self = Self::Integer(Scalar::WORD);
    pub const CHAR: Self = Self::Integer(Scalar { bytes: 1, is_signed: true });

    /// Returns the width and sign of a type that is held as an integer, or `None` for any other.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Integer(scalar) => Some(*scalar),
            Self::Pointer(_) | Self::Translated(_) => Some(Scalar::WORD),
            _ => None,
        }
    }

    /// Returns whether this is an integer type. A pointer is not one.
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer(_))
    }

    /// Returns the type that a pointer points to or an array holds, or `None` for any other type.
    pub fn element(&self) -> Option<&Self> {
        if let Self::Pointer(element) | Self::Array(element, _) = self {
            Some(element)
        } else {
            None
        }
    }

    /// Returns whether this is a string, or an array of or pointer to one-byte integers.
    pub fn is_text(&self) -> bool {
        *self == Self::String
            || self.element().and_then(Self::scalar).is_some_and(|scalar| scalar.bytes == 1)
    }

    fn depth(&self) -> u32 {
        self.element().map_or(0, |element| 1 + element.depth())
    }

    /// Returns the kind of type in words for an error message, such as "a pointer".
    pub fn name(&self) -> &'static str {
        match self {
            Self::Void => "nothing",
            Self::Integer(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::Pointer(_) => "a pointer",
            Self::Array(..) => "an array",
            Self::Record(_) | Self::Translated(_) => "a structure",
            Self::String => "a string",
            Self::Shown(_) => "a stack or a symbol",
        }
    }
}

/// Spells the type `of` as its declaration has it: `base`, with `derivations` pointers or arrays.
fn spelling(base: &Base, of: &Type, derivations: usize) -> String {
    let tagged = |word: &str, tag: &Option<String>| match tag {
        Some(tag) => format!("{word} {tag}"),
        None => word.into(),
    };
    match (of.element().filter(|_| derivations > 0), base) {
        (Some(inner), _) => derived_spelling(spelling(base, inner, derivations - 1), of),
        (None, Base::Words(words)) => words.join(" "),
        (None, Base::Named(name)) => name.clone(),
        (None, Base::Record { is_union, tag, .. }) => {
            tagged(if *is_union { "union" } else { "struct" }, tag)
        }
        (None, Base::Enumeration { tag, .. }) => tagged("enum", tag),
    }
}

/// Spells an array or a pointer type, given the spelling of its element.
pub fn derived_spelling(inner: String, of: &Type) -> String {
    match of {
        Type::Array(_, count) => btf::array_of(&inner, *count),
        _ => btf::pointer_to(&inner),
    }
}

impl Checker<'_> {
    /// Returns the size of a type in bytes, which for a string includes its zero. It is an error
    /// for `void` and for a structure that is not defined.
    pub(super) fn size_of(&self, span: Span, of: &Type) -> Result<u32> {
        Ok(match of {
            Type::Array(element, count) => self.size_of(span, element)?.saturating_mul(*count),
            Type::Record(index) => match &self.types.records[*index] {
                Record { definition: Definition::Missing, tag, .. } => {
                    return span.refuse(format!(
                        "the structure {tag} is defined neither in the script nor in the kernel"
                    ));
                }
                record => record.bytes,
            },
            Type::String => self.program.options.string_bytes,
            Type::Float(bytes) => (*bytes).into(),
            Type::Shown(field) => field.bytes,
            _ => of
                .scalar()
                .ok_or_else(|| span.mistake(format!("{} has no size", of.name())))?
                .bytes
                .into(),
        })
    }

    fn alignment_of(&self, of: &Type) -> u32 {
        match of {
            Type::Array(element, _) => self.alignment_of(element),
            Type::Record(index) => self.types.records[*index].alignment,
            Type::Float(bytes) => (*bytes).into(),
            _ => of.scalar().map_or(1, |scalar| scalar.bytes.into()),
        }
    }

    /// Resolves a type as it is written, as in a cast. Refuses a bit field or an associative array.
    pub(super) fn type_named(&mut self, TypeName { base, declarator }: &TypeName) -> Result<Type> {
        declarator.span.require(declarator.bits.is_none(), "only a member can be a bit field")?;
        let base = self.base(declarator.span, base)?;
        self.derive(base, declarator.span, &declarator.derivations)
    }

    /// Returns the type that `declarator` derives from `base`, and its keys if it has any.
    pub(super) fn declared<'t>(
        &mut self,
        base: &Type,
        declarator: &'t Declarator,
    ) -> Result<(Type, &'t [TypeName])> {
        declarator.span.require(declarator.bits.is_none(), "only a member can be a bit field")?;
        let (derivations, keys) = match declarator.derivations.split_last() {
            Some((Derivation::Keys(keys), before)) => (before, &keys[..]),
            _ => (&declarator.derivations[..], &[][..]),
        };
        Ok((self.derive(base.clone(), declarator.span, derivations)?, keys))
    }

    fn derive(&mut self, base: Type, span: Span, derivations: &[Derivation]) -> Result<Type> {
        derivations.iter().try_fold(base, |inner, derivation| match derivation {
            _ if inner.depth() >= MAX_DEPTH => span.refuse("this type is nested too deep"),
            Derivation::Pointer => Ok(Type::Pointer(inner.into())),
            // Only a pointer to a function is of any use.
            Derivation::Function => Ok(Type::Void),
            Derivation::Array(None) => {
                self.size_of(span, &inner).map(|_| Type::Array(inner.into(), 0))
            }
            Derivation::Array(Some(count)) => {
                let count = u64::try_from(self.constant(count)?).unwrap_or(0);
                let bytes = count.saturating_mul(self.size_of(span, &inner)?.into());
                span.require(
                    (1..=MAX_ARRAY_BYTES).contains(&bytes),
                    "an array must have at least 1 element, and take at most 2 GiB",
                )?;
                Ok(Type::Array(inner.into(), count as u32))
            }
            Derivation::Keys(_) => span.refuse("only a variable can be an associative array"),
        })
    }

    /// Resolves the base type of a declaration, and defines any structure, union or enumeration
    /// whose body it contains.
    pub(super) fn base(&mut self, span: Span, base: &Base) -> Result<Type> {
        match base {
            Base::Words(words) => of_words(span, words),
            Base::Named(name) => self
                .types
                .named
                .get(name)
                .cloned()
                .or_else(|| self.kernel_typedef(name))
                .ok_or_else(|| span.mistake(format!("{name} is not defined yet"))),
            Base::Record { is_union, tag, members } => {
                self.record(span, *is_union, tag.as_deref(), members.as_deref())
            }
            Base::Enumeration { tag, values: Some(values) } => {
                self.enumeration(span, tag.as_deref(), values)
            }
            Base::Enumeration { .. } => Ok(Type::INT),
        }
    }

    fn enumeration(
        &mut self,
        span: Span,
        tag: Option<&str>,
        values: &[(String, Option<Expression>)],
    ) -> Result<Type> {
        let is_new = tag
            .is_none_or(|tag| self.types.named.insert(format!("enum {tag}"), Type::INT).is_none());
        span.require(
            is_new && !values.is_empty(),
            "this enumeration is empty, or defined already",
        )?;
        let mut next = 0;
        for (name, given) in values {
            let value = given.as_ref().map_or(Ok(next), |expression| self.constant(expression))?;
            span.require(i32::try_from(value).is_ok(), format!("{name} does not fit in an int"))?;
            self.claim(span, name)?;
            self.constants.insert(name.clone(), (value, span.source.is_some()));
            let values =
                tag.map(|tag| self.types.enumerations.entry(format!("enum {tag}")).or_default());
            values.into_iter().for_each(|list| list.push((name.clone(), value)));
            next = value + 1;
        }
        Ok(Type::INT)
    }

    /// Resolves or defines a structure or union. A definition takes the place of the kernel's, or
    /// of the prelude's.
    fn record(
        &mut self,
        span: Span,
        is_union: bool,
        tag: Option<&str>,
        members: Option<&[Declaration]>,
    ) -> Result<Type> {
        let name =
            format!("{} {}", if is_union { "union" } else { "struct" }, tag.unwrap_or_default());
        let known = self.types.named.get(&name).filter(|_| tag.is_some()).cloned();
        let index = match (known, members) {
            (Some(known), None) => return Ok(known),
            (None, None)
                if let Some(found) = self.kernel_record(is_union, tag.unwrap_or_default()) =>
            {
                return Ok(found);
            }
            (Some(Type::Record(index)), _) => index,
            _ => {
                self.types
                    .records
                    .push(Record { tag: tag.unwrap_or_default().into(), ..Record::default() });
                self.types.records.len() - 1
            }
        };
        self.types.named.insert(name, Type::Record(index));
        if let Some(declarations) = members {
            span.require(
                matches!(self.types.records[index].definition, Definition::Missing),
                "this structure is defined already",
            )?;
            span.require(!declarations.is_empty(), "a structure needs a member")?;
            self.types.records[index] = Record {
                tag: tag.unwrap_or_default().into(),
                ..self.lay_out(is_union, declarations)?
            };
        }
        Ok(Type::Record(index))
    }

    /// Lays out the members of a structure or union as the ABIs of x86-64 and arm64 do.
    fn lay_out(&mut self, is_union: bool, declarations: &[Declaration]) -> Result<Record> {
        let mut members = Vec::<(String, Member, String)>::new();
        let mut end = 0u32;
        let mut alignment = 1;
        for Declaration { span, base: written, declarators } in declarations {
            let base = self.base(*span, written)?;
            span.require(!declarators.is_empty(), "a member needs a name")?;
            for Declarator { span, name, derivations, bits } in declarators {
                let of = self.derive(base.clone(), *span, derivations)?;
                let size = 8 * self.size_of(*span, &of)?.min(MAX_BYTES as u32);
                let unit = 8 * self.alignment_of(&of);
                let given = bits.as_ref().map(|width| self.constant(width)).transpose()?;
                let fits =
                    given.is_none_or(|width| of.is_integer() && (1..=size.into()).contains(&width));
                span.require(fits, "a bit field is an integer, with from 1 to all of its bits")?;
                let bits = given.unwrap_or(0) as u32;
                let shares_unit = bits != 0 && end % unit + bits <= unit;
                let bit_offset = if is_union {
                    0
                } else if shares_unit {
                    end
                } else {
                    end.next_multiple_of(unit)
                };
                end = end.max(bit_offset + if bits == 0 { size } else { bits });
                alignment = alignment.max(unit / 8);
                span.require(
                    u64::from(end / 8) < MAX_BYTES,
                    "a structure must be smaller than 16 \
                    MiB",
                )?;
                span.require(
                    members.iter().all(|member| Some(&member.0) != name.as_ref()),
                    "there is a member of this name already",
                )?;
                let spelling = spelling(written, &of, derivations.len());
                members.extend(
                    name.clone().map(|name| (name, Member { of, bit_offset, bits }, spelling)),
                );
            }
        }
        Ok(Record {
            tag: String::new(),
            is_union,
            definition: Definition::Own(members),
            bytes: end.div_ceil(8).next_multiple_of(alignment),
            alignment,
        })
    }
}

fn of_words(span: Span, words: &[String]) -> Result<Type> {
    let is_sign = |word: &&str| word.ends_with("signed");
    let (signs, mut rest): (Vec<_>, Vec<_>) = words.iter().map(String::as_str).partition(is_sign);
    rest.sort_unstable();
    let bytes = match (&rest[..], signs.len()) {
        (["void"], 0) => return Ok(Type::Void),
        (["string"], 0) => return Ok(Type::String),
        (["float"], 0) => return Ok(Type::Float(4)),
        (["double"], 0) => return Ok(Type::Float(8)),
        (["double", "long"], 0) => return Ok(Type::Float(16)),
        (["char"], ..=1) => 1,
        (["short"] | ["int", "short"], ..=1) => 2,
        ([] | ["int"], ..=1) => 4,
        (["long"] | ["long", "long"] | ["int", "long"] | ["int", "long", "long"], ..=1) => 8,
        _ => return span.refuse(format!("`{}` is no type", words.join(" "))),
    };
    Ok(Type::Integer(Scalar { bytes, is_signed: signs != ["unsigned"] }))
}
