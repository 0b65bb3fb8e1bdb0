//! Aggregations. Each function becomes a few words that the kernel adds to, or keeps the greatest
//! of.

use super::Checker;
use super::types::Type;
use super::values::Value;
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::Operator::{
    Add, And, Divide, GreaterOrEqual, Less, Multiply, ShiftRight, Subtract, Xor,
};
use crate::d::ir::{
    Aggregation, Datum, DisplayKind, Field, Function, Int, Origin, Run, Scale, Statement,
};
use crate::d::providers::Part;
use crate::d::syntax::tree::{Expression, Kind};

const MAX_BUCKETS: i64 = 65_535;

/// Splits `@name` or `@name[keys]` into its name and keys. Returns `None` for anything else.
pub fn name_and_keys(expression: &Expression) -> Option<(&str, &[Expression])> {
    match &expression.kind {
        Kind::Aggregation(name) => Some((name, &[])),
        Kind::Index(of, keys) => name_and_keys(of)
            .filter(|(_, inner)| inner.is_empty())
            .map(|(name, _)| (name, &keys[..])),
        _ => None,
    }
}

/// Returns whether two lists of keys have the same types. As in libdtrace's `dt_node_is_argcompat`,
/// all stacks are of one type, whatever their depth and whether the kernel's or a process's.
pub fn are_alike(first: &[Field], second: &[Field]) -> bool {
    let is_alike = |(a, b): (&Field, &Field)| match (a.look, b.look) {
        (DisplayKind::Integer(_), DisplayKind::Integer(_))
        | (DisplayKind::Stack { .. }, DisplayKind::Stack { .. })
        | (DisplayKind::Symbol { .. }, DisplayKind::Symbol { .. }) => true,
        (a, b) => a == b,
    };
    first.len() == second.len() && first.iter().zip(second).all(is_alike)
}

/// Gives the number of the way in which `fields` show the aggregation's keys, and adds that way if
/// it is new. Integers are always shown as the first statement has them.
fn number_key_looks(aggregation: &mut Aggregation, fields: &[Field]) -> usize {
    let look = |(first, own): (&Field, &Field)| match own.look {
        DisplayKind::Integer(_) => first.look,
        _ => own.look,
    };
    let looks: Vec<_> = aggregation.keys.iter().zip(fields).map(look).collect();
    let all = &mut aggregation.key_looks;
    all.iter().position(|known| *known == looks).unwrap_or_else(|| {
        all.push(looks);
        all.len() - 1
    })
}

fn probe_part(key: &Datum) -> Option<Part> {
    let Datum::Run(Run { origin: Origin::ProbeText(part), .. }) = key else { return None };
    Some(*part)
}

