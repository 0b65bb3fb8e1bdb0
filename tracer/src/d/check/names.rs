//! Variables: their declarations, and their uses.

use super::Checker;
use super::types::{MAX_BYTES, Type};
use super::values::{Form, Value};
use crate::backend::ebpf::btf;
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Access, Datum, Int, Origin, Reading, Run, Scalar, Storage, Variable};
use crate::d::syntax::tree::{Base, Declaration, Expression, Scope};

/// The variables that the compiler provides itself, beside `arg0` to `arg9`.
const BUILT_IN_VARIABLES: &str =
    "timestamp cpu errno id epid args probeprov probemod probefunc probename";

fn is_built_in_variable(name: &str) -> bool {
    BUILT_IN_VARIABLES.split(' ').any(|known| known == name) || argument_number(name).is_some()
}

/// Returns the digit of a name from `arg0` to `arg9`, or `None` for any other name.
pub fn argument_number(name: &str) -> Option<i64> {
    name.strip_prefix("arg").filter(|digit| digit.len() == 1)?.parse().ok()
}

#[derive(Clone)]
pub struct Declared {
    of: Type,
    keys: Vec<Type>,
    is_static: bool,
    /// Only an assignment has declared it.
    is_implied: bool,
    /// It is given room when it is first used.
    variable: Option<usize>,
}

