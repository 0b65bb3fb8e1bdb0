//! The tables of requests and of calls, the comparisons, and each slow path as a tree.

use std::collections::BTreeSet;
use std::io::{self, Write};

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Requests;
use super::names::shortened;
use super::rows::{self, Figures, Merged};
use super::sentences::{self, guess_mark};
use super::slowest::{SlowRequest, Step};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::tables::{Kind, Role};
use crate::model::task::Task;
use crate::model::units::brief;

/// Of each table, without `--top`.
const ROWS: usize = 12;
const COMPARED_NAMES: usize = 5;
/// A server may have thousands of requests open, such as long polls.
const UNFINISHED_PATHS: usize = 3;
/// Steps with less of their request's time than this share a line. Names with less of the
/// first one's time are not compared, unless `--top` asks for them.
const SMALL_SHARE: f64 = 0.01;
/// Steps with this much of it show their frames.
const LARGE_SHARE: f64 = 0.05;

/// Writes the whole report.
pub fn write(out: &mut dyn Write, requests: &Requests) -> io::Result<()> {
    let [served, made] = [Role::Server, Role::Client].map(|role| requests.count(role));
    let calls = if made == 1 { "call" } else { "calls" };
    writeln!(out, "requests: {served} served, {made} {calls} made")?;
    write_table(out, requests, Role::Server)?;
    write_table(out, requests, Role::Client)?;

    let most_ns = requests.comparisons.first().map_or(0, |first| first.total_ns);
    let least_ns = if requests.top.is_some() { 0 } else { (SMALL_SHARE * most_ns as f64) as u64 };
    let compared =
        requests.comparisons.iter().take_while(|comparison| comparison.total_ns >= least_ns);
    let compared = compared.map(sentences::of).filter(|all| !all.is_empty());
    for sentences in compared.take(requests.top.unwrap_or(COMPARED_NAMES)) {
        writeln!(out, "\n{}", sentences.join("\n"))?;
    }

    let mut unfinished = 0;
    for request in &requests.slowest {
        unfinished += usize::from(request.is_unfinished);
        if !request.is_unfinished || unfinished <= UNFINISHED_PATHS {
            write_path(out, request)?;
        }
    }
    if unfinished > UNFINISHED_PATHS {
        let more = unfinished - UNFINISHED_PATHS;
        writeln!(out, "\nJSON and HTML have the paths of {more} more that did not finish.")?;
    }
    Ok(())
}

/// The rows with the most time, under a line for each program and address.
fn write_table(out: &mut dyn Write, requests: &Requests, role: Role) -> io::Result<()> {
    let in_role = requests.rows.iter().filter(|row| row.kind.role == role);
    let merged = rows::merge_by(in_role, |row| {
        let Kind { process, protocol, peer, name, .. } = &row.kind;
        ((process.comm, *protocol, peer), name)
    });
    if merged.is_empty() {
        return Ok(());
    }
    let (shown, rest) = merged.split_at(merged.len().min(requests.top.unwrap_or(ROWS)));
    let mut groups = IndexMap::<_, Vec<_>>::new();
    shown.iter().for_each(|row| groups.entry(row.key.0).or_default().push(row));

    let titles = ["COUNT", "ERRORS", "P50", "P99", "MAX", "TOTAL", "QUEUED"];
    let last = if role == Role::Server { "REQUEST SERVED" } else { "CALL MADE" };
    writeln!(out, "\n{}  {last}", titles.map(|title| format!(" {title:>8}")).concat())?;
    for rows in groups.values() {
        writeln!(out, "{}", heading(rows))?;
        rows.iter().try_for_each(|row| write_row(out, &row.figures, &shortened(row.key.1)))?;
    }
    if !rest.is_empty() {
        let mut figures = Figures::default();
        rest.iter().for_each(|row| figures.merge(&row.figures));
        writeln!(out, "all others")?;
        write_row(out, &figures, &format!("{} more", rest.len()))?;
    }
    Ok(())
}

fn heading<K>(rows: &[&Merged<K>]) -> String {
    let Kind { role, protocol, peer, .. } = rows[0].kinds[0];
    let kinds = rows.iter().flat_map(|row| &row.kinds);
    let who = program(&kinds.map(|kind| kind.process).collect());
    let servers: BTreeSet<_> =
        rows.iter().flat_map(|row| row.figures.servers.keys().copied()).collect();
    let place = match role {
        Role::Server => format!("on {peer}"),
        Role::Client if servers.is_empty() => format!("to {peer}"),
        Role::Client => format!("to {} at {peer}", program(&servers)),
    };
    let protocol = match protocol {
        Protocol::Tls => "tls, timed by turns",
        Protocol::Unknown => "unknown protocol, timed by turns",
        known => known.name(),
    };
    format!("{who} {place}, {protocol}")
}

