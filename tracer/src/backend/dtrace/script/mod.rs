//! From a plan to one D program.
//!
//! Clauses are written once, with `$NAME` for each [fact](super::dialect) that differs between
//! systems. They keep to the D that all four have: no `if`, and no loops. `this->group` is above 0
//! in a clause of a traced task.

mod arrays;
mod calls;
mod identity;
mod schedule;
mod selection;
mod stacks;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};

pub use self::schedule::state;
pub use self::selection::{Group, groups};
use super::setup::Setup;
use crate::model::options::Options;

const OPTIONS: [&str; 7] = [
    "quiet",
    "bufsize=$RECORD_BUFFER",
    "aggsize=$AGGREGATION_BUFFER",
    "dynvarsize=32m",
    "strsize=256",
    "switchrate=20hz",
    "aggrate=20hz",
];
const USUAL_INTERVAL: Duration = Duration::from_millis(200);
const GROUP_INTERVAL: Duration = Duration::from_millis(500);

/// What a script is made from, beside its setup.
pub struct Setting {
    /// It frames the records. No target can know it, so no name can forge one.
    pub marker: String,
    pub tracer_pid: u32,
    /// The group of each process that is a target already.
    pub members: BTreeMap<u32, i64>,
}

/// A place in the script at which collectors add clauses, in the order of their list. Where the
/// backend has a clause of its own, those come before it, and [`Script::join`] adds to it.
///
/// A move is a thread's change of state. There is one if `this->next`, the new state, is not 0.
/// `this->was` is then the old one, `this->ns` the time in that, and `this->now` the time. The
/// thread is `this->thread`, and in `this->its_group`.
#[derive(Clone, Copy, PartialEq)]
pub enum Point<'a> {
    /// Before the entry of a system call is counted under `this->operation`, which is 0 so far.
    CallEntry,
    /// The clause of a call that has moved `this->bytes` on a socket.
    Transfer { is_write: bool },
    /// The move at `$EXEC` that ends the id which a thread had before.
    Renumbering,
    /// Before any task, traced or not, leaves a CPU.
    Switch,
    /// The clause of a move off a CPU, after `this->ran` of CPU time.
    Departure,
    /// A move onto a CPU, at `$ON_CPU`.
    Arrival,
    /// A move at these probes, which fire in the thread itself.
    OwnMove(&'a str),
    /// The clause that completes any move, at these probes.
    Move(&'a str),
    /// After all moves.
    AfterMoves,
    /// After all else that counts: the place for clauses that depend on no others.
    Last,
    /// The clause that ends each interval.
    Tick,
}

pub struct Script<'a> {
    pub setup: &'a Setup<'a>,
    setting: &'a Setting,
    groups: Vec<Group>,
    pub options: Vec<String>,
    /// Those of arrays and global variables. The others are declared as they are used.
    pub declarations: BTreeSet<&'static str>,
    clauses: Vec<Clause>,
    /// The probes whose clauses ask whether the task is traced.
    asking: BTreeSet<String>,
    /// The statements that print the aggregations.
    reports: Vec<String>,
    /// Whether there are stacks without kernel frames, and with them.
    has_stacks: [bool; 2],
    /// The collectors' statements for the backend's clause at the current point.
    joined: Vec<String>,
    /// The variables that are set while a thread is in a system call, with their values.
    call_variables: Vec<(&'static str, &'static str)>,
}

struct Clause {
    probes: BTreeSet<String>,
    predicate: String,
    statements: Vec<String>,
}

impl Clause {
    fn text(&self, rewrite: impl Fn(&str) -> String) -> String {
        let probes = Vec::from_iter(self.probes.iter().map(String::as_str)).join(",\n");
        let predicate = if self.predicate.is_empty() {
            String::new()
        } else {
            format!("/{}/\n", rewrite(&self.predicate))
        };
        let statements: String = self
            .statements
            .iter()
            .map(|statement| format!("\t{};\n", rewrite(statement)))
            .collect();
        format!("{probes}\n{predicate}{{\n{statements}}}\n")
    }
}

