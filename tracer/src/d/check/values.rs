//! Values with their types, and the conversions between them.

use super::Checker;
use super::types::{MAX_BYTES, Type};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{
    Access, Datum, DisplayKind, Field, Int, Operator, Origin, Reading, Run, Scalar,
};
use crate::d::syntax::tree::Expression;
use crate::model::name::before_nul;

#[derive(Clone, Debug)]
pub struct Value {
    pub of: Type,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Int(Int),
    Run(Run),
    /// These two have not been read yet, so they can be assigned, or give a member.
    Stored(Access),
    Pointed(Int),
    /// A bit field within an unsigned integer.
    Bits {
        unit: Box<Value>,
        shift: u32,
        bits: u32,
        is_signed: bool,
    },
}

impl Value {
    /// Creates a value of the type `of` that is held as an integer. `int` is not converted.
    pub fn int(of: Type, int: impl Into<Int>) -> Self {
        Self { of, form: Form::Int(int.into()) }
    }

    /// Creates a value of the type `string` from the run that holds its bytes.
    pub fn string(run: Run) -> Self {
        Self { of: Type::String, form: Form::Run(run) }
    }

    /// Returns the value as an integer, if it is one that is known at compile time.
    pub fn constant(&self) -> Option<i64> {
        if let Form::Int(int) = &self.form { int.constant() } else { None }
    }

    /// Returns whether this is the constant 0, as `NULL` is.
    pub fn is_null(&self) -> bool {
        self.constant() == Some(0)
    }

    /// Returns whether this is a variable or an associative array's element of the type `int`. Those
    /// hold 64 bits, as on illumos, where scripts keep times and block numbers in them.
    pub fn is_int_variable(&self) -> bool {
        self.of == Type::INT && matches!(&self.form, Form::Stored(access) if access.is_whole)
    }

    /// Returns the part of this value that begins `offset` bytes in, as a value of the type `of`.
    pub fn part(self, span: Span, of: Type, offset: Int) -> Result<Self> {
        let form = match self.form {
            Form::Stored(access) => Form::Stored(Access {
                offset: access.offset.signed(Operator::Add, offset),
                is_whole: false,
                ..access
            }),
            _ => {
                let address = self.address().ok_or(span.mistake(
                    "this value has no members or \
                    elements to access",
                ))?;
                Form::Pointed(address.signed(Operator::Add, offset))
            }
        };
        Ok(Self { of, form })
    }

    /// Returns the value's address, or `None` for a computed integer or a bit field.
    pub fn address(self) -> Option<Int> {
        match self.form {
            Form::Stored(access) => Some(Int::AddressOf(access.into())),
            // What is read through it need no longer be that member.
            Form::Pointed(Int::Reading(Reading::InTask(offset))) => Some(
                Int::from(i64::from(offset)).signed(Operator::Add, Int::Reading(Reading::Task)),
            ),
            Form::Pointed(address) => Some(address),
            Form::Run(run) => Some(Int::AddressOfRun(run.into())),
            Form::Int(_) | Form::Bits { .. } => None,
        }
    }
}

