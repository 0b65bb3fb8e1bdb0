//! Groups of tasks, which are counted apart.
//!
//! Rules and groups have ids that are never used again, so no count can pass to a successor.

/// The only group of a session that has no rules.
pub const TARGETS: u64 = 0;
/// In the id of a group that is a service or a container; the rest is the id of its cgroup.
/// Any other group has the id of its rule.
pub const UNIT: u64 = 1 << 63;
/// The group of the units that found the table of groups full.
pub const OVERFLOW: u64 = UNIT;
pub const NAME_BYTES: usize = 256;

/// The number of the switch that is on for every group that is traced, and of the table in which
/// each scan counts each thread once.
pub const TRACED: u16 = 0;

pub mod phase {
    pub const NAMED: u64 = 1;
    /// No task can join it any more.
    pub const REMOVED: u64 = 2;
}

crate::shared! {
    pub struct Rule {
        /// As a glob of the rule would give it; see [`crate::selector::GlobState::accepts`].
        pub precedence: u64,
        pub threshold_ns: u64,
        /// A bit for each switch. With none, the rule only keeps its tasks from later rules.
        pub switches: u64,
        /// Each cgroup that it matches is a group.
        pub is_per_unit: u64,
    }

    pub struct Group {
        pub phase: u64,
        /// When its last incident was, and how long that wait.
        pub incident_time: u64,
        pub incident_ns: u64,
        /// Of its rule, or of its cgroup's folder.
        pub name: [u8; NAME_BYTES],
    }

    /// The switches that a group has beside those of its rule, and those that it does without.
    #[derive(Default)]
    pub struct SwitchChanges {
        pub on: u64,
        pub off: u64,
    }

    /// A thread's place.
    pub struct Membership {
        pub group: u64,
        pub threshold_ns: u64,
        pub switches: u64,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub struct CounterKey {
        pub group: u64,
        pub number: i32,
        /// The number of a switch, whose module says what the other two mean.
        pub table: u16,
        pub detail: u16,
    }

    #[derive(Default, PartialEq)]
    pub struct Counter {
        pub events: u64,
        /// Nanoseconds, or bytes.
        pub amount: u64,
    }

    /// The first counter whose key leads to a slot keeps that, until user space frees it.
    pub struct CounterSlot {
        /// See [`CounterKey::slot_tag`].
        pub tag: u64,
        pub group: u64,
        pub counter: Counter,
    }
}

/// For each CPU.
pub const COUNTER_SLOTS: u32 = 1024;

impl CounterSlot {
    /// These are the tags of a slot that has no counter.
    pub const FREE: u64 = 0;
    pub const BEING_TAKEN: u64 = 1;

    /// Returns the key of its counter, if it has one.
    pub fn key(&self) -> Option<CounterKey> {
        (self.tag > Self::BEING_TAKEN).then(|| zerocopy::transmute!([self.group, !self.tag]))
    }
}

impl CounterKey {
    /// Returns all but the group in one word, which is no tag of a slot without a counter.
    #[inline(always)]
    pub fn slot_tag(self) -> u64 {
        let [_, rest]: [u64; 2] = zerocopy::transmute!(self);
        !rest
    }
}
