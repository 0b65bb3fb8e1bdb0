//! A script's maps, and reading what its programs have left in them.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::{Context, Result, ensure};
use aya::maps::MapData;
use aya_obj::generated::BPF_F_MMAPABLE;
use aya_obj::generated::bpf_map_type::{
    BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_PERCPU_ARRAY,
};
use rustix::mm::ProtFlags;

use super::tables::Key;
use crate::backend::ebpf::maps::{self, Mapping};
use crate::backend::ebpf::ring::Ring;
use crate::d::emit::layout::{self, DROPS, Plain, Slots, control, scratch, slot};
use crate::d::emit::link::Map;
use crate::d::emit::{Object, Unit};
use crate::d::ir::{Loss, Program, Storage, Variable};

/// The kernel's own cost for an element, with its bucket.
const ELEMENT_BYTES: u64 = 64;
/// However many tables share the room, each can have so many elements if those alone would fit.
const USUAL_ELEMENTS: u64 = 4096;
const MIN_ELEMENTS: u64 = 4;
const MIN_RING_BYTES: u64 = 64 << 10;

pub struct Memory<'a> {
    object: &'a Object,
    maps: HashMap<Map, MapData>,
    control: Mapping,
    pub ring: Ring,
}

fn shared_array(bytes: u32) -> Result<(MapData, Mapping)> {
    let map = maps::create(BPF_MAP_TYPE_ARRAY, [4, bytes], 1, BPF_F_MMAPABLE)?;
    let length = (bytes as usize).next_multiple_of(rustix::param::page_size());
    let mapping = Mapping::new(&map, 0, length, ProtFlags::READ | ProtFlags::WRITE)?;
    Ok((map, mapping))
}

/// Creates a hash map that shares `room` bytes with others. It is preallocated, as the kernel gives
/// little memory to a probe that runs with interrupts off.
fn table(is_brief: bool, sizes: [u32; 2], room: u64, sharers: usize) -> Result<MapData> {
    let fitting = room / (u64::from(sizes[0]) + u64::from(sizes[1]) + ELEMENT_BYTES);
    let elements = (fitting / sharers as u64).max(fitting.min(USUAL_ELEMENTS)).max(MIN_ELEMENTS);
    let kind = if is_brief { BPF_MAP_TYPE_LRU_HASH } else { BPF_MAP_TYPE_HASH };
    maps::create(kind, sizes, elements as u32, 0)
}

/// Returns the bytes of an associative array's key and those of its value.
fn element_sizes(variable: &Variable) -> Option<[u32; 2]> {
    let Storage::Table { keys, .. } = &variable.storage else { return None };
    Some([keys.iter().sum(), variable.bytes])
}

impl<'a> Memory<'a> {
    /// Creates the control map and the ring buffer. Fails if `dynvarsize` has no room for one
    /// element of an array.
    pub fn new(object: &'a Object) -> Result<Self> {
        let Program { variables, options, .. } = &object.program;
        for variable in variables {
            let element = element_sizes(variable).map_or(0, |[key, value]| key + value);
            ensure!(
                u64::from(element) <= options.variable_bytes,
                "dynvarsize has no room for one element of an array; give at least {element}"
            );
        }
        let (control_map, control) = shared_array(object.layout.part_of(object.layout.cpus))?;
        let ring_bytes = options.buffer_bytes.max(MIN_RING_BYTES).next_power_of_two();
        let ring = maps::create_ring(ring_bytes as u32)?;
        let ring_map = MapData::from_fd(ring.fd().as_fd().try_clone_to_owned()?)?;
        let maps = [(Map::Control, control_map), (Map::Ring, ring_map)].into();
        Ok(Self { object, maps, control, ring: Ring::new(ring)? })
    }

