//! Unwind rules that are read off the code itself, for the vDSO, which has none on arm64. The frame
//! pointer is no substitute: the functions that read the clock make no frame.

use std::collections::{BTreeMap, BTreeSet};

use tracer_ebpf::unwind::Rule;

use super::operation::{AT_ENTRY, FP, LINK, Operation, SP, X28, decode};
use crate::arch::Flow;

/// Returns the rule at each instruction that can be reached from `entries`, by its address. The
/// first instruction of `code` is at `address`.
pub fn infer_rules(code: &[u8], address: u64, entries: &BTreeSet<u64>) -> BTreeMap<u64, Rule> {
    let operations = BTreeMap::from_iter(decode(code, address));
    let mut pending = Vec::from_iter(entries.iter().map(|entry| (*entry, AT_ENTRY)));
    let mut rules = BTreeMap::new();
    while let Some((address, rule)) = pending.pop() {
        let operation = operations.get(&address).filter(|_| !rules.contains_key(&address));
        let Some(&operation) = operation else { continue };
        rules.insert(address, rule);
        let Some(after) = rule_after(rule, operation) else { continue };
        let next = (address.wrapping_add(4), after);
        match operation.flow() {
            Flow::Next | Flow::Call(None) => pending.push(next),
            Flow::Call(Some(callee)) => pending.extend([next, (callee, AT_ENTRY)]),
            Flow::Branch(target) => pending.extend([next, (target, after)]),
            Flow::Jump(target) => pending.push((target, after)),
            _ => {}
        }
    }
    rules
}

/// Returns `None` if the operation moves the stack pointer by an unknown amount.
fn rule_after(mut rule: Rule, operation: Operation) -> Option<Rule> {
    let depth = i64::from(rule.cfa_offset);
    let saved =
        [(LINK, &mut rule.return_offset), (FP, &mut rule.fp_offset), (X28, &mut rule.bx_offset)];
    match operation {
        Operation::Store(store) if store.base == SP => {
            for (register, slot) in saved.into_iter().filter(|(_, slot)| **slot == 0) {
                *slot =
                    store.offset_of(register).map_or(0, |offset| offset - depth).try_into().ok()?;
            }
        }
        Operation::Load(load) if load.base == SP => {
            for (register, slot) in saved {
                if load.offset_of(register) == Some(depth + i64::from(*slot)) {
                    *slot = 0;
                }
            }
        }
        _ => {}
    }
    Some(Rule { cfa_offset: (depth + operation.stack_growth()?).try_into().ok()?, ..rule })
}

#[test]
fn only_the_path_that_calls_has_a_frame() {
    // cbnz x0, slow; leaf: ret; slow: stp x29, x30, [sp, -16]!; bl leaf; ldp x29, x30, [sp], 16; ret
    let words = [0xb500_0040_u32, 0xd65f_03c0, 0xa9bf_7bfd, 0x97ff_fffe, 0xa8c1_7bfd, 0xd65f_03c0];
    let rules = infer_rules(&words.map(u32::to_le_bytes).concat(), 0x100, &[0x100].into());
    let offsets = rules.values().map(|rule| (rule.cfa_offset, rule.return_offset, rule.fp_offset));
    let none = (0, 0, 0);
    let framed = (16, -8, -16);
    assert_eq!(Vec::from_iter(offsets), [none, none, none, framed, framed, none]);
}
