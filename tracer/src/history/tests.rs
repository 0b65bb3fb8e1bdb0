//! Writing and reading the history, with no probes.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use proptest::prelude::*;
use tempfile::TempDir;

use super::{Description, Excerpt, Folder, Limits, Store, Window};
use crate::collectors::cpu;
use crate::model::options::Options;
use crate::model::period::Period;
use crate::model::profile::{Frame, FrameKind, Stack, StackValue};

const SECOND: u64 = 1_000_000_000;
/// A whole number of ten minutes, in Unix seconds.
const START: u64 = 1_700_000_400;

/// A group, a function, an offset in that, and a number of samples.
type Samples<'a> = (&'a str, &'a str, u64, u64);

struct History {
    state: TempDir,
    store: Store,
}

impl History {
    fn new(limits: Limits) -> Self {
        let state = tempfile::tempdir().unwrap();
        Self { store: Store::open(Folder::under(state.path()), limits).unwrap(), state }
    }

    fn folder(&self) -> Folder {
        Folder::under(self.state.path())
    }

    /// Adds five seconds from this one on.
    fn add(&mut self, second: u64, samples: &[Samples]) {
        let mut period = Period { times: unix(second..second + 5), ..Period::default() };
        for (stack, &(group, function, offset, count)) in (0..).zip(samples) {
            period.names.frames.push(Frame::named(FrameKind::Native, "app", function, offset));
            period.names.stacks.push(Stack { process: None, thread: None, frames: [stack].into() });
            let key = StackValue { profile: cpu::KIND.tag, stack };
            period.groups.entry(group.into()).or_default().add(key, [count]);
        }
        let options = Options { is_history: true, ..Options::DEFAULT };
        self.store.add(&period, &Description { collectors: vec!["cpu".into()], options }).unwrap();
    }

    fn read(&self, seconds: Range<u64>, groups: &[&str]) -> anyhow::Result<Excerpt> {
        let groups = groups.iter().map(|name| name.to_string()).collect();
        self.folder().read(&Window { times: unix(seconds), groups, max_rows: usize::MAX })
    }

    fn paths(&self) -> Vec<std::path::PathBuf> {
        let folder = self.folder();
        folder.times().unwrap().into_iter().map(|time| folder.0.path(time)).collect()
    }

    fn bytes(&self) -> u64 {
        self.paths().iter().map(|path| path.metadata().unwrap().len()).sum()
    }
}

fn unix(seconds: Range<u64>) -> Range<u64> {
    (START + seconds.start) * SECOND..(START + seconds.end) * SECOND
}

fn samples(Excerpt { period, .. }: &Excerpt, function: &str) -> u64 {
    let rows = period.groups.values().flat_map(|tables| tables.rows::<StackValue, 1>());
    let name = |stack: u32| {
        period.names.frames[period.names.stacks[stack as usize].frames[0] as usize].name()
    };
    rows.filter(|(key, _)| name(key.stack) == function).map(|(_, [count])| count).sum()
}

fn notes(excerpt: &Excerpt) -> String {
    excerpt.period.quality.notes.join("\n")
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::model::seeded() })]

    #[test]
    fn a_window_has_its_own_slices_however_they_are_filed_and_thinned(
        slices in prop::collection::vec(
            (prop::collection::vec((0..2usize, 0..2usize, 0..9u64, 1..50u64), 0..4), 0..9u8),
            36,
        ),
        minutes in 0..2u64,
    ) {
        let mut history = History::new(Limits::DEFAULT);
        let mut expected = [0; 2];
        let window = 60 * minutes..60 * minutes + 60;
        for (second, (rows, lot)) in (0..).step_by(5).zip(&slices) {
            let named = rows.iter().map(|&(group, function, offset, count)| {
                (["db", "web"][group], ["parse", "render"][function], offset, count)
            });
            let all = Vec::from_iter(named.chain([("web", "main", 0, 1)]));
            history.add(second, &all);
            for (group, function, _, count) in all.into_iter().filter(|_| window.contains(&second)) {
                expected[0] += count * u64::from(function == "parse");
                expected[1] += count * u64::from(function == "parse" && group == "web");
            }
            // A file that ends anywhere else would have a thinned slice that does too.
            if *lot == 0 && second % 60 == 55 {
                history.store.close();
            }
        }
        history.store.close();
        for is_thinned in [false, true] {
            if is_thinned {
                history.paths().iter().for_each(|path| _ = super::thinning::thin(path, 60 * SECOND).unwrap());
            }
            let [all, web] = [&[][..], &["w?b"]].map(|groups| history.read(window.clone(), groups).unwrap());
            prop_assert_eq!([samples(&all, "parse"), samples(&web, "parse")], expected);
            prop_assert_eq!((web.covered_ns, samples(&web, "main")), (60 * SECOND, 12));
            prop_assert!(web.period.quality.is_complete());
        }
    }
}

