//! What arm64's instructions do to the return address of a builtin.

use super::state::{Return, State, Step};
use crate::arch::Flow;
use crate::arch::aarch64::{FP, LINK, Operation, SP, decode};

const SCRATCH: u8 = 16;

/// Takes the step at the start of `code`, which is `offset` bytes into a builtin.
pub fn step(code: &[u8], offset: u64, state: State) -> Option<Step> {
    let (_, operation) = decode(code, offset).next()?;
    Some(Step {
        bytes: 4,
        flow: operation.flow(),
        after: after(state, operation),
        uses_scratch: operation == Operation::JumpTo { register: SCRATCH },
        is_padding: matches!(operation, Operation::Nop | Operation::Control(Flow::Trap)),
    })
}

fn after(state: State, operation: Operation) -> State {
    let growth = operation.stack_growth();
    let place = match (state.place, operation) {
        // A frame of a stub has its type below the frame pointer from the start.
        (_, Operation::Add { to: FP, from: SP, amount }) => {
            Return::InFrame { words: if amount == 0 { 0 } else { 2 } }
        }
        (_, Operation::Load(load)) if load.registers == [FP, LINK] => {
            return State { place: Return::InLink, has_left: true };
        }
        _ if operation.writes(FP) => Return::Lost,
        (Return::InFrame { .. }, _) if growth != Some(0) => Return::IN_WHOLE_FRAME,
        (Return::InLink, Operation::Store(store))
            if let Some(offset) = store.offset_of(LINK).filter(|_| store.base == SP) =>
        {
            Return::moved(0, offset - store.step)
        }
        (Return::InLink, _) if operation.writes(LINK) => Return::Lost,
        (Return::OnStack(_), Operation::Load(load)) if load.offset_of(LINK).is_some() => {
            Return::InLink
        }
        (Return::OnStack(offset), _) => {
            growth.map_or(Return::Lost, |growth| Return::moved(offset, growth))
        }
        (place, _) => place,
    };
    State { place, ..state }
}
