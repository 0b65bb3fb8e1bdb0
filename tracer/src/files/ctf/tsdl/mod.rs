//! The metadata of CTF 1.8, in its Trace Stream Description Language: here, its blocks.

mod lexer;
mod types;

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use self::lexer::{Lexer, Token};
use super::class::{Class, Clock, EventClass, Metadata, StreamClass};

struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The named types of each scope that is open. A structure's is `struct NAME`.
    scopes: Vec<HashMap<String, Rc<Class>>>,
    depth: u32,
    metadata: Metadata,
}

/// The `key = value;` and the `key := type;` between braces.
#[derive(Default)]
struct Block {
    values: HashMap<String, String>,
    classes: HashMap<String, Rc<Class>>,
}

impl Block {
    fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    fn number<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.text(key)
            .map(|text| text.parse().ok().with_context(|| format!("`{key}` cannot be {text}")))
            .transpose()
    }

    /// Returns the block's byte order, or `None` if it is that of the trace.
    fn is_big_endian(&self) -> Option<bool> {
        self.text("byte_order").filter(|order| *order != "native").map(|order| order != "le")
    }
}

/// Parses the metadata of CTF 1.8. An error names the line and the byte at which it was found.
pub fn parse(text: &[u8]) -> Result<Metadata> {
    let metadata = Metadata { has_named_roles: true, ..Metadata::default() };
    let mut parser =
        Parser { lexer: Lexer::new(text), scopes: vec![HashMap::new()], depth: 0, metadata };
    parser.all().with_context(|| parser.lexer.place())?;
    Ok(parser.metadata)
}

impl<'a> Parser<'a> {
    fn all(&mut self) -> Result<()> {
        self.lexer.advance()?;
        let mut has_trace = false;
        while self.lexer.token != Token::End {
            match self.lexer.token {
                Token::Word(
                    kind @ ("trace" | "env" | "clock" | "stream" | "event" | "callsite"),
                ) => {
                    self.lexer.advance()?;
                    let block = self.block()?;
                    self.add(kind, block)?;
                    has_trace |= kind == "trace";
                }
                Token::Word("typealias" | "typedef") => drop(self.definition()?),
                // Named structures and their like, of which several may share a semicolon.
                _ => {
                    while self.lexer.token != Token::Sign(";") {
                        self.class(false)?;
                    }
                }
            }
            self.expect(";")?;
        }
        ensure!(has_trace, "it has no `trace` block; it is cut short, or it is not CTF metadata");
        Ok(())
    }

    fn add(&mut self, kind: &str, block: Block) -> Result<()> {
        let metadata = &mut self.metadata;
        let class = |key| block.classes.get(key).cloned();
        let name = block.text("name").unwrap_or_default().to_owned();
        match kind {
            "trace" => {
                metadata.is_big_endian = block.is_big_endian() == Some(true);
                metadata.uuid = block.text("uuid").map(String::from);
                metadata.packet_header = class("packet.header");
            }
            "env" => metadata.environment.extend(block.values),
            "clock" => {
                let frequency = block.number("freq")?.unwrap_or(Clock::PLAIN.frequency);
                let offset_seconds = block.number("offset_s")?.unwrap_or(0);
                let offset_cycles = block.number("offset")?.unwrap_or(0);
                metadata.clocks.push((name, Clock { frequency, offset_seconds, offset_cycles }));
            }
            "stream" => metadata.streams.push(StreamClass {
                id: block.number("id")?.unwrap_or(0),
                clock: None,
                packet_context: class("packet.context"),
                event_header: class("event.header"),
                event_context: class("event.context"),
            }),
            "event" => metadata.events.push(EventClass {
                stream_id: block.number("stream_id")?,
                id: block.number("id")?.unwrap_or(0),
                name,
                context: class("context"),
                payload: class("fields"),
            }),
            _ => {}
        }
        Ok(())
    }

    fn block(&mut self) -> Result<Block> {
        let mut block = Block::default();
        self.between_braces(|parser| {
            if parser.definition()? {
                return Ok(());
            }
            if matches!(parser.lexer.token, Token::Word("struct" | "variant" | "enum")) {
                return parser.class(false).map(drop);
            }
            let key = parser.dotted()?.join(".");
            if parser.accept(":=")? {
                block.classes.insert(key, parser.class(false)?);
            } else {
                parser.expect("=")?;
                block.values.insert(key, parser.value()?);
            }
            Ok(())
        })?;
        Ok(block)
    }

    /// Each `entry` ends in a semicolon, and the types that they name are known until the brace.
    fn between_braces(&mut self, mut entry: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect("{")?;
        self.scopes.push(HashMap::new());
        while !self.accept("}")? {
            entry(self)?;
            self.expect(";")?;
        }
        self.scopes.pop();
        Ok(())
    }

    fn value(&mut self) -> Result<String> {
        match self.lexer.token.clone() {
            Token::Text(text) => self.lexer.advance().map(|_| text),
            Token::Word(_) => Ok(self.dotted()?.join(".")),
            _ => Ok(self.integer()?.to_string()),
        }
    }

    fn integer(&mut self) -> Result<i128> {
        let sign = if self.accept("-")? { -1 } else { self.accept("+").map(|_| 1)? };
        let Token::Number(number) = self.lexer.token else { return self.unexpected("a number") };
        self.lexer.advance().map(|_| sign * i128::from(number))
    }

    fn word(&mut self) -> Result<Option<&'a str>> {
        let Token::Word(word) = self.lexer.token else { return Ok(None) };
        self.lexer.advance().map(|_| Some(word))
    }

    fn name(&mut self) -> Result<&'a str> {
        self.word()?.map_or_else(|| self.unexpected("a name"), Ok)
    }

    fn dotted(&mut self) -> Result<Vec<&'a str>> {
        let mut names = vec![self.name()?];
        while self.accept(".")? {
            names.push(self.name()?);
        }
        Ok(names)
    }

    fn accept(&mut self, sign: &'static str) -> Result<bool> {
        if self.lexer.token == Token::Sign(sign) {
            self.lexer.advance().map(|_| true)
        } else {
            Ok(false)
        }
    }

    fn expect(&mut self, sign: &'static str) -> Result<()> {
        if self.accept(sign)? { Ok(()) } else { self.unexpected(&format!("`{sign}`")) }
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        bail!(
            "expected {wanted}, and found {}; the metadata is cut short or damaged",
            self.lexer.found()
        )
    }
}
