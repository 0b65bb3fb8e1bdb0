//! The names of threads, which are strings on the Java heap.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracer_ebpf::walk::is_same_thread;

use super::field;
use super::methods::Methods;
use super::stream::Encoding;
use super::structs::Structs;
use crate::model::name::{Comm, ThreadName};
use crate::runtimes::java::activity::{COMPILER_THREAD, GC_THREAD};
use crate::system::memory::Memory;

const MAX_THREADS: u32 = 1 << 16;
/// For so long, a list with the same addresses is taken to have the same threads. A new thread can
/// get the address of one that has ended.
const LIST_LIFETIME: Duration = Duration::from_secs(1);
const MAX_FIELDS: u32 = 256;
const IS_STATIC: u32 = 8;
/// Each of these flags of a field adds a number to its entry: constant, generic and contended.
const OPTIONAL_NUMBERS: u32 = 0b10101;
const GC_THREADS: [&str; 5] = ["GC Thread#", "G1 ", "ZWorker", "ZDriver", "Shenandoah"];
const COMPILER_THREADS: [&str; 3] = ["C1 Compiler", "C2 Compiler", "JVMCI"];

/// Returns the frame that says what one of the JVM's own threads is for.
pub fn role(name: Comm) -> Option<&'static str> {
    let is_among = |names: &[&str]| names.iter().any(|start| name.text().starts_with(start));
    (is_among(&GC_THREADS).then_some(GC_THREAD))
        .or(is_among(&COMPILER_THREADS).then_some(COMPILER_THREAD))
}

pub struct Threads {
    version: i32,
    is_compressed: bool,
    /// These are the addresses of static fields.
    list: u64,
    thread_class: u64,
    string_class: u64,
    heap_base: u64,
    heap_shift: u64,
    /// These are offsets.
    list_length: u32,
    list_threads: u32,
    os_thread: u32,
    pthread: u32,
    object: u32,
    class_constants: u32,
    class_fields: Fields,
    /// It is read when the first name is, as the classes may not be loaded before.
    objects: Option<Objects>,
    /// Each `JavaThread` by its `pthread_t`.
    known: BTreeMap<u64, u64>,
    /// The list from which those were read, and when.
    listed: Option<(Vec<u8>, Instant)>,
}

/// Where a class lists its fields.
#[derive(Clone, Copy)]
enum Fields {
    Array { array: u32, count: u32 },
    Stream(u32),
}

/// How a thread's object leads to its name.
#[derive(Clone, Copy)]
struct Objects {
    /// The base and the shift of references, if they are compressed.
    compression: Option<(u64, u32)>,
    name: u32,
    value: u32,
    coder: u32,
    array_length: u32,
    array_start: u32,
}

impl Threads {
    /// Looks up the fields that it will read. `is_compressed` says that references have 32 bits.
    pub fn new(structs: &Structs, version: i32, is_compressed: bool) -> Result<Self, String> {
        let class = |name| {
            structs.address(&format!(
                "vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]"
            ))
        };
        let compression = |part| {
            let newer = structs.address(&format!("CompressedOops::{part}"));
            newer.or(structs.address(&format!("CompressedOops::_narrow_oop.{part}")))
        };
        Ok(Self {
            version,
            is_compressed,
            list: structs.address("ThreadsSMRSupport::_java_thread_list")?,
            thread_class: class("Thread")?,
            string_class: class("String")?,
            heap_base: compression("_base")?,
            heap_shift: compression("_shift")?,
            list_length: structs.offset("ThreadsList::_length")?,
            list_threads: structs.offset("ThreadsList::_threads")?,
            os_thread: structs
                .offset("Thread::_osthread")
                .or(structs.offset("JavaThread::_osthread"))?,
            pthread: structs.offset("OSThread::_pthread_id")?,
            object: structs.offset("JavaThread::_threadObj")?,
            class_constants: structs.offset("InstanceKlass::_constants")?,
            class_fields: match structs.offset("InstanceKlass::_fieldinfo_stream") {
                Ok(stream) => Fields::Stream(stream),
                Err(_) => Fields::Array {
                    array: structs.offset("InstanceKlass::_fields")?,
                    count: structs.offset("InstanceKlass::_java_fields_count")?,
                },
            },
            objects: None,
            known: BTreeMap::new(),
            listed: None,
        })
    }

    /// Returns the name of the Java thread that has this thread pointer.
    pub fn name(
        &mut self,
        memory: &dyn Memory,
        methods: &Methods,
        pointer: u64,
    ) -> Option<ThreadName> {
        if self.known_thread(memory, pointer).is_none() {
            self.read_list(memory)?;
        }
        let handle = field(memory, self.known_thread(memory, pointer)?, self.object)?;
        self.objects = self.objects.or_else(|| self.objects(memory, methods));
        let read = || self.objects?.name(memory, memory.read(handle)?);
        // The collector may move the objects meanwhile.
        read().filter(|name| Some(name) == read().as_ref())
    }

