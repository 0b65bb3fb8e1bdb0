//! The D clauses that add up the time in each state, by thread or by group.
//!
//! D cannot go over an array, so an aggregation has each thread's last move, from which tracer adds
//! the state in progress.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::account::{Blocked, Object, ThreadAccount, Times};
use super::tables::add_account;
use super::usage::Usage;
use crate::backend::dtrace::Facility::{
    CallCounts, CurrentCall, ThreadSerials, ThreadStates, Transfers,
};
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::{Point, Script, state};
use crate::backend::dtrace::translate::{Reading, Totals, amount};
use crate::backend::dtrace::{Part, Systems};
use crate::model::name::Comm;

pub const PART: Part = Part {
    caveats: &[
        (
            Systems::All,
            "a thread is counted from the first time that it runs, and tracer cannot tell what it \
             waits on or which task it waits for",
        ),
        (
            Systems::Only("macos"),
            "a wait in a Mach trap, such as mach_msg or semaphore_wait, is shown without the name \
             of the call",
        ),
    ],
    uses: |needs| match needs.for_metrics {
        true => &[CallCounts, CurrentCall, ThreadStates, Transfers],
        false => &[CallCounts, CurrentCall, ThreadStates, ThreadSerials],
    },
    write,
    read,
    ..Part::EMPTY
};

fn write(script: &mut Script, point: Point) -> Result<()> {
    let by_thread = !script.setup.is_for_metrics();
    let owner = if by_thread { "this->serial" } else { "this->its_group" };
    match point {
        Point::Transfer { is_write } if !by_thread => {
            let is_write = i32::from(is_write);
            script.join(format!("@bytes[this->group, (int64_t){is_write}] = sum(this->bytes)"));
        }
        Point::Departure => script.join(format!("@cpu[{owner}] = sum(this->ran)")),
        Point::OwnMove(probes) if by_thread => {
            let name = "@names[this->serial, this->thread, (int64_t)pid, born_at[pid], \
                        $PROCESS_NAME, $THREAD_NAME] = max(this->now)";
            script.clause(probes, "this->next", &[name]);
        }
        Point::Move(probes) => {
            let call = |state| format!("{state} == $BLOCKED ? call_of[this->thread] : (int64_t)0");
            let key = format!("[{owner}, this->was, this->next, {}]", call("this->was"));
            let count = [format!("@times{key} = sum(this->ns)"), format!("@visits{key} = count()")];
            script.clause(probes, "this->next && this->was", &count);
            if by_thread {
                let call = call("this->next");
                script.join(format!("@last[this->serial, this->next, {call}] = max(this->now)"));
            }
        }
        Point::AfterMoves => {
            script.report("times", &["@times", "@visits"], 4, 0);
            script.report("cpu", &["@cpu"], 1, 0);
            if by_thread {
                script.report("last", &["@last"], 3, 0);
                script.report("names", &["@names"], 4, 2);
            } else {
                script.report("bytes", &["@bytes"], 2, 0);
            }
        }
        _ => {}
    }
    Ok(())
}

fn read(totals: &Totals, reading: &mut Reading) {
    if reading.needs.for_metrics {
        return read_usage(totals, reading);
    }
    for account in accounts(totals) {
        reading.threads.push(add_account(&mut reading.tables, account));
    }
}

fn read_usage(totals: &Totals, Reading { group, tables, .. }: &mut Reading) {
    let of_group = |kind| totals.of_group(kind, *group);
    let mut add = |usage, value| tables.add(usage, [amount(value)]);
    for [_, was, next, call, ns, visits] in of_group("times").map(Record::numbers) {
        match was {
            state::RUNNING if next == state::PREEMPTED => add(Usage::InvoluntarySwitches, visits),
            state::RUNNING => add(Usage::VoluntarySwitches, visits),
            state::BLOCKED => add(Usage::Blocked(wait(totals, call, 0, 0).on().into()), ns),
            _ => add(Usage::Runnable, ns),
        }
    }
    of_group("cpu").map(Record::numbers).for_each(|[_, ns]| add(Usage::OnCpu, ns));
    for [_, is_write, bytes] in of_group("bytes").map(Record::numbers) {
        add(if is_write == 0 { Usage::BytesRead } else { Usage::BytesWritten }, bytes);
    }
}

/// Returns a row of time blocked in `call`, which is a value of the script's `call_of`.
fn wait(totals: &Totals, call: i64, wakeups: u64, ns: u64) -> Blocked {
    Blocked::plain(totals.call_name(call), Object::Unknown, wakeups, ns)
}

/// Returns the account of each thread, with the states in progress counted up to now.
fn accounts(totals: &Totals) -> Vec<ThreadAccount> {
    let mut names: Vec<_> = totals.records("names").collect();
    names.sort_by_key(|record| record.numbers::<5>()[4]);
    let account = |record: &Record| {
        let [serial, thread, pid, born] = record.numbers();
        let [process, comm] = [0, 1].map(|index| Comm::new(record.text(index)));
        (
            serial,
            ThreadAccount {
                instance: amount(born),
                serial: amount(serial),
                lacks_kernel_time: true,
                pid: pid as u32,
                tid: thread as u32,
                process,
                comm,
                times: Times::default(),
                blocked: Vec::new(),
                behind: Vec::new(),
            },
        )
    };
    let mut threads: BTreeMap<_, _> = names.into_iter().map(account).collect();

    let mut last = BTreeMap::new();
    for [thread, state, call, time] in totals.of("last") {
        // Its end can have the time of the move before it.
        let known = last.entry(thread).or_insert((false, 0, 0, 0));
        *known = (state == state::ENDED, time, state, call).max(*known);
    }
    let ended = totals
        .of("times")
        .map(|[thread, state, _, call, ns, visits]| (thread, state, call, ns, visits));
    let in_progress = last
        .into_iter()
        .map(|(thread, (_, time, state, call))| (thread, state, call, totals.now - time, 0));
    let mut cpu: HashMap<_, _> =
        totals.of("cpu").map(|[thread, ns]| (thread, amount(ns))).collect();
    for (thread, state, call, ns, visits) in ended.chain(in_progress) {
        let Some(ThreadAccount { times, blocked, .. }) = threads.get_mut(&thread) else {
            continue;
        };
        let ns = amount(ns);
        match state {
            state::RUNNING => {
                times.stolen_ns += ns;
                *cpu.entry(thread).or_default() += if visits == 0 { ns } else { 0 };
            }
            state::WOKEN | state::PREEMPTED => times.runnable_ns += ns,
            state::BLOCKED => {
                times.blocked_ns += ns;
                blocked.push(wait(totals, call, amount(visits), ns));
            }
            _ => continue,
        }
        times.lifetime_ns += ns;
    }
    // Of its time between switches, what its own clock does not have was stolen.
    for (thread, ThreadAccount { times, .. }) in &mut threads {
        times.on_cpu_ns = cpu.get(thread).copied().unwrap_or(0).min(times.stolen_ns);
        times.stolen_ns -= times.on_cpu_ns;
    }
    threads.into_values().collect()
}
