//! What a session does with each feature whose counts it reads from the kernel's maps.

use anyhow::Result;
use tracer_ebpf::status::Status;

use super::probes::Probes;
use crate::model::input::Snapshot;

/// How much a snapshot holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What is cheap to read, for a status line or a scrape.
    Brief,
    /// Everything, for a recording's slice and for the end.
    Whole,
}

/// A session calls these in the order in which they stand, and the middle three again and again.
pub trait Reader {
    /// The session begins now, with its hooks attached and its targets found.
    fn begin(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// Called many times a second, to keep the kernel's tables from filling.
    fn poll(&mut self, _: &Status) -> Result<()> {
        Ok(())
    }

    /// Counts what is in progress up to now, ahead of a whole snapshot.
    fn flush(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// Adds its counts and its notes to a snapshot.
    fn fill(&mut self, snapshot: &mut Snapshot, status: &Status, detail: Detail) -> Result<()>;

    /// The hooks are about to be detached.
    fn stop(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// The hooks are off, and only the last snapshot follows.
    fn drain(&mut self) {}
}

/// What a feature's constructor gives: `None` if the plan does not use the feature.
pub type Opened = Result<Option<Box<dyn Reader>>>;
