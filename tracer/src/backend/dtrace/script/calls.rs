//! System calls: their counts, and the bytes that they move on sockets.

use anyhow::Result;

use super::{Point, Script};
use crate::backend::dtrace::Facility;

impl Script<'_> {
    /// Adds the clause that sets `this->abi` and `this->number`, on a system with one probe for all
    /// calls. `$IS_CALL` and the arguments depend on these.
    pub(super) fn identify_calls(&mut self) {
        let has_calls =
            self.setup.uses(Facility::CallCounts) || self.setup.uses(Facility::Transfers);
        if has_calls && !self.setup.dialect.abis.is_empty() {
            self.clause(
                "$ENTRY",
                "this->group > 0",
                &["this->abi = $CALL_ABI", "this->number = $CALL_NUMBER"],
            );
        }
    }

    /// At [`Point::CallEntry`], has a variable hold a value from a call's entry to its return. The
    /// first value must not be 0.
    pub fn keep_during_call(&mut self, variable: &'static str, value: &'static str) {
        self.call_variables.push((variable, value));
    }

    /// Adds the clauses that count system calls and, as needed, track which call each thread is in.
    pub(super) fn count_calls(&mut self) -> Result<()> {
        // A wait is known by the number of its call, and these counts give that a name.
        let tracks_calls = self.setup.uses(Facility::CurrentCall);
        if !self.setup.uses(Facility::CallCounts) && !tracks_calls {
            return Ok(());
        }
        self.clause("$ENTRY", "", &["this->operation = 0"]);
        self.report("calls", &["@calls"], 4, 1);
        self.reach(Point::CallEntry)?;
        let mut is_in_call = self.call_variables.first().map(|(variable, _)| *variable);
        if tracks_calls {
            self.declarations.insert("int64_t call_of[int64_t]");
            // No call is 0.
            let call = "((int64_t)$CALL_ABI << 32 | this->number & 0xffffffff) + 1";
            self.keep_during_call(is_in_call.insert("call_of[$THREAD]"), call);
        }
        let count = "@calls[this->group, (int64_t)$CALL_ABI, this->number, this->operation, \
                     $CALL_NAME] = count()";
        let mut entry = vec!["this->number = $CALL_NUMBER".to_owned(), count.into()];
        let mut exit = Vec::new();
        for (variable, value) in &self.call_variables {
            entry.push(format!("{variable} = {value}"));
            exit.push(format!("{variable} = 0"));
        }
        self.clause("$ENTRY", "this->group > 0", &entry);
        if let Some(is_in_call) = is_in_call {
            self.clause("$RETURN", "this->group > 0", &exit);
            // Its last call never returns, and a later thread may get its id and its variables. Its
            // process may have left its group by now.
            self.clause("$THREAD_END", &format!("$THREAD_HAS_ENDED && {is_in_call}"), &exit);
        }
        Ok(())
    }

    /// Adds the clauses that find the bytes moved on IPv4 and IPv6 sockets.
    pub(super) fn count_bytes(&mut self) -> Result<()> {
        if !self.setup.uses(Facility::Transfers) {
            return Ok(());
        }
        let dialect = self.setup.dialect;
        let io_comms = &self.setup.plan.targets.io_comms;
        let is_wanted = format!(
            "this->group > 0 && ({})",
            if io_comms.is_empty() { "1".into() } else { self.is_named(io_comms)? }
        );
        let uncounted = "@uncounted = count()";
        for (index, (transfer, suffixes)) in (1..).zip(dialect.transfers()) {
            let (entries, is_call) = self.entries_of(transfer.calls, suffixes);
            let is_transfer = format!(
                "{is_wanted} && {is_call} && ({} & $NO_TRANSFER_FLAGS) == 0",
                transfer.flags
            );
            self.clause(
                &entries,
                "",
                &[
                    format!("this->fd = {is_transfer} ? (int){} : -1", transfer.descriptor),
                    "this->file = 0".into(),
                ],
            );
            self.clause(&entries, "this->fd >= 0", &["this->file = (int64_t)$FILE"]);
            let begin =
                [format!("self->transfer = {index}"), format!("self->saved = {}", transfer.saved)];
            self.clause(
                &entries,
                "this->file && $IS_SOCKET && ($FAMILY == 2 || $FAMILY == $IPV6)",
                &begin,
            );

            let (returns, _) = self.probes_of("$RETURN", transfer.calls, suffixes);
            let is_ours = format!("self->transfer == {index}");
            self.clause(
                &returns,
                &is_ours,
                &[
                    "this->result = $RESULT".into(),
                    "this->bytes = 0".into(),
                    format!("this->bytes = {}", transfer.bytes),
                ],
            );
            let count = self.reach(Point::Transfer { is_write: transfer.is_write })?;
            self.clause(&returns, &format!("{is_ours} && this->bytes > 0"), &count);
            if transfer.is_whole != "1" {
                self.clause(
                    &returns,
                    &format!("{is_ours} && !({})", transfer.is_whole),
                    &[uncounted],
                );
            }
            self.clause(&returns, &is_ours, &["self->transfer = 0", "self->saved = 0"]);
        }
        if !dialect.asynchronous_calls.is_empty() {
            let (entries, is_call) = self.entries_of(dialect.asynchronous_calls, &[""]);
            self.clause(&entries, &format!("{is_wanted} && {is_call}"), &[uncounted]);
            self.report("uncounted", &["@uncounted"], 0, 0);
        }
        Ok(())
    }
}
