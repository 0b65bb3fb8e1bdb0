//! All that differs between the systems that have DTrace.
//!
//! A fact is a piece of D for which the clauses write `$NAME`, with the file that defines what it
//! uses. Paths are in xnu for macOS, in the base system for FreeBSD, under `usr/src` for illumos,
//! and for Linux in the kernel or, for `libdtrace`, in Oracle's dtrace-utils.

use crate::model::calls::Abi;
use crate::model::plan::Plan;

/// A fact's name, its text in D, and the source file that defines what the text uses.
type Fact = (&'static str, &'static str, &'static str);

pub struct Dialect {
    pub name: &'static str,
    /// They override those in [`COMMON`].
    facts: &'static [Fact],
    /// How all profiles give less than with eBPF.
    pub stack_caveat: Option<&'static str>,
    /// The calls that can move bytes on a socket, beside [`COMMON_TRANSFERS`].
    transfers: &'static [Transfer],
    /// The calls that can move bytes on a socket without the script seeing how many.
    pub asynchronous_calls: &'static [&'static str],
    /// The suffixes that may follow the name of a common call, such as `_nocancel`.
    pub suffixes: &'static [&'static str],
    /// The ABIs that name the calls, indexed by `$CALL_ABI`, on a system whose probes have only the
    /// numbers of calls.
    pub abis: &'static [Abi],
    /// Runs of consecutive `fcntl` commands: the first number, and the names without `F_`. If there
    /// are none, the commands are Linux's.
    pub fcntl_commands: &'static [(i64, &'static str)],
    /// The names of a process are cut after this many bytes.
    pub name_bytes: usize,
    /// Whether an element of an array can be removed without harm to the others.
    pub can_remove_elements: bool,
}