/// Returns the D program for a plan. Fails if the plan asks for something that DTrace or this
/// dialect cannot do.
pub fn generate(setup: &Setup, setting: &Setting) -> Result<String> {
    let groups = groups(setup.plan)?;
    for (collector, part) in setup.collectors() {
        if let Some(reason) = part.refusal_on(setup.dialect) {
            bail!("DTrace on {} cannot give {collector}: {reason}", setup.dialect.name);
        }
    }
    let mut script = Script {
        setup,
        setting,
        groups,
        options: OPTIONS.map(String::from).into(),
        declarations: BTreeSet::new(),
        clauses: Vec::new(),
        asking: BTreeSet::new(),
        reports: Vec::new(),
        has_stacks: [false; 2],
        joined: Vec::new(),
        call_variables: Vec::new(),
    };
    script.begin();
    script.identify_calls();
    script.count_calls()?;
    script.count_bytes()?;
    script.follow_threads()?;
    script.count_stacks()?;
    script.reach(Point::Last)?;
    // On Linux a timer's probe can come between two clauses. An exit is noted before the process
    // leaves its group, or that probe would adopt it again.
    script.note_births_and_exits();
    script.follow_processes();
    script.end()?;
    script.into_text()
}

impl Script<'_> {
    fn begin(&mut self) {
        self.clause("BEGIN", "", &[self.record("began", &["timestamp", "walltimestamp"], &[])]);
        self.seed();
    }

    fn end(&mut self) -> Result<()> {
        let reports = std::mem::take(&mut self.reports);
        let plan = self.setup.plan;
        let wanted = plan.slice_interval.or(plan.targets.rules.as_ref().map(|_| GROUP_INTERVAL));
        let interval = wanted.unwrap_or(USUAL_INTERVAL);
        let probe = format!("tick-{}ms", interval.as_millis());
        let mut last = [self.report_stacks(), reports.clone()].concat();
        let mut tick = if wanted.is_some() { reports } else { Vec::new() };
        tick.extend(self.reach(Point::Tick)?);
        tick.push(self.record("tick", &["timestamp"], &[]));
        self.clause(&probe, "", &tick);
        last.push(self.record("ended", &["timestamp"], &[]));
        self.clause("END", "", &last);
        Ok(())
    }

    /// Lets the collectors add their clauses, and returns their statements for the backend's own.
    fn reach(&mut self, point: Point) -> Result<Vec<String>> {
        self.setup.parts(|_| true).iter().try_for_each(|part| (part.write)(self, point))?;
        Ok(std::mem::take(&mut self.joined))
    }

    /// Adds a statement to the backend's clause at the current point.
    pub fn join(&mut self, statement: impl Into<String>) {
        self.joined.push(statement.into());
    }

    /// Adds a clause, leaving out statements that are empty. An empty predicate is true.
    pub fn clause(&mut self, probes: &str, predicate: &str, statements: &[impl AsRef<str>]) {
        let probes = self.expand(probes).replace("CALL", "");
        let probes: BTreeSet<_> = probes.split(", ").map(String::from).collect();
        let statements: Vec<_> = statements
            .iter()
            .map(|statement| statement.as_ref().to_owned())
            .filter(|statement| !statement.is_empty())
            .collect();
        if predicate.contains("this->group")
            || statements.iter().any(|statement| statement.contains("this->group"))
        {
            self.asking.extend(probes.iter().cloned());
        }
        self.clauses.push(Clause { probes, predicate: predicate.into(), statements });
    }

    /// Returns the probes at the entries of these calls, and the test that one is for them.
    pub fn entries_of(&self, calls: &[&str], suffixes: &[&str]) -> (String, String) {
        self.probes_of("$ENTRY", calls, suffixes)
    }

    fn probes_of(&self, probe: &str, calls: &[&str], suffixes: &[&str]) -> (String, String) {
        let probe = self.expand(probe);
        let test = self.expand("$IS_CALL");
        let names = calls
            .iter()
            .flat_map(|call| suffixes.iter().map(move |suffix| format!("{call}{suffix}")));
        let mut probes = Vec::new();
        let mut tests = BTreeSet::new();
        for name in names {
            let abis = self.setup.dialect.abis;
            let numbers =
                [0, 1].map(|index| abis.get(index).and_then(|abi| abi.syscall_number(&name)));
            if abis.is_empty() || numbers != [None; 2] {
                // No call has so large a number.
                let [number, foreign] = numbers.map(|number| number.unwrap_or(1 << 32).to_string());
                tests.insert(test.replace("NUMBER", &number).replace("FOREIGN", &foreign));
                probes.push(probe.replace("CALL", &name));
            }
        }
        (probes.join(", "), format!("({})", Vec::from_iter(tests).join(" || ")))
    }

    /// Returns the statement that prints a record at once.
    pub fn record(&self, kind: &str, numbers: &[&str], texts: &[&str]) -> String {
        let arguments = numbers
            .iter()
            .map(|number| format!(", (int64_t)({number})"))
            .chain(texts.iter().map(|text| format!(", {text}")));
        let format = self.format(kind, &" %d".repeat(numbers.len()), &vec!["%s"; texts.len()]);
        format!("printf({format}{})", arguments.collect::<String>())
    }

    /// The statement that prints a record for each key of these aggregations: its numbers, then
    /// their values, then its texts.
    fn printa(&self, kind: &str, aggregations: &[&str], numbers: usize, texts: &[&str]) -> String {
        let format =
            self.format(kind, &(" %d".repeat(numbers) + &" %@d".repeat(aggregations.len())), texts);
        format!("printa({format}, {})", aggregations.join(", "))
    }

    /// Has the aggregations printed for each slice, as records of this kind. Their keys are so many
    /// numbers and then so many texts.
    pub fn report(&mut self, kind: &str, aggregations: &[&str], numbers: usize, texts: usize) {
        self.reports.push(self.printa(kind, aggregations, numbers, &vec!["%s"; texts]));
    }

    fn format(&self, kind: &str, numbers: &str, texts: &[&str]) -> String {
        let marker = &self.setting.marker;
        let texts: String =
            texts.iter().map(|conversion| format!("{marker}'{conversion}")).collect();
        format!("\"{marker}{kind}{numbers}{texts}{marker}.\\n\"")
    }

    /// Returns statements that set `this->rounded` to the least value in the bucket of `this->ns`.
    pub fn round() -> Vec<String> {
        let steps = [32, 16, 8, 4, 2, 1].map(|step| {
            format!("this->shift += (this->ns >> this->shift >> {}) ? {step} : 0", step + 4)
        });
        let mut statements = vec!["this->shift = 0".into()];
        statements.extend(steps);
        statements.push("this->rounded = this->ns >> this->shift << this->shift".into());
        statements
    }

    fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_at(
                piece
                    .find(|character: char| !matches!(character, 'A'..='Z' | '0'..='9' | '_'))
                    .unwrap_or(piece.len()),
            );
            let fact = self.setup.dialect.fact(name).map(|fact| self.expand(fact));
            let frequency = self.setup.options().frequency.unwrap_or(Options::FREQUENCY);
            let fact = fact.or_else(|| (name == "FREQUENCY").then(|| frequency.to_string()));
            // D's own macros are in lower case.
            expanded += &fact.or_else(|| state::number(name)).unwrap_or_else(|| format!("${name}"));
            expanded += rest;
        }
        expanded
    }

    fn into_text(mut self) -> Result<String> {
        let clauses = std::mem::take(&mut self.clauses);
        self.revive_at_exec();
        self.decide_groups()?;
        let options = self
            .options
            .iter()
            .map(|option| format!("#pragma D option {}\n", self.expand(option)))
            .collect();
        let name_of = |declaration: &str| {
            let (scope, name) = declaration.split_once('[')?.0.split_once("int64_t ")?;
            Some(format!("{}{name}[", scope.replace(' ', "->")))
        };
        let kept = self.declarations.iter().filter(|_| !self.setup.dialect.can_remove_elements);
        let kept: Vec<_> = kept.filter_map(|declaration| name_of(declaration)).collect();
        let texts =
            self.clauses.iter().chain(&clauses).map(|clause| {
                clause.text(|code| arrays::without_removals(&self.expand(code), &kept))
            });
        let body = texts.collect::<Vec<_>>().join("\n");
        // D would give a variable the type of the first value that it sees.
        let declared = |scope: &str| {
            let arrow = format!("{scope}->");
            let names = body.split(&arrow).skip(1).filter_map(|rest| {
                let length = rest.find(|character: char| {
                    !character.is_ascii_alphanumeric() && character != '_'
                })?;
                (!rest[length..].starts_with('[')).then(|| &rest[..length])
            });
            names
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(|name| format!("{scope} int64_t {name};\n"))
                .collect::<String>()
        };
        let arrays = self
            .declarations
            .iter()
            .map(|declaration| format!("{declaration};\n"))
            .collect::<String>();
        Ok([options, arrays + &declared("self") + &declared("this"), body].join("\n"))
    }
}
