//! A slice that is being gathered from the kernel, where groups have ids.

use std::sync::Arc;

use foldhash::HashMap;
use tracer_ebpf::group::TARGETS;
use tracer_ebpf::stack::StackId;

use crate::model::slice::{Group, Origin, Slice};
use crate::model::table::Tables;

#[derive(Default)]
pub struct Draft {
    pub slice: Slice,
    /// More rows, by group, in whose keys a stack's number is its place in `stack_ids`.
    pub with_stacks: Vec<(u64, Tables)>,
    pub stack_ids: Vec<StackId>,
    /// What stacks have gained or lost in their profiles, beside the kernel's counts. One that is
    /// listed, even with 0, is not forgotten.
    pub stack_changes: Vec<(StackId, i64)>,
    origins: Arc<HashMap<u64, Origin>>,
}

impl Draft {
    /// Begins a slice of the groups that rules have made.
    pub fn of_groups(origins: HashMap<u64, Origin>) -> Self {
        Self { origins: origins.into(), ..Self::default() }
    }

    /// Begins another slice of the same groups and the same interval.
    pub fn sibling(&self) -> Self {
        let slice = Slice { end_ns: self.slice.end_ns, ..Slice::default() };
        Self { slice, origins: self.origins.clone(), ..Self::default() }
    }

    /// Takes out all that is ready to be sent, and leaves what needs the names of stacks.
    pub fn take_counters(&mut self) -> Slice {
        let rest = Slice { end_ns: self.slice.end_ns, ..Slice::default() };
        std::mem::replace(&mut self.slice, rest)
    }

    /// Adds a group's rows, in whose keys a stack's number is its place in `stack_ids`.
    pub fn add_with_stacks(&mut self, group: u64, mut rows: Tables, stack_ids: Vec<StackId>) {
        if stack_ids.is_empty() {
            return self.group(group).tables.absorb(rows);
        }
        let first = self.stack_ids.len() as u32;
        if first > 0 {
            rows.renumber_stacks(|place| Some(first + place));
        }
        self.with_stacks.push((group, rows));
        self.stack_ids.extend(stack_ids);
    }

    /// Returns what has made the group with this id, unless that has been removed.
    pub fn origin(&self, id: u64) -> Option<&Origin> {
        self.origins.get(&id)
    }

    /// Returns the part of the group with this id.
    pub fn group(&mut self, id: u64) -> &mut Group {
        let unlisted = if id == TARGETS { Origin::Targets } else { Origin::Unknown };
        self.slice.groups.entry(self.origins.get(&id).cloned().unwrap_or(unlisted)).or_default()
    }
}
