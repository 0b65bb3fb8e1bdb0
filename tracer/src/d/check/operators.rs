//! Expressions, by C's rules for integers and pointers.

use super::Checker;
use super::types::Type;
use super::values::{Form, Value};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Datum, Int, Operator, Origin, Run, Scalar, Storage};
use crate::d::syntax::tree::{Expression, Kind, Literal};

const MAX_WORK: u32 = 4_000_000;

const OPERATORS: [(&str, Operator); 16] = [
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("&", Operator::And),
    ("|", Operator::Or),
    ("^", Operator::Xor),
    ("<<", Operator::ShiftLeft),
    (">>", Operator::ShiftRight),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
];

fn operator(sign: &str) -> Option<Operator> {
    OPERATORS.iter().find(|entry| entry.0 == sign).map(|entry| entry.1)
}

fn promote(scalar: Scalar) -> Scalar {
    if scalar.bytes < 4 { Scalar::INT } else { scalar }
}

/// Returns the type that C's usual arithmetic conversions give to two operands.
fn common(left: &Type, right: &Type) -> Scalar {
    let sides = [left, right].map(|side| promote(side.scalar().unwrap_or(Scalar::WORD)));
    sides.into_iter().max_by_key(|scalar| (scalar.bytes, !scalar.is_signed)).unwrap_or(Scalar::INT)
}

fn literal(Literal { value, is_unsigned, is_long, is_decimal }: Literal) -> Value {
    let fits = |scalar: &Scalar| scalar.wrap(value.cast_signed()).cast_unsigned() == value;
    let narrow = [
        Some(Scalar::INT).filter(|_| !is_unsigned),
        Some(Scalar { bytes: 4, is_signed: false }).filter(|_| is_unsigned || !is_decimal),
    ];
    let fitting = narrow.into_iter().flatten().filter(|_| !is_long).find(fits);
    let scalar = fitting.unwrap_or(Scalar { bytes: 8, is_signed: !is_unsigned });
    Value::int(Type::Integer(scalar), value.cast_signed())
}

/// C leaves a signed overflow undefined, and scripts rely on DTrace's 64 bits: `60 * 1000000000`.
fn result(int: Int, scalar: Scalar) -> Value {
    Value::int(Type::Integer(scalar), if scalar.is_signed { int } else { int.wrap(scalar) })
}

fn is_true(int: Int) -> Int {
    int.signed(Operator::NotEqual, 0)
}

