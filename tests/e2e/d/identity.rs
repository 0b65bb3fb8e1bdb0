//! What the kernel reuses does not make one thread or program of two.

use super::*;

#[test]
fn a_new_thread_has_none_of_the_variables_of_those_that_have_ended() {
    needs_root!();
    let folder = Folder::new();
    let parent = folder.script("parent", "#!/bin/sh\nfor i in $(seq 300); do $1 getppid 1; done\n");
    let script = r#"self int seen, marks[int];
        syscall::getppid:entry /progenyof($target) && pid != $target/ {
        @["stale"] = sum(self->seen + self->marks[7]); @["all"] = sum(1); self->seen = 1; self->marks[7] = 1;
        @addresses[(uintptr_t)curthread] = count(); }
        END { printa("%s=%@d ", @); printa("task ", @addresses); }"#;
    let printed = printed_of(&format!("{parent} {WORKLOAD}"), script);
    assert!(printed.starts_with("stale=0 all=300"), "{printed}");
    assert!(printed.matches("task").count() < 300, "no address was used twice");
}

#[test]
fn an_address_is_not_named_from_the_program_that_its_process_runs_later() {
    needs_root!();
    // The two are linked at the same addresses, and the second stays until its input ends.
    let folder = Folder::new();
    let first = folder.copy_program(native("launcher"), "first");
    let second = folder.copy_program(native("launcher"), "second");
    let script = "syscall::execve:entry /pid == $target/ { @[umod(ucaller)] = count(); }";
    let mut tracing =
        Process::start(dtrace("-qn").args([script, "-c", &format!("{first} {second}")]));
    tracing.prints("ready");
    // For the aggregation to be read, and its addresses named, while the second runs.
    std::thread::sleep(std::time::Duration::from_millis(600));
    let printed = tracing.finish().success().stdout;
    let module = printed.split_whitespace().next().unwrap();
    assert!(module == "first" || module.starts_with("0x"), "{printed}");
}
