//! The `plockstat` provider: waits for a process's mutexes. The kernel sees a mutex only when a
//! thread sleeps on it.

use super::Site;
use super::on_demand::OnDemand;
use super::syscall::is_call;

pub const PROVIDER: OnDemand =
    OnDemand { name: "plockstat", prelude: "", sites, is_partial: true, takes_pid: true };

/// glibc sleeps with a plain `FUTEX_WAIT` on the mutex's first word, which is 2 if it is held and has
/// waiters. Its condition variables and semaphores use `FUTEX_WAIT_BITSET`.
const IS_FOR_MUTEX: &str = "(__argument[1] & 0x7f) == 0 && (int)__argument[2] == 2";

fn sites() -> Vec<Site> {
    let on = |name, tracepoint, arguments| {
        let condition = format!("{} && {IS_FOR_MUTEX}", is_call("futex"));
        Site::portable("plockstat", name, tracepoint, arguments).when(condition)
    };
    vec![
        on("mutex-block", "sys_enter", &["__argument[0]"]),
        on("mutex-blocked", "sys_exit", &["__argument[0]", "__errno != ETIMEDOUT"]),
    ]
}
