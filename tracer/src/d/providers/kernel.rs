//! The sites that are in no one process. `prelude/providers.d` has the names that they use.

use super::{Description, Hook, Part, Site, calls};
use crate::backend::ebpf::btf::{self, Kind, Shape};

const MIN_PERIOD_NS: u64 = 200_000;
const BLOCK_REQUEST_DONE: Hook = Hook::Tracepoint("block_rq_complete");

impl Hook {
    /// For a hook whose one run can be many firings, returns the D expression that gives the item
    /// of the next firing, or 0 after the last. Returns `None` for other hooks.
    pub fn rounds(self) -> Option<&'static str> {
        match self {
            Self::Python => Some("__python_event"),
            BLOCK_REQUEST_DONE => Some("__next_bio"),
            _ => None,
        }
    }
}

/// Returns the sites of the providers `dtrace`, `syscall`, `proc`, `sched` and `io`. Sites on one
/// hook fire in this order.
#[rustfmt::skip]
pub fn sites() -> Vec<Site> {
    const CALL: &[&str] = &["__call_argument[14, 5]", "__call_argument[13, 11]", "__call_argument[12, 12]", "__call_argument[7, 13]", "__call_argument[9, 14]", "__call_argument[8, 4]"];
    const THREAD: [&str; 3] = ["__thread[0]", "__thread[1]", "__thread[2]"];
    const PROCESS: [&str; 3] = ["__process[0]", "__process[1]", "__process[2]"];
    let on = |provider, name, tracepoint, arguments: &[&str]| Site::new(provider, name, Hook::Tracepoint(tracepoint), arguments);
    let of_task = |task, site| Site { task: Some(task), ..site };
    let disk = |name, hook, bio: &str| {
        let arguments = ["bufinfo_t", "devinfo_t", "fileinfo_t"].map(|type_name| format!("xlate<{type_name} *>((struct bio *){bio})"));
        Site { arguments: arguments.into(), ..Site::new("io", name, hook, &[]) }
    };
    vec![
        Site::new("dtrace", "BEGIN", Hook::Begin, &[]),
        Site::new("dtrace", "END", Hook::End, &[]),
        Site::new("dtrace", "ERROR", Hook::Error, &["0", "(uint32_t)__fault_word(5)", "__fault_word(5) >> 32", "-1", "__fault_word(1) >> 32", "__fault_word(3)"]),

        Site { probes: calls::probes(), number: "__call[__context(1)]", ..on("syscall", "entry", "sys_enter", CALL) },
        Site { probes: calls::probes(), number: "__call[__call_number]", errno: "__errno", ..on("syscall", "return", "sys_exit", &["__result", "__result"]) },

        on("proc", "create", "sched_process_fork", &[PROCESS[1]]).when("__is_new_process"),
        on("proc", "lwp-create", "sched_process_fork", &[THREAD[1], PROCESS[1]]),
        of_task("__context(1)", on("proc", "start", "sched_process_fork", &[]).when("__is_new_process")),
        of_task("__context(1)", on("proc", "lwp-start", "sched_process_fork", &[])),
        on("proc", "exec", "sys_enter", &["__quietly(copyinstr(__call_argument[14, 5]))"]).when("__is_exec"),
        on("proc", "exec-failure", "sys_exit", &["__errno"]).when("__has_failed && __is_exec"),
        on("proc", "exec-success", "sched_process_exec", &[]),
        on("proc", "lwp-exit", "sched_process_exit", &[]),
        on("proc", "exit", "sched_process_exit", &["__exit_reason"]).when("__is_last_thread"),
        on("proc", "signal-send", "signal_generate", &[THREAD[2], PROCESS[2], "(int)__context(0)"]),
        on("proc", "signal-handle", "signal_deliver", &["(int)__context(0)"]),

        on("sched", "sleep", "sched_switch", &[]).when("__state[__task] & 3"),
        on("sched", "preempt", "sched_switch", &[]).when("__is_preempted"),
        on("sched", "enqueue", "sched_switch", &[THREAD[1], PROCESS[1]]).when("__is_preempted"),
        on("sched", "dequeue", "sched_switch", &[THREAD[2], PROCESS[2]]).when("__argument_task[2]->pid"),
        on("sched", "off-cpu", "sched_switch", &[THREAD[2], PROCESS[2]]),
        of_task("__context(2)", on("sched", "on-cpu", "sched_switch", &[])),
        on("sched", "wakeup", "sched_waking", &[THREAD[0], PROCESS[0]]),
        on("sched", "enqueue", "sched_wakeup", &[THREAD[0], PROCESS[0]]),
        on("sched", "enqueue", "sched_wakeup_new", &[THREAD[0], PROCESS[0]]),

        disk("start", Hook::Tracepoint("block_bio_queue"), "__context(0)"),
        disk("done", BLOCK_REQUEST_DONE, "__item"),
        disk("done", Hook::Tracepoint("block_bio_complete"), "__context(1)"),
    ]
}

/// Returns the site for a name such as `tick-5s` or `profile-997`. Returns `None` for any other
/// name, and for a period that is out of range, such as one below `MIN_PERIOD_NS`.
pub fn timer(name: &str) -> Option<Site> {
    let (kind, time) =
        name.split_once('-').filter(|(kind, _)| ["tick", "profile"].contains(kind))?;
    let period_ns = crate::d::options::period_ns(time)?;
    let hook = Hook::Timer { period_ns, is_on_all_cpus: kind == "profile" };
    let arguments =
        ["__is_in_user_code ? 0UL : __instruction", "__is_in_user_code ? __instruction : 0UL"];
    (MIN_PERIOD_NS..1 << 62)
        .contains(&period_ns)
        .then(|| Site::new("profile", name, hook, &arguments))
}

/// Returns a site for each of Linux's own tracepoints that a `rawtp` description matches, with the
/// arguments untranslated.
pub fn tracepoints(description: &Description) -> Vec<Site> {
    let Some(btf) = (description.text(Part::Provider) == "rawtp").then(btf::kernel).flatten()
    else {
        return Vec::new();
    };
    let site = |(name, of)| {
        let Shape::Pointer(function) = btf.shape(of)? else { return None };
        let Shape::Function(parameters) = btf.shape(function?)? else { return None };
        // The first is the hook's own.
        let arguments = (1..parameters.len())
            .map(|index| format!("(uint64_t)__context({})", index - 1))
            .collect();
        Some(Site { arguments, ..Site::new("rawtp", name, Hook::Tracepoint(name), &[]) })
    };
    let all = btf.with_prefix(Kind::Typedef, "btf_trace_").into_iter();
    all.filter(|(name, _)| description.matches(Part::Name, name)).filter_map(site).collect()
}

/// Returns the sites of the two probes that tracer gives every CPython, whether it was built with
/// them or not. Returns none unless `family` is `python`.
pub fn python(description: &Description, family: &str) -> Vec<Site> {
    if family != "python" {
        return Vec::new();
    }
    let provider = description.text(Part::Provider).trim_end_matches('*');
    let process =
        provider[family.len()..].parse().map_or("1".into(), |pid: u32| format!("pid == {pid}"));
    let site = |(name, kind)| {
        let arguments = [
            "(char *)__python_names",
            "(char *)__python_names + __python_text_bytes",
            "(int)__python_line",
        ];
        Site::new(provider, name, Hook::Python, &arguments)
            .when(format!("(__item & 3) == {kind} && {process}"))
    };
    [("function-entry", 1), ("function-return", 0)].map(site).into()
}
