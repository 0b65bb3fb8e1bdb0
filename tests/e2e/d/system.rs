//! The providers of the system's statistics, files and locks.

use super::*;

const GATE: &str = "syscall::getppid:entry /pid == $target/ { on ^= 1; }";

/// The program runs in a folder on a disk, and calls `getppid` before and after what counts.
#[track_caller]
fn printed_on_disk(program: &str, script: &str) -> String {
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let program = format!("import mmap, os\nos.chdir('{}')\n{program}", on_disk.path().display());
    let script = format!(r#"{GATE} {script} BEGIN {{ setopt("aggsortkey"); }}"#);
    printed_of_python(&Folder::new(), "", &program, &script)
}

#[test]
fn reads_and_writes_are_counted_with_their_bytes_and_their_file() {
    needs_root!();
    let program = "
os.getppid()
file = os.open('data', os.O_CREAT | os.O_RDWR)
os.write(file, bytes(700)); os.writev(file, [bytes(200), bytes(100)]); os.fsync(file)
os.lseek(file, 0, 0); os.read(file, 600); os.pread(file, 5000, 900); os.close(file)
try: os.read(file, 1)
except OSError: os.getppid()";
    let script = r#"sysinfo:::sysread, sysinfo:::syswrite, sysinfo:::readch, sysinfo:::writech /on && pid == $target/ { @[probename] = sum(arg0); }
        fsinfo:::?* /on && pid == $target/ { printf("%s,%s,%d ", probefunc, args[0]->fi_name, arg1); }"#;
    assert_eq!(
        printed_on_disk(program, script),
        "fop_open,data,0 fop_write,data,700 fop_write,data,300 fop_fsync,data,0 fop_seek,data,0 \
         fop_read,data,600 fop_read,data,100 fop_close,data,0 readch 700 sysread 3 syswrite 2 writech 1000"
    );
}

#[test]
fn switches_are_counted_as_the_kernel_counts_them() {
    needs_root!();
    let script = r#"long first; sysinfo:::pswitch /pid == $target/ {
            first = first ? first : curthread->nvcsw + curthread->nivcsw; @wrong = sum(curthread->nvcsw + curthread->nivcsw != first + seen++); }
        sched:::enqueue, sched:::dequeue /args[1]->pr_pid == $target/ { queue = args[2]->cpu_id; }
        sched:::on-cpu, sched:::remain-cpu /pid == $target/ { @wrong = sum(queue != cpu || curthread->t_pri != 19); }
        END { printf("%d", seen >= 20); }"#;
    let program = "import time\nfor _ in range(20): time.sleep(0.001)";
    assert_eq!(printed_of_python(&Folder::new(), "", program, script), "1 0");
}

#[test]
fn a_cpu_has_its_package_and_its_node() {
    needs_root!();
    let script = r#"BEGIN { printf("%d %d %d %d", cpu, chip, lgrp, pset); exit(0); }"#;
    let printed = finish(dtrace("-qn").arg(script)).success().stdout;
    let [cpu, chip, node, set] = Vec::from_iter(printed.split_whitespace())[..] else {
        panic!("{printed}")
    };
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let package =
        std::fs::read_to_string(format!("{folder}/topology/physical_package_id")).unwrap();
    assert_eq!([chip, set], [package.trim(), "-1"]);
    assert!(node == "0" || std::fs::exists(format!("{folder}/node{node}")).unwrap());
}

#[test]
fn pages_are_seen_to_fault_and_to_go_to_disk_and_back() {
    needs_root!();
    let program = "
file = os.open('data', os.O_CREAT | os.O_RDWR); os.write(file, bytes(64 << 12))
memory = mmap.mmap(-1, 300 << 12); memory.madvise(mmap.MADV_NOHUGEPAGE)
os.getppid()
os.fdatasync(file); os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED); os.pread(file, 64 << 12, 0)
os.preadv(os.open('data', os.O_DIRECT), [mmap.mmap(-1, 4096)], 0)
os.sched_yield()
for page in range(300): memory[page << 12] = 1
os.getppid()";
    let script = r#"io:::start /on && pid == $target && args[2]->fi_name == "data"/ { @file[args[0]->b_flags & (B_READ | B_PAGEIO)] = sum(args[0]->b_bcount >> 12); }
        io:::start /on && pid == $target && args[0]->b_flags & B_PHYS/ { @direct = sum(args[0]->b_bcount); }
        vminfo:::pgpgin, vminfo:::fspgin, vminfo:::anonpgin /on && pid == $target/ { @in[probename] = sum(arg0); }
        vminfo:::pgpgout /on && pid == $target/ { out += arg0; }
        END { printf("%d", out >= 64 && out < 100); }"#;
    assert_eq!(printed_on_disk(program, script), "1 16 64 80 64 4096 fspgin 64 pgpgin 64");

    let faults = r#"syscall::sched_yield:entry /pid == $target/ { self->touches = 1; }
        vminfo:::as_fault /on && self->touches/ { faults += arg0; }
        END { printf("%d", faults >= 300 && faults < 310); }"#;
    if cfg!(target_arch = "x86_64") {
        assert_eq!(printed_on_disk(program, faults), "1");
    } else {
        finish(dtrace("-n").arg("vminfo:::as_fault")).exits(1, &["as_fault"]);
    }
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_pages_are_seen_to_go_to_swap_and_back() {
    needs_guest!();
    let program = "
with open('swap', 'wb') as file: file.write(bytes(4 << 20)); os.fsync(file.fileno())
assert os.system('chmod 600 swap && mkswap swap >/dev/null && swapon swap') == 0
memory = mmap.mmap(-1, 100 << 12, mmap.MAP_PRIVATE); memory.write(b'x' * (100 << 12))
os.getppid()
memory.madvise(21); os.sync()
# Pages that have been written stay in memory until something reclaims them.
os.system('echo 16M >/sys/fs/cgroup/memory.reclaim 2>/dev/null')
memory.find(b'y', 0)
os.getppid()
assert os.system('swapoff swap') == 0";
    let script = r#"vminfo:::anonpgout /on && pid == $target/ { written += arg0; }
        vminfo:::anonpgin /on && pid == $target/ { read += arg0; }
        END { printf("%d %d", written, read >= 100 && read <= 1024); }"#;
    assert_eq!(printed_on_disk(program, script), "100 1");
}

