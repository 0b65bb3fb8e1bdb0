//! The kernel's types and variables, each taken from it when a script first names it.

use super::Checker;
use super::types::{Definition, Member, Record, Type};
use super::values::{Form, Value};
use crate::backend::ebpf::btf::{self, Kind, Shape};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::Scalar;
use crate::d::syntax::tree::Declaration;
use crate::symbols::KernelSymbols;

/// Returns whether `name` is a typedef in the kernel's BTF. Only names that end in `_t` or begin
/// with `__` count, so that the kernel's thousands take no name from a script.
pub fn is_typedef(name: &str) -> bool {
    (name.ends_with("_t") || name.starts_with("__"))
        && btf::kernel().is_some_and(|btf| btf.find(Kind::Typedef, name).is_some())
}

impl Checker<'_> {
    /// Imports the type that a kernel typedef names. Returns `None` if BTF does not have it.
    pub(super) fn kernel_typedef(&mut self, name: &str) -> Option<Type> {
        self.imported(Kind::Typedef, name)
    }

    /// Imports the kernel's structure or union `tag`. Returns `None` if BTF does not have it.
    pub(super) fn kernel_record(&mut self, is_union: bool, tag: &str) -> Option<Type> {
        self.imported(if is_union { Kind::Union } else { Kind::Structure }, tag)
    }

    fn imported(&mut self, kind: Kind, name: &str) -> Option<Type> {
        Some(self.import(Some(btf::kernel()?.find(kind, name)?)))
    }

    /// Looks up a member of a kernel structure or union, and imports its type. Returns `None` if
    /// there is no such member.
    pub(super) fn kernel_member(&mut self, of: btf::Type<'static>, name: &str) -> Option<Member> {
        let btf::Member { of, bit_offset, bits } = btf::kernel()?.member(of, name)?;
        Some(Member { of: self.import(Some(of)), bit_offset, bits })
    }

    fn import(&mut self, of: Option<btf::Type<'static>>) -> Type {
        match of.and_then(|of| btf::kernel()?.shape(of)) {
            None | Some(Shape::Function(_)) => Type::Void,
            Some(Shape::Integer { bytes: bytes @ ..=8, is_signed }) => {
                Type::Integer(Scalar { bytes: bytes as u8, is_signed })
            }
            Some(Shape::Integer { bytes, .. }) => Type::Array(Type::WORD.into(), bytes / 8),
            Some(Shape::Float { bytes }) => Type::Float(bytes as u8),
            Some(Shape::Pointer(to)) => Type::Pointer(self.import(to).into()),
            Some(Shape::Array(of, count)) => Type::Array(self.import(of).into(), count),
            Some(Shape::Record { is_union, tag, definition: None }) => {
                self.kernel_record(is_union, tag).unwrap_or(Type::Void)
            }
            Some(Shape::Record { is_union, tag, definition: Some((definition, bytes)) }) => {
                let records = &mut self.types.records;
                Type::Record(*self.types.imported.entry(definition.identity()).or_insert_with(
                    || {
                        // BTF does not record alignment, but a size is a multiple of it.
                        let alignment = 1 << bytes.trailing_zeros().min(3);
                        records.push(Record {
                            tag: tag.into(),
                            is_union,
                            definition: Definition::Kernel(definition),
                            bytes,
                            alignment,
                        });
                        records.len() - 1
                    },
                ))
            }
        }
    }

    /// Records the types that an `extern` declaration gives to kernel variables.
    pub(super) fn declare_externs(
        &mut self,
        Declaration { span, base, declarators }: &Declaration,
    ) -> Result<()> {
        let base = self.base(*span, base)?;
        for declarator in declarators {
            let (of, keys) = self.declared(&base, declarator)?;
            span.require(
                keys.is_empty(),
                "only a variable of the script's own can be an associative array",
            )?;
            self.externs.insert(declarator.name.clone().unwrap_or_default(), of);
        }
        Ok(())
    }

    /// Returns the kernel variable `name`, found among the kernel's symbols. One whose type no
    /// `extern` has declared has only its address.
    pub(super) fn kernel_variable(&self, span: Span, name: &str) -> Result<Value> {
        span.require(
            !name.is_empty(),
            "syntax error; a kernel variable's name must follow the backquote",
        )?;
        let missing = || {
            format!(
                "the kernel lists no symbol {name}; reading kernel variables requires root, and a \
                 kernel with CONFIG_KALLSYMS_ALL"
            )
        };
        let address = KernelSymbols::address_of(name).ok_or_else(|| span.mistake(missing()))?;
        Ok(Value {
            of: self.externs.get(name).cloned().unwrap_or(Type::Void),
            form: Form::Pointed(address.cast_signed().into()),
        })
    }
}
