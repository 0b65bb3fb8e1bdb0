//! What is kept apart for each group: its names, its counts and its paths.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;

use super::tally::Tally;
use crate::backend::ebpf::groups::of_rule;
use crate::collectors::requests::shapes::Namer;
use crate::collectors::requests::shapes::route::Route;
use crate::model::plan::Needs;

pub struct Group {
    pub namer: Namer,
    pub tally: Tally,
    /// Its transfers may be missing up to this time.
    pub shed_until: u64,
    /// The kernel has told of it since the last whole slice.
    pub is_active: bool,
}

#[derive(Default)]
pub struct Groups {
    pub by_id: HashMap<u64, Group>,
    /// When the session began.
    began: u64,
    by_rule: BTreeMap<u64, (Needs, Vec<Route>)>,
}

impl Groups {
    /// Takes the needs of the rules, by their ids.
    pub fn follow(&mut self, all: &BTreeMap<u64, &Needs>) -> Result<()> {
        let with_routes = |(id, needs): (&u64, &&Needs)| {
            let routes = needs.routes.iter().map(|route| Route::parse(route));
            let routes = routes.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
            Ok((*id, (Needs::clone(needs), routes)))
        };
        let by_rule = all.iter().map(with_routes).collect::<Result<_>>()?;
        let old = std::mem::replace(&mut self.by_rule, by_rule);
        for (id, group) in &mut self.by_id {
            let Some((needs, routes)) = of_rule(&self.by_rule, *id) else { continue };
            group.tally.follow(needs);
            if of_rule(&old, *id).is_none_or(|(_, old)| old != routes) {
                group.namer = Namer::new(routes.clone());
            }
        }
        Ok(())
    }

    /// Drops all that has been counted, as the session begins at this time.
    pub fn begin(&mut self, time: u64) {
        self.began = time;
        for (id, group) in &mut self.by_id {
            group.tally = new_group(&self.by_rule, *id, time).tally;
        }
    }

    /// Returns the group with this id, which it makes if that is new.
    pub fn get(&mut self, id: u64) -> &mut Group {
        self.by_id.entry(id).or_insert_with(|| new_group(&self.by_rule, id, self.began))
    }
}

fn new_group(by_rule: &BTreeMap<u64, (Needs, Vec<Route>)>, id: u64, began: u64) -> Group {
    // The first records can come before their rule is known here.
    let unknown = Default::default();
    let (needs, routes) = of_rule(by_rule, id).unwrap_or(&unknown);
    let tally = Tally::new(needs, began);
    Group { namer: Namer::new(routes.clone()), tally, shed_until: 0, is_active: true }
}
