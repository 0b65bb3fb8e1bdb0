//! Requests. Each read and write on a socket goes to user space, which knows the protocols. What
//! the threads do in between stays here, in a flight recorder, until a request turns out slow.

mod arrivals;
mod connection;
mod log;
mod payload;
mod peers;
mod ring;
mod sampling;
mod shedding;
mod timer;
mod trail;
pub mod transfers;

pub use self::trail::Trail;
use crate::switch::{Switch, settings};

settings! {
    /// Its scratch space is for the stacks of waits.
    REQUESTS: Switch;
}
