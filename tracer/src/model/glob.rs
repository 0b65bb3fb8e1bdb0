//! The patterns that users select processes and cgroups with.

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

/// A valid shell pattern, in which `*` does not cross a `/` of a path and `**` does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Glob {
    pub text: String,
    /// The same as an anchored regular expression over bytes.
    pub regex: String,
}

/// Allows the names that match any of its globs, or all if it has none.
pub struct NameFilter(GlobSet);

impl NameFilter {
    /// Compiles the globs into one filter.
    pub fn new(globs: &[Glob]) -> Self {
        let globs = globs.iter().filter_map(|glob| globset::Glob::new(&glob.text).ok());
        Self(GlobSet::new(globs).unwrap_or_default())
    }

    /// Returns whether `name` matches one of the globs, or there are no globs.
    pub fn allows(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.is_match(name)
    }
}

/// Returns whether a group is the one that is asked for. The alerts put `?` for each character that
/// a shell might act on.
pub fn is_named(group: &str, wanted: &str) -> bool {
    group.chars().count() == wanted.chars().count()
        && group.chars().zip(wanted.chars()).all(|(has, wanted)| has == wanted || wanted == '?')
}

impl Glob {
    /// Parses a pattern for names, in which `*` also matches `/`. An empty one is refused.
    pub fn of_name(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the pattern is empty; '*' matches every name".into());
        }
        Self::new(text, false)
    }

    /// Parses a pattern for cgroups, with or without the usual mount point and outer slashes. The
    /// root is written `/`, and matches the empty path.
    pub fn of_cgroup(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the pattern is empty; '/' is the root".into());
        }
        let path = ["/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"]
            .iter()
            .find_map(|mount| text.strip_prefix(mount))
            .unwrap_or(text);
        let parts = path.split('/').filter(|part| !part.is_empty());
        let path: String = parts.flat_map(|part| ["/", part]).collect();
        Ok(Self { text: text.into(), ..Self::new(&path, true)? })
    }

    /// Parses a pattern over whole cgroup paths, taking it exactly as it is.
    pub fn of_cgroups_like(pattern: &str) -> Result<Self, String> {
        Self::new(pattern, true)
    }

    fn new(text: &str, is_path: bool) -> Result<Self, String> {
        // systemd writes `\x2d` in the names of cgroups, so a backslash there is itself.
        let mut glob = GlobBuilder::new(text);
        let glob = glob
            .literal_separator(is_path)
            .backslash_escape(!is_path)
            .empty_alternates(is_path)
            .build();
        let glob = glob.map_err(|error| error.kind().to_string())?;
        Ok(Self { text: text.into(), regex: glob.regex().into() })
    }
}
