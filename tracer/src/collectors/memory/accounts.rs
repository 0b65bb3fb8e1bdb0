//! From the kernel's records to rows: whose each sampled page is, and each process's size.

use foldhash::HashMap;
use tracer_ebpf::resident::{MemoryRecord, kind};
use tracer_ebpf::stack::StackId;

use super::tables::{AddedBy, QUARTER_NS, ResidentIn};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::recorder::task;
use crate::model::table::Tables;
use crate::model::task::{Identity, Task};

/// Once so many processes have exited, those that exit keep no small rows of [`AddedBy`] of their own.
const EXITS_KEPT_APART: u64 = 4096;
/// A row that has added less is too small to be named as the cause of growth.
const SMALL_ROW_BYTES: i64 = 1 << 20;
/// Merging so soon keeps the rows in the CPU's cache. Each page that is added or freed looks one up.
const UNMERGED_ROWS: usize = 4096;

struct Sample {
    group: u64,
    process: Task,
    stack: StackId,
    bytes: i64,
}

struct Size {
    group: u64,
    process: Task,
    /// The kernel's number for the program that it runs.
    program: u64,
    now: u64,
    /// The quarter in which it last changed, with its lowest and highest, until that has a row.
    open: Option<(u64, [u64; 2])>,
}

#[derive(Default)]
pub struct PageAccounts {
    /// Adding this to a time on the kernel's clock gives the time since the first quarter began.
    shift: u64,
    /// For the history, a size has one row in a slice. This is the quarter in which that began.
    quarter_of_slice: Option<u64>,
    /// By page.
    samples: HashMap<u64, Sample>,
    /// How many of those each stack has.
    samples_by_stack: HashMap<StackId, usize>,
    sizes: HashMap<Identity, Size>,
    /// What the next slice gets: the columns of [`AddedBy`], and the other tables.
    changes: HashMap<(u64, Task, StackId), [i64; 4]>,
    rows: RowsByGroup,
    exits: u64,
    /// How many changes the last merge has left.
    rows_after_merge: usize,
}

#[derive(Default)]
struct RowsByGroup(HashMap<u64, Tables>);

impl RowsByGroup {
    fn of(&mut self, group: u64) -> &mut Tables {
        self.0.entry(group).or_default()
    }
}

impl PageAccounts {
    /// Creates empty accounts for a session that begins at this time.
    pub fn new(began: u64) -> Self {
        Self { shift: began.wrapping_neg(), ..Self::default() }
    }

    /// Creates accounts whose quarters count from the Unix epoch. The kernel's clock began at this time.
    pub fn for_history(unix_ns: u64) -> Self {
        Self { shift: unix_ns, quarter_of_slice: Some(0), ..Self::default() }
    }

    /// Takes the kernel's next record.
    pub fn take(&mut self, record: &MemoryRecord) {
        let process = task(&record.process);
        match record.kind {
            kind::ADDED => self.add(process, record),
            kind::FREED => self.free(record.subject),
            kind::SIZE => self.resize(process, record),
            _ => self.exit(process.identity(), record),
        }
    }

    fn add(&mut self, process: Task, record: &MemoryRecord) {
        // The record of its last end may have been lost.
        self.free(record.subject);
        let MemoryRecord { stack, subject, group, .. } = *record;
        let bytes = record.bytes.cast_signed();
        self.samples.insert(subject, Sample { group, process, stack, bytes });
        *self.samples_by_stack.entry(stack).or_default() += 1;
        let change = self.changes.entry((group, process, stack)).or_default();
        let gains = [bytes, bytes, record.faults.into(), 1];
        change.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
    }

    fn free(&mut self, page: u64) {
        if let Some(Sample { group, process, stack, bytes }) = self.samples.remove(&page) {
            self.changes.entry((group, process, stack)).or_default()[0] -= bytes;
            self.samples_by_stack.entry(stack).and_modify(|count| *count -= 1);
        }
    }

