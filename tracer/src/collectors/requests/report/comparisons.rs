//! For each name that is served: how its slow requests differ from its median ones, and the calls
//! that a request makes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_ebpf::histogram::bucket;

use super::names::Names;
use super::places::{Detail, Doing, Place, Places};
use super::rows::{self, Figures, Row};
use crate::collectors::requests::path::{self, State};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::tables::{CallsMade, Kind, Role, Sampled, SampledTime};
use crate::model::name::Comm;
use crate::model::table::Tables;

/// The median requests are within this many buckets of the median, which is about 10%.
const NEAR_BUCKETS: u16 = 2;
/// If none of those is sampled, the nearest that is stands in, up to a factor of two away.
const FAR_BUCKETS: u16 = 16;
/// Of the two sides, the slow requests come before the median ones.
const SLOW: usize = 0;

/// The requests of one name, in all processes of one name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub comm: Comm,
    pub protocol: Protocol,
    pub name: Arc<str>,
}

pub struct Comparison {
    pub subject: Subject,
    pub count: u64,
    pub total_ns: u64,
    /// `None` unless there are paths both of slow requests and of faster, median ones.
    pub contrast: Option<Contrast>,
    /// The one that takes the most time first.
    pub backends: Vec<Backend>,
}

pub struct Contrast {
    pub slow: Side,
    pub median: Side,
    /// The place where the slow ones lose the most is first.
    pub differences: Vec<Difference>,
}

/// The slow requests, or the median ones.
pub struct Side {
    pub count: u64,
    /// How many of them have paths.
    pub sampled: u64,
    pub mean_ns: u64,
}

/// The mean time of a request in one place, on each side.
pub struct Difference {
    /// The waits that it is within, the outermost first.
    pub via: Vec<Site>,
    pub site: Site,
    /// At a queue or a lock, what those in the way were doing for most of the slow ones' time.
    pub behind: Option<Site>,
    pub slow_ns: u64,
    pub median_ns: u64,
    pub is_inferred: bool,
}

/// As much of a place as is the same in every process of one name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub comm: Comm,
    pub doing: Doing,
    pub function: Option<String>,
}

/// The calls to one address.
pub struct Backend {
    pub peer: Arc<str>,
    /// Of the local process that served the most calls there.
    pub comm: Option<Comm>,
    pub calls: Calls,
    /// The most frequent first.
    pub by_name: Vec<(Arc<str>, Calls)>,
}

/// Those of all requests together.
#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub count: u64,
    pub ns: u64,
    /// Some were given to their request by a guess.
    pub is_inferred: bool,
}

impl Calls {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            ns: self.ns + other.ns,
            is_inferred: self.is_inferred || other.is_inferred,
        }
    }
}

/// What the tables have on one subject.
#[derive(Default)]
struct Evidence<'a> {
    /// By bucket, how many requests have paths.
    sampled: BTreeMap<u16, u64>,
    /// Each with its time, and the part of that which is inferred.
    times: Vec<(&'a SampledTime, [u64; 2])>,
    /// By address, and then by name.
    calls: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Calls>>,
}

/// Returns a comparison for each name that has finished requests, the one with the most time first.
pub fn all(tables: &Tables, rows: &[Row], names: &Names, places: &mut Places) -> Vec<Comparison> {
    let in_role = |role| rows.iter().filter(move |row| row.kind.role == role);
    let servers: BTreeMap<_, _> = rows::merge_by(in_role(Role::Client), |row| &*row.kind.peer)
        .into_iter()
        .filter_map(|calls| Some((calls.key, calls.figures.server()?.comm)))
        .collect();
    let mut evidence = gather(tables, names);
    let mut served = rows::merge_by(in_role(Role::Server), |row| subject(&row.kind));
    served.retain(|served| served.figures.count() > 0);
    let compare = |served: rows::Merged<Subject>| {
        let evidence = evidence.remove(&served.key).unwrap_or_default();
        Comparison {
            subject: served.key,
            count: served.figures.count(),
            total_ns: served.figures.total_ns(),
            contrast: contrast(&served.figures, &evidence, places),
            backends: backends(evidence, &servers),
        }
    };
    served.into_iter().map(compare).collect()
}

fn subject(kind: &Kind) -> Subject {
    Subject { comm: kind.process.comm, protocol: kind.protocol, name: kind.name.clone() }
}

fn gather<'a>(tables: &'a Tables, names: &Names) -> BTreeMap<Subject, Evidence<'a>> {
    let served = |kind: &Kind| (kind.role == Role::Server).then(|| subject(&names.kind(kind)));
    let mut all = BTreeMap::<Subject, Evidence>::new();
    for (Sampled(of), [count]) in tables.rows() {
        if let Some(subject) = served(&of.kind).filter(|_| count > 0) {
            *all.entry(subject).or_default().sampled.entry(of.bucket).or_default() += count;
        }
    }
    for (time, values) in tables.rows::<SampledTime, 2>() {
        if let Some(subject) = served(&time.of.kind) {
            all.entry(subject).or_default().times.push((time, values));
        }
    }
    for (CallsMade { request, call }, [count, ns, guessed]) in tables.rows() {
        if let Some(subject) = served(request) {
            let Kind { peer, name, .. } = names.kind(call);
            let by_name = all.entry(subject).or_default().calls.entry(peer).or_default();
            let calls = by_name.entry(name).or_default();
            *calls = calls.plus(Calls { count, ns, is_inferred: guessed > 0 });
        }
    }
    all
}

