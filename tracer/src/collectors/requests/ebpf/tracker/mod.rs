//! From reads and writes to exchanges.

mod slices;

use std::sync::Arc;

use foldhash::HashMap;
use tracer_ebpf::requests::{Peer, Progress, Shed, Transfer, UnixName, family, tag};
use zerocopy::FromBytes;

use super::connection::{Connection, tcp_peer, unix_peer};
use super::exchange::{Exchange, Key, Moment};
use super::groups::{Group, Groups};
use super::history::History;
use super::log::Log;
use super::owners::Owners;
use super::tally::CallTotal;
use crate::backend::ebpf::recorder::task;
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::protocols::{Conversation, Event, Payload, Side};
use crate::collectors::requests::tables::{Kind, Role, TURN, UNNAMED};
use crate::model::quality::Quality;
use crate::model::task::Task;

const MAX_CONNECTIONS: usize = 250_000;
const MAX_OPEN_EXCHANGES: usize = 500_000;
/// The names of Unix sockets and the servers of calls are forgotten when there are so many. Each
/// comes just before the transfer that needs it, and a connection keeps its own.
const MAX_ANNOUNCED: usize = 1 << 16;
const SWEEP_INTERVAL_NS: u64 = 250_000_000;
/// A reply whose end nothing shows is taken to have ended if nothing follows for so long.
const PAUSE_NS: u64 = 1_000_000_000;

/// An exchange that has begun.
struct Open {
    process: Task,
    group: u64,
    is_accepted: bool,
    name: Option<(Protocol, Arc<str>)>,
    first: Moment,
    /// For a request, the last input that it has had.
    latest: Moment,
    is_lower_bound: bool,
    /// For a call: its request, and whether that is a guess.
    owner: Option<(Key, bool)>,
    /// For a request: its calls that have ended, and those that have not.
    calls: Vec<CallTotal>,
    open_calls: Vec<Key>,
}

pub struct Tracker {
    pub groups: Groups,
    pub quality: Quality,
    /// Transfers after this time are not of the session.
    pub end: u64,
    /// Since when the threads have been saying where their logs end.
    pub flushed: u64,
    /// By inode.
    connections: HashMap<u32, Connection>,
    /// The inode that each descriptor of a process has last been seen to have.
    descriptors: HashMap<(Option<u32>, u32), u32>,
    open: HashMap<Key, Open>,
    owners: Owners,
    history: History,
    unix_names: HashMap<u64, Arc<str>>,
    /// By link.
    servers: HashMap<u64, Task>,
    thread_ends: HashMap<u32, u64>,
    events: Vec<Event>,
    last_sweep: u64,
    found_closed: Vec<u32>,
}

impl Tracker {
    /// Makes a tracker that knows no group yet.
    pub fn new() -> Self {
        Self {
            groups: Groups::default(),
            quality: Quality::default(),
            end: u64::MAX,
            flushed: u64::MAX,
            connections: HashMap::default(),
            descriptors: HashMap::default(),
            open: HashMap::default(),
            owners: Owners::default(),
            history: History::default(),
            unix_names: HashMap::default(),
            servers: HashMap::default(),
            thread_ends: HashMap::default(),
            events: Vec::new(),
            last_sweep: 0,
            found_closed: Vec::new(),
        }
    }

