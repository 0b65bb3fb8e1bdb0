//! `wakeup`: how long threads waited for a CPU, and who was in the way of the worst waits.

use super::{Collector, Options};
use crate::model::histogram::Histogram;
use crate::model::input::Input;
use crate::model::plan::{Needs, WakeupNeeds};
use crate::model::quality::Quality;
use crate::model::report::Body;
use crate::model::wakeup::Wakeups;
use crate::model::worst::Worst;

const UNFINISHED_NOTE: &str = "a wait for a CPU had not ended when tracing did; \
    its chronology is cut there, and it is not in the distribution";

struct Wakeup {
    needs: WakeupNeeds,
    latencies: Histogram,
    longest_ns: u64,
    worst: Worst,
}

/// Makes the `wakeup` collector.
pub fn collector(options: &Options) -> Box<dyn Collector> {
    let needs = options.wakeup;
    Box::new(Wakeup {
        needs,
        latencies: Histogram::default(),
        longest_ns: 0,
        worst: Worst::new(needs),
    })
}

impl Collector for Wakeup {
    fn require(&self, needs: &mut Needs) {
        needs.wakeup = Some(self.needs);
    }

    fn fold(&mut self, input: &Input) {
        if let Input::Snapshot(snapshot) = input {
            let Wakeups { latencies, worst, longest_ns } = &snapshot.wakeups;
            self.latencies.clone_from(latencies);
            self.longest_ns = *longest_ns;
            worst.iter().for_each(|wait| self.worst.consider(wait.delay_ns, || wait.clone()));
        }
    }

    fn report(&mut self, quality: &mut Quality) -> Body {
        let latencies = std::mem::take(&mut self.latencies);
        let worst = self.worst.take(quality);
        if worst.iter().any(|wait| wait.is_unfinished) {
            quality.note(UNFINISHED_NOTE);
        }
        Body::Wakeups(Wakeups { latencies, worst, longest_ns: self.longest_ns })
    }
}
