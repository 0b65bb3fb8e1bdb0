//! What a report says of an incident, and whether that is right.

use std::collections::BTreeMap;

use serde_json::Value;

use super::incidents::{Cause, Incident};

/// The deploy doubles the CPU time, but a window has few samples, so less must do.
const LEAST_GROWTH: f64 = 1.3;

pub struct Answer {
    pub cause: String,
    pub text: String,
    pub has_cause: bool,
    pub has_culprit: bool,
}

impl Answer {
    pub fn judge(incident: &Incident, report: &Value) -> Self {
        let ((cause, text), expected) = match incident.cause {
            Cause::Diagnosed(keyword) => (diagnosis(report), keyword),
            Cause::MoreCpu => (change_of_cpu(report), "cpu"),
        };
        let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let has_culprit = words.any(|word| incident.culprits.contains(&word));
        Self { has_cause: cause == expected, has_culprit, cause, text }
    }
}

/// Returns the cause, and the first two sentences, which must hold the whole answer.
pub fn diagnosis(report: &Value) -> (String, String) {
    let diagnosis = &report["reports"]["summary"]["diagnosis"];
    let sentences = diagnosis["sentences"].as_array().into_iter().flatten();
    let text = sentences.take(2).filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
    (diagnosis["cause"].as_str().unwrap_or("missing").into(), text)
}

/// A comparison has no sentences, so this puts its CPU profile into words. Its rows would split a
/// function's few samples among the interpreter's helpers, so each stack counts for its innermost
/// Python function.
fn change_of_cpu(report: &Value) -> (String, String) {
    let mut functions = BTreeMap::<&str, [i64; 2]>::new();
    for stack in report["reports"]["cpu"]["stacks"].as_array().into_iter().flatten() {
        let frames = stack["frames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let innermost = frames.rev().find(|frame| frame.contains(".py:"));
        let name = innermost.and_then(|frame| frame.split(" (").next()).unwrap_or("native code");
        let [before, after] = functions.entry(name).or_default();
        *before += stack["before"].as_i64().unwrap_or_default();
        *after += stack["after"].as_i64().unwrap_or_default();
    }
    let grown = functions.iter().max_by_key(|(_, [before, after])| after - before);
    let Some((name, [its_before, its_after])) = grown else {
        return ("missing".into(), "The comparison has no CPU profile.".into());
    };
    let [before, after] = [0, 1].map(|side| functions.values().map(|sums| sums[side]).sum::<i64>());
    let has_grown = before > 0 && after as f64 >= LEAST_GROWTH * before as f64;
    let text = format!(
        "The CPU profile went from {before} to {after}. \
         It grew most in {name}, from {its_before} to {its_after}."
    );
    (if has_grown { "cpu" } else { "none" }.into(), text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::incidents::ALL;
    use super::*;

    fn judge(name: &str, reports: Value) -> (bool, bool) {
        let incident = ALL.iter().find(|incident| incident.name == name).unwrap();
        let answer = Answer::judge(incident, &json!({ "reports": reports }));
        (answer.has_cause, answer.has_culprit)
    }

    #[test]
    fn the_culprit_must_be_a_whole_word_of_the_first_two_sentences() {
        let says = |cause: &str, sentences: &[&str]| {
            let diagnosis = json!({"cause": cause, "sentences": sentences});
            judge("disk", json!({"summary": {"diagnosis": diagnosis}}))
        };
        assert_eq!(says("disk", &["Slow.", "In append_journal (a.py:1)."]), (true, true));
        assert_eq!(says("cpu", &["Slow.", "In append_journal_2."]), (false, false));
        assert_eq!(says("disk", &["Slow.", "Very.", "In append_journal."]), (true, false));
    }

    #[test]
    fn a_deploy_must_have_added_to_a_profile_that_was_there() {
        let changes = |old: u32, [before, after]: [u32; 2]| {
            let stacks = json!([
                {"frames": ["match_coupons (a.py:1)", "malloc"], "before": before, "after": after},
                {"frames": ["quote (a.py:9)"], "before": old, "after": old},
            ]);
            judge("deploy", json!({"cpu": {"stacks": stacks}}))
        };
        assert_eq!(changes(30, [0, 30]), (true, true));
        assert_eq!(changes(30, [30, 0]), (false, false));
        assert_eq!(changes(0, [0, 30]), (false, true));
    }
}
