//! Reports of tables that are made up, with known answers.

use serde_json::{Value, json};
use tracer_ebpf::histogram::bucket;

use super::Requests;
use crate::collectors::requests::path::{Callee, Place, State, Step};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::tables::{
    CallsMade, Durations, Kind, PeerProcess, Role, Sampled, SampledTime, Slow, TURN, Totals,
};
use crate::collectors::summary::account::Object;
use crate::model::name::Comm;
use crate::model::options::{Options, WakeupNeeds};
use crate::model::profile::{Frame, FrameKind, Source, Stack};
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::tag::Tag;
use crate::model::task::Task;
use crate::output::report::{NestedSpan, Report};

const MS: u64 = 1_000_000;
const UPDATE: &str = "UPDATE carts SET total = ?";

fn process(comm: &str, pid: u32) -> Task {
    Task::new(pid, Comm::new(comm.as_bytes()))
}

fn app() -> Task {
    process("app", 812)
}

fn served(name: &str) -> Kind {
    let peer = ":8000".into();
    Kind { process: app(), role: Role::Server, protocol: Protocol::Http, name: name.into(), peer }
}

fn query() -> Kind {
    let peer = "127.0.0.1:5432".into();
    Kind { role: Role::Client, protocol: Protocol::Postgres, peer, ..served(UPDATE) }
}

fn calling(call: Kind, server: Task) -> State {
    let Kind { protocol, name, peer, .. } = call;
    State::Calling(Callee { protocol, name, peer, process: Some(server) })
}

fn blocked(call: &str, object: Object, woken_by: Option<Task>) -> State {
    State::Blocked { call: Some(call.into()), object, is_io: false, woken_by }
}

fn step(process: Task, state: State, stack: Option<u32>, ns: u64, inner: Vec<Step>) -> Step {
    let place = Place { process, state, stack };
    Step { place, tid: process.id.unwrap(), ns, times: 1, is_inferred: false, inner }
}

fn running(ns: u64) -> Step {
    step(app(), State::Running, None, ns, Vec::new())
}

fn slow(kind: Kind, path: Vec<Step>) -> Slow {
    Slow {
        kind,
        started_ns: 1000,
        duration_ns: path.iter().map(|step| step.ns).sum(),
        is_error: false,
        is_unfinished: false,
        is_lower_bound: false,
        path,
    }
}

fn python(name: &str, file: &str, line: u32) -> Frame {
    Frame {
        source: Some(Source { file: file.into(), line: 1 }),
        current_line: Some(line),
        ..Frame::named(FrameKind::Runtime(Tag::new("python")), "", name, 0)
    }
}

fn native(module: &str, name: &str) -> Frame {
    Frame::named(FrameKind::Native, module, name, 0)
}

fn add_stack(sum: &mut Sum, frames: impl IntoIterator<Item = Frame>) -> Option<u32> {
    let first = sum.names.frames.len() as u32;
    sum.names.frames.extend(frames);
    let frames = (first..sum.names.frames.len() as u32).collect();
    sum.names.stacks.push(Stack { process: None, thread: None, frames });
    Some(sum.names.stacks.len() as u32 - 1)
}

fn add_requests(sum: &mut Sum, kind: &Kind, count: u64, ns: u64) -> Durations {
    let durations = Durations { kind: kind.clone(), bucket: bucket(ns) };
    sum.tables.add(durations.clone(), [count, count * ns]);
    sum.tables.add(Totals(kind.clone()), [0, 0, ns]);
    durations
}

/// Adds `count` requests with this path, of which `sampled` are in the tables of samples.
fn add_sampled(sum: &mut Sum, kind: &Kind, count: u64, sampled: u64, path: &[Step]) {
    fn add(sum: &mut Sum, of: &Durations, outer: &[Place], steps: &[Step], sampled: u64) {
        for step in steps {
            let places = [outer, std::slice::from_ref(&step.place)].concat();
            add(sum, of, &places, &step.inner, sampled);
            if step.inner.is_empty() {
                sum.tables.add(SampledTime { of: of.clone(), places }, [sampled * step.ns]);
            }
        }
    }
    let of = add_requests(sum, kind, count, path.iter().map(|step| step.ns).sum());
    sum.tables.add(Sampled(of.clone()), [sampled]);
    add(sum, &of, &[], path, sampled);
}

