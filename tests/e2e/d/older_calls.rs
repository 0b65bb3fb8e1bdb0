//! Scripts that name the calls which Linux's programs no longer make.

use super::*;

/// All that it does to the files that begin with `the-` is between two calls of `getppid`.
const FILES: &str = "
import os
os.getppid()
file = os.open('the-file', os.O_CREAT | os.O_WRONLY, 0o640)
os.symlink('the-file', 'the-link')
os.stat('the-file'); os.lstat('the-link'); os.fstat(file)
os.unlink('the-link', dir_fd=os.open('.', 0))
os.getppid()";
const GATE: &str = "syscall::getppid:entry /pid == $target/ { self->on ^= 1; }";

#[test]
fn the_new_call_fires_once_as_the_old_one_with_its_arguments() {
    needs_root!();
    let of =
        |script: &str| printed_of_python(&Folder::new(), "", FILES, &format!("{GATE} {script}"));
    let script = r#"syscall::open:entry, syscall::open64:entry /self->on && arg1 & O_CREAT/ {
            self->path = arg0; printf("%s %o ", probefunc, arg2); }
        syscall::open:return, syscall::open64:return /self->path/ { printf("%s %d ", copyinstr(self->path), arg0); self->path = 0; }
        syscall::stat:entry, syscall::lstat64:entry /self->on/ { printf("%s %s ", probefunc, copyinstr(arg0)); }
        syscall::fstat:return /self->on/ { printf("%s %d ", probefunc, arg0); }"#;
    assert_eq!(of(script), "open 640 the-file 3 stat the-file lstat the-link fstat 0");

    // As dtruss does, it saves the arguments of all calls in one clause.
    let script = r#"syscall:::entry { self->first = arg0; }
        syscall::open*:return /self->on/ { printf("%s %s ", probefunc, copyinstr(self->first)); }"#;
    assert_eq!(of(script), "open the-file open .");
}

#[test]
fn a_script_that_knows_the_new_call_sees_it_as_it_is() {
    needs_root!();
    for script in [
        r#"syscall::open:entry, syscall::openat:entry /self->on && (int)arg0 == -100/ { printf("%s %s ", probefunc, copyinstr(arg1)); }"#,
        r#"syscall::open:entry {} syscall::*enat:entry /self->on/ { printf("%s %s ", probefunc, copyinstr(arg1)); }"#,
        r#"syscall::open*:entry /self->on && arg0/ { printf("%s %s ", probefunc, copyinstr(arg1)); }"#,
    ] {
        let printed = printed_of_python(&Folder::new(), "", FILES, &format!("{GATE} {script}"));
        assert_eq!(printed, "openat the-file openat .");
    }
}

#[test]
fn fork_is_seen_in_parent_and_child_and_a_thread_is_no_fork() {
    needs_root!();
    let program = "
import _thread, os
for _ in range(3):
    if os.fork() == 0: os._exit(7)
    os.wait()
os.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', 'exit 8'], {}), 0)
done = _thread.allocate_lock(); done.acquire()
_thread.start_new_thread(done.release, ()); done.acquire()";
    let script = r#"syscall::fork:return, syscall::vfork:return /progenyof($target)/ { @[probefunc, arg0 == 0] = count(); }
        syscall::exit:entry /progenyof($target) && arg0/ { @[probefunc, arg0] = count(); }
        sysinfo:::sysfork, sysinfo:::sysvfork, sysinfo:::nthreads /pid == $target/ { @[probename, 0] = count(); }
        END { setopt("aggsortkey"); printa("%s,%d=%@d ", @); }"#;
    // arm64's kernel has no event for a child's return.
    let expected = if cfg!(target_arch = "x86_64") {
        "exit,7=3 exit,8=1 fork,0=3 fork,1=3 nthreads,0=5 sysfork,0=3 sysvfork,0=1 vfork,0=1 vfork,1=1"
    } else {
        "exit,7=3 exit,8=1 fork,0=3 nthreads,0=5 sysfork,0=3 sysvfork,0=1 vfork,0=1"
    };
    assert_eq!(printed_of_python(&Folder::new(), "", program, script), expected);
}
