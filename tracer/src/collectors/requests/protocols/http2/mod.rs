//! HTTP/2 in clear text, and gRPC. An exchange is a stream that the client opens.

mod frames;
mod hpack;

use std::collections::BTreeMap;
use std::mem;

use self::frames::{
    CONTINUATION, DATA, END_HEADERS, END_STREAM, Frame, GO_AWAY, HEADER_BYTES, HEADERS,
    PUSH_PROMISE, RESET,
};
use self::hpack::{Headers, Table};
use super::queue::MAX_OPEN;
use super::stream::{Lost, Messages, Part, big_endian, starts_with};
use super::{Dissector, Event, ExchangeId, Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const MAX_BLOCK_BYTES: usize = 1 << 16;
/// A greater leap in the streams' numbers is not taken for requests that were hidden.
const MAX_HIDDEN_STREAMS: u32 = 4096;

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    Verdict::of(is_request(bytes))
}

fn is_request(bytes: &[u8]) -> Option<bool> {
    if *bytes.first()? != 0 {
        return starts_with(bytes, PREFACE);
    }
    // The connection was joined late. Frames of other kinds may come before a request.
    let mut rest = bytes;
    loop {
        let frame = Frame::new(rest.first_chunk()?);
        if !frame.is_convincing() {
            return Some(false);
        }
        let (body, after) = rest[HEADER_BYTES..].split_at_checked(frame.length as usize)?;
        if frame.kind == HEADERS {
            let headers = frame.fragment(body).map(|block| Table::default().read(block, true));
            // A request has at least a method, a scheme and a path, of a byte each.
            return Some(frame.length >= 3 && headers.is_some_and(|headers| headers.is_sound));
        }
        rest = after;
    }
}

struct Stream {
    id: ExchangeId,
    is_error: bool,
    /// Frames of the server were hidden since the last that was seen of this stream.
    may_have_ended: bool,
}

impl Stream {
    fn new(id: ExchangeId) -> Self {
        Self { id, is_error: false, may_have_ended: false }
    }
}

/// A block of headers that awaits its CONTINUATION.
struct Block {
    first: Frame,
    bytes: Vec<u8>,
    is_whole: bool,
}

#[derive(Default)]
struct Direction {
    frames: Messages,
    table: Table,
    block: Option<Block>,
    is_lost: bool,
}

impl Direction {
    /// Reads a frame with headers. At the end of a block it returns the first frame, and the block.
    fn headers(&mut self, frame: Frame, body: &[u8]) -> Option<(Frame, Headers)> {
        let fragment = frame.fragment(body);
        let is_whole = fragment.is_some() && body.len() == frame.length as usize;
        let fragment = fragment.unwrap_or_default();
        if self.block.is_some() != (frame.kind == CONTINUATION) {
            self.block = None;
            self.table = Table::default();
            if frame.kind == CONTINUATION {
                return None;
            }
        }
        if self.block.is_none() && frame.has(END_HEADERS) {
            return Some((frame, self.table.read(fragment, is_whole)));
        }
        let block = self.block.get_or_insert(Block { first: frame, bytes: vec![], is_whole: true });
        block.is_whole &= block.bytes.len() + fragment.len() <= MAX_BLOCK_BYTES;
        if block.is_whole {
            block.bytes.extend_from_slice(fragment);
        }
        block.is_whole &= is_whole;
        let block = self.block.take_if(|_| frame.has(END_HEADERS))?;
        Some((block.first, self.table.read(&block.bytes, block.is_whole)))
    }
}

#[derive(Default)]
pub(super) struct Http2 {
    directions: [Direction; 2],
    has_client_spoken: bool,
    /// How much of the client's preface is still to come.
    preface_left: u64,
    streams: BTreeMap<u32, Stream>,
    /// The number of the latest stream.
    latest: u32,
    /// The number of the stream whose request is being read, until it is named.
    unnamed: Option<u32>,
    /// The client may have opened streams since the latest, in bytes that were not seen.
    has_hidden_requests: bool,
    /// Some streams may have ended in bytes that were not seen.
    has_hidden_replies: bool,
    /// Replies were hidden while requests were.
    are_both_hidden: bool,
    /// A stream whose reply was reported before its request, and whether that was an error.
    early_reply: Option<(u32, bool)>,
}

