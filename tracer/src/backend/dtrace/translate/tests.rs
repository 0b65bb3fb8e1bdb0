use proptest::prelude::*;

use super::*;
use crate::backend::dtrace::records::Parser;
use crate::collect::{self, Options};
use crate::model::event::Op;

/// What Oracle's dtrace 2.0.1 printed for `-c timeline,summary,syscall,wakeup,offcpu --latency` of
/// `workload datagrams 3`, followed by a sleep of half a second. The `names` records have been
/// given the tid and the time of birth, which the script of that capture did not print.
const PRINTED: &[u8] = include_bytes!("captured.txt");

fn translate(bytes: &[u8]) -> Vec<Input> {
    let mut plan = Plan::default();
    for kind in
        ["timeline", "summary", "syscall", "wakeup", "offcpu"].into_iter().filter_map(collect::find)
    {
        (kind.new)(&Options::DEFAULT).require(&mut plan.needs);
    }
    let mut translator =
        Translator::new(&plan, Dialect::named("linux").unwrap(), Earlier::default());
    let mut outbox = VecDeque::new();
    for record in Parser::new(str::from_utf8(&PRINTED[..17]).unwrap()).feed(bytes) {
        translator.take(record.unwrap(), &mut outbox);
    }
    translator.finish(&mut outbox);
    outbox.into()
}

#[test]
fn real_output_has_the_workloads_answers() {
    let [Input::Events(events), Input::Snapshot(snapshot), Input::Ended { .. }] =
        &translate(PRINTED)[..]
    else {
        panic!()
    };
    assert!(events.is_sorted_by_key(|event| event.wall_ns) && snapshot.quality.is_complete());
    let count = |is: fn(&Op) -> bool| events.iter().filter(|event| is(&event.op)).count();
    assert_eq!(count(|op| matches!(op, Op::Write { .. })), 3);
    assert_eq!([count(|op| *op == Op::Start), count(|op| matches!(op, Op::Exit { .. }))], [3, 3]);
    let sends = snapshot.calls.iter().filter(|stats| stats.call.name == "sendto");
    assert_eq!(
        sends
            .map(|stats| [stats.entered, stats.returns.durations.count()])
            .collect::<Vec<_>>()
            .concat()
            .iter()
            .sum::<u64>(),
        6
    );

    let sleeper = snapshot.threads.iter().find(|thread| thread.comm.bytes() == b"sleep").unwrap();
    // dtrace has stopped it once, in order to name its frames.
    let [first, rest] = ["clock_nanosleep", "restart_syscall"]
        .map(|call| sleeper.blocked.iter().find(|blocked| blocked.on() == call).unwrap().ns);
    assert_eq!((first + rest) / 10_000_000, 49);
    assert!(snapshot.stacks.values.iter().any(|(_, _, ns)| *ns >= rest));
    assert_eq!(
        snapshot.wakeups.latencies.percentile(100),
        Some(snapshot.wakeups.worst[0].delay_ns)
    );
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_cut_stream_has_rows_in_order_and_no_more_than_the_whole(cut: prop::sample::Index) {
        let rows = |bytes| -> Vec<_> {
            translate(bytes).into_iter().flat_map(|input| if let Input::Events(rows) = input { rows } else { Vec::new() }).collect()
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
    let mut plan = Plan::default();
    plan.needs.timeline = true;
    let mut translator = Translator::new(&plan, Dialect::ALL[0], Earlier::default());
    let mut outbox = VecDeque::new();
    let record = |kind: &str, numbers: &[i64]| Record {
        kind: kind.into(),
        numbers: numbers.into(),
        texts: Vec::new(),
    };
    let ticks = 12;
    let rows_per_tick = 100_000;
    for time in (1..=ticks).map(|tick| tick * 10_000_000_000) {
        for _ in 0..rows_per_tick {
            translator.take(record("read", &[time, 7, 7, 1]), &mut outbox);
        }
        translator.take(record("tick", &[time + 5_000_000_000]), &mut outbox);
    }
    let reads = outbox.iter().map(rows_in).sum::<usize>() as u64 - 1;
    let lost = translator.snapshot().quality.lost["dtrace_drops"];
    assert_eq!((reads + lost, lost), (ticks as u64 * rows_per_tick, rows_per_tick));
}
