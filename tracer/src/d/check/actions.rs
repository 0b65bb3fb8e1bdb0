//! Statements, and the actions among them, which tracer carries out when their record comes.

use super::Checker;
use super::types::Type;
use super::values::{Form, Value};
use crate::d::diagnostic::{Result, Span};
use crate::d::format::{self, Conversion, Number, Piece};
use crate::d::ir::{Action, Datum, DisplayKind, Field, Origin, Run, Scalar, Statement};
use crate::d::syntax::tree::{Expression, Kind};

/// Returns whether `name` is an action or an aggregating function, whose call has no value.
pub fn is_statement(name: &str) -> bool {
    let actions = "trace tracemem print printf printa normalize denormalize clear trunc exit setopt speculate commit discard \
                   count sum min max avg stddev quantize lquantize llquantize";
    actions.split(' ').any(|action| action == name)
}

/// Returns whether the expression can stand only as a statement.
fn is_action(expression: &Expression) -> bool {
    match &expression.kind {
        Kind::Call(name, _) => {
            is_statement(name) || ["stack", "ustack", "jstack"].contains(&&**name)
        }
        Kind::Binary("=", parts) => super::aggregations::name_and_keys(&parts[0]).is_some(),
        Kind::Binary(",", parts) => parts.iter().any(is_action),
        Kind::Choice(parts) => parts[1..].iter().any(is_action),
        _ => false,
    }
}

fn accepts(conversion: &Conversion, look: DisplayKind) -> bool {
    match conversion.letter {
        b's' if conversion.is_wide() && matches!(look, DisplayKind::Bytes(_)) => true,
        b's' | b'S' | b'I' => look == DisplayKind::Text,
        b'e' | b'E' | b'f' | b'g' | b'G' => matches!(look, DisplayKind::Float(4 | 8)),
        b'k' => matches!(look, DisplayKind::Stack { .. }),
        b'a' | b'A' => matches!(look, DisplayKind::Symbol { .. } | DisplayKind::Integer(_)),
        _ => matches!(look, DisplayKind::Integer(_)),
    }
}

fn conversions(pieces: &[Piece]) -> impl Iterator<Item = &Conversion> {
    pieces.iter().filter_map(|piece| {
        if let Piece::Conversion(conversion) = piece { Some(conversion) } else { None }
    })
}

/// Returns how many of a conversion's width and precision are `*`.
fn stars(conversion: &Conversion) -> usize {
    usize::from(conversion.width == Some(Number::Taken))
        + usize::from(conversion.precision == Some(Number::Taken))
}

fn format_of(expression: &Expression) -> Result<Vec<Piece>> {
    let Kind::Text(text) = &expression.kind else {
        return expression.span.refuse("expected a format, in quotes");
    };
    expression.span.require(!text.is_empty(), "the format is empty")?;
    format::parse(text).map_err(|error| expression.span.mistake(error))
}

