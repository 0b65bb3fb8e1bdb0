//! The summary, as the page's script takes it.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::account::ThreadAccount;
use super::json::{process_with_times, wait, with_times};
use super::report::{Mention, Mentioned, Summary};
use crate::output::html::rows;

/// Returns the diagnosis, and the busiest processes, waits and threads.
pub fn data(summary: &Summary, room: usize) -> Value {
    let Summary { diagnosis, launches, top, .. } = summary;
    let mut processes = summary.processes();
    processes
        .sort_by_key(|row| Reverse(row.times.lifetime_ns.saturating_sub(row.times.blocked_ns)));
    let processes = processes.iter().map(|process| process_with_times(process, launches));
    json!({
        "view": "summary",
        "diagnosis": {
            "cause": diagnosis.cause,
            "sentences": diagnosis.sentences,
            "mentions": Vec::from_iter(diagnosis.mentions.iter().map(mention)),
            "next": diagnosis.next,
            "then": diagnosis.then,
        },
        "processes": rows::first(processes, None, room),
        "waits": rows::first(summary.waits.iter().map(wait), None, room),
        "threads": rows::first(summary.threads.iter().map(thread), *top, room),
    })
}

fn mention(Mention { text, subject }: &Mention) -> Value {
    let target = match subject {
        Mentioned::Request { name, role, comm } => {
            json!({"request": name, "role": role, "comm": comm.text()})
        }
        Mentioned::Process(pid) => json!({"process": pid.to_string()}),
        Mentioned::Function { name, file, profile } => {
            json!({"function": name, "file": file.as_deref().unwrap_or_default(), "in": profile})
        }
    };
    json!({"text": text, "target": target})
}

fn thread(thread: &ThreadAccount) -> Value {
    let names = json!({
        "pid": thread.pid,
        "tid": thread.tid,
        "comm": thread.comm.text(),
        "mostly_in": thread.blocked.first().map(|wait| wait.to_string()),
    });
    with_times(names, thread.times)
}
