//! The keys of the configuration, and what each may be.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::de::DeTable;

use super::table::{Problem, Result, Table, Value, suggestion};
use super::{Collecting, Config, Group, Listen, Preset};
use crate::collectors::requests::Route;
use crate::model::function::FunctionFilter;
use crate::model::glob::Glob;
use crate::model::metric::OTHER;
use crate::model::name::printable;
use crate::model::plan::Selection;
use crate::model::units::{parse_duration, parse_positive_duration, parse_size};
use crate::{collectors, history};

const TOP: &[&str] = &[
    "preset",
    "backend",
    "listen",
    "state_dir",
    "token_file",
    "collect",
    "wakeup_threshold",
    "request_threshold",
    "stall_threshold",
    "payload",
    "routes",
    "max_overhead",
    "slice",
    "history",
    "limits",
    "incidents",
    "group",
];
const GROUP: &[&str] = &[
    "name",
    "comm",
    "cgroup",
    "pid",
    "collect",
    "wakeup_threshold",
    "request_threshold",
    "stall_threshold",
    "payload",
    "routes",
    "py_file",
    "py_function",
];
const MAX_NAME_BYTES: usize = 200;

/// Parses and checks the text of a configuration. Relative paths count from `folder`, and
/// `preset` holds unless the text names one.
pub fn read(text: &str, folder: &Path, preset: Preset) -> Result<Config> {
    let document = DeTable::parse(text).map_err(|error| syntax(text, &error))?;
    let top = Table::new(document.get_ref(), TOP, &[])?;
    let named = |text: &str| {
        let name = text.trim().replace(['_', ' '], "-");
        clap::ValueEnum::from_str(&name, true).map_err(|_| "expected \"always-on\" or \"none\"")
    };
    let mut config = top.parse("preset", named)?.unwrap_or(preset).config();
    let path =
        |text: &str| if text.is_empty() { Err("give a path") } else { Ok(folder.join(text)) };
    let backend = |text: &str| {
        clap::ValueEnum::from_str(text, true).map_err(|_| "expected \"ebpf\" or \"dtrace\"")
    };
    set(&mut config.backend, top.parse("backend", backend)?);
    set(&mut config.listen, top.parse("listen", Listen::parse)?);
    set::<PathBuf>(&mut config.state_dir, top.parse("state_dir", path)?);
    config.token_file = top.parse("token_file", path)?;
    config.of_units = collecting(top, &config.of_units)?;
    if let Some((list, name)) = top.get("collect").zip(config.of_units.prober_of_functions()) {
        return Err(
            list.problem(format!("`{name}` slows every call, so ask for it in a [[group]]"))
        );
    }
    set(&mut config.max_overhead, top.parse("max_overhead", share)?);
    set(&mut config.slice, top.parse("slice", slice)?);
    set(&mut config.history, top.get("history").map(history_limits).transpose()?);
    if let Some(table) = top.get("limits") {
        let keys = ["groups", "label_values", "python_functions", "expire_after", "threads"];
        let table = table.table(&keys, TOP)?;
        let limits = &mut config.limits;
        set(
            &mut config.spare_threads,
            table.parse("threads", count)?.map(|threads| threads as u32),
        );
        set(&mut limits.groups, table.parse("groups", count)?);
        set(&mut limits.label_values, table.parse("label_values", count)?);
        set(&mut limits.functions, table.parse("python_functions", count)?);
        set(&mut limits.expire_after, table.parse("expire_after", parse_positive_duration)?);
    }
    if let Some(table) = top.get("incidents") {
        let table = table.table(&["interval", "max_size", "max_age"], TOP)?;
        set(&mut config.incident_interval, table.parse("interval", parse_duration)?);
        set(
            &mut config.retention.max_bytes,
            table.parse("max_size", |text| {
                quota(
                    text,
                    4096,
                    "that is too small to hold an \
                    incident; try 256MB",
                )
            })?,
        );
        set(&mut config.retention.max_age, table.parse("max_age", parse_positive_duration)?);
    }

    let mut offsets = HashMap::new();
    for heading in top.get("group").into_iter().flat_map(Value::items) {
        let table = heading.table(GROUP, TOP)?;
        let unnamed = || heading.problem("this group has no name; add one, as in name = \"web\"");
        let named = table.get("name").ok_or_else(unnamed)?;
        let name = named.parse(group_name)?;
        if let Some(first) = offsets.insert(name.clone(), named.offset()) {
            let line = super::line_at(text, first);
            return Err(named.problem(format!(
                "the group \"{name}\" is already on line {line}; rename this one, or add its selectors to that"
            )));
        }
        config.indexes.insert(name.clone(), config.groups.len());
        config.groups.push(group(name, heading, table, &config.of_units)?);
    }
    Ok(config)
}

