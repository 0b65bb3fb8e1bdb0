//! `requests`: the requests that the targets serve and the calls that they make, by name, and the
//! paths of the slowest.

mod path;
mod protocol;
mod tables;
