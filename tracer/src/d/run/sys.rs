//! The system calls for programs that are made at run time, which aya has no way to load.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use aya_obj::generated::bpf_attach_type::{
    BPF_TRACE_FENTRY, BPF_TRACE_FEXIT, BPF_TRACE_KPROBE_MULTI,
};
use aya_obj::generated::bpf_prog_type::{
    BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_PERF_EVENT, BPF_PROG_TYPE_RAW_TRACEPOINT,
    BPF_PROG_TYPE_TRACING,
};
use aya_obj::generated::{
    BPF_F_KPROBE_MULTI_RETURN, BPF_F_SLEEPABLE, bpf_attr, bpf_cmd, bpf_link_info,
};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE, perf_event_attr};
use perf_event_open_sys::ioctls;
use zerocopy::IntoBytes;

use crate::backend::ebpf::sys::{bpf, bpf_open, checked, link, open_event};
use crate::backend::ebpf::uprobe;
use crate::d::emit::link::Linked;
use crate::d::providers::Hook;
use crate::model::name::before_nul;

const LOG_BYTES: usize = 64 << 20;
const LOG_LINES: usize = 8;

/// The verifier wants a type for each function, and `long f(void)` does for all: as a static one it
/// is not checked, and the global ones are that.
const STATIC_FUNCTION: u32 = 3;
const GLOBAL_FUNCTION: u32 = 4;
#[rustfmt::skip]
const TYPES: [u32; 20] = [
    // The header: its magic, version and length; and where the types and the names are.
    0x0001_eb9f, 24, 0, 52, 52, 4,
    1, 1 << 24, 8, 64,
    0, 13 << 24, 1,
    1, 12 << 24, 2,
    1, 12 << 24 | 1, 2,
    u32::from_le_bytes(*b"\0f\0\0"),
];

fn load_types() -> io::Result<OwnedFd> {
    let bytes = TYPES.as_bytes();
    // SAFETY: the bytes outlive the call, and have this length.
    unsafe {
        bpf_open(bpf_cmd::BPF_BTF_LOAD, |request| {
            request.__bindgen_anon_7.btf = bytes.as_ptr() as u64;
            request.__bindgen_anon_7.btf_size = bytes.len() as u32;
        })
    }
}

/// Loads a linked program, with the program type that `hook` needs. If the verifier refuses it, the
/// error has the end of the verifier's log.
pub fn load(hook: Hook, Linked { instructions, functions }: &Linked) -> io::Result<OwnedFd> {
    let (kind, flags, attachment) = match hook {
        Hook::Timer { .. } => (BPF_PROG_TYPE_PERF_EVENT, 0, None),
        Hook::Uprobes { .. } => (BPF_PROG_TYPE_KPROBE, 0, uprobe::together()),
        Hook::KernelFunction { is_return, .. } => (
            BPF_PROG_TYPE_TRACING,
            0,
            Some(if is_return { BPF_TRACE_FEXIT } else { BPF_TRACE_FENTRY }),
        ),
        Hook::KernelFunctions { .. } => (BPF_PROG_TYPE_KPROBE, 0, Some(BPF_TRACE_KPROBE_MULTI)),
        Hook::Runtime(_) => (BPF_PROG_TYPE_KPROBE, BPF_F_SLEEPABLE, None),
        _ => (BPF_PROG_TYPE_RAW_TRACEPOINT, 0, None),
    };
    let typed = |&(start, is_global): &(u32, bool)| {
        [start, if is_global { GLOBAL_FUNCTION } else { STATIC_FUNCTION }]
    };
    let types = load_types()?;
    let functions = functions.iter().map(typed).collect::<Vec<_>>();
    let attempt = |log: &mut [u8]| {
        let fill = |request: &mut bpf_attr| {
            // SAFETY: the request is zeros, which are valid for every member.
            let request = unsafe { &mut request.__bindgen_anon_3 };
            (request.prog_type, request.prog_flags, request.license) =
                (kind as u32, flags, c"Dual MIT/GPL".as_ptr() as u64);
            request.insns = instructions.as_ptr() as u64;
            request.insn_cnt = instructions.len() as u32;
            request.prog_btf_fd = types.as_raw_fd().cast_unsigned();
            request.func_info_rec_size = 8;
            request.func_info = functions.as_ptr() as u64;
            request.func_info_cnt = functions.len() as u32;
            request.expected_attach_type = attachment.map_or(0, |attach_type| attach_type as u32);
            if let Hook::KernelFunction { id, .. } = hook {
                request.attach_btf_id = id;
            }
            if !log.is_empty() {
                request.log_buf = log.as_mut_ptr() as u64;
                request.log_size = log.len() as u32;
                request.log_level = 1;
            }
        };
        // SAFETY: the instructions, the functions, the licence and the log outlive the call, and
        // have these lengths.
        unsafe { bpf_open(bpf_cmd::BPF_PROG_LOAD, fill) }
    };
    attempt(&mut []).or_else(|error| {
        let mut log = vec![0; LOG_BYTES];
        attempt(&mut log).map_err(|_| {
            let log = String::from_utf8_lossy(before_nul(&log));
            let last: Vec<_> = log.lines().rev().take(LOG_LINES).collect();
            let lines = last.into_iter().rev();
            io::Error::new(
                error.kind(),
                lines.fold(error.to_string(), |all, line| all + "\n" + line),
            )
        })
    })
}

