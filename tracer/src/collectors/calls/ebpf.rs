//! Reading the kernel's counts of calls.

use std::collections::BTreeSet;

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray};
use tracer_ebpf::call::{DENSE_NUMBERS, detail, table};
use tracer_ebpf::group::TARGETS;
use tracer_ebpf::status::Status;

use super::tables::Returned;
use crate::arch::calls::ARCHITECTURE;
use crate::backend::ebpf::counters::Increment;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::hook::Hook;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::setup::Setup;
use crate::model::calls::{Call, CallTable};
use crate::model::plan::Needs;
use crate::model::table::Tables;

const SECCOMP_NOTE: &str =
    "a traced thread has a seccomp filter; any calls that it refuses are not counted";
/// Counters for the calls that have unusual numbers, and for the buckets of all calls' durations.
const UNUSUAL_CALLS: u32 = 1 << 12;
const LATENCY_BUCKETS: u32 = 1 << 16;

/// Adds what all of the wanted tables need.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    for table in CallTable::wanted(needs) {
        let switch = if table == CallTable::Syscall { "SYSCALLS" } else { "CALL_OPERATIONS" };
        setup.count(switch, UNUSUAL_CALLS, decode);
    }
    setup.hooks.insert(Hook::SysEnter);
    if needs.options.latency {
        setup.count("CALL_LATENCIES", LATENCY_BUCKETS, decode);
        setup.hooks.insert(Hook::SysExit);
    }
    if !needs.for_metrics {
        setup.readers.insert("calls", open);
    }
}

fn decode(&Increment { number, detail, events, amount }: &Increment, tables: &mut Tables) {
    let call = call(detail & detail::TABLE_MASK, number.into());
    if detail & detail::RETURNED == 0 {
        return tables.add(call, [events]);
    }
    if detail & detail::FAILED != 0 {
        tables.add(call.clone(), [0, events]);
    }
    tables.add(Returned { call, bucket: detail >> detail::BUCKET_SHIFT }, [events, amount]);
}

/// The usual calls of a session that has no rules. They are read after the counters, so that the
/// slices never have more returns than entries.
struct CallsOfTargets {
    wanted: BTreeSet<CallTable>,
    counts: PerCpuArray<MapData, [u64; DENSE_NUMBERS]>,
    /// The sums over all CPUs at the last reading.
    last: Vec<[u64; DENSE_NUMBERS]>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    Ok(Box::new(CallsOfTargets {
        wanted: CallTable::wanted(&context.plan.needs),
        counts: context.probes.map("CALLS_OF_TARGETS")?,
        last: vec![[0; DENSE_NUMBERS]; table::COUNT],
    }))
}

impl Reader for CallsOfTargets {
    fn fill(&mut self, draft: &mut Draft, status: &Status, _: Detail) -> Result<()> {
        if status.filtered != 0 && self.wanted.contains(&CallTable::Syscall) {
            draft.slice.quality.note(SECCOMP_NOTE);
        }
        let tables = &mut draft.group(TARGETS).tables;
        for ((table, per_cpu), last) in (0..).zip(self.counts.iter()).zip(&mut self.last) {
            let per_cpu = per_cpu?;
            for (number, last) in last.iter_mut().enumerate() {
                let now = per_cpu.iter().map(|counts| counts[number]).sum();
                if now > *last {
                    tables.add(call(table, number as i64), [now - std::mem::replace(last, now)]);
                }
            }
        }
        // The kernel counts all kinds of operation, or none.
        tables.retain(|call: &Call| self.wanted.contains(&call.table));
        tables.retain(|returned: &Returned| self.wanted.contains(&returned.call.table));
        Ok(())
    }
}

/// Names the system call or operation that the kernel programs count under `table` and `number`.
fn call(table: u16, number: i64) -> Call {
    match table {
        table::FUTEX => Call::operation(CallTable::Futex, number),
        table::FCNTL => Call::operation(CallTable::Fcntl, number),
        table::SOCKET => Call::operation(CallTable::Socketcall, number),
        _ => Call::syscall(ARCHITECTURE.abis[usize::from(table == table::COMPAT)], number),
    }
}