impl Checker<'_> {
    /// Reads a value as an integer or a pointer. An array or a string stands for its address, and
    /// any other type is an error.
    pub(super) fn scalar(&self, span: Span, value: Value) -> Result<Int> {
        let name = value.of.name();
        let refusal =
            || span.mistake(format!("expected an integer or a pointer, and this is {name}"));
        let Some(scalar) = value.of.scalar() else {
            let is_array = matches!(value.of, Type::Array(..) | Type::String);
            return value.address().filter(|_| is_array).ok_or_else(refusal);
        };
        let scalar = if value.is_int_variable() { Scalar::WORD } else { scalar };
        match value.form {
            Form::Int(int) => Ok(int),
            Form::Stored(access) => Ok(Int::Load(access.into(), scalar)),
            Form::Pointed(address) => Ok(address.read(scalar)),
            Form::Bits { unit, shift, bits, is_signed } => {
                let at_top = self
                    .scalar(span, *unit)?
                    .unsigned(Operator::ShiftLeft, i64::from(64 - shift - bits));
                Ok(at_top.binary(Operator::ShiftRight, is_signed, i64::from(64 - bits).into()))
            }
            Form::Run(_) => Err(refusal()),
        }
    }

    /// Reads a value that must be of an integer type. Unlike `scalar`, it refuses a pointer.
    pub(super) fn integer(&self, span: Span, value: Value) -> Result<Int> {
        let refusal = format!("expected an integer, and this is {}", value.of.name());
        span.require(value.of.is_integer(), refusal)?;
        self.scalar(span, value)
    }

    /// Checks an expression that must be of an integer type, and returns the code for it.
    pub(super) fn integer_of(&mut self, expression: &Expression) -> Result<Int> {
        let value = self.value(expression)?;
        self.integer(expression.span, value)
    }

    /// Evaluates an integer expression at compile time. It is an error if it is not constant.
    pub(super) fn constant(&mut self, expression: &Expression) -> Result<i64> {
        self.integer_of(expression)?
            .constant()
            .ok_or(expression.span.mistake("expected a constant integer"))
    }

    /// Returns an integer that is nonzero when `value` is true. A string that was never set is
    /// empty, and so an empty string is false.
    pub(super) fn truth(&self, span: Span, value: Value) -> Result<Int> {
        match value.of {
            Type::String => Ok(Int::Compare([self.text(span, value)?, Run::text(b"")].into())),
            Type::Array(..) if span.source.is_some() => {
                span.refuse("an array is always true; test one of its elements")
            }
            _ => self.scalar(span, value),
        }
    }

    /// Returns code that reads a string from user or kernel memory. With its zero, it has at most
    /// `length` bytes, and no more than the `strsize` option allows.
    pub(super) fn read_string(&self, address: Int, length: Int, is_user: bool) -> Run {
        let most = i64::from(self.program.options.string_bytes);
        let bytes = length.constant().map_or(most, |known| known.clamp(1, most));
        let length = if length.constant().is_some() { bytes.into() } else { length };
        let address_and_length = [address, length].into();
        Run::new(bytes as u32, Origin::Read { address_and_length, is_string: true, is_user })
    }

    /// Converts a string, an array of or pointer to characters, or `NULL` to the bytes of a string.
    /// `NULL` gives the empty string.
    pub(super) fn text(&self, span: Span, value: Value) -> Result<Run> {
        let most = self.program.options.string_bytes;
        match (&value.of, value.form.clone()) {
            _ if value.is_null() => Ok(Run::text(b"")),
            (Type::String, Form::Run(run)) => Ok(run),
            (Type::String, Form::Stored(access)) if access.is_whole => {
                Ok(Run::new(most, Origin::Load(access.into(), most)))
            }
            (of, _) if of.is_text() => {
                let length = if let Type::Array(_, count @ 1..) = of { count + 1 } else { most };
                Ok(self.read_string(self.scalar(span, value)?, i64::from(length).into(), false))
            }
            (of, _) => span.refuse(format!(
                "expected a string, and this is {}; stringof or copyinstr makes one of an address",
                of.name()
            )),
        }
    }

    /// Checks an expression that a function takes as a string. Unlike in `text`, `NULL` faults at
    /// run time.
    pub(super) fn text_of(&mut self, expression: &Expression) -> Result<Run> {
        let value = self.value(expression)?;
        // A function would read through `NULL`, and so fault.
        if value.is_null() { Ok(self.null_string()) } else { self.text(expression.span, value) }
    }

    /// Returns a string that is read from address 0, and so faults at run time.
    pub(super) fn null_string(&self) -> Run {
        self.read_string(0.into(), 1.into(), false)
    }

    /// Returns as much of `text` as a string can hold: up to its first zero, and within `strsize`.
    pub(super) fn cut<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let length = before_nul(text).len();
        &text[..length.min(self.program.options.string_bytes as usize - 1)]
    }

    /// Reads the whole of a value, as an integer or a run of bytes. Refuses `void`, a translated
    /// structure, and anything larger than `MAX_BYTES`.
    pub(super) fn datum(&self, span: Span, value: Value) -> Result<Datum> {
        match (&value.of, value.form.clone()) {
            (Type::Void, Form::Pointed(_)) => {
                span.refuse("this has no type; if it is a kernel variable, declare it with extern")
            }
            (Type::Void, _) => span.refuse("this has no value"),
            (Type::Translated(_), _) => {
                span.refuse("a translated structure can only give its members")
            }
            (Type::String, _) => self.text(span, value).map(Datum::Run),
            (of, _) if of.scalar().is_some() => self.scalar(span, value).map(Datum::Int),
            (_, Form::Run(run)) => Ok(Datum::Run(run)),
            (of, form) => {
                let bytes = self.size_of(span, of)?;
                let fits = u64::from(bytes) <= MAX_BYTES;
                span.require(
                    fits,
                    "this is too large to copy; use one of its members or elements",
                )?;
                let origin = match form {
                    Form::Stored(access) => Origin::Load(access.into(), bytes),
                    _ => {
                        let address = value.address().ok_or(span.mistake("this has no value"))?;
                        let address_and_length = [address, i64::from(bytes).into()].into();
                        Origin::Read { address_and_length, is_string: false, is_user: false }
                    }
                };
                Ok(Datum::Run(Run::new(bytes, origin)))
            }
        }
    }

    /// Reads a value for a record or an aggregation's key, and returns it with how it is shown.
    pub(super) fn field(&self, span: Span, value: Value) -> Result<(Datum, Field)> {
        let (look, datum) = match &value.of {
            Type::Shown(field) => (field.look, self.datum(span, value)?),
            Type::Float(bytes) => (DisplayKind::Float(*bytes), self.datum(span, value)?),
            Type::Translated(_) => {
                return span.refuse("a translated structure can only give its members");
            }
            of @ (Type::String | Type::Array(..)) if of.is_text() => {
                (DisplayKind::Text, Datum::Run(self.text(span, value)?))
            }
            of => match of.scalar() {
                Some(scalar) => (
                    DisplayKind::Integer(scalar),
                    Datum::Int(self.scalar(span, value)?.wrap(scalar)),
                ),
                None => (DisplayKind::Bytes(self.size_of(span, of)?), self.datum(span, value)?),
            },
        };
        let bytes = datum.bytes();
        Ok((datum, Field { look, bytes }))
    }

    /// Converts a value to the type `to` implicitly, as an assignment does, or refuses it.
    pub(super) fn convert(&self, span: Span, value: Value, to: &Type) -> Result<Value> {
        let is_pointer =
            |of: &Type| matches!(of, Type::Pointer(_) | Type::Array(..) | Type::Translated(_));
        let is_compatible = |to: &Type| {
            let from =
                if value.of == Type::String { Some(&Type::CHAR) } else { value.of.element() };
            let is_alike = |from: &Type| {
                from == to
                    || *from == Type::Void
                    || from.scalar().zip(to.scalar()).is_some_and(|(a, b)| a.bytes == b.bytes)
            };
            value.is_null() || from.is_some_and(|from| *to == Type::Void || is_alike(from))
        };
        let form = match to {
            Type::Integer(scalar) if value.of.is_integer() => {
                Form::Int(self.scalar(span, value)?.wrap(*scalar))
            }
            Type::Pointer(element) if is_compatible(element) => {
                Form::Int(self.scalar(span, value)?)
            }
            Type::String if value.of.is_text() || value.is_null() => {
                Form::Run(self.text(span, value)?)
            }
            Type::Array(..) if to.is_text() && value.of == Type::String => {
                Form::Run(self.text(span, value)?)
            }
            Type::Record(_) | Type::Shown(_) if value.is_null() => {
                Form::Run(Run::new(self.size_of(span, to)?, Origin::Constant(Vec::new())))
            }
            Type::Array(element, length)
                if matches!(value.of, Type::Array(_, other) if other == *length)
                    && is_compatible(element) =>
            {
                value.form
            }
            _ if value.of == *to => value.form,
            _ => {
                let hint =
                    if is_pointer(to) || is_pointer(&value.of) { "; add a cast" } else { "" };
                return span.refuse(format!(
                    "{} cannot be converted to {} of this type{hint}",
                    value.of.name(),
                    to.name()
                ));
            }
        };
        Ok(Value { of: to.clone(), form })
    }

    /// Converts a value as an explicit cast does. Beyond what `convert` allows, it converts between
    /// integers and pointers, reads a string at a kernel address, and casts to `void`.
    pub(super) fn cast(&self, span: Span, value: Value, to: Type) -> Result<Value> {
        match (to.scalar(), &to) {
            (Some(scalar), _) => Ok(Value::int(to, self.scalar(span, value)?.wrap(scalar))),
            (_, Type::String) if value.of != Type::String => Ok(Value::string(self.read_string(
                self.scalar(span, value)?,
                i64::MAX.into(),
                false,
            ))),
            (_, Type::Void) => Ok(Value { of: to, ..value }),
            _ => self.convert(span, value, &to),
        }
    }

    /// Reads the whole of a value like [`Self::datum`], but a translated structure gives the
    /// integer that its members are computed from.
    pub(super) fn read(&self, span: Span, value: Value) -> Result<Datum> {
        if value.of.scalar().is_some() {
            self.scalar(span, value).map(Datum::Int)
        } else {
            self.datum(span, value)
        }
    }

    /// Returns a value that evaluates `effects`, in order, and then `value`.
    pub(super) fn after(&self, span: Span, effects: Vec<Datum>, value: Value) -> Result<Value> {
        let of = value.of.clone();
        let last = self.read(span, value)?;
        let whole = effects.into_iter().rev().fold(last, |later, effect| match later {
            Datum::Int(int) => Datum::Int(Int::After(effect.into(), int.into())),
            Datum::Run(run) => {
                Datum::Run(Run::new(run.bytes, Origin::After(effect.into(), run.into())))
            }
        });
        Ok(Value { of, form: whole.into() })
    }
}

impl From<Datum> for Form {
    fn from(datum: Datum) -> Self {
        match datum {
            Datum::Int(int) => Self::Int(int),
            Datum::Run(run) => Self::Run(run),
        }
    }
}
