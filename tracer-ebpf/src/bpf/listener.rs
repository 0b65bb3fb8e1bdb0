//! The events that collectors and runtimes share. One program on each of those hooks tells them
//! all, since a second program would cost the whole machine another call.

use crate::kernel::{Address, Task, Typed, TypedTask};
use crate::members::{self, Traced};
use crate::sys::Context;
use crate::syscall::Call;
use crate::thread::Thread;

/// A wait for a CPU that has just ended.
pub struct Wait {
    pub ended: u64,
    pub ns: u64,
    pub throttled_ns: u64,
    /// The state in which the thread waited.
    pub cause: u32,
    /// It was seen to begin.
    pub is_sample: bool,
}

/// The current task, as it wakes another.
#[derive(Clone, Copy)]
pub struct Waker {
    pub task: TypedTask,
}

impl Waker {
    /// Returns its state, if it is traced.
    #[inline(always)]
    pub fn thread(self) -> Option<&'static mut Thread> {
        members::contains(self.task.tid()).then(|| members::state(self.task.untyped()))?
    }
}

macro_rules! events {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// The type is the listener's state in each thread. A listener hears of all traced threads,
        /// so it first asks its switch.
        #[allow(unused_variables)]
        pub trait Listener {
            $($(#[$doc])* #[inline(always)] fn $name($($argument: $type),*) {})*
        }

        impl Listener for () {}

        impl<First: Listener, Rest: Listener> Listener for (First, Rest) {$(
            #[inline(always)]
            fn $name($($argument: $type),*) {
                First::$name($($argument),*);
                Rest::$name($($argument),*);
            }
        )*}
    };
}

events! {
    /// The thread comes under trace, in a process of this name. With rules, it has no group yet.
    fn starts(task: Task, thread: &mut Thread, name: Address);
    /// The command of `run` has been executed, by a call that began before it was traced.
    fn is_launched();
    /// The task, which need not be traced, has left its program for another.
    fn executes(task: Task);
    /// These two come when it has been decided whether the task is traced, which it need not be.
    fn has_executed(task: TypedTask);
    fn is_created(task: TypedTask);
    /// The task makes its last switch. Unlike `ends`, this is near the start of a chain of calls.
    fn dies(task: Task);
    /// The thread has ended, or has taken another id.
    fn ends(task: Task, thread: &mut Thread);

    /// What is in progress is to be counted for the thread's group. It may be running elsewhere.
    fn flush(task: Task, thread: &mut Thread);
    /// A scan has come to the thread, and `flush` follows.
    fn is_scanned(task: TypedTask, thread: &mut Thread);
    /// These switches are about to come on for the thread, as it joins a group or that changes.
    fn gains_switches(task: Task, thread: &mut Thread, gained: u64);

    fn enters_call(traced: Traced, call: Call);
    fn returns_from_call(task: TypedTask, registers: Typed, result: i64);
    /// The current task, which need not be traced, has read or written a `struct sock`.
    fn uses_socket(sock: Typed, result: i64, is_write: bool);

    /// These come even if the session does not follow threads' states.
    fn leaves_cpu(context: Context, task: TypedTask, is_preempted: bool);
    fn is_woken(thread: &mut Thread);
    /// This comes first, and in the waker. That is `None` for an interrupt.
    fn is_waking(thread: &mut Thread, waker: Option<Waker>);

    /// The rest are the changes of the thread's clock, which has been moved already.
    fn run_ends(task: TypedTask, thread: &mut Thread, time: u64, is_preempted: bool);
    fn block_ends(thread: &mut Thread, time: u64, ns: u64);
    fn wait_begins(task: TypedTask, thread: &mut Thread);
    fn wait_ends(task: TypedTask, thread: &mut Thread, previous: TypedTask, wait: &Wait);
    /// It is found running. If it was blocked, `block_ends` has come just before.
    fn gap_ends(task: Task, thread: &mut Thread, time: u64);
}

/// Declares a type that tells these listeners in order, and places their states after those of an
/// earlier list.
macro_rules! listeners {
    (@pairs) => { () };
    (@pairs $first:ty, $($rest:ty,)*) => { ($first, listeners!(@pairs $($rest,)*)) };
    (@place $words:expr;) => {};
    (@place $words:expr; $first:ty, $($rest:ty,)*) => {
        impl $crate::thread::State for $first {
            const FIRST_WORD: usize = $words;
        }
        const _: () = assert!(size_of::<$first>().is_multiple_of(8));
        listeners!(@place $words + size_of::<$first>() / 8; $($rest,)*);
    };
    (pub type $name:ident after $earlier:ty = $($listener:ty,)*) => {
        pub type $name = listeners!(@pairs $($listener,)*);
        listeners!(@place size_of::<$earlier>() / 8; $($listener,)*);
    };
}
pub(crate) use listeners;
