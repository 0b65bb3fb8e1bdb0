//! Findings in plain words.

use super::causes::{Cause, Queue};
use super::chain::neighbour;
use super::culprit::Culprit;
use super::doing::{backend, what};
use super::evidence::Evidence;
use super::finding::{Finding, Link, Part, Requests, Subject};
use super::{mentions, next};
use crate::collectors::memory;
use crate::collectors::requests::path::State;
use crate::collectors::requests::report::names::shortened;
use crate::collectors::requests::report::rows::{self, Figures};
use crate::collectors::requests::tables::Role;
use crate::collectors::summary::report::{ChainStep, Diagnosis};
use crate::model::profile::Frame;
use crate::model::task::Task;
use crate::model::units::brief;
use crate::runtimes::code::full_label;

/// A cause with less of the time than this is only the largest of many.
const CLEAR_SHARE: f64 = 0.25;
const UNEXPLAINED: &str = "No thread is at work on it. Unless it is a long poll, it awaits \
                           something that has not come.";

/// Puts the first finding into two sentences, and each of the others into one more. There is at
/// least one.
pub fn diagnosis(findings: &[Finding], evidence: &Evidence) -> Diagnosis {
    let first = &findings[0];
    let best_ns = best_ns(first);
    let detail = details(first, evidence)
        .into_iter()
        .chain(best_ns.filter(|ns| *ns > 0).map(|ns| gain(first, ns, evidence)));
    let mut sentences = vec![headline(first, evidence), Vec::from_iter(detail).join(" ")];
    let is_killed = matches!(first.subject, Subject::Killed { .. });
    let is_large = is_killed || first.links[0].share >= CLEAR_SHARE;
    sentences.extend((!is_large).then(|| "No one cause has most of the time.".into()));
    sentences.extend(first.is_unexplained().then(|| UNEXPLAINED.into()));
    let is_clear = is_large && !first.is_unexplained();
    sentences.extend(largest_name(first, evidence));
    sentences.extend(findings[1..].iter().map(|other| aside(other, evidence)));
    sentences.retain(|sentence| !sentence.is_empty());
    let step = |link: &Link| {
        let function = link.code.as_ref().map(|code| &code.function);
        ChainStep {
            process: link.process,
            what: what(link, evidence),
            ns: (link.share * first.ns() as f64) as u64,
            function: function.map(|frame| name(frame).into()),
            place: function.and_then(Frame::place).map(|(file, line)| (file.into(), line)),
        }
    };
    let is_of_memory = findings.iter().any(|finding| finding.cause().cause == Cause::Memory);
    Diagnosis {
        cause: if is_clear { first.cause().cause } else { Cause::Unknown }.keyword(),
        sentences,
        chain: first.links.iter().map(step).collect(),
        mentions: mentions::of(findings),
        now_ns: best_ns.map(|_| first.ns()),
        best_ns,
        culprit: first.links.last().and_then(|last| culprit(last, evidence)),
        urgency: first.urgency(),
        next: next::command(first, evidence),
        then: None,
        note: is_of_memory.then(|| memory::note_on_estimates(evidence.tables)).flatten(),
    }
}

fn culprit(last: &Link, evidence: &Evidence) -> Option<Task> {
    match last.cause {
        Cause::Runnable => neighbour(last.process.comm, evidence).map(|(other, _)| other),
        _ => last.state.as_ref().and_then(State::other_process).or(Some(last.process)),
    }
}

fn aside(finding: &Finding, evidence: &Evidence) -> String {
    let all = [headline(finding, evidence)].into_iter().chain(details(finding, evidence));
    format!("Also: {}", Vec::from_iter(all).join(" "))
}

/// Where threads are explained, and not requests, says which of those take the most time.
fn largest_name(finding: &Finding, evidence: &Evidence) -> Option<String> {
    let served = evidence.requests_as(Role::Server);
    let names = rows::merge_by(served, |row| &row.kind.name);
    let total_ns: f64 = names.iter().map(|name| name.figures.total_ns() as f64).sum();
    let is_of_threads = matches!(finding.subject, Subject::Threads { .. });
    let largest = names.first().filter(|_| is_of_threads && total_ns > 0.0)?;
    Some(format!(
        "Of the time of requests, {} has the most: {}, at {} at the median.",
        shortened(largest.key),
        percent(largest.figures.total_ns() as f64 / total_ns),
        brief(largest.figures.percentile(50))
    ))
}

