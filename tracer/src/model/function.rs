//! The functions of a language that has a runtime, and their calls.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::glob::{Glob, NameFilter};

/// Its text is [printable](super::name::printable).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Function {
    pub file: Arc<str>,
    pub name: Arc<str>,
    /// The function's first line.
    pub line: u32,
    /// With its class or its enclosing function, if the runtime says.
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

/// `--py-file` and `--py-function`. An empty list allows all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionFilter {
    pub files: Vec<Glob>,
    pub names: Vec<Glob>,
}

impl FunctionFilter {
    /// Returns a test that a function passes if its path or base name matches, and also its name or
    /// qualified name.
    pub fn compile(&self) -> impl Fn(&Function) -> bool + Send + use<> {
        let files = NameFilter::new(&self.files);
        let names = NameFilter::new(&self.names);
        move |function| {
            let base_name = function.file.rsplit('/').next().unwrap_or_default();
            (files.allows(&function.file) || files.allows(base_name))
                && (names.allows(&function.name) || names.allows(function.full_name()))
        }
    }
}
