//! What the probes cost, and what has been left out to keep that low.

use serde::{Deserialize, Serialize};

use super::quality::Quality;
use super::table::{Column, Table, Tables};
use super::units::brief;

/// The probes' nanoseconds in one of the kinds of [`tracer_ebpf::cost::work`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProbeCost(pub u8);

impl Table for ProbeCost {
    const NAME: &'static str = "probe_cost";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}

/// The nanoseconds for which the daemon's budget has kept a collector off in a group.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shed {
    pub group: String,
    pub collector: String,
}

impl Table for Shed {
    const NAME: &'static str = "shed";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}

/// Adds a note and a loss for each collector that was shed.
pub fn account_for_shedding(tables: &Tables, quality: &mut Quality) {
    for (Shed { group, collector }, [ns]) in tables.rows() {
        quality.lose("over_budget", 1);
        quality.note(format!(
            "{collector} was off in {group} for {}, to keep within max_overhead",
            brief(ns)
        ));
    }
}