/// Says that no cause has been found, and then what may be one all the same.
pub fn nothing_wrong(doubtful: &[Finding], evidence: &Evidence) -> Diagnosis {
    let [cpu, session] = [evidence.cpu_ns(), evidence.duration_ns].map(brief);
    let on_cpu = format!("on a CPU for {cpu} in {session}");
    let served = evidence.requests_as(Role::Server);
    let busiest = rows::merge_by(served, |row| row.kind.process.comm).into_iter().next();
    let (cause, sentences) = match busiest.filter(|served| served.figures.count() > 0) {
        Some(served) => (
            "none",
            [
                healthy(&served.key.text(), &served.figures, evidence),
                format!("The traced threads were {on_cpu}."),
            ],
        ),
        None => {
            let who =
                evidence.first_process().map_or("The target".into(), |process| process.to_string());
            let advice = "If it is slow at times, trace it while it is.";
            (
                "idle",
                [format!("{who} is mostly idle: the traced threads were {on_cpu}."), advice.into()],
            )
        }
    };
    let sentences =
        sentences.into_iter().chain(doubtful.iter().map(|finding| aside(finding, evidence)));
    Diagnosis { cause, sentences: sentences.collect(), ..Diagnosis::default() }
}

fn healthy(program: &str, figures: &Figures, evidence: &Evidence) -> String {
    format!(
        "Nothing stands out: {program} served {}{}, in {} at the median and {} at worst.",
        if evidence.lacks_transfers { "at least " } else { "" },
        counted(figures.count() as usize, "request"),
        brief(figures.percentile(50)),
        brief(figures.max_ns)
    )
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.min(1.0))
}

fn megabytes(bytes: u64) -> String {
    format!("{:.0} MB", bytes as f64 / 1e6)
}

fn headline(finding: &Finding, evidence: &Evidence) -> String {
    let link = &finding.links[0];
    let who = link.process;
    let share = percent(link.share);
    let mut doing = what(link, evidence);
    let opening = match &finding.subject {
        Subject::Stuck { count, ns, is_of_tasks, is_deadlock, .. } => {
            let waiters = counted(*count, if *is_of_tasks { "task" } else { "thread" });
            let verdict = if *is_deadlock { "looks deadlocked" } else { "is stuck" };
            return format!(
                "{who} {verdict}: for {}, {waiters} waited for a lock that nobody released.",
                brief(*ns)
            );
        }
        Subject::Hung { count, ns, .. } => {
            let [threads, session] = [counted(*count, "thread"), brief(*ns)];
            return format!("{who} had {threads} {doing} for all of the session's {session}.");
        }
        Subject::Stalled { ns } => {
            return format!("A thread of {who} has been {doing} for {}, and still is.", brief(*ns));
        }
        Subject::Killed { bytes, others } => {
            let size = bytes.map_or(String::new(), |bytes| format!(" at {}", megabytes(bytes)));
            let more = if *others > 0 { format!(", as were {others} more") } else { String::new() };
            return format!("{who} was killed for lack of memory{size}{more}.");
        }
        Subject::Growth { bytes, final_bytes, ns, .. } => {
            let [gained, size] = [*bytes, *final_bytes].map(megabytes);
            return format!("{who} grows steadily: by {gained} in {}, to {size}.", brief(*ns));
        }
        Subject::Requests(requests) => {
            if let Some((number, name)) = &requests.calls_each {
                let backend = backend(link, evidence).unwrap_or_default();
                doing = format!(
                    "calling {backend}: {number} calls of {} for each request",
                    shortened(name)
                );
            }
            opening(requests)
        }
        Subject::Run { process, ns } if evidence.options.command.is_some() => {
            format!("{process} ran for {}", brief(*ns))
        }
        Subject::Run { process, ns } => format!("{process} was traced for {}", brief(*ns)),
        Subject::Threads { count: 1, ns } => {
            format!(
                "A thread of {who} is not idle for {} of {}",
                brief(*ns),
                brief(evidence.duration_ns)
            )
        }
        Subject::Threads { count, ns } => {
            format!("The {count} threads that are not idle take {} together", brief(*ns))
        }
    };
    let is_named = match &finding.subject {
        Subject::Requests(requests) => requests.kind.process.comm == who.comm,
        Subject::Run { process, .. } => *process == who,
        subject => matches!(subject, Subject::Threads { count: 1, .. }),
    };
    let who = match link.processes {
        _ if is_named => String::new(),
        count if count.is_several() => format!("{} ({count} processes) ", who.comm),
        _ => format!("{who} "),
    };
    let queue = match link.queue {
        Some(Queue::Workers) => "; much of that is time in a queue, behind other such work",
        Some(Queue::Interpreter) => "; much of that is time behind another thread that has the GIL",
        None => "",
    };
    let mark = if link.is_inferred { "probably " } else { "" };
    format!("{opening}, and {share} of that is {mark}{who}{doing}{queue}.")
}

