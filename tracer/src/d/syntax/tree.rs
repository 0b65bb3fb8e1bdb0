//! A script as it was written.

use crate::d::diagnostic::Span;

#[derive(Clone, Debug)]
pub struct Expression {
    pub span: Span,
    pub kind: Kind,
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Global,
    Thread,
    Clause,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Integer(Literal),
    Text(Vec<u8>),
    Name(Scope, String),
    Aggregation(String),
    Prefix(&'static str, Box<Expression>),
    Postfix(&'static str, Box<Expression>),
    /// Assignments and the comma too.
    Binary(&'static str, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    Call(String, Vec<Expression>),
    Index(Box<Expression>, Vec<Expression>),
    Member {
        of: Box<Expression>,
        name: String,
        is_through_pointer: bool,
    },
    Cast(Box<TypeName>, Box<Expression>),
    Translation(Box<TypeName>, Box<Expression>),
    SizeOf(Box<TypeName>),
    OffsetOf(Box<TypeName>, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Literal {
    pub value: u64,
    pub is_unsigned: bool,
    pub is_long: bool,
    pub is_decimal: bool,
}

#[derive(Clone, Debug)]
pub enum Base {
    /// Such as `unsigned long`.
    Words(Vec<String>),
    Named(String),
    Record {
        is_union: bool,
        tag: Option<String>,
        members: Option<Vec<Declaration>>,
    },
    Enumeration {
        tag: Option<String>,
        values: Option<Vec<(String, Option<Expression>)>>,
    },
}

#[derive(Clone, Debug)]
pub enum Derivation {
    Pointer,
    /// Without a count, it is as long as it is found to be.
    Array(Option<Expression>),
    Function,
    /// The keys of an associative array, or the parameters of an inline.
    Keys(Vec<TypeName>),
}

#[derive(Clone, Debug)]
pub struct Declarator {
    pub span: Span,
    pub name: Option<String>,
    /// In the order in which they apply to the base.
    pub derivations: Vec<Derivation>,
    /// The width of a bit field.
    pub bits: Option<Expression>,
}

#[derive(Clone, Debug)]
pub struct TypeName {
    pub base: Base,
    pub declarator: Declarator,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub span: Span,
    pub base: Base,
    pub declarators: Vec<Declarator>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Expression(Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
}

#[derive(Debug)]
pub struct Clause {
    pub descriptions: Vec<(Span, String)>,
    pub predicate: Option<Expression>,
    pub body: Vec<Statement>,
}

#[derive(Debug)]
pub enum Item {
    Clause(Clause),
    Variables(Scope, Declaration),
    /// Only the prelude has these.
    Statics(Declaration),
    /// Declares the types of kernel variables.
    Externs(Declaration),
    Typedef(Declaration),
    Inline(TypeName, Expression),
    Translator {
        output: TypeName,
        input: TypeName,
        members: Vec<(String, Expression)>,
    },
}

impl Expression {
    /// Returns the expression's direct subexpressions.
    pub fn parts(&self) -> Vec<&Self> {
        self.kind.parts()
    }

    /// Returns the operands of a chain of the operator `sign`, such as `a && b && c`. Any other
    /// expression gives just itself.
    pub fn chain(&self, sign: &str) -> Vec<&Self> {
        match &self.kind {
            Kind::Binary(own, parts) if *own == sign => {
                parts.iter().flat_map(|part| part.chain(sign)).collect()
            }
            _ => vec![self],
        }
    }
}

impl Kind {
    /// Returns the direct subexpressions. Those of an index are its keys, and then what is indexed.
    pub fn parts(&self) -> Vec<&Expression> {
        match self {
            Self::Prefix(_, of)
            | Self::Postfix(_, of)
            | Self::Member { of, .. }
            | Self::Cast(_, of)
            | Self::Translation(_, of) => vec![of],
            Self::Binary(_, parts) => parts.iter().collect(),
            Self::Choice(parts) => parts.iter().collect(),
            Self::Call(_, parts) => parts.iter().collect(),
            Self::Index(of, parts) => parts.iter().chain([&**of]).collect(),
            _ => Vec::new(),
        }
    }
}
