//! Reading the threads' accounts. The kernel's figures are cumulative, and a slice gets what they
//! have gained.

use std::collections::BTreeMap;

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, MapData};
use rustix::time::ClockId;
use tracer_ebpf::schedule::{AccountRecord, WaitKey, WaitRecord, WaitTotal, object};
use tracer_ebpf::status::Status;
use zerocopy::{FromZeros, transmute};

use super::waits::blocked;
use crate::backend::ebpf::clock::{self, Clock};
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::maps::{self, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::recorder::task;
use crate::collectors::summary::account::Times;
use crate::collectors::summary::tables::{Behind, BlockedOn, OomKill, ThreadTimes};
use crate::collectors::summary::usage::{ResidentSize, Usage};
use crate::model::plan::Needs;
use crate::model::slice::{Slice, ThreadName};
use crate::model::table::Tables;
use crate::model::task::Identity;

/// The accounts of ended threads are taken out of the kernel in batches of this size.
const THREADS_PER_COLLECTION: u64 = 4096;

type KeyWords = [u64; size_of::<WaitKey>() / 8];

struct Thread {
    record: AccountRecord,
    /// The record as the slices so far have it.
    reported: AccountRecord,
    /// Its time in the kernel's table of waits, and its time in the wait that is not there yet.
    listed_ns: u64,
    unlisted_ns: u64,
}

struct Accounts {
    published: HashMap<MapData, u64, Plain<AccountRecord>>,
    waits: HashMap<MapData, Plain<WaitKey>, Plain<WaitRecord>>,
    /// By serial number, which is the order in which the threads came.
    threads: BTreeMap<u64, Thread>,
    reported_waits: foldhash::HashMap<KeyWords, WaitRecord>,
    is_wanted: bool,
    targets_may_run: bool,
    has_rules: bool,
    /// It is added to the serial numbers, so that those of a daemon's runs differ.
    first_serial: u64,
    /// How many threads had ended at the last collection.
    collected: u64,
    /// What the next slice gets of the threads that have been collected ahead of it.
    early: Slice,
    /// The processes that had ended by the last reading, and not by the one before.
    just_ended: foldhash::HashSet<Identity>,
}

/// Opens the reader of the accounts.
pub fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let has_rules = context.plan.targets.rules.is_some();
    Ok(Box::new(Accounts {
        published: context.probes.map("ACCOUNTS")?,
        waits: context.probes.map("WAITS")?,
        threads: BTreeMap::new(),
        reported_waits: foldhash::HashMap::default(),
        is_wanted: false,
        targets_may_run: context.plan.targets.may_run_already(),
        has_rules,
        first_serial: if has_rules { clock::read(ClockId::Realtime) / 1000 } else { 0 },
        collected: 0,
        early: Slice::default(),
        just_ended: foldhash::HashSet::default(),
    }))
}

impl Reader for Accounts {
    fn follow(&mut self, probes: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()> {
        self.is_wanted = groups.values().any(|needs| needs.has("summary"));
        if self.is_wanted && self.has_rules {
            probes.run_over_tasks("open_accounts")
        } else {
            Ok(())
        }
    }

    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        if self.has_rules {
            // The accounts were opened before the files were read, which is no part of the first slice.
            self.flush(probes)?;
            return self.add_gains(&mut Draft::default());
        }
        if self.targets_may_run { probes.run_over_tasks("open_accounts") } else { Ok(()) }
    }

    fn poll(&mut self, probes: &mut Probes, status: &Status) -> Result<()> {
        if status.ended > self.collected + THREADS_PER_COLLECTION {
            self.collected = status.ended;
            // Which group an id stands for is known only as a slice is taken.
            if self.has_rules {
                return self.collect();
            }
            // A parent has a wait for each child, and those are taken only if it has a record.
            self.flush(probes)?;
            let mut early = Draft::default();
            early.slice = std::mem::take(&mut self.early);
            self.add_gains(&mut early)?;
            self.early = early.slice;
        }
        Ok(())
    }

