//! Attaching a program to an instruction in a file. aya cannot raise a USDT probe's semaphore.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

const EVENT_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";

/// Closing it, however that happens, takes the breakpoint out and lowers the semaphore.
pub struct Uprobe {
    _link: OwnedFd,
}

pub struct Place<'a> {
    pub file: &'a File,
    pub offset: u64,
    pub semaphore: u64,
    /// `None` for every process that runs the file.
    pub pid: Option<u32>,
}

fn owned(result: i64) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: a result that is no error is a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(result as i32) })
}

pub fn attach(program: BorrowedFd<'_>, place: &Place<'_>, cookie: u64) -> io::Result<Uprobe> {
    let path = CString::new(format!("/proc/self/fd/{}", place.file.as_raw_fd()))?;
    let kind = fs::read_to_string(EVENT_TYPE)
        .map_err(|_| io::Error::other("the kernel has no uprobes"))?;
    // Never `inherit`: that can make the target's `fork` fail.
    let mut event = perf_event_attr {
        type_: kind.trim().parse().map_err(io::Error::other)?,
        size: size_of::<perf_event_attr>() as u32,
        config: place.semaphore << 32,
        ..Default::default()
    };
    event.uprobe_path = path.as_ptr() as u64;
    event.probe_offset = place.offset;
    let (pid, cpu) = place.pid.map_or((-1, 0), |pid| (pid as i32, -1));
    // SAFETY: the attributes and their path outlive the call.
    let event = unsafe {
        perf_event_open_sys::perf_event_open(&mut event, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC.into())
    };
    let event = owned(event.into())?;

    // SAFETY: zeros are a valid request, and only integers are written into its unions.
    let link = unsafe {
        let mut request: bpf_attr = std::mem::zeroed();
        request.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        request.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
        request.link_create.attach_type = bpf_attach_type::BPF_PERF_EVENT as u32;
        request.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
        libc::syscall(
            libc::SYS_bpf,
            bpf_cmd::BPF_LINK_CREATE as u32,
            &raw const request,
            size_of::<bpf_attr>(),
        )
    };
    Ok(Uprobe { _link: owned(link)? })
}
