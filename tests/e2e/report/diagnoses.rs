//! The first answer, from recordings of some of the scorecard's programs.

use super::json;

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/diagnoses");

#[test]
fn host_only_each_recording_has_its_cause_and_its_code() {
    for (name, expected, words) in [
        ("aiohttp-blocking-call", "sleep", &["in a queue", "verify_captcha (/srv/feed.py:19)"][..]),
        ("c-leak", "memory", &["grows steadily", "remember_preview (/srv/thumbd.c:19)"]),
        ("flask-many-gets", "network", &["redis-server (", "200 calls of GET", "load_cart ("]),
        ("flask-row-lock", "lock", &["by reserve_unit", "probably", "sleeping, in recount_stock"]),
        ("go-mutex", "lock", &["The wait is in main.addPoint", "in main.publishSnapshot"]),
        ("go-rare-backend", "network", &["but 4 of 216", "pricingd (", "main.fetchPrice"]),
        ("healthy-aiohttp", "none", &["Nothing stands out"]),
        ("java-gc", "gc", &["Analytics.bufferEvents"]),
        ("python-deadlock", "lock", &["deadlocked", "book_meeting", "close_room"]),
        ("sh-slow-step", "cpu", &["its child `xz access.log`"]),
    ] {
        let (cause, answer) = json(&format!("{RECORDINGS}/{name}.tracer")).answer();
        let has_words = words.iter().all(|word| answer.contains(word));
        assert!(cause == expected && has_words, "{name}: {cause}: {answer}");
    }
}
