//! The distribution of waits for a CPU, and the layout of a chronology.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::report::Wakeups;
use crate::model::blame::{Culprit, Program, Shares};
use crate::model::chronology::{Cause, Chronology, Step, Switch};
use crate::model::task::Task;
use crate::model::units::brief;

const BAR_WIDTH: u64 = 40;
/// This many of the longest waits are summed up above the histogram.
const BLAMED_WAITS: usize = 10;
/// Further programs, and those with less than 1% of a wait, share a row.
const SHARE_ROWS: usize = 5;
/// A chronology with more steps than the first shows only so many at each end.
const MAX_STEPS: usize = 200;
const END_STEPS: usize = 20;

/// Writes the percentiles, the blame for the longest waits, the histogram and the chronologies.
pub fn write(out: &mut dyn Write, wakeups: &Wakeups) -> io::Result<()> {
    let count = wakeups.latencies.count();
    if count == 0 && wakeups.worst.is_empty() {
        return writeln!(out, "wakeup: no thread waited for a CPU");
    }
    let [p50, p99, max] =
        [wakeups.percentile(50), wakeups.percentile(99), wakeups.max_ns()].map(brief);
    let waits = if count == 1 { "wait" } else { "waits" };
    writeln!(out, "wakeup: {count} {waits} for a CPU; p50 {p50}, p99 {p99}, max {max}")?;
    for wait in wakeups.worst.iter().take(BLAMED_WAITS) {
        writeln!(out, "{}", blame(wait))?;
        for (ns, who) in share_rows(wait, &Shares::of(wait)) {
            let percent = 100.0 * ns as f64 / wait.delay_ns.max(1) as f64;
            writeln!(out, "{percent:7.1}% {:>8}  {who}", brief(ns))?;
        }
    }
    writeln!(out)?;
    let rows = wakeups.latencies.octaves();
    let tallest = rows.iter().map(|(_, count)| *count).max().unwrap_or(1);
    for (least_ns, count) in rows {
        let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
        writeln!(out, "{}", format!(">= {:>8} {count:10} {bar}", brief(least_ns)).trim_end())?;
    }
    let zone = TimeZone::system();
    wakeups
        .worst
        .iter()
        .try_for_each(|chronology| write!(out, "\n{}", chronology_text(chronology, &zone)))
}

/// Returns who had the CPU during a wait, each after its nanoseconds: first the programs, and then
/// the groups that have several.
pub fn share_rows(wait: &Chronology, shares: &Shares) -> Vec<(u64, String)> {
    if shares.programs.is_empty() {
        return Vec::new();
    }
    let is_large = |ns: u64| ns >= wait.delay_ns / 100;
    let large = shares.programs.partition_point(|program| is_large(program.ns()));
    let (shown, rest) = shares.programs.split_at(large.min(SHARE_ROWS));
    let mut rows: Vec<_> = shown.iter().map(|program| (program.ns(), in_full(program))).collect();
    let rest_ns = rest.iter().map(Program::ns).sum();
    if is_large(rest_ns) && !rest.is_empty() {
        rows.push((rest_ns, format!("{} more", rest.len())));
    }
    if is_large(shares.unknown_ns) && shares.unknown_ns > 0 {
        rows.push((shares.unknown_ns, "not recorded".into()));
    }
    let groups = shares.groups().into_iter().take(SHARE_ROWS);
    let shared = groups.filter(|group| group.programs.len() > 1 && is_large(group.ns()));
    rows.extend(shared.map(|group| (group.ns(), format!("together, {}", group.description()))));
    rows
}

fn in_full(program: &Program) -> String {
    let mut text = program.description();
    if let [process] = &program.processes[..]
        && process.thread_count() > 1
    {
        text += &format!(", {} threads", process.thread_count());
    }
    if let Some(group) = &program.group {
        text += &format!(", in {group}");
    }
    text
}

/// Returns one sentence on who waited, for how long, and who is to blame.
pub fn blame(wait: &Chronology) -> String {
    let shares = Shares::of(wait);
    let reason = match shares.culprit().filter(|culprit| culprit.ns >= shares.unknown_ns) {
        _ if wait.cause == Cause::Throttled => ", throttled by its cgroup's CPU quota".into(),
        Some(Culprit { thread, ns, .. }) if thread.is_idle() => {
            format!("; the CPU was idle for {}", brief(ns))
        }
        Some(Culprit { description, ns, .. }) => {
            format!("; {description} had the CPU for {}", brief(ns))
        }
        None => String::new(),
    };
    let bound = if wait.is_unfinished { "at least " } else { "" };
    format!("{} waited {bound}{}{reason}.", wait.task, brief(wait.delay_ns))
}

