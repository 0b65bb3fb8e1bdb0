//! The patterns of `--route`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::name::printable;

const MAX_BYTES: usize = 180;

/// A pattern such as `/users/{name}`, which is the name of the paths that match it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Route(String);

/// Returns whether a segment stands for any other.
pub(super) fn is_placeholder(segment: &str) -> bool {
    let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.is_empty() && !name.contains(['{', '}']))
}

impl Route {
    /// Reads a pattern, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_malformed = |segment: &str| segment.contains(['{', '}']) && !is_placeholder(segment);
        let fault = if !text.starts_with('/') {
            "must start with a slash, and have no method or host".into()
        } else if text.contains(['?', '#', ';']) {
            "must be only a path, since queries and parameters are never matched".into()
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "must have spaces and other such characters percent-encoded, as they are sent".into()
        } else if text.split('/').any(is_malformed) {
            "must have a name in each pair of braces, and nothing else in that segment".into()
        } else if text.len() > MAX_BYTES {
            format!("must be at most {MAX_BYTES} characters long")
        } else {
            return Ok(Self(text.into()));
        };
        Err(format!(
            "the route `{}` {fault}; an example is /users/{{name}}",
            printable(text.as_bytes())
        ))
    }

    /// Returns the pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns whether a path with these segments matches. A placeholder matches any but an empty
    /// one.
    pub fn matches<'a>(&self, mut segments: impl Iterator<Item = &'a [u8]>) -> bool {
        let matches_next = |pattern: &str| {
            segments.next().is_some_and(|segment| {
                segment == pattern.as_bytes() || (pattern.starts_with('{') && !segment.is_empty())
            })
        };
        self.0[1..].split('/').all(matches_next) && segments.next().is_none()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<Route> for String {
    fn from(route: Route) -> Self {
        route.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_matches_one_segment() {
        let route = Route::parse("/users/{name}/cart").unwrap();
        let matches = |path: &str| route.matches(path.split('/').map(str::as_bytes));
        assert!(matches("users/ann/cart"));
        for path in ["users//cart", "users/ann", "users/ann/cart/1", "users/a/b/cart", "x/a/cart"] {
            assert!(!matches(path), "{path}");
        }
    }

    #[test]
    fn a_bad_pattern_is_explained() {
        for (text, fault) in [
            ("GET /a", "start with a slash"),
            ("/a?b=1", "only a path"),
            ("/a b", "percent-encoded"),
            ("/a/{}", "braces"),
            ("/a/{name}.json", "braces"),
        ] {
            assert!(Route::parse(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