#[test]
fn a_file_that_ends_at_any_byte_has_all_slices_before_that() {
    let mut history = History::new(Limits::DEFAULT);
    let mut ends = Vec::new();
    for second in [0, 5, 10] {
        history.add(second, &[("web", "main", second, 1)]);
        ends.push(history.bytes());
    }
    let file = fs::File::options().write(true).open(&history.paths()[0]).unwrap();
    for bytes in (0..ends[2]).rev() {
        file.set_len(bytes).unwrap();
        let whole = ends.iter().filter(|end| **end <= bytes).count() as u64;
        assert_eq!(history.read(0..15, &[]).map_or(0, |read| samples(&read, "main")), whole);
    }
}

#[test]
fn thinning_keeps_more_rows_than_a_new_slice_may_have() {
    let mut history = History::new(Limits::DEFAULT);
    for second in [0, 5] {
        let rows = (0..3000).map(|offset| ("web", "main", 1000 * second + offset, 1));
        history.add(second, &Vec::from_iter(rows));
    }
    history.store.close();
    super::thinning::thin(&history.paths()[0], 60 * SECOND).unwrap();
    assert_eq!(samples(&history.read(0..10, &[]).unwrap(), "main"), 6000);
    let page = Window { times: unix(0..10), groups: Vec::new(), max_rows: 1 };
    assert!(history.folder().read(&page).err().unwrap().to_string().contains("too much"));
}

#[test]
fn gaps_and_steps_of_the_clock_are_told_and_lose_nothing() {
    let mut history = History::new(Limits::DEFAULT);
    let next_year = 365 * 86_400;
    for second in [0, 5, 60, 65, 62, next_year] {
        history.add(second, &[("web", "main", 0, 1)]);
    }
    let read = history.read(0..70, &[]).unwrap();
    assert_eq!((samples(&read, "main"), read.period.quality.lost["history_gaps"]), (5, 1));
    assert!(
        notes(&read).contains("nothing from") && notes(&read).contains("set back"),
        "{}",
        notes(&read)
    );
    let error = |seconds, groups| history.read(seconds, groups).err().unwrap().to_string();
    assert!(error(20..50, &[]).contains("has nothing from"));
    assert!(error(0..10, &["wbe"]).ends_with("no group \"wbe\"; it has: web"));
}

#[test]
fn the_oldest_files_go_for_the_quota_and_for_their_age_across_restarts() {
    let limits = Limits { max_bytes: 100_000, ..Limits::DEFAULT };
    let mut history = History::new(limits);
    let random = |index: u64| index.wrapping_mul(tracer_ebpf::HASH_MULTIPLIER);
    for slice in 0..150 {
        let names = Vec::from_iter((0..50).map(|row| random(slice * 50 + row).to_string()));
        let rows = names.iter().map(|name| ("web", &**name, 0, 1));
        history.add(5 * slice, &Vec::from_iter(rows));
        assert!(history.bytes() <= limits.max_bytes);
    }
    assert!(history.read(0..5, &[]).is_err() && history.read(700..750, &[]).is_ok());

    let History { state, store } = history;
    assert!(Store::open(Folder::under(state.path()), limits).is_err());
    drop(store);
    let times = Folder::under(state.path()).times().unwrap();
    for (time, days) in times.iter().zip([8, 6]) {
        let file = fs::File::open(Folder::under(state.path()).0.path(*time)).unwrap();
        file.set_modified(std::time::SystemTime::now() - Duration::from_secs(days * 86_400))
            .unwrap();
    }
    let store = Store::open(Folder::under(state.path()), Limits::DEFAULT).unwrap();
    let mut history = History { state, store };
    history.add(1000, &[]);
    assert_eq!(history.folder().times().unwrap()[0], times[1]);
    let before = history.bytes();
    history.store.thin_one().unwrap();
    assert!(
        history.bytes() < before && notes(&history.read(0..750, &[]).unwrap()).contains("thinned")
    );
}

#[test]
fn a_folder_that_has_been_removed_is_made_again() {
    let mut history = History::new(Limits::DEFAULT);
    history.add(0, &[("web", "main", 0, 1)]);
    fs::remove_dir_all(history.folder().0.folder).unwrap();
    history.add(5, &[("web", "main", 0, 2)]);
    assert_eq!(samples(&history.read(0..10, &[]).unwrap(), "main"), 2);
}