impl Checker<'_> {
    /// Checks an expression that stands as a statement, and appends its code to `checked`. Any
    /// action in it is added to those of the current clause.
    pub(super) fn statement(
        &mut self,
        expression: &Expression,
        checked: &mut Vec<Statement>,
    ) -> Result<()> {
        let span = expression.span;
        let (action, fields) = match &expression.kind {
            Kind::Binary(",", parts) => {
                return parts.iter().try_for_each(|part| self.statement(part, checked));
            }
            Kind::Binary("=", parts) if is_action(expression) => {
                span.require(
                    !self.has_action(|action| matches!(action, Action::Speculate | Action::Commit)),
                    "an aggregation cannot be speculative; give it a clause of its own",
                )?;
                return self.aggregate(&parts[0], &parts[1], checked);
            }
            // D had no `if` at first, so scripts write this.
            Kind::Choice(parts) if is_action(expression) => {
                let condition = self.condition(&parts[0])?;
                let mut sides = [Vec::new(), Vec::new()];
                let outer = self.is_dead;
                for (side, statements) in sides.iter_mut().enumerate() {
                    let taken = condition.constant().map(|known| usize::from(known == 0));
                    self.is_dead = outer || taken.is_some_and(|taken| taken != side);
                    self.statement(&parts[1 + side], statements)?;
                }
                let [then, otherwise] = sides;
                self.is_dead = outer;
                checked.push(Statement::If(condition, then, otherwise));
                return Ok(());
            }
            Kind::Call(name, arguments) if is_statement(name) => {
                self.action(span, name, arguments)?
            }
            _ => match self.value(expression)? {
                value @ Value { of: Type::Shown(_), .. }
                    if matches!(expression.kind, Kind::Call(..)) =>
                {
                    (Action::Trace, vec![self.field(span, value)?])
                }
                Value { of: Type::Void, .. } => return span.refuse("this does nothing"),
                Value { of: Type::Translated(_), .. }
                    if !matches!(expression.kind, Kind::Binary("=", _)) =>
                {
                    return span.refuse("this does nothing");
                }
                value => {
                    return self
                        .read(span, value)
                        .map(|datum| checked.push(Statement::Evaluate(datum)));
                }
            },
        };
        span.require(self.may_follow(&action), "speculate() must be the first action of its clause and cannot be followed by exit(), and a clause with commit() cannot record data; use separate clauses")?;
        let (data, fields) = fields.into_iter().unzip();
        checked.push(Statement::Record(self.effects.actions.len(), data));
        self.effects.actions.push((action, fields));
        Ok(())
    }

    fn has_action(&self, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.effects.actions.iter().any(|(action, _)| is_wanted(action))
    }

    fn may_follow(&self, action: &Action) -> bool {
        match action {
            Action::Speculate => self.effects.actions.is_empty(),
            Action::Commit => {
                !self.has_action(|earlier| !matches!(earlier, Action::Commit | Action::Discard))
            }
            Action::Discard => true,
            Action::Exit => {
                !self.has_action(|earlier| matches!(earlier, Action::Commit | Action::Speculate))
            }
            _ => !self.has_action(|earlier| matches!(earlier, Action::Commit)),
        }
    }

    fn speculation(&mut self, inline: &str, id: &Expression) -> Result<Vec<(Datum, Field)>> {
        let given = self.integer_of(id)?;
        let active =
            self.expand_inline(id.span, inline, vec![(id.span, Value::int(Type::LONG, given))])?;
        Ok(vec![self.field(id.span, active)?])
    }

    fn memory(&mut self, address: &Expression, length: &Expression) -> Result<(Datum, Field)> {
        let span = address.span;
        let value = self.value(address)?;
        let bytes = self.constant(length)?;
        let fits = (1..1 << 15).contains(&bytes);
        length.span.require(fits, "tracemem shows from 1 to 32767 bytes")?;
        let address_and_length = [self.scalar(span, value)?, bytes.into()].into();
        let origin = Origin::Read { address_and_length, is_string: false, is_user: false };
        let of = Type::Array(Type::Array(Type::CHAR.into(), 1).into(), bytes as u32);
        self.field(span, Value { of, form: Form::Run(Run::new(bytes as u32, origin)) })
    }

    fn action(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Expression],
    ) -> Result<(Action, Vec<(Datum, Field)>)> {
        let number = |checker: &mut Self, given: Option<&Expression>, default: i64| {
            let int = given.map_or(Ok(default.into()), |argument| checker.integer_of(argument))?;
            checker.field(span, Value::int(Type::LONG, int)).map(|field| vec![field])
        };
        Ok(match (name, arguments) {
            ("trace", [value]) => {
                let traced = self.value(value)?;
                (Action::Trace, vec![self.field(value.span, traced)?])
            }
            ("tracemem", [address, length] | [address, length, _]) => {
                (Action::TraceMemory, [vec![self.memory(address, length)?], number(self, arguments.get(2), -1)?].concat())
            }
            ("speculate", [id]) => (Action::Speculate, self.speculation("__speculate", id)?),
            ("commit", [id]) => (Action::Commit, self.speculation("__conclude", id)?),
            ("discard", [id]) => (Action::Discard, self.speculation("__conclude", id)?),
            ("print", [value]) => self.print(value)?,
            ("printf", [format, arguments @ ..]) => self.printf(format, arguments)?,
            ("printa", [first, rest @ ..]) => match first.kind {
                Kind::Text(_) => (self.printa(span, Some(format_of(first)?), rest)?, Vec::new()),
                _ => (self.printa(span, None, arguments)?, Vec::new()),
            },
            ("normalize", [of, factor]) => (Action::Normalize(self.whole_aggregation(of)?), number(self, Some(factor), 1)?),
            ("denormalize", [of]) => (Action::Normalize(self.whole_aggregation(of)?), number(self, None, 1)?),
            ("clear", [of]) => (Action::Clear(self.whole_aggregation(of)?), Vec::new()),
            ("trunc", [of] | [of, _]) => (Action::Truncate(self.whole_aggregation(of)?), number(self, arguments.get(1), 0)?),
            ("exit", [status]) => (Action::Exit, number(self, Some(status), 0)?),
            ("setopt", [_] | [_, _]) => {
                let texts = arguments.iter().map(|argument| {
                    self.text_of(argument).and_then(|text| self.field(span, Value::string(text)))
                });
                (Action::SetOption, texts.collect::<Result<_>>()?)
            }
            _ => return span.refuse(format!("{name}() cannot be used here with {} argument(s); an aggregating function goes after `@name =`", arguments.len())),
        })
    }

    fn printf(
        &mut self,
        format: &Expression,
        arguments: &[Expression],
    ) -> Result<(Action, Vec<(Datum, Field)>)> {
        let pieces = format_of(format)?;
        let mut arguments = arguments.iter();
        let mut fields = Vec::new();
        let star = Conversion { letter: b'd', ..Conversion::default() };
        for conversion in conversions(&pieces) {
            format.span.require(!conversion.has(b'@'), "%@ is only for printa")?;
            for conversion in std::iter::repeat_n(&star, stars(conversion)).chain([conversion]) {
                let letter = char::from(conversion.letter);
                let argument = arguments.next().ok_or_else(|| {
                    format.span.mistake(format!("the format's %{letter} has no argument"))
                })?;
                let mut value = self.value(argument)?;
                if "sSI".contains(letter) && value.of.is_text() {
                    value = Value::string(self.text(argument.span, value)?);
                }
                if conversion.bytes == Some(8) && value.is_int_variable() {
                    value = self.convert(argument.span, value, &Type::LONG)?;
                }
                let kind = value.of.name();
                let field = self.field(argument.span, value)?;
                let is_shown = accepts(conversion, field.1.look);
                argument.span.require(is_shown, format!("%{letter} cannot show {kind}"))?;
                fields.push(field);
            }
        }
        arguments.next().map_or(Ok((Action::Printf(pieces), fields)), |extra| {
            extra.span.refuse(
                "the format has no conversion for this argument; add one, or remove the argument",
            )
        })
    }

    fn printa(
        &mut self,
        span: Span,
        pieces: Option<Vec<Piece>>,
        arguments: &[Expression],
    ) -> Result<Action> {
        let all = arguments.iter().map(|argument| self.whole_aggregation(argument));
        let all = all.collect::<Result<Vec<_>>>()?;
        let keys = |index: &usize| &self.program.aggregations[*index].keys;
        let first = keys(all.first().ok_or(span.mistake("printa needs an aggregation"))?);
        let are_alike = all.iter().all(|other| super::aggregations::are_alike(keys(other), first));
        span.require(
            are_alike,
            "these aggregations have different keys; print them one at a time",
        )?;
        // A script's options choose between formats for different keys, so one that never runs need not fit.
        let mut keys = first.iter();
        for conversion in pieces.iter().flat_map(|pieces| conversions(pieces)) {
            let has_widths = (0..stars(conversion)).all(|_| {
                keys.next().is_some_and(|key| matches!(key.look, DisplayKind::Integer(_)))
            });
            let look = if conversion.has(b'@') {
                Some(DisplayKind::Integer(Scalar::LONG))
            } else {
                keys.next().map(|key| key.look)
            };
            let letter = char::from(conversion.letter);
            span.require(
                self.is_dead || has_widths && look.is_some_and(|look| accepts(conversion, look)),
                format!("%{letter} has no key that it can show; write %@d for the value"),
            )?;
        }
        Ok(Action::Printa(pieces, all))
    }
}
