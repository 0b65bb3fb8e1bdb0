//! Choosing the waits for a CPU that get a chronology.

use super::chronology::Chronology;
use super::options::WakeupNeeds;

/// Of those that pass the threshold, the longest are kept.
const MAX_CHRONOLOGIES: usize = 1000;

pub struct Worst {
    needs: WakeupNeeds,
    /// The longest first.
    kept: Vec<Chronology>,
    dropped: u64,
}

impl Worst {
    /// Makes an empty selection, which will keep the waits that `needs` asks for.
    pub fn new(needs: WakeupNeeds) -> Self {
        Self { needs, kept: Vec::new(), dropped: 0 }
    }

    /// Keeps a wait if it is among the worst so far.
    pub fn offer(&mut self, wait: Chronology) {
        self.consider(wait.delay_ns, || wait)
    }

    /// Keeps a wait if it is among the worst so far, and calls `explain` only in that case.
    pub fn consider(&mut self, delay_ns: u64, explain: impl FnOnce() -> Chronology) {
        let WakeupNeeds { explain: longest, threshold_ns } = self.needs;
        let is_wanted = |place: usize, delay_ns| {
            place < longest as usize || threshold_ns.is_some_and(|threshold| delay_ns > threshold)
        };
        let place = self.kept.partition_point(|kept| kept.delay_ns >= delay_ns);
        if !is_wanted(place, delay_ns) {
            return;
        }
        if place == MAX_CHRONOLOGIES {
            self.dropped += 1;
            return;
        }
        // A wait that was reported as unfinished can end before the probes are off.
        let story = explain();
        let is_same =
            |kept: &Chronology| kept.task.id == story.task.id && kept.woken_ns == story.woken_ns;
        self.kept.retain(|kept| !kept.is_unfinished || !is_same(kept));
        self.kept.insert(place.min(self.kept.len()), story);
        let last = self.kept.len() - 1;
        if !is_wanted(last, self.kept[last].delay_ns) {
            self.kept.pop();
        } else if last == MAX_CHRONOLOGIES {
            self.kept.pop();
            self.dropped += 1;
        }
    }

    /// Returns the kept waits, the longest first, and begins anew. The waits for which there was no
    /// room are counted as lost in `quality`.
    pub fn take(&mut self, quality: &mut super::quality::Quality) -> Vec<Chronology> {
        quality.lose("wait_unexplained", std::mem::take(&mut self.dropped));
        std::mem::take(&mut self.kept)
    }
}

#[test]
fn an_unfinished_wait_gives_way_only_to_its_own_end() {
    let wait = |woken_ns, delay_ns, is_unfinished| Chronology {
        task: super::task::Task::new(7, Default::default()),
        pid: 7,
        cpu: 0,
        cause: super::chronology::Cause::Woken,
        woken_ns,
        delay_ns,
        is_unfinished,
        marked_after_ns: 0,
        steps: Vec::new(),
        owners: Vec::new(),
    };
    let mut worst = Worst::new(WakeupNeeds { explain: 9, threshold_ns: None });
    for offered in [wait(0, 50, true), wait(100, 20, true), wait(100, 21, false)] {
        worst.offer(offered);
    }
    let kept = worst.take(&mut Default::default());
    assert_eq!(kept.iter().map(|wait| wait.delay_ns).collect::<Vec<_>>(), [50, 21]);
}
