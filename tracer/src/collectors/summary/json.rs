//! The JSON of `summary`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::account::{Blocked, Occurrences, ThreadAccount, Times};
use super::commands::Launches;
use super::report::{ChainStep, ProcessAccount, Summary, Wait};
use crate::model::task::Task;
use crate::output::json::write_array;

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
    write!(out, "{{\"diagnosis\":{diagnosis},\"waits\":")?;
    write_array(out, summary.waits.iter().map(wait))?;
    write!(out, ",\"processes\":")?;
    write_array(out, summary.processes().iter().map(|row| process_with_times(row, launches)))?;
    write!(out, ",\"threads\":")?;
    let threads = summary.threads.iter().take(summary.top.unwrap_or(usize::MAX));
    write_array(out, threads.map(|row| thread(row, launches)))?;
    write!(out, "}}")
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

fn with_occurrences(mut object: Value, waits: &[&Blocked]) -> Value {
    let all = waits.iter().copied().fold(Occurrences::default(), Occurrences::with);
    object["count"] = all.count.into();
    object["longest_ns"] = all.longest_ns.into();
    object
}

fn thread(thread: &ThreadAccount, launches: &Launches) -> Value {
    let mut by_call = BTreeMap::<&str, Vec<&Blocked>>::new();
    thread
        .blocked
        .iter()
        .for_each(|blocked| by_call.entry(blocked.on()).or_default().push(blocked));
    let mut by_call: Vec<_> = by_call
        .into_iter()
        .map(|(on, all)| (on, all.iter().map(|wait| wait.ns).sum::<u64>(), all))
        .collect();
    by_call.sort_by_key(|(_, ns, _)| Reverse(*ns));
    let detail = |blocked: &&Blocked| {
        let object = Some(blocked.object.to_string()).filter(|object| !object.is_empty());
        let detail = json!({"object": object, "disk": blocked.is_io, "woken_by": blocked.woken_by.map(process), "wakeups": blocked.wakeups, "ns": blocked.ns});
        with_occurrences(detail, &[blocked])
    };
    let names = json!({"pid": thread.pid, "tid": thread.tid, "comm": thread.comm.text(), "process": thread.process.text()});
    let mut object = with_times(names, thread.times);
    let blocked = by_call.iter().map(|(on, ns, all)| {
        let details: Value = all.iter().map(detail).collect();
        with_occurrences(json!({"on": on, "ns": ns, "details": details}), all)
    });
    object["blocked"] = blocked.collect();
    object["behind"] = thread
        .behind
        .iter()
        .map(|(task, ns)| json!({"pid": task.id, "comm": task.comm.text(), "ns": ns}))
        .collect();
    object["command"] = command(launches, thread.owner()).into();
    object
}
