//! Reading V8: its file, and the heap of a process.

mod builtins;
mod compiled;
mod embedded;
mod file;
mod flow;
mod functions;
mod heap;
mod layout;
mod positions;
mod process;
#[cfg(test)]
mod tests;

pub use self::file::recognise;
