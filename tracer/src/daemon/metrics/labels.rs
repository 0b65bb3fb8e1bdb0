//! The labels of a group's requests.
//!
//! Anyone who can reach a service chooses its requests, and anyone who can reach the daemon reads
//! these labels. So a name is one only if the configuration has it, or if the service has often
//! accepted it. Each kind of value has a limit of its own, so that none can crowd out another.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{REQUEST_DURATIONS, REQUEST_ERRORS, REQUEST_TIME, REQUESTS};
use crate::collectors::requests::Route;
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::tables::{BOUNDS_US, Bounded, Kind, PeerProcess, Role, Totals};
use crate::model::metric::{Count, Metric, OTHER};
use crate::model::table::Tables;
use crate::model::task::Identity;

const SUCCESSES: u64 = 10;
/// The count of successes begins anew when so many names are waiting for theirs.
const MAX_CANDIDATES: usize = 1000;
/// For each role.
const MAX_PEERS: usize = 32;
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// The group of each process that serves requests.
pub type Servers = HashMap<Identity, Arc<str>>;

#[derive(Default)]
pub struct Labels {
    /// By role.
    peers: [HashSet<Arc<str>>; 2],
    /// The group that has last been seen to answer at an address.
    groups: HashMap<Arc<str>, Arc<str>>,
    /// By role, each with its peer.
    learnt: [HashSet<(Arc<str>, Arc<str>)>; 2],
    successes: HashMap<(Role, Arc<str>, Arc<str>), u64>,
}

