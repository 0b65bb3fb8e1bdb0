//! `tracer report` against traces that other tools wrote, in a folder that has their right answers:
//! `ctf/` and `rr/`, each with an `expected.json`, and `dtrace-stacks/`, with each `.txt` folded.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::packages;
use crate::shell::{Run, cargo, command, files_under, scratch};

/// Where the interface differs on purpose from the script that wrote `same-cpu.expected.txt`: that
/// counts from the window's start, and tracer from the switch before.
const SAME_CPU_CHANGES: [(&str, &str); 2] =
    [("sched_wakeup: 3", "sched_wakeup: 2"), ("sched_switch: 2", "sched_switch: 1")];

#[derive(Default)]
struct Tally {
    right: usize,
    wrong: usize,
}

impl Tally {
    fn compare<T: PartialEq + std::fmt::Debug>(&mut self, what: String, given: T, expected: T) {
        if given == expected {
            self.right += 1;
        } else {
            self.wrong += 1;
            println!("WRONG {what}:\n  given    {given:?}\n  expected {expected:?}");
        }
    }
}

pub fn check(folder: &Path) -> Result<()> {
    packages::install(&["babeltrace2", "rr", "xz-utils"])?;
    cargo().args(["build", "--locked", "--workspace"]).run()?;
    let mut tally = Tally::default();
    check_ctf(&folder.join("ctf"), &mut tally)?;
    check_rr(&folder.join("rr"), &mut tally)?;
    for path in files_under(&folder.join("dtrace-stacks"))?
        .iter()
        .filter(|path| path.extension() == Some("txt".as_ref()))
    {
        let folded = path.with_extension("folded");
        for input in [path, &folded] {
            tally.compare(
                input.display().to_string(),
                report(input, "-f folded")?,
                fs::read_to_string(&folded)?,
            );
        }
    }
    println!("{} answers are right, and {} wrong", tally.right, tally.wrong);
    ensure!(tally.wrong == 0, "some answers are wrong");
    Ok(())
}

