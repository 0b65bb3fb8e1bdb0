//! What a stack shows a runtime to be doing, when that is not the program's own work.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Gc,
    Compiler,
    /// Waiting for a lock.
    Lock,
    /// Waiting for work.
    Idle,
}

impl Activity {
    /// Returns its name in JSON and pprof.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gc => "gc",
            Self::Compiler => "compiler",
            Self::Lock => "lock",
            Self::Idle => "idle",
        }
    }

    /// Returns what it is called in text and in pictures.
    pub fn title(self) -> &'static str {
        match self {
            Self::Gc => "garbage collection",
            Self::Compiler => "compiling",
            Self::Lock => "waiting for a lock",
            Self::Idle => "idle",
        }
    }
}

/// What a runtime knows a blocked stack, or a parked task, to be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its turn in an interpreter that runs one thread at a time.
    Interpreter,
    Lock,
    Sleep,
    Network,
    Child,
    /// The next connection.
    Clients,
}
