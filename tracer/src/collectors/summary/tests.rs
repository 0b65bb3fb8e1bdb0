//! Accounts that are hard to provoke from a real program, and what is said of them.

use super::account::{Blocked, Object, ThreadAccount, Times};
use super::{causes, sentences};
use crate::model::name::Comm;

const MS: u64 = 1_000_000;

fn blocked(call: &str, object: Object, ms: u64) -> Blocked {
    Blocked::plain(Some(call.into()), object, 1, ms * MS)
}

fn thread(on_cpu_ms: u64, runnable_ms: u64, blocked: Vec<Blocked>) -> ThreadAccount {
    let on_cpu_ns = on_cpu_ms * MS;
    let runnable_ns = runnable_ms * MS;
    let blocked_ns = blocked.iter().map(|wait| wait.ns).sum();
    let lifetime_ns = on_cpu_ns + runnable_ns + blocked_ns;
    let times = Times { lifetime_ns, on_cpu_ns, runnable_ns, blocked_ns, ..Times::default() };
    let comm = Comm::new(b"app");
    ThreadAccount {
        serial: 1,
        lacks_kernel_time: false,
        pid: 1,
        instance: 0,
        tid: 1,
        process: comm,
        comm,
        times,
        blocked,
        behind: Vec::new(),
    }
}

fn diagnose(threads: &[ThreadAccount]) -> (&'static str, String) {
    let mut diagnosis = sentences::diagnose(&causes::rank(threads), threads, &Default::default());
    (diagnosis.cause, diagnosis.sentences.remove(0))
}

#[test]
fn brief_waits_for_many_files_add_up_to_the_disk() {
    let syncs = (0..1000).map(|file| blocked("fsync", Object::File(file.to_string()), 10));
    let shell = thread(1, 0, vec![blocked("wait4", Object::Unknown, 10_500)]);
    let (cause, sentence) = diagnose(&[thread(500, 0, syncs.collect()), shell]);
    assert_eq!(cause, "disk");
    assert!(sentence.contains(": 10.0 s with other such waits"), "{sentence}");
}

#[test]
fn parked_threads_do_not_lengthen_the_wait_of_a_live_one() {
    let futex = Object::Futex { address: 8, is_mutex: false };
    let mut threads = vec![thread(0, 0, vec![blocked("futex", futex, 10_000)]); 100];
    threads.push(thread(1, 0, vec![blocked("epoll_wait", Object::Unknown, 10_000)]));
    assert_eq!(diagnose(&threads).1, "app (1) is mostly idle, blocked in epoll_wait: 10.0 s.");
}

#[test]
fn brief_queueing_is_not_starvation() {
    let make = thread(400, 100, vec![blocked("wait4", Object::Unknown, 9_500)]);
    assert_eq!(diagnose(&[make]).0, "child");
}

#[test]
fn an_uninterruptible_wait_is_not_idle() {
    let mapper = thread(1_000, 0, vec![blocked("mmap", Object::Kernel, 9_000)]);
    assert_eq!(diagnose(&[mapper]).0, "kernel");
}