    /// Takes a record from the ring.
    pub fn take(&mut self, record: &[u8]) {
        match u32::read_from_prefix(record).map(|(tag, _)| tag) {
            Ok(tag::TRANSFER) if let Ok((transfer, head)) = Transfer::read_from_prefix(record) => {
                self.take_transfer(&transfer, head)
            }
            Ok(tag::UNIX_NAME) if let Ok(name) = UnixName::read_from_bytes(record) => {
                announce(&mut self.unix_names, name.id, unix_peer(&name).into())
            }
            Ok(tag::PEER) if let Ok(peer) = Peer::read_from_bytes(record) => {
                announce(&mut self.servers, peer.link, task(&peer.process))
            }
            Ok(tag::PROGRESS) if let Ok(progress) = Progress::read_from_bytes(record) => {
                let is_flush = progress.time >= self.flushed;
                if is_flush {
                    self.thread_ends.insert(progress.tid, progress.position);
                }
                let Group { tally, is_active, .. } = self.groups.get(progress.group);
                *is_active = true;
                if tally.follows_threads {
                    tally.threads.add(progress);
                }
                if is_flush && tally.for_history {
                    tally.threads.note_off_cpu(&progress);
                }
            }
            Ok(tag::SHED) if let Ok(shed) = Shed::read_from_bytes(record) => {
                self.groups.get(shed.group).shed_until = shed.until
            }
            _ => {}
        }
    }

    fn take_transfer(&mut self, transfer: &Transfer, head: &[u8]) {
        let inode = transfer.socket.inode;
        let is_server = transfer.socket.is_server != 0;
        if transfer.time > self.end {
            return;
        }
        if transfer.is_garbled != 0 {
            self.quality.lose("connection_table_full", 1);
            return self.tell(inode, transfer.time, Conversation::lose);
        }
        if transfer.bytes == 0 {
            // A client may have closed only its own direction, and still wait for the reply.
            if self.connections.get(&inode).is_some_and(|known| !is_server || known.open == 0) {
                self.close(inode, transfer.time);
            }
            return;
        }
        self.note_descriptor(transfer);
        if transfer.follows_loss != 0 {
            self.tell(inode, transfer.time, Conversation::lose);
        }
        let Some(connection) = self.connections.get_mut(&inode) else {
            return self.quality.lose("connection_table_full", 1);
        };
        let side = if is_server == (transfer.is_write != 0) { Side::Server } else { Side::Client };
        let tail = &transfer.tail[..transfer.tail.len().min(transfer.tail_bytes.into())];
        let missing = u64::from(transfer.bytes).saturating_sub((head.len() + tail.len()) as u64);
        if connection.is_paused && connection.open == 0 && side == Side::Server {
            self.quality.lose("replies_doubtful", 1);
        }
        let mut events = std::mem::take(&mut self.events);
        let payload = Payload { head, missing, tail };
        connection.conversation.take(
            side,
            payload,
            &mut self.groups.get(transfer.group).namer,
            &mut events,
        );
        connection.last_transfer = transfer.time;
        connection.is_paused = false;

        let now = Moment::of(transfer);
        if side == Side::Client {
            connection.last_request = Some(now);
        }
        events.iter().for_each(|event| self.apply(inode, event, now, transfer.is_lower_bound != 0));
        for event in events.drain(..) {
            if let Event::Began(id) = event {
                self.relate((inode, id), is_server);
            }
        }
        self.events = events;
        if side == Side::Server {
            self.note_reply(inode, now);
        }
    }

    /// Makes the transfer's connection if that is new, and closes the one that had its descriptor.
    fn note_descriptor(&mut self, transfer: &Transfer) {
        let Transfer { socket, descriptor, .. } = *transfer;
        let process = task(&transfer.process);
        if !self.connections.contains_key(&socket.inode) && self.connections.len() < MAX_CONNECTIONS
        {
            let peer = match socket.family {
                family::UNIX => self.unix_names.get(&socket.address[0]).cloned(),
                _ => Some(tcp_peer(&socket).into()),
            };
            let peer = peer.unwrap_or_else(|| UNNAMED.into());
            self.connections.insert(socket.inode, Connection::new(socket, peer, process));
        }
        let Some(connection) = self.connections.get_mut(&socket.inode) else { return };
        let old = connection.descriptor.map(|descriptor| (connection.process.id, descriptor));
        connection.process = process;
        connection.group = transfer.group;
        if descriptor == u32::MAX || old == Some((process.id, descriptor)) {
            return;
        }
        connection.descriptor = Some(descriptor);
        old.inspect(|old| _ = self.descriptors.remove(old));
        if let Some(earlier) = self.descriptors.insert((process.id, descriptor), socket.inode)
            && let Some(closed) = self.connections.get_mut(&earlier)
        {
            closed.descriptor = None;
            let time = closed.last_seen();
            self.close(earlier, time);
        }
    }

