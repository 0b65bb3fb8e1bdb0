//! Finding interpreters in the targets' files, and having them probed.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use aya::maps::MapData;
use foldhash::HashMap;
use tracer_ebpf::python::{self as kernel, UnboundRecord, record};

use super::asyncio;
use super::attacher::Attacher;
use super::shared::Shared;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::reader::Context;
use crate::backend::ebpf::stacks::runtime::{CodeFile, Loader, read};
use crate::runtimes::python::interpreter::Interpreter;
use crate::symbols::Module;
use crate::system::lock;

/// An interpreter, or why tracer cannot read it.
type Found = Result<Arc<Interpreter>, String>;

pub struct Interpreters {
    shared: Arc<Shared>,
    in_kernel: aya::maps::HashMap<MapData, u32, Plain<kernel::Interpreter>>,
    /// By [`CodeFile::first`]; `None` for a file that has none.
    found: HashMap<u32, Option<Found>>,
    /// By [`CodeFile::original`], for the processes that need their probes anew.
    probed: HashMap<u32, (Arc<Module>, Found)>,
    wants_lock: bool,
    /// In the daemon only a profile has notes, and those are not about calls.
    reports_calls: bool,
    /// Since the last slice: the interpreters whose lock cannot be seen.
    hidden_locks: u64,
    notes: BTreeSet<String>,
}

impl Interpreters {
    /// Opens the kernel's map of interpreters.
    pub fn new(context: &Context, shared: Arc<Shared>) -> Result<Self> {
        Ok(Self {
            shared,
            in_kernel: context.probes.map("INTERPRETERS")?,
            found: HashMap::default(),
            probed: HashMap::default(),
            wants_lock: context.plan.needs.has("gil"),
            reports_calls: context.plan.targets.rules.is_none(),
            hidden_locks: 0,
            notes: BTreeSet::new(),
        })
    }

    fn find(&mut self, file: &CodeFile) -> Option<Found> {
        let find = || {
            if asyncio::is_uvloop(&file.module) {
                lock(&self.shared.unreadable_tasks).insert(asyncio::UNDER_UVLOOP);
            }
            Some(Interpreter::find(&file.module)?.map(Arc::new))
        };
        self.found.entry(file.first).or_insert_with(find).clone()
    }

    fn probe(&self, attacher: &mut Attacher, pid: u32, group: u64, original: u32) {
        if let Some((module, found)) = self.probed.get(&original) {
            attacher.found(pid, group, original, module, found.as_deref());
        }
    }
}

impl Loader for Interpreters {
    fn recognises(&mut self, file: &CodeFile) -> bool {
        self.find(file).is_some()
    }

    fn load(&mut self, index: u32, file: &CodeFile) {
        let Some(found) = self.find(file) else { return };
        let told = found.and_then(|python| {
            let inserted = self.in_kernel.insert(index, Plain(python.shared), 0);
            inserted.map(|()| python).map_err(|_| "there are too many interpreters".into())
        });
        let has_lock = told.as_ref().is_ok_and(|python| python.has_readable_lock());
        self.hidden_locks += u64::from(self.wants_lock && !has_lock);
        match told {
            Ok(python) => drop(lock(&self.shared.interpreters).insert(index, python)),
            Err(reason) => {
                let name = &file.module.name;
                self.notes.insert(format!("no Python frames were read in {name}: {reason}"));
            }
        }
    }

    fn attach(&mut self, pid: u32, group: u64, file: &CodeFile) {
        let Some(found) = self.find(file) else { return };
        // Probes are on the inode, so a second index must not bring a second set.
        self.probed.insert(file.original, (file.module.clone(), found));
        if let Some(attacher) = &mut *lock(&self.shared.attacher) {
            self.probe(attacher, pid, group, file.original);
        }
    }

    fn take(&mut self, kind: u64, bytes: &[u8]) {
        if kind == record::UNBOUND
            && let Some(UnboundRecord { pid, group, .. }) = read(bytes)
            && let Some(attacher) = &mut *lock(&self.shared.attacher)
        {
            for original in attacher.unbind(pid as u32) {
                self.probe(attacher, pid as u32, group, original);
            }
        }
    }

    fn account(&mut self, draft: &mut Draft) {
        if let Some(attacher) = &mut *lock(&self.shared.attacher) {
            attacher.account(draft);
            if self.reports_calls {
                attacher.add_notes(&mut draft.slice.quality);
            }
        }
        draft.slice.quality.lose("gil_unseen", std::mem::take(&mut self.hidden_locks));
        draft.slice.quality.notes.extend(self.notes.iter().cloned());
    }

    fn finish(&mut self) {
        lock(&self.shared.attacher).iter_mut().for_each(Attacher::detach);
    }
}
