//! What a stack of Go is doing, by the names of the runtime's functions in it.

use crate::model::activity::{Activity, Wait};
use crate::model::profile::Frame;

/// The collector's own goroutines, and the work that it gives to those that allocate or write.
const COLLECTING: &[&str] = &[
    "runtime.gcBgMarkWorker",
    "runtime.bgsweep",
    "runtime.bgscavenge",
    "runtime.forcegchelper",
    "runtime.GC",
    "runtime.gcStart",
    "runtime.gcAssistAlloc",
    "runtime.gcDrain",
    "runtime.gcDrainN",
    "runtime.gchelper",
    "runtime.sweepone",
    "runtime.deductSweepCredit",
    "runtime.(*sweepLocked).sweep",
    "runtime.(*mspan).sweep",
    "runtime.(*mheap).reclaim",
    "runtime.(*mheap).scavenge",
    "runtime.(*pageAlloc).scavenge",
    "runtime.wbBufFlush",
];

/// These are called only when a lock of the package `sync` is taken by another goroutine.
const CONTENDED: &[&str] = &[
    "sync.(*Mutex).lockSlow",
    "internal/sync.(*Mutex).lockSlow",
    "sync.runtime_doSpin",
    "sync.runtime_SemacquireMutex",
    "sync.runtime_SemacquireRWMutex",
    "sync.runtime_SemacquireRWMutexR",
];

/// The runtime's own lock is contended only if it goes on to one of [`WAITING`].
const LOCKING: &[&str] = &["runtime.lock2", "runtime.lock"];
const WAITING: &[&str] =
    &["runtime.procyield", "runtime.procyieldAsm", "runtime.osyield", "runtime.futexsleep"];

const IDLE: &[&str] = &[
    "runtime.findRunnable",
    "runtime.findrunnable",
    "runtime.stopm",
    "runtime.stoplockedm",
    "runtime.sysmon",
    "runtime.templateThread",
    "runtime.notetsleepg",
];

/// The scheduler runs the program's timers while it looks for work.
const RUNNING_TIMERS: &[&str] = &["runtime.runOneTimer", "runtime.(*timer).unlockAndRun"];

/// Returns the activity of a stack that has these functions, the root first.
pub fn of(names: &[&str]) -> Option<Activity> {
    let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(name));
    let mut in_lock = names.iter().skip_while(|name| !LOCKING.contains(name));
    if has(COLLECTING) {
        Some(Activity::Gc)
    } else if has(CONTENDED) || in_lock.any(|name| WAITING.contains(name)) {
        Some(Activity::Lock)
    } else {
        (has(IDLE) && !has(RUNNING_TIMERS)).then_some(Activity::Idle)
    }
}

/// Says what a goroutine that is parked waits for.
pub fn wait(frames: &[&Frame]) -> Option<Wait> {
    if frames.iter().any(|frame| frame.name() == "internal/poll.(*FD).Accept") {
        return Some(Wait::Clients);
    }
    frames.iter().rev().find_map(|frame| match frame.name() {
        "time.Sleep" => Some(Wait::Sleep),
        "net/http.(*persistConn).roundTrip" | "internal/poll.runtime_pollWait" => {
            Some(Wait::Network)
        }
        "os/exec.(*Cmd).Wait" => Some(Wait::Child),
        name => CONTENDED.contains(&name).then_some(Wait::Lock),
    })
}

/// Returns whether a goroutine is below one of the standard library's servers, or gRPC's.
pub fn handles_request(frames: &[&Frame]) -> bool {
    let servers =
        ["net/http.serverHandler.ServeHTTP", "google.golang.org/grpc.(*Server).handleStream"];
    frames.iter().any(|frame| servers.contains(&frame.name()))
}

#[test]
fn only_waiting_counts_as_a_lock_or_as_idle() {
    let of = |stack: &str| {
        let names: Vec<_> = stack.split(' ').map(|name| format!("runtime.{name}")).collect();
        of(&names.iter().map(String::as_str).collect::<Vec<_>>())
    };
    assert_eq!(of("main mallocgc"), None);
    assert_eq!(of("main mallocgc gcAssistAlloc lock2 futexsleep"), Some(Activity::Gc));
    assert_eq!(of("main chansend lock lock2"), None);
    assert_eq!(of("main chansend lock lock2 osyield"), Some(Activity::Lock));
    assert_eq!(of("mcall findRunnable lock2 semasleep futexsleep"), Some(Activity::Lock));
    assert_eq!(of("mcall findRunnable stopm notesleep futexsleep"), Some(Activity::Idle));
    assert_eq!(of("mcall findRunnable checkTimers runOneTimer"), None);
}
