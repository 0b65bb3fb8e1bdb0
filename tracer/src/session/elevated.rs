//! Tracing for a user who is not root. Only the backend runs under `sudo`, in a second process.
//!
//! The command, the collectors and the outputs stay in the first, so they keep the user's
//! identity and environment. A socket carries the plan one way and the inputs the other; the
//! backend stops when the socket closes.

use std::env;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::Feed;
use crate::collectors;
use crate::model::input::Input;
use crate::model::plan::{Backend, Plan};

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "serve-probes";

/// An input, with the rows of its tables if it is a slice; or an error.
type Message = Result<(Input, Vec<(String, Vec<i64>)>), String>;

/// Only eBPF can do with less than root.
fn hint(backend: Backend) -> &'static str {
    match backend {
        Backend::Ebpf => {
            "tracing takes root: run tracer as root, or give it CAP_BPF and CAP_PERFMON"
        }
        Backend::Dtrace => "DTrace takes root: run tracer as root",
    }
}

/// Starts the backend for `plan` under `sudo`, which may ask for a password, and returns its feed.
pub fn start(plan: &Plan) -> Result<Feed> {
    let hint = hint(plan.backend);
    let (mut socket, theirs) = UnixStream::pair()?;
    let status = Command::new("sudo")
        .args(["-p", "[tracer] tracing takes root; password for %p: ", "--"])
        .arg(env::current_exe()?)
        .arg(SUBCOMMAND)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .status()
        .map_err(|error| anyhow!("cannot run sudo: {error}; {hint}"))?;
    ensure!(status.success(), "sudo refused; {hint}");

    send(&mut socket, plan).context("the privileged part of tracer did not start")?;
    let mut reader = BufReader::new(socket.try_clone()?);
    Ok(Feed::spawn(move |sink, stop| {
        thread::spawn(move || {
            let _ = stop.recv();
            socket.shutdown(Shutdown::Write)
        });
        loop {
            let message: Message =
                receive(&mut reader).context("the privileged part of tracer ended early")?;
            let input = unpack(message)?;
            let last = matches!(input, Input::Ended { .. });
            if sink.send(Ok(input)).is_err() || last {
                return Ok(());
            }
        }
    }))
}

/// Runs the privileged side, with the socket as its standard input. Unless it is `detached`, it
/// only starts a detached copy of itself.
pub fn serve(detached: bool) -> Result<()> {
    if !detached {
        // Lets sudo exit, so that it neither reads the command's terminal nor gets its Ctrl-C.
        let mut again = Command::new(env::current_exe()?);
        again.args([SUBCOMMAND, "--detached"]).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: between fork and exec the closure only makes a system call.
        unsafe { again.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        return Ok(again.spawn().map(drop)?);
    }
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Feed { inputs, control } = super::source::start(receive(&mut socket)?);
    let mut closing = socket.try_clone()?;
    thread::spawn(move || {
        let _ = closing.read(&mut [0]);
        control.stop();
    });
    for input in inputs {
        send(&mut socket, &pack(input))?;
    }
    Ok(())
}

fn pack(input: Result<Input>) -> Message {
    let mut input = input.map_err(|error| format!("{error:#}"))?;
    let mut rows = Vec::new();
    if let Input::Slice(slice) = &mut input {
        rows.extend(slice.tables().export().map(|(name, values)| (name, values.to_vec())));
    }
    Ok((input, rows))
}

fn unpack(message: Message) -> Result<Input> {
    let (mut input, rows) = message.map_err(anyhow::Error::msg)?;
    if let Input::Slice(slice) = &mut input {
        let known = collectors::tables();
        let tables = slice.tables();
        for (name, values) in rows {
            let row = tables.define(&known, serde_json::from_str(&name)?);
            tables.add_at(row.map_err(anyhow::Error::msg)?, &values);
        }
    }
    Ok(input)
}

fn send(socket: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    socket.write_all(&(bytes.len() as u64).to_le_bytes())?;
    Ok(socket.write_all(&bytes)?)
}

fn receive<T: DeserializeOwned>(socket: &mut impl Read) -> Result<T> {
    let mut length = [0; 8];
    let mut bytes = Vec::new();
    socket.read_exact(&mut length)?;
    socket.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
