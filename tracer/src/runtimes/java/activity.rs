//! What a JVM's stack is doing. Each list has the beginnings of functions' names.

use super::LANGUAGE;
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind};

/// These stand at the root of the JVM's own threads where its library has no symbols.
pub const GC_THREAD: &str = "[GC thread]";
pub const COMPILER_THREAD: &str = "[compiler thread]";

#[rustfmt::skip]
const BLOCKED: &[&str] = &[
    "futex_wait", "__futex_abstimed_wait", "pthread_cond_wait", "pthread_cond_timedwait",
    "pthread_join", "sem_wait", "sem_timedwait", "clock_nanosleep", "do_nanosleep", "accept",
    "Monitor::wait", "PosixSemaphore::wait", "jdk.internal.misc.Unsafe.park", "java.lang.Object.wait",
];
/// What stops the program for a collection, and what a thread that needs one waits in.
#[rustfmt::skip]
const COLLECTION: &[&str] = &[
    "VM_G1", "VM_GC_", "VM_GenCollect", "VM_Serial", "VM_Parallel", "VM_CollectFor", "VM_Z",
    "VM_Shenandoah", "JVM_GC", "java.lang.Runtime.gc", "G1CollectedHeap::do_collection_pause",
    "ZPageAllocator::alloc_page_stall",
];
const ALLOCATION: &[&str] = &["MemAllocator::"];
const GC_THREADS: &[&str] =
    &[GC_THREAD, "ConcurrentGCThread::run", "GangWorker::", "WorkerThread::"];
const COMPILER_THREADS: &[&str] = &[COMPILER_THREAD, "CompileBroker::compiler_thread_loop"];
#[rustfmt::skip]
const CONTENDED_MONITOR: &[&str] = &[
    "ObjectMonitor::enter", "ObjectMonitor::EnterI", "ObjectMonitor::ReenterI",
    "ObjectMonitor::reenter", "ObjectMonitor::TrySpin", "ObjectMonitor::try_spin",
];
/// The stubs through which compiled code takes a monitor, whether or not another thread has it.
#[rustfmt::skip]
const MONITOR_STUBS: &[&str] = &[
    "[monitorenter", "[C1 Runtime monitorenter", "[_complete_monitor_locking",
    "[C2 Runtime complete_monitor_locking",
];
/// Latches and semaphores are built on the same queue, but they are not locks.
const LOCKS: &[&str] = &[
    "java.util.concurrent.locks.Reentrant",
    "java.util.concurrent.locks.StampedLock",
    "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject.await",
];
const LOCK_QUEUES: &[&str] = &[
    "java.util.concurrent.locks.AbstractQueuedSynchronizer.acquire",
    "java.util.concurrent.locks.AbstractQueuedLongSynchronizer.acquire",
    "java.util.concurrent.locks.StampedLock.acquire",
];
/// A thread that is blocked below one of these has nothing to do.
const TAKES_WORK: &[&str] = &[
    "java.util.concurrent.ThreadPoolExecutor.getTask",
    "java.util.concurrent.ForkJoinPool.awaitWork",
    "java.lang.ref.ReferenceQueue.remove",
];
/// So does one that is blocked directly in one of these, which also run its work.
const WORK_LOOPS: &[&str] =
    &["java.util.TimerThread.mainLoop", "java.util.concurrent.DelayScheduler.loop"];
const AWAITS_EVENTS: &[&str] = &[
    "sun.nio.ch.EPoll.wait",
    "sun.nio.ch.Net.accept",
    "io.netty.channel.epoll.Native.epollWait",
    "java.lang.ref.Reference.waitForReferencePendingList",
];

/// Says what a stack is doing, if that is not the program's own work. The root comes first.
pub fn of(frames: &[&Frame]) -> Option<Activity> {
    let has = |names: &[&str]| frames.iter().any(|frame| frame.begins_with(names));
    let is_blocked = has(BLOCKED);
    let mut methods = frames.iter().filter(|frame| frame.kind == FrameKind::Runtime(LANGUAGE));
    // Code that is in no file may be Java's.
    let is_jvms_own = methods.clone().next().is_none()
        && !frames.iter().any(|frame| {
            frame.kind != FrameKind::Kernel && matches!(&*frame.module, "" | Frame::JIT_MODULE)
        });
    let is_in_work_loop = methods
        .rfind(|frame| !frame.begins_with(BLOCKED))
        .is_some_and(|frame| frame.begins_with(WORK_LOOPS));

    if has(COLLECTION) || has(ALLOCATION) && has(&["VMThread::execute"]) {
        Some(Activity::Gc)
    } else if has(CONTENDED_MONITOR)
        || is_blocked && (has(MONITOR_STUBS) || has(LOCKS) && has(LOCK_QUEUES))
    {
        Some(Activity::Lock)
    } else if has(AWAITS_EVENTS)
        || is_blocked && (is_jvms_own || is_in_work_loop || has(TAKES_WORK))
    {
        Some(Activity::Idle)
    } else if has(GC_THREADS) {
        Some(Activity::Gc)
    } else {
        has(COMPILER_THREADS).then_some(Activity::Compiler)
    }
}

/// Says what a blocked stack waits for, where the kernel sees only a futex.
pub fn wait(frames: &[&Frame]) -> Option<Wait> {
    let has = |names: &[&str]| frames.iter().any(|frame| frame.begins_with(names));
    let sleep = has(&["java.lang.Thread.sleep"]).then_some(Wait::Sleep);
    sleep.or(has(&["java.lang.ProcessImpl.waitFor"]).then_some(Wait::Child))
}

#[test]
fn only_waits_for_a_lock_or_for_work_are_marked_as_such() {
    let activity = |stack: &str| {
        let frame = |name: &str| match name.contains('.') {
            true => Frame::named(FrameKind::Runtime(LANGUAGE), "", name, 0),
            false => Frame::named(FrameKind::Native, super::JVM, name, 0),
        };
        let frames: Vec<_> = stack.split(';').map(frame).collect();
        of(&frames.iter().collect::<Vec<_>>())
    };
    let queue = LOCK_QUEUES[0];
    let park = "jdk.internal.misc.Unsafe.park";
    let lock = "java.util.concurrent.locks.ReentrantLock.lock";
    assert_eq!(activity(&format!("{lock};{queue};{park}")), Some(Activity::Lock));
    assert_eq!(activity(&format!("{lock};{queue}")), None);
    assert_eq!(
        activity(&format!("java.util.concurrent.CountDownLatch.await;{queue};{park}")),
        None
    );
    let timer = WORK_LOOPS[0];
    assert_eq!(activity(&format!("{timer};java.lang.Object.wait")), Some(Activity::Idle));
    assert_eq!(activity(&format!("{timer};Task.run;java.lang.Object.wait")), None);
    assert_eq!(activity("WorkerThread::run;G1ParScanThreadState::trim_queue"), Some(Activity::Gc));
    assert_eq!(activity("WorkerThread::run;PosixSemaphore::wait"), Some(Activity::Idle));
    assert_eq!(activity("VM_G1CollectFull::doit;PosixSemaphore::wait"), Some(Activity::Gc));
}