/// Some of the systems, by the names of their dialects.
#[derive(Clone, Copy)]
pub enum Systems {
    All,
    Only(&'static str),
    AllBut(&'static str),
}

impl Systems {
    /// Returns whether the dialect's system is one of these.
    pub fn include(self, dialect: &Dialect) -> bool {
        match self {
            Self::All => true,
            Self::Only(name) => name == dialect.name,
            Self::AllBut(name) => name != dialect.name,
        }
    }
}

/// The expressions are of the call's entry, but for `bytes` and `is_whole`, which are of its return
/// and have `this->result` and `self->saved`.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub calls: &'static [&'static str],
    pub is_write: bool,
    pub descriptor: &'static str,
    pub flags: &'static str,
    pub saved: &'static str,
    pub bytes: &'static str,
    pub is_whole: &'static str,
}

const READ: Transfer = Transfer {
    calls: &[],
    is_write: false,
    descriptor: "$ARG0",
    flags: "0",
    saved: "0",
    bytes: "this->result",
    is_whole: "1",
};
const WRITE: Transfer = Transfer { is_write: true, ..READ };

const COMMON_TRANSFERS: &[Transfer] = &[
    Transfer { calls: &["read", "readv"], ..READ },
    Transfer { calls: &["recvfrom"], flags: "$ARG3", ..READ },
    Transfer { calls: &["recvmsg"], flags: "$ARG2", ..READ },
    Transfer { calls: &["write", "writev", "sendto", "sendmsg"], ..WRITE },
];

/// The count comes through a pointer, and stands after a partial failure too.
const BSD_SENDFILE: Transfer = Transfer {
    calls: &["sendfile"],
    descriptor: "$ARG1",
    bytes: "self->saved && (errno == 0 || errno == EAGAIN || errno == EINTR) ? *(int64_t *)copyin(self->saved, 8) : 0",
    is_whole: "self->saved != 0",
    ..WRITE
};

/// These return a count of messages, of which D, with no loops, adds up the first eight.
const MESSAGES: Transfer = Transfer {
    saved: "$ARG1",
    bytes: "$CALL_ABI ? 0 : (this->result > 0 ? *(uint32_t *)copyin(self->saved + 56, 4) : 0) + \
            (this->result > 1 ? *(uint32_t *)copyin(self->saved + 120, 4) : 0) + \
            (this->result > 2 ? *(uint32_t *)copyin(self->saved + 184, 4) : 0) + \
            (this->result > 3 ? *(uint32_t *)copyin(self->saved + 248, 4) : 0) + \
            (this->result > 4 ? *(uint32_t *)copyin(self->saved + 312, 4) : 0) + \
            (this->result > 5 ? *(uint32_t *)copyin(self->saved + 376, 4) : 0) + \
            (this->result > 6 ? *(uint32_t *)copyin(self->saved + 440, 4) : 0) + \
            (this->result > 7 ? *(uint32_t *)copyin(self->saved + 504, 4) : 0)",
    is_whole: "this->result <= 8 && !$CALL_ABI",
    ..READ
};

/// What DTrace has had since Solaris.
#[rustfmt::skip]
const COMMON: &[Fact] = &[
    ("PID", "pid", "dt_open.c"),
    ("THREAD", "tid", "dt_open.c"),
    ("PROCESS_NAME", "execname", "dt_open.c"),
    ("CPU_CLOCK", "vtimestamp", "dt_open.c"),
    // Each CPU has two buffers of either size, one to fill while the other is read: 16 MiB in all.
    ("RECORD_BUFFER", "4m", "dtrace_buffer_alloc in dtrace.c"),
    ("AGGREGATION_BUFFER", "4m", "dtrace_buffer_alloc in dtrace.c"),

    ("FORK", "proc:::create", "sdt_subr.c"),
    ("CHILD_PID", "args[0]->pr_pid", "sdt_subr.c"),
    ("EXEC", "proc:::exec-success", "sdt_subr.c"),
    ("THREAD_END", "proc:::lwp-exit", "sdt_subr.c"),
    ("THREAD_HAS_ENDED", "1", ""),
    // Only where a thread can still be scheduled after `THREAD_END`.
    ("THREAD_START", "proc:::lwp-start", "sdt_subr.c"),
    // At `EXEC`, the id that the thread had before, where it is given that of the process's first.
    ("FORMER_THREAD", "", ""),
    ("PROCESS_END", "proc:::exit", "sdt_subr.c"),
    ("PROCESS_HAS_ENDED", "1", ""),

    ("OFF_CPU", "sched:::off-cpu", "sdt_subr.c"),
    ("ON_CPU", "sched:::on-cpu", "sdt_subr.c"),
    ("ARRIVING", "$THREAD", ""),
    ("ARRIVING_PID", "$PID", ""),
    ("ARRIVING_NAME", "$THREAD_NAME", ""),
    ("WAKEUP", "sched:::wakeup", "sdt_subr.c"),
    // Where a thread that has been blocked is itself again, its stack then, and whether that is one
    // of its wait.
    ("RESUMPTION", "sched:::on-cpu", "sdt_subr.c"),
    ("RESUMES_IN_KERNEL", "1", ""),
    ("BLOCK_IO", "io:::start", "sdt_subr.c"),

    // In these, `CALL` is a call's name, or nothing for all calls, and `NUMBER` and `FOREIGN`
    // are its numbers in the two ABIs.
    ("ENTRY", "syscall::CALL:entry", "systrace.c"),
    ("RETURN", "syscall::CALL:return", "systrace.c"),
    ("IS_CALL", "1", ""),
    ("CALL_NAME", "probefunc", "systrace.c"),
    ("CALL_NUMBER", "curlwpsinfo->pr_syscall", "procfs.d.in"),
    ("CALL_ABI", "0", ""),
    ("ARG0", "arg0", "systrace.c"),
    ("ARG1", "arg1", "systrace.c"),
    ("ARG2", "arg2", "systrace.c"),
    ("ARG3", "arg3", "systrace.c"),
    ("RESULT", "(errno ? -1 : (int64_t)(int)arg0)", "systrace.c"),
    ("HAS_FAILED", "errno != 0 && (int)errno != -2", "systrace.c; EJUSTRETURN in sys/errno.h"),
    ("NO_TRANSFER_FLAGS", "2", "MSG_PEEK in sys/socket.h"),
];

#[rustfmt::skip]
const MACOS: Dialect = Dialect {
    name: "macos",
    facts: &[
        ("THREAD_NAME", "(uthread->pth_name ? stringof(uthread->pth_name) : execname)", "bsd/dev/dtrace/scripts/darwin.d; bsd/sys/user.h"),
        ("CALL_NUMBER", "uthread->syscall_code", "bsd/sys/user.h"),
        // When posix_spawn fails, the child's exit fires in the parent.
        ("PROCESS_HAS_ENDED", "$CALL_NUMBER != 244", "bsd/kern/kern_exec.c, syscalls.master"),
        ("IS_RUNNABLE", "(curlwpsinfo->pr_thstate & TH_WAIT) == 0", "bsd/dev/dtrace/scripts/darwin.d"),
        ("WOKEN", "args[0]->pr_lwpid", "bsd/dev/dtrace/sdt_subr.c"),
        // The probe's process is the waker's in some releases, so a thread must have been seen
        // before.
        ("WOKEN_PID", "0", "osfmk/kern/sched_prim.c"),
        ("FILE", "(this->fd < curproc->p_fd.fd_afterlast && curproc->p_fd.fd_ofiles[this->fd] ? curproc->p_fd.fd_ofiles[this->fd]->fp_glob : 0)", "bsd/dev/dtrace/scripts/io.d"),
        ("IS_SOCKET", "((struct fileglob *)this->file)->fg_ops->fo_type == 2", "DTYPE_SOCKET in bsd/sys/file_internal.h"),
        ("FAMILY", "((struct socket *)strip((void *)((struct fileglob *)this->file)->fg_data, 2))->so_proto->pr_domain->dom_family", "fg_set_data in bsd/kern/kern_descrip.c; bsd/sys/socketvar.h, protosw.h, domain.h"),
        ("IPV6", "30", "bsd/sys/socket.h"),
    ],
    stack_caveat: None,
    transfers: &[Transfer { saved: "arg3", ..BSD_SENDFILE }],
    asynchronous_calls: &["aio_read", "aio_write", "lio_listio", "recvmsg_x", "sendmsg_x"],
    suffixes: &["", "_nocancel"],
    abis: &[],
    fcntl_commands: &[
        (0, "DUPFD GETFD SETFD GETFL SETFL GETOWN SETOWN GETLK SETLK SETLKW"),
        (42, "PREALLOCATE SETSIZE RDADVISE RDAHEAD"), (48, "NOCACHE LOG2PHYS GETPATH FULLFSYNC"), (67, "DUPFD_CLOEXEC"),
        (73, "SETNOSIGPIPE GETNOSIGPIPE"), (85, "BARRIERFSYNC"), (90, "OFD_SETLK OFD_SETLKW OFD_GETLK"), (99, "PUNCHHOLE"),
    ],
    name_bytes: 32,
    can_remove_elements: true,
};

#[rustfmt::skip]
const FREEBSD: Dialect = Dialect {
    name: "freebsd",
    facts: &[
        // The idle threads have a process of their own.
        ("PID", "(curthread->td_flags & 0x20 ? 0 : pid)", "TDF_IDLETD in sys/sys/proc.h"),
        ("THREAD_NAME", "stringof(curthread->td_name)", "sys/sys/proc.h"),
        ("CHILD_PID", "args[0]->p_pid", "sys/kern/kern_fork.c"),
        ("THREAD_START", "", "thread_exit in sys/kern/kern_thread.c"),
        ("IS_RUNNABLE", "curthread->td_inhibitors == 0", "sys/sys/proc.h"),
        ("WOKEN", "args[0]->td_tid", "sys/kern/subr_sleepqueue.c, subr_turnstile.c"),
        ("WOKEN_PID", "args[1]->p_pid", "sys/kern/subr_sleepqueue.c, subr_turnstile.c"),
        ("CALL_NUMBER", "curthread->td_sa.code", "sys/sys/proc.h; sys/amd64/include/proc.h"),
        ("FILE", "(this->fd < curthread->td_proc->p_fd->fd_files->fdt_nfiles ? curthread->td_proc->p_fd->fd_files->fdt_ofiles[this->fd].fde_file : 0)", "sys/sys/filedesc.h"),
        ("IS_SOCKET", "((struct file *)this->file)->f_type == 2", "DTYPE_SOCKET in sys/sys/file.h"),
        ("FAMILY", "((struct socket *)((struct file *)this->file)->f_data)->so_proto->pr_domain->dom_family", "sys/sys/socketvar.h, protosw.h, domain.h"),
        ("IPV6", "28", "sys/sys/socket.h"),
    ],
    stack_caveat: None,
    transfers: &[Transfer { saved: "arg5", ..BSD_SENDFILE }],
    asynchronous_calls: &["aio_read", "aio_write", "lio_listio"],
    suffixes: &[""],
    abis: &[],
    fcntl_commands: &[
        (0, "DUPFD GETFD SETFD GETFL SETFL GETOWN SETOWN OGETLK OSETLK OSETLKW DUP2FD GETLK SETLK SETLKW SETLK_REMOTE \
             READAHEAD RDAHEAD DUPFD_CLOEXEC DUP2FD_CLOEXEC ADD_SEALS GET_SEALS ISUNIONSTACK KINFO"),
    ],
    name_bytes: 19,
    can_remove_elements: true,
};

#[rustfmt::skip]
const ILLUMOS: Dialect = Dialect {
    name: "illumos",
    facts: &[
        // Each process numbers its threads from 1.
        ("THREAD", "((int64_t)pid << 32 | tid)", "uts/common/sys/thread.h"),
        ("FORMER_THREAD", "self->known_as", "uts/common/os/exec.c"),
        ("THREAD_NAME", "(curthread->t_name ? stringof(curthread->t_name) : execname)", "uts/common/sys/thread.h"),
        ("IS_RUNNABLE", "curlwpsinfo->pr_state != SSLEEP && curlwpsinfo->pr_state != SSTOP && curlwpsinfo->pr_state != SZOMB", "lib/libdtrace/common/procfs.d.in"),
        ("WOKEN", "((int64_t)args[1]->pr_pid << 32 | args[0]->pr_lwpid)", "uts/common/dtrace/sdt_subr.c"),
        ("WOKEN_PID", "args[1]->pr_pid", "uts/common/dtrace/sdt_subr.c"),
        ("FILE", "getf(this->fd)", "lib/libdtrace/common/io.d.in"),
        ("IS_SOCKET", "((file_t *)this->file)->f_vnode->v_type == VSOCK && fds[this->fd].fi_fs == \"sockfs\"", "uts/common/sys/vnode.h; lib/libdtrace/common/io.d.in"),
        ("FAMILY", "((struct sonode *)((file_t *)this->file)->f_vnode->v_data)->so_family", "uts/common/sys/socketvar.h"),
        ("IPV6", "26", "uts/common/sys/socket.h"),
    ],
    stack_caveat: None,
    transfers: &[
        Transfer { calls: &["recv"], flags: "arg3", ..READ },
        Transfer { calls: &["send"], ..WRITE },
        Transfer { calls: &["sendfilev"], descriptor: "arg1", ..WRITE },
    ],
    asynchronous_calls: &[],
    suffixes: &[""],
    abis: &[],
    fcntl_commands: &[
        (0, "DUPFD GETFD SETFD GETFL SETFL"), (6, "SETLK SETLKW"), (9, "DUP2FD ALLOCSP FREESP"), (14, "GETLK"), (23, "GETOWN SETOWN"),
        (36, "DUP2FD_CLOEXEC DUPFD_CLOEXEC"), (40, "SHARE UNSHARE"), (45, "GETXFL"), (47, "OFD_GETLK OFD_SETLK OFD_SETLKW"), (53, "FLOCK FLOCKW"),
    ],
    name_bytes: 16,
    can_remove_elements: true,
};

/// For x86-64. Raw tracepoints stand in where Oracle's usual providers need kprobes, or take half a
/// minute to start and stop.
#[rustfmt::skip]
const LINUX: Dialect = Dialect {
    name: "linux",
    facts: &[
        ("PROCESS_NAME", "stringof(curthread->group_leader->comm)", "include/linux/sched.h"),
        ("THREAD_NAME", "execname", "libdtrace: bpf/get_bvar.c"),
        ("CPU_CLOCK", "curthread->se.sum_exec_runtime", "include/linux/sched.h"),
        // There is one of each, and this one has every key of the session.
        ("AGGREGATION_BUFFER", "12m", "libdtrace: dt_bpf.c"),

        ("FORK", "rawtp:::sched_process_fork", "include/trace/events/sched.h"),
        ("CHILD_PID", "((struct task_struct *)arg1)->tgid", "include/trace/events/sched.h"),
        ("EXEC", "rawtp:::sched_process_exec", "include/trace/events/sched.h"),
        ("FORMER_THREAD", "(int)arg1", "include/trace/events/sched.h"),
        ("THREAD_START", "", ""),
        ("THREAD_END", "$OFF_CPU", ""),
        ("THREAD_HAS_ENDED", "(curthread->__state & 0x80) != 0", "TASK_DEAD in include/linux/sched.h"),
        ("PROCESS_END", "$OFF_CPU", ""),
        ("PROCESS_HAS_ENDED", "$THREAD_HAS_ENDED && curthread->signal->live.counter == 0", "include/linux/sched/signal.h"),

        ("OFF_CPU", "rawtp:::sched_switch", "include/trace/events/sched.h"),
        ("IS_RUNNABLE", "(arg0 & 1) || curthread->__state == 0", "include/trace/events/sched.h"),
        ("ON_CPU", "$OFF_CPU", ""),
        ("ARRIVING", "((struct task_struct *)arg2)->pid", "include/trace/events/sched.h"),
        ("ARRIVING_PID", "((struct task_struct *)arg2)->tgid", "include/trace/events/sched.h"),
        ("ARRIVING_NAME", "stringof(((struct task_struct *)arg2)->comm)", "include/trace/events/sched.h"),
        ("WAKEUP", "rawtp:::sched_wakeup, rawtp:::sched_wakeup_new", "include/trace/events/sched.h"),
        ("WOKEN", "((struct task_struct *)arg0)->pid", "include/trace/events/sched.h"),
        ("WOKEN_PID", "((struct task_struct *)arg0)->tgid", "include/trace/events/sched.h"),
        ("RESUMPTION", "$RETURN", ""),
        ("RESUMES_IN_KERNEL", "0", ""),

        ("ENTRY", "rawtp:::sys_enter", "include/trace/events/syscalls.h"),
        ("RETURN", "rawtp:::sys_exit", "include/trace/events/syscalls.h"),
        ("IS_CALL", "this->number == (this->abi ? FOREIGN : NUMBER)", ""),
        ("CALL_NAME", "\"\"", ""),
        ("CALL_NUMBER", "(int)((struct pt_regs *)arg0)->orig_ax", "arch/x86/include/asm/ptrace.h"),
        ("CALL_ABI", "(curthread->thread_info.status >> 1 & 1)", "TS_COMPAT in arch/x86/include/asm/thread_info.h"),
        ("ARG0", "(this->abi ? ((struct pt_regs *)arg0)->bx : ((struct pt_regs *)arg0)->di)", "arch/x86/include/asm/syscall.h"),
        ("ARG1", "(this->abi ? ((struct pt_regs *)arg0)->cx : ((struct pt_regs *)arg0)->si)", "arch/x86/include/asm/syscall.h"),
        ("ARG2", "((struct pt_regs *)arg0)->dx", "arch/x86/include/asm/syscall.h"),
        ("ARG3", "(this->abi ? ((struct pt_regs *)arg0)->si : ((struct pt_regs *)arg0)->r10)", "arch/x86/include/asm/syscall.h"),
        ("RESULT", "(int64_t)arg1", "include/trace/events/syscalls.h"),
        ("HAS_FAILED", "(int64_t)arg1 < 0 && (int64_t)arg1 > -4096", "include/linux/err.h"),
        ("NO_TRANSFER_FLAGS", "0x2002", "MSG_PEEK and MSG_ERRQUEUE in include/linux/socket.h"),

        ("FILE", "(this->fd < curthread->files->fdt->max_fds ? curthread->files->fdt->fd[this->fd] : 0)", "include/linux/fdtable.h"),
        ("IS_SOCKET", "(((struct file *)this->file)->f_inode->i_mode & 0170000) == 0140000 && ((struct file *)this->file)->private_data != 0", "include/linux/fs.h"),
        ("FAMILY", "((struct socket *)((struct file *)this->file)->private_data)->sk->__sk_common.skc_family", "include/net/sock.h"),
        ("IPV6", "10", "include/linux/socket.h"),
    ],
    stack_caveat: Some("dtrace attaches to a target with ptrace to name its frames, which stops it for moments and restarts its calls"),
    transfers: &[
        Transfer { calls: &["preadv2", "splice"], ..READ },
        Transfer { calls: &["pwritev2", "sendfile", "sendfile64"], ..WRITE },
        Transfer { calls: &["splice"], descriptor: "$ARG2", ..WRITE },
        Transfer { calls: &["recvmmsg", "recvmmsg_time64"], flags: "$ARG3", ..MESSAGES },
        Transfer { calls: &["sendmmsg"], is_write: true, ..MESSAGES },
    ],
    asynchronous_calls: &["io_uring_enter", "io_submit", "socketcall"],
    suffixes: &["", "64", "_time64"],
    abis: &[Abi::X86_64, Abi::I386],
    fcntl_commands: &[],
    name_bytes: 15,
    // In 2.0.1, `dt_get_assoc` then gives two elements the same storage.
    can_remove_elements: false,
};

impl Dialect {
    pub const ALL: [&Self; 4] = [&MACOS, &FREEBSD, &ILLUMOS, &LINUX];

    /// Returns the dialect with this name: `macos`, `freebsd`, `illumos` or `linux`.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|dialect| dialect.name == name)
    }

    /// Returns the dialect of this system. One that has none gets that of illumos, which is close
    /// to Solaris.
    pub fn native() -> &'static Self {
        Self::named(std::env::consts::OS).unwrap_or(&ILLUMOS)
    }

    /// Returns the dialect that the plan names, or else that of this system.
    pub fn of(plan: &Plan) -> &'static Self {
        plan.dialect.as_deref().and_then(Self::named).unwrap_or(Self::native())
    }

    /// Returns the D text that `$NAME` stands for, which may refer to other facts.
    pub(super) fn fact(&self, name: &str) -> Option<&'static str> {
        self.facts.iter().chain(COMMON).find(|fact| fact.0 == name).map(|fact| fact.1)
    }

    /// Returns the calls that can move bytes on a socket, each with the suffixes that may follow
    /// their names.
    pub(super) fn transfers(&self) -> impl Iterator<Item = (&Transfer, &[&str])> {
        COMMON_TRANSFERS
            .iter()
            .map(|transfer| (transfer, self.suffixes))
            .chain(self.transfers.iter().map(|transfer| (transfer, &[""][..])))
    }
}
