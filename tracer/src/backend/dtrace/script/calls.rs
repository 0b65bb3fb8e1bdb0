//! System calls: their counts and times, and the bytes that they move on sockets.

use anyhow::Result;

use super::Script;
use crate::model::calls::CallTable;
use crate::model::plan::Needs;
use crate::model::profile::ProfileKind;

impl Script<'_> {
    /// Adds the clause that sets `this->abi` and `this->number`, on a system with one probe for all
    /// calls. `$IS_CALL` and the arguments depend on these.
    pub(super) fn identify_calls(&mut self, needs: &Needs) {
        let has_calls = !needs.call_tables.is_empty() || needs.timeline || needs.summary;
        if has_calls && !self.setting.dialect.abis.is_empty() {
            self.clause(
                "$ENTRY",
                "this->group > 0",
                &["this->abi = $CALL_ABI", "this->number = $CALL_NUMBER"],
            );
        }
    }

    /// Adds the clauses that count system calls and, as needed, time them and track which call each
    /// thread is in.
    pub(super) fn count_calls(&mut self, needs: &Needs) {
        // A wait is known by the number of its call, and these counts give that a name.
        let tracks_calls = needs.summary || needs.profiles.contains(&ProfileKind::OffCpu);
        if needs.call_tables.is_empty() && !tracks_calls {
            return;
        }
        self.clause("$ENTRY", "", &["this->operation = 0"]);
        let dialect = self.setting.dialect;
        let has_socketcall =
            dialect.abis.iter().any(|abi| abi.syscall_number("socketcall").is_some());
        for (table, argument) in [
            (CallTable::Futex, "$ARG1"),
            (CallTable::Fcntl, "$ARG1"),
            (CallTable::Socketcall, "$ARG0"),
        ] {
            if needs.call_tables.contains(&table)
                && (table != CallTable::Socketcall || has_socketcall)
            {
                let (probes, is_call) = self.entries_of(&[table.name()], dialect.suffixes);
                self.clause(
                    &probes,
                    &format!("this->group > 0 && {is_call}"),
                    &[format!("this->operation = (int){argument}")],
                );
            }
        }
        let count = "@calls[this->group, (int64_t)$CALL_ABI, this->number, this->operation, $CALL_NAME] = count()";
        let mut entry = vec!["this->number = $CALL_NUMBER", count];
        self.report("calls", &["@calls"], 4, 1);
        let mut exit = Vec::new();
        if needs.latency {
            entry.extend([
                "self->entered = timestamp",
                "self->number = this->number",
                "self->operation = this->operation",
            ]);
            let key = "[this->group, (int64_t)$CALL_ABI, self->number, self->operation, this->rounded, (int64_t)($HAS_FAILED), $CALL_NAME]";
            let mut timed = vec!["this->ns = timestamp - self->entered".into()];
            timed.extend(Self::round());
            timed.extend([
                format!("@returns{key} = count()"),
                format!("@return_times{key} = sum(this->ns)"),
            ]);
            self.clause("$RETURN", "this->group > 0 && self->entered", &timed);
            self.report("returns", &["@returns", "@return_times"], 6, 1);
            exit.extend(["self->entered = 0", "self->number = 0", "self->operation = 0"]);
        }
        if tracks_calls {
            self.declarations.insert("int64_t call_of[int64_t]");
            // No call is 0.
            entry.push(
                "call_of[$THREAD] = ((int64_t)$CALL_ABI << 32 | this->number & 0xffffffff) + 1",
            );
            exit.push("call_of[$THREAD] = 0");
        }
        self.clause("$ENTRY", "this->group > 0", &entry);
        if !exit.is_empty() {
            self.clause("$RETURN", "this->group > 0", &exit);
            // Its last call never returns, and a later thread may get its id and its variables. Its
            // process may have left its group by now.
            let is_in_call = if tracks_calls { "call_of[$THREAD]" } else { "self->entered" };
            self.clause("$THREAD_END", &format!("$THREAD_HAS_ENDED && {is_in_call}"), &exit);
        }
    }

    /// Adds the clauses that count the bytes moved on IPv4 and IPv6 sockets, as rows of the
    /// timeline or as sums by group.
    pub(super) fn count_bytes(&mut self, needs: &Needs) -> Result<()> {
        let is_summed = needs.by_group && needs.summary;
        if !needs.timeline && !is_summed {
            return Ok(());
        }
        let dialect = self.setting.dialect;
        let io_comms = &self.plan.targets.io_comms;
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
            let is_write = i32::from(transfer.is_write);
            let op = if transfer.is_write { "write" } else { "read" };
            let count = match is_summed {
                true => format!("@bytes[this->group, (int64_t){is_write}] = sum(this->bytes)"),
                false => {
                    self.record(op, &["timestamp", "pid", "tid", "this->bytes"], &["$PROCESS_NAME"])
                }
            };
            self.clause(&returns, &format!("{is_ours} && this->bytes > 0"), &[count]);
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
        if is_summed {
            self.report("bytes", &["@bytes"], 2, 0);
        }
        Ok(())
    }
}
