//! Each process's command line and parent.

#[cfg(target_os = "linux")]
pub mod ebpf;
#[cfg(target_os = "linux")]
mod filter;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::name::printable;
use crate::model::table::{Column, Table, Tables};
use crate::model::task::{Identity, Task};

/// A search for an inherited command line ends here, since a recording can have circles.
const MAX_GENERATIONS: usize = 64;

/// What may be shown of a command line. The value says in which order they came, from 1.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommandLine {
    pub process: Task,
    pub text: String,
}

impl Table for CommandLine {
    const NAME: &'static str = "command";
    const COLUMNS: &'static [Column] = &[Column::Max];

    fn check(&self) -> Result<(), String> {
        let is_printable = printable(self.text.as_bytes()) == self.text;
        is_printable.then_some(()).ok_or_else(|| "a command line is not printable".into())
    }
}

/// The parent that a process had as it was forked, called `exec`, or was found. The value says in
/// which order they came, from 1.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parent {
    pub process: Task,
    pub parent: Task,
}

impl Table for Parent {
    const NAME: &'static str = "parent";
    const COLUMNS: &'static [Column] = &[Column::Max];
}

/// Where a process came from, and what it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// That of its last `exec`. Without one, it is the one that it inherited.
    pub command: Option<String>,
    /// The first that it was seen to have, which need not be traced.
    pub parent: Option<Task>,
}

pub type Launches = BTreeMap<Identity, Launch>;

/// Returns the command line and the parent of each process of which either is known.
pub fn launches(tables: &Tables) -> Launches {
    let mut commands = Vec::from_iter(tables.rows::<CommandLine, 1>());
    commands.sort_unstable_by_key(|(row, [order])| (row.process.identity(), *order));
    let mut births = Vec::from_iter(tables.rows::<Parent, 1>());
    births.sort_unstable_by_key(|(row, [order])| (row.process.identity(), *order));
    births.dedup_by_key(|(row, _)| row.process.identity());

    let birth = |process: Identity| {
        let place =
            births.binary_search_by_key(&process, |(row, _)| row.process.identity()).ok()?;
        let (row, [order]) = births[place];
        Some((row.parent, order))
    };
    let last_command = |(process, before): (Identity, u64)| {
        let earlier = commands
            .partition_point(|(row, [order])| (row.process.identity(), *order) < (process, before));
        let (row, _) = commands[..earlier].last()?;
        (row.process.identity() == process).then(|| row.text.clone())
    };
    // A child has the command that its parent had at the fork, which may call `exec` later.
    let command = |process| {
        let parent = |&(child, _): &_| birth(child).map(|(parent, at)| (parent.identity(), at));
        let line = std::iter::successors(Some((process, u64::MAX)), parent);
        line.take(MAX_GENERATIONS).find_map(last_command)
    };
    let born = births.iter().map(|(row, _)| row.process.identity());
    let known =
        BTreeSet::from_iter(born.chain(commands.iter().map(|(row, _)| row.process.identity())));
    let launch = |process| {
        let parent = birth(process).map(|(parent, _)| parent);
        (process, Launch { command: command(process), parent })
    };
    known.into_iter().map(launch).collect()
}

#[test]
fn the_last_exec_and_the_first_parent_count_and_a_fork_inherits() {
    let task = |id, name: &str| Task::new(id, crate::model::name::Comm::new(name.as_bytes()));
    let mut tables = Tables::default();
    tables.add(CommandLine { process: task(2, "cc"), text: "cc a.c".into() }, [3]);
    tables.add(CommandLine { process: task(2, "sh"), text: "sh".into() }, [2]);
    tables.add(Parent { process: task(2, "make"), parent: task(9, "make") }, [1]);
    tables.add(Parent { process: task(2, "cc"), parent: task(1, "init") }, [3]);
    tables.add(Parent { process: task(3, "cc"), parent: task(2, "cc") }, [4]);
    tables.add(Parent { process: task(4, "sh"), parent: task(2, "sh") }, [3]);
    let launches = launches(&tables);
    assert_eq!(launches[&(Some(4), 0)].command.as_deref(), Some("sh"));
    let compiler = |parent| Launch { command: Some("cc a.c".into()), parent: Some(parent) };
    assert_eq!(launches[&(Some(2), 0)], compiler(task(9, "make")));
    assert_eq!(launches[&(Some(3), 0)], compiler(task(2, "cc")));
}