fn opening(Requests { kind, count, median_ns, part, .. }: &Requests) -> String {
    let name = shortened(&kind.name);
    let name = match (kind.role, name.starts_with('[')) {
        (Role::Server, false) => name,
        (Role::Server, true) => format!("A request to {} on {}", kind.process.comm, kind.peer),
        (Role::Client, false) => format!("The call {name} of {}", kind.process),
        (Role::Client, true) => format!("A call of {}", kind.process),
    };
    let median = brief(*median_ns);
    match *part {
        Part::All => format!("{name} takes {median} at the median"),
        Part::One { ns } => format!("{name} took {}", brief(ns)),
        Part::Slow { count: slow, mean_ns } => {
            format!(
                "{name} takes {median} at the median, but {slow} of {count} took {}",
                brief(mean_ns)
            )
        }
        Part::Unfinished { count: 1, longest_ns } => {
            format!("{name} is unfinished after {}", brief(longest_ns))
        }
        Part::Unfinished { count, longest_ns } => {
            format!(
                "{name} has {count} requests that are unfinished after up to {}",
                brief(longest_ns)
            )
        }
    }
}

fn name(frame: &Frame) -> &str {
    frame.qualname.as_deref().unwrap_or(frame.name())
}

fn code_text(code: &Culprit, shows_library: bool) -> String {
    let mut text = full_label(&code.function);
    if let Some(library) = code.library.as_ref().filter(|_| shows_library) {
        text += &format!(", within its calls of {}", name(library));
    }
    if !code.callers.is_empty() {
        text += &format!(", under {}", Vec::from_iter(code.callers.iter().map(name)).join(" and "));
    }
    text
}

/// Returns a sentence for the code of the first link, and one for each further link.
fn details(finding: &Finding, evidence: &Evidence) -> Vec<String> {
    let code =
        |link: &Link| link.code.as_ref().map(|code| code_text(code, link.cause == Cause::Cpu));
    let first = &finding.links[0];
    let own = code(first).map(|code| match (&finding.subject, first.cause) {
        (Subject::Stuck { elsewhere: Some(other), .. }, _) => {
            format!("They wait in {code}, and in {}.", code_text(other, false))
        }
        (Subject::Growth { runner_up: Some(other), .. }, _) => format!(
            "{} of what is new was added by {code}, and {} by {}. Memory counts for the code that \
             used it first, so either may be the one that keeps it.",
            percent(first.share),
            percent(other.share),
            code_text(other, false)
        ),
        (_, Cause::Memory) => {
            format!("{} of what is new was added by {code}.", percent(first.share))
        }
        (_, Cause::Network) => format!("The calls are made by {code}."),
        (_, Cause::Gc | Cause::Runnable | Cause::Throttled) => {
            format!("The code at work is {code}.")
        }
        (_, Cause::Lock | Cause::Child | Cause::OtherProcess | Cause::Event) => {
            format!("The wait is in {code}.")
        }
        _ => match first.code.as_ref().map(|code| code.share).filter(|share| *share <= 0.5) {
            Some(share) => format!("That is spread out, with {} in {code}.", percent(share)),
            None => format!("That is mostly in {code}."),
        },
    });
    let further = finding.links.iter().zip(&finding.links[1..]).enumerate();
    let further = further.map(|(depth, (outer, link))| {
        let who = match outer.cause {
            Cause::Lock if outer.process == link.process => "The holder".into(),
            Cause::Lock => format!("The holder, in {},", link.process),
            _ if link.state == Some(State::BehindTransaction) => "The database".into(),
            _ if depth == 0 => format!("Meanwhile {}", link.process),
            _ => format!("In turn, {}", link.process),
        };
        let mark = if link.is_inferred { "probably " } else { "" };
        let place = code(link).map_or(String::new(), |code| format!(", in {code}"));
        let queue =
            if link.queue == Some(Queue::Workers) { ", with a queue behind it" } else { "" };
        format!("{who} is {mark}{}{place}{queue}.", what(link, evidence))
    });
    own.into_iter().chain(further).collect()
}

/// Returns how long the subject would take if the first link took no time.
fn best_ns(finding: &Finding) -> Option<u64> {
    let has_end = match &finding.subject {
        Subject::Requests(requests) => !matches!(requests.part, Part::Unfinished { .. }),
        Subject::Run { .. } => true,
        _ => false,
    };
    has_end.then(|| (finding.ns() as f64 * (1.0 - finding.links[0].share).max(0.0)) as u64)
}

fn gain(finding: &Finding, best_ns: u64, evidence: &Evidence) -> String {
    let subject = match &finding.subject {
        Subject::Requests(requests) if matches!(requests.part, Part::Slow { .. }) => "those",
        Subject::Run { .. } if evidence.options.command.is_none() => "the same work",
        _ => "it",
    };
    format!("Without that, {subject} would take {} at best.", brief(best_ns))
}
