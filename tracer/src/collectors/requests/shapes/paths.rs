//! Which segments of a path are data: those that look like ids, and those that take many values.

use std::collections::{HashMap, HashSet};

use super::MAX_NAME_BYTES;
use super::route::is_placeholder;

/// What stands for a segment that is data.
pub const ID: &str = "{id}";

/// A position that has taken more values than this under one prefix is crowded.
pub const MAX_VALUES: usize = 50;

const MAX_SEGMENT_BYTES: usize = 64;

/// Returns whether the segment is like gRPC's `package.Service`, which its methods follow.
pub fn is_service(segment: &[u8]) -> bool {
    let mut parts = segment.rsplit(|&byte| byte == b'.');
    let is_word = |part: &[u8]| {
        part.first().is_some_and(u8::is_ascii_alphabetic)
            && part.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !is_token(part)
    };
    let is_type = |part: &[u8]| is_word(part) && part[0].is_ascii_uppercase();
    segment.len() <= 2 * MAX_SEGMENT_BYTES
        && segment.contains(&b'.')
        && parts.next().is_some_and(is_type)
        && parts.all(|part| is_word(part) && part[0].is_ascii_lowercase())
}

/// Returns whether the segment looks like data rather than a word that a programmer chose.
pub fn looks_like_id(segment: &[u8]) -> bool {
    if segment.len() < 8 && segment.iter().all(u8::is_ascii_lowercase) {
        return false;
    }
    let is_separator = |byte: &u8| b"-_.~".contains(byte);
    let is_number =
        segment.iter().any(u8::is_ascii_digit) && !segment.iter().any(u8::is_ascii_alphabetic);
    is_number
        || segment.len() > MAX_SEGMENT_BYTES
        || !segment.iter().all(|byte| byte.is_ascii_alphanumeric() || is_separator(byte))
        || numbers(segment).count() > 2
        || segment.split(is_separator).any(is_token)
}

fn numbers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty())
}

/// Returns whether a run of letters and digits looks made by a machine.
fn is_token(word: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| word.iter().filter(|byte| test(byte)).count();
    let digits = count(u8::is_ascii_digit);
    let capitals = count(u8::is_ascii_uppercase);
    // Such as v1alpha2.
    let is_version = matches!(word, [b'v', b'0'..=b'9', b'a' | b'b', b'l' | b'e', ..]);
    let is_hex = count(u8::is_ascii_hexdigit) == word.len();
    let is_mixed = capitals < word.len() - digits && 3 * capitals > word.len();
    numbers(word).any(|number| number.len() >= 3 && !matches!(number, b"256" | b"512" | b"509"))
        || (is_hex && word.len() >= if digits > 0 { 6 } else { 8 })
        || (word.len() >= 6 && numbers(word).count() > 1 && !(is_version && word.len() < 10))
        || (word.len() >= 8 && is_mixed)
        || (word.len() >= 16 && digits > 2)
        || word.len() >= if capitals == 0 || capitals + digits == word.len() { 24 } else { 48 }
}

/// Takes all HTTP names of a session, and returns a new name for those that have a value in a
/// crowded position.
///
/// The first values of a position get names of their own, since it is not yet known to be crowded.
/// Any further one becomes `{id}`. So a crowded position shows as more than [`MAX_VALUES`] values,
/// `{id}` among them. Names that come from routes should not be given, though those with a
/// placeholder of their own are left alone.
pub fn merge_crowded<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<String, String> {
    // The first segment of each is its method.
    let mut names: Vec<(&str, Vec<&str>)> = names
        .filter(|name| name.len() <= MAX_NAME_BYTES)
        .map(|name| (name, name.split('/').collect()))
        .collect();
    names.retain(|(_, segments)| !segments.iter().any(|&part| part != ID && is_placeholder(part)));
    let longest = names.iter().map(|(_, segments)| segments.len()).max().unwrap_or(0);
    for depth in 1..longest {
        let mut values: HashMap<Vec<&str>, HashSet<&str>> = HashMap::new();
        let can_be_data = |segments: &[&str]| {
            segments.get(depth).is_some_and(|segment| !segment.is_empty())
                && !(depth <= 2 && is_service(segments[1].as_bytes()))
        };
        for (_, segments) in names.iter().filter(|(_, segments)| can_be_data(segments)) {
            values.entry(segments[1..depth].to_vec()).or_default().insert(segments[depth]);
        }
        for (_, segments) in names.iter_mut().filter(|(_, segments)| can_be_data(segments)) {
            if values[&segments[1..depth]].len() > MAX_VALUES {
                segments[depth] = ID;
            }
        }
    }
    let merged = names.into_iter().map(|(name, segments)| (name.to_owned(), segments.join("/")));
    merged.filter(|(old, new)| old != new).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_told_from_words() {
        let ids = "7 2024-01-31 1.2.3 550e8400-e29b-41d4-a716-446655440000 deadbeef 5f3a9c \
            ann@example.com a%20b key=value user:ann order-12345 dQw4w9WgXcQ eyJhbGciOiJIUzI1NiJ9 \
            01ARZ3NDEKTSV4RRFFQ69G5FAV cus_NffrFeUfNV2Hib app.3f2a1b9c.js xKqPzLmWvRtY 名";
        for id in ids.split(' ') {
            assert!(looks_like_id(id.as_bytes()), "{id}");
        }
        let words = "v1 api2 utf-8 index.html oauth2 v1alpha1 v2beta1 sha256 .well-known s3 feed \
            getAllCustomerAccounts SayHello password-reset-confirmation README.md k8s i18n";
        for word in words.split(' ') {
            assert!(!looks_like_id(word.as_bytes()), "{word}");
        }
        assert!(is_service(b"google.pubsub.v1.Publisher") && !is_service(b"index.html"));
    }

    #[test]
    fn only_crowded_positions_are_merged() {
        let names = |count: usize| -> Vec<String> {
            let users = (0..count).map(|number| format!("GET /users/u{number}/cart"));
            let others = ["PUT /users/{id}", "GET /users/", "GET /users/{name}/x", "GET /health"];
            users.chain(others.map(String::from)).collect()
        };
        assert_eq!(merge_crowded(names(49).iter().map(String::as_str)), HashMap::new());
        let merged = merge_crowded(names(50).iter().map(String::as_str));
        assert_eq!(merged.len(), 50);
        assert!(merged.values().all(|name| name == "GET /users/{id}/cart"));
    }
}
