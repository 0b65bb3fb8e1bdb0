//! The aggregations that only grow, as they were printed at one moment.

use std::collections::{BTreeMap, HashMap};

use tracer_ebpf::histogram::bucket;

use super::amount;
use crate::backend::dtrace::Dialect;
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::state;
use crate::model::calls::{Call, CallStats, CallTable, Operation};
use crate::model::glob::NameFilter;
use crate::model::histogram::Histogram;
use crate::model::name::{Comm, printable, whole_characters};
use crate::model::plan::{Needs, Plan};
use crate::model::python::{Function, FunctionStats};
use crate::model::summary::{Blocked, Object, ThreadAccount, Times};

pub struct Totals<'a> {
    records: &'a [Record],
    plan: &'a Plan,
    dialect: &'a Dialect,
    /// The name of each call, by the value that `call_of` has for it in the script.
    call_names: HashMap<i64, String>,
}

pub struct PythonFilter([NameFilter; 2]);

impl PythonFilter {
    /// Creates a filter from the globs for Python's files and functions in `needs`.
    pub fn new(needs: &Needs) -> Self {
        Self([&needs.python_files, &needs.python_functions].map(|globs| NameFilter::new(globs)))
    }

    /// Returns whether the function's name passes, and either the path or the base name of its
    /// file.
    pub fn allows(&self, Function { file, name, .. }: &Function) -> bool {
        let [files, functions] = &self.0;
        functions.allows(name)
            && (files.allows(file)
                || file.rsplit('/').next().is_some_and(|base_name| files.allows(base_name)))
    }
}

/// Returns the Python function that begins at `line`, with the file and the name in the record's
/// first two texts.
pub fn function(record: &Record, line: i64) -> Function {
    let [file, name] = [0, 1].map(|index| printable(whole_characters(record.text(index))).into());
    Function { file, name, line: line as u32, qualname: None }
}

impl<'a> Totals<'a> {
    /// Wraps the records of one printing, and learns the names of system calls from them.
    pub fn new(records: &'a [Record], plan: &'a Plan, dialect: &'a Dialect) -> Self {
        let mut totals = Self { records, plan, dialect, call_names: HashMap::new() };
        let name = |record: &Record| {
            let [_, abi, number] = record.numbers();
            ((abi << 32 | number & 0xffff_ffff) + 1, totals.syscall(record).name)
        };
        totals.call_names = totals.records("calls").map(name).collect();
        totals
    }

    /// Returns the records of this kind, in the order in which they were printed.
    pub fn records(&self, kind: &'a str) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.records.iter().filter(move |record| record.kind == kind)
    }

    /// Returns the first `N` numbers of each record of this kind.
    pub fn of<const N: usize>(&self, kind: &'a str) -> impl Iterator<Item = [i64; N]> + use<'a, N> {
        self.records(kind).map(Record::numbers)
    }

    fn syscall(&self, record: &Record) -> Call {
        let [_, abi, number] = record.numbers();
        match self.dialect.abis.get(abi as usize) {
            Some(abi) => Call::syscall(*abi, number),
            None => Call {
                table: CallTable::Syscall,
                name: printable(record.text(0)).into(),
                number,
                abi: None,
            },
        }
    }

    /// Returns the rows in which the call of a record counts: its own, and that of its operation if
    /// it has one.
    pub fn rows(&self, record: &Record) -> impl Iterator<Item = Call> + use<> {
        let call = self.syscall(record);
        let [_, _, _, argument] = record.numbers();
        // illumos has `so_socket`, and macOS `fcntl_nocancel`.
        let usual = call.name.trim_start_matches("so_").trim_end_matches("_nocancel");
        let operation =
            Operation::of(usual).map(|operation| match operation.row([argument as i32; 2]) {
                (table @ CallTable::Fcntl, number) if !self.dialect.fcntl_commands.is_empty() => {
                    let mut commands = self
                        .dialect
                        .fcntl_commands
                        .iter()
                        .flat_map(|(first, names)| (*first..).zip(names.split(' ')));
                    let name = commands
                        .find(|(known, _)| *known == number)
                        .map_or(Call::UNKNOWN.into(), |(_, name)| format!("F_{name}"));
                    Call { table, name, number, abi: None }
                }
                (table, number) => Call::operation(table, number),
            });
        [call].into_iter().chain(operation)
    }

    /// Returns the counts and times of calls, for the tables that the plan needs. A call can have
    /// several rows, which the caller must add up.
    pub fn calls(&self) -> Vec<CallStats> {
        let mut calls = Vec::new();
        for record in self.records("calls") {
            let [.., count] = record.numbers::<5>();
            calls.extend(self.rows(record).map(|call| CallStats::untimed(call, amount(count))));
        }
        for record in self.records("returns") {
            let [.., rounded, has_failed, count, ns] = record.numbers::<8>().map(amount);
            calls.extend(self.rows(record).map(|call| {
                let mut row = CallStats::untimed(call, 0);
                row.returns.errors = has_failed * count;
                row.returns.durations.add(bucket(rounded), count, ns);
                row
            }));
        }
        // A command is traced from within the call that starts it, which eBPF counts too.
        if let Some(abi) = self
            .dialect
            .abis
            .first()
            .filter(|_| self.plan.targets.launched.is_some() && !calls.is_empty())
        {
            calls.extend(
                abi.syscall_number("execve")
                    .map(|number| CallStats::untimed(Call::syscall(*abi, number), 1)),
            );
        }
        calls.retain(|row| self.plan.needs.call_tables.contains(&row.call.table));
        calls
    }

    /// Returns the histogram of the waits for a CPU, over all groups.
    pub fn waits(&self) -> Histogram {
        let mut waits = Histogram::default();
        self.of("waits")
            .map(|numbers| numbers.map(amount))
            .for_each(|[_, rounded, count, ns]| waits.add(bucket(rounded), count, ns));
        waits
    }

    /// Returns the calls and times of each Python function that passes the plan's filter.
    pub fn python(&self) -> Vec<FunctionStats> {
        let filter = PythonFilter::new(&self.plan.needs);
        let row = |record| {
            let [line, calls, exclusive_ns, inclusive_ns] = Record::numbers(record).map(amount);
            FunctionStats {
                function: function(record, line as i64),
                calls,
                exclusive_ns,
                inclusive_ns,
            }
        };
        self.records("python").map(row).filter(|row| filter.allows(&row.function)).collect()
    }

    /// Returns a row of time blocked in `call`, which is a value of the script's `call_of`.
    pub fn blocked(&self, call: i64, wakeups: u64, ns: u64) -> Blocked {
        Blocked::plain(self.call_names.get(&call).cloned(), Object::Unknown, wakeups, ns)
    }

    /// Returns the account of each thread, with the states in progress counted up to `now`.
    pub fn threads(&self, now: i64) -> Vec<ThreadAccount> {
        let mut names: Vec<_> = self.records("names").collect();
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
        for [thread, state, call, time] in self.of("last") {
            // Its end can have the time of the move before it.
            let known = last.entry(thread).or_insert((false, 0, 0, 0));
            *known = (state == state::ENDED, time, state, call).max(*known);
        }
        let ended = self
            .of("times")
            .map(|[thread, state, _, call, ns, visits]| (thread, state, call, ns, visits));
        let in_progress = last
            .into_iter()
            .map(|(thread, (_, time, state, call))| (thread, state, call, now - time, 0));
        let mut cpu: HashMap<_, _> =
            self.of("cpu").map(|[thread, ns]| (thread, amount(ns))).collect();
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
                    blocked.push(self.blocked(call, amount(visits), ns));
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
}