fn group(name: String, heading: Value, table: Table, defaults: &Collecting) -> Result<Group> {
    let selection = Selection {
        name: Some(name.clone()),
        pids: table.parse_each("pid", pid)?,
        comms: table.parse_each("comm", Glob::of_name)?,
        cgroups: table.parse_each("cgroup", Glob::of_cgroup)?,
    };
    if selection.pids.is_empty() && selection.comms.is_empty() && selection.cgroups.is_empty() {
        return Err(
            heading.problem(format!("\"{name}\" selects nothing; add `comm`, `cgroup` or `pid`"))
        );
    }
    let files = table.parse_each("py_file", Glob::of_name)?;
    let names = table.parse_each("py_function", Glob::of_name)?;
    let collecting =
        Collecting { filter: FunctionFilter { files, names }, ..collecting(table, defaults)? };
    let filter = table.get("py_file").or(table.get("py_function"));
    if let Some(filter) = filter.filter(|_| collecting.prober_of_functions().is_none()) {
        return Err(filter.problem("this has no effect; add \"python\" to `collect`"));
    }
    Ok(Group { name, selection, collecting })
}

fn collecting(table: Table, defaults: &Collecting) -> Result<Collecting> {
    let mut collecting = defaults.clone();
    if table.get("collect").is_some() {
        collecting.collectors = table.parse_each("collect", collector)?;
    }
    let Collecting { collectors, wakeup_threshold, request_threshold, stall_threshold, .. } =
        &mut collecting;
    for (key, collector, place) in [
        ("wakeup_threshold", "wakeup", wakeup_threshold),
        ("request_threshold", "requests", request_threshold),
        ("stall_threshold", "requests", stall_threshold),
    ] {
        let Some(value) = table.get(key) else { continue };
        *place = value.parse(threshold)?;
        // A trigger's own key is enough to turn it on.
        if place.is_some() && !collectors.contains(&collector) {
            if collector == "wakeup" || table.get("collect").is_some() {
                return Err(
                    value.problem(format!("this has no effect; add \"{collector}\" to `collect`"))
                );
            }
            collectors.push(collector);
        }
    }
    set(&mut collecting.reads_payload, table.parse("payload", switch)?);
    if let Some(value) = table.get("routes") {
        collecting.routes = table.parse_each("routes", Route::parse)?;
        if !collecting.reads_payload && !collecting.routes.is_empty() {
            return Err(value.problem("this has no effect, as `payload = false` reads no paths"));
        }
    }
    Ok(collecting)
}

fn history_limits(value: Value) -> Result<Option<history::Limits>> {
    let mut limits = history::Limits::DEFAULT;
    if !value.is_table() {
        return Ok(value.parse(switch)?.then_some(limits));
    }
    let table = value.table(&["max_size", "max_age", "thin_after"], TOP)?;
    let size = |text: &str| quota(text, 1_000_000, "expected at least 1MB; try 1GB");
    set(&mut limits.max_bytes, table.parse("max_size", size)?);
    set(&mut limits.max_age, table.parse("max_age", parse_positive_duration)?);
    set(&mut limits.thin_after, table.parse("thin_after", parse_positive_duration)?);
    Ok(Some(limits))
}

fn set<T>(place: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *place = value;
    }
}

