//! Telling a wait for work from one that holds work up, by its stack alone.

use super::ALL;
use super::code::{LOCK_DEPTH, names_a_lock};
use crate::model::activity::{Activity, Wait};
use crate::model::profile::{Frame, FrameKind, Stack};

/// Parts of the names of the kernel's functions in which threads await events, clients, each other,
/// children and keys.
#[rustfmt::skip]
const IN_KERNEL: &[&str] = &[
    "poll", "select", "accept", "kevent", "port_get", "io_uring_enter", "futex", "cvwait", "lwp_park",
    "wait4", "waitid", "sigsuspend", "sigtimedwait", "sys_pause", "tty_read", "worker_thread",
];
/// The ends of the names of the C library's, for a stack that has no frames of the kernel.
#[rustfmt::skip]
const IN_LIBRARY: &[&str] = &[
    "_poll", "_ppoll", "_pollsys", "_epoll_wait", "_epoll_pwait", "_select", "_pselect", "_accept",
    "_accept4", "_kevent", "_cond_wait", "_cond_timedwait", "_cvwait", "_lwp_park", "_wait4",
    "_waitid", "_waitpid", "_sigsuspend", "_sigtimedwait",
];
/// The C library's function is among so many of the innermost frames outside of the kernel.
const LIBRARY_DEPTH: usize = 3;

/// Says of each blocked stack, which comes with its activity, whether it waits for work.
pub fn stacks<'a>(
    frames: &[Frame],
    stacks: impl Iterator<Item = (&'a Stack, &'a Option<Activity>)>,
) -> Vec<bool> {
    let names_a_wait = |frame: &Frame| match frame.kind {
        FrameKind::Kernel => IN_KERNEL.iter().any(|part| frame.name().contains(part)),
        FrameKind::Runtime(_) => false,
        _ => IN_LIBRARY.iter().any(|end| frame.name().ends_with(end) || frame.name() == &end[1..]),
    };
    let is_wait = Vec::from_iter(frames.iter().map(names_a_wait));
    let is_lock = Vec::from_iter(frames.iter().map(|frame| names_a_lock(frame.name())));
    let is_idle = |(stack, activity): (&Stack, &Option<Activity>)| {
        let numbers = stack.frames.iter().map(|number| *number as usize);
        let numbers = Vec::from_iter(numbers.filter(|number| *number < frames.len()));
        let in_user = numbers.iter().position(|number| frames[*number].kind == FrameKind::Kernel);
        let in_user = in_user.unwrap_or(numbers.len());
        let all = Vec::from_iter(numbers.iter().map(|number| &frames[*number]));
        let runtime = ALL.iter().find(|runtime| all.iter().any(|frame| runtime.owns(frame)));
        let holds_work_up = match runtime {
            Some(runtime) => {
                runtime.handles_request(&all)
                    || runtime.wait(&all).is_some_and(|wait| wait != Wait::Clients)
            }
            None => numbers[in_user.saturating_sub(LOCK_DEPTH)..in_user]
                .iter()
                .any(|number| is_lock[*number]),
        };
        let has_kernel = in_user < numbers.len();
        let innermost =
            &numbers[if has_kernel { in_user } else { in_user.saturating_sub(LIBRARY_DEPTH) }..];
        match activity {
            Some(activity) => *activity == Activity::Idle,
            None => !holds_work_up && innermost.iter().any(|number| is_wait[*number]),
        }
    };
    stacks.map(is_idle).collect()
}

#[test]
fn a_wait_for_events_is_idle_and_one_for_a_lock_or_a_disk_is_not() {
    for (text, is_idle) in [
        ("main serve epoll_wait do_epoll_wait_[k] schedule_[k]", true),
        ("worker pthread_cond_wait futex_wait_[k] schedule_[k]", true),
        ("worker pthread_mutex_lock __lll_lock_wait futex_wait_[k] schedule_[k]", false),
        ("main select_rows fsync io_schedule_[k]", false),
        ("main accept_order write", false),
        ("main serve __libc_accept", true),
        ("main backend_poll nanosleep do_nanosleep_[k]", false),
    ] {
        let frame = |name: &str| match name.strip_suffix("_[k]") {
            Some(name) => Frame::named(FrameKind::Kernel, "", name, 0),
            None => Frame::named(FrameKind::Native, "app", name, 0),
        };
        let frames = Vec::from_iter(text.split(' ').map(frame));
        let stack =
            Stack { process: None, thread: None, frames: (0..frames.len() as u32).collect() };
        assert_eq!(stacks(&frames, [(&stack, &None)].into_iter()), [is_idle], "{text}");
    }
}
