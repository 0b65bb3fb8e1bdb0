//! What Linux's events mean, under the names that LTTng, old and new, and perf give them.

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::class::{Metadata, Scope};
use super::program::{Slot, Values};
use crate::files::reduce::{EventKind, Leaving, Name, Names, SchedEvent};
use crate::model::calls::{Abi, Call, CallTable};
use crate::model::plan::Needs;
use crate::model::task::Task;

/// The parent of the kernel's threads, and their type in LTTng's dump of all threads.
const KTHREADD: u64 = 2;
const KERNEL_THREAD: u64 = 1;
const MAX_CPUS: u64 = 1 << 16;
/// Calls that are numbered in so many ways are damage, and stay unknown.
const MAX_NUMBERED_CALLS: usize = 1 << 14;

/// For each machine: its names; calls that only it has, for a trace that gives no name; and its ABI
/// with that of its 32-bit tasks.
const MACHINES: [(&[&str], &[Entered], [Abi; 2]); 4] = [
    (&["x86_64"], &[("mmap_pgoff", true), ("vm86old", true)], [Abi::X86_64, Abi::I386]),
    (&["i386", "i586", "i686"], &[("vm86old", false)], [Abi::I386; 2]),
    (&["aarch64", "arm64"], &[("arm_fadvise64_64", true)], [Abi::Aarch64, Abi::Arm]),
    (&["arm"], &[("arm_fadvise64_64", false), ("set_tls", false)], [Abi::Arm; 2]),
];
/// LTTng names a call after the kernel's function for it.
const FUNCTIONS: [(&str, &str); 7] = [
    ("newstat", "stat"),
    ("newfstat", "fstat"),
    ("newlstat", "lstat"),
    ("newuname", "uname"),
    ("mmap_pgoff", "mmap2"),
    ("sendfile64", "sendfile"),
    ("umount", "umount2"),
];

/// The names of a trace's events, and what it has of those that matter.
#[derive(Default)]
pub struct Vocabulary {
    pub names: Names,
    abis: Option<[Abi; 2]>,
    /// perf has each call twice if both its raw and its named events were recorded.
    has_raw_calls: bool,
    has_switches: bool,
    has_wakeups: bool,
    has_markers: bool,
    has_calls: bool,
    /// By the name of the event and the number in it.
    numbered: HashMap<(u32, i64), u32>,
}

/// A thread's id and its name.
type TaskSlots = [Slot; 2];

pub struct Interpretation {
    name: u32,
    cpu: Option<Slot>,
    /// The running thread's id, and its process's.
    by: Option<(Slot, Slot)>,
    meaning: Meaning,
}

enum Meaning {
    Switch {
        from: TaskSlots,
        state: Slot,
        to: TaskSlots,
    },
    Wakeup {
        task: TaskSlots,
        cpu: Slot,
    },
    Migration {
        tid: Slot,
        cpu: Slot,
    },
    /// It is the kernel's own if this field has this value.
    Process {
        task: TaskSlots,
        pid: Slot,
        kernel: Option<(Slot, u64)>,
    },
    Exit {
        tid: Slot,
    },
    Enter,
    EnterByNumber {
        number: Slot,
        is_compat: bool,
    },
    Return {
        result: Option<Slot>,
    },
    Marker {
        task: TaskSlots,
        delay: Slot,
    },
    Other,
}

/// A call, and whether it is a 32-bit task's on a 64-bit kernel.
type Entered<'a> = (&'a str, bool);

fn entered(event: &str) -> Option<Entered<'_>> {
    let (event, is_compat) =
        event.strip_prefix("compat_").map_or((event, false), |rest| (rest, true));
    let call = ["syscall_entry_", "syscalls:sys_enter_", "sys_"]
        .iter()
        .find_map(|prefix| event.strip_prefix(prefix));
    call.map(|call| (call, is_compat))
}

fn is_return(event: &str) -> bool {
    let event = event.trim_start_matches("compat_");
    event == "exit_syscall"
        || ["syscall_exit_", "syscalls:sys_exit_", "raw_syscalls:sys_exit"]
            .iter()
            .any(|prefix| event.starts_with(prefix))
}

impl Vocabulary {
    /// Learns from the metadata which machine the trace is from, and whether it has perf's raw
    /// events for system calls.
    pub fn learn(&mut self, metadata: &Metadata) {
        let machine = metadata.environment.get("machine");
        let by_name = MACHINES.iter().find(|(names, ..)| {
            names.iter().any(|name| machine.is_some_and(|machine| machine.starts_with(name)))
        });
        let has = |calls: &[Entered]| {
            metadata
                .events
                .iter()
                .filter_map(|event| entered(&event.name))
                .any(|call| calls.contains(&call))
        };
        self.abis = self.abis.or(by_name
            .or_else(|| MACHINES.iter().find(|known| has(known.1)))
            .map(|known| known.2));
        self.has_raw_calls |=
            metadata.events.iter().any(|event| event.name == "raw_syscalls:sys_enter");
    }

