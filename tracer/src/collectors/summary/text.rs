//! The summary, on one screen however many threads there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::account::{Occurrences, ThreadAccount, Times};
use super::report::Summary;
use crate::model::units::brief;

const ROWS: usize = 6;

/// A pid or a tid, and what tells its task from others that had it.
type Identity = (u32, u64);

/// Writes the diagnosis, the tables of time by process and by thread, and the list of waits.
pub fn write(out: &mut dyn Write, summary: &Summary, duration_ns: u64) -> io::Result<()> {
    summary.diagnosis.sentences.iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
    summary.diagnosis.next.iter().try_for_each(|next| writeln!(out, "Next: {next}"))?;
    summary.diagnosis.then.iter().try_for_each(|then| writeln!(out, "Then: {then}"))?;
    if summary.threads.is_empty() {
        return Ok(());
    }

    let rows = summary.top.unwrap_or(ROWS);
    write_times(out, "PROCESS", rows, &summary.threads, |thread| {
        (thread.process.to_string(), (thread.pid, thread.instance))
    })?;
    let has_threads = summary.threads.iter().any(|thread| thread.tid != thread.pid);
    if has_threads {
        // The threads of a pool have one name but for a number.
        let pool = |thread: &ThreadAccount| {
            thread
                .comm
                .text()
                .trim_end_matches(|character: char| character.is_ascii_digit())
                .to_owned()
        };
        let is_idle = |thread: &ThreadAccount| {
            thread.times.blocked_ns >= thread.times.lifetime_ns - thread.times.lifetime_ns / 1000
        };
        let few = summary.threads.len() <= rows;
        let key = |thread: &ThreadAccount| {
            let name = match (few, is_idle(thread)) {
                (true, _) => format!("{} ({}) {}", thread.comm, thread.tid, thread.serial),
                (false, true) => format!("{}* [idle]", pool(thread)),
                (false, false) => format!("{}*", pool(thread)),
            };
            (name, (thread.tid, thread.serial))
        };
        write_times(out, "THREAD", rows, &summary.threads, key)?;
    }

    writeln!(out, "\n{:>9}  {:>7}  WAIT", "TIME", "THREADS")?;
    for wait in summary.waits.iter().take(rows) {
        writeln!(
            out,
            "{:>9}  {:7}  {}{}{}",
            brief(wait.ns),
            wait.threads,
            wait.what,
            if wait.is_idle { " [idle]" } else { "" },
            how_often(wait.occurrences)
        )?;
    }
    if summary.threads.len() > 1 {
        let pools = if has_threads && summary.threads.len() > rows {
            " A * stands for any number."
        } else {
            ""
        };
        writeln!(out, "\nWALL and TIME add up all threads, over {}.{pools}", brief(duration_ns))?;
    }
    Ok(())
}

fn how_often(Occurrences { count, longest_ns }: Occurrences) -> String {
    match (count, longest_ns) {
        (None, _) => String::new(),
        (Some(1), _) => " (once)".into(),
        (Some(count), None) => format!(" ({count} times)"),
        (Some(count), Some(ns)) => format!(" ({count} times, longest {})", brief(ns)),
    }
}

/// A row for each name that `key` gives, with its id if it has only one; the rest add up to a last.
fn write_times(
    out: &mut dyn Write,
    heading: &str,
    limit: usize,
    threads: &[ThreadAccount],
    key: impl Fn(&ThreadAccount) -> (String, Identity),
) -> io::Result<()> {
    let mut groups = BTreeMap::<String, (BTreeSet<Identity>, Vec<&ThreadAccount>)>::new();
    for thread in threads {
        let (name, id) = key(thread);
        let (ids, members) = groups.entry(name).or_default();
        ids.insert(id);
        members.push(thread);
    }
    let label = |name: String, ids: &BTreeSet<Identity>, first: &ThreadAccount| match ids.first() {
        Some((id, _)) if ids.len() == 1 && heading == "THREAD" => format!("{} ({id})", first.comm),
        Some((id, _)) if ids.len() == 1 => format!("{name} ({id})"),
        _ if heading == "THREAD" => name,
        _ => format!("{name} ({} processes)", ids.len()),
    };
    let row = |(name, (ids, members)): (String, (BTreeSet<Identity>, Vec<&ThreadAccount>))| {
        (
            label(name, &ids, members[0]),
            members.len(),
            members.iter().map(|thread| thread.times).sum::<Times>(),
        )
    };
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    rows.sort_by_key(|(_, _, times)| Reverse(times.lifetime_ns.saturating_sub(times.blocked_ns)));
    if rows.len() > limit + 1 {
        let rest = rows.split_off(limit);
        rows.push((
            format!("{} more", rest.len()),
            rest.iter().map(|(_, threads, _)| *threads).sum(),
            rest.iter().map(|(_, _, times)| *times).sum(),
        ));
    }

    let width =
        rows.iter().map(|(label, ..)| label.chars().count()).max().unwrap_or(0).max(heading.len());
    let headings = ["WALL", "USER", "KERNEL", "RUNNABLE", "STOLEN", "BLOCKED"]
        .map(|title| format!(" {title:>8}"))
        .concat();
    writeln!(out, "\n{heading:width$} THREADS{headings}")?;
    for (label, threads, times) in rows {
        let parts = [
            times.on_cpu_ns - times.kernel_ns,
            times.kernel_ns,
            times.runnable_ns,
            times.stolen_ns,
            times.blocked_ns,
        ];
        let shares = parts
            .map(|ns| format!(" {:7.1}%", 100.0 * ns as f64 / times.lifetime_ns.max(1) as f64))
            .concat();
        writeln!(out, "{label:width$} {threads:7} {:>8}{shares}", brief(times.lifetime_ns))?;
    }
    Ok(())
}
