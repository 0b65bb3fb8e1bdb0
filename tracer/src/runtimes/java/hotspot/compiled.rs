//! The methods that are running at a place in compiled code. The compilers record them at each call
//! and safepoint, as a chain of scopes from the innermost inlined method outward.

use tracer_ebpf::runtimes::java::BlobFields;

use super::field;
use super::methods::Methods;
use super::stream::Encoding;
use super::structs::Structs;
use crate::arch::Cpu;
use crate::arch::code::{Turn, next_turn};
use crate::model::profile::Frame;
use crate::system::memory::Memory;

/// The compilers inline 15 levels by default, and more only for method handles.
const MAX_SCOPES: usize = 256;
/// The way from a place to the next record is followed through so many jumps, each so far apart.
const MAX_TURNS: usize = 32;
const MAX_STRETCH_BYTES: u64 = 8 << 10;

pub struct CompiledMethods {
    blob: BlobFields,
    encoding: Encoding,
    /// The compilers record the scopes of all instructions.
    records_all: bool,
    is_used: u32,
    method: u32,
    /// The `PcDesc`s are ordered by their places in the code.
    descriptors: [Part; 2],
    descriptor_size: u32,
    descriptor_place: u32,
    descriptor_scope: u32,
    scopes: Part,
    metadata: Part,
}

/// The fields of an `nmethod` that say where a part of it is.
#[derive(Clone, Copy)]
struct Part {
    /// Without this pointer, the distance counts from the `nmethod`.
    base: Option<u32>,
    distance: Option<u32>,
}

impl Part {
    fn address(self, memory: &dyn Memory, blob: u64) -> Option<u64> {
        let base = self.base.map_or(Some(blob), |base| field(memory, blob, base))?;
        let distance: u32 = self.distance.map_or(Some(0), |offset| field(memory, blob, offset))?;
        base.checked_add(distance.into())
    }
}

impl CompiledMethods {
    /// Looks up the fields that it will read.
    pub fn new(
        structs: &Structs,
        blob: BlobFields,
        encoding: Encoding,
        records_all: bool,
    ) -> Result<Self, String> {
        let part = |base: Option<&str>, distance: Option<&str>| -> Result<Part, String> {
            let offset = |name: Option<&str>| name.map(|name| structs.offset(name)).transpose();
            Ok(Part { base: offset(base)?, distance: offset(distance)? })
        };
        let first_descriptor = Some("nmethod::_scopes_pcs_offset");
        let apart = Some("nmethod::_immutable_data").filter(|name| structs.offset(name).is_ok());
        let (after_descriptors, scopes, metadata) = if apart.is_some() {
            let scopes = part(apart, Some("nmethod::_scopes_data_offset"))?;
            let metadata =
                part(Some("CodeBlob::_mutable_data"), Some("CodeBlob::_relocation_size"));
            (scopes, scopes, metadata?)
        } else {
            (
                part(None, Some("nmethod::_dependencies_offset"))?,
                part(Some("CompiledMethod::_scopes_data_begin"), None)?,
                part(None, Some("nmethod::_metadata_offset"))?,
            )
        };
        Ok(Self {
            blob,
            encoding,
            records_all,
            is_used: structs.offset("HeapBlock::Header::_used")?,
            method: structs
                .offset("CompiledMethod::_method")
                .or(structs.offset("nmethod::_method"))?,
            descriptors: [part(apart, first_descriptor)?, after_descriptors],
            descriptor_size: structs.size("PcDesc")?.max(1),
            descriptor_place: structs.offset("PcDesc::_pc_offset")?,
            descriptor_scope: structs.offset("PcDesc::_scope_decode_offset")?,
            scopes,
            metadata,
        })
    }

