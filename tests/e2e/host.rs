//! Machines that do not allow tracing, and `tracer doctor`.

use crate::harness::*;

#[test]
fn doctor_finds_that_everything_works() {
    needs_root!();
    let finished = finish(&mut tracer("doctor -f json"));
    assert_eq!(finished.status, 0, "{}", finished.stdout.replace("\\n", "\n"));
    let findings = Report::parse(&finished.stdout).0;
    assert_eq!(findings["ok"], true);
    assert!(findings["collectors"].as_array().unwrap().iter().any(|it| it["name"] == "timeline"));
}

/// `attach` and `doctor` both give the cause and the cure. `setup` ends with a command's prefix.
pub fn refused(prefix: &str, setup: &str, words: &[&str]) {
    let folder = Folder::new();
    let tracer = folder.copy_program(tracer_path(), "tracer");
    let attach = finish(&mut shell(prefix, &format!("{setup} {tracer} attach $$ -d 1; exit $?")));
    assert_eq!(attach.exits(1, words).stderr.lines().count(), 1);
    let findings =
        finish(&mut shell(prefix, &format!("{setup} {tracer} doctor"))).exits(1, &[]).stdout;
    assert!(words.iter().all(|word| findings.contains(word)), "{findings}");
}

#[test]
fn no_privileges() {
    needs_root!();
    refused("", "/usr/bin/setpriv --reuid 65534", &["takes root", "sudo"]);
    refused("", "/usr/bin/setpriv --bounding-set=-all", &["lacks CAP_BPF", "--cap-add"]);
    refused("", "/usr/bin/unshare --map-root-user", &["user namespace", "host's root"]);
}

#[test]
fn no_btf() {
    needs_root!();
    let hide = "mount -t tmpfs none /sys/kernel/btf;";
    refused("/usr/bin/unshare --mount", hide, &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
}

/// Runs `script` on what looks like a kernel without any member of this name.
fn without_member(member: &str, script: &str) -> Finished {
    let folder = Folder::new();
    let mut types = std::fs::read("/sys/kernel/btf/vmlinux").unwrap();
    let name = format!("\0{member}\0");
    let at = types.windows(name.len()).position(|bytes| bytes == name.as_bytes()).unwrap();
    types[at + 1] = b'X';
    std::fs::write(folder.join("vmlinux"), types).unwrap();
    let script = format!("mount --bind {} /sys/kernel/btf && {script}", folder.path());
    finish(&mut shell("/usr/bin/unshare --mount", &script))
}

#[test]
fn a_missing_member_disables_only_what_needs_it() {
    needs_root!();
    let run = |member, options| {
        without_member(member, &format!("$TRACER run {options} -f json -- $WORKLOAD getppid 3"))
    };
    for member in ["mm_mt", "ancestors", "cpu"] {
        let printed = run(member, "-c summary,timeline,syscall").success().stdout;
        assert_eq!(Report::parse(&printed).complete().calls("getppid"), 3);
    }
    run("mm_mt", "-c cpu").exits(125, &["no mm_struct.mm_mt", "-c summary"]);
    run("cpu", "-c wakeup").exits(125, &["no task_struct.thread_info.cpu", "wakeup"]);
    let by_default = run("mm_mt", "").success().stdout;
    assert!(
        by_default.contains("mm_struct.mm_mt") && by_default.contains("\"summary\""),
        "{by_default}"
    );
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_cgroups_match_without_the_list_of_their_ancestors() {
    needs_guest!();
    let script = "mkdir -p /sys/fs/cgroup/outer/middle/inner
        $TRACER attach --cgroup '/outer/m*' -c syscall -f json 2>/tmp/started & tracer=$!
        until grep -qs Tracing /tmp/started; do kill -0 $tracer || exit; sleep 0.1; done
        for entry in outer:100 outer/middle/inner:3; do
            sh -c \"echo \\$\\$ >/sys/fs/cgroup/${entry%:*}/cgroup.procs; exec $WORKLOAD getppid ${entry#*:}\"
        done
        kill -TERM $tracer; wait $tracer";
    let printed = without_member("ancestors", &format!("{{ {script}; }}")).success().stdout;
    assert_eq!(Report::parse(&printed).calls("getppid"), 3);
}

#[test]
fn two_capabilities_and_no_locked_memory_are_enough() {
    needs_root!();
    let script = "ulimit -l 0; /usr/bin/setpriv --bounding-set=-all,+bpf,+perfmon \
                  $TRACER run -c timeline,syscall -f json -- $WORKLOAD getppid 3";
    let printed = finish(&mut shell("", script)).success().stdout;
    assert_eq!(Report::parse(&printed).complete().calls("getppid"), 3);
}