    /// Tells a conversation of something other than a transfer.
    fn tell(&mut self, inode: u32, time: u64, what: fn(&mut Conversation, &mut Vec<Event>)) {
        let mut events = Vec::new();
        let connection = self.connections.get_mut(&inode);
        connection.into_iter().for_each(|known| what(&mut known.conversation, &mut events));
        let now = Moment { time, arrived: time, ..Moment::default() };
        events.iter().for_each(|event| self.apply(inode, event, now, false));
    }

    fn close(&mut self, inode: u32, time: u64) {
        self.tell(inode, time, Conversation::close);
        let Some(connection) = self.connections.remove(&inode) else { return };
        let descriptor = connection.descriptor.map(|number| (connection.process.id, number));
        descriptor.inspect(|descriptor| _ = self.descriptors.remove(descriptor));
        if connection.socket.is_server == 0 {
            self.servers.remove(&connection.socket.link);
        }
    }

    fn apply(&mut self, inode: u32, event: &Event, now: Moment, is_lower_bound: bool) {
        let Some(connection) = self.connections.get_mut(&inode) else { return };
        match *event {
            Event::Began(_) if self.open.len() >= MAX_OPEN_EXCHANGES => {
                self.quality.lose("connection_table_full", 1)
            }
            Event::Began(id) => {
                connection.open += 1;
                connection.latest = Some(id);
                let process = connection.process;
                // A request that only its reply shows had come by the client's last transfer.
                let first = connection.last_request.unwrap_or(now);
                let is_lower_bound = is_lower_bound || first.position != now.position;
                if connection.socket.is_server != 0 {
                    self.owners.open(process.id.unwrap_or(0), first.tid, (inode, id));
                }
                let open = Open {
                    process,
                    group: connection.group,
                    is_accepted: false,
                    name: None,
                    first,
                    latest: first,
                    is_lower_bound,
                    owner: None,
                    calls: Vec::new(),
                    open_calls: Vec::new(),
                };
                self.open.insert((inode, id), open);
            }
            Event::Named(id, ref name) => {
                let name = (connection.conversation.protocol(), name.clone());
                self.open.entry((inode, id)).and_modify(|open| open.name = Some(name));
            }
            Event::Accepted(id) => {
                _ = self.open.entry((inode, id)).and_modify(|open| open.is_accepted = true)
            }
            Event::Ended { id, is_error } => self.count((inode, id), now, Some(is_error)),
            Event::EndedEarlier { id, is_error } => {
                let last = connection.last_reply.unwrap_or(now);
                self.count((inode, id), last, Some(is_error))
            }
            Event::Abandoned(id) => self.count((inode, id), now, None),
            Event::Withdrawn(id) => _ = self.remove((inode, id)),
            Event::Doubtful => self.quality.lose("replies_doubtful", 1),
            Event::Uncounted => self.quality.lose("requests_uncounted", 1),
        }
    }

    /// Ties a new call to its request, or makes a new request a candidate for that.
    fn relate(&mut self, key: Key, is_server: bool) {
        let Some(open) = self.open.get_mut(&key) else { return };
        let pid = open.process.id.unwrap_or(0);
        let name = open.name.as_ref().map(|(_, name)| name);
        if is_server {
            return self.owners.has_input(pid, key, open.first, name.cloned());
        }
        open.owner = self.owners.choose(pid, open.first, name.map(|name| &**name));
        if let Some(request) = open.owner.and_then(|(owner, _)| self.open.get_mut(&owner)) {
            request.open_calls.push(key);
        }
    }

