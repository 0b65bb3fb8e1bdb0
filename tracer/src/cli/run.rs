//! `tracer run`.

use std::ffi::OsString;
use std::io;

use anyhow::{Context, Result, anyhow};

use super::complain;
use super::reporting::Reporting;
use super::tracing::Tracing;
use crate::model::name::shell_word;
use crate::model::plan::Targets;
use crate::session::command::Waiting;
use crate::session::{Progress, elevated, source};
use crate::system::console;
use crate::{backend, runtimes};

pub const TRACER_FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command and trace it from its exec, asking sudo for what the tracing needs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    tracing: Tracing,
}

const EXAMPLES: &str = "\
Examples:
  tracer run -- ls -l
  tracer run -c syscall --latency --top 10 -- python3 app.py
  tracer run -o cpu.svg -- xz -k big.tar
  tracer run -c python --py-file '*/app/*' -- python3 -m app
  tracer run -o build.csv -- make -j8";

impl Run {
    /// Runs and traces the command, and writes the reports. Returns the command's exit status, or
    /// that of `--strict` if the command succeeded. If the tracing fails after the command has
    /// started, it returns `TRACER_FAILED`; 126 and 127 mean that the command could not be run.
    pub fn execute(mut self) -> Result<u8> {
        if !self.tracing.confirm(&mut self.reporting, || Ok(()))? {
            return Ok(0);
        }
        if self.tracing.print_script {
            // The command is not started, so any pid can stand for it.
            return self.tracing.print(
                &self.reporting,
                Targets { launched: Some(std::process::id()), ..Targets::default() },
            );
        }
        let (program, arguments) = self.command.split_first().context("no command")?;
        let waiting = Waiting::fork(program, arguments).context("cannot start a process")?;
        let targets = Targets {
            launched: Some(waiting.pid),
            code_files: runtimes::code_files(program),
            ..Targets::default()
        };
        let (mut session, plan) =
            self.tracing.prepare(&self.reporting, targets, Some(as_typed(&self.command)))?;

        let sudo_can_help =
            !backend::is_privileged(plan.backend) && !rustix::process::geteuid().is_root();
        let feed =
            if sudo_can_help { elevated::start(&plan)? } else { source::start(plan.clone()) };
        let start = session.await_start(&feed)?;
        console::announce();
        let mut command = match waiting.release(feed.control.clone()) {
            Ok(command) => command,
            Err(error) => return Ok(unstartable(program, &error)),
        };

        // The terminal is the command's, so there is no status line.
        let collected = session.collect(&feed, start, Progress::new(&plan.targets, false));
        let cut_short = plan.duration.is_some() && !command.has_exited();
        let written = collected.and_then(|document| {
            let complete = session.finish(&document, || {
                if cut_short {
                    console::say("tracing has ended; waiting for the command to exit");
                }
                let _ = command.wait();
            })?;
            Ok(self.reporting.exit_status(complete))
        });
        // Whatever became of the tracing, the command runs to its end.
        let own_status = written.inspect_err(complain).ok();
        Ok(match (command.wait()?, own_status) {
            (_, None) => TRACER_FAILED,
            (0, Some(status)) | (status, _) => status,
        })
    }
}

/// For the suggestion of what to run next. Arguments may be secrets and reports get passed on, so
/// they are left out.
fn as_typed(command: &[OsString]) -> String {
    let program = shell_word(command[0].as_encoded_bytes());
    if command.len() > 1 { program + " ..." } else { program }
}

fn unstartable(program: &OsString, error: &io::Error) -> u8 {
    let (status, hint) = match error.kind() {
        io::ErrorKind::NotFound => (NOT_FOUND, "check its name and PATH, which sudo replaces"),
        _ => (NOT_EXECUTABLE, "check that it is a program, and its permissions"),
    };
    complain(&anyhow!("cannot run {}: {}; {hint}", program.display(), console::describe(error)));
    status
}
