//! Putting the events of several rings into time order.
//!
//! A program reserves its record first and reads the clock second. So if the reader notes the
//! time, and then gets all that was reserved in every ring, it has every event before that time.
//! Later events wait for the next round. No delay has to be guessed, and none is ever late.

use crate::model::event::Event;

#[derive(Default)]
pub struct Merge {
    waiting: Vec<Event>,
}

impl Merge {
    /// Holds an event until [`Self::release`] gives it out in time order.
    pub fn push(&mut self, event: Event) {
        self.waiting.push(event);
    }

    /// Removes and returns the events before `complete_until`, in time order. Those of one instant
    /// keep the order in which they came.
    pub fn release(&mut self, complete_until: u64) -> std::vec::Drain<'_, Event> {
        // Each ring is a sorted run, which this sort merges in linear time.
        self.waiting.sort_by_key(|event| event.wall_ns);
        let ready = self.waiting.partition_point(|event| event.wall_ns < complete_until);
        self.waiting.drain(..ready)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::event::Op;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn nothing_is_lost_or_out_of_order(
            rounds in prop::collection::vec(prop::collection::vec(0..300u64, 0..20), 1..10),
        ) {
            let mut merge = Merge::default();
            let mut pushed = Vec::new();
            let mut released = Vec::new();
            for (round, delays) in (0..).zip(rounds) {
                for delay in delays {
                    let wall_ns = round * 100 + delay;
                    let tid = pushed.len() as u32;
                    pushed.push(Event { wall_ns, pid: 1, tid, comm: Default::default(), op: Op::Start });
                    merge.push(pushed[tid as usize]);
                }
                released.extend(merge.release((round + 1) * 100));
            }
            released.extend(merge.release(u64::MAX));
            pushed.sort_by_key(|event| event.wall_ns);
            prop_assert_eq!(released, pushed);
        }
    }
}
