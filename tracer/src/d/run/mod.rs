//! Running a compiled script until it exits, or is told to end.

mod cells;
mod consumer;
mod display;
mod hosts;
mod kernel;
mod memory;
mod print;
mod printf;
mod processes;
mod records;
mod rows;
mod sys;
mod tables;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::cells::Names;
use self::consumer::Consumer;
use self::kernel::Kernel;
use self::records::Queue;
use super::emit::layout::control;
use super::format::Piece;
use super::ir::{Action, DisplayKind, Loss, Program};
use super::{Object, Subjects};
use crate::backend::ebpf::clock::Clock;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a clause may take from reading its time to sending its record, and still be in order.
const REORDER_WINDOW_NS: u64 = 20_000_000;
/// So that the kernel's tables stay small, and addresses are named while their processes live.
const AGGREGATION_INTERVAL: Duration = Duration::from_millis(250);

/// Writes a line to standard error with the prefix `dtrace: `, and ignores a failure to write.
pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("dtrace: {message}\n").as_bytes());
}

/// Returns the table of the probes that a script enables, as `-l` prints it.
pub fn list(program: &Program) -> String {
    let line = |id: &dyn Display, [provider, module, function, name]: [&str; 4]| {
        format!("{id:>5} {provider:>10} {module:>17} {function:>33} {name}\n")
    };
    let own = program.enablings[..program.own_enablings].iter();
    let probes: BTreeSet<_> = own
        .flat_map(|enabling| enabling.probes.iter().map(|probe| (enabling.site, *probe)))
        .collect();
    let lines = probes.into_iter().filter_map(|(index, number)| {
        let site = &program.sites[index].site;
        let probe = &site.probes[number as usize];
        let parts = [&*site.provider, &probe.module, &probe.function, &site.name];
        (!probe.is_alias).then(|| line(&(site.first_id + number), parts))
    });
    [line(&"ID", ["PROVIDER", "MODULE", "FUNCTION", "NAME"])].into_iter().chain(lines).collect()
}

pub struct Running<'a> {
    kernel: Kernel<'a>,
    consumer: Consumer<'a>,
    queue: Queue,
    clock: Clock,
    /// The processes whose addresses may have to be named after they have exited.
    watched: Vec<u32>,
}

fn names_user_addresses(program: &Program) -> bool {
    let actions = program.enablings.iter().flat_map(|enabling| &enabling.actions);
    let is_address =
        |piece: &Piece| matches!(piece, Piece::Conversion(conversion) if conversion.letter == b'A');
    let formats_address = actions.clone().any(|(action, _)| match action {
        Action::Printf(pieces) | Action::Printa(Some(pieces), _) => pieces.iter().any(is_address),
        _ => false,
    });
    let recorded = actions.flat_map(|(_, fields)| fields);
    let keys = program.aggregations.iter().flat_map(|aggregation| &aggregation.key_looks).flatten();
    let mut looks = keys.chain(recorded.map(|field| &field.look));
    formats_address || looks.any(|look| matches!(look, DisplayKind::Symbol { is_user: true, .. }))
}

impl<'a> Running<'a> {
    /// Loads and attaches a compiled script, and fires BEGIN. Returns once every probe is live.
    pub fn start(object: &'a Object, subjects: &Subjects, is_for_terminal: bool) -> Result<Self> {
        let (mut kernel, library) = Kernel::load(object, subjects)?;
        kernel.begin()?;
        let consumer = Consumer::new(
            &object.program,
            Names::new(library, subjects.pids().first().copied()),
            is_for_terminal,
        );
        let watched =
            if names_user_addresses(&object.program) { subjects.pids() } else { Vec::new() };
        Ok(Self { kernel, consumer, queue: Queue::default(), clock: Clock::new(), watched })
    }

    /// Writes the script's output to `out` until it exits or `is_over` returns true, then fires END
    /// and prints what is left. Returns the status of the script's `exit`, or 0.
    pub fn follow(mut self, out: &mut dyn Write, mut is_over: impl FnMut() -> bool) -> Result<u8> {
        let mut gathered = Instant::now();
        while !self.kernel.is_exiting() && !self.consumer.is_full && !is_over() {
            let is_due = gathered.elapsed() >= AGGREGATION_INTERVAL;
            gathered = if is_due { Instant::now() } else { gathered };
            self.consume(out, self.clock.now().saturating_sub(REORDER_WINDOW_NS), is_due)?;
            std::thread::sleep(POLL_INTERVAL);
        }
        self.kernel.stop();
        // END's records must not find the ring full.
        self.consume(out, u64::MAX, false)?;
        self.kernel.end()?;
        self.consume(out, u64::MAX, true)?;
        self.consumer.finish();
        out.write_all(&self.consumer.out)?;
        self.account()?;
        Ok(self.kernel.memory.word(control::STATUS).load(SeqCst) as u8)
    }

    /// Carries out the records up to `time`.
    fn consume(&mut self, out: &mut dyn Write, time: u64, gathers: bool) -> Result<()> {
        let records = self.queue.take(&mut self.kernel.memory.ring, time);
        self.consumer.names.processes.begin_round();
        self.watched.iter().for_each(|pid| self.consumer.names.processes.look_at(*pid));
        if gathers || records.iter().any(|record| self.consumer.needs_aggregations(record)) {
            let Consumer { tables, names, .. } = &mut self.consumer;
            self.kernel
                .take_aggregations(|index, key, words| tables[index].add(key, words, names))?;
        }
        records.into_iter().for_each(|record| self.consumer.take(record));
        out.write_all(&std::mem::take(&mut self.consumer.out))?;

        for (kind, cpu, count) in self.kernel.memory.take_drops() {
            let ending = if count == 1 { "" } else { "s" };
            complain(match kind {
                Loss::Record => format!("{count} drop{ending} on CPU {cpu}"),
                Loss::Aggregation => format!("{count} aggregation drop{ending} on CPU {cpu}"),
                Loss::Variable => format!("{count} dynamic variable drop{ending}"),
                Loss::SpeculativeRecord => format!("{count} speculative drop{ending}"),
                Loss::Speculation => {
                    format!("{count} failed speculation{ending} (no speculative buffer available)")
                }
            });
        }
        Ok(())
    }

    /// Reports the losses that DTrace has no words of its own for.
    fn account(&mut self) -> Result<()> {
        let mut library = self.consumer.names.library.take();
        let mut quality =
            library.as_mut().map(|library| library.quality()).transpose()?.unwrap_or_default();
        quality.lose("probe_skipped", self.kernel.skipped_firings());
        for (reason, count) in &quality.lost {
            complain(format_args!("{count} drops ({reason})"));
        }
        quality.notes.iter().filter(|_| !quality.is_complete()).for_each(complain);
        library.map_or(Ok(()), |library| library.finish())
    }
}