impl Http2 {
    /// Takes over from HTTP/1, whose last request is answered on the first stream.
    pub fn upgraded(first: ExchangeId) -> Self {
        Self { streams: [(1, Stream::new(first))].into(), latest: 1, ..Self::default() }
    }

    fn read(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Result<(), Lost> {
        while let Some(part) = self.directions[side as usize].frames.next(input, HEADER_BYTES)? {
            match part {
                Part::Header(header) => {
                    let frame = Some(Frame::new(&header)).filter(|frame| frame.is_valid());
                    self.start_frame(side, frame.ok_or(Lost::Garbled)?, output);
                }
                Part::Body(header, body) => {
                    self.end_frame(side, Frame::new(&header), &body, output)
                }
            }
        }
        Ok(())
    }

    fn start_frame(&mut self, side: Side, frame: Frame, output: &mut Output) {
        let wanted = match frame.kind {
            HEADERS | PUSH_PROMISE | CONTINUATION => MAX_BLOCK_BYTES,
            GO_AWAY => 4,
            _ => 0,
        };
        self.directions[side as usize].frames.expect(frame.length, wanted);
        let is_new = frame.stream > self.latest && frame.stream % 2 == 1;
        match side {
            Side::Client if is_new && frame.kind == HEADERS => {
                self.end_hidden_replies(output.events);
                self.open(frame.stream, output);
                self.has_hidden_requests = false;
                self.are_both_hidden = false;
                self.unnamed = Some(frame.stream);
            }
            Side::Server if is_new && frame.kind == HEADERS && self.has_hidden_requests => {
                self.open(frame.stream, output);
            }
            Side::Server if matches!(frame.kind, DATA | HEADERS) => {
                self.streams.entry(frame.stream).and_modify(|stream| stream.may_have_ended = false);
            }
            _ => {}
        }
    }

    /// Opens a stream, and any before it that were hidden: clients number them without gaps.
    fn open(&mut self, number: u32, output: &mut Output) {
        let is_near = self.latest > 0 && number - self.latest <= 2 * MAX_HIDDEN_STREAMS;
        let first = if self.has_hidden_requests && is_near { self.latest + 2 } else { number };
        for opened in (first..=number).step_by(2) {
            if self.streams.len() >= MAX_OPEN {
                let oldest = self.streams.pop_first();
                output.events.extend(oldest.map(|(_, stream)| Event::Abandoned(stream.id)));
            }
            // The reply to a hidden request may have been hidden too.
            let may_have_ended = opened < number && self.are_both_hidden;
            self.has_hidden_replies |= may_have_ended;
            self.streams.insert(opened, Stream { may_have_ended, ..Stream::new(output.begin()) });
        }
        self.latest = number;
    }

    fn end_frame(&mut self, side: Side, frame: Frame, body: &[u8], output: &mut Output) {
        match (frame.kind, side) {
            (HEADERS | PUSH_PROMISE | CONTINUATION, _) => {
                match (self.directions[side as usize].headers(frame, body), side) {
                    (Some((first, headers)), Side::Client) => self.request(first, headers, output),
                    (Some((first, headers)), Side::Server) if first.kind == HEADERS => {
                        let accepted =
                            self.streams.get(&first.stream).filter(|_| headers.is_accepted);
                        output.events.extend(accepted.map(|stream| Event::Accepted(stream.id)));
                        self.reply(first, headers.is_error, output.events);
                    }
                    _ => {}
                }
            }
            (DATA, Side::Server) => self.reply(frame, false, output.events),
            (RESET, _) => {
                let stream = self.streams.remove(&frame.stream);
                output.events.extend(stream.map(|stream| Event::Abandoned(stream.id)));
            }
            (GO_AWAY, Side::Server) if body.len() == 4 => {
                let refused = self.streams.split_off(&big_endian(body).saturating_add(1));
                output.events.extend(refused.values().map(|stream| Event::Abandoned(stream.id)));
            }
            _ => {}
        }
    }

    fn request(&mut self, frame: Frame, headers: Headers, output: &mut Output) {
        let Some(number) = self.unnamed.take_if(|number| *number == frame.stream) else { return };
        let Some(&Stream { id, .. }) = self.streams.get(&number) else { return };
        let path = headers.path.as_ref().map(|path| path.bytes());
        let name = match (headers.method.as_ref().map(|method| method.bytes()), path) {
            (Some(method), Some(_)) | (Some(method @ b"CONNECT"), None) => {
                Some(output.namer.http(Protocol::Http2, method, path.unwrap_or_default()))
            }
            _ => None,
        };
        output.events.extend(name.map(|name| Event::Named(id, name)));
        if let Some((_, is_error)) = self.early_reply.take_if(|early| early.0 == number) {
            self.streams.remove(&number);
            output.events.push(Event::Ended { id, is_error });
        }
    }

    fn reply(&mut self, frame: Frame, is_error: bool, events: &mut Vec<Event>) {
        let Some(stream) = self.streams.get_mut(&frame.stream) else {
            if frame.has(END_STREAM) && frame.stream > self.latest {
                self.early_reply = Some((frame.stream, is_error));
            }
            return;
        };
        stream.is_error |= is_error;
        if frame.has(END_STREAM) {
            events.push(Event::Ended { id: stream.id, is_error: stream.is_error });
            self.streams.remove(&frame.stream);
        }
    }

    fn lose_place(&mut self, side: Side, events: &mut Vec<Event>) {
        self.directions[side as usize] = Direction { is_lost: true, ..Direction::default() };
        match side {
            Side::Client => self.has_hidden_requests = true,
            Side::Server => {
                self.has_hidden_replies = true;
                self.streams.values_mut().for_each(|stream| stream.may_have_ended = true);
            }
        }
        if self.has_hidden_requests
            && side == Side::Server
            && !mem::replace(&mut self.are_both_hidden, true)
        {
            events.push(Event::Uncounted);
        }
    }

    /// Ends the streams of which nothing has been seen since frames of the server were hidden.
    fn end_hidden_replies(&mut self, events: &mut Vec<Event>) {
        if mem::take(&mut self.has_hidden_replies) {
            let candidates = self.streams.values().filter(|stream| stream.may_have_ended);
            events.extend((candidates.count() > 1).then_some(Event::Doubtful));
            let ended = self.streams.extract_if(.., |_, stream| stream.may_have_ended);
            events.extend(
                ended.map(|(_, Stream { id, is_error, .. })| Event::EndedEarlier { id, is_error }),
            );
        }
    }
}

impl Dissector for Http2 {
    fn take(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Option<Successor> {
        if side == Side::Client {
            if !mem::replace(&mut self.has_client_spoken, true) && input.head.starts_with(b"P") {
                self.preface_left = PREFACE.len() as u64;
            }
            self.preface_left -= input.skip(self.preface_left);
        }
        let direction = &mut self.directions[side as usize];
        if direction.is_lost
            && let Some(start) = frames::find_boundary(input.head)
        {
            direction.is_lost = false;
            input.skip(start as u64);
        }
        let ending = input.ending();
        if self.directions[side as usize].is_lost || self.read(side, input, output).is_err() {
            self.lose_place(side, output.events);
            // Many servers end a stream with a frame that has no data.
            if let (Side::Server, Some(last @ [0, 0, 0, DATA, END_STREAM, ..])) =
                (side, ending.last_chunk::<HEADER_BYTES>())
            {
                self.reply(Frame::new(last), false, output.events);
            }
        }
        None
    }

    fn pause(&mut self, events: &mut Vec<Event>) {
        self.end_hidden_replies(events);
    }

    fn close(&mut self, events: &mut Vec<Event>) {
        self.end_hidden_replies(events);
        events.extend(mem::take(&mut self.streams).values().map(|open| Event::Abandoned(open.id)));
    }

    fn withdraw(&mut self, events: &mut Vec<Event>) {
        events.extend(mem::take(&mut self.streams).values().map(|open| Event::Withdrawn(open.id)));
    }
}
