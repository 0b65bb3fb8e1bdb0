//! What the sentences on some findings name, so that a page can link each claim to its evidence.

use std::sync::Arc;

use super::causes::Cause;
use super::finding::{Finding, Link, Subject};
use crate::collectors::requests::path::State;
use crate::collectors::requests::report::names::shortened;
use crate::collectors::requests::report::rows::role_name;
use crate::collectors::requests::tables::{Kind, Role};
use crate::collectors::summary::report::{Mention, Mentioned};
use crate::collectors::{cpu, memory, offcpu};
use crate::model::profile::Frame;
use crate::model::task::Task;
use crate::runtimes::code::full_label;

/// Returns the requests, the functions and the processes of the findings. The sentences need not have
/// the texts of all.
pub fn of(findings: &[Finding]) -> Vec<Mention> {
    let mut all = Vec::new();
    for Finding { subject, links } in findings {
        match subject {
            Subject::Requests(requests) => {
                let Kind { name, role, process, .. } = &requests.kind;
                all.push(request(name, *role, *process))
            }
            Subject::Stuck { elsewhere: Some(other), .. } => {
                all.push(function(&other.function, Cause::Lock))
            }
            _ => {}
        }
        links.iter().for_each(|link| add_link(link, &mut all));
    }
    all
}

fn add_link(link: &Link, all: &mut Vec<Mention>) {
    all.extend(link.code.iter().map(|code| function(&code.function, link.cause)));
    let other = link.state.as_ref().and_then(State::other_process);
    all.extend([link.process].into_iter().chain(other).filter_map(process));
    if let Some(State::Calling(callee)) = &link.state {
        all.push(request(&callee.name, Role::Client, link.process));
    }
}

fn request(name: &Arc<str>, role: Role, process: Task) -> Mention {
    let subject =
        Mentioned::Request { name: name.clone(), role: role_name(role), comm: process.comm };
    Mention { text: shortened(name), subject }
}

fn process(task: Task) -> Option<Mention> {
    Some(Mention { text: task.to_string(), subject: Mentioned::Process(task.id?) })
}

fn function(frame: &Frame, cause: Cause) -> Mention {
    let profile = match cause {
        Cause::Cpu | Cause::Gc | Cause::PageFault | Cause::Runnable | Cause::Throttled => {
            cpu::COLLECTOR.name
        }
        Cause::Memory => memory::COLLECTOR.name,
        _ => offcpu::COLLECTOR.name,
    };
    let name = frame.qualname.as_deref().unwrap_or(frame.name()).into();
    let file = frame.runtime_function().map(|function| function.file);
    Mention { text: full_label(frame), subject: Mentioned::Function { name, file, profile } }
}