/// An application in front of Postgres, in which one request in fifty waits for a row's lock.
fn shop() -> Sum {
    let mut sum = Sum::default();
    let in_app = [
        python("handle", "/venv/lib/python3.12/site-packages/flask/app.py", 9),
        python("checkout", "/srv/app.py", 30),
        python("execute", "/venv/lib/python3.12/site-packages/psycopg/cursor.py", 7),
        native("libc.so.6", "poll"),
    ];
    let in_app = add_stack(&mut sum, in_app);
    let in_lock = ["main", "heap_update", "XactLockTableWait", "LockAcquire", "WaitLatch"];
    let in_lock = in_lock.map(|name| native("postgres", name)).into_iter();
    let in_lock = add_stack(&mut sum, in_lock.chain([native("libc.so.6", "epoll_wait")]));
    let [backend, holder] = [90, 91].map(|pid| process("postgres", pid));
    let path = |lock_ns: u64| {
        let idle = step(holder, State::AwaitingClient(Some(app())), None, lock_ns, Vec::new());
        let wait = blocked("epoll_wait", Object::Unknown, Some(holder));
        let mut inner = vec![step(backend, State::Running, None, 3 * MS, Vec::new())];
        inner.extend((lock_ns > 0).then(|| step(backend, wait, in_lock, lock_ns, vec![idle])));
        let call = step(app(), calling(query(), backend), in_app, 3 * MS + lock_ns, inner);
        vec![running(MS / 2), call, running(MS / 2)]
    };
    let cart = served("POST /cart");
    add_sampled(&mut sum, &cart, 490, 10, &path(0));
    add_sampled(&mut sum, &cart, 10, 10, &path(196 * MS));
    sum.tables.add(slow(cart.clone(), path(196 * MS)), [1]);
    add_requests(&mut sum, &query(), 1000, MS);
    sum.tables.add(CallsMade { request: cart, call: query() }, [1000, 1000 * MS]);
    sum.tables.add(PeerProcess { call: query(), process: holder }, [300]);
    sum.tables.add(PeerProcess { call: query(), process: backend }, [700]);
    sum
}

fn report(sum: &Sum) -> Requests {
    Requests::new(sum, &Options::DEFAULT, &mut Quality::default())
}

fn json_with(sum: &Sum, options: &Options) -> Value {
    super::json::requests(&Requests::new(sum, options, &mut Quality::default()))
}

fn json_of(sum: &Sum) -> Value {
    json_with(sum, &Options::DEFAULT)
}

