//! The stacks that paths refer to.

use foldhash::HashMap;
use tracer_ebpf::stack::StackId;

use super::log::Pause;
use crate::collectors::summary::account::Object;
use crate::model::profile::Numbering;
use crate::model::task::Task;

const MAX_PLACES: usize = 1 << 16;

#[derive(Default)]
pub struct Stacks {
    numbers: Numbering<StackId>,
    /// By process and place in the code, the last wait that has had a stack.
    by_place: HashMap<(Task, u32), (StackId, Object)>,
}

impl Stacks {
    /// Returns the number of a stack, which holds until [`Self::take`].
    pub fn number(&mut self, stack: StackId) -> u32 {
        self.numbers.number(stack)
    }

    /// Returns the stacks that the numbers stand for.
    pub fn take(&mut self) -> Vec<StackId> {
        std::mem::take(&mut self.numbers).take_new()
    }

    /// Stacks are rate-limited, so a wait that has none borrows that of another at its place. Returns
    /// whether it has done so.
    pub fn lend(&mut self, process: Task, pause: &mut Pause) -> bool {
        let key = (process, pause.times.place);
        if let Some(stack) = pause.stack {
            if self.by_place.len() == MAX_PLACES {
                self.by_place.clear();
            }
            self.by_place.insert(key, (stack, pause.wait.object.clone()));
            return false;
        }
        let Some((stack, object)) = self.by_place.get(&key) else { return false };
        pause.stack = Some(*stack);
        pause.wait.object = object.clone();
        true
    }
}
