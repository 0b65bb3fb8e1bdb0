//! The D clauses that time waits for a CPU and choose those that get a chronology.

mod chronologies;

use std::time::Duration;

use anyhow::{Result, ensure};
use tracer_ebpf::histogram::bucket;
use tracer_ebpf::schedule::WAIT_BOUNDS_US;

use super::tables::{BoundedWaits, Waits};
use crate::backend::dtrace::script::{Point, Script};
use crate::backend::dtrace::translate::{Reading, Stream, Totals, amount};
use crate::backend::dtrace::{Facility, Part, Systems};

/// Each explained wait takes a variable, and a statement that runs for every long wait.
const MAX_EXPLAINED: u32 = 16;
const KEPT_SWITCHES: u32 = 16;

pub const PART: Part = Part {
    caveats: &[
        (
            Systems::All,
            "a chronology has the last 16 switches of the CPU on which the wait ended, without \
             their events",
        ),
        (
            Systems::Only("macos"),
            "the first wait of a thread that has not run since the attach is not seen",
        ),
    ],
    uses: |_| &[Facility::ThreadStates],
    write,
    read,
    stream: Some(Stream { kinds: &["switch", "wait"], is_sorted: false, open: chronologies::open }),
    ..Part::EMPTY
};

fn write(script: &mut Script, point: Point) -> Result<()> {
    match point {
        Point::Switch => log_switch(script),
        Point::Arrival => time_waits(script)?,
        // Each slice of a recording has its own worst waits.
        Point::Tick if script.setup.plan.is_recorded => {
            let places = script.setup.options().wakeup.explain.max(1);
            (1..=places).for_each(|place| script.join(format!("longest[{place}] = 0")));
        }
        _ => {}
    }
    Ok(())
}

fn read(totals: &Totals, reading: &mut Reading) {
    for record in totals.of_group("waits", reading.group) {
        let [_, rounded, count, ns] = record.numbers().map(amount);
        match reading.needs.for_metrics {
            true => reading.tables.add(BoundedWaits::Past(rounded as u8), [count, ns]),
            false => reading.tables.add(Waits { bucket: bucket(rounded) }, [count, ns]),
        }
    }
    for record in totals.of_group("slow", reading.group) {
        let [_, count] = record.numbers().map(amount);
        reading.tables.add(BoundedWaits::OverThreshold, [count]);
    }
}

/// Each CPU keeps its last switches, of traced tasks and of others, in a ring.
fn log_switch(script: &mut Script) {
    script.declarations.extend([
        "int64_t switches_on[int64_t]",
        "int64_t left_at[int64_t]",
        "int64_t left_tid[int64_t]",
        "int64_t left_pid[int64_t]",
        "int64_t left_born[int64_t]",
        "int64_t left_group[int64_t]",
        "string left_name[int64_t]",
        "string left_process[int64_t]",
    ]);
    let statements = [
        "switches_on[cpu] = switches_on[cpu] + 1".into(),
        format!("this->slot = {}", slot(0)),
        "left_at[this->slot] = timestamp".into(),
        "left_tid[this->slot] = $PID ? tid : 0".into(),
        "left_pid[this->slot] = $PID".into(),
        "left_born[this->slot] = born_at[pid]".into(),
        "left_group[this->slot] = this->rank".into(),
        "left_name[this->slot] = $THREAD_NAME".into(),
        "left_process[this->slot] = $PROCESS_NAME".into(),
    ];
    script.clause("$OFF_CPU", "", &statements);
}

