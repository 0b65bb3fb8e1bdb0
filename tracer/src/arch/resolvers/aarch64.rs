//! What arm64's instructions do to the addresses among which an ifunc resolver chooses.

use std::collections::BTreeSet;

use super::state::{Interpreter, Location, Values};
use crate::arch::aarch64::{FP, Operation, SP, Transfer, decode};

/// Sums and choices could double the addresses at every step. glibc chooses among a few.
const MAX_ADDRESSES: usize = 64;

pub const LOST_IN_A_CALL: [u8; 19] =
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18];

/// Carries out the instruction in `bytes`, which is at `address` and does not branch.
pub fn step(file: &Interpreter<'_>, bytes: &[u8], address: u64, values: &mut Values) {
    let Some((_, operation)) = decode(bytes, address).next() else { return };
    let changes = changes(file, operation, values);
    for register in operation.written() {
        values.remove(&Location::Register(register));
    }
    for (location, addresses) in changes {
        values.remove(&location);
        values.extend(addresses.map(|addresses| (location, addresses)));
    }
}

/// Returns what an operation puts where, as far as that can be an address.
fn changes(
    file: &Interpreter<'_>,
    operation: Operation,
    values: &Values,
) -> Vec<(Location, Option<BTreeSet<u64>>)> {
    let held = |register| values.get(&Location::Register(register));
    let sums = |register, amount| {
        held(register).map(|all| all.iter().map(move |base| base.wrapping_add_signed(amount)))
    };
    let (to, addresses) = match operation {
        Operation::Page { to, page: address } | Operation::Address { to, address } => {
            (to, Some([address].into()))
        }
        Operation::Add { to, from, amount } => (to, sums(from, amount).map(Iterator::collect)),
        Operation::Select { to, from: [first, second] } => {
            let either = held(first).zip(held(second)).map(|(first, second)| first | second);
            (to, either.filter(|either| either.len() <= MAX_ADDRESSES))
        }
        Operation::Load(load) if [FP, SP].contains(&load.base) => {
            let read =
                |(register, slot)| (Location::Register(register), values.get(&slot).cloned());
            return slots(load).map(read).collect();
        }
        Operation::Store(store) if [FP, SP].contains(&store.base) => {
            return slots(store).map(|(register, slot)| (slot, held(register).cloned())).collect();
        }
        Operation::Load(Transfer { registers: [to, _], base, offset, .. }) => {
            (to, sums(base, offset).and_then(|slots| slots.map(file.address_in).collect()))
        }
        _ => return Vec::new(),
    };
    Vec::from_iter((to < SP).then_some((Location::Register(to), addresses)))
}

/// Lists the registers of a transfer to or from the stack, each with its place there.
fn slots(transfer: Transfer) -> impl Iterator<Item = (u8, Location)> {
    let slot = move |register| {
        let offset = transfer.offset_of(register)?.cast_unsigned();
        Some((register, Location::Stack(transfer.base, offset)))
    };
    transfer.registers.into_iter().filter(|register| *register < SP).filter_map(slot)
}
