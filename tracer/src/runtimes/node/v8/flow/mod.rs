//! Following the instructions of a builtin, to learn where its return address is at each. Many
//! have a frame only on their slow paths, and some move the address while they push arguments.

mod aarch64;
mod state;
mod x86_64;

use std::ops::Range;

use self::state::Step;
pub use self::state::{Return, State};
use crate::arch::{Cpu, Flow};

/// The state of code that no jump leads to, such as the handler of an exception.
const IN_HANDLER: State = State { place: Return::IN_WHOLE_FRAME, has_left: false };

struct Search<'a> {
    cpu: Cpu,
    code: &'a [u8],
    /// By offset: the length of the instruction there, and the state before it.
    known: Vec<Option<(u8, State)>>,
    /// The offsets of the jumps through tables, with their states.
    switches: Vec<(usize, State)>,
}

/// Divides all of a builtin's code into runs that have one state.
pub fn follow(cpu: Cpu, code: &[u8], at_entry: Return) -> Vec<(Range<usize>, State)> {
    let mut search = Search { cpu, code, known: vec![None; code.len()], switches: Vec::new() };
    search.spread(0, State { place: at_entry, has_left: false }, true);
    let mut runs = Vec::<(Range<usize>, State)>::new();
    let mut offset = 0;
    while offset < code.len() {
        // No jump leads to the cases of a switch, or to the handlers of exceptions.
        if search.known[offset].is_none()
            && search.step(offset, IN_HANDLER).is_some_and(|step| !step.is_padding)
        {
            let switch = search.switches.iter().rev().take(64).find(|(jump, _)| *jump < offset);
            search.spread(offset, switch.map_or(IN_HANDLER, |(_, state)| *state), false);
        }
        let (length, state) = match search.known[offset] {
            Some((length, state)) => (length.into(), Some(state)),
            None => (search.padding(offset), None),
        };
        let end = code.len().min(offset + length);
        match runs.last_mut() {
            Some((run, last)) if state.is_none_or(|state| state == *last) => run.end = end,
            _ => runs.extend(state.map(|state| (offset..end, state))),
        }
        offset = end;
    }
    runs
}

impl Search<'_> {
    fn step(&self, offset: usize, state: State) -> Option<Step> {
        let step = if self.cpu == Cpu::Arm64 { aarch64::step } else { x86_64::step };
        step(&self.code[offset..], offset as u64, state)
    }

    /// Returns how many bytes to pass over where no instruction is known.
    fn padding(&self, offset: usize) -> usize {
        let length = self.step(offset, IN_HANDLER).map_or(1, |step| step.bytes);
        let mut inside = self.known[offset..].iter().take(length);
        inside.position(Option::is_some).unwrap_or(length)
    }

    /// Gives states to all that can be reached from an offset. What is not `certain` may be data,
    /// and changes no state that is known.
    fn spread(&mut self, offset: usize, state: State, certain: bool) {
        let mut pending = vec![(offset, state)];
        while let Some((offset, mut state)) = pending.pop() {
            let Some(&known) = self.known.get(offset) else { continue };
            if let Some((_, earlier)) = known {
                state = earlier.join(state);
                if state == earlier || !certain {
                    continue;
                }
            }
            let Some(step) = self.step(offset, state) else { continue };
            self.known[offset] = Some((step.bytes as u8, state));
            let next = (offset + step.bytes, step.after);
            match step.flow {
                Flow::Next | Flow::Call(_) => pending.push(next),
                Flow::Branch(target) => pending.extend([(target as usize, step.after), next]),
                Flow::Jump(target) => pending.push((target as usize, step.after)),
                Flow::IndirectJump(_) if step.uses_scratch => self.switches.push((offset, state)),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn places(code: &[u8]) -> Vec<(usize, Return)> {
        let runs = follow(Cpu::X86_64, code, Return::OnStack(0));
        runs.into_iter().map(|(offsets, state)| (offsets.start, state.place)).collect()
    }

    #[test]
    fn only_the_slow_path_has_a_frame() {
        // jz slow; ret; slow: push rbp; mov rbp, rsp; call rax; leave; ret
        let code = b"\x74\x01\xc3\x55\x48\x89\xe5\xff\xd0\xc9\xc3";
        let in_frame = Return::InFrame { words: 0 };
        let on_stack = Return::OnStack;
        assert_eq!(
            places(code),
            [(0, on_stack(0)), (4, on_stack(8)), (7, in_frame), (10, on_stack(0))]
        );
    }

    #[test]
    fn a_loop_of_pushes_loses_the_address_unless_a_register_has_it() {
        // pop rcx; again: push rax; jnz again; push rcx; ret
        let code = b"\x59\x50\x75\xfd\x51\xc3";
        let held = Return::InRegister(tracer_ebpf::walk::Register::Cx as u8);
        assert_eq!(places(code), [(0, Return::OnStack(0)), (1, held), (5, Return::OnStack(0))]);
        assert_eq!(places(&code[1..]), [(0, Return::Lost)]);
    }

    #[test]
    fn on_arm64_the_address_goes_from_the_link_register_to_the_frame_and_back() {
        // cbnz x0, slow; ret; slow: stp x29, x30, [sp, -16]!; mov x29, sp; stp x1, x27, [sp, -16]!;
        // blr x2; mov sp, x29; ldp x29, x30, [sp], 16; ret
        #[rustfmt::skip]
        let words = [
            0xb500_0040_u32, 0xd65f_03c0, 0xa9bf_7bfd, 0x9100_03fd, 0xa9bf_6fe1, 0xd63f_0040,
            0x9100_03bf, 0xa8c1_7bfd, 0xd65f_03c0,
        ];
        let runs = follow(Cpu::Arm64, &words.map(u32::to_le_bytes).concat(), Return::InLink);
        let places = Vec::from_iter(runs.iter().map(|(run, state)| (run.start / 4, state.place)));
        let begun = Return::InFrame { words: 0 };
        let whole = Return::IN_WHOLE_FRAME;
        let link = Return::InLink;
        assert_eq!(places, [(0, link), (3, Return::OnStack(8)), (4, begun), (5, whole), (8, link)]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_bytes_are_covered_without_gaps(
            cpu in prop::sample::select(&[Cpu::X86_64, Cpu::Arm64][..]),
            code in prop::collection::vec(any::<u8>(), 4..300),
        ) {
            let runs = follow(cpu, &code, Return::OnStack(0));
            let mut runs = runs.into_iter().map(|(run, _)| run);
            let end = runs.try_fold(0, |end, run| (run.start == end).then_some(run.end));
            prop_assert_eq!(end, Some(code.len()));
        }
    }
}
