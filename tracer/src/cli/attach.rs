//! `tracer attach`.

use anyhow::{Result, ensure};

use super::reporting::Reporting;
use super::tracing::Tracing;
use super::{Usage, prompt};

use crate::model::glob::Glob;
use crate::model::plan::Targets;
use crate::session::{Progress, signals, source};
use crate::system::console;

/// Trace running processes, with their threads and descendants
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Attach {
    /// Processes to trace
    #[arg(value_name = "PID", value_parser = parse_id)]
    pids: Vec<u32>,
    /// Processes whose name or executable matches, now or later (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    comm: Vec<Glob>,
    /// Processes in or under a matching cgroup, now or later (repeatable)
    #[arg(long, value_name = "PATH", value_parser = Glob::of_cgroup)]
    cgroup: Vec<Glob>,
    /// Every process but tracer
    #[arg(long)]
    all: bool,
    /// Only these threads (repeatable)
    #[arg(long, value_delimiter = ',', value_parser = parse_id)]
    tid: Vec<u32>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    tracing: Tracing,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer attach 812 -d 10s
  sudo tracer attach 812 -d 10s -o report.html
  sudo tracer attach 812 -d 10s --follow --route '/users/{name}'
  sudo tracer attach 812 -c wakeup --explain 3
  sudo tracer attach 812 -d 10s -o cpu.svg
  sudo tracer attach 812 -c cpu,offcpu --out-dir profiles --repeat
  sudo tracer attach 812 -c syscall,futex --latency
  sudo tracer attach --comm ssh --comm 'python*' --io-comm ssh -o run.csv
  sudo tracer attach --cgroup '/system.slice/web*.service' -o web.json
  tracer attach 812 -c syscall --print-script --dialect freebsd";

/// Parses a process or thread id, which is from 1 to `i32::MAX`.
pub fn parse_id(text: &str) -> Result<u32, &'static str> {
    let id = text.parse::<i32>().ok().filter(|id| *id > 0);
    id.map(i32::cast_unsigned).ok_or("expected a number from 1; select by name with --comm NAME")
}

impl Attach {
    /// Traces the selected processes, writes the reports, and returns the exit status.
    pub fn execute(mut self) -> Result<u8> {
        let by_pattern = self.all || !self.comm.is_empty() || !self.cgroup.is_empty();
        let ask_pids = || {
            if !by_pattern || !self.pids.is_empty() {
                let given = self.pids.iter().map(u32::to_string).collect::<Vec<_>>().join(" ");
                let parse =
                    |line: &str| line.split([' ', ',']).map(|word| Ok(parse_id(word)?)).collect();
                self.pids =
                    prompt::ask("Pid", Some(&*given).filter(|given| !given.is_empty()), parse)?;
            }
            Ok(())
        };
        if !self.tracing.confirm(&mut self.reporting, ask_pids)? {
            return Ok(0);
        }
        let selected = by_pattern || !self.pids.is_empty();
        ensure!(
            selected || !self.tid.is_empty(),
            Usage("nothing to trace; give a PID, --comm GLOB, --cgroup PATH or --all".into())
        );
        let targets = Targets {
            pids: self.pids.into_iter().collect(),
            comms: self.comm,
            cgroups: self.cgroup,
            // Thread ids alone narrow the whole machine down to those threads.
            all: self.all || !selected,
            tids: self.tid.into_iter().collect(),
            ..Targets::default()
        };
        if self.tracing.print_script {
            return self.tracing.print(&self.reporting, targets);
        }
        let (mut session, mut plan) = self.tracing.prepare(&self.reporting, targets, None)?;
        let status_line = Progress::can_draw() && !session.streams_to_terminal();
        plan.slice_interval =
            plan.slice_interval.or(status_line.then_some(Progress::SLICE_INTERVAL));

        let ending = signals::Ending::catch()?;
        let feed = source::start(plan.clone());
        let control = feed.control.clone();
        ending.deliver_to(move || control.stop());
        let start = session.await_start(&feed)?;
        console::announce();
        let document = session.collect(&feed, start, Progress::new(&plan.targets, status_line))?;
        Ok(self.reporting.exit_status(session.finish(&document, || {})?))
    }
}
