//! Stories of threads and sockets, told to the tracker as the kernel would tell them.

use std::collections::BTreeMap;

use proptest::prelude::*;
use tracer_ebpf::requests::{self, Header, Progress, Socket, Transfer, entry, family, tag};
use tracer_ebpf::schedule::TaskName;
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::log::Log;
use super::tracker::Tracker;
use crate::arch::calls::ARCHITECTURE;
use crate::collectors::requests::path::{State, Step};
use crate::collectors::requests::tables::{CallsMade, Role, Slow};
use crate::model::options::{Options, WakeupNeeds};
use crate::model::plan::Needs;
use crate::model::slice::Slice;
use crate::model::table::Table;

const MS: u64 = 1_000_000;
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const GET: &[u8] = b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n";
const NIL: &[u8] = b"$-1\r\n";

fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: here\r\n\r\n").into()
}

/// One end of the connection with this number.
#[derive(Clone, Copy)]
struct End(u32, Role);

/// Times are in milliseconds. The threads 10 to 19 are of process 10, and so on.
struct Story {
    tracker: Tracker,
    entries: Entries,
    last: BTreeMap<u32, u64>,
}

struct Entries(Vec<requests::Entry>);

impl Log for Entries {
    fn raw(&self, position: u64) -> Option<requests::Entry> {
        self.0.get((position as usize).checked_sub(1)?).copied()
    }
}

fn process_of(tid: u32) -> TaskName {
    TaskName { id: tid / 10 * 10, ..TaskName::new_zeroed() }
}

impl Story {
    fn new() -> Self {
        let wakeup = WakeupNeeds { explain: 100, threshold_ns: None };
        let needs = Needs::of([], Options { wakeup, ..Options::DEFAULT });
        let mut tracker = Tracker::new();
        tracker.groups.follow(&[(0, &needs)].into()).unwrap();
        Self { tracker, entries: Entries(Vec::new()), last: BTreeMap::new() }
    }

    fn log(&mut self, tid: u32, header: Header, body: impl IntoBytes + Immutable) -> u64 {
        let position = self.entries.0.len() as u64 + 1;
        let previous = self.last.insert(tid, position).unwrap_or(0);
        let mut entry = requests::Entry { previous, header, ..FromZeros::new_zeroed() };
        body.write_to_prefix(entry.body.as_mut_bytes()).unwrap();
        self.entries.0.push(entry);
        position
    }

    fn transfer(&mut self, tid: u32, end: End, kind: u8, [arrived, time]: [u64; 2], bytes: &[u8]) {
        let is_server = u8::from(end.1 == Role::Server);
        let link = end.0.into();
        let mark = requests::Mark { time: time * MS, link, is_server: is_server.into() };
        let inode = 2 * end.0 + u32::from(is_server);
        let transfer = Transfer {
            tag: tag::TRANSFER,
            tid,
            process: process_of(tid),
            socket: Socket { link, inode, family: family::TCP, is_server, ..Socket::new_zeroed() },
            time: time * MS,
            arrived: arrived * MS,
            position: self.log(tid, Header { kind, ..Header::default() }, mark),
            bytes: bytes.len() as u32,
            descriptor: inode,
            is_write: (kind == entry::WRITE).into(),
            ..Transfer::new_zeroed()
        };
        self.tracker.take(&[transfer.as_bytes(), bytes].concat());
    }

    fn reads(&mut self, tid: u32, end: End, arrived: u64, time: u64, bytes: &[u8]) {
        self.transfer(tid, end, entry::READ, [arrived, time], bytes);
    }

    fn writes(&mut self, tid: u32, end: End, time: u64, bytes: &[u8]) {
        self.transfer(tid, end, entry::WRITE, [time; 2], bytes);
    }

    fn waits(&mut self, tid: u32, call: &str, [left, woken]: [u64; 2], waker: Option<u32>) {
        let waker_position = waker.and_then(|waker| self.last.get(&waker)).copied().unwrap_or(0);
        if let Some(waker) = waker.map(process_of).filter(|waker| waker.id != process_of(tid).id) {
            self.log(tid, Header { kind: entry::WAKER, ..Header::default() }, waker);
        }
        let pause = requests::Pause {
            left: left * MS,
            woken: woken * MS,
            resumed: woken * MS,
            throttled_ns: 0,
            waker_position,
            waker_tid: waker.unwrap_or(0),
            place: left as u32,
        };
        let call = ARCHITECTURE.abis[0].syscall_number(call).unwrap() as i32;
        self.log(tid, Header { kind: entry::PAUSE, call, ..Header::default() }, pause);
    }

