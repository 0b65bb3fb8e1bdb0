//! All who listen to the shared hooks.

use crate::collectors::Collectors;
use crate::listener::listeners;
use crate::runtimes::python;

// These read the scheduler's clock, so they cannot be among those that the scheduler calls.
listeners! {
    pub type OfRuntimes after Collectors =
        python::ThreadState, python::exact::Exact, python::gil::LockWait,
}

pub type All = (Collectors, OfRuntimes);
