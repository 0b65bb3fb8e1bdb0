//! Looks at saved images of `tests/python/awaiting.py waits`, whole and damaged.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tracer_ebpf::python::tasks::Heap;
use zerocopy::{FromBytes, IntoBytes};

use super::event_loop::{Chain, EventLoop};
use super::objects::Objects;
use crate::model::profile::Frame;
use crate::runtimes::python::interpreter::{Interpreter, Version};
use crate::runtimes::saved_memory::{SavedMemory, Saving, load, save};
use crate::symbols::Module;
use crate::system::memory::{Memory, ProcessMemory};

static IMAGES: LazyLock<[Image; 3]> = LazyLock::new(|| {
    [
        load(include_bytes!("images/3.9.json.gz")),
        load(include_bytes!("images/3.11.json.gz")),
        load(include_bytes!("images/3.14.json.gz")),
    ]
});

#[derive(Serialize, Deserialize)]
struct Image {
    minor: u8,
    /// The bytes of its [`tracer_ebpf::python::Interpreter`].
    interpreter: Vec<u8>,
    bias: u64,
    thread_state: u64,
    memory: SavedMemory,
}

impl Image {
    fn look(&self, memory: &dyn Memory) -> Option<Vec<Chain>> {
        let interpreter = &FromBytes::read_from_bytes(&self.interpreter).unwrap();
        let objects = Objects(Heap { interpreter, bias: self.bias, target: memory });
        EventLoop::new(Version(3, self.minor), self.thread_state, None).look(&objects)
    }
}

#[test]
fn each_awaiting_task_has_its_chain() {
    for image in &*IMAGES {
        let names = |chain: &Chain| {
            Vec::from_iter(chain.iter().filter_map(|frame| frame.function.as_deref())).join(" ")
        };
        let mut chains: Vec<_> = image.look(&image.memory).unwrap().iter().map(names).collect();
        chains.sort();
        let stuck = "waits stuck wait";
        assert_eq!(chains, ["waits", stuck, stuck, stuck, "waits ticking sleep"]);
    }
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn damaged_memory_gives_no_panic_and_no_hang(
        image in 0..3usize,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40),
    ) {
        let image = &IMAGES[image];
        let chains = image.look(&image.memory.damaged(&damage)).unwrap_or_default();
        let mut labels = chains.iter().flatten().map(Frame::label);
        prop_assert!(labels.all(|label| !label.contains(char::is_control)));
    }
}

#[test]
#[ignore = "it saves a new image of each program in TRACER_PYTHONS, which must be static builds"]
fn save_images() {
    let root = env!("CARGO_MANIFEST_DIR");
    let script = fs::read_to_string(format!("{root}/../tests/python/awaiting.py")).unwrap();
    for python in std::env::var("TRACER_PYTHONS").unwrap().split(':') {
        // Through a link, so that the library's paths say nothing of this machine.
        let path = fs::canonicalize(python).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("python");
        std::os::unix::fs::symlink(path.ancestors().nth(2).unwrap(), &home).unwrap();
        let mut command = Command::new(&path);
        command.args(["-c", &script, "waits"]).env("PYTHONHOME", home);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next();

        let module = Module::new(path.clone(), File::open(&path).ok(), None);
        let Interpreter { version, shared, .. } = Interpreter::find(&module).unwrap().unwrap();
        let maps = procfs::process::Process::new(child.id().cast_signed()).unwrap().maps().unwrap();
        let code = maps.iter().find(|map| map.perms.as_str().contains('x')).unwrap();
        let bias = code.address.0 - code.offset;
        let open = || ProcessMemory::open(child.id()).unwrap();
        let word = |address| <dyn Memory>::read::<u64>(&open(), address).unwrap();
        let first = word(bias.wrapping_add(shared.head));
        let mut image = Image {
            minor: version.1,
            interpreter: shared.as_bytes().to_vec(),
            bias,
            thread_state: word(first + u64::from(shared.layout.interpreter_threads)),
            memory: SavedMemory::default(),
        };
        let is_whole = |memory: &dyn Memory| image.look(memory).is_some_and(|all| all.len() == 5);
        let attempt = |_| {
            std::thread::sleep(super::PAUSE);
            let memory = Saving::new(open());
            is_whole(&memory).then(|| memory.saved()).filter(|saved| is_whole(saved))
        };
        image.memory = (0..100).find_map(attempt).unwrap();
        save(format!("{root}/src/runtimes/python/ebpf/asyncio/images/{version}.json.gz"), &image);
        // It ends with its input, which this closes.
        child.wait().unwrap();
    }
}
