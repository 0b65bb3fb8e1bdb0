//! Sharing the time that an event loop waits in its selector among the tasks that are awaiting.
//!
//! The kernel could not list the tasks at every wait, so a thread here looks at them now and then.

mod event_loop;
mod objects;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use object::{Object, ObjectSymbol};
use tracer_ebpf::python::WaitingLoop;
use tracer_ebpf::python::tasks::Heap;

use self::event_loop::{Chain, EventLoop};
use self::objects::Objects;
use super::shared::Shared;
use crate::backend::ebpf::clock::thread_cpu_ns;
use crate::model::function::Function;
use crate::model::profile::Frame;
use crate::runtimes::python::AWAITING;
use crate::runtimes::python::interpreter::Interpreter;
use crate::symbols::{Elf, Module};
use crate::system::lock;
use crate::system::memory::ProcessMemory;

/// Between looks, on average. It varies, so as not to keep step with a timer of the program's.
const PAUSE: Duration = Duration::from_millis(20);
/// A pause is also at least so many times the CPU time of the last looks.
const PAUSE_PER_WORK: u32 = 20;
const MAX_LOOPS: usize = 256;
/// For a loop in a slice. The time of any others stays with the selector.
const MAX_CHAINS: usize = 4096;
/// The kernel describes the stack of a loop that waits in every slice.
const MAX_IDLE_SLICES: u8 = 2;

pub const UNDER_UVLOOP: &str = "under uvloop, stacks do not show which tasks await: tracer reads \
                                only asyncio's own event loop";
pub const IN_OTHER_BUILD: &str = "stacks do not show which of asyncio's tasks await: tracer can \
    read tasks only in Python 3.8 to 3.14, and not in free-threaded builds";

/// The nanoseconds for which each chain has been seen. The empty one has those of no task.
type Seen = HashMap<Chain, u64>;

struct Watched {
    reader: Arc<Mutex<Reader>>,
    seen: Seen,
    idle_slices: u8,
}

struct Reader {
    event_loop: EventLoop,
    interpreter: Arc<Interpreter>,
    bias: u64,
    memory: ProcessMemory,
    last_look: Instant,
}

type Loops = Mutex<HashMap<WaitingLoop, Watched>>;

/// The event loops that have been found waiting.
pub struct Waits {
    shared: Arc<Shared>,
    /// The thread that looks starts with the first loop, and ends when this is dropped.
    loops: Option<Arc<Loops>>,
    /// What was seen in the slice that is being filled, and has not been given to a stack yet.
    unspent: HashMap<WaitingLoop, Seen>,
    /// Since the last slice, a loop could not be watched.
    has_missed: bool,
}

impl Waits {
    /// Begins with no loops.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, loops: None, unspent: HashMap::default(), has_missed: false }
    }

    /// Begins or goes on to look at a loop.
    pub fn watch(&mut self, waiting: WaitingLoop) {
        let loops = self.loops.get_or_insert_with(|| {
            let loops = Arc::default();
            let for_thread = Arc::downgrade(&loops);
            let shared = self.shared.clone();
            thread::spawn(move || keep_looking(&for_thread, &shared));
            loops
        });
        let mut loops = lock(loops);
        if let Some(watched) = loops.get_mut(&waiting) {
            watched.idle_slices = 0;
        } else if loops.len() < MAX_LOOPS
            && let Some(reader) = Reader::open(waiting, &self.shared)
        {
            let reader = Arc::new(Mutex::new(reader));
            loops.insert(waiting, Watched { reader, seen: Seen::default(), idle_slices: 0 });
        } else {
            self.has_missed |=
                loops.len() >= MAX_LOOPS || ProcessMemory::is_refused(waiting[0] as u32);
        }
    }

    /// Returns the note for a slice in which a loop could not be watched.
    pub fn take_note(&mut self) -> Option<String> {
        std::mem::take(&mut self.has_missed).then(|| {
            format!(
                "the tasks of some event loops are not shown: tracer watches up to {MAX_LOOPS} loops, \
                 and needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH to read them"
            )
        })
    }

    /// Takes what has been seen since the last slice, for [`Self::share`].
    pub fn end_slice(&mut self) {
        let Some(loops) = &self.loops else { return };
        self.unspent.clear();
        lock(loops).retain(|waiting, watched| {
            self.unspent.insert(*waiting, std::mem::take(&mut watched.seen));
            watched.idle_slices += 1;
            watched.idle_slices <= MAX_IDLE_SLICES
        });
    }

    /// Returns a loop's chains in this slice, each with its share of the loop's time.
    pub fn seen(&mut self, waiting: WaitingLoop) -> Vec<(Vec<Frame>, u64)> {
        let Some(seen) = self.unspent.get(&waiting) else { return Vec::new() };
        let chains = seen.iter().filter(|(chain, _)| !chain.is_empty());
        let chains = chains.map(|(chain, ns)| (chain.to_vec(), *ns)).collect();
        self.watch(waiting);
        chains
    }

    /// Divides up to `ns` among a loop's chains. None gets more in a slice than it was seen for.
    pub fn share(&mut self, waiting: WaitingLoop, ns: u64) -> Vec<(Vec<Frame>, u64)> {
        if self.unspent.contains_key(&waiting) {
            self.watch(waiting);
        }
        let Some(seen) = self.unspent.get_mut(&waiting) else { return Vec::new() };
        let total = seen.values().sum::<u64>().max(ns).max(1);
        let mut shares = Vec::new();
        for (chain, unspent) in seen {
            let share = (u128::from(*unspent) * u128::from(ns) / u128::from(total)) as u64;
            *unspent -= share;
            if share > 0 && !chain.is_empty() {
                shares.push(([&[Frame::marker(AWAITING)], &chain[..]].concat(), share));
            }
        }
        shares
    }
}