    fn known_thread(&self, memory: &dyn Memory, pointer: u64) -> Option<u64> {
        let (_, thread) = self.known.range(..=pointer).next_back()?;
        is_same_thread(self.pthread(memory, *thread)?, pointer).then_some(*thread)
    }

    /// Brings the known threads up to date. Each thread that is not Java's leads here.
    fn read_list(&mut self, memory: &dyn Memory) -> Option<()> {
        let list = memory.read(self.list)?;
        let length = field::<u32>(memory, list, self.list_length)?.min(MAX_THREADS);
        let bytes = memory.bytes(field(memory, list, self.list_threads)?, 8 * length as usize)?;
        let is_current =
            |(last, time): &(Vec<u8>, Instant)| *last == bytes && time.elapsed() < LIST_LIFETIME;
        if !self.listed.as_ref().is_some_and(is_current) {
            let threads = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            self.known = threads
                .filter_map(|thread| Some((self.pthread(memory, thread)?, thread)))
                .collect();
            self.listed = Some((bytes, Instant::now()));
        }
        Some(())
    }

    fn pthread(&self, memory: &dyn Memory, thread: u64) -> Option<u64> {
        field(memory, field(memory, thread, self.os_thread)?, self.pthread)
    }

    fn objects(&self, memory: &dyn Memory, methods: &Methods) -> Option<Objects> {
        let thread = self.fields(memory, methods, memory.read(self.thread_class)?)?;
        let string = self.fields(memory, methods, memory.read(self.string_class)?)?;
        // An array has its length where another object has its first field.
        let array_length = *string.values().min()?;
        let alignment = if self.version < 23 { 8 } else { 4 };
        let compression = (memory.read(self.heap_base)?, memory.read(self.heap_shift)?);
        Some(Objects {
            compression: self.is_compressed.then_some(compression),
            name: *thread.get(&b"name"[..])?,
            value: *string.get(&b"value"[..])?,
            coder: *string.get(&b"coder"[..])?,
            array_length,
            array_start: array_length.checked_add(4)?.checked_next_multiple_of(alignment)?,
        })
    }

    /// Returns the offsets of the fields that the instances of a class have, by name.
    fn fields(
        &self,
        memory: &dyn Memory,
        methods: &Methods,
        class: u64,
    ) -> Option<HashMap<Vec<u8>, u32>> {
        let pool = field(memory, class, self.class_constants)?;
        let mut offsets = HashMap::default();
        let mut add = |name, access, offset| {
            if access & IS_STATIC == 0 {
                offsets.extend(methods.constant(memory, pool, name).map(|name| (name, offset)));
            }
        };
        // Either follows its length, which takes 4 bytes.
        match self.class_fields {
            Fields::Array { array, count } => {
                let array = field(memory, class, array)?;
                for index in 0..MAX_FIELDS.min(field::<u16>(memory, class, count)?.into()) {
                    let entry: [u16; 6] = field(memory, array, 4 + 12 * index)?;
                    let [access, name, _, _, low, high] = entry;
                    add(name, u32::from(access), (u32::from(high) << 16 | u32::from(low)) >> 2);
                }
            }
            Fields::Stream(stream) => {
                let start = field::<u64>(memory, class, stream)?.checked_add(4)?;
                let mut stream = Encoding::of_version(self.version).stream(memory, start);
                let [count, _injected] = [(); 2].map(|()| stream.unsigned());
                for _ in 0..MAX_FIELDS.min(count?) {
                    let [name, _, offset, access, flags] = [(); 5].map(|()| stream.unsigned());
                    add(name?.try_into().ok()?, access?, offset?);
                    for _ in 0..(flags? & OPTIONAL_NUMBERS).count_ones() {
                        stream.unsigned()?;
                    }
                }
            }
        }
        Some(offsets)
    }
}

impl Objects {
    fn name(&self, memory: &dyn Memory, thread: u64) -> Option<ThreadName> {
        let string = self.reference(memory, thread, self.name)?;
        let array = self.reference(memory, string, self.value)?;
        let length = field::<u32>(memory, array, self.array_length)? as usize;
        let start = array.checked_add(self.array_start.into())?;
        let bytes = memory.bytes(start, length.min(2 * ThreadName::MAX_BYTES))?;
        let text: String = match field::<u8>(memory, string, self.coder)? {
            0 => bytes.into_iter().map(char::from).collect(),
            1 => {
                let units = bytes.as_chunks().0.iter().map(|unit| u16::from_ne_bytes(*unit));
                String::from_utf16_lossy(&units.collect::<Vec<_>>())
            }
            _ => return None,
        };
        (!text.is_empty()).then(|| ThreadName::new(text.as_bytes()))
    }

    fn reference(&self, memory: &dyn Memory, object: u64, offset: u32) -> Option<u64> {
        let Some((base, shift)) = self.compression else { return field(memory, object, offset) };
        let compressed = field::<u32>(memory, object, offset).filter(|bits| *bits != 0)?;
        base.checked_add(u64::from(compressed).checked_shl(shift)?)
    }
}
