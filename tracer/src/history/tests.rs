//! Writing and reading the history, with no probes.
