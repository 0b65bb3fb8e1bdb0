//! What only the prelude and the providers can name.

use std::os::unix::fs::MetadataExt;

use super::Checker;
use super::types::Type;
use super::values::{Form, Value};
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::{btf, host};
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Access, Datum, Int, Loss, Origin, Reading, Routine, Run, Scalar};
use crate::d::providers::Hook;
use crate::d::syntax::tree::{Expression, Kind};

impl Checker<'_> {
    /// Returns the value of a variable that only built-in text can name, such as `__task`, or
    /// `None` if `name` is not one.
    pub(super) fn intrinsic_variable(&mut self, span: Span, name: &str) -> Result<Option<Value>> {
        let site = self.site();
        let options = &self.program.options;
        let runtime = site.hook.runtime();
        let routine = |name| Int::Reading(Reading::Routine(Routine(name)));
        let int = match name {
            "__task" => {
                let task = format!("(__task_t){}", site.task.unwrap_or("__task_address"));
                return self.built_in(span, &task, []).map(Some);
            }
            "__running" => return self.built_in(span, "(__task_t)__task_address", []).map(Some),
            "__task_address" => Int::Reading(Reading::Task),
            "__registers" => Int::Reading(Reading::InRegisters(0)),
            "__cookie" => Int::Reading(Reading::Cookie),
            "__round" => Int::Reading(Reading::Round),
            "__item" => Int::Reading(Reading::Item),
            "__random" => Int::Reading(Reading::Random),
            "__next_event" if let Some(runtime) = runtime => routine(runtime.take_event),
            "__event_line" if let Some(runtime) = runtime => routine(runtime.event_line),
            "__user_depth" => {
                self.unwind(Routine::USER_DEPTH, crate::d::options::MAX_FRAMES as u32)
            }
            "__user_caller" => self.unwind(Routine::USER_CALLER, 2),
            "__recorded_bytes" => Int::Reading(Reading::RecordedBytes),
            "__quit" => Int::Quit,
            "__drop_speculative" => Int::Count(Loss::SpeculativeRecord),
            "__fail_speculation" => Int::Count(Loss::Speculation),
            _ => Int::Constant(match name {
                "__is_new_task" => (site.task.is_some() && !self.is_on_cpu()).into(),
                "__has_stack" => self.has_stack().into(),
                "__is_timer" => matches!(site.hook, Hook::Timer { .. }).into(),
                "__is_runtime" => runtime.is_some().into(),
                "__is_function" => matches!(site.hook, Hook::Uprobes { marker: None, .. }).into(),
                "__namespace" => host::pid_namespace()
                    .map_err(|error| span.mistake(format!("{error:#}")))?
                    .into(),
                "__network" => std::fs::metadata("/proc/self/ns/net")
                    .map_err(|error| {
                        span.mistake(format!("cannot read /proc/self/ns/net: {error}"))
                    })?
                    .ino()
                    .cast_signed(),
                "__sees_all" => host::pid_namespace()
                    .is_ok_and(|namespace| namespace == host::INITIAL_PID_NAMESPACE)
                    .into(),
                "__online_cpus" => aya::util::online_cpus().map_or(1, |cpus| cpus.len() as i64),
                "__unix_shift" => Clock::new().to_unix(0).cast_signed(),
                "__string_bytes" => options.string_bytes.into(),
                "__arena_bytes" => options.arena_bytes.into(),
                "__speculations" => options.speculations.into(),
                "__speculation_bytes" => options.speculation_bytes as i64,
                _ => return Ok(None),
            }),
        };
        Ok(Some(Value::int(Type::LONG, int)))
    }

    /// Checks a call of a function that only built-in text can name, such as `__read_user`.
    pub(super) fn intrinsic(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Expression],
    ) -> Result<Value> {
        let text = match arguments.first().map(|argument| &argument.kind) {
            Some(Kind::Text(text)) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        let int = match (name, arguments) {
            ("__unsupported", [_]) => return span.refuse(format!("{text} is not supported")),
            ("__has", [_]) => {
                i64::from(btf::kernel().and_then(|kernel| kernel.offset(&text)).is_some()).into()
            }
            ("__is_at", [_]) => {
                i64::from(matches!(self.site().hook, Hook::Tracepoint(name) if name == text)).into()
            }
            ("__is_named", [_]) => i64::from(self.site().name == text).into(),
            ("__is_mentioned", [_]) => i64::from(self.words.contains(&text)).into(),
            ("__enumerator", [_]) => {
                let value = btf::kernel().and_then(|kernel| kernel.enumerator(&text));
                i64::from(value.ok_or(span.mistake(format!("this kernel has no {text}")))?).into()
            }
            ("__register", [index]) => {
                Int::Reading(Reading::InRegisters(8 * self.constant(index)? as i16))
                    .read(Scalar::LONG)
            }
            ("__context", [index]) => {
                Int::Reading(Reading::Context(8 * self.constant(index)? as i16))
            }
            ("__fault_word", [index]) => {
                Int::Reading(Reading::Fault(8 * self.constant(index)? as i16))
            }
            // With a message, one whose value is known already is a mistake in the script.
            ("__fault", [kind, value, message @ ..]) => {
                let value = self.integer_of(value)?;
                if let ([Expression { kind: Kind::Text(text), .. }], Some(_)) =
                    (message, value.constant())
                {
                    return span.refuse(String::from_utf8_lossy(text));
                }
                Int::Fault(self.constant(kind)? as i32, value.into())
            }
            ("__forget", [task]) => Int::Forget(self.integer_of(task)?.into()),
            ("__repeat", [limit, step]) => {
                Int::Repeat(self.constant(limit)? as u32, self.condition(step)?.into())
            }
            ("__swap", [place, value]) => {
                Int::Swap(self.place(place)?.into(), self.integer_of(value)?.into())
            }
            ("__read_user", [address, bytes]) => {
                let scalar = Scalar { bytes: self.constant(bytes)? as u8, is_signed: false };
                Int::Read { address: self.integer_of(address)?.into(), scalar, is_user: true }
            }
            ("__copy", [to, length, address, is_user]) => {
                let address_and_length =
                    [self.integer_of(address)?, self.integer_of(length)?].into();
                let to = self.place(to)?.into();
                Int::Copy { to, address_and_length, is_user: self.constant(is_user)? != 0 }
            }
            ("__address", [of]) => {
                let value = self.value(of)?;
                let address = match value.of.scalar() {
                    Some(_) => Int::AddressOfRun(self.words([self.scalar(span, value)?]).into()),
                    None => value.address().ok_or(span.mistake("this has no address"))?,
                };
                return Ok(Value::int(Type::WORD, address));
            }
            ("__quietly", [of]) => {
                let value = self.value(of)?;
                let of = value.of.clone();
                let datum = self.read(span, value)?;
                let form = match datum {
                    Datum::Int(int) => Form::Int(Int::Quietly(int.into())),
                    Datum::Run(run) => Form::Run(Run::new(run.bytes, Origin::Quietly(run.into()))),
                };
                return Ok(Value { of, form });
            }
            ("__string", [address, length, is_user]) => {
                let address = self.integer_of(address)?;
                let length = self.integer_of(length)?;
                let is_user = self.constant(is_user)?;
                return Ok(Value::string(self.read_string(address, length, is_user != 0)));
            }
            ("__find", [text, part, first, last, is_last, is_match]) => {
                let text_and_part = [self.text_of(text)?, self.text_of(part)?].into();
                let bounds = [self.integer_of(first)?, self.integer_of(last)?].into();
                let is_last = self.constant(is_last)? != 0;
                Int::Find {
                    text_and_part,
                    bounds,
                    is_last,
                    is_match: self.constant(is_match)? != 0,
                }
            }
            _ => return span.refuse(format!("there is no intrinsic {name}")),
        };
        Ok(Value::int(Type::LONG, int))
    }

    fn place(&mut self, expression: &Expression) -> Result<Access> {
        if let Form::Stored(access) = self.value(expression)?.form {
            Ok(access)
        } else {
            expression.span.refuse("expected a variable")
        }
    }
}
