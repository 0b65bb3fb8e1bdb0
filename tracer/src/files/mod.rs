//! The source that reads recordings and other tools' traces. It takes no privileges.

mod compression;
mod contents;
mod ctf;
mod decode;
mod detect;
mod meter;
mod paths;
mod reading;
mod reduce;
mod replay;
mod rr;
mod stacks;
mod text;
mod timeline;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::contents::Contents;
pub use self::meter::Meter;
use self::reading::{Reading, Stopped};
use crate::backend::Feed;
use crate::model::name::printable;
use crate::model::options::Options;
use crate::model::plan::Needs;
use crate::model::slice::Slice;
use crate::model::stack_limits::MAX_DEPTH;

/// With more inputs than this, each file is closed once its kind is known, and opened again later.
const MAX_OPEN_FILES: usize = 16;

/// What to read from the inputs. It has the role that a plan has for a live backend.
pub struct Query {
    pub needs: Needs,
    /// Counted from the start of each input.
    pub window: Range<u64>,
    /// If there are any, only these threads.
    pub tids: BTreeSet<u32>,
    /// The depth at which stacks are cut, if it is less than the limit.
    pub frames: Option<u32>,
    /// A trace's last marker is explained in place of its worst wait.
    pub prefers_marker: bool,
}

impl Query {
    /// Gives the number of frames that a stack keeps.
    fn depth(&self) -> usize {
        self.frames.map_or(MAX_DEPTH, |frames| MAX_DEPTH.min(frames as usize))
    }

    /// Returns a query for all of each input: every time, every thread, and stacks at full depth.
    pub fn whole(needs: Needs) -> Self {
        Self {
            needs,
            window: 0..u64::MAX,
            tids: BTreeSet::new(),
            frames: None,
            prefers_marker: true,
        }
    }
}

type Reader = Box<dyn FnOnce(&mut Reading) -> Result<()> + Send>;

/// An input of a known kind, of which only the beginning has been read.
struct Opened {
    contents: Contents,
    reader: Reader,
}

impl Opened {
    fn new(
        contents: Contents,
        reader: impl FnOnce(&mut Reading) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { contents, reader: Box::new(reader) }
    }
}

fn open_again_later(path: &Path, meter: &Meter) -> Result<Vec<Opened>> {
    let first = paths::open(path, &Meter::default())?.into_iter().next();
    let path = path.to_owned();
    let meter = meter.clone();
    let read = move |reading: &mut Reading| {
        paths::open(&path, &meter)?.into_iter().try_for_each(|input| (input.reader)(reading))
    };
    Ok(first.map(|input| Opened::new(input.contents, read)).into_iter().collect())
}

/// Inputs that add up.
pub struct Inputs {
    /// What all of them hold.
    pub contents: Contents,
    readers: Vec<(String, Reader)>,
    meter: Meter,
}

impl Inputs {
    /// Opens the inputs and finds their kinds. Fails if they have no collector in common.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let meter = Meter::default();
        let mut readers = Vec::new();
        let mut shared = None::<Contents>;
        for path in paths {
            let name = display_name(path);
            let opened = match paths.len() > MAX_OPEN_FILES && path.is_file() {
                true => open_again_later(path, &meter),
                false => paths::open(path, &meter),
            };
            for Opened { contents, reader } in opened.with_context(|| name.clone())? {
                shared = Some(match shared {
                    Some(shared) => shared.shared_with(&contents).with_context(|| name.clone())?,
                    None => contents,
                });
                readers.push((name.clone(), reader));
            }
        }
        let mut contents = shared.context("there is no input")?;
        // Their rows can only follow each other, which is wrong for inputs of the same time.
        if readers.len() > 1 && contents.usual.len() > 1 {
            contents.on_request.extend(contents.usual.extract_if(.., |name| name == "timeline"));
        }
        Ok(Self { contents, readers, meter })
    }

    /// Makes an input of a sum that has been read from the history, and that began at this Unix time.
    /// It has the first of these collectors unasked, and the others on request.
    pub fn of_history(
        sum: Slice,
        started_ns: u64,
        [usual, on_request]: [Vec<String>; 2],
        options: Options,
    ) -> Self {
        let blank = Contents::new("the history", &[], &[]);
        let contents = Contents { usual, on_request, options, has_thread_names: false, ..blank };
        let read = move |reading: &mut Reading| {
            reading.begin("ebpf", started_ns);
            reading.end(sum.end_ns)?;
            reading.add(sum)
        };
        Self {
            readers: vec![(contents.what.into(), Box::new(read))],
            contents,
            meter: Meter::default(),
        }
    }

    /// Returns a handle that shows how much of the inputs has been read.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Starts to read the inputs on another thread, one after another, and returns the feed of what
    /// they hold.
    pub fn read(self, query: Query) -> Feed {
        Feed::spawn(move |sink, requests| {
            let mut reading = Reading::new(&query, sink, requests);
            match self
                .readers
                .into_iter()
                .try_for_each(|(name, read)| read(&mut reading).context(name))
            {
                Err(error) if !error.is::<Stopped>() => Err(error),
                _ => {
                    reading.finish();
                    Ok(())
                }
            }
        })
    }
}

/// Gives the name by which messages call an input.
fn display_name(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        printable(path.as_os_str().as_encoded_bytes()).into()
    }
}
