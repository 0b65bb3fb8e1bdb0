//! Attaching a program to an instruction in a file. aya cannot raise a USDT probe's semaphore.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use aya::util::KernelVersion;
use aya_obj::generated::bpf_attach_type;
use perf_event_open_sys::bindings::perf_event_attr;

use super::sys;

const EVENT_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";

/// Closing it, however that happens, takes the breakpoint out and lowers the semaphore.
pub type Uprobe = OwnedFd;

pub struct Place<'a> {
    pub file: &'a File,
    pub offset: u64,
    pub semaphore: u64,
    /// `None` for every process that runs the file.
    pub pid: Option<u32>,
}

fn path_of(file: &File) -> io::Result<CString> {
    Ok(CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?)
}

/// Returns the attach type that a program must be loaded with for [`attach_together`], or `None`
/// before Linux 6.10. From 6.6 to 6.9 that link misses all of a process's threads but one.
pub fn together() -> Option<bpf_attach_type> {
    KernelVersion::current()
        .is_ok_and(|version| version >= KernelVersion::new(6, 10, 0))
        .then_some(bpf_attach_type::BPF_TRACE_UPROBE_MULTI)
}

/// Attaches `program` to many places in a file with one link, so that removing them all takes as
/// long as removing one. Each of `probes` is an offset, a semaphore and a cookie.
pub fn attach_together(
    program: BorrowedFd<'_>,
    file: &File,
    pid: u32,
    probes: &[[u64; 3]],
) -> io::Result<Uprobe> {
    let path = path_of(file)?;
    let columns =
        [0, 1, 2].map(|column| probes.iter().map(|probe| probe[column]).collect::<Vec<_>>());
    let [offsets, ref_ctr_offsets, cookies] =
        columns.each_ref().map(|column| column.as_ptr() as u64);
    // SAFETY: the path and the columns outlive the call, each column has `cnt` words, and zeros are
    // valid for every member of the request.
    unsafe {
        sys::link(program, bpf_attach_type::BPF_TRACE_UPROBE_MULTI, |request| {
            // Member by member: a whole struct would bring its padding, which must stay zeros.
            let all = &mut request.__bindgen_anon_3.uprobe_multi;
            all.path = path.as_ptr() as u64;
            all.cnt = probes.len() as u32;
            all.pid = pid;
            all.offsets = offsets;
            all.ref_ctr_offsets = ref_ctr_offsets;
            all.cookies = cookies;
        })
    }
}

/// Attaches `program` to one place through a perf event. The program can read `cookie`.
pub fn attach(program: BorrowedFd<'_>, place: &Place<'_>, cookie: u64) -> io::Result<Uprobe> {
    let path = path_of(place.file)?;
    let kind = fs::read_to_string(EVENT_TYPE).map_err(|_| {
        io::Error::other(
            "the kernel has no uprobes; boot one built with \
            CONFIG_UPROBE_EVENTS=y",
        )
    })?;
    // Never `inherit`: that can make the target's `fork` fail.
    let mut event = perf_event_attr {
        type_: kind.trim().parse().map_err(io::Error::other)?,
        config: place.semaphore << 32,
        ..Default::default()
    };
    event.uprobe_path = path.as_ptr() as u64;
    event.probe_offset = place.offset;
    let (pid, cpu) = place.pid.map_or((-1, 0), |pid| (pid as i32, -1));
    // SAFETY: the path outlives the call.
    let event = unsafe { sys::open_event(event, pid, cpu) }?;

    // SAFETY: the request has no addresses.
    unsafe {
        sys::link(program, bpf_attach_type::BPF_PERF_EVENT, |request| {
            request.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
            request.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
        })
    }
}
