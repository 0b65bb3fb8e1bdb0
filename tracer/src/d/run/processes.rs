//! Names for the addresses of processes, from their mappings in `/proc`.
//!
//! An address is named a moment after its probe fired. By then the process may run another program,
//! or its pid may be another's, so a pid alone does not say whose mappings are meant.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::SystemTime;

use procfs::FromRead;
use procfs::process::Stat;

use crate::model::profile::Frame;
use crate::symbols::{Mapped, Namer};

/// One run of a program in a process: from a `fork` or an `exec` to the next `exec` or the exit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Image {
    pub pid: u32,
    /// A digest of where `exec` has put the stack, the code and the heap.
    pub layout: u64,
}

impl Image {
    /// What the process with this pid runs now. The digest is `__image` of `prelude/tasks.d`.
    fn current(pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let layout = stat.startstack ^ stat.endcode << 32 ^ stat.start_brk? << 16;
        Some(Self { pid, layout })
    }
}

#[derive(Default)]
pub struct Processes {
    /// By device and inode, and by the time of the last write too: a file can be rewritten in place.
    files: HashMap<(String, Option<SystemTime>), Rc<Namer>>,
    /// What was known of an image that has ended stays.
    mappings: HashMap<Image, Vec<(Mapped, Rc<Namer>)>>,
    /// The pids whose mappings have been read in this round.
    fresh: HashSet<u32>,
}

impl Processes {
    /// From now on, mappings are read again before they are used.
    pub fn begin_round(&mut self) {
        self.fresh.clear();
    }

    /// Names an address, unless its image ended before it could be read.
    pub fn frame(&mut self, image: Image, address: u64) -> Option<Frame> {
        self.look_at(image.pid);
        let mut mappings = self.mappings.get(&image)?.iter();
        let (mapped, namer) = mappings.find(|(mapped, _)| mapped.addresses.contains(&address))?;
        namer.frames(address - mapped.addresses.start + mapped.offset).pop()
    }

    /// Reads the mappings of what the process runs now, at most once in a round.
    pub fn look_at(&mut self, pid: u32) {
        if !self.fresh.insert(pid) {
            return;
        }
        let Some(image) = Image::current(pid) else { return };
        let with_namer = |mapped: Mapped| {
            let namer = self.namer(image, &mapped);
            (mapped, namer)
        };
        let mappings: Vec<_> = Mapped::all(pid).into_iter().map(with_namer).collect();
        if !mappings.is_empty() && Image::current(pid) == Some(image) {
            self.mappings.insert(image, mappings);
        }
    }

    fn namer(&mut self, image: Image, mapped: &Mapped) -> Rc<Namer> {
        let mut earlier = self.mappings.get(&image).into_iter().flatten();
        let is_same = |known: &Mapped| {
            known.addresses == mapped.addresses && known.identity == mapped.identity
        };
        if let Some((_, namer)) = earlier.find(|(known, _)| is_same(known)) {
            return namer.clone();
        }
        let module = mapped.open();
        let metadata = module.file().and_then(|file| file.metadata().ok());
        let key = (mapped.identity.clone(), metadata.and_then(|metadata| metadata.modified().ok()));
        self.files.entry(key).or_insert_with(|| Namer::new(module.into()).into()).clone()
    }
}