impl Checker<'_> {
    /// Refuses a global name that is in use. Scripts declare for themselves the constants that
    /// their own system lacks, so one of the prelude's gives way.
    pub(super) fn claim(&mut self, span: Span, name: &str) -> Result<()> {
        if span.source.is_some() && self.constants.get(name).is_some_and(|(_, is_own)| !is_own) {
            self.constants.remove(name);
        }
        let is_taken =
            self.is_read_only(name) || self.variables.contains_key(&(Scope::Global, name.into()));
        span.require(!is_taken, format!("{name} is declared already; choose another name"))
    }

    fn is_read_only(&self, name: &str) -> bool {
        self.constants.contains_key(name)
            || self.inlines.contains_key(name)
            || is_built_in_variable(name)
            || name.contains('`')
    }

    /// Declares the names of a typedef. A name may be declared again only as the same type.
    pub(super) fn declare_types(
        &mut self,
        Declaration { span, base, declarators }: &Declaration,
    ) -> Result<()> {
        let base = self.base(*span, base)?;
        for declarator in declarators {
            let (of, keys) = self.declared(&base, declarator)?;
            let name = declarator.name.clone().unwrap_or_default();
            span.require(keys.is_empty(), "only a variable can be an associative array")?;
            let is_same =
                self.types.named.insert(name.clone(), of.clone()).is_none_or(|old| old == of);
            declarator.span.require(is_same, format!("the type {name} is declared already"))?;
        }
        Ok(())
    }

    /// Declares the variables of a declaration in `scope`. One may be declared again only with the
    /// same type and keys.
    pub(super) fn declare_variables(
        &mut self,
        scope: Scope,
        is_static: bool,
        Declaration { span, base, declarators }: &Declaration,
    ) -> Result<()> {
        span.require(
            !declarators.is_empty() || !matches!(base, Base::Words(_) | Base::Named(_)),
            "this declares nothing",
        )?;
        let base = self.base(*span, base)?;
        for declarator in declarators {
            let (of, keys) = self.declared(&base, declarator)?;
            let name = declarator.name.as_deref().unwrap_or_default();
            let keys: Vec<_> =
                keys.iter().map(|key| self.type_named(key)).collect::<Result<_>>()?;
            match self.variables.get(&(scope, name.into())) {
                Some(old) => declarator.span.require(
                    old.of == of && old.keys == keys,
                    format!("{name} is declared already, with another type"),
                )?,
                None => {
                    let declared = Declared { is_static, ..Declared::new(of, keys) };
                    self.declare(declarator.span, scope, name, declared)?
                }
            }
        }
        Ok(())
    }

    /// Declares one variable, which gets its storage when it is first used. Refuses a global name
    /// that is taken, and a value or key that is empty or larger than `MAX_BYTES`.
    pub(super) fn declare(
        &mut self,
        span: Span,
        scope: Scope,
        name: &str,
        declared: Declared,
    ) -> Result<()> {
        if scope == Scope::Global {
            self.claim(span, name)?;
        }
        for of in declared.keys.iter().chain([&declared.of]) {
            let fits = (1..=MAX_BYTES).contains(&self.size_of(span, of)?.into());
            span.require(fits, "the size of a variable must be from 1 byte to 16 MiB")?;
        }
        self.variables.insert((scope, name.into()), declared);
        Ok(())
    }

    /// Returns whether the code checked so far uses the variable, rather than only declaring it.
    pub(super) fn is_used(&self, scope: Scope, name: &str) -> bool {
        let declared = self.variables.get(&(scope, name.into()));
        declared.is_some_and(|declared| declared.variable.is_some())
    }

    fn add_variable(&mut self, storage: Storage, bytes: u32) -> usize {
        self.program.variables.push(Variable { storage, bytes: bytes.next_multiple_of(8) });
        self.program.variables.len() - 1
    }

    fn is_bound(&self, scope: Scope, name: &str) -> bool {
        scope == Scope::Global && self.bindings.last().is_some_and(|bound| bound.contains_key(name))
    }

    /// Returns whether `name` already means something in `scope`, so that assigning to it declares
    /// nothing.
    pub(super) fn is_known(&self, scope: Scope, name: &str) -> bool {
        self.variables.contains_key(&(scope, name.into()))
            || self.is_bound(scope, name)
            || (scope == Scope::Global && self.is_read_only(name))
    }

    /// Returns whether brackets after this name hold keys or arguments, rather than an index.
    pub(super) fn takes_keys(&self, scope: Scope, name: &str) -> bool {
        let is_inline = scope == Scope::Global
            && self.inlines.get(name).is_some_and(|inline| inline.has_parameters());
        let declared = self.variables.get(&(scope, name.into()));
        let is_array = declared.is_some_and(|declared| !declared.keys.is_empty());
        !self.is_bound(scope, name) && (is_inline || is_array)
    }

    /// Resolves a name, with any `keys`, to its value. A global name is tried as a parameter, a
    /// constant, an inline, a built-in variable, a kernel variable, a declared variable and, if it
    /// has no lower case, an enumerator of the kernel's.
    pub(super) fn named(
        &mut self,
        span: Span,
        scope: Scope,
        name: &str,
        keys: &[Expression],
    ) -> Result<Value> {
        if scope == Scope::Global {
            let bound = self.bindings.last().and_then(|bindings| bindings.get(name)).cloned();
            let constant = self.constants.get(name).map(|known| Value::int(Type::INT, known.0));
            if let Some(value) = bound.or(constant) {
                return Ok(value);
            }
            self.warn_if_unknown_here(name);
            if let Some(value) = self
                .inline(span, name, keys)?
                .map_or_else(|| self.built_in_variable(span, name), |expanded| Ok(Some(expanded)))?
            {
                return Ok(value);
            }
            if let Some((_, symbol)) = name.rsplit_once('`') {
                return self.kernel_variable(span, symbol);
            }
        }
        if let Some(declared) = self.variables.get(&(scope, name.into())).cloned() {
            return self.variable(span, scope, name, declared, keys);
        }
        let is_constant = scope == Scope::Global && !name.contains(char::is_lowercase);
        match is_constant.then(|| btf::kernel()?.enumerator(name)).flatten() {
            Some(enumerator) => Ok(Value::int(Type::INT, i64::from(enumerator))),
            None => span
                .refuse(format!("there is no variable {name}; assign or declare it before this")),
        }
    }

    fn variable(
        &mut self,
        span: Span,
        scope: Scope,
        name: &str,
        declared: Declared,
        keys: &[Expression],
    ) -> Result<Value> {
        let count = declared.keys.len();
        span.require(keys.len() == count, format!("{name} has {count} key(s)"))?;
        // An array's elements outlive their owner, so they have a key that is never used again.
        let owner: &[&str] = match (scope, keys) {
            (Scope::Thread, []) => &["__task"],
            (Scope::Thread, _) => &["__task", "__task->start_time"],
            (Scope::Clause, [_, ..]) => &["__firing"],
            _ => &[],
        };
        let mut data = Vec::new();
        let mut sizes = vec![8; owner.len()];
        for part in owner {
            data.push(self.built_in(span, part, []).and_then(|value| self.datum(span, value))?);
        }
        for (key, of) in keys.iter().zip(&declared.keys) {
            // The first key that a script happens to use must not narrow the others.
            let value = self.value(key)?;
            data.push(if value.of.scalar().is_some() && of.is_integer() {
                Datum::Int(self.scalar(key.span, value)?)
            } else {
                self.field(key.span, self.convert(key.span, value, of)?)?.0
            });
            sizes.push(self.size_of(span, of)?.next_multiple_of(8));
        }
        let storage = match scope {
            _ if !keys.is_empty() => {
                Storage::Table { keys: sizes, is_brief: scope == Scope::Clause }
            }
            Scope::Thread => Storage::Thread,
            Scope::Global if !declared.is_static => Storage::Global,
            _ => Storage::Local,
        };
        let bytes = self.size_of(span, &declared.of)?;
        // A key may have been its first use.
        let known = self.variables[&(scope, name.into())].variable;
        let variable = known.unwrap_or_else(|| self.add_variable(storage, bytes));
        self.variables
            .entry((scope, name.into()))
            .and_modify(|entry| entry.variable = Some(variable));
        self.effects.locals.extend((scope == Scope::Clause && keys.is_empty()).then_some(variable));
        Ok(Value { of: declared.of, form: Form::Stored(Access::whole(variable, data)) })
    }

    /// Returns whether a declaration has made this name, with so many keys, an `int`.
    pub(super) fn is_declared_int(&self, scope: Scope, name: &str, keys: usize) -> bool {
        let declared = self.variables.get(&(scope, name.into()));
        declared.is_some_and(|declared| {
            !declared.is_implied && declared.of == Type::INT && declared.keys.len() == keys
        })
    }

    /// Returns a copy of `value` that can be used many times in this statement. Any code that saves
    /// it in a temporary is added to `effects`, which must be evaluated first.
    pub(super) fn keep(
        &mut self,
        span: Span,
        value: Value,
        effects: &mut Vec<Datum>,
    ) -> Result<Value> {
        let of = value.of.clone();
        let datum = self.read(span, value)?;
        let bytes = datum.bytes();
        let form = match datum {
            Datum::Int(Int::Constant(_) | Int::Reading(Reading::Task | Reading::Context(_)))
            | Datum::Run(Run { origin: Origin::Constant(_), .. }) => datum.into(),
            Datum::Int(int) => {
                let access = self.temporary(bytes);
                let store = Int::Store(access.clone().into(), Scalar::WORD, int.into());
                effects.push(Datum::Int(store));
                Form::Int(Int::Load(access.into(), Scalar::WORD))
            }
            Datum::Run(run) => {
                let access = self.temporary(bytes);
                let store = Origin::Store(access.clone().into(), bytes, run.into());
                effects.push(Datum::Run(Run::new(bytes, store)));
                Form::Run(Run::new(bytes, Origin::Load(access.into(), bytes)))
            }
        };
        Ok(Value { of, form })
    }

    /// Reserves a scratch variable of `bytes` bytes until the next `free_temporaries`.
    pub(super) fn temporary(&mut self, bytes: u32) -> Access {
        let (mut all, used) = self.temporaries.remove(&bytes).unwrap_or_default();
        if used == all.len() {
            all.push(self.add_variable(Storage::Local, bytes));
        }
        let variable = all[used];
        self.temporaries.insert(bytes, (all, used + 1));
        Access::whole(variable, Vec::new())
    }

    /// Makes all scratch variables available for reuse, as is done before each statement.
    pub(super) fn free_temporaries(&mut self) {
        self.temporaries.values_mut().for_each(|(_, used)| *used = 0);
    }
}

impl Declared {
    /// Describes a variable that has no storage yet. It is an associative array if it has `keys`.
    pub fn new(of: Type, keys: Vec<Type>) -> Self {
        Self { of, keys, is_static: false, is_implied: false, variable: None }
    }

    /// Describes a variable that only an assignment declares.
    pub fn implied(of: Type, keys: Vec<Type>) -> Self {
        Self { is_implied: true, ..Self::new(of, keys) }
    }
}
