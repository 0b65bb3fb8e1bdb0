use std::collections::VecDeque;

use proptest::prelude::*;

use crate::backend::dtrace::records::{Parser, Record};
use crate::backend::dtrace::setup::Setup;
use crate::backend::dtrace::translate::Translator;
use crate::collectors::calls::tables::CallStats;
use crate::collectors::summary::tables::accounts;
use crate::collectors::wakeup::tables::Waits;
use crate::model::calls::CallTable;
use crate::model::event::Op;
use crate::model::function::FunctionFilter;
use crate::model::glob::Glob;
use crate::model::histogram::Histogram;
use crate::model::input::{Answer, Input};
use crate::model::options::Options;
use crate::model::plan::{Needs, Plan, Rule, Rules, Selection};
use crate::model::profile::StackValue;
use crate::model::slice::Origin;
use crate::session::source::dtrace_parts;

/// What Oracle's dtrace 2.0.1 printed for `-c timeline,summary,syscall,wakeup,offcpu --latency` of
/// `workload datagrams 3`, followed by a sleep of half a second. The `names` records have been
/// given the tid and the time of birth, which the script of that capture did not print.
const PRINTED: &[u8] = include_bytes!("captured.txt");

fn plan_of(collectors: &[&'static str]) -> Plan {
    let needs = Needs::of(collectors.iter().copied(), Options::DEFAULT);
    Plan { needs, dialect: Some("linux".into()), ..Plan::default() }
}

fn record(kind: &str, numbers: &[i64]) -> Record {
    Record { kind: kind.into(), numbers: numbers.into(), texts: Vec::new() }
}

/// Returns what a translator for the plan yields while `feed` drives it.
fn inputs(plan: &Plan, feed: impl FnOnce(&mut Translator, &mut VecDeque<Input>)) -> Vec<Input> {
    let parts = dtrace_parts();
    let setup = Setup::new(plan, &parts);
    let mut outbox = VecDeque::new();
    feed(&mut Translator::new(&setup, Vec::new()), &mut outbox);
    outbox.into()
}

fn translate(bytes: &[u8]) -> Vec<Input> {
    let plan = plan_of(&["timeline", "summary", "syscall", "wakeup", "offcpu"]);
    inputs(&plan, |translator, outbox| {
        for record in Parser::new(str::from_utf8(&PRINTED[..17]).unwrap()).feed(bytes) {
            translator.take(record.unwrap(), outbox);
        }
        translator.finish(outbox);
    })
}

#[test]
fn real_output_has_the_workloads_answers() {
    let [Input::Events(events), Input::Slice(slice), Input::Ended { .. }] = &translate(PRINTED)[..]
    else {
        panic!()
    };
    assert!(events.is_sorted_by_key(|event| event.wall_ns) && slice.quality.is_complete());
    let count = |is: fn(&Op) -> bool| events.iter().filter(|event| is(&event.op)).count();
    assert_eq!(count(|op| matches!(op, Op::Write { .. })), 3);
    assert_eq!([count(|op| *op == Op::Start), count(|op| matches!(op, Op::Exit { .. }))], [3, 3]);
    let tables = &slice.groups[&Origin::Targets].tables;
    let calls = CallStats::all_in(tables, CallTable::Syscall);
    let sends = calls.iter().filter(|stats| stats.call.name == "sendto");
    assert_eq!(
        sends
            .map(|stats| [stats.entered, stats.returns.durations.count()])
            .collect::<Vec<_>>()
            .concat()
            .iter()
            .sum::<u64>(),
        6
    );

    let threads = accounts(tables, &slice.names.threads);
    let sleeper = threads.iter().find(|thread| thread.comm.bytes() == b"sleep").unwrap();
    // dtrace has stopped it once, in order to name its frames.
    let [first, rest] = ["clock_nanosleep", "restart_syscall"]
        .map(|call| sleeper.blocked.iter().find(|blocked| blocked.on() == call).unwrap().ns);
    assert_eq!((first + rest) / 10_000_000, 49);
    assert!(tables.rows::<StackValue, 1>().any(|(_, [ns])| ns >= rest));
    let mut latencies = Histogram::default();
    tables.rows().for_each(|(Waits { bucket }, [count, ns])| latencies.add(*bucket, count, ns));
    assert_eq!(latencies.percentile(100), Some(slice.waits[0].delay_ns));
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_cut_stream_has_rows_in_order_and_no_more_than_the_whole(cut: prop::sample::Index) {
        let rows = |bytes| -> Vec<_> {
            let rows = |input| if let Input::Events(rows) = input { rows } else { Vec::new() };
            translate(bytes).into_iter().flat_map(rows).collect()
        };
        let part = rows(&PRINTED[..cut.index(PRINTED.len())]);
        let whole = rows(PRINTED);
        prop_assert!(part.is_sorted_by_key(|row| row.wall_ns));
        let mut slices = part.iter().filter(|row| row.op.name() == "SCHED");
        prop_assert!(slices.all(|row| whole.contains(row)));
    }
}

#[test]
fn rows_that_a_stuck_output_has_no_room_for_are_counted_as_lost() {
    let ticks = 12;
    let rows_per_tick = 100_000;
    let all = inputs(&plan_of(&["timeline"]), |translator, outbox| {
        for time in (1..=ticks).map(|tick| tick * 10_000_000_000) {
            for _ in 0..rows_per_tick {
                translator.take(record("read", &[time, 7, 7, 1]), outbox);
            }
            translator.take(record("tick", &[time + 5_000_000_000]), outbox);
        }
        translator.finish(outbox);
    });
    let [batches @ .., Input::Slice(slice), Input::Ended { .. }] = &all[..] else { panic!() };
    let rows = |input: &Input| if let Input::Events(rows) = input { rows.len() as u64 } else { 0 };
    let reads = batches.iter().map(rows).sum::<u64>() - 1;
    let lost = slice.quality.lost["dtrace_drops"];
    assert_eq!((reads + lost, lost), (ticks as u64 * rows_per_tick, rows_per_tick));
}

#[test]
fn each_request_gets_what_each_group_has_gained_through_its_own_filter() {
    let rule = |name: &str, function| {
        let names = vec![Glob::of_name(function).unwrap()];
        let filter = FunctionFilter { names, ..FunctionFilter::default() };
        Rule {
            selection: Selection { name: Some(name.into()), ..Selection::default() },
            needs: Some(Needs { filter, for_metrics: true, ..plan_of(&["python"]).needs }),
        }
    };
    let mut plan = plan_of(&[]);
    let in_order = vec![rule("first", "f"), rule("second", "g")];
    plan.targets.rules = Some(Rules { in_order, ..Rules::default() });
    let all = inputs(&plan, |translator, outbox| {
        // The records of the second printing were dropped, and the last comes before a restart.
        for (calls, end) in [(Some(5), "tick"), (None, "tick"), (Some(7), "ended")] {
            translator.ask_for_slice();
            for (group, function, factor) in [(1, "f", 1), (1, "g", 10), (2, "g", 100)] {
                if let Some(calls) = calls {
                    let texts = vec!["a.py".into(), function.into()];
                    let counted = record("python", &[group, 1, calls * factor]);
                    translator.take(Record { texts, ..counted }, outbox);
                }
            }
            translator.take(record(end, &[1]), outbox);
        }
        translator.finish_for_restart(outbox);
    });
    let (answers, [Input::Slice(last)]) = all.as_chunks() else { panic!() };
    assert_eq!(last.quality.lost["dtrace_restarts"], 1);
    let gains = answers.iter().map(|answer| {
        let [Input::Slice(slice), Input::Answered(Answer::Counters), Input::Answered(Answer::All)] =
            answer
        else {
            panic!()
        };
        let rows = slice.groups.values().flat_map(|group| group.tables.export());
        rows.map(|(_, values)| values[0]).collect::<Vec<_>>()
    });
    assert_eq!(Vec::from_iter(gains), [vec![5, 500], vec![], vec![2, 200]]);
}