    fn exact_quarter_of(&self, time: u64) -> u64 {
        time.wrapping_add(self.shift).cast_signed().max(0).cast_unsigned() / QUARTER_NS
    }

    fn quarter_of(&mut self, time: u64) -> u64 {
        let exact = self.exact_quarter_of(time);
        // The first slice begins with the first record.
        if self.quarter_of_slice == Some(0) {
            self.quarter_of_slice = Some(exact);
        }
        self.quarter_of_slice.unwrap_or(exact)
    }

    fn resize(&mut self, process: Task, record: &MemoryRecord) {
        let quarter = self.quarter_of(record.time);
        let group = record.group;
        let new = Size { group, process, program: !record.subject, now: 0, open: None };
        let size = self.sizes.entry(process.identity()).or_insert(new);
        if size.program != record.subject {
            // What it had from its parent is no growth, and to give that up is no shrinking.
            size.close_before(quarter, &mut self.rows);
            let MemoryRecord { subject: program, bytes, .. } = *record;
            *size = Size { group, process, program, now: bytes, open: None };
        }
        size.group = group;
        size.change(record.bytes, quarter, &mut self.rows);
    }

    /// A target keeps what it held at its end, which is what its user wants to see.
    fn exit(&mut self, identity: Identity, record: &MemoryRecord) {
        let Some(mut size) = self.sizes.remove(&identity) else { return };
        if record.kind == kind::EXITS_AS_IS {
            self.samples.retain(|_, sample| {
                let is_its = sample.process.identity() == identity;
                if is_its {
                    self.samples_by_stack.entry(sample.stack).and_modify(|count| *count -= 1);
                }
                !is_its
            });
        } else {
            let quarter = self.quarter_of(record.time);
            size.change(0, quarter, &mut self.rows);
        }
        size.close_before(u64::MAX, &mut self.rows);
        self.exits += 1;
        if self.changes.len() > 2 * self.rows_after_merge + UNMERGED_ROWS {
            self.merge_small_rows();
        }
    }

    /// Adds up, by the name of the process, the small rows of processes that have given all back.
    fn merge_small_rows(&mut self) {
        if self.exits < EXITS_KEPT_APART {
            return;
        }
        let is_small = |(_, process, _): &(u64, Task, StackId),
                        [held, added, ..]: &mut [i64; 4]| {
            *held == 0 && *added < SMALL_ROW_BYTES && !self.sizes.contains_key(&process.identity())
        };
        for ((group, process, stack), values) in Vec::from_iter(self.changes.extract_if(is_small)) {
            let totals = self.changes.entry((group, Task::many(process.comm), stack)).or_default();
            totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
        }
        self.changes.shrink_to(2 * (self.changes.len() + UNMERGED_ROWS));
        self.rows_after_merge = self.changes.len();
    }

    /// Names the stacks that later slices may still have rows for.
    pub fn keep_stacks(&mut self, draft: &mut Draft) {
        self.samples_by_stack.retain(|_, count| *count > 0);
        let changed = self.changes.keys().map(|(.., stack)| stack);
        let stacks = self.samples_by_stack.keys().chain(changed);
        draft.stack_changes.extend(stacks.map(|stack| (*stack, 0)));
    }

    /// Adds all that has changed to a slice, with the quarters that have ended by `time`, or with all
    /// if there is none.
    pub fn publish(&mut self, draft: &mut Draft, time: Option<u64>) {
        let quarter = time.map_or(u64::MAX, |time| self.exact_quarter_of(time));
        self.sizes.values_mut().for_each(|size| size.close_before(quarter, &mut self.rows));
        self.quarter_of_slice = self.quarter_of_slice.and(Some(quarter));
        self.rows.0.drain().for_each(|(group, rows)| draft.group(group).tables.absorb(rows));

        self.merge_small_rows();
        let mut by_group = HashMap::<u64, (Tables, Vec<StackId>)>::default();
        for ((group, process, stack), values) in self.changes.drain() {
            let (rows, stacks) = by_group.entry(group).or_default();
            rows.add_signed(AddedBy { process, stack: Some(stacks.len() as u32) }, values);
            stacks.push(stack);
            draft.stack_changes.push((stack, values[0]));
        }
        for (group, (rows, stacks)) in by_group {
            draft.add_with_stacks(group, rows, stacks);
        }
    }
}

