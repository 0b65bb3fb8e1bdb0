//! Tracing the targets as the daemon's preset would, and making a period of each slice.

use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::figures::Measured;
use super::{Message, Settings};
use crate::backend::{Control, Feed};
use crate::collectors::{cpu, requests, summary};
use crate::history::Description;
use crate::model::gathering::{Gathering, NamedSlice};
use crate::model::input::Input;
use crate::model::metric::OTHER;
use crate::model::options::Options;
use crate::model::plan::{Backend, Needs, Plan, Rule, Rules, Targets};
use crate::model::slice::{Origin, Slice};
use crate::session::source;
use crate::system::{console, units};

/// Returns what is collected, as a recording's header says it.
pub fn description(settings: &Settings) -> Description {
    let collectors = [summary::COLLECTOR.name, requests::COLLECTOR.name, cpu::COLLECTOR.name];
    let options = Options {
        frequency: Some(cpu::STEADY_FREQUENCY),
        routes: settings.routes.clone(),
        optional: vec![requests::COLLECTOR.name.into()],
        is_history: true,
        ..Options::DEFAULT
    };
    Description { collectors: collectors.map(String::from).into(), options }
}

fn plan(settings: &Settings) -> Plan {
    let Description { collectors, options } = description(settings);
    let needs = Needs {
        collectors: collectors.into_iter().collect(),
        options,
        routes: settings.routes.clone(),
        no_payload: settings.no_payload,
        for_history: true,
        for_diagnosis: true,
        ..Needs::default()
    };
    let rule = |selection| Rule { selection, needs: Some(needs.clone()) };
    let rules = Rules {
        in_order: settings.targets.selections().into_iter().map(rule).collect(),
        slice_interval: Some(settings.interval),
        ..Rules::default()
    };
    // Beside rules, the pids only have the backend check that they exist.
    let targets =
        Targets { rules: Some(rules), pids: settings.targets.pids.clone(), ..Targets::default() };
    Plan { backend: Backend::Ebpf, targets, reserve: vec![needs], ..Plan::default() }
}

/// Returns once the probes are live. They stay so until the result is dropped.
pub fn start(settings: &Settings, messages: Sender<Message>) -> Result<Control> {
    let plan = plan(settings);
    source::check(&plan)?;
    console::say("starting the probes...");
    let feed = source::start(plan);
    feed.await_start(|_, _| {})?;
    let Feed { inputs, control } = feed;
    thread::spawn(move || {
        let error = send_periods(inputs, &messages).err();
        error.map(|error| messages.send(Message::Failure(error)))
    });
    Ok(control)
}

fn send_periods(inputs: Receiver<Result<Input>>, messages: &Sender<Message>) -> Result<()> {
    let mut gathering = Gathering::default();
    let mut units = units::Names::default();
    let mut round_began = Instant::now();
    for input in inputs {
        match input? {
            Input::Slice(slice) => gathering.add(with_names(*slice, &mut units)),
            Input::WholeSlice { end_ns, unix_ns } => {
                let period = gathering.finish(end_ns, unix_ns);
                let ns = period.ns();
                let _ = messages.send(Message::Period(Measured::new(period, ns).into()));
                units.begin_round(std::mem::replace(&mut round_began, Instant::now()));
            }
            _ => {}
        }
    }
    anyhow::bail!("the probes have stopped")
}

fn with_names(
    Slice { end_ns, groups, names, quality, .. }: Slice,
    units: &mut units::Names,
) -> NamedSlice {
    let named = groups.into_iter().map(|(origin, group)| {
        let name = match origin {
            Origin::Rule(name) => Some(name),
            Origin::Unit(folder) => units.of(&folder, Instant::now(), false),
            Origin::Unknown | Origin::Targets => None,
        };
        (name.unwrap_or_else(|| OTHER.into()), group.tables)
    });
    NamedSlice { end_ns, groups: named.collect(), names, quality }
}
