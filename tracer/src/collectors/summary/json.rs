//! The JSON of `summary`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::account::{Blocked, Occurrences, ThreadAccount, Times};
use super::commands::Launches;
use super::report::{ChainStep, ProcessAccount, Summary, Wait};
use crate::model::task::Task;
use crate::output::json::LazyArray;

#[derive(Serialize)]
struct Whole<W, P, T> {
    diagnosis: Value,
    waits: W,
    processes: P,
    threads: T,
}

#[derive(Serialize)]
struct ThreadRow<'a, B, H> {
    #[serde(flatten)]
    names_and_times: Value,
    blocked: B,
    behind: H,
    command: Option<&'a str>,
}

/// A thread's waits in one call. A parent has a detail for each child that has woken it.
#[derive(Serialize)]
struct CallRow<'a, D> {
    on: &'a str,
    ns: u64,
    details: D,
    count: Option<u64>,
    longest_ns: Option<u64>,
}

/// Writes the JSON of a summary: its diagnosis, waits, processes and threads.
pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let Summary { diagnosis, launches, .. } = summary;
    let diagnosis = json!({
        "cause": diagnosis.cause,
        "sentences": diagnosis.sentences,
        "next": diagnosis.next,
        "then": diagnosis.then,
        "chain": diagnosis.chain.iter().map(chain_step).collect::<Value>(),
        "now_ns": diagnosis.now_ns,
        "best_ns": diagnosis.best_ns,
    });
    let processes = summary.processes();
    let threads = summary.threads.iter().take(summary.top.unwrap_or(usize::MAX));
    let whole = Whole {
        diagnosis,
        waits: LazyArray(summary.waits.iter().map(wait)),
        processes: LazyArray(processes.iter().map(|row| process_with_times(row, launches))),
        threads: LazyArray(threads.map(|row| thread(row, launches))),
    };
    Ok(serde_json::to_writer(out, &whole)?)
}

/// Returns one row of the waits.
pub fn wait(wait: &Wait) -> Value {
    json!({
        "what": wait.what,
        "threads": wait.threads,
        "ns": wait.ns,
        "idle": wait.is_idle,
        "count": wait.occurrences.count,
        "longest_ns": wait.occurrences.longest_ns,
    })
}

/// Returns one row of the processes.
pub fn process_with_times(process: &ProcessAccount, launches: &Launches) -> Value {
    let ProcessAccount { task, threads, times } = *process;
    let command = command(launches, task);
    let names =
        json!({"pid": task.id, "comm": task.comm.text(), "threads": threads, "command": command});
    with_times(names, times)
}

fn chain_step(step: &ChainStep) -> Value {
    let (file, line) = step.place.clone().unzip();
    json!({
        "pid": step.process.id,
        "comm": step.process.comm.text(),
        "what": step.what,
        "ns": step.ns,
        "function": step.function,
        "file": file,
        "line": line,
    })
}

/// Adds the parts of a lifetime to an object.
pub fn with_times(mut object: Value, times: Times) -> Value {
    let Times {
        lifetime_ns,
        on_cpu_ns,
        runnable_ns,
        stolen_ns,
        blocked_ns,
        kernel_ns,
        throttled_ns,
    } = times;
    for (key, ns) in [
        ("lifetime_ns", lifetime_ns),
        ("on_cpu_ns", on_cpu_ns),
        ("user_ns", on_cpu_ns - kernel_ns),
        ("kernel_ns", kernel_ns),
        ("runnable_ns", runnable_ns),
        ("throttled_ns", throttled_ns),
        ("stolen_ns", stolen_ns),
        ("blocked_ns", blocked_ns),
    ] {
        object[key] = ns.into();
    }
    object
}

fn process(task: Task) -> Value {
    json!({"pid": task.id, "comm": task.comm.text()})
}

fn command(launches: &Launches, process: Task) -> Option<&str> {
    launches.get(&process.identity())?.command.as_deref()
}

fn detail(blocked: &Blocked) -> Value {
    let Occurrences { count, longest_ns } = Occurrences::default().with(blocked);
    json!({
        "object": Some(blocked.object.to_string()).filter(|object| !object.is_empty()),
        "disk": blocked.is_io,
        "woken_by": blocked.woken_by.map(process),
        "wakeups": blocked.wakeups,
        "ns": blocked.ns,
        "count": count,
        "longest_ns": longest_ns,
    })
}

fn thread<'a>(thread: &'a ThreadAccount, launches: &'a Launches) -> impl Serialize + 'a {
    let mut by_call = BTreeMap::<&str, Vec<&Blocked>>::new();
    for blocked in &thread.blocked {
        by_call.entry(blocked.on()).or_default().push(blocked);
    }
    let mut blocked = Vec::from_iter(by_call.into_iter().map(|(on, all)| {
        let ns = all.iter().map(|wait| wait.ns).sum();
        let Occurrences { count, longest_ns } =
            all.iter().copied().fold(Occurrences::default(), Occurrences::with);
        CallRow { on, ns, details: LazyArray(all.into_iter().map(detail)), count, longest_ns }
    }));
    blocked.sort_by_key(|row| Reverse(row.ns));
    let behind =
        |(task, ns): &(Task, u64)| json!({"pid": task.id, "comm": task.comm.text(), "ns": ns});
    let names = json!({"pid": thread.pid, "tid": thread.tid, "comm": thread.comm.text(), "process": thread.process.text()});
    ThreadRow {
        names_and_times: with_times(names, thread.times),
        blocked,
        behind: LazyArray(thread.behind.iter().map(behind)),
        command: command(launches, thread.owner()),
    }
}