#[test]
fn a_wait_for_a_read_has_its_file_and_lies_within_the_call() {
    needs_root!();
    let program = "
file = os.open('data', os.O_CREAT | os.O_RDWR); os.write(file, bytes(1 << 20)); os.fsync(file)
os.getppid()
for _ in range(20): os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED); os.pread(file, 1 << 20, 0)
os.getppid()";
    let script = r#"syscall::pread:entry /on && pid == $target/ { self->reads = 1; self->path = fds[arg0].fi_pathname; }
        syscall::pread:return { self->reads = 0; }
        io:::wait-start /on && pid == $target/ { self->waits++; }
        io:::wait-done /on && pid == $target/ { @[args[2]->fi_pathname == self->path, args[0]->b_flags == B_READ, self->reads, self->waits--] = max(args[0]->b_bcount > 0); }"#;
    assert_eq!(printed_on_disk(program, script), "1 1 1 1 1");
}

#[test]
fn a_wait_for_a_lock_of_the_kernels_lies_within_its_call() {
    needs_root!();
    // Threads that share a descriptor take turns on its position; with their own, on the file's size.
    let program = "
import threading
def write(file):
    for _ in range(30): os.write(file, block)
block = mmap.mmap(-1, 1 << 16)
opened = lambda: os.open('data', os.O_CREAT | os.O_WRONLY | os.O_APPEND | os.O_DIRECT)
for files in [opened()] * 3, [opened() for _ in range(3)]:
    threads = [threading.Thread(target=write, args=[file]) for file in files]
    for thread in threads: thread.start()
    for thread in threads: thread.join()";
    let script = r#"syscall::write:entry /pid == $target/ { self->began = timestamp; self->file = getf(arg0); }
        syscall::write:return { self->began = 0; }
        lockstat:::adaptive-block /self->began && args[0] == &self->file->f_pos_lock/ {
            @[probename, mutex_owned(args[0]), arg1 > 0 && arg1 < timestamp - self->began] = max(1); }
        lockstat:::rw-block /self->began && arg0 == (int64_t)&self->file->f_inode->i_rwsem && arg2 == RW_WRITER/ {
            @[probename, rw_write_held((struct rw_semaphore *)arg0), arg1 > 0 && arg1 < timestamp - self->began] = max(1); }"#;
    assert_eq!(printed_on_disk(program, script), "adaptive-block 1 1 1 rw-block 1 1 1");
}

#[test]
fn a_wait_for_a_mutex_of_the_c_librarys_has_its_address() {
    needs_root!();
    let program = "
import ctypes, os, threading, time
libc = ctypes.CDLL(None); mutex = (ctypes.c_int * 12)()
libc.pthread_mutex_lock(mutex); libc.getppid(mutex)
waiter = threading.Thread(target=libc.pthread_mutex_lock, args=[mutex]); waiter.start()
while open(f'/proc/self/task/{waiter.native_id}/syscall').read().split()[1:2] != [hex(ctypes.addressof(mutex))]:
    time.sleep(0.01)
libc.pthread_mutex_unlock(mutex); waiter.join()";
    let script = r#"syscall::getppid:entry /pid == $target/ { mutex = arg0; }
        plockstat$target:::mutex-block /arg0 == mutex/ { printf("%s ", probename); }
        plockstat$target:::mutex-blocked /arg0 == mutex/ { printf("%s %d", probename, arg1); }"#;
    assert_eq!(
        printed_of_python(&Folder::new(), "", program, script),
        "mutex-block mutex-blocked 1"
    );
}
