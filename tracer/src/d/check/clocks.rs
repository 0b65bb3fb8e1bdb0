//! Finding the variables that are assigned times.
//!
//! illumos never narrows a variable, so scripts declare `self int last` and keep `timestamp` in it.

use std::collections::HashSet;

use crate::d::syntax::tree::{Expression, Item, Kind, Scope, Statement};

const CLOCKS: [&str; 3] = ["timestamp", "vtimestamp", "walltimestamp"];

#[derive(Default)]
pub struct TimeKeepers(HashSet<(Scope, String)>);

impl TimeKeepers {
    /// Finds the variables to which the clauses in `items` assign an expression that reads a clock.
    pub fn among<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let mut found = Self::default();
        for item in items {
            if let Item::Clause(clause) = item {
                found.search(&clause.body);
            }
        }
        found
    }

    /// Returns whether some clause assigns a time to this variable.
    pub fn contains(&self, scope: Scope, name: &str) -> bool {
        self.0.contains(&(scope, name.into()))
    }

    fn search(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Expression(expression) => {
                    self.reads_clock(expression);
                }
                Statement::If(_, then, otherwise) => {
                    self.search(then);
                    self.search(otherwise);
                }
            }
        }
    }

    /// Returns whether the expression reads a clock, and notes the targets of the assignments
    /// within it that do.
    fn reads_clock(&mut self, expression: &Expression) -> bool {
        let mut reads = false;
        for part in expression.parts() {
            reads |= self.reads_clock(part);
        }
        match &expression.kind {
            Kind::Name(Scope::Global, name) => return CLOCKS.contains(&&**name),
            Kind::Binary("=" | "+=" | "-=", sides) if reads => {
                let target =
                    if let Kind::Index(array, _) = &sides[0].kind { array } else { &sides[0] };
                if let Kind::Name(scope, name) = &target.kind {
                    self.0.insert((*scope, name.clone()));
                }
            }
            _ => {}
        }
        reads
    }
}
