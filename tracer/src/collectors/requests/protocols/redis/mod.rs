//! Redis's protocol, RESP 2 and 3. An exchange is a command and its reply.

mod commands;
mod values;

use std::mem;

use bstr::ByteSlice;

use self::values::{Value, Values};
use super::ordered::{Grammar, Outcome};
use super::queue::Queue;
use super::stream::{Lines, Lost, decimal, starts_with};
use super::{Output, Payload, Side, Verdict};
use crate::collectors::requests::protocol::Protocol;

/// This much of an inline command is read.
const MAX_INLINE_BYTES: usize = 128;

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    Verdict::of(is_request(bytes))
}

fn is_request(bytes: &[u8]) -> Option<bool> {
    if let Some(mut rest) = bytes.strip_prefix(b"*") {
        // The number of words, the length of the first, and its first letter.
        for ending in [&b"\r\n$"[..], b"\r\n"] {
            let digits = rest.iter().position(|byte| !byte.is_ascii_digit())?;
            let after = rest.get(digits..digits + ending.len())?;
            if after != ending || decimal(&rest[..digits]).is_none_or(|number| number == 0) {
                return Some(false);
            }
            rest = &rest[digits + ending.len()..];
        }
        return rest.first().map(u8::is_ascii_alphabetic);
    }
    // Other protocols have words such as GET and AUTH too, so only this inline command is believed.
    starts_with(bytes, b"PING\r\n")
}

/// What a command's reply looks like.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Reply {
    #[default]
    Ordinary,
    /// It is sent as the messages of a subscription are, once for each channel.
    Confirmation,
}

#[derive(Default)]
pub(super) struct Redis {
    client: Values,
    inline: Lines,
    server: Values,
    /// In RESP 2, only this tells a published message from a reply that is an array.
    is_subscribed: bool,
    /// The client has asked for no replies: at all, or to its next command.
    is_muted: bool,
    skips_reply: bool,
}

impl Redis {
    fn command(&mut self, words: [&[u8]; 3], queue: &mut Queue<Reply>, output: &mut Output) {
        let is_skipped = mem::take(&mut self.skips_reply);
        let name = commands::name(words[0], words[1]);
        match name {
            Some("CLIENT REPLY") => {
                self.skips_reply = words[2].eq_ignore_ascii_case(b"skip");
                self.is_muted =
                    words[2].eq_ignore_ascii_case(b"off") || (self.is_muted && self.skips_reply);
            }
            Some("RESET") => {
                self.is_muted = false;
                self.is_subscribed = false;
            }
            _ => {}
        }
        if is_skipped || self.skips_reply || self.is_muted || name == Some("REPLCONF ACK") {
            return queue.withdraw_newest(output.events);
        }
        if name.is_some_and(|name| name.ends_with("SUBSCRIBE")) {
            queue.note(Reply::Confirmation);
        }
        if !words[0].is_empty() {
            let name = output.namer.fixed(Protocol::Redis, name.unwrap_or("[unknown command]"));
            queue.name(name, output.events);
        }
    }

    fn inline_command(
        &mut self,
        line: &[u8],
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Result<(), Lost> {
        let mut words = line.fields_with(|character| character.is_ascii_whitespace());
        let words = [(); 3].map(|()| words.next().unwrap_or_default());
        commands::name(words[0], words[1]).ok_or(Lost::Garbled)?;
        self.command(words, queue, output);
        Ok(())
    }

    fn reply(&mut self, value: &Value, queue: &mut Queue<Reply>, output: &mut Output) {
        let expected = queue.oldest().map(|oldest| oldest.note);
        let awaits_confirmation = expected == Some(Reply::Confirmation);
        let may_be_pushed = self.is_subscribed || awaits_confirmation || expected.is_none();
        let is_reply = match value.words()[0] {
            _ if value.kind != b'>' && !(value.kind == b'*' && may_be_pushed) => true,
            b"subscribe" | b"psubscribe" | b"ssubscribe" => {
                self.is_subscribed = true;
                awaits_confirmation
            }
            b"unsubscribe" | b"punsubscribe" | b"sunsubscribe" => {
                self.is_subscribed = value.words()[2] != b"0";
                awaits_confirmation
            }
            b"message" | b"pmessage" | b"smessage" => false,
            _ => value.kind != b'>',
        };
        if is_reply {
            queue.answer(matches!(value.kind, b'-' | b'!'), output);
        }
    }
}

impl Grammar for Redis {
    type Note = Reply;

    fn requests(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Outcome {
        while !input.is_empty() {
            let mut is_inline = !self.inline.is_between();
            if !is_inline && self.client.is_between() {
                let first = *input.head.first().ok_or(Lost::Hidden)?;
                if matches!(first, b'\r' | b'\n') {
                    input.skip(1);
                    continue;
                }
                is_inline = first != b'*';
                queue.begin(output);
            }
            if is_inline {
                if let Some(line) = self.inline.next(input, MAX_INLINE_BYTES)? {
                    self.inline_command(&line, queue, output)?;
                }
                continue;
            }
            match self.client.next(input) {
                Ok(None) => {}
                Ok(Some(value)) if value.is_empty() => queue.withdraw_newest(output.events),
                Ok(Some(value)) => self.command(value.words(), queue, output),
                Err(lost) => {
                    // The command's first words may have come before what was lost.
                    let start = mem::take(&mut self.client).into_start();
                    self.command(start.words(), queue, output);
                    return Err(lost);
                }
            }
        }
        Ok(None)
    }

    fn replies(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Outcome {
        while let Some(value) = self.server.next(input)? {
            self.reply(&value, queue, output);
        }
        Ok(None)
    }

    fn restart(&mut self, side: Side) {
        match side {
            Side::Client => {
                self.client = Values::default();
                self.inline = Lines::default();
            }
            Side::Server => self.server = Values::default(),
        }
    }
}
