//! `wakeup`: how long threads waited for a CPU, and who was in the way of the worst waits.

use super::{Collector, Options};
use crate::model::input::Input;
use crate::model::plan::{Needs, WakeupNeeds};
use crate::model::report::Body;
use crate::model::wakeup::Wakeups;

struct Wakeup {
    needs: WakeupNeeds,
    last: Wakeups,
}

pub fn collector(options: &Options) -> Box<dyn Collector> {
    Box::new(Wakeup { needs: options.wakeup, last: Wakeups::default() })
}

impl Collector for Wakeup {
    fn require(&self, needs: &mut Needs) {
        needs.wakeup = Some(self.needs);
    }

    fn fold(&mut self, input: &Input) {
        if let Input::Snapshot(snapshot) = input {
            self.last.clone_from(&snapshot.wakeups);
        }
    }

    fn report(&mut self, _: &mut Vec<String>) -> Body {
        Body::Wakeups(std::mem::take(&mut self.last))
    }
}
