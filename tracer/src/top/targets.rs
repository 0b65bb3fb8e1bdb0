//! Whom the screen is of.

use std::collections::BTreeSet;

use crate::model::glob::{Glob, NameFilter};
use crate::model::metric::OTHER;
use crate::model::plan::Selection;
use crate::model::task::Task;
use crate::system::units;

/// With none of these, it is the whole machine.
#[derive(Clone, Default)]
pub struct Targets {
    pub pids: BTreeSet<u32>,
    pub comms: Vec<Glob>,
    pub cgroups: Vec<Glob>,
}

impl Targets {
    /// Returns whether none is given.
    pub fn is_whole_machine(&self) -> bool {
        self.pids.is_empty() && self.comms.is_empty() && self.cgroups.is_empty()
    }

    /// Returns a group for each pid and each pattern of names, and one for each cgroup that matches. Those
    /// of the whole machine are its containers, its services, and the rest.
    pub fn selections(&self) -> Vec<Selection> {
        let named = |name: String| Selection { name: Some(name), ..Selection::default() };
        if self.is_whole_machine() {
            let rest =
                Selection { cgroups: Vec::from_iter(Glob::of_cgroup("/")), ..named(OTHER.into()) };
            return units::selections().into_iter().chain([rest]).collect();
        }
        let of_pids = self
            .pids
            .iter()
            .map(|pid| Selection { pids: [*pid].into(), ..named(format!("pid {pid}")) });
        let of_comms = self
            .comms
            .iter()
            .map(|glob| Selection { comms: vec![glob.clone()], ..named(glob.text.clone()) });
        let of_cgroups = self
            .cgroups
            .iter()
            .map(|glob| Selection { cgroups: vec![glob.clone()], ..Selection::default() });
        of_pids.chain(of_comms).chain(of_cgroups).collect()
    }

    /// Returns a test of whether a process in a group of the daemon's history is a target. The history has
    /// neither parents nor paths, so a cgroup is matched by its last part, with the name of the group.
    pub fn test_of_past(&self) -> impl Fn(&str, Task) -> bool {
        let last_part =
            |glob: &Glob| Glob::of_name(glob.text.trim_end_matches('/').rsplit('/').next()?).ok();
        let groups = Vec::from_iter(self.cgroups.iter().filter_map(last_part));
        let [comms, groups] =
            [&self.comms, &groups].map(|globs| (!globs.is_empty()).then(|| NameFilter::new(globs)));
        move |group, process| {
            self.is_whole_machine()
                || process.id.is_some_and(|pid| self.pids.contains(&pid))
                || comms.as_ref().is_some_and(|filter| filter.allows(&process.comm.text()))
                || groups.as_ref().is_some_and(|filter| filter.allows(group))
        }
    }
}
