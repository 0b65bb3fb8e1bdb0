//! What the values of a profile stand for, where another tool's samples have periods.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// The values are in the profile's own unit.
    #[default]
    Plain,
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

impl Weight {
    /// Whether the values are in the profile's own unit.
    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    /// Gives the unit of the values, unless it is the profile's own.
    pub fn unit(&self) -> Option<&'static str> {
        match self {
            Self::Plain | Self::Samples { period: 1, .. } => None,
            Self::Samples { .. } => Some("samples"),
            Self::Periods { event } => Some(unit_of_event(event)),
        }
    }

    /// Gives the event, and how much of it a value of 1 stands for.
    fn measure(&self) -> Option<(&Arc<str>, u64)> {
        match self {
            Self::Plain => None,
            Self::Samples { event, period } => Some((event, *period)),
            Self::Periods { event } => Some((event, 1)),
        }
    }

    /// Gives a weight in which the values of both can be added or compared, and the factor by which
    /// those of each must be multiplied.
    pub fn shared_with(&self, other: &Self) -> Result<(Self, [u64; 2]), String> {
        if self == other {
            return Ok((self.clone(), [1, 1]));
        }
        if let (Some((event, own)), Some((other_event, others))) = (self.measure(), other.measure())
            && (event == other_event
                || (unit_of_event(event) != "events"
                    && unit_of_event(event) == unit_of_event(other_event)))
        {
            return Ok((Self::Periods { event: event.clone() }, [own, others]));
        }
        match (self, other) {
            (Self::Periods { event }, _) | (_, Self::Periods { event }) => Err(format!(
                "one input weighs its samples by their periods of {event}, and another does not; \
                 to count each sample once, make the text with `perf script -F -period`"
            )),
            _ => Ok((Self::Plain, [1, 1])),
        }
    }
}
