//! The members of kernel structures that the programs read.
//!
//! Rust has no CO-RE, so the loader looks each one up in the kernel's BTF and passes its offset.

macro_rules! fields {
    ($($name:ident = $($path:literal)|+,)*) => {
        #[derive(Clone, Copy)]
        pub enum Field { $($name),* }

        impl Field {
            /// For each field, its spellings across versions and architectures; the first found
            /// is used. A bare structure name stands for its size.
            pub const PATHS: &[&[&str]] = &[$(&[$($path),+]),*];
            pub const COUNT: usize = Self::PATHS.len();
        }
    };
}

fields! {
    TaskTid = "task_struct.pid",
    TaskTgid = "task_struct.tgid",
    TaskFlags = "task_struct.flags",
    TaskState = "task_struct.__state",
    TaskAbiFlags = "task_struct.thread_info.status" | "task_struct.thread_info.flags",
    TaskName = "task_struct.comm",
    TaskCpuTime = "task_struct.se.sum_exec_runtime",
    TaskLeader = "task_struct.group_leader",
    TaskParent = "task_struct.real_parent",
    TaskPid = "task_struct.thread_pid",
    TaskSignal = "task_struct.signal",
    TaskThreadNode = "task_struct.thread_node",
    TaskMemory = "task_struct.mm",
    TaskFiles = "task_struct.files",
    TaskCgroups = "task_struct.cgroups",
    SignalThreads = "signal_struct.thread_head",
    PidLevel = "pid.level",
    PidNumbers = "pid.numbers",
    UpidSize = "upid",
    UpidNumber = "upid.nr",
    UpidNamespace = "upid.ns",
    PidNamespaceInode = "pid_namespace.ns.inum",
    MemoryExecutable = "mm_struct.exe_file",
    ExecFileName = "linux_binprm.filename",
    FilesTable = "files_struct.fdt",
    TableCapacity = "fdtable.max_fds",
    TableFiles = "fdtable.fd",
    FileDentry = "file.f_path.dentry",
    FileInode = "file.f_inode",
    FilePrivate = "file.private_data",
    DentryName = "dentry.d_name.name",
    InodeMode = "inode.i_mode",
    SocketSock = "socket.sk",
    SockFamily = "sock_common.skc_family",
    CgroupsUnified = "css_set.dfl_cgrp",
    CgroupLevel = "cgroup.level",
    CgroupAncestors = "cgroup.ancestors",
    CgroupNode = "cgroup.kn",
    NodeId = "kernfs_node.id",
    NodeName = "kernfs_node.name",
    RegistersCallNumber = "pt_regs.orig_ax" | "pt_regs.syscallno",
}
