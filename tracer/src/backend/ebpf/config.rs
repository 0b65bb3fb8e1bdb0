//! The settings of the kernel programs that depend on this machine, and not on the plan.

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result, bail};

use tracer_ebpf::field::{Field, Purpose};

use super::btf::Btf;
use super::host::{self, NEWER_KERNEL};
use super::setup::Setup;
use crate::arch::calls::ARCHITECTURE;

/// Fills in where this kernel keeps things, and who tracer is.
pub fn describe_machine(setup: &mut Setup, kernel_btf: &[u8]) -> Result<()> {
    let btf = Btf::parse(kernel_btf).context("the kernel's BTF is in a form unknown to tracer")?;
    for (name, path) in setup.members.clone() {
        let found = btf.offset(path);
        let found = found.with_context(|| format!("this kernel has no {path}; {NEWER_KERNEL}"))?;
        setup.set(name, u16::try_from(found)?);
    }
    for (index, (purpose, paths)) in Field::PATHS.iter().enumerate() {
        let find = |path: &&str| {
            if path.is_empty() { Some(Field::ABSENT.into()) } else { btf.offset(path) }
        };
        let path = paths[0];
        setup.config.offsets[index] = match (paths.iter().find_map(find), purpose) {
            (Some(found), _) => found.try_into()?,
            (None, Purpose::Any) => bail!("this kernel has no {path}; {NEWER_KERNEL}"),
            (None, Purpose::Stacks) if setup.takes_stacks() => {
                bail!(
                    "this kernel has no {path}, which stacks need; choose a collector that takes none, such as -c summary"
                )
            }
            (None, Purpose::Migrations)
                if setup.program_names().any(|name| name == "sched_migrate_task") =>
            {
                bail!("this kernel has no {path}, which wakeup needs; choose another collector")
            }
            (None, _) => Field::ABSENT,
        };
    }
    let config = &mut setup.config;
    let arguments = ARCHITECTURE.arguments.as_flattened();
    for (offset, (member, within)) in
        config.argument_offsets.as_flattened_mut().iter_mut().zip(arguments)
    {
        let found = btf.offset(&format!("pt_regs.{member}"));
        *offset = (found.context("tracer runs on x86-64 and arm64 only")? + within).try_into()?;
    }
    config.io_wait_mask =
        1 << (btf.bit_offset(Field::PATHS[Field::TaskIoWait as usize].1[0]).unwrap_or(0) % 8);
    super::call_kinds::describe_calls(config);
    config.compat_flag = ARCHITECTURE.compat_flag;
    config.page_shift = rustix::param::page_size().ilog2();

    config.pid_namespace = host::pid_namespace()?;
    config.sees_all_tasks = (config.pid_namespace == host::INITIAL_PID_NAMESPACE).into();
    config.tracer_pid = std::process::id();
    config.hash_seed = [0, 1].map(|lane| RandomState::new().hash_one(lane));
    Ok(())
}