fn backends(evidence: Evidence, servers: &BTreeMap<&str, Comm>) -> Vec<Backend> {
    let backend = |(peer, by_name): (Arc<str>, BTreeMap<Arc<str>, Calls>)| {
        let calls = by_name.values().copied().fold(Calls::default(), Calls::plus);
        let mut by_name: Vec<_> = by_name.into_iter().collect();
        by_name.sort_by_key(|(_, calls)| Reverse((calls.count, calls.ns)));
        Backend { comm: servers.get(&*peer).copied(), peer, calls, by_name }
    };
    let mut backends: Vec<_> = evidence.calls.into_iter().map(backend).collect();
    backends.sort_by_key(|backend| Reverse(backend.calls.ns));
    backends
}

/// A bucket of durations that has paths.
#[derive(Clone, Copy)]
struct Bucket {
    index: u16,
    count: u64,
    total_ns: u64,
    sampled: u64,
}

/// Returns the sampled buckets of the slow requests and those of the median ones.
fn choose_buckets(figures: &Figures, evidence: &Evidence) -> Option<[Vec<Bucket>; 2]> {
    let with_paths = |(index, count, total_ns)| {
        Some(Bucket { index, count, total_ns, sampled: *evidence.sampled.get(&index)? })
    };
    let sampled: Vec<_> = figures.durations.buckets().filter_map(with_paths).collect();
    let median = bucket(figures.durations.percentile(50)?);
    let tail = bucket(figures.durations.percentile(99)?);
    // If over 99% are as fast as the median, the slow ones are the few that are not.
    let first_slow = tail.min(sampled.last()?.index).max(median + 1);
    let (slow, mut faster): (Vec<_>, Vec<_>) =
        sampled.into_iter().partition(|bucket| bucket.index >= first_slow);
    let distance = |bucket: &Bucket| bucket.index.abs_diff(median);
    let nearest = faster.iter().map(distance).min().filter(|nearest| *nearest <= FAR_BUCKETS)?;
    faster.retain(|bucket| distance(bucket) <= nearest.max(NEAR_BUCKETS));
    (!slow.is_empty()).then_some([slow, faster])
}

/// The mean time of a request in one place, while it is added up.
#[derive(Default)]
struct Means {
    by_side: [f64; 2],
    /// That of the slow ones, by what those in their way were doing.
    behind: BTreeMap<Site, f64>,
    is_inferred: bool,
}

fn contrast(figures: &Figures, evidence: &Evidence, places: &mut Places) -> Option<Contrast> {
    let buckets = choose_buckets(figures, evidence)?;
    let sides = buckets.each_ref().map(|buckets| {
        let sum = |value: fn(&Bucket) -> u64| buckets.iter().map(value).sum::<u64>();
        let count = sum(|bucket| bucket.count);
        let mean_ns = sum(|bucket| bucket.total_ns) / count;
        Side { count, sampled: sum(|bucket| bucket.sampled), mean_ns }
    });
    // Buckets are sampled at different rates, so a path stands for count / sampled requests.
    let mut weights = BTreeMap::new();
    for (side, buckets) in buckets.iter().enumerate() {
        for Bucket { index, count, sampled, .. } in buckets {
            let weight = *count as f64 / *sampled as f64 / sides[side].count as f64;
            weights.insert(index, (side, weight));
        }
    }
    let mut means = BTreeMap::<Vec<Site>, Means>::new();
    for (time, [ns, inferred_ns]) in &evidence.times {
        let Some(&(side, weight)) = weights.get(&time.of.bucket) else { continue };
        let (sites, behind) = sites(&time.places, places);
        let is_unknown = time.places[..sites.len()].iter().any(|at| at.state == State::Unknown);
        let means = means.entry(sites).or_default();
        let share_ns = *ns as f64 * weight;
        means.by_side[side] += share_ns;
        means.is_inferred |= *inferred_ns > 0 || is_unknown;
        if let Some(behind) = behind.filter(|_| side == SLOW) {
            *means.behind.entry(behind).or_default() += share_ns;
        }
    }
    let difference = |(mut via, means): (Vec<Site>, Means)| {
        let Means { by_side, behind, is_inferred } = means;
        let [slow_ns, median_ns] = by_side.map(|ns| ns.round() as u64);
        let behind = behind.into_iter().find(|(_, ns)| *ns > by_side[SLOW] / 2.0);
        let behind = behind.map(|(site, _)| site);
        Some(Difference { site: via.pop()?, via, behind, slow_ns, median_ns, is_inferred })
    };
    let mut differences: Vec<_> = means.into_iter().filter_map(difference).collect();
    differences.sort_by_key(|place| i128::from(place.median_ns) - i128::from(place.slow_ns));
    let [slow, median] = sides;
    Some(Contrast { slow, median, differences })
}

/// Returns the sites up to the first queue or lock, and the next one, which is of those in the way.
fn sites(path: &[path::Place], places: &mut Places) -> (Vec<Site>, Option<Site>) {
    let site = |place: Place| Site {
        comm: place.process.comm,
        function: place.code.function.clone(),
        doing: place.doing,
    };
    let mut described = path.iter().map(|place| places.describe(place, Detail::Common));
    let mut sites = Vec::new();
    for place in described.by_ref() {
        let is_last = place.is_behind_others;
        sites.push(site(place));
        if is_last {
            break;
        }
    }
    (sites, described.next().map(site))
}
