//! What the values of a profile stand for, where another tool's samples have periods.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// The values are in the profile's own unit.
    #[default]
    Plain,
    /// They count samples of an `event` of perf's that is not CPU time, and whose period is
    /// unknown.
    Counts { event: Arc<str> },
    /// They count samples, each of which stands for `period` of perf's `event`.
    Samples { event: Arc<str>, period: u64 },
    /// They are sums of periods, because those differ from sample to sample.
    Periods { event: Arc<str> },
}

/// Gives the unit of the periods of one of perf's events, such as `cpu_core/cycles/P`.
pub fn unit_of_event(event: &str) -> &'static str {
    let unit = event.split([':', '/', ',']).find_map(|word| match word {
        "cpu-clock" | "task-clock" | "offcpu-time" => Some("nanoseconds"),
        "cycles" | "cpu-cycles" | "cpu_cycles" | "ref-cycles" => Some("cycles"),
        "instructions" => Some("instructions"),
        _ => None,
    });
    unit.unwrap_or("events")
}

/// Stands for the event in a text that does not name it.
pub const UNNAMED_EVENT: &str = "an unnamed event";

/// Splits an event such as `cycles:uP` or `cpu_core/cycles/k` into its name and its modifiers.
pub fn split_modifiers(event: &str) -> (&str, &str) {
    let is_modifier = |letter| "ukhIGHpPSDWebR".contains(letter);
    let split = event.rsplit_once([':', '/']);
    split.filter(|(_, modifiers)| modifiers.chars().all(is_modifier)).unwrap_or((event, ""))
}

/// Returns whether the samples of an event show where CPU time goes.
pub fn is_cpu_time(event: &str) -> bool {
    matches!(unit_of_event(event), "cycles" | "nanoseconds") && !event.starts_with("offcpu-time")
}

/// Returns whether an event is known to be something other than CPU time.
pub fn is_other_than_cpu_time(event: &str) -> bool {
    event != UNNAMED_EVENT && !is_cpu_time(event)
}

fn measure_the_same(event: &str, other: &str) -> bool {
    let unit = unit_of_event(event);
    split_modifiers(event).0 == split_modifiers(other).0
        || (unit != "events"
            && unit == unit_of_event(other)
            && is_cpu_time(event) == is_cpu_time(other))
}

impl Weight {
    /// Returns whether the values are in the profile's own unit.
    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    /// Gives the unit of the values, unless it is the profile's own.
    pub fn unit(&self) -> Option<&'static str> {
        match self {
            Self::Plain | Self::Counts { .. } | Self::Samples { period: 1, .. } => None,
            Self::Samples { .. } => Some("samples"),
            Self::Periods { event } => Some(unit_of_event(event)),
        }
    }

    /// Gives the event, and how much of it a value of 1 stands for.
    fn measure(&self) -> Option<(&Arc<str>, u64)> {
        match self {
            Self::Plain | Self::Counts { .. } => None,
            Self::Samples { event, period } => Some((event, *period)),
            Self::Periods { event } => Some((event, 1)),
        }
    }

    /// Gives the event, if it is known to be something other than CPU time.
    fn other_event(&self) -> Option<&Arc<str>> {
        match self {
            Self::Plain => None,
            Self::Counts { event } | Self::Samples { event, .. } | Self::Periods { event } => {
                Some(event).filter(|event| is_other_than_cpu_time(event))
            }
        }
    }

    /// Gives a weight in which the values of both can be added or compared, and the factor by which
    /// those of each must be multiplied.
    pub fn shared_with(&self, other: &Self) -> Result<(Self, [u64; 2]), String> {
        if self == other {
            return Ok((self.clone(), [1, 1]));
        }
        let shared_event = match (self.other_event(), other.other_event()) {
            (None, None) => None,
            (Some(own), Some(others)) if measure_the_same(own, others) => Some(own),
            (Some(own), Some(others)) => {
                return Err(format!(
                    "one input has samples of {own}, and another of {others}; \
                     report on them one at a time"
                ));
            }
            (Some(event), None) | (None, Some(event)) => {
                return Err(format!(
                    "one input has samples of {event}, and another has CPU time or does not say \
                     what it has; report on them one at a time"
                ));
            }
        };
        if let (Some((event, own)), Some((other_event, others))) = (self.measure(), other.measure())
            && measure_the_same(event, other_event)
        {
            return Ok((Self::Periods { event: event.clone() }, [own, others]));
        }
        match (self, other) {
            (Self::Periods { event }, _) | (_, Self::Periods { event }) => Err(format!(
                "one input weighs its samples by their periods of {event}, and another does not; \
                 to count each sample once, make the text with `perf script -F -period`"
            )),
            _ => {
                let counts = shared_event.map(|event| Self::Counts { event: event.clone() });
                Ok((counts.unwrap_or_default(), [1, 1]))
            }
        }
    }
}
