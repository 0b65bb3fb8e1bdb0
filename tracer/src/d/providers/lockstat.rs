//! The `lockstat` provider: waits for the kernel's mutexes and reader-writer semaphores.
//!
//! Spin locks are left out. The buffer of records has one, and a clause that ran as it was taken
//! would wait for its own CPU for ever.

use super::Site;
use super::on_demand::OnDemand;

pub const PROVIDER: OnDemand =
    OnDemand { name: "lockstat", prelude: PRELUDE, sites, is_partial: true, takes_pid: false };

const PRELUDE: &str = "
    enum { RW_WRITER, RW_READER };
    enum { __SPINS = 1, __READS = 2, __WRITES = 4, __MUTEX = 32 };
    struct __lock_wait { uint64_t since, spun, slept, flags; };
    self struct __lock_wait __lock_waits[uint64_t];
    static struct __lock_wait __wait;
    /* One wait for a mutex begins anew each time that it changes between spinning and sleeping. */
    inline int __is_waiting = (__wait = self->__lock_waits[__context(0)], __wait.since &&
        (__wait.flags & __SPINS ? (__wait.spun += timestamp - __wait.since) :
        (__wait.slept += timestamp - __wait.since), 1));
    inline int __has_acquired[int kinds] = (int)__context(1) == 0 && __is_waiting && __wait.flags & kinds;";

const SUPPORT: &str = "
    rawtp:::contention_begin /arg1 & __MUTEX || !(arg1 & __SPINS)/ {
        __is_waiting;
        __wait.since = timestamp;
        __wait.flags = (uint32_t)arg1;
        self->__lock_waits[arg0] = __wait;
    }
    rawtp:::contention_end /self->__lock_waits[arg0].since/ { self->__lock_waits[arg0] = 0; }";

fn sites() -> Vec<Site> {
    let on = |name, arguments| {
        Site { support: SUPPORT, ..Site::portable("lockstat", name, "contention_end", arguments) }
            .first()
    };
    const MUTEX: &str = "(struct mutex *)__context(0)";
    const HOLDERS: &str = r#"__unsupported("who has held the lock")"#;
    const WANTED_AS: &str = "__wait.flags & __WRITES ? RW_WRITER : RW_READER";
    vec![
        on("adaptive-spin", &[MUTEX, "__wait.spun"]).when("__has_acquired[__MUTEX] && __wait.spun"),
        on("adaptive-block", &[MUTEX, "__wait.slept"])
            .when("__has_acquired[__MUTEX] && __wait.slept"),
        on("rw-block", &["__context(0)", "__wait.slept", WANTED_AS, HOLDERS, HOLDERS])
            .when("__has_acquired[__READS | __WRITES]"),
    ]
}
