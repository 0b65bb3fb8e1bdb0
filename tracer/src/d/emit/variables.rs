//! Reading and writing variables. An element or a thread's record that is not there reads as 0.

use super::Emitter;
use super::code::{Alu, Helper, If, KEPT, Operand, R0, R1, R2, R3, R4, SCRATCH, THREAD};
use super::layout::scratch;
use super::link::Map;
use crate::d::ir::{Access, Datum, Int, Loss, Run, Scalar, Storage, fault};

const IF_ABSENT: i32 = 1;

impl Emitter<'_> {
    /// Emits code that lays the keys out one after another in the scratch space, and returns the
    /// offset of the first.
    pub(super) fn key<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Datum>,
        sizes: &[u32],
    ) -> i16 {
        let start = self.allocate(sizes.iter().fold(0, |sum, size| sum.saturating_add(*size)));
        let mut offset = start;
        let free = self.free;
        for (key, bytes) in keys.into_iter().zip(sizes) {
            self.put(offset, *bytes, key);
            offset = offset.wrapping_add(*bytes as i16);
        }
        self.free = free;
        start
    }

    fn on_key(&mut self, helper: Helper, map: Map, key: i16) {
        self.code.map(R1, map);
        self.code.set_sum(R2, SCRATCH, i32::from(key));
        self.code.call(helper);
    }

    /// Emits code that leaves in R0 the address of the key's value, which is created if it is not
    /// there. If there is no room, R0 is 0 and `drop` is counted.
    pub(super) fn entry(&mut self, map: Map, key: i16, value_bytes: u32, drop: Loss) {
        let found = self.code.label();
        self.on_key(Helper::Lookup, map, key);
        self.code.jump_if(R0, If::NotEqual, 0, found);
        self.address_of_constant(R3, vec![0; value_bytes as usize]);
        self.code.set(R4, IF_ABSENT);
        self.on_key(Helper::Update, map, key);
        self.on_key(Helper::Lookup, map, key);
        self.code.jump_if(R0, If::NotEqual, 0, found);
        self.count(drop);
        self.code.place(found);
    }

    fn find_value(&mut self, map: Map, key: i16, value_bytes: u32, creates: bool) {
        if creates {
            self.entry(map, key, value_bytes, Loss::Variable)
        } else {
            self.on_key(Helper::Lookup, map, key)
        }
    }

    /// Leaves in R0 the address of the thread's record. Once found, it is kept in `THREAD` for the
    /// rest of the site's clauses.
    fn thread_record(&mut self, task: &[Datum], creates: bool) {
        let known = self.code.label();
        self.code.jump_if(THREAD, If::NotEqual, 0, known);
        let key = self.key(task, &[8]);
        self.find_value(Map::Threads, key, self.layout.thread_bytes, creates);
        self.code.set(THREAD, R0);
        self.code.place(known);
        self.code.set(R0, THREAD);
    }

    /// Emits code that deletes the thread-local variables of the task at the address `task`.
    pub(super) fn forget(&mut self, task: &Int) {
        let key = self.key([&Datum::Int(task.clone())], &[8]);
        self.on_key(Helper::Delete, Map::Threads, key);
    }

    fn table_key(&mut self, access: &Access) -> Option<i16> {
        let Storage::Table { keys, .. } = &self.program.variables[access.variable].storage else {
            return None;
        };
        Some(self.key(&access.keys, keys))
    }

    /// Emits code that leaves in R0 the address of `bytes` bytes of a variable. With `creates`, a
    /// missing element is added. Returns true if the address can be null.
    pub(super) fn address(&mut self, access: &Access, bytes: u32, creates: bool) -> bool {
        let key = self.table_key(access);
        self.address_by(key, access, bytes, creates)
    }

    fn address_by(&mut self, key: Option<i16>, access: &Access, bytes: u32, creates: bool) -> bool {
        let variable = &self.program.variables[access.variable];
        let start = self.layout.offsets[access.variable];
        let room = variable.bytes.saturating_sub(bytes);
        let known = access
            .offset
            .constant()
            .filter(|offset| (0..=room.into()).contains(offset))
            .map(|offset| offset as i32);
        if known.is_none() {
            self.int(&access.offset);
            self.code.set(KEPT, R0);
            self.require(KEPT, If::BelowOrEqual, room.cast_signed(), fault::INDEX);
        }
        match (key, &variable.storage) {
            (Some(key), _) => {
                self.find_value(Map::Table(access.variable), key, variable.bytes, creates)
            }
            (_, Storage::Thread) => self.thread_record(&access.keys, creates),
            (_, Storage::Global) => self.code.map_value(R0, Map::Globals, 0),
            _ => self.code.set(R0, SCRATCH),
        }
        let may_be_null = !access.keys.is_empty();
        self.unless_null(may_be_null, |emitter| {
            emitter.code.alu(Alu::Add, R0, start.cast_signed() + known.unwrap_or(0));
            known.is_none().then(|| emitter.code.alu(Alu::Add, R0, Operand::from(KEPT)));
        });
        may_be_null
    }

    fn unless_null(&mut self, may_be_null: bool, work: impl FnOnce(&mut Self)) {
        let skip = self.code.label();
        if may_be_null {
            self.code.jump_if(R0, If::Equal, 0, skip);
        }
        work(self);
        self.code.place(skip);
    }

    /// Returns the offset in the scratch space of an access to a local, if it is known at compile
    /// time.
    fn local(&self, access: &Access, bytes: u8) -> Option<i16> {
        let variable = &self.program.variables[access.variable];
        let within = u32::try_from(access.offset.constant()?)
            .ok()
            .filter(|offset| offset.saturating_add(bytes.into()) <= variable.bytes)?;
        (variable.storage == Storage::Local)
            .then(|| (self.layout.offsets[access.variable] + within) as i16)
    }

    /// Emits code that loads an integer from a variable into R0, extended to 64 bits.
    pub(super) fn load_int(&mut self, access: &Access, scalar: Scalar) {
        if let Some(offset) = self.local(access, scalar.bytes) {
            self.code.load(scalar.bytes, R0, SCRATCH, offset);
        } else {
            let may_be_null = self.address(access, scalar.bytes.into(), false);
            self.unless_null(may_be_null, |emitter| emitter.code.load(scalar.bytes, R0, R0, 0));
            may_be_null.then(|| self.launder());
        }
        self.extend(scalar);
    }

    /// Emits code that copies `exact` bytes of a variable to `offset` in the scratch space, and
    /// pads them with zeros to `bytes`.
    pub(super) fn load_run(&mut self, offset: i16, bytes: u32, access: &Access, exact: u32) {
        let may_be_null = self.address(access, exact, false);
        let kept = if may_be_null { 0 } else { exact / 8 * 8 };
        self.zero(offset.wrapping_add(kept as i16), bytes - kept);
        self.unless_null(may_be_null, |emitter| emitter.copy((SCRATCH, offset), (R0, 0), exact));
    }

    /// Emits code that stores `value` in a variable, and leaves it in R0 too.
    pub(super) fn store_int(&mut self, access: &Access, scalar: Scalar, value: &Int) {
        self.int(value);
        if let Some(offset) = self.local(access, scalar.bytes) {
            return self.code.store(scalar.bytes, SCRATCH, offset, R0);
        }
        let held = self.allocate(8);
        self.code.store(8, SCRATCH, held, R0);
        self.store(access, held, scalar.bytes.into(), |emitter| {
            emitter.code.load(8, R1, SCRATCH, held);
            emitter.code.store(scalar.bytes, R0, 0, R1);
        });
        self.code.load(8, R0, SCRATCH, held);
    }

    /// Emits code that stores `exact` bytes of `value` in a variable, and leaves the value at
    /// `offset` in the scratch space too.
    pub(super) fn store_run(&mut self, offset: i16, access: &Access, exact: u32, value: &Run) {
        let bytes = exact.next_multiple_of(8).max(value.bytes);
        let held = self.allocate(bytes);
        self.put_run(held, bytes, value);
        self.store(access, held, exact, |emitter| emitter.copy((R0, 0), (SCRATCH, held), exact));
        self.copy((SCRATCH, offset), (SCRATCH, held), value.bytes);
    }

    /// Emits code that atomically stores `value` in a word of a variable, and leaves the old word
    /// in R0. The variable must be a global.
    pub(super) fn swap(&mut self, access: &Access, value: &Int) {
        self.int(value);
        self.keeping(R1, |emitter| _ = emitter.address(access, 8, false));
        self.code.swap(R0, 0, R1);
        self.code.set(R0, R1);
    }

    /// The value is `held` in the scratch space, and `write` puts it at R0. Zeros take no new room.
    fn store(&mut self, access: &Access, held: i16, bytes: u32, write: impl Fn(&mut Self)) {
        let key = self.table_key(access);
        let end = self.code.label();
        if access.is_whole && !access.keys.is_empty() {
            let is_kept = self.code.label();
            self.code.set(R0, 0);
            for at in (0..bytes.min(scratch::MAX_BYTES) as i16).step_by(8) {
                self.code.load(8, R1, SCRATCH, held.wrapping_add(at));
                self.code.alu(Alu::Or, R0, R1);
            }
            self.code.jump_if(R0, If::NotEqual, 0, is_kept);
            match key {
                Some(key) => self.on_key(Helper::Delete, Map::Table(access.variable), key),
                None => {
                    self.address_by(None, access, bytes, false);
                    self.unless_null(true, &write);
                }
            }
            self.code.jump(end);
            self.code.place(is_kept);
        }
        let may_be_null = self.address_by(key, access, bytes, true);
        self.unless_null(may_be_null, write);
        self.code.place(end);
    }
}
