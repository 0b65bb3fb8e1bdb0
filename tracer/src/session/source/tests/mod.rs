//! The DTrace backend together with the collectors' parts.

mod script;
mod translate;
