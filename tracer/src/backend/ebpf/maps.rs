//! The few things about maps that aya leaves to its users.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use anyhow::{Result, bail, ensure};
use aya::maps::{HashMap, Map, MapData, MapError, MapType};
use aya_obj::generated::{
    bpf_attr, bpf_attr__bindgen_ty_2, bpf_attr__bindgen_ty_2__bindgen_ty_1, bpf_attr__bindgen_ty_3,
    bpf_cmd, bpf_map_type,
};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use zerocopy::{FromBytes, IntoBytes};

use super::sys::concurrently;

/// A shared type as the key or value of an aya map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that any bytes are a value, and that a value has no padding.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> aya::Pod for Plain<T> {}

/// Creates a map whose sizes are known only at run time.
pub fn create(
    kind: bpf_map_type,
    [key_bytes, value_bytes]: [u32; 2],
    entries: u32,
    flags: u32,
) -> Result<MapData> {
    Ok(MapData::create(
        aya_obj::Map::new_from_params(kind as u32, key_bytes, value_bytes, entries, flags),
        "tracer",
        None,
    )?)
}

/// Creates a BPF ring buffer. `bytes` must be a power of two, and at least a page.
pub fn create_ring(bytes: u32) -> Result<MapData> {
    create(bpf_map_type::BPF_MAP_TYPE_RINGBUF, [0, 0], bytes, 0)
}

/// Empties a hash map that no program is using.
pub fn take_all<K: Entry, V: Entry>(map: &MapData) -> Result<Vec<(K, V)>> {
    let mut entries = Vec::new();
    let command = bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_BATCH;
    in_batches(map, command, |key: &K, values: &[V]| entries.push((*key, values[0])))?;
    Ok(entries)
}

/// Visits each entry of a hash map with its value, or with those of all CPUs.
pub fn read_all<K: Entry, V: Entry>(map: &MapData, visit: impl FnMut(&K, &[V])) -> Result<()> {
    in_batches(map, bpf_cmd::BPF_MAP_LOOKUP_BATCH, visit)
}

pub trait Entry: FromBytes + IntoBytes + Copy {}

impl<T: FromBytes + IntoBytes + Copy> Entry for T {}

fn in_batches<K: Entry, V: Entry>(
    map: &MapData,
    command: bpf_cmd,
    mut visit: impl FnMut(&K, &[V]),
) -> Result<()> {
    in_sized_batches(map, command, [1, 1], |key: &[K], values| visit(&key[0], values))
}

/// Empties a hash map that no program is using, and whose keys and values are so many words.
pub fn take_words(
    map: &MapData,
    words: [usize; 2],
    visit: impl FnMut(&[u64], &[u64]),
) -> Result<()> {
    in_sized_batches(map, bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_BATCH, words, visit)
}

