//! The scorecard: how often tracer's first answer names the cause that was planted in a program.

mod case;
mod programs;
mod stage;
mod verdict;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, command, is_root};
use crate::testing;
use case::Case;
pub use case::sources;
use stage::{Stage, shell_arguments};
use verdict::Verdict;

#[derive(clap::Args, Default)]
pub struct Options {
    /// The binary to score [default: the one that the tests build]
    #[arg(long, value_name = "PATH")]
    tracer: Option<PathBuf>,
    /// Only this folder of tests/scorecard (repeatable).
    #[arg(long, value_name = "NAME")]
    set: Vec<String>,
    /// Only the few most robust cases, and fail unless each is right in one of two runs.
    #[arg(long)]
    quick: bool,
    /// Keep the recordings, the reports and the targets' pids here.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Run no case, and score the recordings that --keep left here.
    #[arg(long, value_name = "DIR", conflicts_with = "keep")]
    replay: Option<PathBuf>,
    /// Also run each case without its cause, and compare that with the stated bound on the gain.
    #[arg(long)]
    gains: bool,
    /// Only see that each case starts and takes load, without tracer.
    #[arg(long, conflicts_with_all = ["tracer", "keep", "replay"])]
    check: bool,
    /// Print the sentences of right answers too.
    #[arg(long)]
    verbose: bool,
    /// Only the cases whose SET/NAME contains one of these.
    filter: Vec<String>,
}

impl Options {
    /// Returns those of `--quick` for this binary.
    pub fn quick(tracer: &Path) -> Self {
        Self { tracer: Some(tracer.into()), quick: true, ..Self::default() }
    }

    fn selects(&self, case: &Case) -> bool {
        let is_named = self.filter.iter().any(|part| case.title().contains(part));
        let was_kept = |folder: &PathBuf| file(folder, case, false, "tracer").exists();
        (is_named || self.filter.is_empty())
            && (case.is_quick || !self.quick)
            && self.replay.as_ref().is_none_or(was_kept)
    }
}

/// Installs what the cases need.
pub fn fetch() -> Result<()> {
    programs::install().map(drop)
}

/// Scores the chosen cases, one after another.
pub fn run(options: &Options) -> Result<()> {
    let mut cases = case::read(&options.set)?;
    cases.retain(|case| options.selects(case));
    ensure!(!cases.is_empty(), "no case matches, or none has a recording to replay");
    let sets: Vec<_> = cases.chunk_by(|one, next| one.set == next.set).collect();
    let mut tools = Vec::new();
    if options.replay.is_none() {
        ensure!(is_root(), "the scorecard traces programs and starts servers: run it as root");
        tools = programs::install()?;
        sets.iter().try_for_each(|set| programs::compile(&set[0].set))?;
    }
    if options.check {
        return check_all(&cases, &tools, options.gains);
    }
    let temporary = tempfile::tempdir()?;
    let folder = options.replay.as_deref().or(options.keep.as_deref()).unwrap_or(temporary.path());
    let scorer = Scorer {
        options,
        tracer: testing::tracer_binary(options.tracer.as_deref())?,
        tools,
        folder: absolute(folder)?,
    };
    let verdicts: Vec<Vec<_>> = sets
        .iter()
        .map(|set| set.iter().map(|case| scorer.score_patiently(case)).collect())
        .collect();
    println!();
    for (set, verdicts) in sets.iter().zip(&verdicts) {
        let [right, vague, wrong] = [Verdict::Right, Verdict::Vague, Verdict::Wrong]
            .map(|kind| verdicts.iter().filter(|verdict| **verdict == Some(kind)).count());
        println!("{}: {right} right, {vague} vague, {wrong} wrong, of {}", set[0].set, set.len());
    }
    let all = verdicts.concat();
    ensure!(!all.contains(&None), "some cases could not be scored");
    let is_perfect = all.iter().all(|verdict| *verdict == Some(Verdict::Right));
    ensure!(is_perfect || !options.quick, "every quick case must be right");
    Ok(())
}

fn file(folder: &Path, case: &Case, is_fixed: bool, extension: &str) -> PathBuf {
    let suffix = if is_fixed { ".cured" } else { "" };
    folder.join(format!("{}{suffix}.{extension}", case.title()))
}

fn check_all(cases: &[Case], tools: &[PathBuf], with_cures: bool) -> Result<()> {
    let mut failures = 0;
    for case in cases {
        for is_fixed in [false].into_iter().chain((with_cures && case.is_fixable).then_some(true)) {
            let outcome = check(case, tools, is_fixed).unwrap_or_else(|error| {
                failures += 1;
                format!("failed: {error:#}")
            });
            println!("{:36} {}{outcome}", case.title(), if is_fixed { "cured, " } else { "" });
        }
    }
    ensure!(failures == 0, "{failures} of the runs failed");
    Ok(())
}

