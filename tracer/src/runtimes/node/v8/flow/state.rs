//! What is known of a builtin's return address at one instruction.

use crate::arch::Flow;

const MAX_DEPTH: i64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Return {
    /// So many bytes above the stack pointer.
    OnStack(i32),
    /// In the register that has this place among those that the walker has.
    InRegister(u8),
    /// In arm64's link register.
    InLink,
    /// Above the frame pointer. The first two words below that, which say whose frame it is, are
    /// counted as they are pushed.
    InFrame { words: u8 },
    /// The frame pointer is still good, but may be the caller's.
    Lost,
}

impl Return {
    pub const IN_WHOLE_FRAME: Self = Self::InFrame { words: 2 };

    /// Returns the place of an address on the stack, once that has grown by so many bytes.
    pub fn moved(offset: i32, by: i64) -> Self {
        let offset = i64::from(offset).saturating_add(by);
        if (0..MAX_DEPTH).contains(&offset) { Self::OnStack(offset as i32) } else { Self::Lost }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub place: Return,
    /// It may have had a frame, and left that.
    pub has_left: bool,
}

/// One instruction, and the state that it leaves.
pub struct Step {
    pub bytes: usize,
    pub flow: Flow,
    pub after: State,
    /// A jump through V8's scratch register is a `switch`.
    pub uses_scratch: bool,
    /// V8 fills gaps with instructions like it.
    pub is_padding: bool,
}

impl State {
    /// Returns what holds on both paths. No state can change more than a few times.
    pub fn join(self, other: Self) -> Self {
        let place = match (self.place, other.place) {
            (Return::InFrame { words }, Return::InFrame { words: others }) => {
                Return::InFrame { words: words.max(others) }
            }
            (place, others) if place == others => place,
            _ => Return::Lost,
        };
        Self { place, has_left: self.has_left || other.has_left }
    }
}
