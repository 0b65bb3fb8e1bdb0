//! A comparison in plain sentences.

use super::comparisons::{Backend, Comparison, Contrast, Difference, Site};
use super::names::shortened;
use crate::model::units::brief;

/// Below this ratio to the median ones, the slowest requests have nothing to explain.
const NOTABLE_RATIO: f64 = 1.25;
const BACKENDS: usize = 3;
const CALL_NAMES: usize = 3;

/// Returns a sentence on how the slow requests differ, and one on the calls that a request makes.
/// Either is left out if there is nothing to say.
pub fn of(comparison: &Comparison) -> Vec<String> {
    let subject = &comparison.subject;
    let title = format!("{} in {}", shortened(&subject.name), subject.comm);
    let contrast = comparison.contrast.as_ref().and_then(|contrast| difference(&title, contrast));
    let each = if contrast.is_some() { "A request".into() } else { title };
    let backends = comparison.backends.iter().take(BACKENDS);
    let backends: Vec<_> = backends.map(|backend| calls(backend, comparison.count)).collect();
    let calls =
        (!backends.is_empty()).then(|| format!("{each} makes {}.", backends.join(", and ")));
    contrast.into_iter().chain(calls).collect()
}

/// Returns the mark of what rests on a guess, with a space before it, or else nothing.
pub fn guess_mark(is_inferred: bool) -> &'static str {
    if is_inferred { " [inferred]" } else { "" }
}

fn difference(title: &str, Contrast { slow, median, differences }: &Contrast) -> Option<String> {
    if (slow.mean_ns as f64) < NOTABLE_RATIO * median.mean_ns as f64 {
        return None;
    }
    let largest = differences.first().filter(|place| place.slow_ns > place.median_ns)?;
    Some(format!(
        "{title} takes {} when it is slow and {} at the median. {} of the difference is {}{}.",
        brief(slow.mean_ns),
        brief(median.mean_ns),
        brief((largest.slow_ns - largest.median_ns).min(slow.mean_ns.abs_diff(median.mean_ns))),
        place(largest),
        guess_mark(largest.is_inferred),
    ))
}

/// Returns where the time of a difference goes, and for which call if that is in another process.
pub fn place(Difference { via, site, behind, .. }: &Difference) -> String {
    let mut text = activity(site);
    if via.first().is_some_and(|outermost| outermost.comm != site.comm) {
        text = format!("{} {text}", site.comm);
    }
    if let Some(wait) = via.iter().rfind(|wait| wait.doing.call.is_some()).or(via.last()) {
        let caller = wait.function.clone().unwrap_or_else(|| wait.comm.to_string());
        text += &match &wait.doing.call {
            Some(call) => format!(", for the call {} from {caller}", shortened(call)),
            None => format!(", while {caller} waits"),
        };
    }
    if let Some(other) = behind {
        let who = if site.doing.state == "queued" { "its thread" } else { "the holder" };
        text += &format!("; {who} is then mostly {}", activity(other));
    }
    text
}

fn activity(Site { doing, function, .. }: &Site) -> String {
    let call = doing.call.as_ref().map(|call| format!(" ({})", shortened(call)));
    let function = function.as_ref().map(|function| format!(", in {function}"));
    [Some(doing.phrase.clone()), call, function].into_iter().flatten().collect()
}

fn calls(backend: &Backend, requests: u64) -> String {
    let server = backend.comm.map_or(backend.peer.to_string(), |comm| comm.to_string());
    let number = per_request(backend.calls.count, requests);
    let noun = if number == "1" { "call" } else { "calls" };
    let mut names: Vec<_> = match &backend.by_name[..] {
        [(name, _)] => vec![shortened(name)],
        several => (several.iter().take(CALL_NAMES))
            .map(|(name, calls)| {
                format!("{} x{}", shortened(name), per_request(calls.count, requests))
            })
            .collect(),
    };
    names.extend((backend.by_name.len() > CALL_NAMES).then(|| "and others".into()));
    let mark = guess_mark(backend.calls.is_inferred);
    format!("{number} {noun} to {server} ({}){mark}", names.join("; "))
}

/// Returns a mean with two significant digits, or more if those are before the point.
pub fn per_request(calls: u64, requests: u64) -> String {
    let mean = calls as f64 / requests as f64;
    let decimals = (1.0 - mean.log10().floor()).clamp(0.0, 9.0) as i32;
    let scale = 10f64.powi(decimals);
    ((mean * scale).round() / scale).to_string()
}

#[test]
fn a_mean_number_of_calls_is_rounded_but_never_to_nothing() {
    let shown = [600, 601, 3, 4, 0].map(|calls| per_request(calls, 3));
    assert_eq!(shown, ["200", "200", "1", "1.3", "0"]);
    assert_eq!(per_request(1, 3000), "0.00033");
}
