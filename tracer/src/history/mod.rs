//! The daemon's history: a folder of recordings, each of up to half an hour of all groups.
//!
//! ```text
//! periods ──> store ──> files ──> window ──> one period ──> reports
//!               └─ thinning ─┘
//! ```

mod answers;
mod encoder;
mod store;
#[cfg(test)]
mod tests;
mod thinning;
pub mod times;
mod window;

use std::ops::Range;
use std::path::Path;

pub use self::encoder::Description;
pub use self::store::{Limits, Store};
pub use self::window::{Excerpt, MAX_SLICE_NS, Window};
use crate::output::Format;
use crate::system::dated_files::DatedFiles;

/// No file covers more than this, so its name says whether it can be within a window.
const MAX_FILE_NS: u64 = 30 * 60 * 1_000_000_000;

#[derive(Clone)]
pub struct Folder(DatedFiles);

impl Folder {
    /// Names the folder of the history in a daemon's state directory, without creating it.
    pub fn under(state_dir: &Path) -> Self {
        Self(DatedFiles { folder: state_dir.join("history") })
    }

    /// Returns the Unix times that each file covers, by its name and by when it was last written.
    pub fn coverage(&self) -> Vec<Range<u64>> {
        let starts = self.times().unwrap_or_default().into_iter();
        let times = starts.filter_map(|start| {
            let written = self.0.path(start).metadata().and_then(|file| file.modified()).ok()?;
            let [start, end] =
                [start, written.try_into().ok()?].map(|time| time.as_nanosecond() as u64);
            // Thinning writes a file again, long after its end.
            Some(start..end.min(start + MAX_FILE_NS))
        });
        times.collect()
    }

    fn times(&self) -> anyhow::Result<Vec<jiff::Timestamp>> {
        self.0.times(
            "a daemon keeps history with `preset = \"always-on\"` or a [history] table, \
             and --state-dir says where",
        )
    }
}

/// Returns the collectors that outputs of these formats get unasked, which are those that they would
/// in a live session. A comparison is mostly for its profile, and a table is one of requests.
pub fn usual_collectors(formats: &[Format], is_diff: bool) -> Vec<&'static str> {
    let implied = formats.iter().flat_map(|format| match format {
        Format::Csv if !is_diff => &["requests"],
        Format::Csv | Format::Text | Format::Json if is_diff => &["cpu", "requests", "summary"][..],
        format => format.default_collectors(),
    });
    implied.copied().collect()
}