impl Checker<'_> {
    /// Returns the index of the aggregation that `expression` names, ignoring any keys. It is an
    /// error if no earlier statement has assigned that aggregation.
    pub(super) fn whole_aggregation(&mut self, expression: &Expression) -> Result<usize> {
        let (name, _) = name_and_keys(expression)
            .ok_or(expression.span.mistake("expected an aggregation, such as @name"))?;
        let known =
            self.program.aggregations.iter().position(|aggregation| aggregation.name == name);
        known.ok_or_else(|| {
            expression.span.mistake(format!("there is no @{name}; assign it before this"))
        })
    }

    /// Checks `@name[keys] = function(...)`, and appends its code to `checked`. The first use
    /// declares the aggregation, and later ones must agree with it in function and keys.
    pub(super) fn aggregate(
        &mut self,
        target: &Expression,
        call: &Expression,
        checked: &mut Vec<Statement>,
    ) -> Result<()> {
        let (name, keys) = name_and_keys(target).unwrap_or_default();
        let span = call.span;
        let Kind::Call(function, arguments) = &call.kind else {
            return span.refuse("expected an aggregating function, such as count() or sum(x)");
        };
        let fields =
            keys.iter().map(|key| self.value(key).and_then(|value| self.field(key.span, value)));
        let (keys, fields): (Vec<Datum>, Vec<Field>) =
            fields.collect::<Result<Vec<_>>>()?.into_iter().unzip();

        let mut effects = Vec::new();
        let value = arguments
            .first()
            .map_or(Ok(Value::int(Type::LONG, 0)), |argument| self.value(argument))?;
        let refusal = format!("{} cannot be aggregated", value.of.name());
        span.require(value.of.scalar().is_some(), refusal)?;
        let value =
            self.keep(span, value, &mut effects).and_then(|kept| self.scalar(span, kept))?;
        let (function, bucket, words) = self.function(span, function, value, arguments)?;
        let by_probe =
            keys.iter().map(probe_part).collect::<Option<_>>().map(|parts| (self.site, parts));

        let all = &mut self.program.aggregations;
        let aggregation = all.iter().position(|known| known.name == name).unwrap_or(all.len());
        let new = Aggregation {
            name: name.into(),
            function: function.clone(),
            keys: fields.clone(),
            key_looks: Vec::new(),
            words: words.len() as u32,
            by_probe: by_probe.clone(),
        };
        // A script's options choose between statements that give one aggregation different keys.
        if aggregation == all.len() {
            all.push(new);
            self.provisional.extend(self.is_dead.then_some(aggregation));
        } else if self.is_dead {
            return Ok(());
        } else if self.provisional.remove(&aggregation) {
            all[aggregation] = new;
        }
        let known = &mut all[aggregation];
        let refusal = format!(
            "@{name} is used elsewhere with another aggregating function, or \
            other buckets; make them match, or use another name"
        );
        span.require(known.function == function, refusal)?;
        let has_same_keys = are_alike(&known.keys, &fields);
        target.span.require(
            has_same_keys,
            format!(
                "@{name} has other keys elsewhere; use the \
            same number and types of keys, or another name"
            ),
        )?;
        let key_looks = number_key_looks(known, &fields);
        for (key, field) in known.keys.iter_mut().zip(fields) {
            key.bytes = key.bytes.max(field.bytes);
        }
        known.by_probe.take_if(|known_parts| Some(&*known_parts) != by_probe.as_ref());
        checked.extend(effects.into_iter().map(Statement::Evaluate));
        checked.push(Statement::Aggregate { aggregation, keys, key_looks, bucket, words });
        Ok(())
    }

    /// Checks a call of an aggregating function. Returns the function, the least value of the
    /// bucket if it has buckets, and the words to aggregate.
    fn function(
        &mut self,
        span: Span,
        name: &str,
        value: Int,
        arguments: &[Expression],
    ) -> Result<(Function, Option<Int>, Vec<Int>)> {
        let negated = |int: Int| Int::from(0).signed(Subtract, int);
        let is_negative = value.clone().signed(Less, 0);
        let value = || value.clone();
        let counted = |function, words: Vec<Int>| {
            Ok((function, None, [1.into()].into_iter().chain(words).collect()))
        };
        let (function, bucket, weight) = match (name, arguments) {
            ("count", []) => return counted(Function::Count, Vec::new()),
            ("sum", [_]) => return counted(Function::Sum, vec![value()]),
            ("avg", [_]) => return counted(Function::Average, vec![value()]),
            // Unsigned, these are in the order in which the wanted value is the greatest, and 0 is
            // the least.
            ("max", [_]) => return counted(Function::Max, vec![value().signed(Xor, i64::MIN)]),
            ("min", [_]) => return counted(Function::Min, vec![value().signed(Xor, i64::MAX)]),
            ("stddev", [_]) => {
                let digits = square(&is_negative.choose(negated(value()), value()));
                return counted(Function::Deviation, [vec![value()], digits].concat());
            }
            ("quantize", [_, weight @ ..]) => {
                let powers = (0..63).map(|power| 1i64 << power);
                let floor = |int: Int| Int::FloorToPower(int.into());
                let bounds =
                    powers.clone().rev().map(|power| -power).chain([0]).chain(powers).collect();
                let below = value()
                    .signed(Less, -(1 << 62))
                    .choose((-(1i64 << 62)).into(), negated(floor(negated(value()))));
                let bucket = is_negative.choose(below, floor(value()));
                (Function::Buckets(Scale::Powers, bounds), bucket, weight)
            }
            ("lquantize", [_, first, last, rest @ ..]) => {
                let step = rest.first().map_or(Ok(1), |step| self.constant(step))?;
                let (function, bucket) =
                    linear(span, value(), [self.constant(first)?, self.constant(last)?, step])?;
                (function, bucket, rest.get(1..).unwrap_or_default())
            }
            ("llquantize", [_, factor, low, high, steps, weight @ ..]) => {
                let [factor, low, high, steps] =
                    [factor, low, high, steps].map(|number| self.constant(number));
                let (function, bucket) =
                    logarithmic(span, &value(), [factor?, low?, high?, steps?])?;
                (function, bucket, weight)
            }
            _ => {
                return span.refuse(format!(
                    "there is no aggregating function {name} with {} argument(s)",
                    arguments.len()
                ));
            }
        };
        span.require(weight.len() <= 1, format!("{name} has too many arguments"))?;
        let weight = weight.first().map_or(Ok(1.into()), |weight| self.integer_of(weight))?;
        Ok((function, Some(bucket), vec![weight]))
    }
}

