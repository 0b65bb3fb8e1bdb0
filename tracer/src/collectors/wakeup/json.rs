//! The JSON, the CSV and the page's data of `wakeup`.

use std::cmp::Reverse;

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::report::Wakeups;
use super::text::{blame, chronology_text, share_rows};
use crate::model::blame::Shares;
use crate::model::chronology::Chronology;
use crate::model::units::local;
use crate::output::grid::Grid;
use crate::output::html::rows;

/// Returns the JSON of the waits for a CPU: their distribution, and the worst one by one.
pub fn wakeups(wakeups: &Wakeups) -> Value {
    let zone = TimeZone::system();
    json!({
        "count": wakeups.latencies.count(),
        "p50_ns": wakeups.percentile(50),
        "p90_ns": wakeups.percentile(90),
        "p99_ns": wakeups.percentile(99),
        "max_ns": wakeups.max_ns(),
        "histogram": rows::histogram(wakeups.latencies.octaves()),
        "worst": wakeups.worst.iter().map(|wait| chronology(wait, &zone)).collect::<Value>(),
    })
}

/// Returns the distribution, and up to so many of the worst waits.
pub fn page_data(wakeups: &Wakeups, room: usize) -> Value {
    let zone = TimeZone::system();
    let wait = |wait: &Chronology| {
        let shares = share_rows(wait, &Shares::of(wait)).into_iter();
        let shares = shares.map(|(ns, who)| json!({"who": who, "ns": ns}));
        json!({
            "thread": wait.task.to_string(),
            "tid": wait.task.id,
            "cause": wait.cause.name(),
            "woken_ns": wait.woken_ns.to_string(),
            "delay_ns": wait.delay_ns,
            "unfinished": wait.is_unfinished,
            "blame": blame(wait),
            "shares": rows::first(shares, None, room),
            "text": chronology_text(wait, &zone),
            "local_time": local(wait.woken_ns),
        })
    };
    json!({
        "view": "wakeup",
        "count": wakeups.latencies.count(),
        "p50_ns": wakeups.percentile(50),
        "p99_ns": wakeups.percentile(99),
        "max_ns": wakeups.max_ns(),
        "histogram": rows::histogram(wakeups.latencies.octaves()),
        "worst": rows::first(wakeups.worst.iter().map(wait), None, room),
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

/// Returns a row for each slice of each chronology.
pub fn grid(wakeups: &Wakeups) -> Grid {
    let keys = [
        "waiter_tid",
        "waiter_comm",
        "delay_ns",
        "until_ns",
        "cpu",
        "tid",
        "comm",
        "ran_ns",
        "events",
    ];
    let rows = wakeups.worst.iter().flat_map(|wait| {
        wait.switches().map(move |switch| {
            let events = switch.events.iter().map(|(name, count)| format!("{name}={count}"));
            [
                json!(wait.task.id),
                json!(wait.task.comm.text()),
                json!(wait.delay_ns),
                json!(switch.time_ns.to_string()),
                json!(switch.cpu),
                json!(switch.from.id),
                json!(switch.from.comm.text()),
                json!(switch.ran_ns),
                json!(events.collect::<Vec<_>>().join(" ")),
            ]
        })
    });
    Grid::new(keys, rows, 0)
}
