//! The names of frames, wherever the symbols are.

use std::fs;

use crate::harness::*;

const KNOWN: [&str; 3] = ["main", "caller", "getppid"];

fn calls_of(target: Process) -> Profile {
    let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
    target.finish().success();
    tracer.report().profile("syscall-stacks")
}

#[test]
fn stripped_frames_are_named_by_module_and_offset() {
    needs_root!();
    let profile =
        trace_native("-c syscall-stacks", "stripped", "calls 5").0.profile("syscall-stacks");
    let (frames, _) = profile.0.iter().find(|(_, value)| *value == 5).unwrap();
    assert!(
        frames.iter().rev().skip(1).take(2).all(|it| it.starts_with("stripped+0x")),
        "{profile}"
    );
}

#[test]
fn symbols_come_from_a_debug_link_or_mini_debug_info() {
    needs_root!();
    let through = |build, frames: &[&str]| {
        trace_native("-c syscall-stacks", build, "calls 5")
            .0
            .profile("syscall-stacks")
            .through(frames)
    };
    assert_eq!(through("linked", &["main", "caller", "inlined"]), 5);
    assert_eq!(through("with-zstd", &["main", "caller", "inlined"]), 5);
    assert_eq!(through("with-mini-debug", &KNOWN), 5);
}

#[test]
fn a_debug_file_of_another_build_is_not_believed() {
    needs_root!();
    let folder = Folder::new();
    let program = folder.copy_program(native("linked"), "linked");
    folder.copy_program(native("with-frame-pointers"), "plain.debug");
    assert_eq!(
        calls_of(Process::at_gate(&mut command(program, "calls 5"))).through(&["caller"]),
        0
    );
}

#[test]
fn a_program_and_its_debug_file_may_exist_only_in_a_container() {
    needs_root!();
    let (folder, id) = (Folder::new(), fs::read_to_string(native("build-id")).unwrap());
    let script = format!(
        "mount -t tmpfs none {0} && mkdir -p {0}/debug/.build-id/{1} && cd {0} && cp {3} app &&
         cp {4} debug/.build-id/{1}/{2}.debug && mkdir -p /usr/lib/debug &&
         mount --bind debug /usr/lib/debug && exec ./app calls 5",
        folder.path(),
        &id[..2],
        id[2..].trim(),
        native("stripped"),
        native("plain.debug"),
    );
    let profile = calls_of(Process::at_gate(&mut shell("/usr/bin/unshare --mount", &script)));
    assert_eq!(profile.through(&KNOWN), 5, "{profile}");
}

#[test]
fn a_program_may_be_deleted_before_the_attach() {
    needs_root!();
    let folder = Folder::new();
    let program = folder.copy_program(native("plain"), "app");
    let target = Process::at_gate(&mut command(&program, "calls 5"));
    fs::remove_file(&program).unwrap();
    folder.copy_program(native("without-either"), "app");
    assert_eq!(calls_of(target).through(&KNOWN), 5);
}

#[test]
fn a_program_may_be_overwritten_before_the_report() {
    needs_root!();
    let folder = Folder::new();
    let script = format!(
        "cp {0} {2}; {2} calls 5; sleep 3; cp {1} {2}; {2} calls 7",
        native("plain"),
        native("stripped"),
        folder.join("app")
    );
    let profile = run("-c syscall-stacks", "sh", &["-c", &script]).0.profile("syscall-stacks");
    assert_eq!(
        [&KNOWN[..], &["app", "getppid"]].map(|frames| profile.through(frames)),
        [5, 12],
        "{profile}"
    );
}

#[test]
fn moved_code_keeps_its_names_and_its_callers() {
    needs_root!();
    let [program, plain, library] = ["moved", "plain", "moved.so"].map(native);
    let both = format!("{program} && {plain} load {library}");
    let script = format!("{both} && export KEEP_ENDS=1 && {both}");
    let profile = run("-c syscall-stacks", "sh", &["-c", &script]).0.profile("syscall-stacks");
    for process in ["moved", "plain"] {
        let frames = [process, "_start", "main", "plugin_main", "crunch", "getppid"];
        assert_eq!(profile.through(&frames), 20, "{profile}");
    }
}

#[test]
fn rust_names_are_demangled() {
    needs_root!();
    let profile = trace("-c syscall-stacks", "getppid 5").0.profile("syscall-stacks");
    assert_eq!(
        profile.through(&["main", "workload::main", "workload::raw::getppid"]),
        5,
        "{profile}"
    );
}

#[test]
fn host_only_a_name_that_many_symbols_share_is_held_once() {
    needs_root!();
    let folder = Folder::new();
    let script = format!(
        "cd {} && (echo .text; printf 'long%04000d: nop\n' 0; seq -f 'label%g: nop' 50000) >labels.s &&
         echo 'int main() {{ puts(\"ready\"); fflush(0); getchar(); getppid(); return 0; }}' >main.c &&
         gcc -include stdio.h -include unistd.h -Wl,-z,noexecstack -o app main.c labels.s",
        folder.path()
    );
    finish(&mut shell("", &script)).success();
    let program = folder.join("app");
    let peak = || {
        let target = Process::at_gate(&mut command(&program, ""));
        let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
        let peak = tracer.peak_memory();
        target.finish().success();
        assert_eq!(tracer.report().profile("syscall-stacks").through(&["main", "getppid"]), 1);
        peak
    };
    let with_short_names = peak();

    // The labels are the longest run of symbols that differ only in their names and addresses.
    let mut bytes = fs::read(&program).unwrap();
    let word = |at: usize| u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let mut headers = (word(0x28)..bytes.len()).step_by(64);
    let table = headers.find(|header| word(*header) >> 32 == 2).unwrap();
    let (start, size) = (word(table + 24), word(table + 32));
    let (symbols, _) = bytes[start..start + size].as_chunks_mut::<24>();
    let runs = symbols.chunk_by_mut(|one, next| one[4..8] == next[4..8]);
    let labels = runs.max_by_key(|run| run.len()).unwrap();
    let long = labels[0];
    labels.iter_mut().for_each(|label| label[..4].copy_from_slice(&long[..4]));
    fs::write(&program, bytes).unwrap();
    assert!(peak() < with_short_names + 50);
}
