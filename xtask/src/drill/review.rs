//! Asking the history, Prometheus and the saved incidents what happened, and scoring the answers.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::answer::{self, Answer};
use super::incidents::{Cause, Incident};
use super::prometheus::Prometheus;
use super::window::Window;
use super::{MARGIN, PAUSE};
use crate::shell::{Run, command};

pub struct Review<'a> {
    pub tracer: &'a Path,
    pub state: &'a Path,
    pub prometheus: &'a Prometheus,
    pub calm: Window,
}

impl Review<'_> {
    /// Prints each answer and a table of all. It fails unless every one is right.
    pub fn print(&self, planted: &[(&Incident, Window)]) -> Result<()> {
        println!("\ncalm, which is not scored");
        let report = self.ask("calm", &format!("history --group shop {}", self.calm.options()));
        let (cause, text) = answer::diagnosis(&report);
        println!("  {cause}: {text}");

        let mut rows = Vec::new();
        for &(incident, window) in planted {
            println!("\n{}", incident.name);
            rows.push((self.answer(incident, window), self.has_risen(incident, window)?));
        }
        let triggers = self.print_saved(planted);

        let row = |[name, cause, culprit, metric, saved]: [&str; 5]| {
            println!("{name:12}{cause:24}{culprit:10}{metric:10}{saved}");
        };
        println!();
        row(["INCIDENT", "CAUSE", "CULPRIT", "METRIC", "SAVED"]);
        let mut right = 0;
        for (((incident, _), (answer, has_risen)), saved) in planted.iter().zip(rows).zip(triggers)
        {
            let cause = if answer.has_cause { "" } else { "WRONG: " }.to_owned() + &answer.cause;
            let culprit = if answer.has_culprit { "named" } else { "MISSING" };
            row([incident.name, &cause, culprit, if has_risen { "rose" } else { "FLAT" }, &saved]);
            right += usize::from(answer.has_cause && answer.has_culprit && has_risen);
        }
        println!("\n{right} of {}", planted.len());
        ensure!(right == planted.len(), "some incidents were not explained");
        Ok(())
    }

    fn answer(&self, incident: &Incident, window: Window) -> Answer {
        let groups = incident.groups.join(" --group ");
        let mut words = format!("history --group {groups} {}", window.options());
        if matches!(incident.cause, Cause::MoreCpu) {
            words += &format!(" --diff {}", self.calm.from);
        }
        let answer = Answer::judge(incident, &self.ask(incident.name, &words));
        println!("  {}: {}", answer.cause, answer.text);
        answer
    }

    fn has_risen(&self, incident: &Incident, window: Window) -> Result<bool> {
        let rise = &incident.rise;
        let calm = self.prometheus.figure(rise, self.calm)?;
        let during = self.prometheus.figure(rise, window)?;
        let show =
            |figure: Option<f64>| figure.map_or("no series".into(), |value| format!("{value:.3}"));
        println!("  {}: {} in the calm, and then {}", rise.query(), show(calm), show(during));
        Ok(rise.is_seen(calm, during))
    }

    /// Prints the incidents that the daemon saved, and returns their triggers for each planted one.
    fn print_saved(&self, planted: &[(&Incident, Window)]) -> Vec<String> {
        println!("\nsaved incidents");
        let list = self.ask("incidents", "incidents");
        let mut triggers = vec![std::collections::BTreeSet::new(); planted.len()];
        for saved in list.as_array().into_iter().flatten().rev() {
            let text = |key: &str| saved[key].as_str().unwrap_or_default();
            let second = text("time_ns").parse::<u64>().unwrap_or_default() / 1_000_000_000;
            // A slow request may be saved only as it ends, which is after the mending.
            let index = planted.iter().position(|(_, window)| {
                let start = window.from - MARGIN.as_secs() - 2;
                (start..window.to + PAUSE.as_secs() - 1).contains(&second)
            });
            let during = index.map_or("calm", |index| planted[index].0.name);
            let [id, group, trigger, summary] = ["id", "group", "trigger", "summary"].map(text);
            println!("  {during:12}{id}  {group:10}{trigger:9}{summary}");
            if let Some(index) = index {
                triggers[index].insert(trigger);
            }
        }
        triggers.into_iter().map(|set| Vec::from_iter(set).join(", ")).collect()
    }

    /// Prints a command, runs it and keeps its answer. One that fails has an empty answer, so that
    /// the others are still asked.
    fn ask(&self, name: &str, words: &str) -> Value {
        println!("  $ tracer {words} --state-dir {} -f json", self.state.display());
        let mut tracer = command(self.tracer);
        tracer.args(words.split(' ')).arg("--state-dir").arg(self.state).args(["-f", "json"]);
        let answer = tracer.read().and_then(|json| {
            fs::write(self.state.join(format!("{name}.json")), &json)?;
            Ok(serde_json::from_str(&json)?)
        });
        answer.inspect_err(|error| println!("  {error:#}")).unwrap_or_default()
    }
}
