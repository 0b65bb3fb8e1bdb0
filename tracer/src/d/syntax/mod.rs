//! From text to a tree: here, pragmas, clauses and statements.

mod declarations;
mod expressions;
mod lexer;
pub mod tree;

use std::collections::HashSet;

use bstr::ByteSlice;

pub use self::lexer::Macros;
use self::lexer::{Lexer, Token};
use self::tree::{Clause, Expression, Item, Statement};
use super::Options;
use super::diagnostic::{Result, Span};

/// The deepest that expressions, types and blocks may be nested.
pub const MAX_DEPTH: u32 = 200;

pub struct Parser<'a> {
    lexer: Lexer<'a>,
    /// C cannot be parsed without knowing which words are types.
    type_names: &'a mut HashSet<String>,
    is_kernel_type: fn(&str) -> bool,
    depth: u32,
}

/// Acts on the lines that begin with `#`, and gives the text with spaces in their place.
pub fn take_pragmas(text: &[u8], source: usize, options: &mut Options) -> Result<Vec<u8>> {
    let mut kept = Vec::new();
    let mut is_in_comment = false;
    for line in text.lines_with_terminator() {
        let span = Span { source: Some(source), start: kept.len() };
        let directive = line
            .trim_ascii_start()
            .strip_prefix(b"#")
            .filter(|_| !is_in_comment)
            .map(String::from_utf8_lossy);
        let remark = line.find("//").unwrap_or(line.len());
        let opens = line[..remark].rfind("/*");
        let closes = line.rfind("*/");
        is_in_comment = if opens.or(closes).is_some() {
            opens > closes && !line.contains(&b'"')
        } else {
            is_in_comment
        };
        let Some(directive) = directive else {
            kept.extend(line);
            continue;
        };
        let words: Vec<_> =
            directive.split("/*").next().unwrap_or_default().split_whitespace().collect();
        match words[..] {
            ["pragma", "D", "option", setting] | ["pragma", "option", setting] => {
                options.set(setting).map_err(|error| span.mistake(error))?
            }
            ["pragma", "D", "attributes" | "binding", _, _, ..]
            | ["pragma", "D", "depends_on", "module" | "provider", _] => {}
            ["pragma", "D", "error", ..] | ["error", ..] => {
                return span.refuse(format!("#{}", directive.trim()));
            }
            ["pragma", "D", ..] => {
                return span
                    .refuse("this pragma cannot be read; write #pragma D option NAME=VALUE");
            }
            [] | ["pragma" | "ident" | "line", ..] => {}
            [first, ..] if first.starts_with('!') || first.parse::<u32>().is_ok() => {}
            _ => return span.refuse("this is for the C preprocessor; add -C"),
        }
        kept.extend(line.iter().map(|byte| if *byte == b'\n' { *byte } else { b' ' }));
    }
    Ok(kept)
}

impl<'a> Parser<'a> {
    /// Creates a parser for `text`. `source` is the script's index, or `None` for built-in text.
    /// The typedefs that it parses are added to `type_names`.
    pub fn new(
        text: &'a [u8],
        source: Option<usize>,
        macros: &'a Macros,
        type_names: &'a mut HashSet<String>,
        is_kernel_type: fn(&str) -> bool,
    ) -> Self {
        Self { lexer: Lexer::new(text, source, macros), type_names, is_kernel_type, depth: 0 }
    }

    /// Parses the whole text into its clauses and declarations, in order.
    pub fn script(mut self) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            // A probe description need not be valid tokens, so a lexer error here means a clause.
            match self.peek() {
                Ok(Token::End) => return Ok(items),
                Ok(Token::Sign(";")) => self.expect(";")?,
                _ if self.skip_c_function()? => {}
                Ok(Token::Word(word))
                    if self.begins_declaration(&word)
                        && self.second().ok() != Some(Token::Sign(":")) =>
                {
                    items.push(self.top_declaration()?)
                }
                _ => items.push(Item::Clause(self.clause()?)),
            }
        }
    }

    /// Parses one expression from the start of the text, and ignores anything after it.
    pub fn only_expression(mut self) -> Result<Expression> {
        self.expression()
    }

    fn clause(&mut self) -> Result<Clause> {
        let mut descriptions = vec![self.lexer.description()?];
        while self.accept(",")? {
            descriptions.push(self.lexer.description()?);
        }
        let predicate = self
            .accept("/")?
            .then(|| self.expression().and_then(|predicate| self.expect("/").map(|()| predicate)))
            .transpose()?;
        let is_bare = predicate.is_none() && self.peek()? == Token::End;
        Ok(Clause {
            descriptions,
            predicate,
            body: if is_bare { Vec::new() } else { self.block()? },
        })
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.accept("}")? {
            statements.extend(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Vec<Statement>> {
        self.nested(|parser| match parser.peek()? {
            Token::Sign(";") => parser.expect(";").map(|()| Vec::new()),
            Token::Sign("{") => parser.block(),
            _ if parser.accept_word("if")? => {
                let condition = parser.within("(", Self::expression, ")")?;
                let then = parser.statement()?;
                let otherwise =
                    if parser.accept_word("else")? { parser.statement()? } else { Vec::new() };
                Ok(vec![Statement::If(condition, then, otherwise)])
            }
            _ => {
                let expression = parser.expression()?;
                if parser.peek()? != Token::Sign("}") {
                    parser.expect(";")?;
                }
                Ok(vec![Statement::Expression(expression)])
            }
        })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.span()?.require(
            self.depth < MAX_DEPTH,
            format!("this is nested more than {MAX_DEPTH} deep"),
        )?;
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    fn within<T>(
        &mut self,
        open: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
        close: &'static str,
    ) -> Result<T> {
        self.expect(open)?;
        let inner = parse(self)?;
        self.expect(close).map(|()| inner)
    }

    /// Parses one or more items, with commas between them.
    fn list<T>(&mut self, parse: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.accept(",")? {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    fn span(&mut self) -> Result<Span> {
        self.lexer.skip_space()
    }

    fn peek(&self) -> Result<Token> {
        self.lexer.clone().next()
    }

    fn second(&self) -> Result<Token> {
        let mut ahead = self.lexer.clone();
        ahead.next().and_then(|_| ahead.next())
    }

    fn accept_token(&mut self, token: &Token) -> Result<bool> {
        if self.peek()? == *token { self.lexer.next().map(|_| true) } else { Ok(false) }
    }

    fn accept(&mut self, sign: &'static str) -> Result<bool> {
        self.accept_token(&Token::Sign(sign))
    }

    fn accept_word(&mut self, word: &str) -> Result<bool> {
        self.accept_token(&Token::Word(word.into()))
    }

    fn expect(&mut self, sign: &'static str) -> Result<()> {
        if self.accept(sign)? {
            Ok(())
        } else {
            self.span()?.refuse(format!("syntax error; expected `{sign}`"))
        }
    }

    /// Reads a word even if it is a keyword, because the members of the kernel's structures can
    /// have names that D reserves.
    fn any_word(&mut self) -> Result<String> {
        let span = self.span()?;
        if let Token::Word(word) = self.lexer.next()? {
            Ok(word)
        } else {
            span.refuse("syntax error; expected a name")
        }
    }

    fn word(&mut self) -> Result<String> {
        let span = self.span()?;
        let word = self.any_word()?;
        span.require(!declarations::is_keyword(&word), "syntax error; expected a name")
            .map(|()| word)
    }
}
