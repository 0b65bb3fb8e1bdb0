//! Starting again without the collectors that nobody has asked for.

use anyhow::{Result, anyhow};

use crate::backend::{Feed, NotStarted};
use crate::model::input::{Input, Start};
use crate::model::options::Options;
use crate::model::plan::{Needs, Plan};
use crate::session::source::with_or_without_optional;

/// Returns what a backend skips if it fails for as long as it has the collector `broken`.
fn skipped(broken: &'static str, error: fn() -> anyhow::Error) -> Result<Vec<String>> {
    let options = Options { optional: vec!["requests".into()], ..Options::DEFAULT };
    let plan = Plan { needs: Needs::of(["summary", "requests"], options), ..Plan::default() };
    let feed = Feed::spawn(move |sink, _| {
        with_or_without_optional(plan, sink, |plan| {
            if plan.needs.has(broken) {
                return Err(error());
            }
            sink.send(Ok(Input::Started(Start::default()))).unwrap();
            Ok(())
        })
    });
    let mut skipped = Vec::new();
    feed.await_start(|collector, reason| skipped.push(format!("{collector}: {reason}")))?;
    Ok(skipped)
}

#[test]
fn only_a_failure_to_start_that_an_optional_collector_causes_is_overcome() {
    let at_start = || NotStarted(anyhow!("no such hook\nand a long log")).into();
    assert_eq!(skipped("none", at_start).unwrap(), [""; 0]);
    assert_eq!(skipped("requests", at_start).unwrap(), ["requests: no such hook"]);
    assert!(skipped("summary", at_start).is_err());
    assert!(skipped("requests", || anyhow!("a later failure")).is_err());
}
