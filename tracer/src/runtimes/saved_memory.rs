//! Images of the parts of a process's memory that a runtime has read, for tests that need no root.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracer_ebpf::walk::Target;
use zerocopy::{FromBytes, IntoBytes};

use crate::arch::Cpu;
use crate::system::memory::Memory;

/// Bytes by their addresses.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Runs", into = "Runs")]
pub struct SavedMemory(BTreeMap<u64, u8>);

/// The form in a file: each run of bytes, with its address.
type Runs = Vec<(u64, Vec<u8>)>;

impl From<Runs> for SavedMemory {
    fn from(runs: Runs) -> Self {
        Self(runs.into_iter().flat_map(|(start, bytes)| (start..).zip(bytes)).collect())
    }
}

impl From<SavedMemory> for Runs {
    fn from(memory: SavedMemory) -> Self {
        let bytes = Vec::from_iter(memory.0);
        let runs = bytes.chunk_by(|(before, _), (address, _)| before + 1 == *address);
        runs.map(|run| (run[0].0, run.iter().map(|(_, byte)| *byte).collect())).collect()
    }
}

impl SavedMemory {
    /// Returns a copy in which some of the bytes have other values.
    pub fn damaged(&self, damage: &[(proptest::sample::Index, u8)]) -> Self {
        let addresses: Vec<_> = self.0.keys().collect();
        let mut copy = self.clone();
        copy.0.extend(damage.iter().map(|(place, byte)| (**place.get(&addresses), *byte)));
        copy
    }
}

impl Memory for SavedMemory {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        for (offset, byte) in (0..).zip(buffer) {
            *byte = *self.0.get(&address.checked_add(offset)?)?;
        }
        Some(())
    }
}

/// Reads another memory, and keeps what it has read.
pub struct Saving<M>(M, Mutex<SavedMemory>);

impl<M> Saving<M> {
    /// Begins with nothing kept.
    pub fn new(memory: M) -> Self {
        Self(memory, Mutex::default())
    }

    /// Returns all that has been read so far.
    pub fn saved(&self) -> SavedMemory {
        self.1.lock().unwrap().clone()
    }
}

impl<M: Memory> Memory for Saving<M> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_into(address, buffer)?;
        self.1.lock().unwrap().0.extend((address..).zip(buffer.iter().copied()));
        Some(())
    }
}

/// Writes an image, with whatever else a test needs, as gzipped JSON.
pub fn save(path: impl AsRef<Path>, image: &impl Serialize) {
    let mut gzip = GzEncoder::new(File::create(path).unwrap(), Compression::best());
    std::io::Write::write_all(&mut gzip, &serde_json::to_vec(image).unwrap()).unwrap();
    gzip.finish().unwrap();
}

/// Reads what [`save`] has written.
pub fn load<T: DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_str(&std::io::read_to_string(GzDecoder::new(bytes)).unwrap()).unwrap()
}

/// A memory as a walker sees it, on a CPU that need not be this machine's.
pub struct On<'a>(pub Cpu, pub &'a dyn Memory);

impl Target for On<'_> {
    fn stack(&self, address: u64) -> Option<u64> {
        self.1.read(address)
    }

    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        self.1.read(address)
    }

    fn is_arm64(&self) -> bool {
        self.0 == Cpu::Arm64
    }
}