    /// Returns the frames at `offset` bytes into a blob, the innermost first, if that still holds
    /// the compilation with this id.
    pub fn frames(
        &self,
        memory: &dyn Memory,
        methods: &mut Methods,
        blob: u64,
        compile_id: u64,
        offset: u64,
        is_leaf: bool,
    ) -> Option<Vec<Frame>> {
        let own: u64 = field(memory, blob, self.method)?;
        let mut scopes =
            self.scopes(memory, blob, self.scope_at(memory, blob, offset, is_leaf)?)?;
        if scopes.is_empty() {
            scopes.push((own, None));
        }
        scopes.last().filter(|(outermost, _)| *outermost == own)?;
        let frame = |(method, bytecode)| methods.frame(memory, method, None, bytecode);
        let frames = scopes.into_iter().map(frame).collect::<Option<_>>()?;
        // Last, so that all the above was read while the code was still there. Ids are never
        // reused.
        let block = blob.checked_sub(self.blob.block_header.into())?;
        let is_same = field::<u8>(memory, block, self.is_used)? == 1
            && u64::from(field::<u32>(memory, blob, self.blob.compile_id)?) == compile_id;
        is_same.then_some(frames)
    }

    /// Returns each method of a chain, with the index of its bytecode.
    fn scopes(
        &self,
        memory: &dyn Memory,
        blob: u64,
        mut scope: u32,
    ) -> Option<Vec<(u64, Option<u32>)>> {
        let mut scopes = Vec::new();
        let data = self.scopes.address(memory, blob)?;
        let metadata = self.metadata.address(memory, blob)?;
        while scope != 0 {
            if scopes.len() == MAX_SCOPES {
                return None;
            }
            let mut stream = self.encoding.stream(memory, data.checked_add(scope.into())?);
            scope = stream.unsigned()?;
            // Both count from 1. A bytecode of 0 is the entry of the method.
            let method =
                field(memory, metadata, stream.unsigned()?.checked_sub(1)?.checked_mul(8)?);
            scopes.push((method?, stream.unsigned()?.checked_sub(1)));
        }
        Some(scopes)
    }

    /// Returns where the chain of scopes for a place begins, or 0 if there is none. Between
    /// records, it takes the one that the code will come to next. The one at the next address will
    /// not do: from the end of one inlined method's loop, that is in another method.
    fn scope_at(&self, memory: &dyn Memory, blob: u64, offset: u64, is_leaf: bool) -> Option<u32> {
        let code = self.blob.place(blob, self.blob.code, &memory)?;
        let Some(mut place) = blob.checked_add(offset)?.checked_sub(code) else { return Some(0) };
        let (mut record, mut scope) = self.next_record(memory, blob, place)?;
        // A caller's place is the last byte of its call, and the record is at the return address.
        place = place.checked_add((!is_leaf).into())?;
        let mut loops = Vec::new();
        for _ in 0..MAX_TURNS {
            let length = record.saturating_sub(place);
            if length == 0 || self.records_all {
                return Some(scope);
            }
            let stretch = length.min(MAX_STRETCH_BYTES);
            let bytes = memory.bytes(code.checked_add(place)?, stretch as usize)?;
            match next_turn(Cpu::HOST.decode(&bytes, place), &mut loops) {
                None if stretch == length => return Some(scope),
                Some(Turn::To(target)) => place = target,
                None | Some(Turn::Away) => break,
            }
            (record, scope) = self.next_record(memory, blob, place)?;
        }
        Some(0)
    }

    /// Returns the place of the first record after this one, and its scope. The last has no scope,
    /// and lies past the end of the code.
    fn next_record(&self, memory: &dyn Memory, blob: u64, place: u64) -> Option<(u64, u32)> {
        let [start, end] = self.descriptors.map(|part| part.address(memory, blob));
        let start = start?;
        let size = u64::from(self.descriptor_size);
        let count = end?.checked_sub(start)? / size;
        // The first is at -1.
        let place_of = |index| {
            let place: i32 = field(memory, start + index * size, self.descriptor_place)?;
            Some(u64::try_from(place).unwrap_or(0))
        };
        let mut candidates = 0..count;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if place_of(middle)? > place {
                candidates.end = middle;
            } else {
                candidates.start = middle + 1;
            }
        }
        let index = candidates.start;
        if index == count {
            return Some((0, 0));
        }
        Some((place_of(index)?, field(memory, start + index * size, self.descriptor_scope)?))
    }
}
