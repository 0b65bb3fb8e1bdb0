//! Assignments, which declare what they are the first to name.

use super::names::Declared;
use super::types::Type;
use super::values::{Form, Value};
use super::{Checker, wording};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Datum, Int, Operator, Origin, Run};
use crate::d::syntax::tree::{Expression, Kind, Scope};

/// Returns the scope, the name and the keys of a variable or an element, if the target is one.
fn variable_of(target: &Expression) -> Option<(Scope, &str, &[Expression])> {
    let (kind, keys) = match &target.kind {
        Kind::Index(of, keys) => (&of.kind, &keys[..]),
        kind => (kind, &[][..]),
    };
    if let Kind::Name(scope, name) = kind { Some((*scope, name, keys)) } else { None }
}

impl Checker<'_> {
    /// Checks `++` or `--` on `target`, which is declared as a `long` if it is new. `gives_old`
    /// selects the postfix form, whose value is the one before the change.
    pub(super) fn step(
        &mut self,
        span: Span,
        sign: &str,
        target: &Expression,
        gives_old: bool,
    ) -> Result<Value> {
        let [forth, back] = if sign == "++" {
            [Operator::Add, Operator::Subtract]
        } else {
            [Operator::Subtract, Operator::Add]
        };
        self.declare_if_new(target, &Type::LONG)?;
        let one = || Value::int(Type::INT, 1);
        let new = self.assign(span, target, Some(forth), one())?;
        let of = new.of.clone();
        if gives_old {
            self.apply(span, back, [new, one()]).and_then(|old| self.convert(span, old, &of))
        } else {
            Ok(new)
        }
    }

    /// Declares the variable or associative array that `target` names with the type `of`, unless it
    /// is known: a variable takes the type of the first value that is assigned to it. Also notes a
    /// `self->` variable that an `on-cpu` clause assigns.
    pub(super) fn declare_if_new(&mut self, target: &Expression, of: &Type) -> Result<()> {
        let Some((scope, name, keys)) = variable_of(target) else { return Ok(()) };
        if scope == Scope::Thread && self.is_on_cpu() {
            self.hidden.changed_on_cpu.insert(name.into());
        }
        if self.is_known(scope, name) {
            return Ok(());
        }
        let stored = |of: Type| {
            if matches!(of, Type::Array(..)) && of.is_text() { Type::String } else { of }
        };
        let keys = keys.iter().map(|key| self.value(key).map(|value| stored(value.of)));
        let keys = keys.collect::<Result<_>>()?;
        self.declare(target.span, scope, name, Declared::implied(stored(of.clone()), keys))
    }

    /// Cuts what is assigned to a declared `int` to 32 bits, unless it may be a time, a size or a block
    /// number. A register has an `int` without its sign, and only this makes it negative again.
    pub(super) fn narrow_for(
        &self,
        target: &Expression,
        source: &Expression,
        value: Value,
    ) -> Result<Value> {
        let is_declared_int = variable_of(target)
            .is_some_and(|(scope, name, keys)| self.is_declared_int(scope, name, keys.len()));
        let is_register =
            variable_of(source).is_some_and(|(_, name, _)| ["args", "uregs"].contains(&name));
        let may_be_large = || {
            [Type::WORD, Type::INT].contains(&value.of) && !is_register
                || wording::of_expression(source).iter().any(|word| word.ends_with("timestamp"))
        };
        if is_declared_int && value.of.is_integer() && !may_be_large() {
            return self.convert(source.span, value, &Type::INT);
        }
        Ok(value)
    }

    /// Checks `target = value`, or a compound assignment such as `+=` if there is an `operator`.
    /// Declares the target if it is new, and returns the assignment as an expression.
    pub(super) fn assign(
        &mut self,
        span: Span,
        target: &Expression,
        operator: Option<Operator>,
        value: Value,
    ) -> Result<Value> {
        self.declare_if_new(target, &value.of)?;
        let place = self.value(target)?;
        let mut effects = Vec::new();
        span.require(
            !matches!(place.of, Type::Array(..)) || place.of.is_text(),
            "an array cannot be assigned; assign its elements",
        )?;
        let is_read_too = operator.is_some() || matches!(place.form, Form::Bits { .. });
        let place = self.writable(span, place, is_read_too, &mut effects)?;
        let value = if let Some(operator) = operator {
            self.apply(span, operator, [place.clone(), value])?
        } else {
            value
        };
        let of = place.of.clone();
        let value =
            self.convert(span, value, if place.is_int_variable() { &Type::LONG } else { &of })?;
        let place = if place.is_int_variable() { Value { of: Type::LONG, ..place } } else { place };
        let stored = self.store(span, value, place)?;
        self.after(span, effects, Value { of, ..stored })
    }

    /// Returns a place that can be stored to, or refuses it. A place that is both read and written
    /// must be evaluated only once, so the code for that is added to `effects`.
    fn writable(
        &mut self,
        span: Span,
        Value { of, form }: Value,
        is_read_too: bool,
        effects: &mut Vec<Datum>,
    ) -> Result<Value> {
        let mut access = match form {
            Form::Bits { unit, shift, bits, is_signed } => {
                let unit = self.writable(span, *unit, is_read_too, effects)?.into();
                return Ok(Value { of, form: Form::Bits { unit, shift, bits, is_signed } });
            }
            // tracer changes neither a process nor the kernel.
            Form::Pointed(address)
                if address.constant().is_none() && !matches!(address, Int::Reading(_)) =>
            {
                let values =
                    [("address", address), ("bytes", i64::from(self.size_of(span, &of)?).into())];
                let values = values.map(|(name, int)| (name, Value::int(Type::WORD, int)));
                let element = self.built_in(span, "__arena[__in_arena[address, bytes]]", values)?;
                return self.writable(span, Value { of, ..element }, is_read_too, effects);
            }
            Form::Stored(access) => access,
            _ => return span.refuse(
                "this cannot be assigned; only variables can, and the memory of alloca and copyin",
            ),
        };
        if is_read_too {
            for key in &mut access.keys {
                let of = if matches!(key, Datum::Int(_)) { Type::WORD } else { Type::String };
                let kept = self.keep(span, Value { of, form: key.clone().into() }, effects)?;
                *key = self.read(span, kept)?;
            }
            let kept = self.keep(span, Value::int(Type::WORD, access.offset), effects)?;
            access.offset = self.scalar(span, kept)?;
        }
        Ok(Value { of, form: Form::Stored(access) })
    }

    /// Returns an expression that stores `value` in `place`, and gives what was stored. The value
    /// must fit the type of the place.
    pub(super) fn store(&self, span: Span, value: Value, place: Value) -> Result<Value> {
        let of = place.of.clone();
        let datum = self.read(span, value)?;
        let form = match (place.form.clone(), of.scalar(), datum) {
            (Form::Stored(access), Some(scalar), Datum::Int(int)) => {
                Form::Int(Int::Store(access.into(), scalar, int.into()))
            }
            (Form::Stored(access), None, Datum::Run(run)) => Form::Run(Run::new(
                run.bytes,
                Origin::Store(access.into(), self.size_of(span, &of)?, run.into()),
            )),
            (Form::Bits { unit, shift, bits, .. }, _, Datum::Int(int)) => {
                let mask = (u64::MAX >> (64 - bits) << shift).cast_signed();
                let shifted = int.unsigned(Operator::ShiftLeft, i64::from(shift));
                let others = self.scalar(span, Value::clone(&unit))?.unsigned(Operator::And, !mask);
                let all = shifted.unsigned(Operator::And, mask).unsigned(Operator::Or, others);
                let stored = self.store(span, Value::int(unit.of.clone(), all), *unit)?;
                Form::Int(self.scalar(span, stored)?.then(self.scalar(span, place)?))
            }
            _ => return span.refuse("this cannot be stored"),
        };
        Ok(Value { of, form })
    }
}
