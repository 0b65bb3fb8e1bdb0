//! The drill: incidents are planted in a real stack while the daemon watches, and only afterwards
//! is it asked what happened.

mod answer;
mod incidents;
mod prometheus;
mod review;
pub mod site;
pub mod stack;
mod window;

use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::shell::{Run, command, is_root};
use crate::{packages, scorecard, testing};
use incidents::Incident;
use prometheus::Prometheus;
use review::Review;
use site::{Process, Site, free_port};
use stack::Stack;
use window::Window;

/// An incident begins this long before its window and ends this long after, so that the window
/// has neither a restart nor much of the calm in the slices at its ends.
const MARGIN: Duration = Duration::from_millis(2500);
/// This is more than a slice, so that no slice has two incidents, and the last one is on the disk.
const PAUSE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Options {
    /// The binary to drill [default: the one that the tests build]
    #[arg(long, value_name = "PATH")]
    tracer: Option<PathBuf>,
    /// Make this new folder the daemon's state folder, and keep it, with its log and the answers.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Also record each window with `tracer attach`, and print its answer, which is not scored.
    #[arg(long)]
    attach: bool,
    /// Only these incidents.
    #[arg(value_parser = PossibleValuesParser::new(incidents::ALL.map(|incident| incident.name)))]
    names: Vec<String>,
}

/// Plants the chosen incidents one after another, and fails unless each is explained afterwards.
pub fn run(options: &Options) -> Result<()> {
    ensure!(is_root(), "the drill traces programs and starts servers: run it as root");
    scorecard::fetch()?;
    packages::install(&["curl"])?;
    let tracer = testing::tracer_binary(options.tracer.as_deref())?;
    let mut site = Site::new()?;
    let state = absolute(options.keep.clone().map_or_else(|| site.folder("state"), Ok)?)?;
    fs::create_dir_all(&state)?;
    ensure!(state.read_dir()?.next().is_none(), "{} is not empty", state.display());

    let mut stack = Stack::start(&mut site)?;
    let (mut daemon, port) = start_daemon(&mut site, &tracer, &state, &stack)?;
    let prometheus = Prometheus::scraping(&mut site, port)?;
    let watch = |name: &str, pids: Vec<String>| -> Result<Window> {
        let window = Window::begin();
        println!("{name:12}{}", window.options());
        if options.attach {
            attach(&tracer, &pids, &state.join(name))?;
        }
        window.wait_for_end();
        sleep(MARGIN);
        Ok(window)
    };

    let calm = watch("calm", stack.pids(&["shop"]))?;
    let mut planted: Vec<(&Incident, Window)> = Vec::new();
    let is_chosen = |name: &str| options.names.is_empty() || options.names.contains(&name.into());
    for incident in incidents::ALL.iter().filter(|incident| is_chosen(incident.name)) {
        let script = |step| format!(r#"sh "$DRILL/incident.sh" {step} {}"#, incident.name);
        let mut trouble = site.start(incident.name, &script("plant"))?;
        sleep(MARGIN);
        planted.push((incident, watch(incident.name, stack.pids(incident.groups))?));
        trouble.check_alive()?;
        drop(trouble);
        site.run(incident.name, &script("mend"))?;
        sleep(PAUSE);
        stack.check_alive()?;
        daemon.check_alive()?;
    }

    fs::copy(daemon.log(), state.join("daemon.log"))?;
    Review { tracer: &tracer, state: &state, prometheus: &prometheus, calm }.print(&planted)
}

fn start_daemon(
    site: &mut Site,
    tracer: &Path,
    state: &Path,
    stack: &Stack,
) -> Result<(Process, u16)> {
    let port = free_port()?;
    // A string of JSON is one of TOML too.
    let state = serde_json::to_string(state)?;
    // The drill's incidents are closer together than those that the daemon saves by default.
    let config = format!(
        "preset = 'always-on'\nlisten = '127.0.0.1:{port}'\nstate_dir = {state}\n\
         [incidents]\ninterval = '20s'\n{}",
        stack.groups()
    );
    fs::write(site.folder("daemon")?.join("tracer.toml"), config)?;
    site.set("TRACER", tracer);
    let mut daemon = site.start("daemon", r#""$TRACER" daemon --config tracer.toml"#)?;
    daemon.wait_for_page(port, "/healthz")?;
    Ok((daemon, port))
}

/// What a live session says tells a fault of the history from one of the diagnosis.
fn attach(tracer: &Path, pids: &[String], stem: &Path) -> Result<()> {
    let report = command(tracer)
        .args(["attach", "-f", "json", "-o", "-", "-d", &Window::SECONDS.to_string(), "-o"])
        .arg(stem.with_extension("tracer"))
        .args(pids)
        .read()?;
    let (cause, text) = answer::diagnosis(&serde_json::from_str(&report)?);
    println!("  attach says {cause}: {text}");
    Ok(())
}