/// Returns the steps of a wait as lines of text, with clock times in `zone`.
pub fn chronology_text(chronology: &Chronology, zone: &TimeZone) -> String {
    let Chronology { task, cpu, cause, woken_ns, delay_ns, steps, .. } = chronology;
    let clock = |time_ns: u64| {
        let time = Timestamp::from_nanosecond(time_ns.into())
            .unwrap_or_default()
            .to_zoned_datetime(zone.clone());
        format!("{}.{:09}", time.strftime("%H:%M:%S"), time_ns % 1_000_000_000)
    };
    let began_ns = woken_ns + chronology.marked_after_ns;
    let from = clock(began_ns.saturating_sub(Chronology::MARGIN_NS));
    let to = clock(began_ns + delay_ns + Chronology::MARGIN_NS);
    let mut text = format!(
        "Processing wakeup_latency: {task} on CPU {cpu} for {} us\nReading the trace between {from} and {to}\n",
        delay_ns / 1000
    );
    let opening = match cause {
        Cause::Woken => "Woke up",
        Cause::Preempted => "Preempted",
        Cause::Throttled => "Throttled",
    };
    let left_out = if steps.len() > MAX_STEPS { END_STEPS..steps.len() - END_STEPS } else { 0..0 };
    for (index, step) in steps.iter().enumerate() {
        if left_out.contains(&index) {
            if index == left_out.start {
                text += &format!("[...] {} further steps, which JSON has\n", left_out.len());
            }
            continue;
        }
        text += &match step {
            Step::Queued { time_ns, cpu, running, running_for_ns } => {
                let event = if index == 0 {
                    format!("{opening} {task} on target")
                } else {
                    "Migrated to".into()
                };
                let running = known(*running);
                let since = microseconds(*running_for_ns);
                format!(
                    "[{}] {event} CPU {cpu}, currently running {running} since {since} us\n",
                    clock(*time_ns)
                )
            }
            Step::Switch(Switch { time_ns, cpu, from, to, ran_ns, events }) => {
                let events: String = events
                    .iter()
                    .map(|(name, count)| format!("{:21}- {name}: {count}\n", ""))
                    .collect();
                let time = clock(*time_ns);
                let to = known(*to);
                let ran = microseconds(*ran_ns);
                format!(
                    "[{time}] sched_switch on cpu {cpu} from {from} to {to}, ran for {ran} us, events:\n{events}"
                )
            }
        };
    }
    if chronology.is_unfinished {
        text += &format!("[{}] Still waiting when tracing ended\n", clock(woken_ns + delay_ns));
    }
    text
}

fn known(task: Option<Task>) -> String {
    task.map_or("? (?)".into(), |task| task.to_string())
}

/// With as many decimals as it has, and at least one.
fn microseconds(nanoseconds: Option<u64>) -> String {
    nanoseconds.map_or("?".into(), |ns| format!("{:?}", ns as f64 / 1000.0))
}

#[test]
fn the_layout_is_the_documented_one() {
    let task = |name: &str, id| Task::new(id, crate::model::name::Comm::new(name.as_bytes()));
    let ten = 10 * 3600 * 1_000_000_000;
    let queued = |ms: u64, cpu, running, ns| Step::Queued {
        time_ns: ten + ms * 1_000_000,
        cpu,
        running: Some(running),
        running_for_ns: Some(ns),
    };
    let victim = task("victim", 4242);
    let gzip = task("gzip", 977);
    let events = vec![("sys_read".into(), 25), ("sched_switch".into(), 1)];
    let switch = Switch {
        time_ns: ten + 51_012_000,
        cpu: 0,
        from: gzip,
        to: Some(victim),
        ran_ns: Some(22_412_000),
        events,
    };
    let steps = vec![
        queued(1, 1, task("hog", 4241), 12_500),
        queued(31, 0, gzip, 2_400_000),
        Step::Switch(switch),
    ];
    let chronology = Chronology {
        task: victim,
        pid: 4242,
        cpu: 0,
        cause: Cause::Woken,
        woken_ns: ten + 1_000_000,
        delay_ns: 50_012_000,
        is_unfinished: false,
        marked_after_ns: 0,
        steps,
        owners: Vec::new(),
    };
    let expected = "\
Processing wakeup_latency: victim (4242) on CPU 0 for 50012 us
Reading the trace between 10:00:00.000000000 and 10:00:00.052012000
[10:00:00.001000000] Woke up victim (4242) on target CPU 1, currently running hog (4241) since 12.5 us
[10:00:00.031000000] Migrated to CPU 0, currently running gzip (977) since 2400.0 us
[10:00:00.051012000] sched_switch on cpu 0 from gzip (977) to victim (4242), ran for 22412.0 us, events:
                     - sys_read: 25
                     - sched_switch: 1
";
    assert_eq!(
        blame(&chronology),
        "victim (4242) waited 50.0 ms; hog (4241) had the CPU for 30.0 ms."
    );
    assert_eq!(chronology_text(&chronology, &TimeZone::UTC), expected);
}
