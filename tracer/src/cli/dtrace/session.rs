//! From dtrace's arguments to a running script, and its exit status.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};
use rustix::io::Errno;

use super::arguments::Arguments;
use crate::backend::ebpf::host;
use crate::cli::status;
use crate::d::run::{self, Running, complain};
use crate::d::{self, Object, Source, Subjects};
use crate::model::plan::Backend;
use crate::session::command::Waiting;
use crate::session::signals::Ending;
use crate::system::console::describe;
use crate::system::destination::{Destination, unwritable};
use crate::system::process::Process;

/// Does what dtrace would with these arguments, prints any error, and returns the exit status. A
/// broken pipe counts as success.
pub fn run(words: Vec<OsString>) -> u8 {
    let Ok(arguments) = Arguments::parse(words).map_err(complain) else { return status::USAGE };
    match trace(&arguments) {
        Ok(status) => status,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            complain(format_args!("{error:#}"));
            status::FAILED
        }
    }
}

fn trace(arguments: &Arguments) -> Result<u8> {
    if arguments.shows_version {
        return Ok(
            writeln!(io::stdout(), "dtrace: tracer {}", env!("CARGO_PKG_VERSION")).map(|()| 0)?
        );
    }
    let options = arguments.options().map_err(|message| anyhow!(message))?;
    let sources = super::sources::read(arguments)?;
    let words: Vec<OsString> = arguments
        .command
        .iter()
        .flat_map(|command| command.split_whitespace())
        .map(Into::into)
        .collect();
    let waiting =
        words.split_first().map(|(program, rest)| Waiting::fork(program, rest)).transpose()?;
    let subjects = Subjects {
        running: arguments.pids.clone(),
        launched: waiting.as_ref().map(|waiting| (waiting.pid, words[0].clone())),
    };
    host::raise_open_files_limit();
    let compile = || d::compile(&sources, options, arguments.macros(), &subjects);
    let program = d::with_large_stack(compile)?.map_err(|message| anyhow!(message))?;
    program.warnings.iter().for_each(complain);
    // A wrapper such as dtruss means it, and has no use for this in its log.
    if program.lacks_target && io::stderr().is_terminal() {
        complain("$target is 0; name a process with -p or -c");
    }
    if arguments.lists {
        return Ok(Output::open(arguments.output.as_deref())?
            .write_all(run::list(&program).as_bytes())
            .map(|()| 0)?);
    }
    let object = d::with_large_stack(|| Object::emit(program))??;
    let pids = subjects.pids();
    if arguments.only_compiles {
        return Ok(0);
    }
    let program = &object.program;
    let mut out = Output::open(arguments.output.as_deref())?;
    ensure!(
        program.own_enablings > 0 || program.options.allows_no_match,
        "the script enables no probes"
    );
    crate::backend::require_essentials(&crate::backend::checks(Backend::Ebpf))?;

    let is_interrupted = Arc::<AtomicBool>::default();
    let flag = is_interrupted.clone();
    Ending::catch()?.deliver_to(move || flag.store(true, Relaxed));
    let watch = |&pid: &u32| match Process::open(pid) {
        Ok(process) => Ok((pid, process)),
        Err(Errno::SRCH) => Err(anyhow!("no process has pid {pid}")),
        Err(Errno::INVAL | Errno::NOENT) => {
            Err(anyhow!("{pid} is the id of a thread; give the pid of its process"))
        }
        Err(error) => Err(anyhow!("cannot watch process {pid}: {}", describe(&error.into()))),
    };
    let mut alive: Vec<_> = pids.iter().map(watch).collect::<Result<_>>()?;
    let running = Running::start(
        &object,
        &subjects,
        arguments.output.is_none() && io::stdout().is_terminal(),
    )?;
    for (Source { name, .. }, count) in
        sources.iter().zip(&program.matched).filter(|_| !program.options.quiet)
    {
        complain(format_args!(
            "{name} matched {count} probe{}",
            if *count == 1 { "" } else { "s" }
        ));
    }
    let cannot_run = |error| anyhow!("cannot run {}: {}", words[0].display(), describe(&error));
    // It is left to run on, as tracer never kills a target.
    let _command = waiting.map(Waiting::start).transpose().map_err(cannot_run)?;
    running.follow(&mut out, || {
        let has_exited = |(_, process): &mut (u32, Process)| process.has_exited();
        for (pid, _) in alive.extract_if(.., has_exited).filter(|_| !program.options.quiet) {
            complain(format_args!("pid {pid} has exited"));
        }
        is_interrupted.load(Relaxed) || (alive.is_empty() && !pids.is_empty())
    })
}

/// Where a script's output goes. A failure to write there names the place.
struct Output {
    name: String,
    destination: Destination,
}

impl Output {
    /// Opens a file for appending, as dtrace does, or standard output if there is no path.
    fn open(path: Option<&Path>) -> Result<Self> {
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let destination = path.map_or_else(|| Destination::stdout(false), Destination::appending);
        Ok(Self { destination: destination.map_err(|error| unwritable(&name, &error))?, name })
    }

    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), unwritable(&self.name, &error))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.destination.write(bytes).map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.flush().map_err(|error| self.explain(error))
    }
}
