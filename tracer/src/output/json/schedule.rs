//! The JSON of `summary` and `wakeup`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use crate::model::blame::Shares;
use crate::model::summary::{Blocked, Summary, Task, ThreadAccount, Times, Wait};
use crate::model::wakeup::{Chronology, Wakeups};
use crate::output::text::{blame, chronology_text, share_rows};

/// Returns the JSON of a summary: its diagnosis, waits, processes and threads.
pub fn summary(summary: &Summary) -> Value {
    let mut processes = BTreeMap::<_, Vec<&ThreadAccount>>::new();
    summary
        .threads
        .iter()
        .for_each(|thread| processes.entry(thread.owner()).or_default().push(thread));
    let process = |(process, threads): (Task, Vec<&ThreadAccount>)| {
        with_times(
            json!({"pid": process.id, "comm": process.comm.text(), "threads": threads.len()}),
            threads.iter().map(|thread| thread.times).sum(),
        )
    };
    let diagnosis = &summary.diagnosis;
    let wait = |wait: &Wait| {
        json!({
            "what": wait.what,
            "threads": wait.threads,
            "ns": wait.ns,
            "idle": wait.is_idle,
        })
    };
    json!({
        "diagnosis": {"cause": diagnosis.cause, "sentences": diagnosis.sentences, "next": diagnosis.next, "then": diagnosis.then},
        "waits": summary.waits.iter().map(wait).collect::<Value>(),
        "processes": processes.into_iter().map(process).collect::<Value>(),
        "threads": summary.threads.iter().take(summary.top.unwrap_or(usize::MAX)).map(thread).collect::<Value>(),
    })
}

fn with_times(mut object: Value, times: Times) -> Value {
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

fn thread(thread: &ThreadAccount) -> Value {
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
        json!({"object": object, "disk": blocked.is_io, "woken_by": blocked.woken_by.map(process), "wakeups": blocked.wakeups, "ns": blocked.ns})
    };
    let names = json!({"pid": thread.pid, "tid": thread.tid, "comm": thread.comm.text(), "process": thread.process.text()});
    let mut object = with_times(names, thread.times);
    let blocked = by_call.iter().map(|(on, ns, all)| json!({"on": on, "ns": ns, "details": all.iter().map(detail).collect::<Value>()}));
    object["blocked"] = blocked.collect();
    object["behind"] = thread
        .behind
        .iter()
        .map(|(task, ns)| json!({"pid": task.id, "comm": task.comm.text(), "ns": ns}))
        .collect();
    object
}

/// Returns the JSON of the waits for a CPU: their distribution, and the worst one by one.
pub fn wakeups(wakeups: &Wakeups) -> Value {
    let zone = TimeZone::system();
    let octaves = wakeups.latencies.octaves().into_iter();
    json!({
        "count": wakeups.latencies.count(),
        "p50_ns": wakeups.percentile(50),
        "p90_ns": wakeups.percentile(90),
        "p99_ns": wakeups.percentile(99),
        "max_ns": wakeups.max_ns(),
        "histogram": octaves.map(|(from_ns, count)| json!({"from_ns": from_ns, "count": count})).collect::<Value>(),
        "worst": wakeups.worst.iter().map(|wait| chronology(wait, &zone)).collect::<Value>(),
    })
}

fn chronology(chronology: &Chronology, zone: &TimeZone) -> Value {
    let owners = chronology.owners_by_thread();
    let ran = chronology.switches().map(|switch| {
        let events = switch.events.iter().map(|(name, count)| (name.clone(), json!(count)));
        json!({
            "tid": switch.from.id,
            "comm": switch.from.comm.text(),
            "ran_ns": switch.ran_ns,
            "events": events.collect::<Map<_, _>>(),
            "cpu": switch.cpu,
            "pid": owners.get(&switch.from).and_then(|owner| owner.process.id),
        })
    });
    json!({
        "tid": chronology.task.id,
        "pid": chronology.pid,
        "comm": chronology.task.comm.text(),
        "cpu": chronology.cpu,
        "cause": chronology.cause.name(),
        "woken_ns": chronology.woken_ns.to_string(),
        "delay_ns": chronology.delay_ns,
        "unfinished": chronology.is_unfinished,
        "blame": blame(chronology),
        "shares": shares(chronology),
        "ran": ran.collect::<Value>(),
        "text": chronology_text(chronology, zone),
    })
}

fn shares(wait: &Chronology) -> Value {
    let shares = Shares::of(wait);
    let share = |ns: u64| ns as f64 / wait.delay_ns.max(1) as f64;
    let mut processes = Vec::new();
    for program in &shares.programs {
        processes.extend(program.processes.iter().map(|process| (process, &program.group)));
    }
    processes.sort_by_cached_key(|(process, _)| Reverse(process.ns()));
    let processes = processes.into_iter().map(|(process, group)| {
        json!({
            "pid": process.task.and_then(|task| task.id),
            "comm": process.name().comm.text(),
            "group": group,
            "threads": process.thread_count(),
            "ns": process.ns(),
            "share": share(process.ns()),
        })
    });
    let groups = shares.groups().into_iter().map(|group| {
        json!({
            "group": group.name,
            "processes": group.process_count(),
            "ns": group.ns(),
            "share": share(group.ns()),
        })
    });
    let rows = share_rows(wait, &shares).into_iter();
    json!({
        "processes": processes.collect::<Value>(),
        "groups": groups.collect::<Value>(),
        "unknown_ns": shares.unknown_ns,
        "rows": rows.map(|(ns, who)| json!({"who": who, "ns": ns})).collect::<Value>(),
    })
}
