//! Expressions, by precedence climbing.

use super::lexer::Token;
use super::tree::{Expression, Kind, Scope};
use super::{MAX_DEPTH, Parser};
use crate::d::diagnostic::{Result, Span};

/// The binary operators by precedence, the lowest first.
const BINARY: [&str; 11] =
    ["||", "^^", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"];
const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

/// Builds a node, and refuses one deeper than `MAX_DEPTH`. A chain of operators makes as deep a
/// tree as brackets do.
fn node(span: Span, kind: Kind) -> Result<Expression> {
    let depth = 1 + kind.parts().iter().map(|part| part.depth).max().unwrap_or(0);
    span.require(
        depth <= MAX_DEPTH,
        format!("this expression is more than {MAX_DEPTH} deep; split it"),
    )?;
    Ok(Expression { span, kind, depth })
}

impl Parser<'_> {
    /// Parses a full expression, including the comma operator.
    pub(super) fn expression(&mut self) -> Result<Expression> {
        let mut left = self.assignment()?;
        while self.accept(",")? {
            left = node(left.span, Kind::Binary(",", [left, self.assignment()?].into()))?;
        }
        Ok(left)
    }

    /// Parses an expression with no comma at its top level, such as one argument of a call.
    pub(super) fn assignment(&mut self) -> Result<Expression> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            let span = parser.span()?;
            match parser.peek()? {
                Token::Sign(sign) if ASSIGNMENTS.contains(&sign) => {
                    parser.expect(sign)?;
                    node(span, Kind::Binary(sign, [left, parser.assignment()?].into()))
                }
                Token::Sign("?") => {
                    let then = parser.within("?", Self::expression, ":")?;
                    node(span, Kind::Choice([left, then, parser.assignment()?].into()))
                }
                _ => Ok(left),
            }
        })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.prefixed()?;
        while let (span, Token::Sign(sign)) = (self.span()?, self.peek()?) {
            let level = BINARY
                .iter()
                .position(|signs| signs.split(' ').any(|known| known == sign))
                .filter(|level| *level >= loosest);
            let ends_predicate = sign == "/"
                && matches!(self.second(), Ok(Token::Sign("{" | ";" | "/") | Token::End));
            let Some(level) = level.filter(|_| !ends_predicate) else { break };
            self.expect(sign)?;
            left = node(span, Kind::Binary(sign, [left, self.binary(level + 1)?].into()))?;
        }
        Ok(left)
    }

    fn is_at_type_in_brackets(&self) -> bool {
        matches!((self.peek(), self.second()), (Ok(Token::Sign("(")), Ok(Token::Word(word))) if self.begins_type(&word))
    }

    fn prefixed(&mut self) -> Result<Expression> {
        let span = self.span()?;
        let token = self.peek()?;
        let operand = |parser: &mut Self| parser.nested(Self::prefixed).map(Box::new);
        let kind = match token {
            Token::Sign(sign @ ("-" | "+" | "!" | "~" | "*" | "&" | "++" | "--")) => {
                Kind::Prefix(sign, self.expect(sign).and_then(|()| operand(self))?)
            }
            _ if self.is_at_type_in_brackets() => {
                Kind::Cast(self.within("(", Self::type_name, ")")?.into(), operand(self)?)
            }
            _ if self.accept_word("stringof")? => Kind::Prefix("stringof", operand(self)?),
            _ if self.accept_word("sizeof")? => match self.is_at_type_in_brackets() {
                true => Kind::SizeOf(self.within("(", Self::type_name, ")")?.into()),
                false => Kind::Prefix("sizeof", operand(self)?),
            },
            _ => return self.postfixed(),
        };
        node(span, kind)
    }

    fn postfixed(&mut self) -> Result<Expression> {
        let mut of = self.primary()?;
        loop {
            let span = of.span;
            let kind = match self.peek()? {
                Token::Sign("[") => Kind::Index(
                    of.into(),
                    self.within("[", |parser| parser.list(Self::assignment), "]")?,
                ),
                Token::Sign(sign @ ("." | "->")) => {
                    self.expect(sign)?;
                    Kind::Member {
                        of: of.into(),
                        name: self.any_word()?,
                        is_through_pointer: sign == "->",
                    }
                }
                Token::Sign(sign @ ("++" | "--")) => {
                    self.expect(sign).map(|()| Kind::Postfix(sign, of.into()))?
                }
                _ => return Ok(of),
            };
            of = node(span, kind)?;
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        let span = self.span()?;
        let kind = match self.peek()? {
            Token::Sign("(") => return self.within("(", Self::expression, ")"),
            Token::Word(word) if word == "self" || word == "this" => {
                self.lexer.next()?;
                self.expect("->")?;
                Kind::Name(if word == "self" { Scope::Thread } else { Scope::Clause }, self.word()?)
            }
            _ if self.accept_word("xlate")? => {
                let output = self.within("<", Self::type_name, ">")?;
                Kind::Translation(output.into(), self.within("(", Self::expression, ")")?.into())
            }
            _ if self.accept_word("offsetof")? => {
                let of = self.within("(", Self::type_name, ",")?;
                let member = self.any_word()?;
                self.expect(")").map(|()| Kind::OffsetOf(of.into(), member))?
            }
            Token::Word(_) if self.second().ok() == Some(Token::Sign("(")) => {
                let arguments = |parser: &mut Self| {
                    if parser.peek()? == Token::Sign(")") {
                        Ok(Vec::new())
                    } else {
                        parser.list(Self::assignment)
                    }
                };
                Kind::Call(self.word()?, self.within("(", arguments, ")")?)
            }
            Token::Word(_) => Kind::Name(Scope::Global, self.word()?),
            _ => match self.lexer.next()? {
                Token::Integer(literal) => Kind::Integer(literal),
                Token::Text(text) => Kind::Text(text),
                Token::Aggregation(name) => Kind::Aggregation(name),
                _ => return span.refuse("syntax error; expected a value"),
            },
        };
        node(span, kind)
    }
}