    /// Works out what the events with this name mean, and notes that the trace has them. `slot_of`
    /// finds a field by its scope and name.
    pub fn interpret(
        &mut self,
        event: &str,
        slot_of: impl Fn(Scope, &str) -> Option<Slot>,
    ) -> Interpretation {
        let field = |name: &str| slot_of(Scope::Payload, name);
        let cpu = field("perf_cpu").or(slot_of(Scope::PacketContext, "cpu_id"));
        let context = |name| slot_of(Scope::CommonContext, name);
        let by = field("perf_tid").zip(field("perf_pid")).or(context("tid").zip(context("pid")));
        let short = event.rsplit(':').next().unwrap_or(event);
        let call = entered(event).filter(|_| !self.has_raw_calls);
        let meaning = match (call, field("id")) {
            (_, Some(number)) if event == "raw_syscalls:sys_enter" => {
                Meaning::EnterByNumber { number, is_compat: false }
            }
            (Some(("unknown", is_compat)), Some(number)) => {
                Meaning::EnterByNumber { number, is_compat }
            }
            (Some(_), _) => Meaning::Enter,
            _ if is_return(event) => Meaning::Return { result: field("ret") },
            _ => cpu.and_then(|_| of_scheduler(short, field)).unwrap_or(Meaning::Other),
        };
        self.has_switches |= matches!(meaning, Meaning::Switch { .. });
        self.has_wakeups |= matches!(meaning, Meaning::Wakeup { .. });
        self.has_markers |= matches!(meaning, Meaning::Marker { .. });
        self.has_calls |= matches!(meaning, Meaning::Enter | Meaning::EnterByNumber { .. });
        let name = match (call, &meaning) {
            (Some((call, is_compat)), Meaning::Enter) => {
                let usual =
                    FUNCTIONS.iter().find(|names| names.0 == call).map_or(call, |names| names.1);
                let number = self
                    .abi(is_compat)
                    .and_then(|abi| abi.syscall_number(call).or_else(|| abi.syscall_number(usual)));
                self.call_name(event, call, number.unwrap_or(Call::NO_NUMBER), is_compat)
            }
            _ => self.names.number(Name { event: event.into(), label: short.into(), call: None }),
        };
        Interpretation { name, cpu, by, meaning }
    }

    fn abi(&self, is_compat: bool) -> Option<Abi> {
        self.abis.map(|abis| abis[usize::from(is_compat)])
    }

    fn call_name(&mut self, event: &str, name: &str, number: i64, is_compat: bool) -> u32 {
        let call =
            Call { table: CallTable::Syscall, name: name.into(), number, abi: self.abi(is_compat) };
        let label = format!("{}sys_{name}", if is_compat { "compat_" } else { "" });
        self.names.number(Name { event: event.into(), label, call: Some(call) })
    }

    fn numbered_call(&mut self, event: u32, number: i64, is_compat: bool) -> u32 {
        if let Some(name) = self.numbered.get(&(event, number)) {
            return *name;
        }
        let number =
            if self.numbered.len() < MAX_NUMBERED_CALLS { number } else { Call::NO_NUMBER };
        let call =
            self.abi(is_compat).and_then(|abi| abi.syscall_name(number)).unwrap_or(Call::UNKNOWN);
        let name = self.call_name(&self.names.get(event).event.clone(), call, number, is_compat);
        *self.numbered.entry((event, number)).or_insert(name)
    }

    fn has_waits(&self) -> bool {
        self.has_switches && (self.has_wakeups || self.has_markers)
    }

    /// Returns the collectors that the trace's events are enough for.
    pub fn collectors(&self) -> Vec<&'static str> {
        let all = [
            ("timeline", self.has_switches),
            ("summary", self.has_switches),
            ("syscall", self.has_calls),
            ("wakeup", self.has_waits()),
        ];
        all.into_iter().filter_map(|(name, is_held)| is_held.then_some(name)).collect()
    }

    /// Returns notes on the limits of the trace's events, for the collectors in `needs`.
    pub fn remarks(&self, needs: &Needs) -> impl Iterator<Item = &'static str> {
        let wants_calls = needs.has("syscall");
        let remarks = [
            (
                wants_calls && !self.has_calls,
                "syscall: the trace has no system calls; enable them with `lttng enable-event -k --syscall -a`",
            ),
            (
                wants_calls && self.has_calls && self.abis.is_none(),
                "syscall: the trace does not say what machine it is from, so calls have the number -1",
            ),
            (
                needs.has("wakeup") && !self.has_waits(),
                "wakeup: the trace lacks sched_switch or sched_wakeup; enable both, and sched_migrate_task",
            ),
            (
                (needs.has("summary") || needs.has("timeline")) && !self.has_switches,
                "the trace lacks sched_switch, so it has no timeline and no summary",
            ),
            (
                needs.has("summary") && self.has_switches,
                "summary: a thread's time counts from its first event in the trace",
            ),
            (
                needs.has("summary") && self.has_switches && self.has_calls,
                "summary: only the time in system calls is counted as kernel time",
            ),
            (
                needs.has("summary") && self.has_switches && !self.has_wakeups,
                "summary: the trace lacks sched_wakeup, so waits for a CPU are shown as blocked",
            ),
            (
                needs.has("timeline") && self.has_switches,
                "timeline: the trace does not say which bytes are a socket's, so there are no READ and WRITE rows",
            ),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))
    }
}

