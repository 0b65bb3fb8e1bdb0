//! What a script's clauses say, before any is checked. Some providers fit their probes to that.

use std::collections::HashSet;

use crate::d::providers::{Description, Part, Wording};
use crate::d::syntax::tree::{Expression, Item, Kind, Statement};

/// Descriptions that cannot be parsed are left out here, and reported when their clauses are checked.
pub fn of_clauses(scripts: &[(Vec<Item>, Part)]) -> Vec<Wording> {
    let mut all = Vec::new();
    for (items, last) in scripts {
        for item in items {
            let Item::Clause(clause) = item else { continue };
            let texts = clause.descriptions.iter();
            let descriptions =
                texts.flat_map(|(_, text)| Description::parse(text, *last)).collect();
            let mut words = HashSet::new();
            clause.predicate.iter().for_each(|predicate| add_expression(predicate, &mut words));
            add_statements(&clause.body, &mut words);
            all.push(Wording { descriptions, words });
        }
    }
    all
}

/// Returns the names and the strings in an expression.
pub fn of_expression(expression: &Expression) -> HashSet<String> {
    let mut words = HashSet::new();
    add_expression(expression, &mut words);
    words
}

fn add_statements(statements: &[Statement], words: &mut HashSet<String>) {
    for statement in statements {
        let (Statement::Expression(first) | Statement::If(first, ..)) = statement;
        add_expression(first, words);
        if let Statement::If(_, then, otherwise) = statement {
            add_statements(then, words);
            add_statements(otherwise, words);
        }
    }
}

fn add_expression(expression: &Expression, words: &mut HashSet<String>) {
    words.extend(match &expression.kind {
        Kind::Name(_, name) => Some(name.clone()),
        Kind::Text(text) => Some(String::from_utf8_lossy(text).into()),
        Kind::Call(function, arguments)
            if let [Expression { kind: Kind::Name(_, name), .. }] = &arguments[..] =>
        {
            Some(format!("{function}({name})"))
        }
        _ => None,
    });
    expression.parts().into_iter().for_each(|part| add_expression(part, words));
}
