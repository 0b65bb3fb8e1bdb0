//! Where the code of the evaluator is. Compilers and BOLT split it into hot and cold parts.

use std::ops::Range;

use object::{Object, ObjectSymbol};
use tracer_ebpf::python::EVALUATOR_RANGES;

use crate::symbols::Elf;
use crate::symbols::code::Code;

/// Its name in Python 3, and in 2.7.
pub const NAMES: [&str; 2] = ["_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx"];

/// Returns the address ranges of the evaluator's parts, with the one that holds `entry` first.
pub fn parts(elf: &Elf<'_>, code: &Code<'_>, entry: u64) -> Option<Vec<Range<u64>>> {
    let mut parts = code.parts_of_function(entry)?;
    // Only its name leads to a part that is entered through the table of opcodes alone.
    let is_named_after_it =
        |name: &str| name.split_once('.').is_some_and(|(function, _)| NAMES.contains(&function));
    for symbol in elf.symbols().filter(|symbol| symbol.name().is_ok_and(is_named_after_it)) {
        parts.extend(code.function(symbol.address()).filter(|part| code.has_frame_at(part.start)));
    }
    parts[1..].sort_by_key(|part| part.start);
    parts.dedup();
    Some(parts)
}

/// Covers the parts, which are in order, with as many ranges as the kernel programs take.
///
/// Those only use them to decide whether to look for Python's frames, so it does no harm that they
/// cover the smallest gaps too.
pub fn covering_ranges(parts: &[Range<u64>]) -> [[u32; 2]; EVALUATOR_RANGES] {
    let mut breaks: Vec<_> = (1..parts.len()).collect();
    breaks.sort_by_key(|&after| parts[after].start.saturating_sub(parts[after - 1].end));
    let mut bounds = breaks.split_off(breaks.len().saturating_sub(EVALUATOR_RANGES - 1));
    bounds.extend([0, parts.len()]);
    bounds.sort();

    let mut ranges = [[0; 2]; EVALUATOR_RANGES];
    for (range, &[first, end]) in ranges.iter_mut().zip(bounds.array_windows()) {
        *range = [parts[first].start as u32, parts[end - 1].end as u32];
    }
    ranges
}

#[test]
fn the_closest_parts_share_a_range() {
    let parts = [0..1, 2..3, 50..51, 100..101, 103..104, 200..201];
    assert_eq!(covering_ranges(&parts), [[0, 3], [50, 51], [100, 104], [200, 201]]);
    assert_eq!(covering_ranges(&parts[1..3]), [[2, 3], [50, 51], [0, 0], [0, 0]]);
}
