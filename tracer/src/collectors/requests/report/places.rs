//! The places of paths, in words.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::code::Code;
use super::names::Names;
use crate::collectors::requests::path::{self, State};
use crate::collectors::summary::account::{Blocked, Object};
use crate::model::name::printable;
use crate::model::slice;
use crate::model::task::Task;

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

/// How much of a place is told.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// All that one request has met.
    Exact,
    /// No pids and no addresses, which differ between requests that do the same.
    Common,
}

/// Puts places into words, and looks at each stack only once.
pub struct Places<'a> {
    stacks: &'a slice::Names,
    names: &'a Names,
    codes: HashMap<Option<u32>, Rc<Code>>,
}

impl<'a> Places<'a> {
    /// Prepares for places whose stacks are among `stacks`.
    pub fn new(stacks: &'a slice::Names, names: &'a Names) -> Self {
        Self { stacks, names, codes: HashMap::new() }
    }

    /// Returns a place of the tables as the report shows it.
    pub fn describe(&mut self, place: &path::Place, detail: Detail) -> Place {
        let code = self.code(place.stack);
        let is_lock = waits_for_lock(&place.state, &code);
        let doing = self.doing(&place.state, is_lock, detail);
        let is_queued = matches!(place.state, State::InSocket | State::BehindOthers);
        Place { process: place.process, doing, code, is_behind_others: is_lock || is_queued }
    }

    fn code(&mut self, number: Option<u32>) -> Rc<Code> {
        let slice::Names { frames, stacks, .. } = self.stacks;
        let stack = number.and_then(|number| stacks.get(number as usize));
        let new = || Rc::new(stack.map(|stack| Code::new(stack, frames)).unwrap_or_default());
        self.codes.entry(number).or_insert_with(new).clone()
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
        let blocked = |on: &str| waiting("blocked", "waiting for", on);
        match state {
            State::InSocket => waiting("queued", "queued in", "the socket"),
            State::BehindOthers => waiting("queued", "queued behind", "other requests"),
            State::Running => {
                Doing { state: "running", on: None, call: None, phrase: "running".into() }
            }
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

fn waits_for_lock(state: &State, code: &Code) -> bool {
    let State::Blocked { call, object, .. } = state else { return false };
    code.takes_lock
        || matches!(
            (call.as_deref(), object),
            (_, Object::Futex { is_mutex: true, .. })
                | (Some("flock"), _)
                | (Some("fcntl"), Object::File(_))
        )
}

/// Returns the system call or the kind of a wait, and its object if that has a name.
fn wait_text(call: &Option<String>, object: &Object, is_io: bool, detail: Detail) -> String {
    let wait = Blocked { is_io, ..Blocked::plain(call.clone(), object.clone(), 0, 0) };
    let is_address = matches!(object, Object::Futex { .. });
    match object.to_string() {
        name if name.is_empty() || (is_address && detail == Detail::Common) => wait.on().into(),
        name => format!("{} on {name}", wait.on()),
    }
}
