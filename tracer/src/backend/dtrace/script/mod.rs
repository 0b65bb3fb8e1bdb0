//! From a plan to one D program.
//!
//! Clauses are written once, with `$NAME` for each [fact](super::dialect) that differs between
//! systems. They keep to the D that all four have: no `if`, and no loops. `this->group` is above 0
//! in a clause of a traced task.

mod arrays;
mod calls;
mod identity;
mod python;
mod schedule;
mod selection;
mod stacks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::schedule::state;
pub use self::selection::{Group, groups};
use super::Dialect;
use crate::model::plan::{Needs, Plan};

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
/// DTrace's own limit on macOS, FreeBSD and illumos.
const MAX_FREQUENCY: u32 = 5000;

/// What a script is made from, beside its plan.
pub struct Setting {
    pub dialect: &'static Dialect,
    /// It frames the records. No target can know it, so no name can forge one.
    pub marker: String,
    pub tracer_pid: u32,
    /// The group of each process that is a target already.
    pub members: BTreeMap<u32, i64>,
}

struct Script<'a> {
    plan: &'a Plan,
    setting: &'a Setting,
    groups: Vec<Group>,
    options: Vec<String>,
    declarations: BTreeSet<&'static str>,
    clauses: Vec<Clause>,
    /// The probes whose clauses ask whether the task is traced.
    asking: BTreeSet<String>,
    /// The statements that print the aggregations.
    reports: Vec<String>,
    /// Whether there are stacks without kernel frames, and with them.
    has_stacks: [bool; 2],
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
pub fn generate(plan: &Plan, setting: &Setting) -> Result<String> {
    let groups = groups(plan)?;
    let dialect = setting.dialect;
    let needs = union(plan);
    for collector in needs.collectors() {
        if let Some(reason) = dialect.lack(collector) {
            bail!("DTrace on {} cannot give {collector}: {reason}", dialect.name);
        }
    }
    ensure!(
        needs.frequency <= MAX_FREQUENCY,
        "DTrace samples at up to {MAX_FREQUENCY} Hz; lower -F"
    );
    let mut script = Script {
        plan,
        setting,
        groups,
        options: OPTIONS.map(String::from).into(),
        declarations: BTreeSet::new(),
        clauses: Vec::new(),
        asking: BTreeSet::new(),
        reports: Vec::new(),
        has_stacks: [false; 2],
    };
    script.begin();
    script.identify_calls(&needs);
    script.count_calls(&needs);
    script.count_bytes(&needs)?;
    script.follow_threads(&needs)?;
    script.count_stacks(&needs);
    script.follow_python(&needs);
    // On Linux a timer's probe can come between two clauses. An exit is noted before the process
    // leaves its group, or that probe would adopt it again.
    script.note_births_and_exits();
    script.follow_processes();
    script.end(&needs);
    script.into_text()
}

/// Returns the plan's needs, with the call tables, summary and wakeups that any of its groups
/// needs.
pub fn union(plan: &Plan) -> Needs {
    let mut all = plan.needs.clone();
    for needs in
        plan.targets.rules.iter().flat_map(|rules| &rules.in_order).flat_map(|rule| &rule.needs)
    {
        all.call_tables.extend(&needs.call_tables);
        all.summary |= needs.summary;
        all.wakeup = all.wakeup.or(needs.wakeup);
    }
    all
}

impl Script<'_> {
    fn begin(&mut self) {
        self.clause("BEGIN", "", &[self.record("began", &["timestamp", "walltimestamp"], &[])]);
        self.seed();
    }

    fn end(&mut self, needs: &Needs) {
        let reports = std::mem::take(&mut self.reports);
        let wanted = self.plan.snapshot_interval.or(self
            .plan
            .targets
            .rules
            .as_ref()
            .map(|_| GROUP_INTERVAL));
        let interval = wanted.unwrap_or(USUAL_INTERVAL);
        let probe = format!("tick-{}ms", interval.as_millis());
        let mut last = [self.report_stacks(), reports.clone()].concat();
        let mut tick = if wanted.is_some() { reports } else { Vec::new() };
        tick.extend(
            self.plan.is_recorded.then(|| self.forget_longest(needs)).into_iter().flatten(),
        );
        tick.push(self.record("tick", &["timestamp"], &[]));
        self.clause(&probe, "", &tick);
        last.push(self.record("ended", &["timestamp"], &[]));
        self.clause("END", "", &last);
    }

    /// Adds a clause, leaving out statements that are empty. An empty predicate is true.
    fn clause(&mut self, probes: &str, predicate: &str, statements: &[impl AsRef<str>]) {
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

    /// The probes at the entries of these calls, and the test that one is for them.
    fn entries_of(&self, calls: &[&str], suffixes: &[&str]) -> (String, String) {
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
            let abis = self.setting.dialect.abis;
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

    /// The statement that prints a record at once.
    fn record(&self, kind: &str, numbers: &[&str], texts: &[&str]) -> String {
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

    fn report(&mut self, kind: &str, aggregations: &[&str], numbers: usize, texts: usize) {
        self.reports.push(self.printa(kind, aggregations, numbers, &vec!["%s"; texts]));
    }

    fn format(&self, kind: &str, numbers: &str, texts: &[&str]) -> String {
        let marker = &self.setting.marker;
        let texts: String =
            texts.iter().map(|conversion| format!("{marker}'{conversion}")).collect();
        format!("\"{marker}{kind}{numbers}{texts}{marker}.\\n\"")
    }

    /// Statements that leave in `this->rounded` the least value of the bucket that `this->ns` is in.
    fn round() -> Vec<String> {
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
            let fact = self.setting.dialect.fact(name).map(|fact| self.expand(fact));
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
        let kept = self.declarations.iter().filter(|_| !self.setting.dialect.can_remove_elements);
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
