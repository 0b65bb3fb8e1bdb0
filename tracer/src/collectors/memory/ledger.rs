//! From the kernel's records to rows: whose each sampled page is, and each process's size.

use foldhash::HashMap;
use tracer_ebpf::resident::{MemoryRecord, kind};
use tracer_ebpf::stack::StackId;

use super::tables::{AddedBy, QUARTER_NS, Resident, ResidentIn};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::recorder::task;
use crate::model::table::Tables;
use crate::model::task::Task;

type Identity = (Option<u32>, u64);

struct Sample {
    process: Task,
    stack: StackId,
    bytes: i64,
}

struct Size {
    process: Task,
    /// The kernel's number for the program that it runs.
    program: u64,
    at_start: u64,
    now: u64,
    /// The quarter in which it last changed, with its lowest and highest, until that has a row.
    open: Option<(u64, [u64; 2])>,
}

#[derive(Default)]
pub struct Ledger {
    /// When the session began, on the kernel's clock.
    began: u64,
    /// By page.
    samples: HashMap<u64, Sample>,
    /// How many of those each stack has.
    samples_by_stack: HashMap<StackId, usize>,
    sizes: HashMap<Identity, Size>,
    /// What the next slice gets: the columns of [`AddedBy`], and the other tables.
    changes: HashMap<(Task, StackId), [i64; 4]>,
    rows: Tables,
}

impl Ledger {
    /// Makes an empty ledger for a session that begins at this time.
    pub fn new(began: u64) -> Self {
        Self { began, ..Self::default() }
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
        let MemoryRecord { stack, subject, .. } = *record;
        let bytes = record.bytes.cast_signed();
        self.samples.insert(subject, Sample { process, stack, bytes });
        *self.samples_by_stack.entry(stack).or_default() += 1;
        let change = self.changes.entry((process, stack)).or_default();
        let gains = [bytes, bytes, record.faults.into(), 1];
        change.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
        self.rows.add(Resident { process }, [0, 0, record.bytes]);
    }

    fn free(&mut self, page: u64) {
        if let Some(Sample { process, stack, bytes }) = self.samples.remove(&page) {
            self.changes.entry((process, stack)).or_default()[0] -= bytes;
            self.samples_by_stack.entry(stack).and_modify(|count| *count -= 1);
        }
    }

    fn quarter_of(&self, time: u64) -> u64 {
        time.saturating_sub(self.began) / QUARTER_NS
    }

    fn resize(&mut self, process: Task, record: &MemoryRecord) {
        let quarter = self.quarter_of(record.time);
        let new = Size { process, program: !record.subject, at_start: 0, now: 0, open: None };
        let size = self.sizes.entry(process.identity()).or_insert(new);
        if size.program != record.subject {
            // What it had from its parent is no growth, and to give that up is no shrinking.
            let [at_start, now] = [size.at_start, size.now].map(u64::cast_signed);
            self.rows.add_signed(Resident { process: size.process }, [-at_start, at_start - now]);
            self.rows.add(Resident { process }, [record.bytes]);
            size.close_before(quarter, &mut self.rows);
            let MemoryRecord { subject: program, bytes, .. } = *record;
            *size = Size { process, program, at_start: bytes, now: bytes, open: None };
        }
        size.change(record.bytes, quarter, &mut self.rows);
    }

    /// A target keeps what it held at its end, which is what its user wants to see.
    fn exit(&mut self, identity: Identity, record: &MemoryRecord) {
        let Some(mut size) = self.sizes.remove(&identity) else { return };
        if record.kind == kind::TARGET_EXITS {
            self.samples.retain(|_, sample| {
                let is_its = sample.process.identity() == identity;
                if is_its {
                    self.samples_by_stack.entry(sample.stack).and_modify(|count| *count -= 1);
                }
                !is_its
            });
        } else {
            size.change(0, self.quarter_of(record.time), &mut self.rows);
        }
        size.close_before(u64::MAX, &mut self.rows);
    }

    /// Names the stacks that later slices may still have rows for.
    pub fn keep_stacks(&mut self, draft: &mut Draft) {
        self.samples_by_stack.retain(|_, count| *count > 0);
        let changed = self.changes.keys().map(|(_, stack)| stack);
        let stacks = self.samples_by_stack.keys().chain(changed);
        draft.stack_changes.extend(stacks.map(|stack| (*stack, 0)));
    }

    /// Adds all that has changed to a slice, with the quarters that have ended by `time`.
    pub fn publish(&mut self, draft: &mut Draft, time: u64) {
        let quarter = self.quarter_of(time);
        self.sizes.values_mut().for_each(|size| size.close_before(quarter, &mut self.rows));
        draft.slice.tables().merge(&std::mem::take(&mut self.rows));

        let mut rows = Tables::default();
        let mut stacks = Vec::new();
        for ((process, stack), values) in self.changes.drain() {
            rows.add_signed(AddedBy { process, stack: Some(stacks.len() as u32) }, values);
            stacks.push(stack);
            draft.stack_changes.push((stack, values[0]));
        }
        draft.add_with_stacks(rows, stacks);
    }
}

impl Size {
    fn change(&mut self, bytes: u64, quarter: u64, rows: &mut Tables) {
        self.close_before(quarter, rows);
        let (_, [lowest, highest]) = self.open.get_or_insert((quarter, [self.now; 2]));
        *lowest = bytes.min(*lowest);
        *highest = bytes.max(*highest);
        let change = bytes.cast_signed() - self.now.cast_signed();
        rows.add_signed(Resident { process: self.process }, [0, change]);
        self.now = bytes;
    }

    fn close_before(&mut self, current: u64, rows: &mut Tables) {
        if let Some((quarter, [lowest, highest])) = self.open.take_if(|(open, _)| *open < current) {
            rows.add(ResidentIn { process: self.process, quarter }, [lowest, highest, self.now]);
        }
    }
}

#[test]
fn a_later_slice_takes_back_what_is_freed_and_only_a_target_keeps_what_it_had_at_its_end() {
    use zerocopy::FromZeros;

    for (exit, held, change) in [(kind::TARGET_EXITS, 30, 200), (kind::EXITS, 0, -100)] {
        let mut ledger = Ledger::default();
        let mut sum = Tables::default();
        let mut slice = |records: &[(u32, u64, u64, u64)]| {
            for &(kind, subject, bytes, quarter) in records {
                let time = quarter * QUARTER_NS;
                ledger.take(&MemoryRecord {
                    kind,
                    subject,
                    bytes,
                    time,
                    ..FromZeros::new_zeroed()
                });
            }
            let mut draft = Draft::default();
            ledger.publish(&mut draft, 0);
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

        assert_eq!(sum.signed_rows::<Resident, 3>().next().unwrap().1, [100, change, 40]);
        let quarters = sum.rows::<ResidentIn, 3>().map(|(key, sizes)| (key.quarter, sizes));
        assert_eq!(Vec::from_iter(quarters.take(2)), [(0, [100; 3]), (2, [100, 500, 300])]);
    }
}