impl Checker<'_> {
    /// Counts one step of checking, and fails at `MAX_WORK` steps, since inlines could multiply the
    /// work without end.
    pub(super) fn count_work(&mut self, span: Span) -> Result<()> {
        self.work += 1;
        span.require(self.work < MAX_WORK, "the script is too large once its inlines are expanded")
    }

    /// Checks any expression, and returns its type and the code that computes it.
    pub(super) fn value(&mut self, Expression { span, kind, .. }: &Expression) -> Result<Value> {
        let span = *span;
        self.count_work(span)?;
        match kind {
            Kind::Integer(integer) => Ok(literal(*integer)),
            Kind::Text(text) => {
                let text = self.cut(text);
                self.program.literals.insert(text.into());
                Ok(Value::string(Run::text(text)))
            }
            Kind::Name(scope, name) => self.named(span, *scope, name, &[]),
            Kind::Aggregation(_) => {
                span.refuse("an aggregation has no value here; assign it, or give it to printa")
            }
            Kind::Prefix(sign @ ("++" | "--"), target) => self.step(span, sign, target, false),
            Kind::Postfix(sign, target) => self.step(span, sign, target, true),
            Kind::Prefix(sign, operand) => self.prefix(span, sign, operand),
            Kind::Binary(sign, operands) => self.binary(span, sign, operands),
            Kind::Choice(parts) => self.choice(span, parts),
            Kind::Call(name, arguments) => self.call(span, name, arguments),
            Kind::Index(of, keys) => self.index(span, of, keys),
            Kind::Member { of, name, is_through_pointer } => {
                self.member(span, of, name, *is_through_pointer)
            }
            Kind::Cast(to, operand) => {
                let to = self.type_named(to)?;
                let value = self.value(operand)?;
                let is_made = matches!(operand.kind, Kind::Translation(..)) && to.is_integer();
                span.require(!is_made, "a translated structure has no address; take a member")?;
                self.cast(span, value, to)
            }
            Kind::Translation(to, operand) => {
                let to = self.type_named(to)?;
                let value = self.value(operand)?;
                self.translate(span, &to, value)
            }
            Kind::SizeOf(of) => self.type_named(of).and_then(|of| self.size(span, &of)),
            Kind::OffsetOf(of, name) => {
                let of = self.type_named(of)?;
                let member = self.member_of(span, &of, name)?;
                span.require(member.bits == 0, "a bit field has no offset in bytes")?;
                Ok(Value::int(Type::WORD, i64::from(member.bit_offset / 8)))
            }
        }
    }

    fn size(&self, span: Span, of: &Type) -> Result<Value> {
        // The size of a string is `strsize`, without its zero.
        let bytes = self.size_of(span, of)? - u32::from(*of == Type::String);
        Ok(Value::int(Type::WORD, i64::from(bytes)))
    }

    fn prefix(&mut self, span: Span, sign: &str, operand: &Expression) -> Result<Value> {
        if let ("stringof", Kind::Call(name, arguments)) = (sign, &operand.kind)
            && name == "copyin"
            && arguments.len() == 2
        {
            // However long the copy would be, only a string's worth of it is needed.
            return self.call(span, "copyinstr", arguments);
        }
        let value = self.value(operand)?;
        match sign {
            "sizeof" if let Kind::Text(text) = &operand.kind => {
                Ok(Value::int(Type::WORD, text.len() as i64 + 1))
            }
            "sizeof" if !matches!(value.form, Form::Bits { .. }) => self.size(span, &value.of),
            "sizeof" => span.refuse("a bit field has no size in bytes"),
            "stringof" if value.of.is_text() => self.text(span, value).map(Value::string),
            "stringof" => self.cast(span, value, Type::String),
            "!" => Ok(Value::int(Type::INT, self.truth(span, value)?.signed(Operator::Equal, 0))),
            "*" => self.element(span, value, 0.into()),
            "&" => {
                let has_address = match &value.form {
                    Form::Stored(access) => {
                        let storage = &self.program.variables[access.variable].storage;
                        !access.is_whole && matches!(storage, Storage::Global | Storage::Local)
                    }
                    form => matches!(form, Form::Pointed(_)),
                };
                span.require(
                    has_address,
                    "this has no address; only an element or a member has one",
                )?;
                let of = Type::Pointer(value.of.clone().into());
                Ok(Value::int(of, value.address().unwrap_or(0.into())))
            }
            _ => {
                let scalar = promote(value.of.scalar().unwrap_or(Scalar::INT));
                let int = self.integer(span, value)?;
                let int = match sign {
                    "-" => Int::from(0).signed(Operator::Subtract, int),
                    "~" => int.signed(Operator::Xor, -1),
                    _ => int,
                };
                Ok(result(int, scalar))
            }
        }
    }

    fn binary(&mut self, span: Span, sign: &str, [left, right]: &[Expression; 2]) -> Result<Value> {
        let logical = |int| Ok(Value::int(Type::INT, int));
        match (sign, operator(sign)) {
            (_, Some(operator)) => {
                let operands = [self.value(left)?, self.value(right)?];
                self.apply(span, operator, operands)
            }
            ("&&", _) => {
                logical(self.condition(left)?.choose(is_true(self.condition(right)?), 0.into()))
            }
            ("||", _) => {
                logical(self.condition(left)?.choose(1.into(), is_true(self.condition(right)?)))
            }
            ("^^", _) => logical(
                is_true(self.condition(left)?)
                    .signed(Operator::Xor, is_true(self.condition(right)?)),
            ),
            (",", _) => {
                let first = self.value(left)?;
                let second = self.value(right)?;
                self.after(span, vec![self.read(left.span, first)?], second)
            }
            _ => {
                let value = self.value(right)?;
                let value = self.narrow_for(left, right, value)?;
                self.assign(span, left, operator(&sign[..sign.len() - 1]), value)
            }
        }
    }

    /// Applies an arithmetic, bitwise or comparison operator by C's rules for integers and
    /// pointers. Strings are compared by their contents.
    pub(super) fn apply(
        &mut self,
        span: Span,
        operator: Operator,
        [left, right]: [Value; 2],
    ) -> Result<Value> {
        use Operator::*;
        let is_comparison =
            matches!(operator, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual);
        if is_comparison && [&left, &right].iter().any(|side| side.of == Type::String) {
            let order = Int::Compare([self.text(span, left)?, self.text(span, right)?].into());
            return Ok(Value::int(Type::INT, order.signed(operator, 0)));
        }
        if !left.of.is_integer() || !right.of.is_integer() {
            return self.apply_to_pointers(span, operator, is_comparison, [left, right]);
        }
        let is_by_zero = matches!(operator, Divide | Remainder) && right.is_null();
        span.require(!is_by_zero, "this divides by zero")?;
        let is_shift = matches!(operator, ShiftLeft | ShiftRight);
        let scalar = common(&left.of, if is_shift { &left.of } else { &right.of });
        let [left, right] = [left, right].map(|side| (side.of == Type::Integer(scalar), side));
        let convert = |(is_same, value)| {
            self.scalar(span, value)
                .map(|int| if is_same || is_shift { int } else { int.wrap(scalar) })
        };
        let int = convert(left)?.binary(operator, scalar.is_signed, convert(right)?);
        Ok(if is_comparison { Value::int(Type::INT, int) } else { result(int, scalar) })
    }

    fn apply_to_pointers(
        &mut self,
        span: Span,
        operator: Operator,
        is_comparison: bool,
        mut operands: [Value; 2],
    ) -> Result<Value> {
        if operator == Operator::Add && operands[0].of.is_integer() {
            operands.reverse();
        }
        let [left, right] = operands;
        let refusal = span.mistake(format!(
            "this operator does not take {} and {}; add a cast",
            left.of.name(),
            right.of.name()
        ));
        let is_pointer = |operand: &Value| {
            operand.of.element().is_some() || matches!(operand.of, Type::Translated(_))
        };
        let is_string = left.of == Type::String;
        let element = if is_string { Some(Type::CHAR) } else { left.of.element().cloned() };
        let stride = element.as_ref().map_or(Ok(1), |element| self.size_of(span, element));
        let are_pointers = [&left, &right].iter().all(|side| is_pointer(side) || side.is_null());
        let is_offset = right.of.is_integer();
        let [left, right] = [self.scalar(span, left)?, self.scalar(span, right)?];
        match (operator, element) {
            _ if is_comparison && are_pointers => {
                Ok(Value::int(Type::INT, left.unsigned(operator, right)))
            }
            (Operator::Add | Operator::Subtract, _) if is_offset && is_string => {
                Ok(Value { of: Type::String, form: Form::Pointed(left.signed(operator, right)) })
            }
            (Operator::Add | Operator::Subtract, Some(element)) if is_offset => Ok(Value::int(
                Type::Pointer(element.into()),
                left.signed(operator, right.signed(Operator::Multiply, i64::from(stride?))),
            )),
            (Operator::Subtract, _) if are_pointers => Ok(Value::int(
                Type::LONG,
                left.signed(operator, right).signed(Operator::Divide, i64::from(stride?)),
            )),
            _ => Err(refusal),
        }
    }

    fn choice(
        &mut self,
        span: Span,
        [condition, then, otherwise]: &[Expression; 3],
    ) -> Result<Value> {
        let condition = self.condition(condition)?;
        // What is built in chooses between things of which only one exists at a site.
        if let Some(known) = condition.constant().filter(|_| span.source.is_none()) {
            return self.value(if known == 0 { otherwise } else { then });
        }
        let sides = [self.value(then)?, self.value(otherwise)?];
        let string = sides.iter().find(|side| side.of == Type::String);
        let of = match string.or(sides.iter().find(|side| !side.of.is_integer())) {
            Some(Value { of: Type::Array(element, _), .. }) => Type::Pointer(element.clone()),
            Some(side) => side.of.clone(),
            None => Type::Integer(common(&sides[0].of, &sides[1].of)),
        };
        let [then, otherwise] =
            sides.map(|side| if side.of == of { Ok(side) } else { self.convert(span, side, &of) });
        let form = match of.scalar() {
            Some(_) => Form::Int(
                condition.choose(self.scalar(span, then?)?, self.scalar(span, otherwise?)?),
            ),
            None => match [self.datum(span, then?)?, self.datum(span, otherwise?)?] {
                [Datum::Run(then), Datum::Run(otherwise)] => Form::Run(Run::new(
                    then.bytes.max(otherwise.bytes),
                    Origin::Choose(condition.into(), [then, otherwise].into()),
                )),
                _ => return span.refuse("the two branches of ?: have incompatible types"),
            },
        };
        Ok(Value { of, form })
    }
}