    /// Ends the session, and returns the slowest and the other tables.
    fn end(mut self, time: u64) -> (Vec<Slow>, Slice) {
        self.tracker.end = time * MS;
        self.tracker.flushed = time * MS;
        for (&tid, &position) in &self.last {
            let process = process_of(tid);
            let time = time * MS;
            let end = Progress {
                tag: tag::PROGRESS,
                tid,
                process,
                position,
                time,
                ..Progress::new_zeroed()
            };
            self.tracker.take(end.as_bytes());
        }
        self.tracker.finish(|_| true);
        self.tracker.explain(&self.entries, u64::MAX);
        let (rows, _) = self.tracker.groups.get(0).tally.take_paths(|time| time);
        let mut slice = Slice::default();
        self.tracker.groups.get(0).tally.take_counts(slice.tables());
        slice.quality = self.tracker.quality;
        (rows.rows::<Slow, 1>().map(|(slow, _)| slow.clone()).collect(), slice)
    }

    /// Returns the path of the slowest request of this name, in a line.
    fn path_of(self, name: &str, end: u64) -> String {
        let (slowest, _) = self.end(end);
        line(&slowest.iter().find(|slow| *slow.kind.name == *name).unwrap().path)
    }
}

fn line(steps: &[Step]) -> String {
    let words = |step: &Step| {
        let what = match &step.place.state {
            State::Calling(callee) => callee.name.to_string(),
            State::Blocked { call, .. } => call.clone().unwrap(),
            State::AwaitingClient(_) => "client".into(),
            state => format!("{state:?}"),
        };
        let guess = if step.is_inferred { "?" } else { "" };
        let inner =
            if step.inner.is_empty() { String::new() } else { format!(" [{}]", line(&step.inner)) };
        format!("{}:{what}{guess} {}{inner}", step.tid, step.ns / MS)
    };
    steps.iter().map(words).collect::<Vec<_>>().join(", ")
}

const fn server(connection: u32) -> End {
    End(connection, Role::Server)
}

const fn client(connection: u32) -> End {
    End(connection, Role::Client)
}

#[test]
fn a_path_goes_through_a_pool_to_a_call_and_into_its_server() {
    let mut story = Story::new();
    story.waits(10, "epoll_pwait", [1, 10], None);
    story.reads(10, server(1), 10, 11, &get("/cart"));
    story.waits(11, "futex", [1, 13], Some(10));
    story.writes(11, client(2), 15, GET);
    story.waits(20, "epoll_pwait", [1, 15], None);
    story.reads(20, server(2), 15, 15, GET);
    story.waits(20, "fsync", [16, 50], None);
    story.writes(20, server(2), 51, NIL);
    story.waits(11, "recvfrom", [15, 51], None);
    story.reads(11, client(2), 51, 51, NIL);
    story.writes(11, server(1), 55, OK);
    assert_eq!(
        story.path_of("GET /cart", 99),
        "10:InSocket 1 [10:Running 1], 10:Running 2, 11:Running 2, \
         11:GET? 36 [20:Running 1, 20:fsync 34, 20:Running 1], 11:Running 4"
    );
}

#[test]
fn a_wait_for_a_lock_shows_its_holder_and_the_client_that_keeps_that_waiting() {
    let mut story = Story::new();
    story.waits(30, "clock_nanosleep", [1, 40], None);
    story.reads(10, server(1), 10, 10, &get("/pay"));
    story.writes(30, client(2), 41, GET);
    story.waits(20, "epoll_pwait", [1, 41], None);
    story.reads(20, server(2), 41, 41, GET);
    story.waits(10, "futex", [12, 43], Some(20));
    story.writes(20, server(2), 44, NIL);
    story.reads(30, client(2), 44, 44, NIL);
    story.writes(10, server(1), 45, OK);
    assert_eq!(
        story.path_of("GET /pay", 99),
        "10:Running 2, 10:futex 31 [20:client 29 [30:clock_nanosleep 28, 30:Running 1], \
         20:Running 2], 10:Running 2"
    );
}