/// Runs a program once on this thread, through `BPF_PROG_TEST_RUN`.
pub fn run_once(program: BorrowedFd<'_>) -> io::Result<()> {
    let descriptor = program.as_raw_fd().cast_unsigned();
    // SAFETY: the request has no addresses.
    unsafe { bpf(bpf_cmd::BPF_PROG_TEST_RUN, |run| run.test.prog_fd = descriptor) }.0.map(drop)
}

/// Attaches a program to a raw tracepoint, or without a name to the function that it was loaded for,
/// until the returned descriptor is closed.
pub fn attach_in_kernel(program: BorrowedFd<'_>, name: Option<&str>) -> io::Result<OwnedFd> {
    let name = name.map(CString::new).transpose()?;
    // SAFETY: the name outlives the call.
    unsafe {
        bpf_open(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |request| {
            request.raw_tracepoint.name = name.as_ref().map_or(0, |name| name.as_ptr() as u64);
            request.raw_tracepoint.prog_fd = program.as_raw_fd().cast_unsigned();
        })
    }
}

/// Attaches a program to the entries or the returns of many of the kernel's functions, until the
/// returned descriptor is closed. Each of `functions` is an address and a cookie.
pub fn attach_to_functions(
    program: BorrowedFd<'_>,
    functions: impl Iterator<Item = (u64, u64)>,
    is_return: bool,
) -> io::Result<OwnedFd> {
    let (addresses, cookies): (Vec<u64>, Vec<u64>) = functions.unzip();
    // SAFETY: the two columns outlive the call, each has `cnt` words, and zeros are valid for every
    // member of the request.
    unsafe {
        link(program, BPF_TRACE_KPROBE_MULTI, |request| {
            let all = &mut request.__bindgen_anon_3.kprobe_multi;
            all.flags = if is_return { BPF_F_KPROBE_MULTI_RETURN } else { 0 };
            all.cnt = addresses.len() as u32;
            all.addrs = addresses.as_ptr() as u64;
            all.cookies = cookies.as_ptr() as u64;
        })
    }
}

/// Returns how many firings of a link from [`attach_to_functions`] never reached its program.
pub fn missed_by(link: BorrowedFd<'_>) -> io::Result<u64> {
    // SAFETY: zeros are valid for every member, the answer outlives the call and has the length that
    // is given, and the link is of the kind whose member is read.
    unsafe {
        let mut answer: bpf_link_info = std::mem::zeroed();
        let address = &raw mut answer as u64;
        let (result, _) = bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, |request| {
            request.info.bpf_fd = link.as_raw_fd().cast_unsigned();
            (request.info.info, request.info.info_len) =
                (address, size_of::<bpf_link_info>() as u32);
        });
        result.map(|_| answer.__bindgen_anon_1.kprobe_multi.missed)
    }
}

/// Runs a program on `cpu` every `period_ns`, until the returned descriptor is closed.
pub fn attach_to_timer(program: BorrowedFd<'_>, cpu: u32, period_ns: u64) -> io::Result<OwnedFd> {
    let mut event = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        config: PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    event.sample_period = period_ns;
    event.set_disabled(1);
    // SAFETY: the event has no addresses, and the requests after it take only integers.
    unsafe {
        let timer = open_event(event, -1, cpu.cast_signed())?;
        checked(ioctls::SET_BPF(timer.as_raw_fd(), program.as_raw_fd().cast_unsigned()))?;
        checked(ioctls::ENABLE(timer.as_raw_fd(), 0)).map(|_| timer)
    }
}
