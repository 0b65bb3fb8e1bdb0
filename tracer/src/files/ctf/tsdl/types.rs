//! The types of TSDL.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::Parser;
use super::lexer::Token;
use crate::files::ctf::class::{
    Choice, Class, Integer, Length, MAX_DEPTH, Path, Scope, Selection, Shape,
};

/// An underscore lets a field have the name of a keyword, and is no part of it.
fn field_name(name: &str) -> String {
    name.strip_prefix('_').unwrap_or(name).into()
}

fn path(names: &[&str]) -> Path {
    let within = |prefix: &str| {
        let length = prefix.split('.').count();
        names.get(..length)?.iter().copied().eq(prefix.split('.')).then(|| &names[length..])
    };
    let absolute =
        Scope::ALL.iter().find_map(|&(scope, prefix, _)| Some((Some(scope), within(prefix)?)));
    let (scope, names) = absolute.unwrap_or((None, names));
    Path { scope, outwards: 0, names: names.iter().map(|name| field_name(name)).collect() }
}

impl Parser<'_> {
    /// Parses a `typealias` or a `typedef` if one is next, and returns whether one was.
    pub(super) fn definition(&mut self) -> Result<bool> {
        let Token::Word(keyword @ ("typealias" | "typedef")) = self.lexer.token else {
            return Ok(false);
        };
        self.lexer.advance()?;
        let class = self.class(keyword == "typedef")?;
        if keyword == "typedef" {
            for (name, class) in self.declarators(&class)? {
                self.define(name, class);
            }
        } else {
            let class = self.dimensions(class)?;
            self.expect(":=")?;
            let name = self.type_name(false)?;
            self.define(name, class);
        }
        Ok(true)
    }

    fn define(&mut self, name: String, class: Rc<Class>) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, class);
        }
    }

    fn named(&self, name: &str) -> Result<Rc<Class>> {
        let class = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        class.cloned().with_context(|| format!("there is no type `{name}`"))
    }

    /// Parses the name of a type, which can have several words, like `unsigned long`. If
    /// `is_declared`, the last word is a field's name, and is left unread.
    fn type_name(&mut self, is_declared: bool) -> Result<String> {
        let mut words = Vec::new();
        while let Token::Word(word) | Token::Sign(word @ "*") = self.lexer.token {
            let mut ahead = self.lexer.clone();
            ahead.advance()?;
            if is_declared && !matches!(ahead.token, Token::Word(_) | Token::Sign("*")) {
                break;
            }
            words.extend((word != "const").then_some(word));
            self.lexer = ahead;
        }
        if words.is_empty() { self.unexpected("a type") } else { Ok(words.join(" ")) }
    }

    /// Parses a type: its definition, or the use of its name. `is_declared` says that a declared
    /// name follows it.
    pub(super) fn class(&mut self, is_declared: bool) -> Result<Rc<Class>> {
        let Token::Word(
            keyword @ ("integer" | "floating_point" | "string" | "struct" | "variant" | "enum"),
        ) = self.lexer.token
        else {
            let name = self.type_name(is_declared)?;
            return self.named(&name);
        };
        ensure!(self.depth < MAX_DEPTH, "its types are nested more than {MAX_DEPTH} deep");
        self.lexer.advance()?;
        self.depth += 1;
        let class = match keyword {
            "integer" | "floating_point" => self.number_class(),
            "string" => {
                if self.lexer.token == Token::Sign("{") {
                    self.block()?;
                }
                Class::new(Shape::Text { unit: 1 }, 8)
            }
            _ => self.compound(keyword),
        };
        self.depth -= 1;
        class
    }

    fn number_class(&mut self) -> Result<Rc<Class>> {
        let block = self.block()?;
        let sizes =
            [block.number::<u16>("size")?, block.number("exp_dig")?, block.number("mant_dig")?];
        let bits: u32 = sizes.into_iter().flatten().map(u32::from).sum();
        let integer = Integer {
            bits: Some(bits),
            is_signed: matches!(block.text("signed"), Some("true" | "TRUE" | "1")),
            is_big_endian: block.is_big_endian(),
            clock: block.text("map").and_then(|path| path.split('.').nth(1)).map(String::from),
            ..Integer::default()
        };
        Class::new(
            Shape::Integer(integer),
            block.number("align")?.unwrap_or(if bits.is_multiple_of(8) { 8 } else { 1 }),
        )
    }

    /// A structure, a variant or an enumeration: its definition, or the use of its name.
    fn compound(&mut self, keyword: &str) -> Result<Rc<Class>> {
        let name = self.word()?.map(|name| format!("{keyword} {name}"));
        let mut selector = None;
        let mut container = None;
        if keyword == "variant" && self.accept("<")? {
            selector = Some(path(&self.dotted()?));
            self.expect(">")?;
        } else if keyword == "enum" && self.accept(":")? {
            container = Some(self.class(false)?);
        }
        if self.lexer.token != Token::Sign("{") {
            let class = name.map_or_else(|| self.unexpected("`{`"), |name| self.named(&name))?;
            return match (&class.shape, selector) {
                (Shape::Variant { choices, .. }, selector @ Some(_)) => Class::new(
                    Shape::Variant { selector, choices: choices.clone(), is_optional: false },
                    1,
                ),
                _ => Ok(class),
            };
        }
        let class = match keyword {
            "enum" => {
                let container = container.map_or_else(|| self.named("int"), Ok)?;
                self.enumeration(&container)?
            }
            "variant" => {
                let choice = |(name, class)| Choice { selected_by: Selection::Label(name), class };
                let choices = self.members()?.into_iter().map(choice).collect();
                Class::new(Shape::Variant { selector, choices, is_optional: false }, 1)?
            }
            _ => Class::new(Shape::Structure(self.members()?), self.alignment()?)?,
        };
        name.into_iter().for_each(|name| self.define(name, class.clone()));
        Ok(class)
    }

    fn alignment(&mut self) -> Result<u64> {
        let mut ahead = self.lexer.clone();
        if ahead.advance()? != Token::Word("align") || ahead.advance()? != Token::Sign("(") {
            return Ok(1);
        }
        self.lexer = ahead;
        let alignment = self.integer()?.try_into()?;
        self.expect(")").map(|()| alignment)
    }

    fn members(&mut self) -> Result<Vec<(String, Rc<Class>)>> {
        let mut members = Vec::new();
        self.between_braces(|parser| {
            if !parser.definition()? {
                let class = parser.class(true)?;
                members.extend(
                    parser
                        .declarators(&class)?
                        .into_iter()
                        .map(|(name, class)| (field_name(&name), class)),
                );
            }
            Ok(())
        })?;
        Ok(members)
    }

    fn declarators(&mut self, class: &Rc<Class>) -> Result<Vec<(String, Rc<Class>)>> {
        let mut declared = Vec::new();
        while self.lexer.token != Token::Sign(";") && (declared.is_empty() || self.accept(",")?) {
            declared.push((self.name()?.into(), self.dimensions(class.clone())?));
        }
        Ok(declared)
    }

    fn dimensions(&mut self, class: Rc<Class>) -> Result<Rc<Class>> {
        let mut lengths = Vec::new();
        while self.accept("[")? {
            lengths.push(match self.lexer.token {
                Token::Word(_) => match self.dotted()?[..] {
                    ["env", key] => {
                        let length =
                            self.metadata.environment.get(key).and_then(|text| text.parse().ok());
                        Length::Fixed(length.with_context(|| format!("env.{key} is no length"))?)
                    }
                    ref names => Length::Field(path(names)),
                },
                _ => Length::Fixed(self.integer()?.try_into()?),
            });
            self.expect("]")?;
        }
        lengths
            .into_iter()
            .rev()
            .try_fold(class, |element, length| Class::new(Shape::Array { length, element }, 1))
    }

    fn enumeration(&mut self, container: &Class) -> Result<Rc<Class>> {
        let Shape::Integer(integer) = &container.shape else {
            bail!("an enumeration must be of integers")
        };
        let mut labels = Vec::new();
        let mut next = 0;
        self.expect("{")?;
        while !self.accept("}")? {
            let label = self.value()?;
            let first = if self.accept("=")? { self.integer()? } else { next };
            let last = if self.accept("...")? { self.integer()? } else { first };
            labels.push((field_name(&label), first..=last));
            next = last + 1;
            if self.lexer.token != Token::Sign("}") {
                self.expect(",")?;
            }
        }
        Class::new(
            Shape::Integer(Integer { labels, ..integer.clone() }),
            container.alignment.into(),
        )
    }
}