fn syntax(text: &str, error: &toml::de::Error) -> Problem {
    let place = error.span().unwrap_or(0..0);
    let line = text.lines().nth(super::line_at(text, place.start) - 1).unwrap_or_default();
    let hint = match line.split_once('=') {
        _ if line.trim() == "[group]" => "; each group begins with [[group]]",
        _ if line.contains('\u{a0}') => "; the line has a no-break space, so retype its spaces",
        _ if error.message().contains("duplicate") => "; keep one of them",
        Some(_) if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
        Some((_, value)) if !value.contains(['"', '\'']) => {
            "; text and times go in quotes, as in \"50ms\""
        }
        _ => "",
    };
    Problem { place, message: format!("{}{hint}", error.message()) }
}

type Parsed<T> = std::result::Result<T, String>;

fn count(text: &str) -> Parsed<usize> {
    let count = text.parse().ok().filter(|count| (1..=1_000_000).contains(count));
    count.ok_or_else(|| "expected a number from 1 to 1000000".into())
}

fn quota(text: &str, least: u64, hint: &str) -> Parsed<u64> {
    Some(parse_size(text)?).filter(|bytes| *bytes >= least).ok_or_else(|| hint.into())
}

fn switch(text: &str) -> Parsed<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "on" | "yes" => Ok(true),
        "false" | "off" | "no" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

/// A bare number could be a percentage or a fraction.
fn share(text: &str) -> Parsed<Option<f64>> {
    if switch(text) == Ok(false) {
        return Ok(None);
    }
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    let percent = percent.filter(|percent: &f64| *percent > 0.0 && *percent <= 100.0);
    let hint = "expected a percentage up to 100 with its sign, as in \"3%\", or \"off\"";
    percent.map(|percent| Some(percent / 100.0)).ok_or_else(|| hint.into())
}

fn slice(text: &str) -> Parsed<Duration> {
    let lengths = Duration::from_millis(250)..=Duration::from_nanos(history::MAX_SLICE_NS);
    Some(parse_duration(text)?)
        .filter(|length| lengths.contains(length))
        .ok_or_else(|| "expected a time from 250ms to 10s".into())
}

fn pid(text: &str) -> Parsed<u32> {
    let pid = text.parse::<i32>().ok().filter(|pid| *pid > 0);
    pid.map(i32::cast_unsigned)
        .ok_or_else(|| "expected a number from 1; select by name with `comm`".into())
}

fn threshold(text: &str) -> Parsed<Option<Duration>> {
    match &*text.to_ascii_lowercase() {
        "off" | "false" => Ok(None),
        // Elsewhere a bare number is seconds, which nobody would mean here.
        _ if text.parse::<f64>().is_ok() => {
            Err("give a unit, as in \"50ms\", or say \"off\"".into())
        }
        _ => parse_positive_duration(text).map(Some),
    }
}

fn group_name(text: &str) -> Parsed<String> {
    match text {
        OTHER => {
            Err("that name is reserved for the group that takes whatever exceeds the limits; \
            choose another name"
                .into())
        }
        _ if text.trim().is_empty()
            || text.len() > MAX_NAME_BYTES
            || printable(text.as_bytes()) != text =>
        {
            Err(format!("expected one line of 1 to {MAX_NAME_BYTES} bytes"))
        }
        _ => Ok(text.into()),
    }
}

fn collector(text: &str) -> Parsed<&'static str> {
    let text = &*text.trim().to_ascii_lowercase();
    let runnable = collectors::all().filter(|collector| collector.runs_in_daemon());
    let names: Vec<_> = runnable.map(|collector| collector.name).collect();
    if let Some(name) = names.iter().find(|name| **name == text) {
        return Ok(name);
    }
    if collectors::find(text).is_some_and(|collector| !collector.is_imported) {
        return Err(format!(
            "it has no metrics, so use `tracer attach`, or one of: {}",
            names.join(", ")
        ));
    }
    match text.contains(',') {
        true => Err("write a list, as in [\"summary\", \"syscall\"]".into()),
        false => Err(suggestion(text, &names)),
    }
}
