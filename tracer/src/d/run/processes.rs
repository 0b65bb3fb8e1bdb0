//! Names for the addresses of processes, from their mappings in `/proc`.
//!
//! An address is named a moment after its probe fired. By then the process may run another program,
//! or its pid may be another's, so a pid alone does not say whose mappings are meant.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use procfs::FromRead;
use procfs::process::Stat;

use crate::model::profile::Frame;
use crate::symbols::{Mapped, Namer};

/// A record can name an image long after its end, if a speculation or a ring buffer has held it.
/// The addresses of those that were used earlier than these many are printed as numbers.
const KEPT_ENDED_IMAGES: usize = 1024;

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
    /// By [`Mapped::identity`].
    files: HashMap<String, Rc<Namer>>,
    images: HashMap<Image, Known>,
    round: u64,
    /// How many files and images were left when the ended ones were last looked for.
    kept: usize,
    /// The pids whose mappings have been read in this round.
    fresh: HashSet<u32>,
}

struct Known {
    mappings: Vec<(Mapped, Rc<Namer>)>,
    /// The round in which it was last read or asked for.
    last_used: u64,
}

impl Processes {
    /// Starts a round, in which mappings are read again before they are used. If many images and
    /// files have piled up, it also forgets the older of the images that have ended.
    pub fn begin_round(&mut self) {
        self.fresh.clear();
        self.round += 1;
        if self.images.len() + self.files.len() > self.kept + KEPT_ENDED_IMAGES {
            self.forget_ended();
            self.kept = self.images.len() + self.files.len();
        }
    }

    /// Forgets all but the last used of the images that have ended, and the files of no other.
    fn forget_ended(&mut self) {
        let mut ended: Vec<_> = self.images.keys().copied().collect();
        ended.retain(|image| Image::current(image.pid) != Some(*image));
        ended.sort_by_key(|image| Reverse(self.images[image].last_used));
        for image in ended.iter().skip(KEPT_ENDED_IMAGES) {
            self.images.remove(image);
        }
        self.files.retain(|_, namer| Rc::strong_count(namer) > 1);
    }

    /// Names an address, unless its image ended before it could be read.
    pub fn frame(&mut self, image: Image, address: u64) -> Option<Frame> {
        self.look_at(image.pid);
        let known = self.images.get_mut(&image)?;
        known.last_used = self.round;
        let mut mappings = known.mappings.iter();
        let (mapped, namer) = mappings.find(|(mapped, _)| mapped.addresses.contains(&address))?;
        namer.frames(address - mapped.addresses.start + mapped.offset).pop()
    }

    /// Returns the last image that has been read of a process.
    pub fn last_image(&self, pid: u32) -> Option<Image> {
        let own = self.images.iter().filter(|(image, _)| image.pid == pid);
        own.max_by_key(|(_, known)| known.last_used).map(|(image, _)| *image)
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
            self.images.insert(image, Known { mappings, last_used: self.round });
        }
    }

    fn namer(&mut self, image: Image, mapped: &Mapped) -> Rc<Namer> {
        let mut earlier = self.images.get(&image).into_iter().flat_map(|known| &known.mappings);
        let is_same = |known: &Mapped| {
            known.addresses == mapped.addresses && known.identity == mapped.identity
        };
        if let Some((_, namer)) = earlier.find(|(known, _)| is_same(known)) {
            return namer.clone();
        }
        let open = || Namer::new(mapped.open().into()).into();
        self.files.entry(mapped.identity.clone()).or_insert_with(open).clone()
    }
}

#[test]
fn only_the_last_used_of_the_ended_images_are_kept() {
    let mut processes = Processes::default();
    let unused = || Known { mappings: Vec::new(), last_used: 0 };
    let running = Image::current(std::process::id()).unwrap();
    let ended = |layout| Image { pid: 0, layout };
    processes.images.insert(running, unused());
    let count = 5 * KEPT_ENDED_IMAGES as u64;
    for layout in 0..count {
        processes.begin_round();
        processes.images.insert(ended(layout), unused());
        processes.frame(ended(layout), 0);
        processes.frame(ended(0), 0);
    }
    assert!(processes.images.len() <= 2 * KEPT_ENDED_IMAGES + 2);
    let kept = [running, ended(0), ended(count - 1000), ended(1)];
    assert_eq!(kept.map(|image| processes.images.contains_key(&image)), [true, true, true, false]);
}
