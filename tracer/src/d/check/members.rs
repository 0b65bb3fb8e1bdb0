//! The parts of a value: elements and members.

use super::Checker;
use super::types::{Definition, Member, Type};
use super::values::{Form, Value};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Int, Operator, Reading, Scalar};
use crate::d::syntax::tree::{Expression, Kind, Scope};

impl Checker<'_> {
    /// Checks `of[keys]`: a probe's argument, an inline with parameters, or an element of an
    /// associative or ordinary array. An unknown name is declared as an associative array of
    /// `long`.
    pub(super) fn index(
        &mut self,
        span: Span,
        of: &Expression,
        keys: &[Expression],
    ) -> Result<Value> {
        match (&of.kind, keys) {
            (Kind::Name(Scope::Global, name), [number]) if name == "args" => {
                let number = self.constant(number)?;
                self.argument(span, number)?
                    .ok_or_else(|| span.mistake(format!("this probe has no args[{number}]")))
            }
            (Kind::Name(scope, name), _) if self.takes_keys(*scope, name) => {
                self.named(span, *scope, name, keys)
            }
            // An array can be read before the clause that first assigns it.
            (Kind::Name(scope, name), _) if !self.is_known(*scope, name) => {
                self.declare_if_new(
                    &Expression {
                        span,
                        kind: Kind::Index(of.clone().into(), keys.into()),
                        depth: 0,
                    },
                    &Type::LONG,
                )?;
                self.named(span, *scope, name, keys)
            }
            (_, [index]) => {
                let value = self.value(of)?;
                let index = self.integer_of(index)?;
                self.element(span, value, index)
            }
            _ => self
                .value(of)
                .and_then(|_| span.refuse("only an associative array takes several keys")),
        }
    }

    /// Returns the element at `index` of an array, a string or a pointer. If the length is known
    /// and above 1, the index is checked: at compile time if a script gives a constant, and
    /// otherwise at run time.
    pub(super) fn element(&self, span: Span, value: Value, mut index: Int) -> Result<Value> {
        let (element, count) = match &value.of {
            Type::String => (Type::CHAR, self.program.options.string_bytes),
            Type::Array(element, count) => (Type::clone(element), *count),
            Type::Pointer(element) => (Type::clone(element), 0),
            Type::Translated(_) if index.constant() == Some(0) => return Ok(value),
            other => return span.refuse(format!("{} has no elements", other.name())),
        };
        let stride = i64::from(self.size_of(span, &element)?);
        // An array of one at the end of a structure is C's old way to say that it goes on.
        match index.constant() {
            Some(known) if count > 0 && (0..count.into()).contains(&known) => {}
            Some(_)
                if span.source.is_some()
                    && (count > 1 || count == 1 && matches!(value.form, Form::Stored(_))) =>
            {
                return span.refuse(format!("the index must be from 0 to {}", count - 1));
            }
            _ if count > 1 => index = Int::AtMost(index.into(), count - 1),
            _ => {}
        }
        let offset = index.signed(Operator::Multiply, stride);
        match value.of {
            Type::Pointer(_) => Ok(Value {
                of: element,
                form: Form::Pointed(self.scalar(span, value)?.signed(Operator::Add, offset)),
            }),
            _ => value.part(span, element, offset),
        }
    }

    fn find_member(&mut self, record: usize, name: &str) -> Option<Member> {
        match &self.types.records[record].definition {
            Definition::Missing => None,
            Definition::Own(members) => {
                members.iter().find(|member| member.0 == name).map(|member| member.1.clone())
            }
            &Definition::Kernel(of) => self.kernel_member(of, name),
        }
    }

    /// Returns the type and position of the member `name` of the structure or union `of`. It is an
    /// error if there is none.
    pub(super) fn member_of(&mut self, span: Span, of: &Type, name: &str) -> Result<Member> {
        let &Type::Record(index) = of else {
            return span.refuse(format!("{} has no members", of.name()));
        };
        self.size_of(span, of)?;
        let found = self.find_member(index, name);
        let record = &self.types.records[index];
        found.ok_or_else(|| {
            let hint = match &record.definition {
                Definition::Own(members) => format!(
                    "there are {}",
                    members.iter().map(|member| &*member.0).collect::<Vec<_>>().join(", ")
                ),
                _ => {
                    format!(
                        "the members of struct {} on Linux differ from those on other systems",
                        record.tag
                    )
                }
            };
            span.mistake(format!("there is no member {name}, or it is not supported; {hint}"))
        })
    }

    /// Returns a member that the prelude adds to the structure behind `pointer`, because another
    /// system has it. Returns `None` if the prelude adds no such member, or a real one exists.
    pub(super) fn gained_member(
        &mut self,
        span: Span,
        pointer: &Value,
        name: &str,
    ) -> Result<Option<Value>> {
        let Type::Pointer(target) = &pointer.of else { return Ok(None) };
        let Type::Record(record) = **target else { return Ok(None) };
        let inline = format!("{}__{name}", self.types.records[record].tag);
        if !self.inlines.contains_key(&inline) || self.find_member(record, name).is_some() {
            return Ok(None);
        }
        let address =
            Value::int(Type::Pointer(Type::Void.into()), self.scalar(span, pointer.clone())?);
        self.expand_inline(span, &inline, vec![(span, address)]).map(Some)
    }

    /// Checks `of.name` or `of->name`, which may be a bit field or a translated member.
    pub(super) fn member(
        &mut self,
        span: Span,
        of: &Expression,
        name: &str,
        is_through_pointer: bool,
    ) -> Result<Value> {
        let mut value = self.value(of)?;
        if let Type::Translated(index) = value.of {
            return self.translated(span, index, self.scalar(span, value)?, name);
        }
        if let Some(gained) = self.gained_member(span, &value, name)? {
            return Ok(gained);
        }
        // Where the prelude has a pointer, another system may have the structure itself.
        let is_stand_in = matches!(&of.kind, Kind::Name(_, name) if name.contains('`'));
        let is_pointer = matches!(value.of, Type::Pointer(_));
        span.require(
            is_through_pointer == is_pointer || is_stand_in,
            "use -> after a pointer, and . after a structure",
        )?;
        if is_pointer {
            value = self.element(span, value, 0.into())?;
        }
        let Member { of, bit_offset, bits } = self.member_of(span, &value.of, name)?;
        let Some(Scalar { bytes, is_signed }) = of.scalar().filter(|_| bits != 0) else {
            return self.whole_member(span, value, of, bit_offset / 8);
        };
        // In a packed structure, a bit field can cross the storage units of its type.
        let unit = 8 * u32::from(bytes);
        let (bytes, start) = if bit_offset % unit + bits <= unit {
            (bytes, bit_offset / unit * unit)
        } else {
            (8, bit_offset / 8 * 8)
        };
        let unsigned = Type::Integer(Scalar { bytes, is_signed: false });
        let unit = value.part(span, unsigned, i64::from(start / 8).into())?.into();
        Ok(Value { of, form: Form::Bits { unit, shift: bit_offset - start, bits, is_signed } })
    }

    /// The members of the running task are known to the verifier, and read with no call.
    fn whole_member(&self, span: Span, value: Value, of: Type, offset: u32) -> Result<Value> {
        let is_task = matches!(value.of, Type::Record(index) if self.types.records[index].tag == "task_struct"
            && matches!(self.types.records[index].definition, Definition::Kernel(_)));
        let start = match value.form {
            Form::Pointed(Int::Reading(Reading::Task)) if is_task => Some(0),
            Form::Pointed(Int::Reading(Reading::InTask(start))) => Some(start),
            _ => None,
        };
        match start.and_then(|start| i16::try_from(offset).ok()?.checked_add(start)) {
            Some(offset) => {
                Ok(Value { of, form: Form::Pointed(Int::Reading(Reading::InTask(offset))) })
            }
            None => value.part(span, of, i64::from(offset).into()),
        }
    }
}