    fn flush(&mut self, probes: &mut Probes) -> Result<()> {
        if self.is_wanted { probes.run_over_tasks("publish_accounts") } else { Ok(()) }
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        if detail != Detail::Whole {
            return Ok(());
        }
        let Slice { groups, mut names, .. } = std::mem::take(&mut self.early);
        groups.into_values().for_each(|group| draft.slice.tables().absorb(group.tables));
        draft.slice.names.threads.append(&mut names.threads);
        self.add_gains(draft)
    }
}

impl Accounts {
    fn add_gains(&mut self, draft: &mut Draft) -> Result<()> {
        self.collect()?;
        self.add_waits(draft)?;
        let records = self.threads.values().map(|thread| &thread.record);
        let ended =
            records.filter(|record| record.has_ended != 0 && record.thread.id == record.process.id);
        self.just_ended = ended.map(|record| task(&record.process).identity()).collect();
        self.threads.retain(|serial, thread| {
            // It is traced no more. Should it come back, it gets a new account.
            if self.has_rules && thread.record.until == thread.reported.until {
                let _ = self.published.remove(serial);
                return false;
            }
            let name = name_of(self.first_serial + serial, &thread.record);
            // A daemon's slices stand alone.
            if self.has_rules || name != name_of(name.serial, &thread.reported) {
                draft.slice.names.threads.insert(name.serial, name);
            }
            let tables = &mut draft.group(thread.record.group).tables;
            if self.has_rules {
                thread.add_usage(tables);
            }
            thread.add_gain(name.serial, tables);
            thread.record.has_ended == 0
        });
        Ok(())
    }

    /// Makes room for more threads to end.
    fn collect(&mut self) -> Result<()> {
        let mut published = Vec::new();
        maps::read_all(self.published.map(), |serial: &u64, record: &[AccountRecord]| {
            published.push((*serial, record[0]))
        })?;
        for (serial, mut record) in published.into_iter().filter(|(_, record)| record.until != 0) {
            if record.has_ended != 0 {
                // It may have been read while its thread was still writing it.
                record = self.published.get(&serial, 0)?.0;
                self.published.remove(&serial)?;
            }
            let reported = AccountRecord::new_zeroed();
            let new = Thread { record, reported, listed_ns: 0, unlisted_ns: 0 };
            self.threads.entry(serial).or_insert(new).record = record;
        }
        Ok(())
    }

    /// Adds what the waits have gained, and deletes those that are of an ended thread or for an ended
    /// process. A daemon would still fill the table in time, so it deletes all waits that have not come
    /// again. To lose one, it would have to end in the microsecond between the second look and the
    /// deletion.
    fn add_waits(&mut self, draft: &mut Draft) -> Result<()> {
        let mut all = Vec::new();
        maps::read_all(self.waits.map(), |key: &WaitKey, record: &[WaitRecord]| {
            all.push((*key, record[0]))
        })?;
        let newest = self.threads.last_key_value().map_or(0, |(serial, _)| *serial);
        for (key, now) in all {
            let words: KeyWords = transmute!(key);
            let last = self.reported_waits.get(&words).copied().unwrap_or_default();
            let thread = self.threads.get_mut(&key.thread);
            let has_ended = thread.as_ref().is_some_and(|thread| thread.record.has_ended != 0);
            let is_idle = match thread {
                Some(thread) if now.total.ns != last.total.ns => {
                    let tables = &mut draft.group(thread.record.group).tables;
                    thread.add_wait(self.first_serial + key.thread, &key, [last, now], tables);
                    if self.has_rules && key.object == object::CPU && key.bytes[0] != 0 {
                        tables.add(Usage::BehindKernel, [now.total.ns - last.total.ns]);
                    }
                    self.reported_waits.insert(words, now);
                    false
                }
                Some(_) => true,
                // A thread that is newer than the last flush has no record yet.
                None => key.thread < newest,
            };
            let is_unchanged = |Plain(again): Plain<WaitRecord>| again.total.ns == now.total.ns;
            let is_stale = || is_idle && self.waits.get(&Plain(key), 0).is_ok_and(is_unchanged);
            let may_go = self.has_rules || self.just_ended.contains(&task(&key.other).identity());
            if has_ended || may_go && is_stale() {
                self.waits.remove(&Plain(key))?;
                self.reported_waits.remove(&words);
            }
        }
        Ok(())
    }
}

