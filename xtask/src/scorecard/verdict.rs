//! Whether a diagnosis is right.

use serde_json::Value;

use super::case::Case;

const UNITS: [&str; 6] = ["ns", "us", "µs", "ms", "s", "MB"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Right,
    Vague,
    Wrong,
}

/// The first two sentences, which must hold the whole answer.
pub fn answer(diagnosis: &Value) -> String {
    let sentences = diagnosis["sentences"].as_array().into_iter().flatten();
    sentences.take(2).filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

/// Returns the verdict, and what it would take to be right.
pub fn judge(case: &Case, diagnosis: &Value) -> (Verdict, String) {
    let cause = diagnosis["cause"].as_str().unwrap_or("missing");
    let means_healthy = |cause: &str| matches!(cause, "none" | "idle");
    let is_healthy = case.causes.iter().all(|cause| means_healthy(cause));
    let is_acceptable = match means_healthy(cause) {
        true => is_healthy,
        false => case.causes.iter().any(|acceptable| acceptable == cause),
    };
    if !is_acceptable {
        let verdict =
            if cause == "unclear" && !is_healthy { Verdict::Vague } else { Verdict::Wrong };
        return (verdict, format!("{cause}, not {}", case.causes.join(" or ")));
    }
    let answer = answer(diagnosis);
    let mut missing = case.words.clone();
    missing.retain(|choices| !choices.split('|').any(|word| has_word(&answer, word)));
    if missing.is_empty() {
        return (Verdict::Right, cause.into());
    }
    (Verdict::Vague, format!("{cause}, without {}", missing.join(", ")))
}

/// A part of a longer name does not count, nor does a number that is a time, a size or a share.
fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(start, _)| {
        let after = &text[start + word.len()..];
        let next = after.split([' ', ',', '.', ':', ';']).nth(1).unwrap_or_default();
        let is_measure = after.starts_with('%') || after.starts_with(' ') && UNITS.contains(&next);
        let is_other_number = is_measure && word.parse::<u64>().is_ok();
        !(text[..start].ends_with(is_in_name) || after.starts_with(is_in_name) || is_other_number)
    })
}

#[cfg(test)]
mod tests {
    use super::has_word;

    #[test]
    fn only_whole_words_and_plain_counts_match() {
        assert!(has_word("made by main.loadCart (a.go:3).", "loadCart"));
        assert!(!has_word("made by load_cart_items.", "load_cart"));
        assert!(has_word("takes 200 ms: 200 GETs each", "200"));
        assert!(!has_word("takes 200 ms, or 200% of 1200 calls", "200"));
    }
}