fn time_waits(script: &mut Script) -> Result<()> {
    let has_waited = "this->next && (this->was == $IS_WOKEN || this->was == $PREEMPTED)";
    let mut count = Script::round();
    if script.setup.is_for_metrics() {
        let passed = WAIT_BOUNDS_US.map(|bound| format!("(this->ns > {bound}000)"));
        count = vec![format!("this->rounded = {}", passed.join(" + "))];
    }
    let key = "[this->its_group, this->rounded]";
    count.extend([format!("@waits{key} = count()"), format!("@wait_times{key} = sum(this->ns)")]);
    script.clause("$ON_CPU", has_waited, &count);
    script.report("waits", &["@waits", "@wait_times"], 2, 0);

    script.clause("$ON_CPU", "", &["this->tells = 0"]);
    match &script.setup.plan.targets.rules {
        Some(rules) => choose_incidents(script, has_waited, rules.incident_interval),
        None => choose_longest(script, has_waited)?,
    }
    for age in 0..KEPT_SWITCHES {
        // The last that is told is the one before the wait, at which the first slice began.
        let is_within = if age == 0 {
            "1".into()
        } else {
            format!("left_at[{}] > this->now - this->ns", slot(age - 1))
        };
        let [time, tid, pid, born, group, name, process] =
            ["at", "tid", "pid", "born", "group", "name", "process"]
                .map(|part| format!("left_{part}[{}]", slot(age)));
        let tell =
            script.record("switch", &["cpu", &time, &tid, &pid, &born, &group], &[&name, &process]);
        script.clause("$ON_CPU", &format!("this->tells && {time} && {is_within}"), &[tell]);
    }
    let numbers = [
        "cpu",
        "this->now",
        "this->ns",
        "this->was",
        "this->its_group",
        "$ARRIVING_PID",
        "this->thread",
        "born_at[$ARRIVING_PID]",
    ];
    script.clause(
        "$ON_CPU",
        "this->tells",
        &[script.record("wait", &numbers, &["$ARRIVING_NAME"])],
    );
    Ok(())
}

/// Counts the waits over each group's threshold, and chooses those that become incidents.
fn choose_incidents(script: &mut Script, has_waited: &str, interval: Duration) {
    script.declarations.extend(["int64_t told_at[int64_t]", "int64_t told_ns[int64_t]"]);
    let interval_ns = interval.as_nanos();
    let thresholds: Vec<_> = (script.setup.groups.iter())
        .filter(|(_, needs)| needs.has("wakeup"))
        .filter_map(|(group, needs)| Some((group, needs.options.wakeup.threshold_ns?)))
        .collect();
    for (group, threshold_ns) in &thresholds {
        let is_due = format!(
            "this->tells = this->now - told_at[{group}] > {interval_ns} || this->ns >= 2 * \
             told_ns[{group}]"
        );
        let is_slow =
            format!("{has_waited} && this->its_group == {group} && this->ns > {threshold_ns}");
        script.clause("$ON_CPU", &is_slow, &["@slow[this->its_group] = count()", &is_due]);
    }
    if !thresholds.is_empty() {
        script.report("slow", &["@slow"], 1, 0);
    }
    let told = ["told_at[this->its_group] = this->now", "told_ns[this->its_group] = this->ns"];
    script.clause("$ON_CPU", "this->tells", &told);
}

/// `longest` has the longest waits so far in order, from 1.
fn choose_longest(script: &mut Script, has_waited: &str) -> Result<()> {
    let wanted = script.setup.options().wakeup;
    ensure!(
        wanted.explain <= MAX_EXPLAINED,
        "DTrace explains up to {MAX_EXPLAINED} waits; lower --explain, or use --threshold"
    );
    script.declarations.insert("int64_t longest[int64_t]");
    let insert = |place| match place {
        1 => "longest[1] = this->ns > longest[1] ? this->ns : longest[1]".into(),
        _ => format!(
            "longest[{place}] = this->ns > longest[{0}] ? longest[{0}] : this->ns > \
             longest[{place}] ? this->ns : longest[{place}]",
            place - 1
        ),
    };
    let places = wanted.explain.max(1);
    let statements: Vec<_> =
        (1..=places).rev().map(insert).chain(["this->tells = 1".into()]).collect();
    script.clause("$ON_CPU", &format!("{has_waited} && this->ns > longest[{places}]"), &statements);
    if let Some(threshold_ns) = wanted.threshold_ns {
        script.clause(
            "$ON_CPU",
            &format!("{has_waited} && this->ns > {threshold_ns}"),
            &["this->tells = 1"],
        );
    }
    Ok(())
}

/// The place in this CPU's ring of the switch so many before the last.
fn slot(age: u32) -> String {
    format!("cpu * {KEPT_SWITCHES} + (switches_on[cpu] - {age} & {})", KEPT_SWITCHES - 1)
}
