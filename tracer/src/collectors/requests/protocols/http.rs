//! HTTP/1. It is read line by line, so that a head of any size needs no buffer of that size, and
//! one that is cut short still gives its name or its status.

use bstr::ByteSlice;

use super::Event;
use super::ordered::{Grammar, Outcome};
use super::queue::Queue;
use super::stream::{Lines, Lost, decimal, starts_with};
use super::{Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;

const MAX_START_LINE_BYTES: usize = 8192;
/// The headers that matter here are short.
const MAX_LINE_BYTES: usize = 128;
/// A request line that is this long is believed before its end has come.
const CONVINCING_BYTES: usize = 256;

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    let method_bytes = bytes.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    match bytes.get(method_bytes) {
        None if method_bytes <= 16 => return Verdict::TooShort,
        Some(b' ') if (3..=16).contains(&method_bytes) => {}
        _ => return Verdict::No,
    }
    let line = bytes.lines_with_terminator().next().unwrap_or_default();
    let mut request = httparse::Request::new(&mut []);
    if request.parse(line).is_err() {
        return Verdict::No;
    }
    let is_long_path = line.len() >= CONVINCING_BYTES && line[method_bytes + 1] == b'/';
    if request.version.is_some() || is_long_path { Verdict::Yes } else { Verdict::TooShort }
}

/// The methods whose replies are read differently.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Method {
    Head,
    Connect,
    #[default]
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    StartLine,
    Headers,
    /// This many bytes of the body are left.
    Body(u64),
    ChunkSize,
    /// This many bytes of the chunk are left, with the line ending after it.
    Chunk(u64),
    Trailers,
    UntilClose,
}

/// What [`Reader::next`] has come to.
enum Step {
    /// The caller must read the start line.
    Start,
    /// The headers have ended, and the caller must say what kind of body follows.
    Head,
    End,
}

/// Reads the messages of one direction.
#[derive(Default)]
struct Reader {
    lines: Lines,
    place: Place,
    length: Option<u64>,
    is_chunked: bool,
    upgrades_to_http2: bool,
}

impl Reader {
    fn next(&mut self, input: &mut Payload) -> Result<Option<Step>, Lost> {
        loop {
            match &mut self.place {
                Place::StartLine => return Ok((!input.is_empty()).then_some(Step::Start)),
                Place::UntilClose => return Ok(None),
                Place::Body(left) | Place::Chunk(left) => {
                    *left -= input.skip(*left);
                    match self.place {
                        Place::Body(0) => break,
                        Place::Chunk(0) => self.place = Place::ChunkSize,
                        _ => return Ok(None),
                    }
                }
                Place::Headers | Place::ChunkSize | Place::Trailers => {
                    let Some(line) = self.lines.next(input, MAX_LINE_BYTES)? else {
                        return Ok(None);
                    };
                    match (self.place, matches!(*line, [b'\r', b'\n'] | [b'\n'])) {
                        (Place::ChunkSize, _) => self.place = chunk(&line).ok_or(Lost::Garbled)?,
                        (Place::Headers, true) => return Ok(Some(Step::Head)),
                        (Place::Headers, false) => self.header(&line)?,
                        (_, true) => break,
                        (_, false) => {}
                    }
                }
            }
        }
        *self = Self::default();
        Ok(Some(Step::End))
    }

    fn header(&mut self, line: &[u8]) -> Result<(), Lost> {
        if !matches!(line.first().map(u8::to_ascii_lowercase), Some(b'c' | b't' | b'u')) {
            return Ok(());
        }
        let value = |name: &[u8]| {
            let (start, rest) = line.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| rest.trim_ascii())
        };
        if let Some(length) = value(b"content-length:") {
            self.length = Some(decimal(length).ok_or(Lost::Garbled)?);
        } else if let Some(codings) = value(b"transfer-encoding:") {
            let last = codings.rsplit_str(",").next().unwrap_or_default();
            self.is_chunked = last.trim_ascii().eq_ignore_ascii_case(b"chunked");
        } else if let Some(protocol) = value(b"upgrade:") {
            self.upgrades_to_http2 = protocol.eq_ignore_ascii_case(b"h2c");
        }
        Ok(())
    }

    /// Goes on to the body that the headers announce, or to `otherwise` if they announce none.
    fn start_body(&mut self, otherwise: Place) {
        self.place = if self.is_chunked {
            Place::ChunkSize
        } else {
            self.length.map_or(otherwise, Place::Body)
        };
    }
}

