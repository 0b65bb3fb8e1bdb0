//! The variables and functions that the prelude cannot write in D.

use super::Checker;
use super::names::{Declared, argument_number};
use super::types::Type;
use super::values::{Form, Value};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{
    Access, Datum, DisplayKind, Field, Int, Operator, Origin, Reading, Routine, Run, Scalar,
    SymbolPart,
};
use crate::d::providers::{Hook, Part};
use crate::d::syntax::tree::{Expression, Kind, Scope};

const DESTRUCTIVE: &str =
    "system raise stop panic chill breakpoint copyout copyoutstr freopen ftruncate";
const OF_ILLUMOS: &str = "ddi_pathname msgdsize msgsize";
/// The kernel's default for `perf_event_max_stack`.
const MAX_KERNEL_FRAMES: u32 = 127;
/// The number of frames through which a tracepoint calls a program. They are not shown.
const PROBE_FRAMES: u32 = 5;
const CALL_NAME_BYTES: u32 = 32;
const KERNEL_NAME_BYTES: u32 = 96;

impl Checker<'_> {
    /// Returns the current probe's `args[number]`, or `None` if it has no such argument.
    pub(super) fn argument(&mut self, span: Span, number: i64) -> Result<Option<Value>> {
        let index = usize::try_from(number).ok();
        let text = index.and_then(|index| self.site().arguments.get(index)).cloned();
        let value = text.map(|text| self.built_in(span, &text, [])).transpose()?;
        value.map(|argument| self.after(span, Vec::new(), argument)).transpose()
    }

    /// Adds a warning if the built-in variable `name` has no true value at the current probe. It is
    /// not an error, because scripts that print these in passing are still of use.
    pub(super) fn warn_if_unknown_here(&mut self, name: &str) {
        let warning = match (name, self.site().hook) {
            ("caller" | "stackdepth", Hook::Timer { .. } | Hook::Begin | Hook::End) => return,
            ("caller" | "stackdepth", _) => "is 0 except at profile and tick probes; use stack()",
            ("ucaller" | "ustackdepth", _) if self.is_on_cpu() => "is 0 at on-cpu; use ustack()",
            ("uregs", _) if self.is_on_cpu() => {
                "has the registers of the thread that leaves the CPU"
            }
            _ => return,
        };
        self.catalog.warnings.insert(format!("{name} {warning}"));
    }

    /// Returns the value of a variable that the compiler provides, such as `arg0` or `timestamp`,
    /// or `None` if `name` is not one. Only built-in text sees the intrinsic variables.
    pub(super) fn built_in_variable(&mut self, span: Span, name: &str) -> Result<Option<Value>> {
        if let Some(number) = argument_number(name) {
            let value = self.argument(span, number)?.unwrap_or(Value::int(Type::LONG, 0));
            // As in DTrace, `argN` has the bits of a floating-point number.
            if let (Type::Float(bytes), Some(address)) = (&value.of, value.clone().address()) {
                let bits = address.read(Scalar { bytes: *bytes, is_signed: false });
                return Ok(Some(Value::int(Type::LONG, bits)));
            }
            return self.cast(span, value, Type::LONG).map(Some);
        }
        let site = self.site();
        let text = |text: &str| Value::string(Run::text(self.cut(text.as_bytes())));
        let is_in_process = matches!(site.hook, Hook::Uprobes { .. });
        let longest = self.program.options.string_bytes.next_multiple_of(8);
        let is_wide = matches!(site.hook, Hook::KernelFunctions { .. });
        let bytes = match site.hook {
            Hook::Uprobes { .. } => longest,
            Hook::KernelFunctions { .. } => KERNEL_NAME_BYTES,
            _ => CALL_NAME_BYTES,
        };
        let of_probe = |part| Value::string(Run::new(bytes, Origin::ProbeText(part)));
        Ok(Some(match name {
            "timestamp" => Value::int(Type::WORD, Int::Reading(Reading::Timestamp)),
            "cpu" => Value::int(Type::INT, Int::Reading(Reading::Cpu)),
            "errno" => self
                .built_in(span, site.errno, [])
                .and_then(|errno| self.cast(span, errno, Type::INT))?,
            "id" => Value::int(
                Type::INT,
                Int::Reading(Reading::Probe).signed(Operator::Add, i64::from(site.first_id)),
            ),
            "epid" => Value::int(Type::INT, Int::Reading(Reading::Enabling)),
            "probeprov" => text(&site.provider),
            "probename" => text(&site.name),
            "probefunc" if is_in_process || site.probes.len() > 1 => of_probe(Part::Function),
            "probemod" if is_in_process || is_wide => of_probe(Part::Module),
            "probemod" => text(&site.probes[0].module),
            "probefunc" => text(&site.probes[0].function),
            _ if span.source.is_none() => return self.intrinsic_variable(span, name),
            _ => return Ok(None),
        }))
    }

    /// Checks a call of a function that has a value: one that the prelude defines, one that the
    /// compiler provides, or, in built-in text, an intrinsic.
    pub(super) fn call(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Expression],
    ) -> Result<Value> {
        let reads_process = name.starts_with("copyin") && span.source.is_some();
        span.require(
            !reads_process || !self.is_on_cpu(),
            "this probe fires just before its thread runs, so the thread's memory cannot be read; \
             copy it in at another probe",
        )?;
        if let ("alloca", [Expression { kind: Kind::Integer(bytes), .. }]) = (name, arguments) {
            let room = self.program.options.arena_bytes;
            let refusal = format!("this is more than the {room} bytes of scratchsize");
            span.require(bytes.value <= u64::from(room), refusal)?;
        }
        if let ("strtok", [text, set]) = (name, arguments)
            && self.value(text)?.is_null()
        {
            let set = self.text_of(set)?;
            return self.expand_inline(span, "__next_token", vec![(span, Value::string(set))]);
        }
        if let Some(value) =
            self.inline(span, &format!("{name}__{}", arguments.len()), arguments)?
        {
            return Ok(value);
        }
        let most = self.program.options.string_bytes;
        let symbol = |is_user, part| DisplayKind::Symbol { is_user, part };
        Ok(match (name, arguments) {
            ("strlen", [text]) => Value::int(Type::WORD, Int::Length(self.text_of(text)?.into())),
            ("strjoin", [first, second]) => {
                let parts = [self.text_of(first)?, self.text_of(second)?];
                let bytes = (parts[0].bytes + parts[1].bytes).min(most);
                Value::string(Run::new(bytes, Origin::Join(parts.into())))
            }
            ("toupper" | "tolower", [text]) => {
                let text = self.text_of(text)?;
                Value::string(Run::new(
                    text.bytes,
                    Origin::Case { text: text.into(), is_upper: name == "toupper" },
                ))
            }
            ("stack", [] | [_]) | ("ustack" | "jstack", [] | [_] | [_, _]) => {
                self.stack(span, name != "stack", arguments)?
            }
            ("func" | "sym" | "ufunc" | "usym", [address]) => {
                self.symbol(address, symbol(name.starts_with('u'), SymbolPart::Function))?
            }
            ("mod" | "umod", [address]) => {
                self.symbol(address, symbol(name == "umod", SymbolPart::Module))?
            }
            ("uaddr", [address]) => self.symbol(address, symbol(true, SymbolPart::Address))?,
            _ if span.source.is_none() => self.intrinsic(span, name, arguments)?,
            _ if DESTRUCTIVE.split(' ').any(|action| action == name) => {
                return span.refuse(format!("{name}() is not supported; tracer has no action that changes a process or the machine"));
            }
            _ if OF_ILLUMOS.split(' ').any(|function| function == name) => {
                return span.refuse(format!(
                    "{name}() is not supported; it reads a structure that only illumos has"
                ));
            }
            _ if super::actions::is_statement(name) => {
                return span
                    .refuse(format!("{name}() has no value here, or has the wrong arguments"));
            }
            _ => {
                return span.refuse(format!(
                    "there is no function {name} with {} argument(s), or it is not supported",
                    arguments.len()
                ));
            }
        })
    }

    fn stack(&mut self, span: Span, is_user: bool, arguments: &[Expression]) -> Result<Value> {
        let given: Vec<_> =
            arguments.iter().map(|argument| self.constant(argument)).collect::<Result<_>>()?;
        let default = self.program.options.frames[usize::from(is_user)].into();
        let frames = given.first().copied().unwrap_or(default);
        let is_valid = frames > 0 && given.iter().all(|number| *number >= 0);
        span.require(is_valid, "a stack has at least 1 frame")?;
        let frames = frames.min(crate::d::options::MAX_FRAMES as i64) as u32;
        let bytes = if is_user { 8 } else { 8 * (frames + PROBE_FRAMES).min(MAX_KERNEL_FRAMES) };
        let of = Type::Shown(Field { look: DisplayKind::Stack { is_user, frames }, bytes });
        if self.is_on_cpu() {
            let function = if is_user { "ustack" } else { "stack" };
            let variable = format!("__{function}_{frames}");
            if !self.is_known(Scope::Thread, &variable) {
                self.declare(span, Scope::Thread, &variable, Declared::new(of, Vec::new()))?;
            }
            self.hidden.wanted_stacks.push((variable.clone(), format!("{function}({frames})")));
            return self.named(span, Scope::Thread, &variable, &[]);
        }
        let run = match is_user {
            _ if !self.has_stack() => Run::new(bytes, Origin::Constant(Vec::new())),
            true => {
                let id = self.unwind(Routine::USER_STACK, frames);
                self.words([id])
            }
            false => Run::new(bytes, Origin::KernelStack),
        };
        Ok(Value { of, form: Form::Run(run) })
    }

    /// Returns whether the current probe has a stack to show. A thread that has not begun has none,
    /// and tracer's own, at `BEGIN` and `END`, is of no interest.
    pub(super) fn has_stack(&self) -> bool {
        self.site().task.is_none() && !matches!(self.site().hook, Hook::Begin | Hook::End)
    }

    /// Returns a call of an unwinder routine, and notes that the clause needs `frames` user frames.
    pub(super) fn unwind(&mut self, routine: Routine, frames: u32) -> Int {
        self.effects.user_frames = self.effects.user_frames.max(frames);
        Int::Reading(Reading::Routine(routine))
    }

    fn symbol(&mut self, address: &Expression, look: DisplayKind) -> Result<Value> {
        let span = address.span;
        let value = self.value(address)?;
        let is_user = matches!(look, DisplayKind::Symbol { is_user: true, .. });
        let mut of_process = |name| {
            let value = self.built_in(span, if is_user { name } else { "0" }, [])?;
            self.scalar(span, value)
        };
        let pid = of_process("pid")?;
        let image = of_process("__image")?;
        let run = self.words([pid, self.scalar(span, value)?, image]);
        Ok(Value { of: Type::Shown(Field { look, bytes: run.bytes }), form: Form::Run(run) })
    }

    /// Packs integers into a run of 8 bytes each, in a temporary that lasts for this statement.
    pub(super) fn words<const N: usize>(&mut self, words: [Int; N]) -> Run {
        let bytes = 8 * N as u32;
        let access = self.temporary(8 * N as u32);
        let store = |(index, int): (i64, Int)| {
            let word = Access { offset: (8 * index).into(), ..access.clone() };
            Datum::Int(Int::Store(word.into(), Scalar::WORD, int.into()))
        };
        let loaded = Run::new(bytes, Origin::Load(access.clone().into(), bytes));
        let stores = (0..).zip(words).map(store);
        stores.fold(loaded, |run, word| Run::new(bytes, Origin::After(word.into(), run.into())))
    }
}
