//! The aggregations of all profiles' stacks.
//!
//! Their aggregations are emptied as they are printed, which is not atomic everywhere. So there are
//! two halves, of which one counts while the other is printed, and a total that is never emptied
//! shows what has gone missing all the same.

use anyhow::{Result, ensure};

use super::Script;
use crate::backend::dtrace::StackProbe;

/// DTrace's own limit on macOS, FreeBSD and illumos.
const MAX_FREQUENCY: u32 = 5000;

/// Each with the conversions of its keys after the first.
const AGGREGATIONS: [(&str, &[&str]); 2] =
    [("@user_stacks", &["%s", "%s", "%k"]), ("@whole_stacks", &["%s", "%s", "%k", "%k"])];

/// Stacks are named as they are printed, which must be before their process ends. But what is
/// printed can be as old as `aggrate`, so a half rests for one tick before that.
const TICK: &str = "tick-100ms";

impl Script<'_> {
    /// Adds the clauses that add up the stacks of each profile that is needed.
    pub(super) fn count_stacks(&mut self) -> Result<()> {
        let setup = self.setup;
        if setup.profiles().next().is_none() {
            return Ok(());
        }
        let options = setup.options();
        ensure!(
            options.frequency <= Some(MAX_FREQUENCY),
            "DTrace samples at up to {MAX_FREQUENCY} Hz; lower -F"
        );
        self.declarations.insert("int64_t stack_phase");
        // One more shows that a stack was cut.
        self.options.extend(
            ["stackframes", "ustackframes"]
                .map(|option| format!("{option}={}", options.frames + 1)),
        );
        for (number, stacks) in setup.profiles() {
            let StackProbe { probe, predicate, value, in_kernel, afterwards, .. } = stacks;
            self.clause(probe, "", &["this->half = stack_phase >> 1"]);
            let key = format!(
                "(int64_t){number}, $PROCESS_NAME, {}, ustack()",
                if options.threads { "$THREAD_NAME" } else { "\"\"" }
            );
            let in_kernel = self.expand(in_kernel);
            for (index, (not, more, never)) in
                [("!", "", "1"), ("", ", stack()", "0")].into_iter().enumerate()
            {
                for half in (0..2).filter(|_| in_kernel != never) {
                    let count =
                        format!("{}{half}[{key}{more}] = sum({value})", AGGREGATIONS[index].0);
                    self.clause(
                        probe,
                        &format!("{predicate} && {not}{in_kernel} && this->half == {half}"),
                        &[count],
                    );
                    self.has_stacks[index] = true;
                }
            }
            self.clause(
                probe,
                predicate,
                &[&format!("@stack_totals[(int64_t){number}] = sum({value})"), afterwards],
            );
        }
        self.report("stacked", &["@stack_totals"], 1, 0);
        Ok(())
    }

    /// Adds the clauses that print and empty the stacks at intervals, and returns the statements
    /// that do so at the end.
    pub(super) fn report_stacks(&mut self) -> Vec<String> {
        let reports = [0, 1].map(|half| -> Vec<_> {
            let used = AGGREGATIONS.iter().zip(self.has_stacks).filter(|(_, is_used)| *is_used);
            let report = |name: String, texts| {
                [self.printa("stack", &[&name], 1, texts), format!("trunc({name})")]
            };
            used.flat_map(|((name, texts), _)| report(format!("{name}{half}"), texts)).collect()
        });
        if !reports[0].is_empty() {
            self.clause(TICK, "", &["stack_phase = stack_phase + 1 & 3"]);
            self.clause(TICK, "stack_phase == 3", &reports[0]);
            self.clause(TICK, "stack_phase == 1", &reports[1]);
        }
        reports.concat()
    }
}
