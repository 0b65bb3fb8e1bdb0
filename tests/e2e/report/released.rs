//! Recordings and incidents that a release wrote, each beside the JSON that it gave for them.

use std::fs;

use serde_json::Value;

use super::json;
use crate::harness::*;

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings");

/// Drops the keys that `released` lacks, since later releases may add keys.
fn keep_released_keys(value: &mut Value, released: &Value) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|key, _| released.get(key).is_some());
        object.iter_mut().for_each(|(key, value)| keep_released_keys(value, &released[key]));
    } else if let Some(array) = value.as_array_mut() {
        for (index, value) in array.iter_mut().enumerate() {
            keep_released_keys(value, &released[index]);
        }
    }
}

/// The advice and the blame are drawn from what was recorded, and later releases may draw better.
fn without_conclusions(mut report: Value) -> Value {
    if let Some(Value::Object(diagnosis)) = report.pointer_mut("/reports/summary/diagnosis") {
        diagnosis.retain(|key, _| key != "next" && key != "then");
    }
    if let Some(summary) = report.pointer_mut("/reports/summary") {
        drop_wakers(summary);
    }
    if let Some(Value::Array(waits)) = report.pointer_mut("/reports/wakeup/worst") {
        waits.iter_mut().for_each(|wait| drop(wait.as_object_mut().unwrap().remove("blame")));
    }
    report
}

/// A release said "woken by X" of a whole sum, where X may have woken only a part of it.
fn drop_wakers(value: &mut Value) {
    match value {
        Value::String(text) if let Some(waker) = text.find("woken by") => {
            let start = text[..waker].rfind(", ").unwrap();
            let end = text[waker..].find("): ").map_or(text.len(), |end| waker + end + 1);
            text.replace_range(start..end, "");
        }
        Value::Array(items) => items.iter_mut().for_each(drop_wakers),
        Value::Object(fields) => fields.values_mut().for_each(drop_wakers),
        _ => {}
    }
}

#[test]
fn host_only_every_released_recording_opens_whole() {
    let found = finish(&mut command("find", &format!("{RECORDINGS} -name *.tracer"))).success();
    let mut collectors = Vec::new();
    for path in found.stdout.lines() {
        let released = without_conclusions(Report::read(&path.replace(".tracer", ".json")).0);
        let mut read = without_conclusions(json(path).0);
        keep_released_keys(&mut read, &released);
        assert_eq!(read, released, "{path}");
        collectors.extend(released["reports"].as_object().unwrap().keys().cloned());
    }
    collectors.sort();
    collectors.dedup();
    assert_eq!(collectors.len(), 18, "{collectors:?}");
}

#[test]
fn host_only_a_released_incident_is_listed_and_opens_whole() {
    let state = format!("{RECORDINGS}/version-1");
    let show = |id: &str, released: &str| {
        let released = fs::read_to_string(format!("{state}/{released}.json")).unwrap();
        let released: Value = serde_json::from_str(&released).unwrap();
        let mut command = tracer(&format!("incidents --state-dir {state} {id} -f json"));
        let mut shown = Report::parse(&finish(command.env("TZ", "UTC")).success().stdout).0;
        keep_released_keys(&mut shown, &released);
        assert_eq!(shown, released);
        shown
    };
    let listed = show("", "incidents");
    let id = listed[0]["id"].as_str().unwrap();
    show(id, &format!("incidents/{id}"));
}
