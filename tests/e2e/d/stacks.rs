//! Kernel and user stacks, and symbols, that share a position among an aggregation's keys.

use std::fs;

use rustix::process::Signal;

use super::*;

const SYSCALL_ENTRY: &str = if cfg!(target_arch = "x86_64") { "do_syscall_64" } else { "el0_svc" };

/// FreeBSD's usual one-liner, with more in its predicates and before its stacks.
fn mixed_profile(condition: &str, first_key: &str) -> String {
    format!(
        "profile-997 /arg0{condition}/ {{ @[{first_key}stack(100)] = count(); }} \
         profile-997 /arg1{condition}/ {{ @[{first_key}ustack(100)] = count(); }}"
    )
}

/// Runs a script beside a target that spends time in both modes, and gives its folded stacks.
fn flame_graph(script: &str) -> String {
    let folder = Folder::new();
    let calls = unless_emulated(2_000_000, 300_000);
    let mut target =
        Process::at_gate(&mut command(native("plain"), &format!("linger calls {calls}")));
    let words = format!("-p {} -o {} -n", target.pid(), folder.join("out"));
    let mut tracing = Process::start(dtrace(&words).arg(script));
    tracing.says("matched");
    target.run_to_next_gate();
    tracing.signal(Signal::INT);
    tracing.finish().success();
    let words = format!("report {0}/out -o {0}/out.svg -o {0}/out.folded", folder.path());
    finish(&mut tracer(&words)).success();
    let graph = fs::read_to_string(folder.join("out.svg")).unwrap();
    assert!(graph.contains(SYSCALL_ENTRY) && graph.contains("plain`main"));

    let folded = fs::read_to_string(folder.join("out.folded")).unwrap();
    let printed = fs::read_to_string(folder.join("out")).unwrap();
    let counted: u64 = printed.lines().filter_map(|line| line.trim().parse::<u64>().ok()).sum();
    let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(folded.lines().map(value).sum::<u64>(), counted);
    let is_mixed = |line: &str| line.contains(SYSCALL_ENTRY) && line.contains("`main");
    assert!(!folded.lines().any(is_mixed), "{folded}");
    folded
}

#[test]
fn host_only_kernel_and_user_stacks_share_a_key_and_make_a_flame_graph() {
    needs_root!();
    flame_graph(&mixed_profile(" && pid == $target", ""));
    for name in ["execname", "curthread->td_name", "stringof(curthread->t_name)"] {
        let folded = flame_graph(&mixed_profile(" && pid == $target", &format!("{name}, ")));
        assert!(folded.lines().all(|line| line.starts_with("plain;")), "{folded}");
    }
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_the_whole_machines_mixed_profile_makes_a_flame_graph() {
    needs_guest!();
    flame_graph(&mixed_profile("", ""));
}

#[test]
fn each_statement_keeps_its_own_depth_and_kind_of_name() {
    needs_root!();
    let script = r#"syscall::getppid:entry /pid == $target/ {
            @stacks[1, ustack(1)] = count(); @stacks[2, ustack(3)] = count(); @stacks[3, stack(1)] = count();
            @names[ufunc(ucaller)] = quantize(4); @names[umod(ucaller)] = quantize(4);
            @kernel[func(this->code = (uintptr_t)curthread->sched_class->enqueue_task)] = count();
            @kernel[mod(this->code)] = count(); }
        END { printa("%d %k|", @stacks); printa("%A|", @names); printa("%a|", @kernel); }"#;
    let mut target = Process::at_gate(&mut command(native("plain"), "linger thread"));
    let tracing = following(dtrace(&format!("-q -p {} -n", target.pid())).arg(script));
    target.run_to_next_gate();
    tracing.signal(Signal::TERM);
    let printed = tracing.finish().success().stdout;
    let rows: Vec<Vec<_>> =
        printed.split('|').map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(
        rows[..3].iter().map(|row| row.len() - 1).collect::<Vec<_>>(),
        [1, 3, 1],
        "{printed}"
    );
    assert!(
        rows[1][3].starts_with("plain`caller+") && rows[2][1].starts_with("vmlinux`"),
        "{printed}"
    );
    assert_eq!(rows[3..5], [["plain"], ["plain`caller"]]);
    assert_eq!(rows[5..7], [["vmlinux"], ["vmlinux`enqueue_task_fair"]]);

    finish(dtrace("-e -n").arg("BEGIN { @[stack()] = count(); @[func(0)] = count(); }"))
        .exits(1, &["other keys elsewhere"]);
}
