//! A file that Go's linker has made, as the eBPF backend sees it.

mod aarch64;
mod descriptor;
mod frames;
mod goroutines;
mod image;
mod names;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod threads;
mod values;
mod x86_64;

use std::sync::Arc;

use object::Object;
use object::read::elf::ProgramHeader;
use tracer_ebpf::runtimes::go::Go;
use tracer_ebpf::unwind::cfa;
use tracer_ebpf::walk::Layout;

use self::goroutines::{GoroutineHints, Goroutines};
use self::image::Image;
use self::names::Names;
use self::table::Table;
use self::threads::Threads;
use crate::backend::ebpf::stacks::managed::{RuntimeFile, RuntimeProcess, Tasks, Unreadable};
use crate::model::profile::Frame;
use crate::symbols::{Elf, Module, Rows};
use crate::system::memory::{Memory, ProcessMemory};

/// Which of them a file has depends on the version, and on how it was linked.
const SECTIONS: [&str; 4] =
    [".gopclntab", ".data.rel.ro.gopclntab", ".go.buildinfo", ".note.go.buildid"];
const UNKNOWN_TABLE: &str = "its table of functions is damaged, or of an unknown version of Go";

struct Program {
    module: Arc<Module>,
    names: Names,
    rows: Rows,
    /// A library that is linked against a shared runtime has no such code of its own.
    threads: Option<Threads>,
    goroutines: GoroutineHints,
}

/// Reads the tables of a file, if that has Go's code.
pub fn recognise(module: &Arc<Module>) -> Option<Result<Arc<dyn RuntimeFile>, String>> {
    let descriptor = module.with_elf(|elf| {
        is_of_go(elf).then(|| descriptor::find(elf, &Image::new(module)).ok_or(UNKNOWN_TABLE))
    })?;
    let read = |descriptor| Program::read(module, &descriptor).ok_or(UNKNOWN_TABLE);
    Some(match descriptor.and_then(read) {
        Ok(program) => Ok(Arc::new(program)),
        Err(reason) => Err(format!("Go code in {} is read as native code: {reason}", module.name)),
    })
}

fn is_of_go(elf: &Elf<'_>) -> bool {
    let has_note = || {
        let headers = elf.elf_program_headers().iter();
        let lists = headers.filter_map(|header| header.notes(elf.endian(), elf.data()).ok()?);
        let mut notes = lists.take(8).flat_map(|notes| notes.map_while(Result::ok).take(16));
        notes.any(|note| note.name() == b"Go")
    };
    SECTIONS.iter().any(|name| elf.section_by_name(name).is_some()) || has_note()
}

impl Program {
    fn read(module: &Arc<Module>, descriptor: &descriptor::Descriptor) -> Option<Self> {
        let table = Table::open(Arc::new(Image::new(module)), descriptor)?;
        let code = module.code();
        let offset = |address| u32::try_from(code.segments.offset(address)?).ok();
        let start = offset(table.code.start)?;
        let end = start.checked_add(u32::try_from(table.code.end - table.code.start).ok()?)?;
        offset(table.code.end - 1).filter(|last| *last == end - 1)?;

        let rows::Survey { mut rows, threads, landmarks, goroutines } = rows::survey(&table)?;
        let is_fixed = threads.is_some_and(|threads| threads.fixed().is_some());
        for row in &mut rows {
            row.start += start;
            if is_fixed && row.rule.cfa == cfa::MANAGED {
                row.rule.cfa = cfa::MANAGED_BY_FILE;
            }
        }
        let rows = code.table.rows.overlay(start..end, rows);
        let names = Names::new(table, descriptor, landmarks)?;
        module.is_unchanged().then(|| Self {
            module: module.clone(),
            names,
            rows,
            threads,
            goroutines,
        })
    }
}

impl RuntimeFile for Program {
    fn rows(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn frames(&self, offset: u64) -> Option<Vec<Frame>> {
        let address = self.module.code().segments.address(offset)?;
        self.names.frames(&self.module.name, address).filter(|_| self.module.is_unchanged())
    }

    fn layout(&self) -> Option<Layout> {
        match self.threads {
            Some(threads) => threads.fixed().as_ref().map(Layout::of),
            // No row asks for it, and no process is to be attached to.
            None => Some(zerocopy::FromZeros::new_zeroed()),
        }
    }

    fn has_jit(&self) -> bool {
        false
    }

    fn tasks(self: Arc<Self>, pid: u32) -> Option<Box<dyn Tasks>> {
        let auxiliary = procfs::process::Process::new(pid.try_into().ok()?).ok()?.auxv().ok()?;
        let entry = self.module.with_elf(|elf| Some(elf.entry()))?;
        let goroutines = Goroutines {
            memory: ProcessMemory::open(pid).ok()?,
            clues: self.goroutines.clone(),
            bias: auxiliary.get(&libc::AT_ENTRY)?.wrapping_sub(entry),
            g_sched: self.threads?.fixed()?.g_sched,
            looks: 0,
        };
        Some(Box::new((self, goroutines)))
    }

    fn attach(
        self: Arc<Self>,
        memory: Arc<dyn Memory>,
        bias: u64,
    ) -> Result<Box<dyn RuntimeProcess>, Unreadable> {
        match self.threads.and_then(|threads| threads.in_process(&*memory, bias)) {
            Some(walker) => Ok(Box::new(walker)),
            None => Err(Unreadable::SoFar(format!(
                "stacks through {} may lack their goroutines: its memory could not be read",
                self.module.name
            ))),
        }
    }
}

impl RuntimeProcess for Go {
    fn layout(&self) -> Layout {
        Layout::of(self)
    }
}

impl Tasks for (Arc<Program>, Goroutines<ProcessMemory>) {
    fn look(&mut self) -> (Vec<Vec<u64>>, f64) {
        let (program, goroutines) = self;
        let offset = |address| program.module.code().segments.offset(address);
        let rule = |address| program.rows.rule_at(offset(address)?);
        let (stacks, each) = goroutines.look(rule);
        let offsets = |stack: Vec<u64>| stack.into_iter().map(offset).collect();
        (stacks.into_iter().filter_map(offsets).collect(), each)
    }
}