    /// Only the next turn will show that a reply has ended, which is too late for its request's
    /// path. So for now it is taken to have.
    fn note_reply(&mut self, inode: u32, now: Moment) {
        let Some(connection) = self.connections.get_mut(&inode) else { return };
        connection.last_reply = Some(now);
        if connection.open == 1
            && matches!(connection.conversation.protocol(), Protocol::Tls | Protocol::Unknown)
            && let Some(key) = connection.latest.map(|id| (inode, id))
            && let Some(exchange) = self.exchange(key, now)
        {
            self.wake_owner(&exchange);
            self.history.add(exchange);
        }
    }

    fn wake_owner(&mut self, call: &Exchange) {
        if let Some(key) = call.owner
            && let Some(request) = self.open.get_mut(&key)
            && call.last.position != 0
            && call.last.time > request.latest.time
        {
            request.latest = call.last;
            self.owners.has_input(request.process.id.unwrap_or(0), key, call.last, None);
        }
    }

    /// Returns an open exchange as it would be if it ended at `last`.
    fn exchange(&mut self, key: Key, last: Moment) -> Option<Exchange> {
        let open = self.open.get(&key)?;
        let connection = self.connections.get(&key.0)?;
        let (protocol, name) =
            open.name.clone().unwrap_or_else(|| match connection.conversation.protocol() {
                protocol @ (Protocol::Tls | Protocol::Unknown) => (protocol, TURN.into()),
                protocol => (protocol, UNNAMED.into()),
            });
        let role = if connection.socket.is_server != 0 { Role::Server } else { Role::Client };
        let kind =
            Kind { process: open.process, role, protocol, name, peer: connection.peer.clone() };
        let link = connection.socket.link;
        Some(Exchange {
            key,
            group: open.group,
            kind: self.groups.get(open.group).tally.intern(kind),
            link,
            server: self.servers.get(&link).copied().filter(|_| role == Role::Client),
            first: open.first,
            last,
            is_error: false,
            has_succeeded: false,
            is_unfinished: false,
            is_lower_bound: open.is_lower_bound,
            owner: open.owner.map(|(owner, _)| owner),
            is_shared: open.owner.is_some_and(|(_, is_guess)| is_guess),
            awaited_call: None,
        })
    }

    /// Takes an exchange out. Also returns whether a request has had its first thread to itself.
    fn remove(&mut self, key: Key) -> Option<(Open, bool)> {
        let open = self.open.remove(&key)?;
        let connection = self.connections.get_mut(&key.0)?;
        connection.open -= 1;
        let is_alone = connection.socket.is_server != 0
            && self.owners.close(open.process.id.unwrap_or(0), open.first.tid, key);
        if let Some(request) = open.owner.and_then(|(owner, _)| self.open.get_mut(&owner))
            && let Some(place) = request.open_calls.iter().position(|call| *call == key)
        {
            request.open_calls.swap_remove(place);
        }
        Some((open, is_alone))
    }

    /// Counts an exchange that has ended, with an error or not, or else is left unfinished.
    fn count(&mut self, key: Key, last: Moment, is_error: Option<bool>) {
        let Some(mut exchange) = self.exchange(key, last) else { return };
        let Connection { last_reply, socket, .. } = self.connections[&key.0];
        let Some((mut open, is_alone)) = self.remove(key) else { return };
        exchange.is_error = is_error == Some(true);
        exchange.is_unfinished = is_error.is_none();
        let is_http = matches!(exchange.kind.protocol, Protocol::Http | Protocol::Http2);
        exchange.has_succeeded = is_error == Some(false) && (open.is_accepted || !is_http);
        // Its reply may only have been shed, and the history's readers cannot tell whose were.
        let Group { tally, shed_until, .. } = self.groups.get(open.group);
        if exchange.is_unfinished && tally.for_history && exchange.start() <= *shed_until {
            return;
        }
        // In an unknown protocol, a goodbye needs no reply, and nor does a local log.
        let expects_reply =
            last.time == self.end && (last_reply.is_some() || socket.family == family::TCP);
        if exchange.is_unfinished && exchange.kind.protocol == Protocol::Unknown && !expects_reply {
            return;
        }
        if exchange.is_served() {
            exchange.is_shared = !is_alone;
            if last.position == 0 {
                exchange.last = self.last_sign_of(&open, last.time);
            }
            for key in open.open_calls {
                let reply = self.connections.get(&key.0).and_then(|known| known.last_reply);
                let Some(call) = self.exchange(key, reply.unwrap_or(last)) else { continue };
                if reply.is_none_or(|reply| reply.time < call.start()) {
                    exchange.awaited_call = Some(call.link).filter(|_| exchange.is_unfinished);
                }
                CallTotal::add(&mut open.calls, &call);
            }
        } else {
            self.wake_owner(&exchange);
            let owner = exchange.owner.and_then(|owner| self.open.get_mut(&owner));
            owner.into_iter().for_each(|request| CallTotal::add(&mut request.calls, &exchange));
        }
        self.groups.get(exchange.group).tally.count(&exchange, &open.calls);
        self.history.add(exchange);
    }