#[test]
fn on_an_event_loop_the_time_of_other_requests_is_a_marked_guess() {
    let mut story = Story::new();
    story.reads(10, server(1), 10, 10, &get("/first"));
    story.reads(10, server(2), 11, 11, &get("/second"));
    story.reads(10, server(3), 12, 12, &get("/third"));
    story.waits(10, "clock_nanosleep", [12, 60], None);
    story.writes(10, server(3), 60, OK);
    story.writes(10, server(1), 62, OK);
    assert_eq!(
        story.path_of("GET /first", 99),
        "10:Running? 1, 10:BehindOthers? 49 [10:Running? 1, 10:clock_nanosleep? 48], 10:Running? 2"
    );
}

#[test]
fn an_unfinished_request_is_still_in_its_call() {
    let mut story = Story::new();
    story.reads(10, server(1), 10, 10, &get("/stuck"));
    story.writes(10, client(2), 12, GET);
    story.reads(20, server(2), 12, 12, GET);
    story.waits(10, "recvfrom", [12, 100], None);
    story.waits(20, "futex", [13, 100], None);
    assert_eq!(
        story.path_of("GET /stuck", 100),
        "10:Running 2, 10:GET 88 [20:Running 1, 20:futex 87]"
    );
}

#[test]
fn many_calls_are_counted_for_their_request_and_merged_in_its_path() {
    let mut story = Story::new();
    story.reads(10, server(1), 1, 1, &get("/list"));
    for time in (2..402).step_by(2) {
        story.writes(10, client(2), time, GET);
        story.reads(10, client(2), time + 1, time + 1, NIL);
    }
    story.writes(10, server(1), 402, OK);
    let (slowest, mut slice) = story.end(500);
    let calls: Vec<_> = slice.tables().rows::<CallsMade, 3>().map(|(_, values)| values).collect();
    assert_eq!(calls, [[200, 200 * MS, 0]]);
    assert_eq!(line(&slowest[0].path), "10:Running 201, 10:GET 200");
    assert_eq!(slowest[0].path[1].times, 200);
}

/// Returns a message of Postgres's protocol.
fn message(tag: u8, body: &str) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

#[test]
fn a_statement_that_is_answered_just_after_a_long_transaction_has_waited_for_it() {
    let path = |replied: u64| {
        let mut story = Story::new();
        let done = [message(b'C', "OK\0"), message(b'Z', "T")].concat();
        story.writes(11, client(3), 1, &message(b'Q', "BEGIN\0"));
        story.reads(11, client(3), 2, 2, &done);
        story.reads(10, server(1), 10, 10, &get("/pay"));
        story.writes(10, client(2), 10, &message(b'Q', "DELETE FROM t\0"));
        story.waits(11, "clock_nanosleep", [3, 50], None);
        story.writes(11, client(3), 50, &message(b'Q', "COMMIT\0"));
        story.reads(11, client(3), 51, 51, &done);
        story.reads(10, client(2), replied, replied, &done);
        story.writes(10, server(1), replied, OK);
        story.path_of("GET /pay", 99)
    };
    assert_eq!(
        path(51),
        "10:DELETE FROM t 41 [10:BehindTransaction? 41 [11:clock_nanosleep 40, 11:Running 1]]"
    );
    assert_eq!(path(70), "10:DELETE FROM t 60");
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// Clocks disagree, entries are lost, and threads wake each other in circles.
    #[test]
    fn every_path_adds_up_whatever_the_log_says(
        acts in prop::collection::vec((0..3u8, 0..4usize, 0..4u32, any::<bool>(), 0..9u64), 0..120),
    ) {
        let threads = [10, 11, 20, 21];
        let mut story = Story::new();
        for (&(act, thread, other, is_server, back), time) in acts.iter().zip(10..) {
            let tid = threads[thread];
            let end = if is_server { server(other) } else { client(other) };
            match act {
                0 => story.reads(tid, end, time - back, time, if is_server { GET } else { NIL }),
                1 => story.writes(tid, end, time - back / 4, if is_server { NIL } else { GET }),
                _ => story.waits(tid, "ppoll", [time - back, time], Some(threads[other as usize])),
            }
        }
        for slow in story.end(200).0 {
            prop_assert_eq!(slow.check(), Ok(()), "{}", line(&slow.path));
        }
    }
}