    /// Creates the maps of constants and of scratch space for the next program to be linked, since
    /// each program has its own.
    pub fn begin_unit(&mut self, unit: &Unit) -> Result<()> {
        let spaces = if unit.hook.is_in_process() { scratch::SPACES.cast_unsigned() } else { 1 };
        let (constants, mapping) = shared_array(unit.constants.len() as u32)?;
        for (word, bytes) in mapping.words().iter().zip(unit.constants.as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        let scratch = maps::create(BPF_MAP_TYPE_PERCPU_ARRAY, [4, unit.scratch_bytes], spaces, 0)?;
        self.maps.extend([(Map::Constants, constants), (Map::Scratch, scratch)]);
        Ok(())
    }

    /// Returns the file descriptor of a map, which is created when a program first needs it.
    pub fn descriptor(&mut self, map: Map) -> Result<i32> {
        if !self.maps.contains_key(&map) {
            let made = self
                .create(map)
                .context("cannot make room for a variable; lower dynvarsize, aggsize or strsize")?;
            self.maps.insert(map, made);
        }
        Ok(self.maps[&map].fd().as_fd().as_raw_fd())
    }

    fn create(&self, map: Map) -> Result<MapData> {
        let Object { program, layout, .. } = self.object;
        let storages = program.variables.iter().map(|variable| &variable.storage);
        let arrays = storages.filter(|storage| matches!(storage, Storage::Table { .. }));
        let tables = arrays.count() + usize::from(layout.thread_bytes > 0);
        let variable =
            |is_brief, sizes| table(is_brief, sizes, program.options.variable_bytes, tables);
        match map {
            Map::Threads => variable(false, [8, layout.thread_bytes]),
            Map::Table(index) if let Some(sizes) = element_sizes(&program.variables[index]) => {
                variable(
                    matches!(
                        program.variables[index].storage,
                        Storage::Table { is_brief: true, .. }
                    ),
                    sizes,
                )
            }
            Map::Aggregation { index, .. } => {
                let aggregation = &program.aggregations[index];
                let keyed = layout.plain.iter().filter(|plain| plain.is_none()).count();
                let sizes = [layout::key_sizes(aggregation).iter().sum(), 8 * aggregation.words];
                table(false, sizes, program.options.aggregation_bytes, keyed)
            }
            _ => maps::create(BPF_MAP_TYPE_ARRAY, [4, layout.global_bytes], 1, 0),
        }
    }

    /// Returns the word at a byte offset in the control map, which the programs share.
    pub fn word(&self, offset: i16) -> &AtomicU64 {
        &self.control.words()[offset as usize / 8]
    }

    fn part_of(&self, cpu: u32) -> &[AtomicU64] {
        &self.control.words()[self.object.layout.part_of(cpu) as usize / 8..]
    }

    /// Yields the kind, the CPU and the number of the drops since the last call, and resets each
    /// count as it goes.
    pub fn take_drops(&self) -> impl Iterator<Item = (Loss, u32, u64)> {
        let take =
            |word: &AtomicU64| if word.load(Relaxed) == 0 { 0 } else { word.swap(0, SeqCst) };
        let of_cpu = move |cpu| {
            let words = DROPS.into_iter().zip(self.part_of(cpu));
            words.map(move |(kind, word)| (kind, cpu, take(word)))
        };
        (0..self.object.layout.cpus).flat_map(of_cpu).filter(|(.., count)| *count > 0)
    }

    /// Makes the programs count in the other half of each aggregation, and returns the half that
    /// they were counting in.
    pub fn switch_halves(&self) -> usize {
        self.word(control::HALF).fetch_xor(1, SeqCst) as usize
    }

    /// Empties a half that no program is using, and visits each aggregation's number, keys and
    /// words.
    pub fn take_half(
        &self,
        half: usize,
        mut visit: impl FnMut(usize, Key<'_>, &[u64]),
    ) -> Result<()> {
        let Object { program, layout, .. } = self.object;
        for (index, aggregation) in program.aggregations.iter().enumerate() {
            let words = aggregation.words as usize;
            if let Some(map) = self.maps.get(&Map::Aggregation { index, half }) {
                let key_words = layout::key_sizes(aggregation).iter().sum::<u32>() as usize / 8;
                maps::take_words(map, [key_words, words], |key, values| {
                    visit(index, Key::Words(key), values)
                })?;
            }
            if let Some(slots) = layout.slots[index] {
                self.take_slots(slots, half, |key, values| visit(index, Key::Words(key), values));
            }
            let Some(Plain { offset, rows }) = layout.plain[index] else { continue };
            let length = rows as usize * words;
            for cpu in 0..layout.cpus {
                let all = &self.part_of(cpu)[offset as usize / 8 + half * length..][..length];
                for (row, values) in all.chunks(words).enumerate() {
                    if values[0].load(SeqCst) != 0 {
                        let values: Vec<_> =
                            values.iter().map(|word| word.swap(0, SeqCst)).collect();
                        visit(index, Key::Row(row), &values);
                    }
                }
            }
        }
        Ok(())
    }

    /// Frees an aggregation's slots in one half, and visits the key and the words of each.
    fn take_slots(&self, slots: Slots, half: usize, mut visit: impl FnMut(&[u64], &[u64])) {
        let count = Slots::COUNT as usize;
        for cpu in 0..self.object.layout.cpus {
            let words = &self.part_of(cpu)[slots.offset as usize / 8..];
            let all = words.chunks(slots.bytes_each() as usize / 8).skip(half * count).take(count);
            for words in all.filter(|words| words[slot::HAS_KEY as usize / 8].load(SeqCst) != 0) {
                let words = Vec::from_iter(words.iter().map(|word| word.swap(0, SeqCst)));
                let (key, values) =
                    words[slot::KEY as usize / 8..].split_at(slots.key_words as usize);
                visit(key, values);
            }
        }
    }
}
