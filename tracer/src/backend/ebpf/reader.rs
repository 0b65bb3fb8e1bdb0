//! What a session does with a collector that has maps of its own.

use std::collections::BTreeMap;

use anyhow::Result;
use tracer_ebpf::status::Status;

use super::clock::Clock;
use super::draft::Draft;
use super::groups::Registry;
use super::probes::Probes;
use crate::backend::Sink;
use crate::model::plan::{Needs, Plan};

/// How much a slice holds. What it leaves out is in a later one.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What is cheap to read, for a status line or a scrape.
    Brief,
    Whole,
}

/// What a reader or a runtime is opened with.
pub struct Context<'a> {
    pub probes: &'a mut Probes,
    pub plan: &'a Plan,
    pub clock: Clock,
    /// For what streams.
    pub sink: &'a Sink,
    pub registry: &'a Registry,
}

pub type OpenReader = fn(&mut Context) -> Result<Box<dyn Reader>>;

/// A session calls these in the order in which they stand, and `poll`, `flush` and `fill` again and
/// again.
pub trait Reader {
    /// These are now the needs of the groups, by the ids of their rules, and the tasks are in them.
    /// With rules it comes again at each change.
    fn follow(&mut self, _: &mut Probes, _: &BTreeMap<u64, &Needs>) -> Result<()> {
        Ok(())
    }

    /// The session begins now, with its hooks attached and its targets found.
    fn begin(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// `Input::Started` has been sent, so rows can follow.
    fn stream(&mut self) {}

    /// Called many times a second, to keep the kernel's tables from filling.
    fn poll(&mut self, _: &mut Probes, _: &Status) -> Result<()> {
        Ok(())
    }

    /// Counts what is in progress up to now, ahead of a whole slice.
    fn flush(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// Adds its notes to a slice, and what its tables have gained since the last.
    fn fill(&mut self, _: &mut Draft, _: &Status, _: Detail) -> Result<()> {
        Ok(())
    }

    /// The hooks are about to be detached.
    fn stop(&mut self, _: &mut Probes) -> Result<()> {
        Ok(())
    }

    /// The hooks are off, and only the last slice follows.
    fn drain(&mut self) {}
}