/// perf calls a thread's id `pid`.
fn of_scheduler(event: &str, field: impl Fn(&str) -> Option<Slot>) -> Option<Meaning> {
    let tid =
        |prefix: &str| field(&format!("{prefix}tid")).or_else(|| field(&format!("{prefix}pid")));
    let task = |prefix: &str| Some([tid(prefix)?, field(&format!("{prefix}comm"))?]);
    Some(match event {
        "sched_switch" => Meaning::Switch {
            from: task("prev_")?,
            state: field("prev_state")?,
            to: task("next_")?,
        },
        "sched_wakeup" | "sched_wakeup_new" => {
            Meaning::Wakeup { task: task("")?, cpu: field("target_cpu")? }
        }
        "sched_migrate_task" => Meaning::Migration { tid: tid("")?, cpu: field("dest_cpu")? },
        "sched_process_fork" => Meaning::Process {
            task: task("child_")?,
            pid: field("child_pid")?,
            kernel: tid("parent_").map(|slot| (slot, KTHREADD)),
        },
        "lttng_statedump_process_state" => Meaning::Process {
            task: [field("tid")?, field("name")?],
            pid: field("pid")?,
            kernel: field("type").map(|slot| (slot, KERNEL_THREAD)),
        },
        "sched_process_exit" => Meaning::Exit { tid: tid("")? },
        "wakeup_latency" | "latency_tracker_wakeup" => {
            Meaning::Marker { task: task("")?, delay: field("delay")? }
        }
        _ => return None,
    })
}

impl Interpretation {
    /// Builds the event whose fields have been read into `values`. Fails if its CPU is impossible.
    pub fn event(
        &self,
        time_ns: u64,
        values: &Values,
        vocabulary: &mut Vocabulary,
    ) -> Result<SchedEvent> {
        let id = |slot| values.number(slot) as u32;
        let task = |[tid, comm]: TaskSlots| Task::new(id(tid), values.texts[comm as usize]);
        let cpu = self.cpu.map_or(0, |slot| values.number(slot));
        ensure!(cpu < MAX_CPUS, "there is no CPU {cpu}; the file is damaged");
        let mut name = self.name;
        let kind = match self.meaning {
            Meaning::Switch { from, state, to } => EventKind::Switch {
                from: task(from),
                leaving: leaving(values.number(state)),
                to: task(to),
            },
            Meaning::Wakeup { task: slots, cpu } => {
                EventKind::Wakeup { task: task(slots), cpu: id(cpu) }
            }
            Meaning::Migration { tid, cpu } => EventKind::Migration { tid: id(tid), cpu: id(cpu) },
            Meaning::Process { task: slots, pid, kernel } => {
                let is_kernel = kernel.is_some_and(|(slot, value)| values.number(slot) == value);
                EventKind::Process { task: task(slots), pid: id(pid), is_kernel }
            }
            Meaning::Exit { tid } => EventKind::Exit { tid: id(tid) },
            Meaning::Enter => EventKind::Enter,
            Meaning::EnterByNumber { number, is_compat } => {
                name = vocabulary.numbered_call(name, id(number).cast_signed().into(), is_compat);
                EventKind::Enter
            }
            Meaning::Return { result } => EventKind::Return {
                result: result.map_or(0, |slot| values.number(slot).cast_signed()),
            },
            Meaning::Marker { task: slots, delay } => {
                EventKind::Marker { task: task(slots), delay_ns: values.number(delay) }
            }
            Meaning::Other => EventKind::Other,
        };
        Ok(SchedEvent {
            time_ns,
            cpu: cpu as u32,
            name,
            by: self.by.map(|(tid, pid)| (id(tid), id(pid))),
            kind,
        })
    }
}

/// Preemption sets a bit above the low byte, and which one varies by kernel.
fn leaving(state: u64) -> Leaving {
    const NO_LOAD: u64 = 0x400;
    match state & 0xff {
        0 => Leaving::Runnable,
        2 if state & NO_LOAD == 0 => Leaving::Uninterruptible,
        1 | 2 => Leaving::Asleep,
        _ => Leaving::Otherwise,
    }
}
