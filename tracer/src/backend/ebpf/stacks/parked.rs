//! Looking at the tasks that runtimes have parked. They wait without a thread, so the kernel knows
//! nothing of them.

use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tracer_ebpf::stack::{Frame, StackRecord, end};
use zerocopy::FromZeros;

use super::managed::{RuntimeFile, Tasks};
use super::naming::RawStack;
use crate::backend::ebpf::clock::thread_cpu_ns;
use crate::system::lock;
use crate::system::process::Process;

/// Between looks. It is no round number, so as not to keep step with a timer of the program's.
const PAUSE: Duration = Duration::from_millis(23);
/// A pause is also at least so many times the CPU time of the last looks.
const PAUSE_PER_WORK: u32 = 50;
const MAX_PROCESSES: usize = 256;
/// For a process in a slice.
const MAX_STACKS: usize = 4096;

struct Watched {
    /// `None` once it has ended.
    process: Option<Process>,
    header: StackRecord,
    file: u32,
    tasks: Box<dyn Tasks>,
    last_look: Instant,
    seen: HashMap<Vec<u64>, u64>,
}

type List = Mutex<Vec<Watched>>;

pub struct Parked {
    /// Each pause is so many times as long.
    poll_slowdown: u32,
    /// The images of the processes whose runtimes have been asked.
    asked: HashSet<u64>,
    /// The thread that looks starts with the first process, and ends when this is dropped.
    list: Option<Arc<List>>,
}

impl Parked {
    /// Creates a watcher that looks at no process yet.
    pub fn new(poll_slowdown: u32) -> Self {
        Self { poll_slowdown, asked: HashSet::default(), list: None }
    }

    /// Begins to look at the process of a stack, if that is new and its runtime has tasks.
    /// `runtimes` are those of the stack's frames, each with the index of its file.
    pub fn notice(
        &mut self,
        stack: &StackRecord,
        mut runtimes: impl Iterator<Item = (u32, Arc<dyn RuntimeFile>)>,
    ) {
        if self.asked.contains(&stack.jit.image) {
            return;
        }
        let Some((file, runtime)) = runtimes.next() else { return };
        self.asked.insert(stack.jit.image);
        let process = Process::open(stack.pid).ok();
        let Some(tasks) = runtime.tasks(stack.pid) else { return };
        let list = self.list.get_or_insert_with(|| {
            let list = Arc::default();
            let for_thread = Arc::downgrade(&list);
            let poll_slowdown = self.poll_slowdown;
            thread::spawn(move || keep_looking(&for_thread, poll_slowdown));
            list
        });
        let StackRecord { process: name, group, .. } = *stack;
        let header =
            StackRecord { process: name, group, end: end::ROOT, ..StackRecord::new_zeroed() };
        let mut list = lock(list);
        if list.len() < MAX_PROCESSES {
            let last_look = Instant::now();
            list.push(Watched {
                process,
                header,
                file,
                tasks,
                last_look,
                seen: HashMap::default(),
            });
        }
    }

    /// Returns the stacks that have been seen since the last call, each with its tasks' time.
    pub fn take(&mut self) -> Vec<(RawStack, u64)> {
        let Some(list) = &self.list else { return Vec::new() };
        let mut stacks = Vec::new();
        lock(list).retain_mut(|Watched { process, header, file, seen, .. }| {
            for (offsets, ns) in seen.drain() {
                let words = offsets.into_iter().map(|offset| Frame::in_file(*file, offset));
                stacks.push((RawStack::new(*header, words), ns));
            }
            process.is_some()
        });
        stacks
    }
}

impl Watched {
    fn look(&mut self) {
        self.process.take_if(|process| process.has_exited());
        let last_look = std::mem::replace(&mut self.last_look, Instant::now());
        let (stacks, tasks_each) = self.tasks.look();
        let ns = ((self.last_look - last_look).as_nanos() as f64 * tasks_each) as u64;
        for stack in stacks {
            if self.seen.len() < MAX_STACKS || self.seen.contains_key(&stack) {
                *self.seen.entry(stack).or_default() += ns;
            }
        }
    }
}

fn keep_looking(list: &Weak<List>, poll_slowdown: u32) {
    while let Some(list) = list.upgrade() {
        let began = thread_cpu_ns();
        lock(&list).iter_mut().for_each(Watched::look);
        drop(list);
        let work = Duration::from_nanos(thread_cpu_ns() - began);
        thread::sleep(PAUSE.max(work * PAUSE_PER_WORK) * poll_slowdown);
    }
}
