//! What this machine allows, and how to fix what it does not.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use aya::util::KernelVersion;
use procfs::{Current, LoadAverage};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

use super::btf::{self, KERNEL_BTF};
use crate::backend::Check;
use crate::system::proc;

pub const NEWER_KERNEL: &str = "tracer needs Linux 6.1 or later";

/// The kernel's `PROC_PID_INIT_INO`.
pub const INITIAL_PID_NAMESPACE: u32 = 0xefff_fffc;

/// Returns the inode number of tracer's pid namespace.
pub fn pid_namespace() -> Result<u32> {
    Ok(fs::metadata("/proc/self/ns/pid").context("cannot read /proc/self; mount /proc")?.ino()
        as u32)
}

/// Tells whether this process has `CAP_SYS_ADMIN`, or both `CAP_BPF` and `CAP_PERFMON`.
pub fn is_privileged() -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| {
        sets.effective.contains(CapabilitySet::SYS_ADMIN)
            || sets.effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    })
}

/// Lists the capabilities that stacks and runtimes need beyond the usual two, and that this process
/// lacks.
pub fn lacking_for_stacks() -> Vec<&'static str> {
    let held =
        rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let reading = CapabilitySet::DAC_READ_SEARCH | CapabilitySet::DAC_OVERRIDE;
    let wanted = [
        ("CAP_SYS_ADMIN", CapabilitySet::SYS_ADMIN),
        ("CAP_SYS_PTRACE", CapabilitySet::SYS_PTRACE),
        ("CAP_DAC_READ_SEARCH", reading),
    ];
    wanted.into_iter().filter(|(_, any)| !held.intersects(*any)).map(|(name, _)| name).collect()
}

/// Raises the soft limit on open files to the hard limit. Tracer holds a descriptor for each CPU,
/// each uprobe, and each file that a target maps.
pub fn raise_open_files_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Returns how many threads the machine has now.
pub fn existing_threads() -> Option<u32> {
    LoadAverage::current().ok().map(|load| load.max)
}

/// Returns where the cgroup2 hierarchy is mounted, if it is.
pub fn cgroup_root() -> Option<PathBuf> {
    proc::mount_point("cgroup2")
}

pub const NO_CGROUP2: &str = "mount it with `mount -t cgroup2 none /sys/fs/cgroup`";

/// Checks the kernel, privileges, BTF, lockdown, locked memory and cgroup2, for `tracer doctor`.
pub fn checks() -> Vec<Check> {
    let check = |name, essential, finding: Result<String, (&str, &str)>| match finding {
        Ok(found) => Check { name, found, hint: None, essential },
        Err((found, hint)) => {
            Check { name, found: found.into(), hint: Some(hint.into()), essential }
        }
    };
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let machine = system.machine().to_string_lossy();
    let cgroups = cgroup_root().map(|path| format!("mounted at {}", path.display()));
    vec![
        check("kernel", true, is_recent().map(|()| format!("Linux {release} on {machine}"))),
        check("privileges", true, privileges()),
        check("btf", true, btf()),
        check("lockdown", true, lockdown()),
        check("memlock", false, Ok(locked_memory())),
        check(
            "cgroup2",
            false,
            cgroups.ok_or(("not mounted, so --cgroup cannot work", NO_CGROUP2)),
        ),
    ]
}

type Finding = Result<String, (&'static str, &'static str)>;

/// An enterprise kernel can have an old number, and all that tracer needs.
fn is_recent() -> Result<(), (&'static str, &'static str)> {
    let is_old =
        KernelVersion::current().is_ok_and(|version| version < KernelVersion::new(6, 1, 0));
    match is_old && btf::kernel().is_some_and(|types| !types.has_function("bpf_loop")) {
        true => Err(("this kernel has no bpf_loop", NEWER_KERNEL)),
        false => Ok(()),
    }
}

fn privileges() -> Finding {
    if proc::is_in_user_namespace() {
        Err((
            "tracer is in a user namespace, from which the kernel allows no tracing",
            "run it as the host's root, or in a privileged container that is not rootless",
        ))
    } else if is_privileged() {
        Ok("enough to load eBPF programs".into())
    } else if rustix::process::geteuid().is_root() {
        Err((
            "this root user lacks CAP_BPF and CAP_PERFMON",
            "grant both; for a container, with `--cap-add BPF --cap-add PERFMON`",
        ))
    } else {
        Err((
            "tracing takes root privileges",
            "run tracer with sudo, or give it CAP_BPF and CAP_PERFMON",
        ))
    }
}

fn btf() -> Finding {
    if Path::new(KERNEL_BTF).metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(KERNEL_BTF.into());
    }
    Err((
        "the kernel's type information (BTF) is not at /sys/kernel/btf/vmlinux",
        "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y",
    ))
}

fn lockdown() -> Finding {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if modes.contains("[confidentiality]") {
        return Err((
            "kernel lockdown is in confidentiality mode, which forbids tracing",
            "boot with lockdown=integrity",
        ));
    }
    Ok("does not forbid tracing".into())
}

fn locked_memory() -> String {
    let limit = getrlimit(Resource::Memlock).current;
    let limit = limit.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes / 1024));
    format!("{limit}, which eBPF maps do not count against from Linux 5.11 on")
}

/// Adds a hint at the likely fix to a refusal by the kernel.
pub fn explain(error: Error) -> Error {
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    let hint = match cause {
        Some(libc::EPERM) => "a seccomp profile or a security module forbids eBPF; allow bpf(2)",
        Some(libc::ENOMEM) => "raise the memory limit of tracer's cgroup",
        Some(libc::EMFILE) => "raise the limit on open files with `ulimit -n`",
        _ => return error,
    };
    anyhow!("{error:#}; {hint}")
}
