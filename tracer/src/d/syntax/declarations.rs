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

pub fn is_keyword(word: &str) -> bool {
    [&TYPE_WORDS[..], &QUALIFIERS, &TAGS, &CLASSES].iter().any(|it| it.contains(&word))
        || RESERVED.split(' ').any(|it| it == word)
}

impl Parser<'_> {
    pub(super) fn begins_type(&self, word: &str) -> bool {
        [&TYPE_WORDS[..], &QUALIFIERS, &TAGS].iter().any(|it| it.contains(&word))
            || self.is_type_name(word)
    }

    fn is_type_name(&self, word: &str) -> bool {
        self.type_names.contains(word) || (self.is_kernel_type)(word)
    }

    pub(super) fn begins_declaration(&self, word: &str) -> bool {
        CLASSES.contains(&word) || self.begins_type(word)
    }

    /// The C library's headers define some as `static inline`, and D calls none.
    pub(super) fn skip_c_function(&mut self) -> Result<bool> {
        let is_word =
            |token: Result<Token>, word: &str| token.ok() == Some(Token::Word(word.into()));
        if !is_word(self.peek(), "static") || !is_word(self.second(), "inline") {
            return Ok(false);
        }
        let (span, mut depth) = (self.span()?, 0);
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
                self.type_names
                    .extend(declaration.declarators.iter().filter_map(|it| it.name.clone()));
                Item::Typedef(declaration)
            }
            Some("inline") => {
                Item::Inline(self.type_name()?, self.expect("=").and_then(|()| self.assignment())?)
            }
            Some("translator") => {
                let (output, input) = (self.type_name()?, self.within("<", Self::type_name, ">")?);
                let members = self.entries(|it| {
                    Ok((it.word()?, it.expect("=").and_then(|()| it.assignment())?))
                })?;
                Item::Translator { output, input, members }
            }
            Some(class) => return span.refuse(format!("`{class}` is not supported; remove it")),
        };
        self.expect(";").map(|()| item)
    }

    /// Within braces, each with a semicolon.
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
        let (span, base) = (self.span()?, self.base()?);
        let declarators = if self.peek()? == Token::Sign(";") {
            Vec::new()
        } else {
            self.list(Self::declarator_with_bits)?
        };
        declarators.iter().try_for_each(|it| {
            it.span.require(it.name.is_some() || it.bits.is_some(), "syntax error; expected a name")
        })?;
        Ok(Declaration { span, base, declarators })
    }

    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        Ok(TypeName { base: self.base()?, declarator: self.declarator()? })
    }

    /// With no words, it is `int`.
    fn base(&mut self) -> Result<Base> {
        let mut base = Base::Words(Vec::new());
        while let Token::Word(word) = self.peek()? {
            let (word, is_first) =
                (&*word, matches!(&base, Base::Words(words) if words.is_empty()));
            match &mut base {
                _ if QUALIFIERS.contains(&word) => {}
                Base::Words(words) if TYPE_WORDS.contains(&word) => words.push(word.into()),
                _ if is_first && TAGS.contains(&word) => {
                    self.lexer.next()?;
                    base = self.nested(|it| it.tagged(word))?;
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
        let tag = tag.map(|it| it.rsplit('`').next().unwrap_or_default().into());
        let is_defined = self.peek()? == Token::Sign("{");
        if keyword != "enum" {
            let members = is_defined.then(|| self.entries(Self::declaration)).transpose()?;
            return Ok(Base::Record { is_union: keyword == "union", tag, members });
        }
        let value = |it: &mut Self| match it.peek()? {
            Token::Sign("}") => Ok(None),
            _ => Ok(Some((it.word()?, it.accept("=")?.then(|| it.assignment()).transpose()?))),
        };
        let values = is_defined.then(|| self.within("{", |it| it.list(value), "}")).transpose()?;
        Ok(Base::Enumeration { tag, values: values.map(|it| it.into_iter().flatten().collect()) })
    }

    fn declarator_with_bits(&mut self) -> Result<Declarator> {
        let declarator = self.declarator()?;
        Ok(Declarator {
            bits: self.accept(":")?.then(|| self.assignment()).transpose()?,
            ..declarator
        })
    }

    /// D calls no function of C's, so they are only read past.
    fn parameters(&mut self) -> Result<()> {
        let parameter =
            |it: &mut Self| if it.accept("...")? { Ok(()) } else { it.type_name().map(drop) };
        self.nested(|it| it.within("(", |it| it.list(parameter), ")")).map(drop)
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
            Token::Sign("(") => inner = self.nested(|it| it.within("(", Self::declarator, ")"))?,
            _ => {}
        }
        let pointers = derivations.len();
        while self.accept("[")? {
            let derivation = match self.peek()? {
                Token::Word(word) if self.begins_type(&word) => {
                    Derivation::Keys(self.nested(|it| it.list(Self::type_name))?)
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
