//! Python's calls, from the probes of its own provider: their arguments are the file, the function
//! and the line.

use super::Script;
use crate::model::plan::Needs;

impl Script<'_> {
    /// Adds the clauses that count and time Python's calls and, if needed, print their flow.
    pub(super) fn follow_python(&mut self, needs: &Needs) {
        if !needs.traces_python_calls() {
            return;
        }
        // An interpreter has a provider only once it runs.
        self.options.push("zdefs".into());
        self.declarations.extend([
            "self int64_t began[int64_t]",
            "self int64_t first_line[int64_t]",
            "self int64_t in_callees[int64_t]",
            "self int64_t nesting[int64_t]",
        ]);
        let names = ["copyinstr(arg0)", "copyinstr(arg1)"];
        let key = |line| format!("[(int64_t){line}, {}]", names.join(", "));
        let flow = |is_call, line| {
            let record =
                self.record("flow", &["timestamp", "pid", "tid", is_call, line, "arg2"], &names);
            if needs.python_flow { record } else { String::new() }
        };
        let entry = [
            // A thread that ends within calls leaves their elements to the next one with its id.
            "self->python_since = self->python_since ? self->python_since : timestamp".into(),
            "self->depth += 1".into(),
            "self->in_callees[self->depth] = 0".into(),
            "self->first_line[self->depth] = arg2".into(),
            "self->began[self->depth] = $CPU_CLOCK".into(),
            // The address of its name, and its line, tell a function that has called itself.
            "this->function = (arg1 ^ (int64_t)arg2 << 48) + self->python_since".into(),
            "self->nesting[this->function] = self->nesting[this->function] + 1".into(),
            format!("@python_calls{} = count()", key("arg2")),
            flow("1", "arg2"),
        ];
        let exit = [
            "this->first = self->first_line[self->depth]".into(),
            "this->function = (arg1 ^ this->first << 48) + self->python_since".into(),
            "this->ns = $CPU_CLOCK - self->began[self->depth]".into(),
            "this->own = this->ns - self->in_callees[self->depth]".into(),
            "self->nesting[this->function] = self->nesting[this->function] - 1".into(),
            "self->first_line[self->depth] = 0".into(),
            "self->began[self->depth] = 0".into(),
            "self->in_callees[self->depth] = 0".into(),
            "self->depth -= 1".into(),
            "self->in_callees[self->depth] = self->depth ? self->in_callees[self->depth] + this->ns : 0".into(),
            format!("@python_own{} = sum(this->own)", key("this->first")),
            format!(
                "@python_all{} = sum(self->nesting[this->function] ? 0 : this->ns)",
                key("this->first")
            ),
            flow("0", "this->first"),
        ];
        self.clause("$PYTHON_CALL", "this->group > 0", &entry);
        self.clause("$PYTHON_RETURN", "self->depth", &exit);
        let forget = ["self->depth = 0", "self->python_since = 0"];
        self.clause("$EXEC", "self->python_since", &forget);
        self.clause("$THREAD_END", "self->python_since && $THREAD_HAS_ENDED", &forget);
        self.report("python", &["@python_calls", "@python_own", "@python_all"], 1, 2);
    }
}
