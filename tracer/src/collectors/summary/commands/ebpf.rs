//! Reading command lines from the kernel. They are filtered before they reach a slice.

use anyhow::Result;
use tracer_ebpf::command::CommandRecord;
use tracer_ebpf::status::Status;
use zerocopy::FromBytes;

use super::{CommandLine, Parent, filter};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::hook::Program;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::recorder::task;
use crate::backend::ebpf::ring::Ring;
use crate::backend::ebpf::setup::Setup;

const RING_BYTES: u32 = 2 << 20;
/// No more than this much text is kept in one session.
const MAX_TEXT_BYTES: usize = 32 << 20;

/// Adds what command lines and parents need.
pub fn set_up(setup: &mut Setup) {
    setup.switch_on("COMMANDS");
    setup.find_member("ARGUMENTS_START", "mm_struct.arg_start");
    setup.find_member("ARGUMENTS_END", "mm_struct.arg_end");
    setup.map_sizes.insert("COMMAND_RING", RING_BYTES);
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("scan_commands")));
    setup.readers.insert("commands", open);
}

struct Commands {
    ring: Ring,
    shows_all: bool,
    targets_may_run: bool,
    /// What the next slice gets, in order.
    new: Vec<(CommandRecord, String)>,
    published: u64,
    text_bytes: usize,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    Ok(Box::new(Commands {
        ring: Ring::new(context.probes.untyped_map("COMMAND_RING")?)?,
        shows_all: context.plan.needs.command_lines,
        targets_may_run: context.plan.targets.may_run_already(),
        new: Vec::new(),
        published: 0,
        text_bytes: 0,
    }))
}

impl Commands {
    fn catch_up(&mut self) {
        self.ring.drain(|bytes| {
            let Ok((record, arguments)) = CommandRecord::read_from_prefix(bytes) else { return };
            let mut text = String::new();
            if !arguments.is_empty() && self.text_bytes < MAX_TEXT_BYTES {
                let is_cut = record.bytes > arguments.len() as u64;
                text = filter::shown(arguments, is_cut, self.shows_all);
            } else if !arguments.is_empty() {
                // Otherwise it would seem to run what its parent does.
                text = task(&record.process).comm.to_string();
            }
            self.text_bytes += text.len();
            self.new.push((record, text));
        });
    }
}

impl Reader for Commands {
    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        if self.targets_may_run { probes.run_over_tasks("scan_commands") } else { Ok(()) }
    }

    fn poll(&mut self, _: &mut Probes, _: &Status) -> Result<()> {
        self.catch_up();
        Ok(())
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, _: Detail) -> Result<()> {
        self.catch_up();
        for (record, text) in self.new.drain(..) {
            self.published += 1;
            let process = task(&record.process);
            let tables = &mut draft.group(record.group).tables;
            tables.add(Parent { process, parent: task(&record.parent) }, [self.published]);
            if !text.is_empty() {
                tables.add(CommandLine { process, text }, [self.published]);
            }
        }
        if self.text_bytes >= MAX_TEXT_BYTES {
            let note = "summary: there were too many command lines, so later ones have only a name";
            draft.slice.quality.note(note);
        }
        Ok(())
    }
}
