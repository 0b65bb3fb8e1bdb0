//! The DTrace backend together with the collectors' parts.

mod optional;
mod script;
mod translate;
