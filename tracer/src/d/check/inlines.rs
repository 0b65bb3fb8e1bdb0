//! Inlines and translators, which are expanded where they are used.

use std::collections::HashMap;

use super::Checker;
use super::types::Type;
use super::values::{Form, Value};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::Int;
use crate::d::syntax::tree::{Expression, TypeName};

const MAX_EXPANSIONS: usize = 48;

pub struct Inline {
    of: Type,
    parameters: Vec<(String, Type)>,
    value: Expression,
}

pub struct Translator {
    output: Type,
    input: (String, Type),
    members: Vec<(String, Expression)>,
}

impl Inline {
    /// Returns whether the inline takes arguments, as in `name[a, b]`.
    pub fn has_parameters(&self) -> bool {
        !self.parameters.is_empty()
    }
}

/// Returns a placeholder for a parameter, to use while a declaration is checked.
fn unknown(of: &Type) -> Value {
    Value { of: of.clone(), form: Form::Pointed(0.into()) }
}

impl Checker<'_> {
    /// Declares an inline. A script's inline is checked at once, and its name must be free; one of
    /// the prelude's is checked only where it is used.
    pub(super) fn declare_inline(
        &mut self,
        TypeName { base, declarator }: &TypeName,
        value: Expression,
    ) -> Result<()> {
        let span = declarator.span;
        let base = self.base(declarator.span, base)?;
        let name = declarator.name.clone().ok_or(span.mistake("syntax error; expected a name"))?;
        let (of, parameters) = self.declared(&base, declarator)?;
        let parameters =
            parameters.iter().map(|parameter| self.parameter(parameter)).collect::<Result<_>>()?;
        let inline = Inline { of, parameters, value };
        if span.source.is_some() {
            let bindings = inline.parameters.iter().map(|(name, of)| (name.clone(), unknown(of)));
            self.expand(&inline.of, &inline.value, bindings.collect())?;
            self.claim(span, &name)?;
        }
        self.inlines.insert(name, inline.into());
        Ok(())
    }

    fn parameter(&mut self, parameter: &TypeName) -> Result<(String, Type)> {
        Ok((parameter.declarator.name.clone().unwrap_or_default(), self.type_named(parameter)?))
    }

    /// Checks `arguments`, and expands the inline `name` with them. Returns `None` if there is no
    /// such inline.
    pub(super) fn inline(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Expression],
    ) -> Result<Option<Value>> {
        if !self.inlines.contains_key(name) {
            return Ok(None);
        }
        let values = arguments
            .iter()
            .map(|argument| Ok((argument.span, self.value(argument)?)))
            .collect::<Result<_>>()?;
        self.expand_inline(span, name, values).map(Some)
    }

    /// Expands the inline `name`, which must exist. Each argument is converted to its parameter's
    /// type, and evaluated once.
    pub(super) fn expand_inline(
        &mut self,
        span: Span,
        name: &str,
        arguments: Vec<(Span, Value)>,
    ) -> Result<Value> {
        let inline = self.inlines[name].clone();
        let mut bindings = HashMap::new();
        let mut effects = Vec::new();
        let count = inline.parameters.len();
        span.require(arguments.len() == count, format!("{name} takes {count} argument(s)"))?;
        let is_function = name.contains("__");
        for ((span, value), (name, of)) in arguments.into_iter().zip(&inline.parameters) {
            // An address is given as an integer, or as a pointer.
            let value = if *of == Type::WORD && matches!(value.of, Type::Pointer(_)) {
                self.cast(span, value, Type::WORD)?
            } else {
                value
            };
            // One of D's functions would read a `NULL` string, and so fault.
            let is_read = *of == Type::String && value.is_null() && is_function;
            let value = if is_read { Value::string(self.null_string()) } else { value };
            let value = self.convert(span, value, of)?;
            bindings.insert(name.clone(), self.keep(span, value, &mut effects)?);
        }
        let value = self
            .expand(&inline.of, &inline.value, bindings)
            .map_err(|mistake| mistake.at_use(span))?;
        self.after(span, effects, value)
    }

    fn expand(
        &mut self,
        of: &Type,
        expression: &Expression,
        bindings: HashMap<String, Value>,
    ) -> Result<Value> {
        let has_room = self.bindings.len() < MAX_EXPANSIONS;
        expression.span.require(has_room, "inlines and translators are nested too deep")?;
        let value = self.with_bindings(bindings, |checker| checker.value(expression))?;
        match value.of {
            Type::Translated(index)
                if [Some(of), of.element()].contains(&Some(&self.translators[index].output)) =>
            {
                Ok(value)
            }
            _ => self.convert(expression.span, value, of),
        }
    }

    /// Runs `check` with `bindings` as the parameters in scope, hiding those of any outer inline.
    pub(super) fn with_bindings<T>(
        &mut self,
        bindings: HashMap<String, Value>,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.bindings.push(bindings);
        let result = check(self);
        self.bindings.pop();
        result
    }

    /// Declares a translator from `input` to the structure `output`, and refuses a duplicate. The
    /// members of a script's translator are checked at once.
    pub(super) fn declare_translator(
        &mut self,
        output: &TypeName,
        input: &TypeName,
        members: Vec<(String, Expression)>,
    ) -> Result<()> {
        let span = output.declarator.span;
        let output = self.type_named(output)?;
        let input = self.parameter(input)?;
        span.require(matches!(output, Type::Record(_)), "a translator gives a structure")?;
        let mut all = self.translators.iter();
        let is_new = all.all(|known| known.output != output || known.input.1 != input.1);
        span.require(is_new, "this translator is declared already")?;
        for (name, value) in members.iter().filter(|_| span.source.is_some()) {
            let of = self.member_of(value.span, &output, name)?.of;
            self.expand(&of, value, [(input.0.clone(), unknown(&input.1))].into())?;
        }
        self.translators.push(Translator { output, input, members }.into());
        Ok(())
    }

    /// Checks `xlate<output>(value)` with the first translator that fits. The result holds the
    /// input, or its address if it is no integer or pointer, until a member is taken.
    pub(super) fn translate(&mut self, span: Span, output: &Type, value: Value) -> Result<Value> {
        let output = output.element().unwrap_or(output);
        let fits = |translator: &Translator| {
            translator.output == *output
                && self.convert(span, value.clone(), &translator.input.1).is_ok()
        };
        let index = self.translators.iter().position(|translator| fits(translator));
        let index = index.ok_or(span.mistake("there is no translator between these types"))?;
        let input = if value.of.scalar().is_some() {
            self.scalar(span, value)?
        } else {
            value.address().unwrap_or(0.into())
        };
        Ok(Value::int(Type::Translated(index), input))
    }

    /// Returns the member `name` of a translated structure, by expanding the expression that
    /// translator number `index` has for it.
    pub(super) fn translated(
        &mut self,
        span: Span,
        index: usize,
        input: Int,
        name: &str,
    ) -> Result<Value> {
        let translator = self.translators[index].clone();
        let mut effects = Vec::new();
        let (parameter, of) = translator.input.clone();
        // Where one system's probe gives a translation, another's gives the structure itself.
        if let Some(gained) =
            self.gained_member(span, &Value::int(of.clone(), input.clone()), name)?
        {
            return Ok(gained);
        }
        let member = self.member_of(span, &translator.output, name)?;
        let given = translator.members.iter().find(|entry| entry.0 == name);
        let (_, expression) =
            given.ok_or_else(|| span.mistake(format!("the translator does not give {name}")))?;
        let input = self
            .keep(span, Value::int(Type::WORD, input), &mut effects)
            .and_then(|kept| self.scalar(span, kept))?;
        let form = if of.scalar().is_some() { Form::Int(input) } else { Form::Pointed(input) };
        let value = self
            .expand(&member.of, expression, [(parameter, Value { of, form })].into())
            .map_err(|mistake| mistake.at_use(span))?;
        self.after(span, effects, value)
    }
}