impl Thread {
    fn add_wait(
        &mut self,
        serial: u64,
        key: &WaitKey,
        [last, now]: [WaitRecord; 2],
        tables: &mut Tables,
    ) {
        let ns = now.total.ns - last.total.ns;
        if key.object == object::CPU {
            return tables.add(Behind { thread: serial, task: task(&key.other) }, [ns]);
        }
        self.listed_ns += ns;
        let longest_ns = if now.longest_ns > last.longest_ns { now.longest_ns } else { 0 };
        let wakeups = now.total.count - last.total.count;
        tables.add(row_of(serial, key), [ns, wakeups, longest_ns]);
    }

    fn add_usage(&self, tables: &mut Tables) {
        let Self { record, reported, .. } = self;
        for (index, is_write) in [false, true].into_iter().enumerate() {
            let bytes = record.disk_bytes[index].saturating_sub(reported.disk_bytes[index]);
            tables.add(Usage::DiskBytes { is_write }, [bytes]);
        }
        tables.add(ResidentSize, [record.resident_bytes]);
    }

    fn add_gain(&mut self, serial: u64, tables: &mut Tables) {
        let Self { record, reported, .. } = self;
        let [now, last] = [&*record, reported].map(|record| times_of(record).columns());
        let gains: [i64; 7] =
            std::array::from_fn(|index| now[index].wrapping_sub(last[index]) as i64);
        tables.add_signed(ThreadTimes { thread: serial }, gains);

        if self.unlisted_ns > 0 {
            tables.add_signed(
                row_of(serial, &reported.blocked_on),
                [-self.unlisted_ns.cast_signed()],
            );
        }
        // If the wait has ended since the record was made, it is in the list already.
        self.unlisted_ns = record.unlisted_ns.min(record.blocked_ns.saturating_sub(self.listed_ns));
        if self.unlisted_ns > 0 {
            tables.add(row_of(serial, &record.blocked_on), [self.unlisted_ns, 0, self.unlisted_ns]);
        }
        if record.has_ended != 0 && record.is_oom_victim != 0 {
            let time_ns = Clock::new().to_unix(record.until);
            tables.add(OomKill { process: task(&record.process), time_ns }, [1]);
        }
        *reported = *record;
    }
}

fn row_of(serial: u64, key: &WaitKey) -> BlockedOn {
    BlockedOn::of(serial, blocked(key, WaitTotal::default()))
}

fn name_of(serial: u64, record: &AccountRecord) -> ThreadName {
    let [process, comm] = [record.process, record.thread].map(|name| task(&name).comm);
    ThreadName {
        serial,
        pid: record.process.id,
        instance: record.process.instance.into(),
        tid: record.thread.id,
        process,
        comm,
        lacks_kernel_time: false,
    }
}

fn times_of(record: &AccountRecord) -> Times {
    let AccountRecord { cpu_ns, user_ticks, kernel_ticks, .. } = *record;
    let lifetime_ns = record.until.saturating_sub(record.began);
    // The scheduler starts a woken thread's CPU clock a little before it switches to it. That
    // overlap counts once, as the CPU time that the thread's own clock shows.
    let on_cpu_ns = cpu_ns.min(record.running_ns + record.runnable_ns);
    let runnable_ns = record.runnable_ns - on_cpu_ns.saturating_sub(record.running_ns);
    let kernel_share = kernel_ticks as f64 / (user_ticks + kernel_ticks).max(1) as f64;
    Times {
        lifetime_ns,
        on_cpu_ns,
        runnable_ns,
        stolen_ns: record.running_ns.saturating_sub(on_cpu_ns),
        blocked_ns: record.blocked_ns,
        kernel_ns: ((on_cpu_ns as f64 * kernel_share) as u64).min(on_cpu_ns),
        throttled_ns: record.throttled_ns.min(runnable_ns),
    }
}