/// Names one process by its pid, and several by their number.
fn program(processes: &BTreeSet<Task>) -> String {
    let comms: BTreeSet<_> = processes.iter().map(|process| process.comm.to_string()).collect();
    match (processes.first(), comms.first()) {
        (Some(only), _) if processes.len() == 1 => only.to_string(),
        (_, Some(comm)) if comms.len() == 1 => format!("{comm} ({} processes)", processes.len()),
        _ => format!("{} processes", processes.len()),
    }
}

fn write_row(out: &mut dyn Write, figures: &Figures, name: &str) -> io::Result<()> {
    let times = [
        figures.percentile(50),
        figures.percentile(99),
        figures.max_ns,
        figures.total_ns(),
        figures.queued_ns,
    ];
    let time = |ns| format!(" {:>8}", if figures.count() > 0 { brief(ns) } else { "-".into() });
    write!(out, " {:8} {:8}{}  {name}", figures.count(), figures.errors, times.map(time).concat())?;
    match figures.unfinished {
        0 => writeln!(out),
        unfinished => writeln!(out, " [and {unfinished} unfinished]"),
    }
}

/// Writes one request's path as a tree, after an empty line.
pub fn write_path(out: &mut dyn Write, request: &SlowRequest) -> io::Result<()> {
    let SlowRequest { kind, duration_ns, .. } = request;
    let began = Timestamp::from_nanosecond(request.started_ns.into()).unwrap_or_default();
    let began = began.to_zoned_datetime(TimeZone::system());
    let call = if kind.role == Role::Client { "The call " } else { "" };
    let verb = match (request.is_unfinished, request.is_error) {
        (true, _) => "was unfinished after",
        (false, true) => "failed after",
        (false, false) => "took",
    };
    writeln!(
        out,
        "\n{call}{} in {} {verb} {}{}, from {}:",
        shortened(&kind.name),
        kind.process,
        if request.is_lower_bound { "at least " } else { "" },
        brief(*duration_ns),
        began.strftime("%H:%M:%S%.3f"),
    )?;
    Tree { out, duration_ns: *duration_ns }.write(
        &request.path,
        Outer { process: kind.process, is_inferred: false },
        0,
    )
}

/// What has been said of the step around some steps, and so is not said of them again.
#[derive(Clone, Copy)]
struct Outer {
    process: Task,
    is_inferred: bool,
}

struct Tree<'a> {
    out: &'a mut dyn Write,
    duration_ns: u64,
}

impl Tree<'_> {
    fn write(&mut self, steps: &[Step], outer: Outer, depth: usize) -> io::Result<()> {
        let (small, shown): (Vec<_>, Vec<_>) =
            with_runs_merged(steps).into_iter().partition(|step| self.share(step.ns) < SMALL_SHARE);
        for step in &shown {
            let place = &step.place;
            let has_others = place.is_behind_others && !step.inner.is_empty();
            let ending = if has_others { "; meanwhile:" } else { "" };
            self.write_line(step.ns, depth, &(title(step, outer) + ending))?;
            if self.share(step.ns) >= LARGE_SHARE && !place.code.telling.is_empty() {
                let frames = place.code.telling.join(" > ");
                writeln!(self.out, "{:18}{}    in {frames}", "", "| ".repeat(depth))?;
            }
            let around = Outer { process: place.process, is_inferred: step.is_inferred };
            self.write(&step.inner, around, depth + 1)?;
        }
        let text = match small[..] {
            [] => return Ok(()),
            [ref only] => title(only, outer),
            _ => format!("{} shorter steps", small.len()),
        };
        self.write_line(small.iter().map(|step| step.ns).sum(), depth, &text)
    }

    fn write_line(&mut self, ns: u64, depth: usize, text: &str) -> io::Result<()> {
        let percent = 100.0 * self.share(ns);
        writeln!(self.out, " {:>8} {percent:5.1}%  {}{text}", brief(ns), "| ".repeat(depth))
    }

    fn share(&self, ns: u64) -> f64 {
        ns as f64 / self.duration_ns.max(1) as f64
    }
}

/// Each sample of a run can have another leaf, so the runs in one function are shown as one, where
/// the first was.
fn with_runs_merged(steps: &[Step]) -> Vec<Step> {
    let mut merged = IndexMap::<_, Step>::new();
    for (index, step) in steps.iter().enumerate() {
        let place = &step.place;
        let is_sampled_run = place.doing.on.is_none() && place.code.function.is_some();
        let key = match is_sampled_run {
            true => Ok((place.process, &place.doing.phrase, &place.code.function)),
            false => Err(index),
        };
        merged.entry(key).and_modify(|first| first.ns += step.ns).or_insert_with(|| Step {
            times: if is_sampled_run { 1 } else { step.times },
            ..step.clone()
        });
    }
    merged.into_values().collect()
}

fn title(step: &Step, outer: Outer) -> String {
    let process = step.place.process;
    let who = if process == outer.process { String::new() } else { format!("{process} ") };
    format!("{who}{}{}", step.title(), guess_mark(step.is_inferred && !outer.is_inferred))
}
