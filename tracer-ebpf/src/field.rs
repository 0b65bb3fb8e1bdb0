//! The members of kernel structures that the programs read.
//!
//! Rust has no CO-RE, so the loader looks each one up in the kernel's BTF and passes its offset.

/// What reads a field. A session that does without that does not need the kernel to have the field.
#[derive(Clone, Copy)]
pub enum Purpose {
    Any,
    Stacks,
    Migrations,
}

macro_rules! fields {
    ($($purpose:ident { $($name:ident = $($path:literal)|+,)* })*) => {
        #[derive(Clone, Copy)]
        pub enum Field { $($($name,)*)* }

        impl Field {
            /// For each field, its spellings across versions and architectures; the first found
            /// is used. A bare structure name stands for its size, and "" for [`Self::ABSENT`].
            pub const PATHS: &[(Purpose, &[&str])] = &[$($((Purpose::$purpose, &[$($path),+]),)*)*];
            pub const COUNT: usize = Self::PATHS.len();
            /// The offset of a field that this kernel does not have, and need not.
            pub const ABSENT: u16 = u16::MAX;
        }
    };
}

fields! {
    Any {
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
        TaskStartTime = "task_struct.start_time",
        TaskExecs = "task_struct.self_exec_id",
        TaskVoluntarySwitches = "task_struct.nvcsw",
        TaskSeccompMode = "task_struct.seccomp.mode" | "",
        TaskIoWait = "task_struct.in_iowait",
        TaskStack = "task_struct.stack",
        TaskQueue = "task_struct.se.cfs_rq" | "",
        QueueThrottledTime = "cfs_rq.throttled_clock_pelt_time" | "",
        TaskOnCpu = "task_struct.on_cpu",
        TaskBytesRead = "task_struct.ioac.read_bytes" | "",
        TaskBytesWritten = "task_struct.ioac.write_bytes" | "",
        SignalOomMemory = "signal_struct.oom_mm",
        SignalThreads = "signal_struct.thread_head",
        SignalLiveThreads = "signal_struct.live",
        SignalFlags = "signal_struct.flags",
        PidLevel = "pid.level",
        PidNumbers = "pid.numbers",
        UpidSize = "upid",
        UpidNumber = "upid.nr",
        UpidNamespace = "upid.ns",
        PidNamespaceInode = "pid_namespace.ns.inum",
        MemoryExecutable = "mm_struct.exe_file",
        MemoryAtomicCounts = "mm_struct.rss_stat.count" | "",
        MemoryCounts = "mm_struct.rss_stat",
        CounterSize = "percpu_counter",
        CounterValue = "percpu_counter.count",
        ExecFileName = "linux_binprm.filename",
        FilesTable = "files_struct.fdt",
        TableCapacity = "fdtable.max_fds",
        TableFiles = "fdtable.fd",
        FilePath = "file.f_path",
        PathDentry = "path.dentry",
        FileInode = "file.f_inode",
        FilePrivate = "file.private_data",
        DentryName = "dentry.d_name.name",
        InodeMode = "inode.i_mode",
        InodeNumber = "inode.i_ino",
        SocketInode = "socket_alloc.vfs_inode",
        SocketSock = "socket.sk",
        SocketFile = "socket.file",
        SockAllocation = "sock.sk_allocation",
        SockSocket = "sock.sk_socket",
        SockFamily = "sock_common.skc_family",
        SockPeer = "sock_common.skc_daddr",
        SockPeer6 = "sock_common.skc_v6_daddr" | "",
        SockPeerPort = "sock_common.skc_dport",
        SockOwnPort = "sock_common.skc_num",
        SockBacklog = "sock.sk_max_ack_backlog",
        CgroupsUnified = "css_set.dfl_cgrp",
        CgroupLevel = "cgroup.level",
        CgroupAncestors = "cgroup.ancestors" | "",
        CgroupParent = "cgroup.self.parent",
        CgroupNode = "cgroup.kn",
        NodeId = "kernfs_node.id",
        NodeName = "kernfs_node.name",
        RegistersCallNumber = "pt_regs.orig_ax" | "pt_regs.syscallno",
        RegistersPc = "pt_regs.ip" | "pt_regs.pc",
        RegistersSp = "pt_regs.sp",
        RegistersFp = "pt_regs.bp" | "",
        RegistersBx = "pt_regs.bx" | "",
        RegistersNumbered = "pt_regs.regs" | "",
    }
    Stacks {
        TaskStartBootTime = "task_struct.start_boottime",
        TaskThreadPointer = "task_struct.thread.fsbase" | "task_struct.thread.uw.tp_value",
        MemoryAreas = "mm_struct.mm_mt.ma_root",
        MemoryExecutablePages = "mm_struct.exec_vm",
        MemoryCodeStart = "mm_struct.start_code",
        MemoryCodeEnd = "mm_struct.end_code",
        MemoryVdso = "mm_struct.context.vdso",
        // Counters that move whenever a mapping goes away.
        MemoryGeneration = "mm_struct.mm_lock_seq" | "mm_struct.context.tlb_gen" | "",
        AreaStart = "vm_area_struct.vm_start",
        AreaEnd = "vm_area_struct.vm_end",
        AreaMemory = "vm_area_struct.vm_mm",
        AreaFlags = "vm_area_struct.vm_flags",
        AreaFile = "vm_area_struct.vm_file",
        AreaPageOffset = "vm_area_struct.vm_pgoff",
        BackingFilePath = "backing_file.user_path" | "",
        PathMount = "path.mnt",
        MountVisible = "mount.mnt",
        MountParent = "mount.mnt_parent",
        MountPoint = "mount.mnt_mountpoint",
        MountNamespace = "mount.mnt_ns",
        MountRoot = "vfsmount.mnt_root",
        DentryParent = "dentry.d_parent",
        InodeSize = "inode.i_size",
        InodeModifiedSeconds = "inode.i_mtime_sec" | "inode.__i_mtime.tv_sec" | "inode.i_mtime.tv_sec",
        InodeModifiedNanoseconds =
            "inode.i_mtime_nsec" | "inode.__i_mtime.tv_nsec" | "inode.i_mtime.tv_nsec",
        InodeChangedSeconds = "inode.i_ctime_sec" | "inode.__i_ctime.tv_sec" | "inode.i_ctime.tv_sec",
        InodeChangedNanoseconds =
            "inode.i_ctime_nsec" | "inode.__i_ctime.tv_nsec" | "inode.i_ctime.tv_nsec",
        InodeFileSystem = "inode.i_sb",
        FileSystemDevice = "super_block.s_dev",
    }
    Migrations {
        TaskCpu = "task_struct.thread_info.cpu" | "task_struct.cpu",
    }
}
