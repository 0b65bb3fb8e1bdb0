//! The shapes of the targets of HTTP requests.

use bstr::ByteSlice;
use foldhash::HashMap;

use super::MAX_NAME_BYTES;
use super::paths::{ID, MAX_VALUES, is_service, looks_like_id};
use super::route::Route;

/// Once this many prefixes are remembered, any new segment is taken for an id.
const MAX_POSITIONS: usize = 16_384;

/// The values that have followed one prefix. Each leads to the index of the next position.
#[derive(Default)]
struct Position {
    words: HashMap<Box<[u8]>, usize>,
    /// How many of the words could be data.
    values: usize,
    is_crowded: bool,
    after_id: Option<usize>,
}

pub(super) struct Targets {
    routes: Vec<Route>,
    /// A tree of the paths that were seen. Its root is the first.
    positions: Vec<Position>,
}

/// Returns the path without its first slash, and without the host before it or the query after it.
fn path(target: &[u8]) -> Option<&[u8]> {
    let end = target.iter().position(|byte| matches!(byte, b'?' | b'#'));
    let target = &target[..end.unwrap_or(target.len())];
    target.strip_prefix(b"/").or_else(|| {
        let (_, rest) = target.split_once_str("://")?;
        Some(rest.split_once_str("/").unwrap_or_default().1)
    })
}

/// Returns the segments without their matrix parameters.
fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let segments = path.split(|&byte| byte == b'/');
    segments.map(|segment| segment.split(|&byte| byte == b';').next().unwrap_or_default())
}

impl Targets {
    pub fn new(routes: Vec<Route>) -> Self {
        Self { routes, positions: vec![Position::default()] }
    }

    /// Adds a space and the shape of the target to `name`, unless the target has no path.
    pub fn write(&mut self, target: &[u8], name: &mut String) {
        let Some(path) = path(target) else {
            return name.push_str(if target == b"*" { " *" } else { "" });
        };
        name.push(' ');
        if let Some(route) = self.routes.iter().find(|route| route.matches(segments(path))) {
            return name.push_str(route.as_str());
        }
        let mut position = Some(0);
        let mut previous: &[u8] = b"/";
        for (depth, segment) in segments(path).enumerate() {
            if name.len() > MAX_NAME_BYTES {
                break;
            }
            let place = match depth {
                _ if previous.is_empty() && !segment.is_empty() => Place::Host,
                0 => Place::First,
                1 => Place::Second(previous),
                _ => Place::Later,
            };
            let word = position.and_then(|position| self.word(position, segment, place));
            name.push('/');
            name.push_str(word.and_then(|_| segment.to_str().ok()).unwrap_or(ID));
            position = word.or_else(|| self.after_id(position?));
            previous = segment;
        }
    }

    /// Returns the position after the segment, unless the segment is data.
    fn word(&mut self, index: usize, segment: &[u8], place: Place) -> Option<usize> {
        let position = &self.positions[index];
        let known = position.words.get(segment).copied();
        if known.is_some() && !position.is_crowded {
            return known;
        }
        let is_value = match place {
            Place::Host => return None,
            Place::First if is_service(segment) => false,
            _ if looks_like_id(segment) => return None,
            Place::Second(first) => !segment.is_empty() && !is_service(first),
            Place::First | Place::Later => !segment.is_empty(),
        };
        if is_value && position.values >= MAX_VALUES {
            self.positions[index].is_crowded = true;
            return None;
        }
        known.or_else(|| {
            let next = self.add_position()?;
            self.positions[index].words.insert(segment.into(), next);
            self.positions[index].values += usize::from(is_value);
            Some(next)
        })
    }

    fn after_id(&mut self, index: usize) -> Option<usize> {
        if self.positions[index].after_id.is_none() {
            self.positions[index].after_id = self.add_position();
        }
        self.positions[index].after_id
    }

    fn add_position(&mut self) -> Option<usize> {
        (self.positions.len() < MAX_POSITIONS).then(|| {
            self.positions.push(Position::default());
            self.positions.len() - 1
        })
    }
}

/// Where in a path a segment is.
#[derive(Clone, Copy)]
enum Place<'a> {
    First,
    /// It follows this one, which may be a service of gRPC.
    Second(&'a [u8]),
    /// It follows two slashes, as a host does.
    Host,
    Later,
}
