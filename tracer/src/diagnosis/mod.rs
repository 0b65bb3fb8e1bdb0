//! The first answer: the cause, and the code. It rests on the paths of requests and of threads.
//! Where a session has none, the summary's own diagnosis stands, which only adds up threads' time.
//!
//! ```text
//! requests, threads ──shares of time──> chain ──links──> sentences
//!                                       causes, culprit, parked
//! ```

mod causes;
mod chain;
mod culprit;
mod doing;
mod evidence;
mod finding;
mod growth;
pub mod holdups;
pub mod hottest;
mod idle;
mod mentions;
mod next;
mod oom;
mod parked;
mod requests;
mod sentences;
mod stuck;
#[cfg(test)]
mod tests;
mod threads;

use self::causes::Cause;
use self::evidence::Evidence;
use self::finding::{Finding, Subject};
use crate::collectors::requests::COLLECTOR as REQUESTS;
use crate::collectors::requests::tables::Role;
use crate::collectors::summary::report::{Diagnosis, Summary};
use crate::collectors::{memory, summary};
use crate::model::options::{Focus, Options};
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::output::report::Section;

/// Replaces the summary's diagnosis, if the session has what a better one takes.
pub fn improve(
    sections: &mut [Section],
    sum: &Sum,
    options: &Options,
    quality: &mut Quality,
    duration_ns: u64,
) {
    let summary = sections.iter_mut().find_map(Section::get_mut::<Summary>);
    let Some(summary) = summary.filter(|_| options.reported.contains(&REQUESTS.name)) else {
        return;
    };
    let evidence = Evidence::new(sum, &summary.threads, options, quality, duration_ns);
    let diagnosis = diagnose(&evidence);
    let waiting_functions = idle::waiting_functions(&evidence);
    let profiles = sections.iter_mut().filter_map(Section::get_mut);
    profiles.for_each(|profile| idle::correct(profile, &waiting_functions));
    replace(sections, quality, diagnosis);
}

/// Gives the summary another diagnosis, if there is one, and shows the sections that bear it out.
pub fn replace(sections: &mut [Section], quality: &mut Quality, diagnosis: Option<Diagnosis>) {
    let summary = sections.iter_mut().find_map(Section::get_mut::<Summary>);
    let Some((summary, diagnosis)) = summary.zip(diagnosis) else { return };
    let is_about_memory = diagnosis.cause == Cause::Memory.keyword();
    // To the summary, a lock whose holder never waits for it looks like a queue of work.
    if diagnosis.cause == Cause::Lock.keyword() {
        summary.waits.iter_mut().for_each(|wait| wait.is_idle &= !wait.may_be_lock);
    }
    // It also takes every sleep for idleness.
    if diagnosis.cause == Cause::Sleep.keyword() {
        summary.waits.iter_mut().for_each(|wait| wait.is_idle &= !wait.is_sleep);
    }
    diagnosis.note.iter().for_each(|note| quality.note(note));
    summary.diagnosis = diagnosis;
    for section in
        sections.iter_mut().filter(|section| section.heading.name == memory::COLLECTOR.name)
    {
        section.is_hidden &= !is_about_memory;
    }
}

/// Returns the diagnosis of slices that have no report, if they have what that takes.
pub fn of(sum: &Sum, options: &Options, quality: &Quality, duration_ns: u64) -> Option<Diagnosis> {
    diagnose(&Evidence::new(sum, &summary::accounts(sum), options, quality, duration_ns))
}

fn diagnose(evidence: &Evidence) -> Option<Diagnosis> {
    let of_incident = evidence.options.focus.and_then(|focus| match focus {
        Focus::Request { started_ns } => requests::one(evidence, started_ns),
        Focus::Stall { tid, ns } => holdups::explain_stall(evidence, tid, ns),
    });
    if let Some(finding) = of_incident {
        return Some(sentences::diagnosis(&[finding], evidence));
    }
    let has_threads = evidence.has_whole_paths();
    let stuck = has_threads.then(|| stuck::find(evidence)).flatten();
    let slow = requests::slowest(evidence, Role::Server);
    let is_deadlock =
        |stuck: &Finding| matches!(stuck.subject, Subject::Stuck { is_deadlock: true, .. });
    let mut findings: Vec<_> = match stuck.as_ref().is_some_and(is_deadlock) {
        true => stuck.into_iter().chain(slow).collect(),
        false => slow.into_iter().chain(stuck).collect(),
    };
    let hung = has_threads.then(|| stuck::hung(evidence)).flatten();
    let is_in_handler =
        |hung: &Finding| matches!(hung.subject, Subject::Hung { handles_request: true, .. });
    let (hung, doubtful): (Vec<_>, Vec<_>) = hung.into_iter().partition(is_in_handler);
    findings.extend(hung);
    // An open request may be a long poll, so anything else that is found is the better answer.
    let unexplained = Vec::from_iter(findings.extract_if(.., |finding| finding.is_unexplained()));
    if findings.is_empty() && has_threads {
        findings.extend(without_slow_requests(evidence));
    }
    findings.extend(unexplained);
    if let Some(kill) = oom::find(evidence) {
        findings.insert(0, kill);
    } else if let Some(growth) = growth::find(evidence) {
        let comes_first =
            findings.first().is_none_or(|first| growth::outweighs(&growth, first, evidence));
        findings.insert(if comes_first { 0 } else { 1 }, growth);
    }
    // Threads that are too brief to have paths can be busy all the same.
    let is_quiet = has_threads && (evidence.serves_requests() || threads::are_quiet(evidence));
    match findings.is_empty() {
        true => is_quiet.then(|| sentences::nothing_wrong(&doubtful, evidence)),
        false => Some(sentences::diagnosis(&findings, evidence)),
    }
}

fn without_slow_requests(evidence: &Evidence) -> Option<Finding> {
    if evidence.serves_requests() {
        return threads::busy(evidence);
    }
    // An event loop looks idle while it awaits its calls.
    let calls = || requests::slowest(evidence, Role::Client);
    threads::critical_path(evidence)
        .or_else(calls)
        .or_else(|| threads::busy(evidence))
        .or_else(|| threads::asleep(evidence))
}
