//! The `print` action, which needs the names that checking otherwise drops from types.

use super::Checker;
use super::types::{Definition, Member, Type, derived_spelling};
use super::values::Form;
use crate::backend::ebpf::btf::{self, Btf, Shape};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Action, Datum, DisplayKind, Field, Origin, Run};
use crate::d::options::Dialect;
use crate::d::outline::{Content, Outline, Part};
use crate::d::syntax::tree::Expression;

/// More than a `task_struct` has.
const MAX_PRINTED_BYTES: u32 = 14 << 10;

fn of_kernel(btf: &Btf<'static>, of: btf::Type<'static>) -> Outline {
    let (bytes, content) = match btf.shape(of) {
        Some(Shape::Integer { bytes, is_signed }) => {
            (bytes, Content::Integer { is_signed, names: btf.enumerators(of) })
        }
        Some(Shape::Float { bytes }) => (bytes, Content::Float),
        Some(Shape::Array(Some(element), count)) => {
            let element = of_kernel(btf, element);
            (element.bytes * count, Content::Array(element.into()))
        }
        Some(Shape::Record { definition: Some((definition, bytes)), .. }) => {
            let part = |(name, btf::Member { of, bit_offset, bits }): (&str, _)| Part {
                name: name.into(),
                bit_offset,
                bits,
                outline: of_kernel(btf, of),
            };
            (bytes, Content::Record(btf.declared_members(definition).map(part).collect()))
        }
        _ => (8, Content::Pointer),
    };
    Outline { name: btf.spelling(Some(of)), bytes, content }
}

impl Checker<'_> {
    /// Checks the `print` action, and returns it with the data to record, of which the value is cut
    /// to `MAX_PRINTED_BYTES`. It takes the object itself; and in Oracle's dialect a pointer
    /// stands for its object.
    pub(super) fn print(&mut self, given: &Expression) -> Result<(Action, Vec<(Datum, Field)>)> {
        let span = given.span;
        let mut value = self.value(given)?;
        let mut effects = Vec::new();
        let is_oracles = self.program.options.dialect == Dialect::Oracle;
        span.require(
            value.constant().is_none() || !is_oracles,
            "print() needs a value in memory, not a constant; use trace()",
        )?;
        let mut fields = Vec::new();
        if is_oracles && matches!(value.of, Type::Pointer(_)) {
            let pointer = self.keep(span, value, &mut effects)?;
            fields.push(
                self.after(span, effects, pointer.clone())
                    .and_then(|address| self.field(span, address))?,
            );
            value = self.element(span, pointer, 0.into())?;
        }
        let outline = self.outline(span, &value.of, None)?;
        span.require(outline.bytes > 0, "this has no size")?;
        let bytes = outline.bytes.min(MAX_PRINTED_BYTES);
        let datum = match value.form {
            Form::Pointed(_) if bytes < outline.bytes => {
                let address_and_length =
                    [value.address().unwrap_or(0.into()), i64::from(bytes).into()].into();
                let origin = Origin::Read { address_and_length, is_string: false, is_user: false };
                Datum::Run(Run::new(bytes, origin))
            }
            _ => self.datum(span, value)?,
        };
        let field = Field { look: DisplayKind::Bytes(datum.bytes()), bytes: datum.bytes() };
        fields.push((datum, field));
        Ok((Action::Print(outline), fields))
    }

    /// Describes the type `of` for `print`. `name` is its spelling, which only a member's
    /// declaration has kept.
    fn outline(&mut self, span: Span, of: &Type, name: Option<&str>) -> Result<Outline> {
        self.count_work(span)?;
        let bytes = self.size_of(span, of)?;
        let name = name.map_or_else(|| self.name_of(of), String::from);
        let content = match of {
            Type::Integer(scalar) => {
                let names = self.types.enumerations.get(&name).cloned().unwrap_or_default();
                Content::Integer { is_signed: scalar.is_signed, names }
            }
            Type::Pointer(_) => Content::Pointer,
            Type::Float(_) => Content::Float,
            Type::String => Content::Text,
            Type::Array(element, count) => {
                let inner = name.replacen(&format!("[{count}]"), "", 1);
                let inner = Some(inner.trim_end()).filter(|inner| *inner != name);
                Content::Array(self.outline(span, element, inner)?.into())
            }
            &Type::Record(index) => match &self.types.records[index].definition {
                Definition::Kernel(of) if let Some(btf) = btf::kernel() => {
                    of_kernel(btf, *of).content
                }
                Definition::Own(members) => {
                    let members = members.clone();
                    let part = |(name, member, spelling): (String, Member, String)| {
                        let outline = self.outline(span, &member.of, Some(&spelling))?;
                        Ok(Part { name, bit_offset: member.bit_offset, bits: member.bits, outline })
                    };
                    Content::Record(members.into_iter().map(part).collect::<Result<_>>()?)
                }
                _ => Content::Record(Vec::new()),
            },
            _ => {
                return span.refuse(format!(
                    "print cannot show {}; use trace, or take a member",
                    of.name()
                ));
            }
        };
        Ok(Outline { name, bytes, content })
    }

    fn name_of(&self, of: &Type) -> String {
        match of {
            Type::Integer(scalar) => {
                let word = ["char", "short", "int", "long"][scalar.bytes.ilog2() as usize];
                format!("{}{word}", if scalar.is_signed { "" } else { "unsigned " })
            }
            Type::Pointer(inner) | Type::Array(inner, _) => {
                derived_spelling(self.name_of(inner), of)
            }
            Type::Record(index) => {
                let record = &self.types.records[*index];
                format!("{} {}", if record.is_union { "union" } else { "struct" }, record.tag)
                    .trim_end()
                    .into()
            }
            Type::Float(4) => "float".into(),
            Type::Float(_) => "double".into(),
            Type::String => "string".into(),
            _ => "void".into(),
        }
    }
}
