//! Tests on images of `Known waits`, each saved with the JVM's own dump of the same threads.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use tracer_ebpf::unwind::{Rule, Step};
use tracer_ebpf::walk::{Cursor, Walker};
use zerocopy::FromZeros;

use super::*;
use crate::runtimes::saved_memory::{self, SavedMemory, Saving};
use crate::system::memory::ProcessMemory;
use crate::system::proc;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtimes/java/hotspot/images");
const SAVED_VERSIONS: [i32; 2] = [17, 25];

#[derive(Serialize, Deserialize)]
struct Image {
    library: Library,
    bias: u64,
    memory: SavedMemory,
    threads: Vec<Thread>,
}

#[derive(Serialize, Deserialize)]
struct Thread {
    pointer: u64,
    /// The `pc`, `sp` and `fp` of its last Java frame.
    registers: [u64; 3],
    /// Its name and then its frames, from the thread dump.
    dumped: Vec<String>,
}

impl Thread {
    /// Returns the details of its frames, up to the call stub.
    fn walk(&self, jvm: &Jvm) -> Vec<Details> {
        let mut cursor = Cursor::new_zeroed();
        [cursor.registers.pc, cursor.registers.sp, cursor.registers.fp.value] = self.registers;
        let step = |depth| {
            cursor.depth = depth;
            let step = jvm.walker.step(&Rule::default(), &mut cursor, &&*jvm.memory);
            (step == Some(Step::Caller)).then_some(cursor.details)
        };
        (1..100).map_while(step).collect()
    }

    /// Returns what a thread dump would have.
    fn dump(&self, jvm: &mut Jvm) -> Vec<String> {
        let name = jvm.thread_name(self.pointer).map(|name| name.to_string());
        let frames = self.walk(jvm).into_iter().filter_map(|details| jvm.frames(0, details));
        let frames = frames.flatten().filter(|frame| frame.kind != FrameKind::Native);
        let lines = frames.map(|frame| Frame { shows_line: true, ..frame }.label());
        name.into_iter().chain(lines).collect()
    }
}

fn images() -> &'static [Image; 2] {
    static LOADED: std::sync::OnceLock<[Image; 2]> = std::sync::OnceLock::new();
    let read = |version| std::fs::read(format!("{FOLDER}/{version}.json.gz")).unwrap();
    LOADED.get_or_init(|| SAVED_VERSIONS.map(|version| saved_memory::load(&read(version))))
}

impl Image {
    fn open(&self) -> Jvm {
        self.library.open(Arc::new(self.memory.clone()), self.bias).unwrap()
    }

    /// Opens it with other bytes at one address.
    fn open_patched(&self, address: u64, bytes: u32) -> Result<Jvm, Unreadable> {
        struct Patched(SavedMemory, u64, u32);
        impl Memory for Patched {
            fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
                self.0.read_into(address, buffer)?;
                let replaced = buffer.iter_mut().zip(self.2.to_ne_bytes());
                replaced.filter(|_| address == self.1).for_each(|(byte, new)| *byte = new);
                Some(())
            }
        }
        self.library.open(Arc::new(Patched(self.memory.clone(), address, bytes)), self.bias)
    }
}

#[test]
fn names_and_lines_are_those_of_the_thread_dump() {
    for image in images() {
        let mut jvm = image.open();
        assert_eq!(image.threads.len(), 6);
        for thread in &image.threads {
            assert_eq!(thread.dump(&mut jvm), thread.dumped);
            assert_eq!(Code::decode(*thread.walk(&jvm).last().unwrap()), Some(Code::CallStub));
        }
    }
}

#[test]
fn the_images_have_inlined_methods_and_a_deoptimised_frame() {
    for image in images() {
        let mut jvm = image.open();
        let thread = image.threads.iter().find(|thread| thread.dumped[0].contains("deoptimised"));
        let thread = thread.unwrap();
        let mut frames = thread.walk(&jvm).into_iter();
        assert!(frames.any(|details| jvm.frames(0, details).unwrap().len() > 1));
        jvm.walker.blob.deoptimisers = [jvm.walker.blob.code; 2];
        assert_ne!(thread.dump(&mut jvm), thread.dumped);
    }
}

#[test]
fn a_frame_whose_code_has_been_replaced_gets_no_name() {
    for image in images() {
        let original = image.open();
        let frames = || image.threads.iter().flat_map(|thread| thread.walk(&original));
        let compilation = |details| match Code::decode(details)? {
            Code::Compiled { blob, .. } => Some((details, blob, original.walker.blob.compile_id)),
            _ => None,
        };
        let class_name = |details| match Code::decode(details)? {
            Code::Interpreted { method, .. } => {
                let method =
                    original.walker.method.read(method, &(&image.memory as &dyn Memory))?;
                Some((details, method.class_name, 2))
            }
            _ => None,
        };
        for found in [frames().find_map(compilation), frames().find_map(class_name)] {
            let (details, base, offset) = found.unwrap();
            assert!(image.open().frames(0, details).is_some());
            let mut replaced = image.open_patched(base + u64::from(offset), 0x7654_3210).unwrap();
            assert_eq!(replaced.frames(0, details), None);
        }
    }
}

