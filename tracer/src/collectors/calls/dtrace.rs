//! The D clauses that tell operations apart and time calls. The backend counts the entries.

use anyhow::Result;
use tracer_ebpf::histogram::bucket;

use super::tables::Returned;
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::{Point, Script};
use crate::backend::dtrace::translate::{Reading, Totals, amount};
use crate::backend::dtrace::{Facility, Part, Systems};
use crate::model::calls::{Call, CallTable, Operation};

pub const MACH_TRAPS: (Systems, &str) =
    (Systems::Only("macos"), "Mach traps, such as mach_msg and semaphore_wait, are not counted");
const NO_FUTEX: &str = "only Linux has that call; -c syscall and -c offcpu show waits for locks";

/// Returns the part of the collector of this table.
pub const fn part(table: CallTable) -> Part {
    let shared = Part {
        family: Some("calls"),
        uses: |_| &[Facility::CallCounts],
        write,
        read,
        ..Part::EMPTY
    };
    match table {
        CallTable::Syscall => Part { caveats: &[MACH_TRAPS], ..shared },
        CallTable::Futex => Part { refusal: Some((Systems::AllBut("linux"), NO_FUTEX)), ..shared },
        _ => shared,
    }
}

fn write(script: &mut Script, point: Point) -> Result<()> {
    if point != Point::CallEntry {
        return Ok(());
    }
    let setup = script.setup;
    let mut multiplexers = vec![("futex", "$ARG1"), ("fcntl", "$ARG1")];
    if setup.dialect.abis.iter().any(|abi| abi.syscall_number("socketcall").is_some()) {
        multiplexers.push(("socketcall", "$ARG0"));
    }
    for (call, argument) in multiplexers.into_iter().filter(|(call, _)| setup.wants(call)) {
        let (probes, is_call) = script.entries_of(&[call], setup.dialect.suffixes);
        let statement = format!("this->operation = (int){argument}");
        script.clause(&probes, &format!("this->group > 0 && {is_call}"), &[statement]);
    }
    if setup.options().latency {
        script.keep_during_call("self->entered", "timestamp");
        script.keep_during_call("self->number", "this->number");
        script.keep_during_call("self->operation", "this->operation");
        let key = "[this->group, (int64_t)$CALL_ABI, self->number, self->operation, \
                   this->rounded, (int64_t)($HAS_FAILED), $CALL_NAME]";
        let mut timed = vec!["this->ns = timestamp - self->entered".into()];
        timed.extend(Script::round());
        timed.push(format!("@returns{key} = count()"));
        timed.push(format!("@return_times{key} = sum(this->ns)"));
        script.clause("$RETURN", "this->group > 0 && self->entered", &timed);
        script.report("returns", &["@returns", "@return_times"], 6, 1);
    }
    Ok(())
}

fn read(totals: &Totals, Reading { group, needs, tables, .. }: &mut Reading) {
    let is_wanted = |call: &Call| needs.has(call.table.name());
    for record in totals.of_group("calls", *group) {
        let [.., count] = record.numbers::<5>().map(amount);
        rows(totals, record).filter(is_wanted).for_each(|call| tables.add(call, [count]));
    }
    for record in totals.of_group("returns", *group) {
        let [.., rounded, has_failed, count, ns] = record.numbers::<8>().map(amount);
        for call in rows(totals, record).filter(is_wanted) {
            tables.add(call.clone(), [0, has_failed * count]);
            tables.add(Returned { call, bucket: bucket(rounded) }, [count, ns]);
        }
    }
    // A command is traced from within the call that starts it, which eBPF counts too.
    if totals.setup.plan.targets.launched.is_some()
        && totals.records("calls").next().is_some()
        && needs.has(CallTable::Syscall.name())
        && let Some(&abi) = totals.setup.dialect.abis.first()
        && let Some(number) = abi.syscall_number("execve")
    {
        tables.add(Call::syscall(abi, number), [1]);
    }
}

/// Returns the rows in which the call of a record counts: its own, and that of its operation if it
/// has one.
fn rows(totals: &Totals, record: &Record) -> impl Iterator<Item = Call> {
    let call = totals.syscall(record);
    let [_, _, _, argument] = record.numbers();
    let runs = totals.setup.dialect.fcntl_commands;
    // illumos has `so_socket`, and macOS `fcntl_nocancel`.
    let usual = call.name.trim_start_matches("so_").trim_end_matches("_nocancel");
    let operation =
        Operation::of(usual).map(|operation| match operation.row([argument as i32; 2]) {
            (table @ CallTable::Fcntl, number) if !runs.is_empty() => {
                let mut commands =
                    runs.iter().flat_map(|(first, names)| (*first..).zip(names.split(' ')));
                let command = commands.find(|(known, _)| *known == number);
                let name = command.map_or(Call::UNKNOWN.into(), |(_, name)| format!("F_{name}"));
                Call { table, name, number, abi: None }
            }
            (table, number) => Call::operation(table, number),
        });
    [call].into_iter().chain(operation)
}
