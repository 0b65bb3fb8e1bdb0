//! `tracer dtrace`, which takes the arguments of dtrace(1). Where there is a real one, that gets
//! them.

#[cfg(target_os = "linux")]
mod arguments;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
mod sources;

use std::ffi::OsString;

/// Run a D script: on Linux compiled to eBPF, and elsewhere by the system's dtrace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Dtrace {
    /// The options of dtrace(1): -n -s -P -m -f -l -q -Z -p -c -o -x -b -e -F -C, and the
    /// script's own
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGUMENT")]
    pub arguments: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer dtrace -n 'syscall:::entry { @[execname] = count(); }'
  sudo tracer dtrace -n 'profile-997 /pid == $target/ { @[ustack()] = count(); }' -p 812
  sudo tracer dtrace -s script.d 812
  tracer dtrace -l -P sched";

impl Dtrace {
    /// Compiles and runs the script, and returns the exit status. It prints any error itself.
    #[cfg(target_os = "linux")]
    pub fn execute(self) -> anyhow::Result<u8> {
        Ok(session::run(self.arguments))
    }

    /// Replaces this process with the system's dtrace, and returns only if that fails. It is run by
    /// its full path, as `dtrace` may be a link to tracer.
    #[cfg(not(target_os = "linux"))]
    pub fn execute(self) -> anyhow::Result<u8> {
        use std::os::unix::process::CommandExt;
        let error = std::process::Command::new("/usr/sbin/dtrace").args(self.arguments).exec();
        anyhow::bail!("cannot run /usr/sbin/dtrace: {error}; install DTrace")
    }
}