#[test]
fn an_unknown_version_is_refused_by_its_number() {
    let image = &images()[0];
    let structs = Structs::read(&image.memory, &image.library.exports, image.bias).unwrap();
    let version = structs.address("Abstract_VM_Version::_vm_major_version").unwrap();
    let Err(Unreadable::ForGood(note)) = image.open_patched(version, 11) else { panic!() };
    assert!(note.contains("this is version 11"));
    assert!(matches!(image.open_patched(version, 0), Err(Unreadable::SoFar(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..crate::model::seeded() })]

    #[test]
    fn damaged_memory_gives_only_printable_text(
        version in 0..SAVED_VERSIONS.len(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..300),
    ) {
        let image = &images()[version];
        let memory = Arc::new(image.memory.damaged(&damage));
        // Most damage makes it refuse the JVM, so the rest is also tried on one that it has opened.
        let opened = image.library.open(memory.clone(), image.bias);
        for mut jvm in opened.into_iter().chain([Jvm { memory, ..image.open() }]) {
            for line in image.threads.iter().flat_map(|thread| thread.dump(&mut jvm)) {
                prop_assert_eq!(printable(line.as_bytes()), &*line);
            }
        }
    }
}

#[test]
#[ignore = "it rewrites the images, from the programs in TRACER_JAVAS"]
fn save_images() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let classes = tempfile::tempdir().unwrap();
    let source = root.join("../tests/java/Known.java");
    assert!(
        Command::new("javac").arg("-d").arg(classes.path()).arg(source).status().unwrap().success()
    );
    for java in std::env::var("TRACER_JAVAS").unwrap().split(':') {
        let mut command = Command::new(java);
        command.args(["-Xbatch", "-Dfile.encoding=UTF-8", "-cp"]).arg(classes.path());
        command.args(["Known", "waits", "0"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next();
        let pid = child.id().to_string();
        let dump = Command::new("jcmd").args([&pid, "Thread.print"]).output().unwrap().stdout;
        let (version, image) = capture(child.id(), &String::from_utf8_lossy(&dump));
        saved_memory::save(format!("{FOLDER}/{version}.json.gz"), &image);
        child.wait().unwrap();
    }
}

/// Returns the major version of a JVM, and its image.
fn capture(pid: u32, dump: &str) -> (i32, Image) {
    let mappings = proc::mappings(&format!("/proc/{pid}"));
    let (mapping, path) = mappings.iter().find(|(_, path)| path.ends_with(JVM.as_bytes())).unwrap();
    let bias = mapping.address.0;
    let path = str::from_utf8(path).unwrap();
    let module = Module::new(path.into(), std::fs::File::open(path).ok(), None);
    let library = Library::read(&module).unwrap();
    let memory = Arc::new(Saving::new(ProcessMemory::open(pid).unwrap()));
    let mut jvm = library.open(memory.clone(), bias).unwrap();
    let structs = Structs::read(&*memory, &library.exports, bias).unwrap();
    let word = |base: u64, field| structs.member::<u64>(&*memory, base, field).unwrap();

    let mut threads = Vec::new();
    for text in dump.split("\n\n").filter(|text| text.starts_with("\"a thread")) {
        let address = text.split(" tid=0x").nth(1).unwrap().split(' ').next().unwrap();
        let address = u64::from_str_radix(address, 16).unwrap();
        let os_thread =
            structs.offset("Thread::_osthread").or(structs.offset("JavaThread::_osthread"));
        let os_thread = field(&*memory, address, os_thread.unwrap()).unwrap();
        let anchor = address + u64::from(structs.offset("JavaThread::_anchor").unwrap());
        let sp = word(anchor, "JavaFrameAnchor::_last_Java_sp");
        let pc = match word(anchor, "JavaFrameAnchor::_last_Java_pc") {
            0 => field(&*memory, sp - 8, 0).unwrap(),
            pc => pc,
        };
        let frames = text.lines().filter_map(|line| line.strip_prefix("\tat ")).map(|line| {
            let (name, place) = line.split_once('(').unwrap();
            match place.rsplit('/').next().unwrap() {
                "Native Method)" => name.into(),
                "Unknown Source)" => format!("{}.run", name.split("/0x").next().unwrap()),
                place => format!("{name} ({place}"),
            }
        });
        let name = text.split('"').nth(1).unwrap().into();
        let thread = Thread {
            pointer: word(os_thread, "OSThread::_pthread_id"),
            registers: [pc - 1, sp, word(anchor, "JavaFrameAnchor::_last_Java_fp")],
            dumped: [name].into_iter().chain(frames).collect(),
        };
        thread.dump(&mut jvm);
        threads.push(thread);
    }
    let version = structs.value(&*memory, "Abstract_VM_Version::_vm_major_version").unwrap();
    (version, Image { library, bias, memory: memory.saved(), threads })
}
