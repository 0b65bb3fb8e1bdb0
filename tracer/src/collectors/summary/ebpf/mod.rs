//! What the summary asks of the kernel, and reading the groups' usage.

mod accounts;
mod waits;

use tracer_ebpf::schedule::{WaitKey, WaitTotal, usage};
use zerocopy::FromZeros;

pub use self::waits::blocked;
use super::causes::SYNC_CALLS;
use super::usage::Usage;
use crate::backend::ebpf::counters::Increment;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::probes::has_socket_hooks;
use crate::backend::ebpf::setup::Setup;
use crate::model::calls::CallTable;
use crate::model::plan::Needs;
use crate::model::table::Tables;

/// Adds what the summary needs.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    setup.time_waits();
    if needs.for_metrics {
        set_up_usage(needs, setup);
    } else if !needs.for_history {
        super::commands::ebpf::set_up(setup);
    }
    if needs.for_history || !needs.for_metrics {
        set_up_accounts(setup);
    }
}

fn set_up_usage(needs: &Needs, setup: &mut Setup) {
    setup.count("GROUP_USAGE", 0, decode_usage);
    let counts_events =
        needs.has("wakeup") && needs.options.wakeup.threshold_ns.is_some() && !needs.for_history;
    let hooks_calls = counts_events || !CallTable::wanted(needs).is_empty();
    // The results of calls also show what is spliced out of a socket, but a hook on calls slows them all.
    if hooks_calls || !has_socket_hooks() {
        setup.switch_on("BYTES_OF_CALLS");
        setup.watch_transfers();
    } else {
        setup.switch_on("BYTES_OF_SOCKETS");
        setup.hooks.extend(Hook::ON_SOCKETS);
        setup.hooks.insert(Hook::Own("tcp_rcv_space_adjust"));
    }
}

fn set_up_accounts(setup: &mut Setup) {
    setup.switch_on("THREAD_ACCOUNTS");
    setup.find_member("USER_TIME", "task_struct.utime");
    setup.find_member("KERNEL_TIME", "task_struct.stime");
    setup.map_sizes.extend([("ACCOUNTS", 1 << 17), ("WAITS", 1 << 19)]);
    setup.hooks.insert(Hook::SchedWaking);
    setup.programs.insert(Program::Scan("publish_accounts"));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("open_accounts")));
    setup.readers.insert("summary", accounts::open);
}

fn decode_usage(&Increment { number, detail, amount, .. }: &Increment, tables: &mut Tables) {
    let usage = match (detail & usage::KIND_MASK) as u8 {
        usage::ON_CPU => Usage::OnCpu,
        usage::RUNNABLE => Usage::Runnable,
        usage::THROTTLED => Usage::Throttled,
        usage::VOLUNTARY => Usage::VoluntarySwitches,
        usage::INVOLUNTARY => Usage::InvoluntarySwitches,
        usage::BYTES_READ => Usage::BytesRead,
        usage::BYTES_WRITTEN => Usage::BytesWritten,
        _ => {
            let wait = WaitKey {
                call: number,
                is_compat: (detail & usage::IS_COMPAT != 0).into(),
                is_io: (detail & usage::IS_IO != 0).into(),
                object: (detail >> usage::OBJECT_SHIFT) as u8,
                ..WaitKey::new_zeroed()
            };
            let wait = blocked(&wait, WaitTotal::default());
            let is_sync = SYNC_CALLS.contains(&wait.on());
            if wait.is_io || is_sync {
                let is_write = is_sync || wait.on().contains("write");
                tables.add(Usage::DiskWait { is_write }, [amount]);
            }
            Usage::Blocked(wait.on().into())
        }
    };
    tables.add(usage, [amount]);
}
