//! The command line: arguments in, exit status out.

mod attach;
mod choice;
mod daemon;
mod doctor;
mod dtrace;
mod history;
mod incidents;
mod manuals;
mod prompt;
mod report;
mod reporting;
mod requests;
mod run;
mod top;
mod tracing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::session::{OutputFailed, elevated};
use crate::system::console;
use crate::top::terminal;

mod status {
    pub const FAILED: u8 = 1;
    pub const USAGE: u8 = 2;
    /// With `--strict`.
    pub const INCOMPLETE: u8 = 3;
}

/// Shows why a program is slow. Counts are exact, or the output says what was lost.
#[derive(Parser)]
#[command(name = "tracer", version, max_term_width = 100, after_help = EXAMPLES)]
enum Command {
    Attach(attach::Attach),
    Run(run::Run),
    Top(top::Top),
    Report(report::Report),
    Daemon(daemon::Daemon),
    History(history::History),
    Incidents(incidents::Incidents),
    Dtrace(dtrace::Dtrace),
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    WriteManuals {
        folder: PathBuf,
    },
    #[command(name = elevated::SUBCOMMAND, hide = true)]
    ServeProbes {
        #[arg(long)]
        detached: bool,
    },
    #[command(name = terminal::SUBCOMMAND, hide = true)]
    RestoreTerminal,
}

const EXAMPLES: &str = "\
Examples:
  tracer run -- curl -s localhost    trace a command from its first instruction
  sudo tracer attach 812 -d 10s      trace a running process for ten seconds
  sudo tracer top                    watch what every process is waiting for
  tracer report run.tracer           study a recording, or another tool's trace
  sudo tracer daemon                 serve metrics of every service and container
  sudo tracer history --from -1h     ask the daemon what happened in the last hour
  sudo tracer doctor                 see what works on this machine";

/// A request that cannot work, whatever the state of the machine.
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Usage {}

/// Parses the process's arguments. Linked under the name `dtrace`, the program is that command.
fn command() -> Command {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // In a `#!` line, the subcommand and its flags are one word.
    let flags = arguments
        .get(1)
        .and_then(|argument| argument.to_str()?.strip_prefix("dtrace "))
        .map(|flags| flags.trim().into());
    match flags {
        Some(flags) => arguments[1] = flags,
        None if arguments.first().is_some_and(|program| Path::new(program).ends_with("dtrace")) => {
        }
        None => return Command::parse(),
    }
    Command::Dtrace(dtrace::Dtrace { arguments: arguments.split_off(1) })
}

/// Runs the command that the process's arguments name, prints any error, and returns the exit
/// status.
pub fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    crate::system::name_service::use_no_modules();
    let (result, on_failure) = match command() {
        Command::Dtrace(dtrace) => (dtrace.execute(), status::FAILED),
        Command::Attach(attach) => (attach.execute(), status::FAILED),
        Command::Run(run) => (run.execute(), run::TRACER_FAILED),
        Command::Top(top) => (top.execute(), status::FAILED),
        Command::RestoreTerminal => {
            (Ok(terminal::restore_after_kill().map_or(status::FAILED, |()| 0)), status::FAILED)
        }
        Command::Report(report) => (report.execute(), status::FAILED),
        Command::Daemon(daemon) => (daemon.execute(), status::FAILED),
        Command::History(history) => (history.execute(), status::FAILED),
        Command::Incidents(incidents) => (incidents.execute(), status::FAILED),
        Command::WriteManuals { folder } => {
            (manuals::write(Command::command(), &folder).map(|()| 0), status::FAILED)
        }
        Command::Doctor(doctor) => (doctor.execute(), status::FAILED),
        Command::ServeProbes { detached } => {
            (elevated::serve(detached).map(|()| 0), status::FAILED)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(&error);
        if error.is::<Usage>() { status::USAGE } else { on_failure }
    }))
}

fn complain(error: &anyhow::Error) {
    if !error.is::<OutputFailed>() {
        console::say(format_args!("error: {error:#}"));
    }
}
