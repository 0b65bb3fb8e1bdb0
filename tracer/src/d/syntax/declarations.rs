//! C's declarations, and D's own: inlines and translators.

use super::Parser;
use super::lexer::Token;
use super::tree::{Base, Declaration, Declarator, Derivation, Item, Scope, TypeName};
use crate::d::diagnostic::Result;

const TYPE_WORDS: [&str; 10] =
    ["void", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "string"];
const QUALIFIERS: [&str; 4] = ["const", "volatile", "restrict", "userland"];
const TAGS: [&str; 3] = ["struct", "union", "enum"];
const CLASSES: [&str; 10] = [
    "self",
    "this",
    "typedef",
    "inline",
    "translator",
    "extern",
    "static",
    "auto",
    "register",
    "provider",
];
const RESERVED: &str = "if else sizeof stringof offsetof xlate break case continue default do for goto return switch while";

/// Returns whether D reserves `word`, so that a script cannot declare it as a name.
pub fn is_keyword(word: &str) -> bool {
    [&TYPE_WORDS[..], &QUALIFIERS, &TAGS, &CLASSES].iter().any(|words| words.contains(&word))
        || RESERVED.split(' ').any(|reserved| reserved == word)
}

impl Parser<'_> {
    /// Returns whether `word` can start a type: a basic type, a qualifier, `struct`, `union`,
    /// `enum`, or a typedef's name.
    pub(super) fn begins_type(&self, word: &str) -> bool {
        [&TYPE_WORDS[..], &QUALIFIERS, &TAGS].iter().any(|words| words.contains(&word))
            || self.is_type_name(word)
    }

    fn is_type_name(&self, word: &str) -> bool {
        self.type_names.contains(word) || (self.is_kernel_type)(word)
    }

    /// Returns whether `word` can start a declaration: a type, or a word such as `self`, `typedef`
    /// or `inline`.
    pub(super) fn begins_declaration(&self, word: &str) -> bool {
        CLASSES.contains(&word) || self.begins_type(word)
    }

    /// Skips a `static inline` C function if one comes next, and returns whether it did. The C
    /// library's headers define some, and D calls none.
    pub(super) fn skip_c_function(&mut self) -> Result<bool> {
        let is_word =
            |token: Result<Token>, word: &str| token.ok() == Some(Token::Word(word.into()));
        if !is_word(self.peek(), "static") || !is_word(self.second(), "inline") {
            return Ok(false);
        }
        let span = self.span()?;
        let mut depth = 0;
        loop {
            match self.lexer.next()? {
                Token::End => return span.refuse("this function has no end"),
                Token::Sign("{") => depth += 1,
                Token::Sign("}") if depth <= 1 => return Ok(true),
                Token::Sign("}") => depth -= 1,
                _ => {}
            }
        }
    }

    /// Parses one declaration outside any clause, with its semicolon. The names that a typedef
    /// declares count as types from then on.
    pub(super) fn top_declaration(&mut self) -> Result<Item> {
        let span = self.span()?;
        let class = CLASSES
            .into_iter()
            .find(|class| self.peek().ok() == Some(Token::Word((*class).into())));
        class.iter().try_for_each(|class| self.accept_word(class).map(drop))?;
        let item = match class {
            None => Item::Variables(Scope::Global, self.declaration()?),
            Some("self") => Item::Variables(Scope::Thread, self.declaration()?),
            Some("this") => Item::Variables(Scope::Clause, self.declaration()?),
            Some("static") if span.source.is_none() => Item::Statics(self.declaration()?),
            Some("extern") => Item::Externs(self.declaration()?),
            Some("typedef") => {
                let declaration = self.declaration()?;
                self.type_names.extend(
                    declaration.declarators.iter().filter_map(|declarator| declarator.name.clone()),
                );
                Item::Typedef(declaration)
            }
            Some("inline") => {
                Item::Inline(self.type_name()?, self.expect("=").and_then(|()| self.assignment())?)
            }
            Some("translator") => {
                let output = self.type_name()?;
                let input = self.within("<", Self::type_name, ">")?;
                let members = self.entries(|parser| {
                    Ok((parser.word()?, parser.expect("=").and_then(|()| parser.assignment())?))
                })?;
                Item::Translator { output, input, members }
            }
            Some(class) => return span.refuse(format!("`{class}` is not supported; remove it")),
        };
        self.expect(";").map(|()| item)
    }

    /// Parses a list in braces, in which each entry ends with a semicolon.
    fn entries<T>(&mut self, parse: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("{")?;
        let mut entries = Vec::new();
        while !self.accept("}")? {
            entries.push(parse(self)?);
            self.expect(";")?;
        }
        Ok(entries)
    }

    fn declaration(&mut self) -> Result<Declaration> {
        let span = self.span()?;
        let base = self.base()?;
        let declarators = if self.peek()? == Token::Sign(";") {
            Vec::new()
        } else {
            self.list(Self::declarator_with_bits)?
        };
        declarators.iter().try_for_each(|declarator| {
            declarator.span.require(
                declarator.name.is_some() || declarator.bits.is_some(),
                "syntax error; expected a name",
            )
        })?;
        Ok(Declaration { span, base, declarators })
    }

    /// Parses a type and its declarator, whose name is optional, as in a cast or a parameter.
    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        Ok(TypeName { base: self.base()?, declarator: self.declarator()? })
    }

    /// Parses the base type of a declaration. With no words, it is `int`.
    fn base(&mut self) -> Result<Base> {
        let mut base = Base::Words(Vec::new());
        while let Token::Word(word) = self.peek()? {
            let word = &*word;
            let is_first = matches!(&base, Base::Words(words) if words.is_empty());
            match &mut base {
                _ if QUALIFIERS.contains(&word) => {}
                Base::Words(words) if TYPE_WORDS.contains(&word) => words.push(word.into()),
                _ if is_first && TAGS.contains(&word) => {
                    self.lexer.next()?;
                    base = self.nested(|parser| parser.tagged(word))?;
                    continue;
                }
                _ if is_first && self.is_type_name(word) => base = Base::Named(word.into()),
                _ => break,
            }
            self.lexer.next()?;
        }
        Ok(base)
    }

    fn tagged(&mut self, keyword: &str) -> Result<Base> {
        let tag = (self.peek()? != Token::Sign("{")).then(|| self.word()).transpose()?;
        // Before a backtick is where it is declared, and there is only one such place.
        let tag = tag.map(|tag| tag.rsplit('`').next().unwrap_or_default().into());
        let is_defined = self.peek()? == Token::Sign("{");
        if keyword != "enum" {
            let members = is_defined.then(|| self.entries(Self::declaration)).transpose()?;
            return Ok(Base::Record { is_union: keyword == "union", tag, members });
        }
        let value = |parser: &mut Self| match parser.peek()? {
            Token::Sign("}") => Ok(None),
            _ => Ok(Some((
                parser.word()?,
                parser.accept("=")?.then(|| parser.assignment()).transpose()?,
            ))),
        };
        let values =
            is_defined.then(|| self.within("{", |parser| parser.list(value), "}")).transpose()?;
        Ok(Base::Enumeration {
            tag,
            values: values.map(|values| values.into_iter().flatten().collect()),
        })
    }

    fn declarator_with_bits(&mut self) -> Result<Declarator> {
        let declarator = self.declarator()?;
        Ok(Declarator {
            bits: self.accept(":")?.then(|| self.assignment()).transpose()?,
            ..declarator
        })
    }

    /// Skips the parameter list of a function type, since D calls no C function.
    fn parameters(&mut self) -> Result<()> {
        let parameter = |parser: &mut Self| {
            if parser.accept("...")? { Ok(()) } else { parser.type_name().map(drop) }
        };
        self.nested(|parser| parser.within("(", |inner| inner.list(parameter), ")")).map(drop)
    }

    fn declarator(&mut self) -> Result<Declarator> {
        let mut derivations = Vec::new();
        while self.accept("*")? {
            derivations.push(Derivation::Pointer);
            while QUALIFIERS.iter().any(|word| self.accept_word(word).unwrap_or(false)) {}
        }
        let mut inner =
            Declarator { span: self.span()?, name: None, derivations: Vec::new(), bits: None };
        match self.peek()? {
            Token::Word(_) => inner.name = Some(self.word()?),
            Token::Sign("(") => {
                inner = self.nested(|parser| parser.within("(", Self::declarator, ")"))?
            }
            _ => {}
        }
        let pointers = derivations.len();
        while self.accept("[")? {
            let derivation = match self.peek()? {
                Token::Word(word) if self.begins_type(&word) => {
                    Derivation::Keys(self.nested(|parser| parser.list(Self::type_name))?)
                }
                Token::Sign("]") => Derivation::Array(None),
                _ => Derivation::Array(Some(self.assignment()?)),
            };
            derivations.insert(pointers, derivation);
            self.expect("]")?;
        }
        if self.peek()? == Token::Sign("(") {
            self.parameters()?;
            derivations.insert(pointers, Derivation::Function);
        }
        derivations.append(&mut inner.derivations);
        inner.span.require(
            derivations.len() <= super::MAX_DEPTH as usize,
            "this type is nested too deep",
        )?;
        Ok(Declarator { derivations, ..inner })
    }
}