fn report(input: &Path, words: &str) -> Result<String> {
    let output = command(scratch("debug/tracer"))
        .arg("report")
        .arg(input)
        .args(words.split(' '))
        .env("TZ", "UTC")
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn report_json(input: &Path, words: &str) -> Result<Value> {
    Ok(serde_json::from_str(&report(input, &format!("{words} -f json"))?)?)
}

fn answers(folder: &Path) -> Result<serde_json::Map<String, Value>> {
    Ok(serde_json::from_slice(&fs::read(folder.join("expected.json"))?)?)
}

fn list(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn check_ctf(folder: &Path, tally: &mut Tally) -> Result<()> {
    for (name, expected) in answers(folder)? {
        let mut trace = folder.join(&name);
        let unpacked = tempfile::tempdir()?;
        if !trace.exists() {
            command("tar")
                .arg("-xf")
                .arg(trace.with_added_extension("tar.xz"))
                .arg("-C")
                .arg(unpacked.path())
                .run()?;
            trace = unpacked.path().into();
        }
        let mut compare = |what, given: Value, expected: Value| {
            tally.compare(format!("{name}: {what}"), given, expected)
        };
        let document = report_json(&trace, "-c events,syscall,wakeup --explain 1")?;
        let reports = &document["reports"];
        let right = &expected["worst_wakeup"];
        let events = &reports["events"]["total"];
        let worst = &reports["wakeup"]["worst"][0];
        compare("events", events.clone(), expected["events"].clone());
        compare(
            "events of babeltrace2",
            events.clone(),
            command("babeltrace2").arg(&trace).read()?.lines().count().into(),
        );
        let lost = document["quality"]["lost"]["discarded_events"].as_u64().unwrap_or(0);
        compare("discarded", lost.into(), expected["discarded_events"].clone());
        let top: Value = list(&reports["syscall"]["rows"])
            .take(5)
            .map(|row| json!([row["name"], row["count"]]))
            .collect();
        compare(
            "calls",
            json!({"total": reports["syscall"]["total"], "top5": top}),
            expected["syscalls"].clone(),
        );

        let wait = |row: &Value| json!([row["tid"], row["comm"], row["cpu"], row["delay_ns"]]);
        compare("the worst wait", wait(worst), wait(right));
        compare("its start", worst["woken_ns"].clone(), right["wakeup_ns"].to_string().into());
        compare("the longest", reports["wakeup"]["max_ns"].clone(), right["delay_ns"].clone());
        let story = worst["text"].as_str().unwrap_or_default();
        compare(
            "its queue",
            story.contains(&format!("on target CPU {},", right["target_cpu"])).into(),
            true.into(),
        );
        if let Some(switches) = expected.get("switches_while_waiting") {
            let ran = list(&worst["ran"]).map(|run| json!([run["cpu"], run["tid"]])).collect();
            compare(
                "its switches",
                ran,
                list(switches).map(|switch| json!([switch["cpu"], switch["prev_tid"]])).collect(),
            );
        }
        if let Some(marker) = list(&expected["markers"]).next_back() {
            compare(
                "the last marker",
                wait(&report_json(&trace, "-c wakeup")?["reports"]["wakeup"]["worst"][0]),
                wait(marker),
            );
        }
    }
    let story = fs::read_to_string(folder.join("same-cpu.expected.txt"))?;
    let story =
        SAME_CPU_CHANGES.iter().fold(story, |story, (from, to)| story.replacen(from, to, 1));
    let text = report(&folder.join("same-cpu"), "-c wakeup")?;
    tally.compare(
        "same-cpu's text".into(),
        &text[text.find("Processing").context("no chronology")?..],
        &story,
    );
    Ok(())
}

fn check_rr(folder: &Path, tally: &mut Tally) -> Result<()> {
    for (kind, expected) in answers(folder)? {
        for file in list(&expected["files"]).filter_map(Value::as_str) {
            let input = folder.join(file);
            let counts = |table: &str| -> Result<Value> {
                let document = report_json(&input, &format!("-c {table}"))?;
                let rows = list(&document["reports"][table]["rows"]);
                Ok(rows
                    .map(|row| {
                        let name = row["name"].as_str().unwrap_or_default();
                        (
                            name.replace("???", &format!("<unknown-syscall-{}>", row["number"])),
                            row["count"].clone(),
                        )
                    })
                    .collect())
            };
            for table in
                ["syscall", "futex", "fcntl", "socketcall", "flush", "insns/rcb", "buffered"]
            {
                let mut right = expected[table].clone();
                // The interface counts the socket calls that are made directly too.
                if (kind.as_str(), table) == ("x86_64", "socketcall") {
                    right = ["recvmsg", "sendto"]
                        .map(|call| {
                            (
                                format!("SYS_{}", call.to_uppercase()),
                                expected["syscall"][call].clone(),
                            )
                        })
                        .into_iter()
                        .collect();
                }
                if !right.is_null() && (table != "buffered" || file != format!("{kind}.txt")) {
                    tally.compare(format!("{file}: {table}"), counts(table)?, right);
                }
                if let Some(text) = fs::read_to_string(folder.join(format!("raw.{table}.txt")))
                    .ok()
                    .filter(|_| kind == "old")
                {
                    tally.compare(
                        format!("{file}: the text of {table}"),
                        report(&input, &format!("-c {table}"))?,
                        text,
                    );
                }
            }
            let total = report_json(&input, "-c events")?["reports"]["events"]["total"].take();
            tally.compare(format!("{file}: events"), total, expected["events"].clone());
            if let (Some(others), Value::Object(mut events)) =
                (expected.get("other_events"), counts("events")?)
            {
                events.remove("SYSCALL");
                tally.compare(format!("{file}: other events"), &events.into(), others);
            }
        }
    }
    let refusal = report(&folder.join("x86_64-r.txt"), "-c syscall")
        .err()
        .map(|error| error.to_string().contains("use `rr dump |"));
    tally.compare("today's rr dump -r".into(), refusal, Some(true));
    Ok(())
}
