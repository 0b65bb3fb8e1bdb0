//! Globs compiled to an automaton, which a kernel program runs with one lookup for each byte.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use tracer_ebpf::selector::{DEAD_STATE, GlobState, NO_MATCH};

use crate::model::glob::Glob;

pub const MAX_STATES: usize = 16_384;
const BUILD_BYTES: usize = 32 << 20;
const TOO_COMPLEX: &str = "the patterns are too complex; use fewer of them, or fewer `*`";
const DEAD: GlobState = GlobState { next: [DEAD_STATE; 256], accepts: NO_MATCH };

pub struct Globs {
    /// The number of the first state.
    base: usize,
    states: Vec<GlobState>,
}

impl Globs {
    /// Creates an empty set, whose states are numbered in the upper or lower half of the range. A
    /// set that is to replace the one in use takes the other `half`.
    pub fn new(half: bool) -> Self {
        Self { base: 1 + usize::from(half) * MAX_STATES, states: Vec::new() }
    }

    /// Lists the states, each with the number that is its key in the kernel's map.
    pub fn states(&self) -> impl Iterator<Item = (u16, &GlobState)> {
        (self.base as u16..).zip(&self.states)
    }

    /// Adds the states that match any of `globs`, and gives the one to start from.
    pub fn add(&mut self, globs: &[Glob]) -> Result<u16> {
        self.add_ranked(&globs.iter().map(|glob| (glob, 0)).collect::<Vec<_>>())
    }

    /// Adds the states that match any of `globs`, and returns the one to start from. A state
    /// accepts with the least number among the globs that match there.
    pub fn add_ranked(&mut self, globs: &[(&Glob, u64)]) -> Result<u16> {
        if globs.is_empty() {
            return Ok(DEAD_STATE);
        }
        let limits = dense::Config::new()
            .dfa_size_limit(Some(BUILD_BYTES))
            .determinize_size_limit(Some(BUILD_BYTES));
        let automaton = dense::Builder::new()
            .configure(limits.start_kind(StartKind::Anchored).match_kind(MatchKind::All))
            .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false))
            .build_many(&globs.iter().map(|(glob, _)| &glob.regex).collect::<Vec<_>>())
            .context(TOO_COMPLEX)?;

        let first = self.states.len();
        let mut found = vec![automaton.start_state(&start::Config::new().anchored(Anchored::Yes))?];
        let mut numbers = HashMap::from([(found[0], self.base + first)]);
        while let Some(&current) = found.get(self.states.len() - first) {
            let end = automaton.next_eoi_state(current);
            let matches = if automaton.is_match_state(end) { automaton.match_len(end) } else { 0 };
            let ranks = (0..matches).map(|index| globs[automaton.match_pattern(end, index)].1);
            let mut state = GlobState { accepts: ranks.min().unwrap_or(NO_MATCH), ..DEAD };
            for (byte, slot) in (0..=u8::MAX).zip(&mut state.next) {
                let next = automaton.next_state(current, byte);
                if !automaton.is_dead_state(next) {
                    *slot = *numbers.entry(next).or_insert_with(|| {
                        found.push(next);
                        self.base + first + found.len() - 1
                    }) as u16;
                }
            }
            ensure!(first + found.len() <= MAX_STATES, TOO_COMPLEX);
            self.states.push(state);
        }
        Ok((self.base + first) as u16)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(globs: &[Glob], text: &str) -> bool {
        let mut all = Globs::new(true);
        all.add(&[Glob::of_name("another selector").unwrap()]).unwrap();
        let start = all.add(globs).unwrap();
        let states: HashMap<_, _> = all.states().collect();
        let state = |number| states.get(&number).copied().unwrap_or(&DEAD);
        let end = text.bytes().fold(start, |at, byte| state(at).next[usize::from(byte)]);
        state(end).accepts != NO_MATCH
    }

    #[test]
    fn a_star_stays_within_one_cgroup() {
        let glob = [Glob::of_cgroup("/sys/fs/cgroup/system.slice/*.service/").unwrap()];
        assert!(matches(&glob, "/system.slice/web.service"));
        assert!(!matches(&glob, "/system.slice/a/web.service"));
        assert!(matches(&[Glob::of_cgroup("/").unwrap()], ""));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn the_automaton_agrees_with_a_glob_matcher(
            patterns in prop::collection::vec(r"(a|b|\*a|\?|\[ab\]|\[!a\]|\{a,bb\}){1,4}\*?", 1..4),
            name in "[abc]{0,6}",
        ) {
            let globs: Vec<_> =
                patterns.iter().map(|pattern| Glob::of_name(pattern).unwrap()).collect();
            let reference = |pattern: &String| {
                globset::Glob::new(pattern).unwrap().compile_matcher().is_match(&name)
            };
            prop_assert_eq!(matches(&globs, &name), patterns.iter().any(reference));
        }
    }
}