    /// Returns where the path of an unfinished request ends: in the thread that has had it last.
    fn last_sign_of(&self, request: &Open, time: u64) -> Moment {
        let tid = request.latest.tid;
        let position = self.thread_ends.get(&tid).copied().unwrap_or(0);
        Moment { time, arrived: time, position, tid }
    }

    /// Ends the replies after which nothing has come, and the connections that have been closed.
    pub fn sweep(&mut self, now: u64, is_open: impl Fn(&Connection) -> bool) {
        if now < self.last_sweep + SWEEP_INTERVAL_NS || now > self.end {
            return;
        }
        self.last_sweep = now;
        let mut paused = Vec::new();
        let mut closed = Vec::new();
        for (&inode, connection) in &mut self.connections {
            if connection.open > 0
                && !connection.is_paused
                && now > connection.last_transfer + PAUSE_NS
            {
                connection.is_paused = true;
                paused.push(inode);
            }
            match connection.is_due(now).then(|| is_open(connection)) {
                Some(true) => connection.checked = now,
                Some(false) => closed.push(inode),
                None => {}
            }
        }
        paused.into_iter().for_each(|inode| self.tell(inode, now, Conversation::pause));
        // Its last transfers may have come since the ring was drained, so this waits for one more
        // sweep.
        for inode in std::mem::replace(&mut self.found_closed, closed) {
            if let Some(time) = self.connections.get(&inode).map(Connection::last_seen) {
                self.close(inode, time);
            }
        }
    }

    /// Counts all that is still open at the end of the session.
    pub fn finish(&mut self, is_open: impl Fn(&Connection) -> bool) {
        let busy = self.connections.iter().filter(|(_, connection)| connection.open > 0);
        let busy = busy.map(|(inode, known)| (*inode, is_open(known), known.last_seen()));
        for (inode, is_open, last_seen) in busy.collect::<Vec<_>>() {
            match is_open {
                true => self.tell(inode, self.end, Conversation::pause),
                false => self.close(inode, last_seen),
            }
        }
        // A request is older than its calls, and goes first so as to find them still open.
        let mut keys: Vec<_> =
            self.open.iter().map(|(key, open)| (open.first.time, *key)).collect();
        keys.sort_unstable();
        let end = Moment { time: self.end, arrived: self.end, ..Moment::default() };
        keys.into_iter().for_each(|(_, key)| self.count(key, end, None));
    }

    /// Works out the paths that are wanted, of the exchanges that have ended by this time.
    pub fn explain(&mut self, log: &impl Log, until: u64) {
        self.groups
            .by_id
            .values_mut()
            .for_each(|group| group.tally.explain(log, &self.history, until));
    }
}

fn announce<T>(table: &mut HashMap<u64, T>, key: u64, value: T) {
    if table.len() >= MAX_ANNOUNCED {
        table.clear();
    }
    table.insert(key, value);
}
