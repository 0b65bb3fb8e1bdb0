//! The kernel's table of groups: their names, and which of them are gone.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, MapData};
use tracer_ebpf::group::{Group, NAME_BYTES, UNIT, phase};
use zerocopy::FromZeros;

use crate::backend::ebpf::maps::{self, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::model::name::from_buffer;
use crate::model::slice::Origin;
use crate::system::lock;

type Map = HashMap<MapData, u64, Plain<Group>>;

#[derive(Clone)]
pub struct Registry(Arc<Mutex<Map>>);

impl Registry {
    /// Opens the kernel's map of groups. Clones of the result share it.
    pub fn new(probes: &Probes) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(probes.map("GROUPS")?))))
    }

    fn map(&self) -> MutexGuard<'_, Map> {
        lock(&self.0)
    }

    /// Registers a group under `name`, which is truncated to fit the kernel's record.
    pub fn add(&self, id: u64, name: &str) -> Result<()> {
        let group = Group { phase: phase::NAMED, name: padded(name), ..Group::new_zeroed() };
        Ok(self.map().insert(id, Plain(group), 0)?)
    }

    /// Flags a group as removed, but keeps its name. An unknown id is ignored.
    pub fn mark_removed(&self, id: u64) -> Result<()> {
        let mut map = self.map();
        let Ok(Plain(group)) = map.get(&id, 0) else { return Ok(()) };
        Ok(map.insert(id, Plain(Group { phase: group.phase | phase::REMOVED, ..group }), 0)?)
    }

    /// Deletes a group from the kernel's map, if it is there.
    pub fn remove(&self, id: u64) {
        let _ = self.map().remove(&id);
    }

    /// Returns the rule or unit that a group stands for, or `Origin::Unknown` if it is not listed.
    pub fn origin(&self, id: u64) -> Origin {
        self.map().get(&id, 0).map_or(Origin::Unknown, |Plain(group)| origin(id, &group))
    }

    /// Calls `visit` with each group and its id. The registry is locked meanwhile.
    pub fn for_each(&self, mut visit: impl FnMut(u64, &Group)) -> Result<()> {
        maps::read_all(self.map().map(), |id: &u64, group: &[Group]| visit(*id, &group[0]))
    }
}

/// Returns the rule or unit that a group stands for. The `UNIT` bit of the id tells which.
pub fn origin(id: u64, group: &Group) -> Origin {
    let name = from_buffer(&group.name);
    if id & UNIT == 0 { Origin::Rule(name.into()) } else { Origin::Unit(name.into()) }
}

/// Returns a group's name as the kernel keeps it.
pub fn padded(name: &str) -> [u8; NAME_BYTES] {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}