/// aya would take two or three system calls for each entry.
fn in_sized_batches<K: Entry, V: Entry>(
    map: &MapData,
    command: bpf_cmd,
    [key_length, value_length]: [usize; 2],
    mut visit: impl FnMut(&[K], &[V]),
) -> Result<()> {
    const BATCH_BYTES: usize = 64 << 10;
    /// A batch must hold all the entries of one bucket.
    const MIN_BATCH: usize = 64;
    let info = map.info()?;
    let key_bytes = key_length * size_of::<K>();
    ensure!(
        (info.key_size() as usize, info.value_size() as usize)
            == (key_bytes, value_length * size_of::<V>())
    );
    let copies = value_length
        * match info.map_type()? {
            MapType::Hash => 1,
            MapType::PerCpuHash if size_of::<V>().is_multiple_of(8) => {
                aya::util::nr_cpus().map_err(|(_, error)| error)?
            }
            other => bail!("cannot read a {other:?} in batches"),
        };
    let batch = (BATCH_BYTES / key_bytes.max(copies * size_of::<V>())).max(MIN_BATCH);
    let mut keys = vec![K::new_zeroed(); batch * key_length];
    let mut values = vec![V::new_zeroed(); batch * copies];
    let mut bucket = 0u32;
    loop {
        let place = ptr::from_mut(&mut bucket) as u64;
        let request = bpf_attr__bindgen_ty_3 {
            in_batch: place,
            out_batch: place,
            keys: keys.as_mut_ptr() as u64,
            values: values.as_mut_ptr() as u64,
            count: batch as u32,
            map_fd: map.fd().as_fd().as_raw_fd() as u32,
            elem_flags: 0,
            flags: 0,
        };

        // SAFETY: the buffers hold `count` keys and values of the map's sizes, and take any bytes.
        let (result, count) = unsafe {
            let (result, reply) = super::sys::bpf(command, |attributes| attributes.batch = request);
            (result, reply.batch.count)
        };
        let entries = keys.chunks(key_length).zip(values.chunks(copies)).take(count as usize);
        entries.for_each(|(key, values)| visit(key, values));
        match result {
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Puts a hash map or an array back as it was created. No program may be using it.
pub fn clear(map: &MapData) -> Result<()> {
    /// Deleting from a map of maps waits for an RCU grace period, which threads can share.
    const THREADS: usize = 32;
    let info = map.info()?;
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
    let zeros = vec![0u8; info.value_size().next_multiple_of(8) as usize * cpus];
    let on_entry = |command, key: Option<&[u8]>, second: *mut u8| {
        let fill = |attributes: &mut bpf_attr| {
            attributes.__bindgen_anon_2 = bpf_attr__bindgen_ty_2 {
                map_fd: map.fd().as_fd().as_raw_fd() as u32,
                key: key.map_or(0, |key| key.as_ptr() as u64),
                __bindgen_anon_1: bpf_attr__bindgen_ty_2__bindgen_ty_1 { value: second as u64 },
                flags: 0,
            }
        };
        // SAFETY: each key has the map's size, and `zeros` holds a value for every CPU.
        unsafe { super::sys::bpf(command, fill) }.0
    };
    let mut keys: Vec<Vec<u8>> = Vec::new();
    let mut next = vec![0; info.key_size() as usize];
    let get_next = bpf_cmd::BPF_MAP_GET_NEXT_KEY;
    while on_entry(get_next, keys.last().map(Vec::as_slice), next.as_mut_ptr()).is_ok() {
        keys.push(next.clone());
    }
    let is_array = matches!(info.map_type()?, MapType::Array | MapType::PerCpuArray);
    let reset = |key: &Vec<u8>| match is_array {
        true => on_entry(bpf_cmd::BPF_MAP_UPDATE_ELEM, Some(key), zeros.as_ptr().cast_mut()),
        false => on_entry(bpf_cmd::BPF_MAP_DELETE_ELEM, Some(key), ptr::null_mut()),
    };
    let parts = keys.chunks(keys.len().div_ceil(THREADS).max(1));
    let results = concurrently(parts, |keys| keys.iter().try_for_each(|key| reset(key).map(drop)));
    Ok(results.into_iter().collect::<io::Result<()>>()?)
}

/// A map of maps that several threads can add to at once. Each addition takes effect at once but
/// then waits for an RCU grace period, and aya's types would make those waits queue up.
pub struct MapOfMaps(MapData);

impl TryFrom<Map> for MapOfMaps {
    type Error = MapError;

    fn try_from(map: Map) -> Result<Self, MapError> {
        match map {
            Map::ArrayOfMaps(data) | Map::HashOfMaps(data) => Ok(Self(data)),
            _ => Err(MapError::InvalidMapType { map_type: 0 }),
        }
    }
}

impl MapOfMaps {
    /// Stores `inner` under `key`, and blocks for an RCU grace period.
    pub fn insert<K: aya::Pod>(&self, key: &K, inner: &MapData) -> Result<()> {
        let own = MapData::from_fd(self.0.fd().as_fd().try_clone_to_owned()?)?;
        // The system call is the same for every kind of map; the value is a descriptor.
        let mut outer = HashMap::<_, K, RawFd>::try_from(Map::HashMap(own))?;
        Ok(outer.insert(key, inner.fd().as_fd().as_raw_fd(), 0)?)
    }
}

/// Memory that is shared with the kernel.
pub struct Mapping {
    start: NonNull<AtomicU64>,
    bytes: usize,
}

// SAFETY: the memory is only reached through atomics.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Maps `bytes` of a BPF map into memory, starting `offset` bytes into it.
    pub fn new(map: &MapData, offset: usize, bytes: usize, access: ProtFlags) -> Result<Self> {
        let fd = map.fd().as_fd();
        // SAFETY: the kernel picks the address, so nothing is mapped over.
        let start =
            unsafe { mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, fd, offset as u64) }?;
        Ok(Self { start: NonNull::new(start.cast()).expect("mmap never gives null"), bytes })
    }

    /// Returns the memory as 64-bit atomics, which the kernel may write at any time.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.bytes / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no borrow of the memory outlives `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
