//! From trees to the [IR](super::ir): names are resolved, types are checked, and both are dropped.

mod actions;
mod aggregations;
mod assignments;
mod builtins;
mod clauses;
mod hidden;
mod inlines;
mod intrinsics;
mod kernel_types;
mod members;
mod names;
mod operators;
mod outlines;
#[cfg(test)]
mod tests;
mod topology;
mod types;
mod values;
mod wording;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use self::clauses::Effects;
use self::hidden::Hidden;
use self::inlines::{Inline, Translator};
use self::names::Declared;
use self::types::{Type, Types};
use self::values::Value;
use super::diagnostic::{Result, Source, Span};
use super::ir::Program;
use super::providers::{self, Catalog, Site, Subjects, network};
use super::syntax::tree::{Item, Scope};
use super::syntax::{self, Macros, Parser};
use super::{Options, Part};
use crate::arch::Cpu;

const PRELUDE: [&str; 10] = [
    include_str!("../prelude/types.d"),
    include_str!("../prelude/tasks.d"),
    Cpu::HOST.registers().prelude,
    include_str!("../prelude/files.d"),
    include_str!("../prelude/foreign.d"),
    include_str!("../prelude/providers.d"),
    include_str!("../prelude/memory.d"),
    include_str!("../prelude/strings.d"),
    include_str!("../prelude/parsing.d"),
    include_str!("../prelude/locks.d"),
];

struct Checker<'a> {
    program: Program,
    macros: &'a Macros,
    subjects: &'a Subjects,
    catalog: Catalog,
    hidden: Hidden,
    type_names: HashSet<String>,
    types: Types,
    /// Each with whether the script has declared it.
    constants: HashMap<String, (i64, bool)>,
    variables: HashMap<(Scope, String), Declared>,
    /// All names and strings in the script's clauses.
    words: HashSet<String>,
    externs: HashMap<String, Type>,
    inlines: HashMap<String, Rc<Inline>>,
    translators: Vec<Rc<Translator>>,
    /// Whether a clause on a runtime's probes could fire in a process that nothing names.
    has_open_runtime_clause: bool,

    /// The site for which the current clause is being checked.
    site: usize,
    effects: Effects,
    /// What is being checked can never run.
    is_dead: bool,
    /// The aggregations that only such statements have assigned.
    provisional: HashSet<usize>,
    /// The parameters of each inline that is being expanded.
    bindings: Vec<HashMap<String, Value>>,
    /// The variables that hold their values: by size, all there are and how many this statement
    /// has.
    temporaries: HashMap<u32, (Vec<usize>, usize)>,
    /// How many expressions have been checked, which inlines could multiply without end.
    work: u32,
}

/// Parses and checks the scripts, and returns them as one program in the IR. `arguments` are the
/// values of `$0` and on. The error is a message for the user.
pub fn compile(
    sources: &[Source],
    options: Options,
    arguments: Vec<String>,
    subjects: &Subjects,
) -> std::result::Result<Program, String> {
    check(sources, options, arguments, subjects).map_err(|mistake| mistake.describe(sources))
}

fn check(
    sources: &[Source],
    mut options: Options,
    arguments: Vec<String>,
    subjects: &Subjects,
) -> Result<Program> {
    let numbered = sources.iter().enumerate();
    let texts =
        numbered.map(|(index, source)| syntax::take_pragmas(&source.text, index, &mut options));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let macros = Macros {
        arguments,
        target: subjects.pids().first().copied(),
        has_defaults: options.has_default_arguments,
        ..Macros::default()
    };
    let mut type_names = HashSet::new();
    let prelude = PRELUDE.concat() + &topology::prelude(&texts) + &providers::prelude();
    let mut parse = |text: &str| {
        Parser::new(text.as_bytes(), None, &macros, &mut type_names, |_| false).script()
    };
    let mut prelude = parse(&prelude)?;
    let of_network = parse(network::PRELUDE)?;
    let mut scripts = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let items =
            Parser::new(text, Some(index), &macros, &mut type_names, kernel_types::is_typedef)
                .script()?;
        Span { source: Some(index), start: 0 }
            .require(options.allows_empty || !items.is_empty(), "the script is empty")?;
        scripts.push((items, sources[index].last_part));
    }
    let unused = macros.arguments.get(macros.highest_used.get() + 1);
    if let Some(extra) = unused.filter(|_| !options.allows_extra_arguments) {
        return Span::default().refuse(format!(
            "the script does not use the argument {extra:?}; remove it, or use -x argref"
        ));
    }

    let wordings = wording::of_clauses(&scripts);
    if network::is_named(&wordings) {
        prelude.extend(of_network);
    }
    let mut checker = Checker {
        program: Program { options, sources: sources.into(), ..Program::default() },
        macros: &macros,
        subjects,
        catalog: Catalog::new(subjects.clone(), &wordings),
        hidden: Hidden::default(),
        type_names,
        types: Types::default(),
        constants: HashMap::new(),
        variables: HashMap::new(),
        words: wordings.into_iter().flat_map(|clause| clause.words).collect(),
        externs: HashMap::new(),
        inlines: HashMap::new(),
        translators: Vec::new(),
        has_open_runtime_clause: false,
        site: 0,
        effects: Effects::default(),
        is_dead: false,
        provisional: HashSet::new(),
        bindings: Vec::new(),
        temporaries: HashMap::new(),
        work: 0,
    };
    checker.items(prelude, Part::Name)?;
    for (items, last) in scripts {
        let matched = checker.items(items, last)?;
        checker.program.matched.push(matched);
    }
    checker.add_hidden_clauses()?;
    checker.finish()
}

impl Checker<'_> {
    /// Checks declarations and clauses in order, and returns the number of probes that they enable.
    fn items(&mut self, items: Vec<Item>, last: Part) -> Result<usize> {
        let mut matched = 0;
        for item in items {
            match item {
                Item::Clause(clause) => matched += self.clause(&clause, last)?,
                Item::Variables(scope, declaration) => {
                    self.declare_variables(scope, false, &declaration)?
                }
                Item::Statics(declaration) => {
                    self.declare_variables(Scope::Global, true, &declaration)?
                }
                Item::Externs(declaration) => self.declare_externs(&declaration)?,
                Item::Typedef(declaration) => self.declare_types(&declaration)?,
                Item::Inline(name, value) => self.declare_inline(&name, value)?,
                Item::Translator { output, input, members } => {
                    self.declare_translator(&output, &input, members)?
                }
            }
        }
        Ok(matched)
    }

    fn site(&self) -> &Site {
        &self.catalog.sites[self.site]
    }

    fn parser<'t>(&'t mut self, text: &'t str) -> Parser<'t> {
        Parser::new(text.as_bytes(), None, self.macros, &mut self.type_names, |_| false)
    }

    /// Parses and checks a D expression of the compiler's own, with `values` for the names in it.
    fn built_in<const N: usize>(
        &mut self,
        span: Span,
        text: &str,
        values: [(&str, Value); N],
    ) -> Result<Value> {
        let expression = self.parser(text).only_expression()?;
        let bindings = values.map(|(name, value)| (name.into(), value));
        self.with_bindings(bindings.into(), |checker| checker.value(&expression))
            .map_err(|mistake| mistake.at_use(span))
    }
}