fn text_of(sum: &Sum) -> String {
    let mut text = Vec::new();
    report(sum).write_text(&mut text, "requests", 0).unwrap();
    String::from_utf8(text).unwrap()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_row_has_the_figures_of_its_kind_and_its_most_frequent_server() {
    let report = json_of(&shop());
    let expected = json!({
        "pid": 812, "comm": "app", "role": "client", "protocol": "postgres", "name": UPDATE,
        "peer": "127.0.0.1:5432", "peer_pid": 90, "peer_comm": "postgres", "count": 1000,
        "errors": 0, "total_ns": 1000 * MS, "queued_ns": 0, "p50_ns": MS, "p99_ns": MS,
        "max_ns": MS, "unfinished": 0, "lower_bounds": 0,
    });
    assert_eq!(report["rows"][1], expected);
    let top = json_with(&shop(), &Options { top: Some(1), ..Options::DEFAULT });
    assert_eq!(column(&top["rows"], "name"), json!(["POST /cart"]));
    assert_eq!(top["total"], 1500);
}

#[test]
fn a_flat_path_adds_up_and_ends_at_a_lock() {
    let path = &json_of(&shop())["slowest"][0]["path"];
    assert_eq!(column(path, "ns"), json!([MS / 2, 3 * MS, 196 * MS, MS / 2]));
    let lock = &path[2];
    assert_eq!(lock["on"], "a lock, released by postgres (91)");
    assert_eq!(lock["via"][0]["on"], "a call to postgres (90)");
    assert_eq!(lock["via"][0]["call"], UPDATE);
    assert_eq!(lock["via"][0]["frames"][1], "checkout (/srv/app.py:30)");
    assert_eq!(column(&lock["behind"], "on"), json!(["its client, app (812)"]));
}

#[test]
fn each_state_reads_plainly() {
    let mut sum = Sum::default();
    let file = || Object::File("wal".into());
    let in_python = add_stack(&mut sum, [python("take_lock", "/srv/app.py", 3)]);
    let states = [
        (State::InSocket, None),
        (State::Runnable { is_throttled: false }, None),
        (blocked("nanosleep", Object::Unknown, None), in_python),
        (blocked("fsync", file(), None), Some(u32::MAX)),
        (blocked("fcntl", file(), None), None),
        (blocked("futex", Object::Futex { address: 8, is_mutex: true }, None), None),
        (State::Unknown, None),
    ];
    let path = states.map(|(state, stack)| step(app(), state, stack, MS, Vec::new()));
    sum.tables.add(slow(served("GET /"), path.into()), [1]);
    let path = &json_of(&sum)["slowest"][0]["path"];
    let waits = ["the socket", "a CPU", "nanosleep", "fsync on file wal", "a lock", "a lock"];
    assert_eq!(column(path, "on"), json!([&waits[..], &["nothing that was recorded"]].concat()));
    assert_eq!(column(path, "inferred"), json!([false, false, false, false, false, false, true]));
    assert_eq!(path[0]["state"], "queued");
}

#[test]
fn the_slowest_are_those_asked_for_and_unfinished_ones_as_long() {
    let mut sum = Sum::default();
    for (ns, is_unfinished) in [(10, false), (20, false), (30, false), (15, true), (40, true)] {
        sum.tables.add(Slow { is_unfinished, ..slow(served("GET /"), vec![running(ns)]) }, [1]);
    }
    let chosen = |explain, threshold_ns| {
        let options = Options { wakeup: WakeupNeeds { explain, threshold_ns }, ..Options::DEFAULT };
        column(&json_with(&sum, &options)["slowest"], "duration_ns")
    };
    assert_eq!(chosen(0, None), json!([]));
    assert_eq!(chosen(1, None), json!([40, 30]));
    assert_eq!(chosen(1, Some(12)), json!([40, 30, 20, 15]));
    assert_eq!(chosen(0, Some(35)), json!([40]));
}

#[test]
fn a_bucket_weighs_as_its_requests_do_and_not_as_its_samples() {
    let mut sum = Sum::default();
    let kind = served("GET /");
    let asleep = |ns| step(app(), blocked("nanosleep", Object::Unknown, None), None, ns, vec![]);
    add_sampled(&mut sum, &kind, 900, 3, &[running(MS)]);
    add_sampled(&mut sum, &kind, 95, 1, &[running(MS), asleep(100 * MS)]);
    add_sampled(&mut sum, &kind, 5, 5, &[running(401 * MS)]);
    let comparison = &json_of(&sum)["comparisons"][0];
    assert_eq!(comparison["slow"], json!({"count": 100, "sampled": 6, "mean_ns": 116 * MS}));
    let places = &comparison["places"];
    assert_eq!(column(places, "on"), json!(["nanosleep", null]));
    assert_eq!(column(places, "slow_ns"), json!([95 * MS, 21 * MS]));
    assert_eq!(column(places, "median_ns"), json!([0, MS]));
}

#[test]
fn requests_that_all_take_as_long_are_not_compared() {
    let mut sum = Sum::default();
    add_sampled(&mut sum, &served("GET /"), 100, 10, &[running(MS)]);
    let comparison = &json_of(&sum)["comparisons"][0];
    assert_eq!([&comparison["slow"], &comparison["sentences"]], [&Value::Null, &json!([])]);
}

#[test]
fn text_leads_from_the_request_to_the_lock() {
    let text = text_of(&shop());
    let expected = [
        "app (812) to postgres (2 processes) at 127.0.0.1:5432, postgres\n",
        "POST /cart in app takes 200 ms when it is slow and 4.00 ms at the median. 196 ms of the \
         difference is postgres waiting for a lock, in XactLockTableWait, for the call \
         UPDATE carts SET total = ? from checkout (/srv/app.py:30); \
         the holder is then mostly waiting for its client, app.\n\
         A request makes 2 calls to postgres (UPDATE carts SET total = ?).\n",
        "
   199 ms  99.5%  waiting for a call to postgres (90): UPDATE carts SET total = ?
                      in checkout (/srv/app.py:30) > poll
  3.00 ms   1.5%  | postgres (90) running
   196 ms  98.0%  | postgres (90) waiting for a lock, released by postgres (91); meanwhile:
                  |     in heap_update > XactLockTableWait > LockAcquire > epoll_wait
   196 ms  98.0%  | | postgres (91) waiting for its client, app (812)
  1.00 ms   0.5%  2 shorter steps
",
    ];
    expected.iter().for_each(|part| assert!(text.contains(part), "{part}\nis not in\n{text}"));
}

#[test]
fn text_merges_processes_and_the_notes_say_what_is_not_counted() {
    let mut sum = Sum::default();
    for pid in 1..=8 {
        let kind = Kind { process: process("proxy", pid), protocol: Protocol::Tls, ..served(TURN) };
        add_requests(&mut sum, &kind, 2, MS);
        sum.tables.add(Totals(kind), [0, 0, 0, 2, 1]);
    }
    let text = text_of(&sum);
    assert!(
        text.contains("proxy (8 processes) on :8000, tls, timed by turns\n       16 "),
        "{text}"
    );
    assert!(text.ends_with("[turn] [and 8 unfinished]\n"), "{text}");
    let mut quality = Quality::default();
    Requests::new(&sum, &Options::DEFAULT, &mut quality);
    assert!(quality.notes[0].contains("16 request(s) is a lower bound"));
    assert!(quality.notes[1].starts_with("8 request(s) were unfinished"));
}

#[test]
fn a_segment_with_many_values_is_an_id_in_every_table() {
    let mut sum = Sum::default();
    for first in 'a'..='z' {
        for second in 'a'..='z' {
            add_requests(&mut sum, &served(&format!("GET /users/{first}{second}")), 1, MS);
        }
    }
    let kind = served("GET /users/alice");
    let call = step(app(), calling(served("GET /users/bob"), app()), None, MS, Vec::new());
    add_sampled(&mut sum, &kind, 1, 1, std::slice::from_ref(&call));
    sum.tables.add(slow(kind.clone(), vec![call]), [1]);
    sum.tables.add(CallsMade { request: kind, call: served("GET /users/carol") }, [1, MS]);
    let report = json_of(&sum);
    assert_eq!(column(&report["rows"], "name"), json!(["GET /users/{id}"]));
    assert_eq!(report["rows"][0]["count"], 677);
    assert!(!["alice", "bob", "carol"].iter().any(|name| report.to_string().contains(name)));

    let routed = json_with(&sum, &Options { routes: vec!["/users/me".into()], ..Options::DEFAULT });
    assert_eq!(column(&routed["rows"], "name"), json!(["GET /users/{id}", "GET /users/me"]));
}

#[test]
fn spans_fill_the_span_around_them() {
    fn depth(span: &NestedSpan) -> usize {
        let starts = span.inner.iter().map(|inner| inner.times.start).chain([span.times.end]);
        let ends =
            [span.times.start].into_iter().chain(span.inner.iter().map(|inner| inner.times.end));
        assert!(span.inner.is_empty() || starts.eq(ends), "{}", span.name);
        1 + span.inner.iter().map(depth).max().unwrap_or(0)
    }
    assert_eq!(depth(&report(&shop()).span_trees()[0].root), 4);
}

#[test]
fn changes_are_by_role_and_name() {
    let mut sum = shop();
    add_requests(&mut sum, &Kind { process: process("app", 813), ..served("POST /cart") }, 7, MS);
    let columns = report(&sum).columns(&|function| function.to_string());
    let counts = [("server POST /cart".into(), 507), (format!("client {UPDATE}"), 1000)];
    assert_eq!(columns[0].rows, counts);
}

#[test]
fn absurd_values_overflow_nothing() {
    let huge = (1 << 58) - 1;
    let mut sum = Sum::default();
    let kind = served("GET /");
    for (bucket, count, ns) in [(0, 3, huge), (bucket(1 << 62), 1, 0), (500, 0, 9)] {
        let of = Durations { kind: kind.clone(), bucket };
        sum.tables.add(of.clone(), [count, ns]);
        sum.tables.add(Sampled(of.clone()), [huge]);
        sum.tables.add(SampledTime { of, places: vec![running(0).place] }, [huge, huge]);
    }
    sum.tables.add(CallsMade { request: kind.clone(), call: query() }, [0, huge]);
    let longest = slow(kind.clone(), vec![Step { times: u32::MAX, ..running((1 << 62) - 1) }]);
    sum.tables.add(Slow { started_ns: (1 << 62) - 1, ..longest }, [1]);
    sum.tables.add(slow(kind, Vec::new()), [1]);
    assert_eq!(json_of(&sum)["rows"][0]["count"], 4);
    assert!(text_of(&sum).contains("x4294967295"));
    assert_eq!(report(&sum).span_trees().len(), 1);
}
