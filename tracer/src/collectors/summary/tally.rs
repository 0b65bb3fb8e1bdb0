//! Which program has the most of some time.

use std::cmp::Reverse;

use crate::model::task::Task;

/// Time by the name of the process, of which only the name with the most is kept.
#[derive(Default)]
pub struct Tally {
    /// The process of that name with the most time, and how many processes have that name.
    pub largest: Option<(Task, usize)>,
    /// The time of all those processes.
    pub largest_ns: u64,
    total_ns: u64,
}

impl Tally {
    /// Returns whether the processes of one name have at least 90% of the time.
    pub fn has_one_name(&self) -> bool {
        self.total_ns - self.largest_ns <= self.total_ns / 10
    }
}

impl FromIterator<(Task, u64)> for Tally {
    fn from_iter<I: IntoIterator<Item = (Task, u64)>>(times: I) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_unstable_by_key(|(task, _)| (task.comm, *task));
        times.dedup_by(|(later, more), (first, ns)| {
            *ns += if later == first { *more } else { 0 };
            later == first
        });
        let sum = |times: &[(Task, u64)]| times.iter().map(|(_, ns)| ns).sum::<u64>();
        let by_name = times.chunk_by(|(a, _), (b, _)| a.comm == b.comm);
        let of_name = by_name.max_by_key(|times| sum(times)).unwrap_or_default();
        let largest = of_name.iter().max_by_key(|(task, ns)| (*ns, Reverse(*task)));
        Self {
            largest: largest.map(|(task, _)| (*task, of_name.len())),
            largest_ns: sum(of_name),
            total_ns: sum(&times),
        }
    }
}

#[test]
fn a_pool_outweighs_a_process_that_is_larger_than_each_of_its_workers() {
    let task = |id, name: &str| Task::new(id, crate::model::name::Comm::new(name.as_bytes()));
    let times = [(1, "db", 50), (3, "web", 20), (2, "web", 30), (3, "web", 15)];
    let tally = Tally::from_iter(times.map(|(id, name, ns)| (task(id, name), ns)));
    assert_eq!(tally.largest, Some((task(3, "web"), 2)));
    assert_eq!(tally.largest_ns, 65);
    assert!(!tally.has_one_name());
}