/// Returns what follows the line that gives a chunk's size.
fn chunk(line: &[u8]) -> Option<Place> {
    let digits = line.split_str(";").next()?.trim_ascii_end();
    match u64::from_str_radix(digits.to_str().ok()?, 16).ok()? {
        0 => Some(Place::Trailers),
        size => size.checked_add(2).map(Place::Chunk),
    }
}

#[derive(Default)]
pub(super) struct Http {
    client: Reader,
    server: Reader,
    /// That of the reply being read.
    status: u16,
}

impl Http {
    fn request_line(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Method>,
        output: &mut Output,
    ) -> Result<(), Lost> {
        if self.client.lines.is_between() {
            match input.head.first() {
                // Some clients send an empty line after a body.
                Some(b'\r' | b'\n') => {
                    input.skip(1);
                    return Ok(());
                }
                _ => queue.begin(output),
            }
        }
        let Some(line) = self.client.lines.next(input, MAX_START_LINE_BYTES)? else {
            return Ok(());
        };
        let mut request = httparse::Request::new(&mut []);
        request.parse(&line).map_err(|_| Lost::Garbled)?;
        let method = request.method.ok_or(Lost::Garbled)?;
        queue.note(match method {
            "HEAD" => Method::Head,
            "CONNECT" => Method::Connect,
            _ => Method::Other,
        });
        if let Some(target) = request.path {
            let name = output.namer.http(Protocol::Http, method.as_bytes(), target.as_bytes());
            queue.name(name, output.events);
        }
        self.client.place = Place::Headers;
        Ok(())
    }

    fn status_line(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Method>,
        output: &mut Output,
    ) -> Result<(), Lost> {
        if self.server.lines.is_between() && starts_with(input.head, b"HTTP/1.") == Some(false) {
            return Err(Lost::Garbled);
        }
        // Past the kernel's budget, the status is all that can be seen of a line.
        let start = input.head;
        let line = self.server.lines.next(input, MAX_LINE_BYTES);
        let seen = match &line {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(()),
            Err(_) => start,
        };
        let mut response = httparse::Response::new(&mut []);
        self.status = response.parse(seen).ok().and(response.code).ok_or(Lost::Garbled)?;
        if let Some(oldest) = queue.oldest() {
            oldest.is_error = self.status >= 500;
            output.events.extend((self.status / 100 == 2).then_some(Event::Accepted(oldest.id)));
        }
        self.server.place = Place::Headers;
        line.map(drop)
    }

    /// Decides what follows the headers of a reply, which may be another protocol.
    fn end_head(&mut self, queue: &mut Queue<Method>, output: &mut Output) -> Option<Successor> {
        let method = queue.oldest().map(|oldest| oldest.note).unwrap_or_default();
        match (self.status, method) {
            (101, _) if self.server.upgrades_to_http2 => {
                let first = queue.pop().map(|oldest| oldest.id);
                return Some(first.map_or(Successor::Unknown, Successor::Http2));
            }
            (101, _) | (200..300, Method::Connect) => {
                queue.answer(false, output);
                return Some(Successor::Unknown);
            }
            (100..200, _) => self.server = Reader::default(),
            (204 | 304, _) | (_, Method::Head) => self.server.place = Place::Body(0),
            _ => self.server.start_body(Place::UntilClose),
        }
        None
    }
}

impl Grammar for Http {
    type Note = Method;

    fn requests(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Method>,
        output: &mut Output,
    ) -> Outcome {
        while let Some(step) = self.client.next(input)? {
            match step {
                Step::Start => self.request_line(input, queue, output)?,
                Step::Head => self.client.start_body(Place::Body(0)),
                Step::End => {}
            }
        }
        Ok(None)
    }

    fn replies(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Method>,
        output: &mut Output,
    ) -> Outcome {
        while let Some(step) = self.server.next(input)? {
            match step {
                Step::Start => self.status_line(input, queue, output)?,
                Step::Head => {
                    if let Some(successor) = self.end_head(queue, output) {
                        return Ok(Some(successor));
                    }
                }
                Step::End => queue.answer(self.status >= 500, output),
            }
        }
        Ok(None)
    }

    fn restart(&mut self, side: Side) {
        match side {
            Side::Client => self.client = Reader::default(),
            Side::Server => self.server = Reader::default(),
        }
    }

    fn is_end_of_reply(&self, ending: &[u8]) -> bool {
        (self.server.is_chunked && ending.ends_with(b"\r\n0\r\n\r\n")) || ending == b"0\r\n\r\n"
    }

    fn is_open_ended(&self) -> bool {
        self.server.place == Place::UntilClose
    }
}
