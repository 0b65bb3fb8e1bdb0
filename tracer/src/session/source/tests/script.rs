use std::collections::BTreeSet;

use anyhow::Result;
use proptest::prelude::*;

use crate::backend::dtrace::{self, Dialect};
use crate::collector::Collector;
use crate::collectors;
use crate::model::glob::Glob;
use crate::model::options::Options;
use crate::model::plan::{Needs, Plan};
use crate::output::report::Shape;
use crate::session::source::dtrace_script;

fn script(dialect: &Dialect, plan: &Plan) -> Result<String> {
    dtrace_script(&Plan { dialect: Some(dialect.name.into()), ..plan.clone() })
}

/// A collector that says nothing of DTrace.
static SILENT: Collector = Collector::new("silent", Shape::Table, "");

fn declared_for_dtrace() -> impl Iterator<Item = &'static Collector> {
    let refusal = |collector: &Collector| collector.dtrace.refusal.map(|(_, reason)| reason);
    collectors::all().filter(move |collector| refusal(collector) != refusal(&SILENT))
}

/// What a system has. None of it is taken from `dialect.rs`.
struct System {
    name: &'static str,
    /// Each probe that its kernel defines for the providers `proc`, `sched` and `io`, of those that
    /// could be of use.
    probes: &'static str,
    /// Of its table of system calls.
    calls: &'static str,
    /// Of its kernel's structures and of its translators.
    members: &'static str,
    af_inet6: u32,
    fcntl_commands: [(i64, &'static str); 3],
}

#[rustfmt::skip]
const SYSTEMS: [System; 3] = [
    // xnu 11417: the uses of DTRACE_PROC and DTRACE_SCHED, syscalls.master, bsd/sys and darwin.d.
    System {
        name: "macos",
        probes: "proc:::create proc:::exec proc:::exec-success proc:::exit proc:::exited proc:::lwp-create \
                 proc:::lwp-start proc:::lwp-exit sched:::on-cpu sched:::off-cpu sched:::wakeup sched:::sleep io:::start",
        calls: "read read_nocancel readv readv_nocancel write write_nocancel writev writev_nocancel recvfrom \
                recvfrom_nocancel recvmsg recvmsg_nocancel recvmsg_x sendto sendto_nocancel sendmsg sendmsg_nocancel \
                sendmsg_x sendfile fcntl fcntl_nocancel aio_read aio_write lio_listio",
        members: "pth_name syscall_code p_fd fd_afterlast fd_ofiles fp_glob fg_ops fg_data fo_type so_proto pr_domain \
                  dom_family pr_pid pr_lwpid pr_thstate",
        af_inet6: 30,
        fcntl_commands: [(9, "SETLKW"), (51, "FULLFSYNC"), (67, "DUPFD_CLOEXEC")],
    },
    // The uses of SDT_PROBE_DEFINE in sys/kern, and sys/sys. Its probes give the kernel's own
    // structures.
    System {
        name: "freebsd",
        probes: "proc:::create proc:::exec proc:::exec-success proc:::exit proc:::lwp-exit sched:::on-cpu \
                 sched:::off-cpu sched:::wakeup sched:::sleep io:::start",
        calls: "read readv write writev recvfrom recvmsg sendto sendmsg sendfile fcntl aio_read \
                aio_write lio_listio",
        members: "td_name td_tid td_flags td_inhibitors td_proc td_sa code p_pid p_fd fd_files fdt_nfiles fdt_ofiles \
                  fde_file f_type f_data so_proto pr_domain dom_family",
        af_inet6: 28,
        fcntl_commands: [(11, "GETLK"), (13, "SETLKW"), (17, "DUPFD_CLOEXEC")],
    },
    // sdt_subr.c, sysent.c, uts/common/sys, procfs.d and io.d.
    System {
        name: "illumos",
        probes: "proc:::create proc:::exec proc:::exec-success proc:::exit proc:::lwp-create proc:::lwp-start \
                 proc:::lwp-exit sched:::on-cpu sched:::off-cpu sched:::wakeup sched:::sleep io:::start",
        calls: "read readv write writev recv recvfrom recvmsg send sendto sendmsg sendfilev fcntl",
        members: "t_name f_vnode v_type v_data so_family fi_fs pr_pid pr_lwpid pr_state pr_syscall",
        af_inet6: 26,
        fcntl_commands: [(7, "SETLKW"), (14, "GETLK"), (37, "DUPFD_CLOEXEC")],
    },
];

fn plan_of(collector: &str) -> Plan {
    let options = Options { latency: true, threads: true, ..Options::DEFAULT };
    Plan { needs: Needs::of([collector], options), ..Plan::default() }
}

/// The names after `->` and `.`, but for those of variables.
fn members_in(text: &str) -> BTreeSet<&str> {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let arrows = text.match_indices("->").chain(text.match_indices('.'));
    let names =
        arrows.filter(|(at, _)| !text[..*at].ends_with("this") && !text[..*at].ends_with("self"));
    let names = names.filter_map(|(at, arrow)| {
        text[at + arrow.len()..].split(|character| !is_in_name(character)).next()
    });
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_script_names_only_what_its_system_has() {
    for system in SYSTEMS {
        let dialect = Dialect::named(system.name).unwrap();
        let has = |list: &str, name: &str| list.split_whitespace().any(|known| known == name);
        for kind in declared_for_dtrace().filter(|kind| !["futex", "gil"].contains(&kind.name)) {
            let text = script(dialect, &plan_of(kind.name)).unwrap();
            let lines =
                text.lines().filter(|line| !line.starts_with(['\t', '/']) && line.contains("::"));
            for probe in lines.map(|line| line.trim_end_matches(',')) {
                let exists = match probe.split(':').collect::<Vec<_>>()[..] {
                    ["syscall", "", call, "entry" | "return"] => {
                        call.is_empty() || has(system.calls, call)
                    }
                    ["python*", "", "", "function-entry" | "function-return"] => true,
                    _ => has(system.probes, probe),
                };
                assert!(exists, "{} has no {probe}", system.name);
            }
            for member in members_in(&text) {
                assert!(has(system.members, member), "{} has no {member}", system.name);
            }
            assert!(!text.replace("$pid", "").contains('$'), "{text}");
        }
    }
}

#[test]
fn the_numbers_are_those_of_each_systems_headers() {
    for system in SYSTEMS {
        let dialect = Dialect::named(system.name).unwrap();
        let text = script(dialect, &plan_of("timeline")).unwrap();
        assert!(text.contains(&format!("family == {})", system.af_inet6)), "{text}");
        let runs = dialect.fcntl_commands.iter();
        let commands: Vec<_> =
            runs.flat_map(|(first, names)| (*first..).zip(names.split(' '))).collect();
        for command in system.fcntl_commands {
            assert!(commands.contains(&command), "{}: {command:?}", system.name);
        }
    }
}

#[test]
fn only_linuxs_own_call_and_the_gil_are_refused() {
    for dialect in Dialect::ALL {
        let names = declared_for_dtrace().map(|kind| kind.name);
        let refused: BTreeSet<_> =
            names.filter(|name| script(dialect, &plan_of(name)).is_err()).collect();
        let expected = if dialect.name == "linux" { &["gil"][..] } else { &["futex", "gil"] };
        assert_eq!(Vec::from_iter(refused), expected, "{}", dialect.name);
    }
}

#[test]
fn a_collector_that_says_nothing_of_dtrace_is_refused() {
    let refusal = dtrace::script_for(&plan_of(SILENT.name), &[(SILENT.name, &SILENT.dtrace)]);
    let message = refusal.unwrap_err().to_string();
    assert!(message.ends_with("cannot give silent: tracer has it only for eBPF, on Linux"));
}

#[test]
fn the_manual_has_every_refusal_and_caveat() {
    let manual = std::fs::read_to_string("../docs/dtrace.md").unwrap();
    let of_collectors = declared_for_dtrace().flat_map(|Collector { name, dtrace, .. }| {
        dtrace.refusal.iter().chain(dtrace.caveats).map(|(_, text)| (*name, *text))
    });
    let of_stacks =
        Dialect::ALL.iter().filter_map(|dialect| Some(("stacks", dialect.stack_caveat?)));
    for (collector, text) in of_collectors.chain(of_stacks) {
        let mut rows = manual.lines().filter(|row| row.starts_with(&format!("| `{collector}` |")));
        assert!(rows.any(|row| row.replace('`', "").contains(text)), "{collector}: {text}");
    }
}

/// `dtrace_buffer_alloc` gives each CPU two buffers of each size.
#[test]
fn the_buffers_of_a_cpu_come_to_16_mib() {
    for system in SYSTEMS {
        let text = script(Dialect::named(system.name).unwrap(), &plan_of("timeline")).unwrap();
        let mib = |option: &str| -> u32 {
            text.split_once(option).unwrap().1.split_once("m\n").unwrap().0.parse().unwrap()
        };
        assert_eq!(2 * (mib("option bufsize=") + mib("option aggsize=")), 16);
    }
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_name_changes_nothing_outside_of_its_string(name in r#"[a-c"/;$%()\n é]{1,12}"#) {
        let outside = |name: &str| {
            let mut plan = Plan::default();
            plan.targets.comms.push(Glob::of_name(name).unwrap());
            let text = script(Dialect::ALL[0], &plan).unwrap();
            (text.lines().count(), text.split('"').step_by(2).collect::<String>())
        };
        prop_assert_eq!(outside(&name), outside("plain"));
    }
}