/// Returns the square as seven digits of base 2^16, each with room for 2^30 more to be added.
fn square(magnitude: &Int) -> Vec<Int> {
    let digit =
        |place: i64| magnitude.clone().unsigned(ShiftRight, 16 * place).unsigned(And, 0xffff);
    let products = |place: i64| {
        (0..4)
            .filter(move |index| (0..4).contains(&(place - index)))
            .map(move |index| digit(index).unsigned(Multiply, digit(place - index)))
    };
    (0..7)
        .map(|place| products(place).fold(Int::from(0), |sum, product| sum.unsigned(Add, product)))
        .collect()
}

fn linear(span: Span, value: Int, [first, last, step]: [i64; 3]) -> Result<(Function, Int)> {
    let fit = [first, last].iter().all(|bound| i32::try_from(*bound).is_ok());
    span.require(fit && first < last, "the bounds must be in order, and fit in 32 bits")?;
    let is_possible =
        (1..=MAX_BUCKETS).contains(&step) && (1..=MAX_BUCKETS).contains(&((last - first) / step));
    span.require(
        is_possible,
        format!("the step and the number of buckets must each be from 1 to {MAX_BUCKETS}"),
    )?;
    let starts = (0..=(last - first) / step).map(|index| first + index * step);
    let bounds: Vec<_> = [i64::MIN].into_iter().chain(starts).collect();
    let top = bounds[bounds.len() - 1];
    let steps = value.clone().signed(Subtract, first).unsigned(Divide, step);
    let within = steps.signed(Multiply, step).signed(Add, first);
    let from_first = value.clone().signed(GreaterOrEqual, top).choose(top.into(), within);
    let bucket = value.signed(Less, first).choose(i64::MIN.into(), from_first);
    Ok((Function::Buckets(Scale::Linear, bounds), bucket))
}

fn logarithmic(
    span: Span,
    value: &Int,
    [factor, low, high, steps]: [i64; 4],
) -> Result<(Function, Int)> {
    let is_possible =
        [factor, low, high, steps].iter().all(|number| (0..=MAX_BUCKETS).contains(number))
            && factor >= 2
            && low <= high;
    let top = is_possible.then(|| factor.checked_pow(high as u32 + 1)).flatten();
    let top =
        top.ok_or(span.mistake(
            "the factor must be 2 or more, and its magnitudes in order and within 64 bits",
        ))?;
    let first_range = (low as u32 + 1..64)
        .map_while(|exponent| factor.checked_pow(exponent))
        .find(|range| *range >= steps);
    let divides = steps > 0
        && (steps % factor == 0 || factor % steps == 0)
        && first_range.is_some_and(|range| range % steps == 0);
    span.require(
        divides,
        "the steps must be a multiple or a divisor of the factor, and divide each magnitude",
    )?;

    let is_negative = value.clone().signed(Less, 0);
    let signed =
        |int: Int| is_negative.clone().choose(Int::from(0).signed(Subtract, int.clone()), int);
    let size = signed(value.clone());
    let mut bounds = vec![top];
    let mut bucket = Int::from(top);
    for start in (low..=high).rev().map(|magnitude| factor.pow(magnitude as u32)) {
        let step = (start * factor / steps).max(1);
        let indexes = (start / step..start * factor / step).rev();
        bounds.extend(indexes.map(|index| (index * step).max(start)));
        let rounded = size.clone().unsigned(Divide, step).signed(Multiply, step);
        let within = size.clone().unsigned(Less, step).choose(start.into(), rounded);
        bucket = size.clone().unsigned(Less, start * factor).choose(within, bucket);
    }
    let bucket = size.unsigned(Less, bounds[bounds.len() - 1]).choose(0.into(), signed(bucket));
    let bounds =
        bounds.iter().map(|bound| -bound).chain([0]).chain(bounds.iter().rev().copied()).collect();
    Ok((Function::Buckets(Scale::Logarithmic, bounds), bucket))
}