fn check(case: &Case, tools: &[PathBuf], is_fixed: bool) -> Result<String> {
    let mut stage = Stage::new(case, tools, is_fixed)?;
    if case.is_batch {
        let start = Instant::now();
        stage.run("sh".as_ref(), &shell_arguments(&case.command))?;
        return Ok(format!("ran for {:.1?}", start.elapsed()));
    }
    stage.warm_up(case)?;
    std::thread::sleep(Duration::from_millis(200));
    stage.check_alive()?;
    Ok(stage.ready_line().unwrap_or_default())
}

fn diagnosis_of(report: &Value) -> &Value {
    &report["reports"]["summary"]["diagnosis"]
}

/// The rows of the requests that were served, the one with the most time first.
fn served(report: &Value) -> impl Iterator<Item = &Value> {
    let rows = report["reports"]["requests"]["rows"].as_array().into_iter().flatten();
    rows.filter(|row| row["role"] == "server")
}

struct Scorer<'a> {
    options: &'a Options,
    tracer: PathBuf,
    tools: Vec<PathBuf>,
    folder: PathBuf,
}

impl Scorer<'_> {
    /// The quick cases guard against mistakes in the code, not against a bad moment of the machine.
    fn score_patiently(&self, case: &Case) -> Option<Verdict> {
        let verdict = self.score(case);
        if self.options.quick && verdict != Some(Verdict::Right) {
            self.score(case)
        } else {
            verdict
        }
    }

    /// Prints a case's verdict. There is none if the case or tracer failed.
    fn score(&self, case: &Case) -> Option<Verdict> {
        let complain = |error: &_| println!("error  {:36} {error:#}", case.title());
        let report = self.diagnose(case, false).inspect_err(complain).ok()?;
        let diagnosis = diagnosis_of(&report);
        let (verdict, reason) = verdict::judge(case, diagnosis);
        println!("{}  {:36} {reason}", format!("{verdict:?}").to_lowercase(), case.title());
        if verdict != Verdict::Right || self.options.verbose {
            println!("         {}", verdict::answer(diagnosis));
        }
        if self.options.gains && case.is_fixable {
            let gain = self.gain(case, &report);
            println!("         gain: {}", gain.unwrap_or_else(|error| format!("{error:#}")));
        }
        Some(verdict)
    }

    fn gain(&self, case: &Case, report: &Value) -> Result<String> {
        let time = |value: &Value| value.as_u64().map(Duration::from_nanos);
        let diagnosis = diagnosis_of(report);
        let now = time(&diagnosis["now_ns"]).context("no time is stated")?;
        let best = time(&diagnosis["best_ns"]).context("no bound is stated")?;
        // Once it is cured, the answer is about other requests, or about none.
        let cured = if case.is_batch {
            time(&diagnosis_of(&self.diagnose(case, true)?)["now_ns"])
        } else {
            let answer = verdict::answer(diagnosis);
            let is_explained = |row: &&Value| {
                let name = row["name"].as_str().unwrap_or_default();
                answer.starts_with(&format!("{name} takes")) && answer.contains("median, and")
            };
            let explained = served(report).find(is_explained).context("no median is explained")?;
            let cured = self.diagnose(case, true)?;
            let row = served(&cured).find(|row| row["name"] == explained["name"]);
            row.and_then(|row| time(&row["p50_ns"]))
        };
        let cured = cured.context("the cured run has no such time")?;
        let share = 100.0 * now.saturating_sub(cured).div_duration_f64(now.saturating_sub(best));
        Ok(format!(
            "{now:.1?} now, {best:.1?} at best, {cured:.1?} cured: {share:.0}% of the stated gain"
        ))
    }

    fn diagnose(&self, case: &Case, is_fixed: bool) -> Result<Value> {
        let file = |extension| file(&self.folder, case, is_fixed, extension);
        let json = if self.options.replay.is_some() {
            command(&self.tracer).args(["report", "-f", "json"]).arg(file("tracer")).read()?
        } else {
            self.trace(case, is_fixed)?;
            fs::read_to_string(file("json"))?
        };
        Ok(serde_json::from_str(&json)?)
    }

    fn trace(&self, case: &Case, is_fixed: bool) -> Result<()> {
        let file = |extension| file(&self.folder, case, is_fixed, extension);
        fs::create_dir_all(self.folder.join(&case.set))?;
        let mut stage = Stage::new(case, &self.tools, is_fixed)?;
        let mut arguments: Vec<OsString> = vec!["-o".into(), file("json").into()];
        // A recording implies more collectors than a user's first session has.
        if self.options.keep.is_some() {
            arguments.extend(["-o".into(), file("tracer").into()]);
        }
        arguments.extend(case.follow.then(|| "--follow".into()));
        if case.is_batch {
            // The shell becomes tracer, so that it is not itself a part of what is traced.
            let script = shell_arguments(&format!("\"$0\" run \"$@\" -- {}", case.command));
            let arguments = [&script[..], &[self.tracer.clone().into()], &arguments].concat();
            return stage.run("sh".as_ref(), &arguments);
        }
        let pid = stage.warm_up(case)?.to_string();
        fs::write(file("pid"), format!("{pid}\n"))?;
        arguments.splice(..0, ["attach", &pid, "-d", "2s"].map(OsString::from));
        stage.run(self.tracer.as_os_str(), &arguments)
    }
}