impl Labels {
    /// Returns what a slice adds to the metrics of requests. Each role learns up to `max_names`.
    pub fn count(
        &mut self,
        tables: &Tables,
        servers: &Servers,
        routes: &[Route],
        max_names: usize,
    ) -> [(&'static Metric, Vec<Count>); 4] {
        for (PeerProcess { call, process }, _) in tables.rows::<PeerProcess, 0>() {
            if let Some(group) = servers.get(&process.identity()) {
                if self.groups.len() >= MAX_CANDIDATES {
                    self.groups.clear();
                }
                self.groups.insert(call.peer.clone(), group.clone());
            }
        }
        for (Bounded { kind, .. }, [.., successes]) in tables.rows::<Bounded, 3>() {
            if successes > 0 && !is_named_by(routes, kind) {
                self.learn(kind, successes, max_names);
            }
        }

        let [mut requests, mut errors, mut time, mut durations] = [const { Vec::new() }; 4];
        for (Bounded { kind, bounds }, [count, ns]) in tables.rows() {
            let [role, peer, name] = &self.of(kind, routes);
            requests.push(Count::new([role, peer, name], count));
            time.push(Count::new([role, peer, name], ns));
            durations.push(Count::new([role, peer], count).for_slot((*bounds).into()));
            durations.push(Count::new([role, peer], ns).for_slot(BOUNDS_US.len() + 1));
        }
        for (Totals(kind), [count]) in tables.rows() {
            let [role, peer, name] = &self.of(kind, routes);
            errors.push(Count::new([role, peer, name], count));
        }
        [
            (&REQUESTS, requests),
            (&REQUEST_ERRORS, errors),
            (&REQUEST_TIME, time),
            (&REQUEST_DURATIONS, durations),
        ]
    }

    /// Returns the label of what a client has called or waited for: its group, or else its address.
    pub fn callee(
        &mut self,
        address: Option<&Arc<str>>,
        group: Option<&Arc<str>>,
    ) -> Option<Arc<str>> {
        let name = group.or_else(|| self.groups.get(address?)).or(address)?.clone();
        Some(self.admit_peer(Role::Client, name))
    }

    fn admit_peer(&mut self, role: Role, name: Arc<str>) -> Arc<str> {
        let known = &mut self.peers[role as usize];
        if known.len() < MAX_PEERS {
            known.insert(name.clone());
        }
        if known.contains(&name) { name } else { OTHER.into() }
    }

    fn peer(&mut self, kind: &Kind) -> Arc<str> {
        let group = self.groups.get(&kind.peer).filter(|_| kind.role == Role::Client);
        self.admit_peer(kind.role, group.unwrap_or(&kind.peer).clone())
    }

    fn learn(&mut self, kind: &Kind, successes: u64, max_names: usize) {
        let named = (self.peer(kind), kind.name.clone());
        let learnt = &mut self.learnt[kind.role as usize];
        // Such a name is tracer's word for one that it could not read.
        if kind.name.starts_with('[') || learnt.len() >= max_names || learnt.contains(&named) {
            return;
        }
        if self.successes.len() >= MAX_CANDIDATES {
            self.successes.clear();
        }
        let so_far =
            self.successes.entry((kind.role, named.0.clone(), named.1.clone())).or_default();
        *so_far += successes;
        if *so_far >= SUCCESSES {
            learnt.insert(named);
        }
    }

    fn of(&mut self, kind: &Kind, routes: &[Route]) -> [Arc<str>; 3] {
        let peer = self.peer(kind);
        let is_route = kind.name.split_once(' ').is_some_and(|(method, path)| {
            METHODS.contains(&method) && routes.iter().any(|route| route.as_str() == path)
        });
        let is_learnt = !is_named_by(routes, kind)
            && self.learnt[kind.role as usize].contains(&(peer.clone(), kind.name.clone()));
        let role = if kind.role == Role::Server { "server" } else { "client" };
        [role.into(), peer, if is_route || is_learnt { kind.name.clone() } else { OTHER.into() }]
    }
}

/// A group that has routes learns no paths. It may answer any path with success, or pass its clients'
/// paths on to a server that does.
fn is_named_by(routes: &[Route], kind: &Kind) -> bool {
    !routes.is_empty() && matches!(kind.protocol, Protocol::Http | Protocol::Http2)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::model::task::Task;

    /// Each request has its name, its count and its successes.
    fn names(labels: &mut Labels, routes: &[&str], requests: &[(&str, u64, u64)]) -> Vec<String> {
        let mut tables = Tables::default();
        for &(name, count, successes) in requests {
            let kind = Kind {
                process: Task::new(1, Default::default()),
                role: Role::Server,
                protocol: Protocol::Http,
                name: name.into(),
                peer: ":80".into(),
            };
            tables.add(Bounded { kind, bounds: 0 }, [count, count, successes]);
        }
        let routes = Vec::from_iter(routes.iter().map(|route| Route::parse(route).unwrap()));
        let [(_, counts), ..] = labels.count(&tables, &Servers::default(), &routes, 2);
        let mut sums = BTreeMap::<_, u64>::new();
        counts
            .iter()
            .for_each(|count| *sums.entry(&count.key.labels[2]).or_default() += count.amount);
        sums.iter().map(|(name, count)| format!("{name} {count}")).collect()
    }

    #[test]
    fn a_name_is_learnt_from_its_successes_and_keeps_its_place() {
        let labels = &mut Labels::default();
        let first = [("GET /a", 9, 9), ("GET /insult", 500, 0), ("[unnamed]", 50, 50)];
        assert_eq!(names(labels, &[], &first), ["other 559"]);
        let second = [("GET /a", 1, 1), ("GET /b", 10, 10), ("GET /c", 10, 10)];
        assert_eq!(names(labels, &[], &second), ["GET /a 1", "GET /b 10", "other 10"]);
        assert_eq!(names(labels, &[], &[("GET /a", 3, 0)]), ["GET /a 3"]);
    }

    #[test]
    fn with_routes_a_client_can_choose_neither_a_path_nor_a_method() {
        let requests = [("GET /u/{name}", 1, 0), ("INSULT /u/{name}", 20, 20), ("GET /b", 30, 30)];
        let named = names(&mut Labels::default(), &["/u/{name}"], &requests);
        assert_eq!(named, ["GET /u/{name} 1", "other 50"]);
    }
}