impl Reader {
    fn open([pid, file, bias, thread_state]: WaitingLoop, shared: &Shared) -> Option<Self> {
        let interpreter = lock(&shared.interpreters).get(&(file as u32))?.clone();
        let folder = std::fs::read_link(format!("/proc/{pid}/cwd")).ok();
        Some(Self {
            event_loop: EventLoop::new(interpreter.version, thread_state, folder),
            interpreter,
            bias,
            memory: ProcessMemory::open(pid as u32).ok()?,
            last_look: Instant::now(),
        })
    }

    /// Returns the chains that are awaiting now, and the time since the last look.
    fn look(&mut self) -> Option<(Vec<Chain>, u64)> {
        let last_look = std::mem::replace(&mut self.last_look, Instant::now());
        let interpreter = &self.interpreter.shared;
        let objects = Objects(Heap { interpreter, bias: self.bias, target: &self.memory });
        Some((self.event_loop.look(&objects)?, (self.last_look - last_look).as_nanos() as u64))
    }
}

impl Watched {
    fn add(&mut self, mut chains: Vec<Chain>, ns: u64) {
        if chains.is_empty() {
            chains.push(Chain::new());
        }
        let share = ns / chains.len() as u64;
        for chain in chains {
            let has_room = self.seen.len() < MAX_CHAINS || self.seen.contains_key(&chain);
            *self.seen.entry(if has_room { chain } else { Chain::new() }).or_default() += share;
        }
    }
}

/// Tells whether a file is uvloop's extension. It may have libuv inside it, or link to that.
pub fn is_uvloop(module: &Module) -> bool {
    let has_libuv = |elf: &Elf<'_>| {
        elf.dynamic_symbols().chain(elf.symbols()).find(|symbol| symbol.name() == Ok("uv_run"))?;
        Some(())
    };
    module.name.starts_with("loop.cpython-") && module.with_elf(has_libuv).is_some()
}

/// Tells whether a function is a part of asyncio's own event loop.
pub fn is_of_event_loop(function: &Function) -> bool {
    function.file.ends_with("/asyncio/base_events.py")
}

fn keep_looking(loops: &Weak<Loops>, shared: &Shared) {
    while let Some(loops) = loops.upgrade() {
        let began = thread_cpu_ns();
        if !shared.wants_waits.load(Relaxed) {
            lock(&loops)
                .values()
                .for_each(|watched| lock(&watched.reader).last_look = Instant::now());
        } else {
            look_at_all(&loops);
        }
        drop(loops);
        let pause = PAUSE.max(Duration::from_nanos(thread_cpu_ns() - began) * PAUSE_PER_WORK);
        let percent = 50 + RandomState::default().hash_one(began) % 101;
        thread::sleep(pause * shared.poll_slowdown * percent as u32 / 100);
    }
}

/// The loops are not locked during a look, as reading another process can take long.
fn look_at_all(loops: &Loops) {
    let readers: Vec<_> =
        lock(loops).iter().map(|(waiting, watched)| (*waiting, watched.reader.clone())).collect();
    for (waiting, reader) in readers {
        let look = lock(&reader).look();
        if let Some((chains, ns)) = look
            && let Some(watched) = lock(loops).get_mut(&waiting)
        {
            watched.add(chains, ns);
        }
    }
}
