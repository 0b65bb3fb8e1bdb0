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

#[test]
fn two_capabilities_and_no_locked_memory_are_enough() {
    needs_root!();
    let script = "ulimit -l 0; /usr/bin/setpriv --bounding-set=-all,+bpf,+perfmon \
                  $TRACER run -c timeline,syscall -f json -- $WORKLOAD getppid 3";
    let printed = finish(&mut shell("", script)).success().stdout;
    assert_eq!(Report::parse(&printed).complete().calls("getppid"), 3);
}

#[test]
#[cfg(not(target_arch = "x86_64"))]
fn python_and_d_are_refused_by_name() {
    needs_root!();
    finish(&mut tracer("dtrace -n BEGIN")).exits(1, &["only on x86-64"]);
    let python = format!("run -c python -- {PYTHON} -c pass");
    finish(&mut tracer(&python)).exits(125, &["on x86-64 only"]);
}
