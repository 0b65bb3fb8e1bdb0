//! The places of paths, in words.

use std::rc::Rc;
use std::sync::Arc;

use super::names::{Names, shortened};
use crate::collectors::requests::path::{self, State};
use crate::collectors::summary::account::{Blocked, Object};
use crate::model::name::printable;
use crate::model::slice;
use crate::model::task::Task;
use crate::runtimes::code::{Code, Codes};

#[derive(Clone)]
pub struct Place {
    pub process: Task,
    pub doing: Doing,
    pub code: Rc<Code>,
    /// It is the answer itself. The steps within it are the work of others, which it waits behind.
    pub is_behind_others: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doing {
    /// `queued`, `running`, `runnable` or `blocked`.
    pub state: &'static str,
    /// What it waits for; `None` if it is running.
    pub on: Option<String>,
    /// The name of the call whose reply it waits for.
    pub call: Option<Arc<str>>,
    /// The state and what it waits for, as they follow "it is".
    pub phrase: String,
}

impl Doing {
    /// Returns its phrase, with the name of its call if it has one.
    pub fn with_call(&self) -> String {
        let call = self.call.iter().map(|call| format!(": {}", shortened(call)));
        self.phrase.clone() + &String::from_iter(call)
    }
}

/// How much of a place is told.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// All that one request has met.
    Exact,
    /// No pids and no addresses, which differ between requests that do the same.
    Common,
}

/// Puts places into words.
pub struct Places<'a> {
    names: &'a Names,
    codes: Codes<'a>,
}

impl<'a> Places<'a> {
    /// Prepares for places whose stacks are among `stacks`.
    pub fn new(stacks: &'a slice::Names, names: &'a Names) -> Self {
        Self { names, codes: Codes::new(stacks) }
    }

    /// Returns a place of the tables as the report shows it.
    pub fn describe(&mut self, place: &path::Place, detail: Detail) -> Place {
        let code = self.codes.get(place.stack);
        let is_lock = place.state.waits_for_lock(code.takes_lock);
        let doing = self.doing(&place.state, is_lock, detail);
        let is_queued = matches!(place.state, State::InSocket | State::BehindOthers);
        Place { process: place.process, doing, code, is_behind_others: is_lock || is_queued }
    }

    fn doing(&self, state: &State, is_lock: bool, detail: Detail) -> Doing {
        let who = |process: &Task| match detail {
            Detail::Exact => process.to_string(),
            Detail::Common => process.comm.to_string(),
        };
        let waiting = |state, verb: &str, on: &str| {
            let on = printable(on.as_bytes()).into_owned();
            Doing { state, phrase: format!("{verb} {on}"), on: Some(on), call: None }
        };
        let running = |phrase: String| {
            let phrase = printable(phrase.as_bytes()).into();
            Doing { state: "running", on: None, call: None, phrase }
        };
        let blocked = |on: &str| waiting("blocked", "waiting for", on);
        match state {
            State::InSocket => waiting("queued", "queued in", "the socket"),
            State::BehindOthers => waiting("queued", "queued behind", "other requests"),
            State::Running => running("running".into()),
            State::InCall(call) => running(format!("running in the kernel, in {call}")),
            State::Faulting => running("running in page faults".into()),
            State::BehindTransaction => blocked("another transaction"),
            State::Runnable { is_throttled: false } => waiting("runnable", "waiting for", "a CPU"),
            State::Runnable { is_throttled: true } => {
                waiting("runnable", "throttled by", "its cgroup's CPU quota")
            }
            State::Calling(callee) => {
                let server = callee.process.as_ref().map_or(callee.peer.to_string(), who);
                Doing {
                    call: Some(self.names.name(callee.protocol, &callee.name)),
                    ..blocked(&format!("a call to {server}"))
                }
            }
            State::AwaitingClient(Some(client)) => blocked(&format!("its client, {}", who(client))),
            State::AwaitingClient(None) => blocked("its client"),
            State::Blocked { woken_by: Some(holder), .. } if is_lock && detail == Detail::Exact => {
                blocked(&format!("a lock, released by {holder}"))
            }
            State::Blocked { .. } if is_lock => blocked("a lock"),
            State::Blocked { call, object, is_io, .. } => {
                waiting("blocked", "blocked in", &wait_text(call, object, *is_io, detail))
            }
            State::Unknown => {
                Doing { phrase: "not recorded".into(), ..blocked("nothing that was recorded") }
            }
        }
    }
}

/// Returns the system call or the kind of a wait, and its object if that has a name.
pub fn wait_text(call: &Option<String>, object: &Object, is_io: bool, detail: Detail) -> String {
    let wait = Blocked { is_io, ..Blocked::plain(call.clone(), object.clone(), 0, 0) };
    let is_address = matches!(object, Object::Futex { .. });
    if is_address && detail == Detail::Common { wait.on().into() } else { wait.to_string() }
}
