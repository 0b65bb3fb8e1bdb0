//! The metrics of the daemon itself.

use crate::collectors::cpu;
use crate::daemon::collection::Collection;
use crate::model::metric::OTHER;
use crate::output::metrics::Family;
use crate::system::units;

fn single(name: &'static str, help: &'static str, value: f64) -> Family {
    Family { name, help, samples: vec![(Vec::new(), value)] }
}

/// Returns them as they are now. `config_is_current` is false if the last reload was refused.
pub fn families(collection: &Collection, config_is_current: bool) -> Vec<Family> {
    let lost = collection.accumulator.totals().lost.iter();
    let mut families = vec![
        Family {
            name: "tracer_lost_events_total",
            help: "Events that the other metrics or the incidents lack.",
            samples: lost
                .map(|(reason, events)| (vec![("reason", reason.clone())], *events as f64))
                .collect(),
        },
        single(
            "tracer_config_last_reload_successful",
            "0 while the last reload is refused, or a part of it waits for a restart.",
            config_is_current.into(),
        ),
        Family {
            name: "tracer_build_info",
            help: "The version of tracer.",
            samples: vec![(vec![("version", env!("CARGO_PKG_VERSION").into())], 1.0)],
        },
    ];
    if collection.config.takes_slices() {
        families.extend(of_budget(collection));
        families.push(group_info(collection));
        #[cfg(target_os = "linux")]
        families.extend(of_process().into_iter().flatten());
    }
    families
}

fn of_budget(
    Collection { accumulator, budget, config, cannot_sample, .. }: &Collection,
) -> [Family; 3] {
    let active = config.collectors().map(|collector| {
        let is_refused = *cannot_sample && collector.name == cpu::COLLECTOR.name;
        let is_active = !is_refused && budget.shed().all(|(_, name)| name != collector.name);
        (vec![("collector", collector.name.into())], is_active.into())
    });
    let can_be_shed =
        Vec::from_iter(config.collectors().filter(|collector| !collector.work.is_empty()));
    let groups = accumulator.totals().groups.keys().filter(|_| config.max_overhead.is_some());
    let by_group = groups.flat_map(|group| {
        let own = can_be_shed
            .iter()
            .filter(|collector| config.collecting(group).collectors.contains(&collector.name));
        own.map(move |collector| {
            let labels = vec![("group", group.clone()), ("collector", collector.name.into())];
            (labels, budget.is_off(Some(group), collector.name).into())
        })
    });
    [
        single(
            "tracer_probe_cpu_seconds_total",
            "The time that the probes have taken from all tasks, with their traps.",
            budget.total_ns as f64 / 1e9,
        ),
        Family {
            name: "tracer_collector_active",
            help: "1 while the collector runs for every group that asks for it.",
            samples: active.collect(),
        },
        Family {
            name: "tracer_collector_shed",
            help: "1 while the budget keeps the collector off in the group.",
            samples: by_group.collect(),
        },
    ]
}

fn group_info(collection: &Collection) -> Family {
    let names = collection.accumulator.totals().groups.keys().filter(|name| *name != OTHER);
    let sample = |name: &String| {
        let parts =
            if collection.config.groups.is_empty() { units::parts_of(name) } else { [""; 4] };
        let labels = ["unit", "namespace", "pod", "container"].into_iter().zip(parts);
        let labels = [("group", &**name)].into_iter().chain(labels);
        (labels.map(|(label, text)| (label, text.into())).collect(), 1.0)
    };
    Family {
        name: "tracer_group_info",
        help: "The systemd unit or the container that the group is.",
        samples: names.map(sample).collect(),
    }
}

#[cfg(target_os = "linux")]
fn of_process() -> procfs::ProcResult<Vec<Family>> {
    use rustix::process::{Resource, getrlimit};
    use rustix::time::ClockId;

    use crate::backend::ebpf::clock;

    let process = procfs::process::Process::myself()?;
    let stat = process.stat()?;
    let seconds = |clock| clock::read(clock) as f64 / 1e9;
    // /proc/stat has the time of the boot too, but a unit can hide that file.
    let booted = seconds(ClockId::Realtime) - seconds(ClockId::Boottime);
    let started = booted + stat.starttime as f64 / procfs::ticks_per_second() as f64;
    let max_files = getrlimit(Resource::Nofile).current.map_or(f64::INFINITY, |limit| limit as f64);
    Ok(vec![
        single(
            "process_cpu_seconds_total",
            "The daemon's own time on a CPU.",
            seconds(ClockId::ProcessCPUTime),
        ),
        single(
            "process_resident_memory_bytes",
            "Its resident memory.",
            (stat.rss * procfs::page_size()) as f64,
        ),
        single("process_virtual_memory_bytes", "Its virtual memory.", stat.vsize as f64),
        single("process_start_time_seconds", "When it started, in Unix time.", started.round()),
        single("process_open_fds", "Its open descriptors.", process.fd_count()? as f64),
        single("process_max_fds", "The limit on those.", max_files),
        single("process_threads", "Its threads.", stat.num_threads as f64),
    ])
}
