//! Python with the eBPF backend: what it asks of that, and its parts for the threads of the stacks.

mod asyncio;
mod attacher;
mod calibrate;
mod controller;
mod functions;
mod loader;
mod namer;
mod shared;
mod text;

use std::sync::Arc;

use anyhow::Result;
use tracer_ebpf::python::{FunctionRecord, record};

use self::controller::Counters;
use self::loader::Interpreters;
use self::namer::Names;
use self::shared::Shared;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::reader::Context;
use crate::backend::ebpf::setup::Setup;
use crate::backend::ebpf::stacks::runtime::{Parts, Record, read};
use crate::model::plan::Needs;

const MAX_INTERPRETERS: u32 = 256;
const MAX_PROBES: u32 = 32 * MAX_INTERPRETERS;

/// Adds what Python's frames in stacks need.
pub fn set_up_frames(setup: &mut Setup) {
    setup.add_runtime("PYTHON_NUMBER", open);
    let sizes =
        [("INTERPRETERS", MAX_INTERPRETERS), ("PYTHON_PLACES", 4096), ("FUNCTIONS", 1 << 18)];
    setup.size_stack_maps(sizes);
    setup.stack_maps.insert(".bss.python");
}

/// Adds what the waits for the interpreter's lock need.
pub fn set_up_gil(_: &Needs, setup: &mut Setup) {
    setup.take_stacks("GIL");
    setup.map_sizes.insert("GIL_WAITS", 1 << 18);
    setup.hooks.extend([Hook::SysEnter, Hook::SysExit]);
}

/// Adds what it takes to see every call, whether to count them, to list them or for a D script.
pub fn set_up_calls(needs: &Needs, setup: &mut Setup) {
    setup.switch_on("PYTHON_CALLS");
    if needs.has("python-flow") {
        setup.switch_on("PYTHON_FLOW");
    }
    let sizes = [("PYTHON_PROBES", MAX_PROBES), ("SHADOWS", 1 << 15), ("SHADOW_CALLS", 1 << 19)];
    setup.map_sizes.extend(sizes);
    setup.follow_states();
    setup.watch_code();
    setup.counts_with_stacks = true;
    setup.programs.insert(Program::Scan("finish_python"));
    if needs.scripted {
        let sizes =
            [("SCRIPT_QUEUES", 1 << 15), ("SCRIPT_NAMES", 1 << 17), ("SCRIPT_LINES", 1 << 17)];
        setup.map_sizes.extend(sizes);
    } else {
        setup.programs.insert(Program::Uprobe(attacher::PROGRAM));
    }
}

fn open(context: &mut Context) -> Result<Parts> {
    let shared =
        Arc::new(Shared { poll_slowdown: context.plan.poll_slowdown(), ..Shared::default() });
    let for_watcher = shared.clone();
    let watcher = move |record: Record| {
        let process = match record {
            Record::Process(process) => Some((process.pid as u32, process.image)),
            Record::Own(record::FUNCTION, bytes) => {
                read(bytes).map(|FunctionRecord { pid, image, .. }| (pid, image))
            }
            Record::Own(..) => None,
        };
        process.into_iter().for_each(|(pid, image)| for_watcher.note_folder(pid, image));
    };
    Ok(Parts {
        controller: Box::new(Counters::new(context, shared.clone())?),
        watcher: Box::new(watcher),
        loader: Box::new(Interpreters::new(context, shared.clone())?),
        namer: Box::new(Names::new(context.clock, shared)),
    })
}
