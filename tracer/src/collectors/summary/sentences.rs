//! The findings in plain words.

use super::account::{Object, ThreadAccount, Times};
use super::causes::{Cause, Finding};
use super::next;
use super::report::{Diagnosis, Wait};
use super::tally::Tally;
use crate::model::options::Options;
use crate::model::units::brief;

/// A second cause is worth a sentence if it has this share of the first's time.
const SECOND_SHARE: f64 = 0.2;
/// Waits for a CPU that add up to this can hold a spike, however idle the program is.
const NOTICEABLE_NS: u64 = 20_000_000;

/// Puts the first of the ranked findings into words, with a second cause if that is large enough,
/// and suggests the commands to run next.
pub fn diagnose(
    findings: &[Finding<'_>],
    threads: &[ThreadAccount],
    options: &Options,
) -> Diagnosis {
    let Some(first) = findings.first() else {
        let sentences = vec!["No thread was traced.".into()];
        return Diagnosis { cause: "none", sentences, ..Diagnosis::default() };
    };
    let busy: u64 =
        findings.iter().filter(|finding| !finding.is_idle).map(|finding| finding.ns).sum();
    let amount = |finding: &Finding| match finding.is_idle {
        true if finding.threads.len() == 1 => brief(finding.ns),
        true => format!("{} over {} threads", brief(finding.ns), finding.threads.len()),
        false => format!(
            "{}{}, {:.0}% of the time that is not idle",
            brief(finding.cause_ns),
            if finding.cause_ns - finding.ns > finding.ns / 100 {
                " with other such waits"
            } else {
                ""
            },
            100.0 * finding.cause_ns as f64 / busy as f64
        ),
    };

    let mut sentences =
        vec![format!("{} {}: {}.", name(&first.processes), verdict(first, threads), amount(first))];
    let second = findings
        .iter()
        .find(|finding| finding.cause != first.cause && !finding.is_idle)
        .filter(|finding| {
            !first.is_idle && finding.cause_ns as f64 >= SECOND_SHARE * first.cause_ns as f64
        });
    if first.is_idle {
        let times: Times = threads.iter().map(|thread| thread.times).sum();
        let first_process = threads[0].owner().identity();
        let is_alone = threads.iter().all(|thread| thread.owner().identity() == first_process);
        let who = if is_alone { "It was" } else { "All traced processes together were" };
        sentences.push(match times.on_cpu_ns {
            0 => format!("{who} never on a CPU."),
            ns => format!("{who} on a CPU for only {}.", brief(ns)),
        });
        if times.runnable_ns > times.on_cpu_ns.max(NOTICEABLE_NS) {
            let is_reported = options.reported.contains(&"wakeup");
            let report = if is_reported { "the wakeup report" } else { "-c wakeup" };
            sentences.push(format!(
                "Waits for a CPU took {}; if latency matters, {report} explains the longest.",
                brief(times.runnable_ns)
            ));
        }
    } else if let Some(second) = second {
        sentences.push(format!("After that comes {}: {}.", activity(second), amount(second)));
    }
    let mut commands = [first]
        .into_iter()
        .chain(second)
        .filter_map(|finding| next::command_for(finding, threads, options));
    let next = commands.next();
    let then = commands.find(|command| Some(command) != next.as_ref());
    Diagnosis { cause: keyword(first), sentences, next, then, ..Diagnosis::default() }
}

/// Returns a finding's row in the list of waits, or `None` if it is time on a CPU.
pub fn wait(finding: &Finding<'_>) -> Option<Wait> {
    let Finding { threads, ns, .. } = finding;
    let is_brief = finding.is_idle && finding.cause == Cause::Runnable;
    (finding.cause != Cause::Cpu).then(|| Wait {
        what: format!("{}{}", if is_brief { "briefly " } else { "" }, activity(finding)),
        threads: threads.len(),
        ns: *ns,
        occurrences: finding.occurrences,
        is_idle: finding.is_idle && !is_brief && !is_off_cpu(finding),
        is_sleep: finding.cause == Cause::Sleep,
        may_be_lock: finding.example.is_some_and(|wait| {
            matches!(wait.object, Object::Futex { .. }) && wait.woken_by.is_some()
        }),
    })
}

fn name(tally: &Tally) -> String {
    let name = match tally.largest {
        Some((task, 1)) => task.to_string(),
        Some((task, count)) => format!("{} ({count} processes)", task.comm),
        None => "?".into(),
    };
    if tally.has_one_name() { name } else { name + " among others" }
}

fn keyword(finding: &Finding<'_>) -> &'static str {
    match finding.cause {
        Cause::Cpu => "cpu",
        Cause::Runnable => "runnable",
        Cause::Throttled => "throttled",
        Cause::Stolen => "stolen",
        Cause::Disk => "disk",
        Cause::Fault => "page_fault",
        Cause::Lock => "lock",
        Cause::Kernel => "kernel",
        Cause::Network => "network",
        Cause::Outsider => "other_process",
        Cause::Stopped => "stopped",
        Cause::Sleep => "sleep",
        Cause::Idle => "idle",
        Cause::Child => "child",
    }
}

fn verdict(finding: &Finding<'_>, threads: &[ThreadAccount]) -> String {
    let doing = activity(finding);
    match finding.cause {
        Cause::Cpu if threads.iter().any(|thread| thread.lacks_kernel_time) => {
            "is CPU-bound".into()
        }
        Cause::Cpu => {
            let times: Times = threads.iter().map(|thread| thread.times).sum();
            let place =
                if 2 * times.kernel_ns > times.on_cpu_ns { "the kernel" } else { "its own code" };
            format!("is CPU-bound, running mostly in {place}")
        }
        Cause::Runnable => {
            let largest = finding.others.largest;
            let in_the_way = largest.map(|(task, _)| task.identity());
            // Only the process that ran last is known. Those before it may have run for longer.
            let doing = match largest {
                Some((task, _)) if !task.is_idle() => {
                    format!("waiting for a CPU, mostly right behind {}", name(&finding.others))
                }
                _ => doing,
            };
            match threads.iter().any(|thread| Some(thread.owner().identity()) == in_the_way) {
                // It may be held to a few of the machine's CPUs, or not be spread over them yet.
                true => format!("has more busy threads than CPUs that they ran on, and is {doing}"),
                false => format!("is starved, {doing}"),
            }
        }
        Cause::Throttled => format!("is {doing}"),
        Cause::Stolen => {
            "is losing time that is stolen by the hypervisor, or spent in interrupts".into()
        }
        Cause::Disk => format!("is waiting for the disk, {doing}"),
        Cause::Lock => format!("is contending for a lock, {doing}"),
        Cause::Kernel => format!("is held up in the kernel, {doing}"),
        Cause::Network => format!("is waiting for the network, {doing}"),
        Cause::Outsider => format!("is waiting for another process, {doing}"),
        Cause::Sleep => format!("is mostly asleep, {doing}"),
        Cause::Child => format!("is waiting for a child process, {doing}"),
        Cause::Idle if is_off_cpu(finding) => format!("is mostly {doing}"),
        Cause::Idle => format!("is mostly idle, {doing}"),
        Cause::Fault | Cause::Stopped => format!("is {doing}"),
    }
}

fn is_off_cpu(finding: &Finding<'_>) -> bool {
    finding.example.is_some_and(|wait| wait.object == Object::OffCpu)
}

fn activity(finding: &Finding<'_>) -> String {
    let other = finding.others.largest;
    match (finding.cause, finding.example) {
        (Cause::Cpu, _) => "running on a CPU".into(),
        (Cause::Runnable, _) if other.is_none() => "waiting for a CPU".into(),
        (Cause::Runnable, _) if other.is_some_and(|(task, _)| task.is_idle()) => {
            "waiting for an idle CPU to wake up".into()
        }
        (Cause::Runnable, _) => format!("waiting for a CPU behind {}", name(&finding.others)),
        (Cause::Throttled, _) => "throttled by its cgroup's CPU quota".into(),
        (Cause::Stopped, _) => "stopped by a signal or a debugger".into(),
        (Cause::Fault, _) => "blocked in page faults".into(),
        (_, None) => "stolen by the hypervisor, or spent in interrupts".into(),
        _ if is_off_cpu(finding) => "off CPU, blocked or waiting for one".into(),
        (cause, Some(blocked)) => {
            let object = blocked.object.to_string();
            let is_pooled = cause == Cause::Idle
                && matches!(blocked.object, Object::Futex { is_mutex: false, .. });
            let object = if object.is_empty() || is_pooled {
                String::new()
            } else {
                format!(" on {object}")
            };
            let waker = match 100 * u128::from(finding.others.largest_ns) / u128::from(finding.ns) {
                0 => String::new(),
                90.. => format!(", woken by {}", name(&finding.others)),
                part => format!(", {part}% of it woken by {}", name(&finding.others)),
            };
            format!("blocked in {}{object}{waker}", blocked.on())
        }
    }
}