impl Size {
    fn change(&mut self, bytes: u64, quarter: u64, rows: &mut RowsByGroup) {
        self.close_before(quarter, rows);
        let (_, [lowest, highest]) = self.open.get_or_insert((quarter, [self.now; 2]));
        *lowest = bytes.min(*lowest);
        *highest = bytes.max(*highest);
        self.now = bytes;
    }

    fn close_before(&mut self, current: u64, rows: &mut RowsByGroup) {
        if let Some((quarter, [lowest, highest])) = self.open.take_if(|(open, _)| *open < current) {
            let key = ResidentIn { process: self.process, quarter };
            rows.of(self.group).add(key, [lowest, highest, self.now]);
        }
    }
}

#[test]
fn a_later_slice_takes_back_what_is_freed_and_only_a_target_keeps_what_it_had_at_its_end() {
    use zerocopy::FromZeros;

    for (exit, held) in [(kind::EXITS_AS_IS, 30), (kind::EXITS, 0)] {
        let mut accounts = PageAccounts::default();
        let mut sum = Tables::default();
        let mut slice = |records: &[(u32, u64, u64, u64)]| {
            for &(kind, subject, bytes, quarter) in records {
                let time = quarter * QUARTER_NS;
                accounts.take(&MemoryRecord {
                    kind,
                    subject,
                    bytes,
                    time,
                    ..FromZeros::new_zeroed()
                });
            }
            let mut draft = Draft::default();
            accounts.publish(&mut draft, Some(0));
            sum.merge(draft.slice.tables());
            draft.stack_changes.iter().map(|(_, bytes)| bytes).sum::<i64>()
        };
        assert_eq!(slice(&[(kind::SIZE, 1, 900, 0), (kind::ADDED, 7, 10, 0)]), 10);
        assert_eq!(slice(&[(kind::FREED, 7, 0, 0), (kind::SIZE, 2, 100, 0)]), -10);
        slice(&[(kind::SIZE, 2, 500, 2), (kind::SIZE, 2, 300, 2)]);
        assert_eq!(
            slice(&[(kind::ADDED, 8, 30, 2), (exit, 2, 0, 3), (kind::FREED, 8, 0, 3)]),
            held
        );

        let quarters = sum.rows::<ResidentIn, 3>().map(|(key, sizes)| (key.quarter, sizes));
        assert_eq!(Vec::from_iter(quarters.take(2)), [(0, [100; 3]), (2, [100, 500, 300])]);
    }
}

#[test]
fn many_brief_processes_share_rows_and_still_add_up() {
    use zerocopy::FromZeros;

    let processes = 3 * EXITS_KEPT_APART;
    let mut accounts = PageAccounts::default();
    for pid in 1..=processes {
        let bytes = if pid == processes { SMALL_ROW_BYTES as u64 } else { 4096 };
        for kind in [kind::SIZE, kind::ADDED, kind::EXITS, kind::FREED] {
            let mut record = MemoryRecord { kind, subject: pid, bytes, ..FromZeros::new_zeroed() };
            record.process.id = pid as u32;
            accounts.take(&record);
        }
    }
    let mut draft = Draft::default();
    accounts.publish(&mut draft, None);
    let rows = draft.with_stacks[0].1.rows::<AddedBy, 2>();
    let mut rows = Vec::from_iter(rows.map(|(key, [_, added])| (key.process.id, added)));
    rows.sort_unstable();
    assert_eq!(rows, [(None, 4096 * (processes - 1)), (Some(processes as u32), 1 << 20)]);
}
