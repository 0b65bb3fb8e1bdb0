//! Python functions, and what is counted of them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Its text is [printable](super::name::printable).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Function {
    pub file: Arc<str>,
    pub name: Arc<str>,
    /// The function's first line.
    pub line: u32,
    /// With its class or its enclosing function, from Python 3.11 on.
    #[serde(default)]
    pub qualname: Option<Arc<str>>,
}

impl Function {
    /// Returns its qualified name if it has one, and otherwise its name.
    pub fn full_name(&self) -> &str {
        self.qualname.as_ref().unwrap_or(&self.name)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({}:{})", self.name, self.file, self.line)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionStats {
    pub function: Function,
    pub calls: u64,
    pub exclusive_ns: u64,
    pub inclusive_ns: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GilWait {
    pub waiter_tid: u32,
    /// 0 if the holder has exited, or is not traced.
    pub holder_tid: u32,
    /// Tells the two threads from others that had their ids.
    pub instances: u64,
    pub holder_function: Option<Function>,
    pub wait_ns: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowEvent {
    /// Unix time.
    pub wall_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub is_call: bool,
    pub function: Function,
    /// The line that was running at the call or return.
    pub line: u32,
}

/// The rows of a report, and how many of the largest to show.
pub struct Rows<T> {
    pub all: Vec<T>,
    pub top: Option<usize>,
}

impl<T> Rows<T> {
    /// Returns the first `top` rows, or all if there is no limit. The largest must come first.
    pub fn shown(&self) -> &[T] {
        &self.all[..self.all.len().min(self.top.unwrap_or(usize::MAX))]
    }
}
