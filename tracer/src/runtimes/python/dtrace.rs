//! Python's calls under DTrace, from the probes of its own provider (CPython's
//! `Include/pydtrace.d`). Their arguments are the file, the function and the line.

use anyhow::Result;

use super::calls::{COUNTS, Called, FLOW};
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::{Point, Script};
use crate::backend::dtrace::setup::Setup;
use crate::backend::dtrace::translate::{Clock, Reader, Reading, Stream, Totals, amount};
use crate::backend::dtrace::{Part, Systems};
use crate::model::function::{FlowEvent, Function};
use crate::model::input::Input;
use crate::model::name::{printable, whole_characters};

pub const FLOW_PART: Part = Part {
    family: Some("python"),
    write,
    read,
    stream: Some(Stream {
        kinds: &["flow"],
        is_sorted: true,
        open: |setup| Box::new(Flow(setup.plan.needs.filter.compile())),
    }),
    ..Part::EMPTY
};

pub const COUNTS_PART: Part = Part {
    caveats: &[(
        Systems::All,
        "only a CPython up to 3.10 that was built --with-dtrace has the probes, and their cost is \
         in the times",
    )],
    ..FLOW_PART
};

pub const GIL_PART: Part =
    Part::refused("Python's provider has no probe on its lock; -c offcpu shows the waits");

/// Returns the D test that the thread is in a group whose calls are counted.
fn is_wanted(setup: &Setup) -> String {
    if setup.plan.targets.rules.is_none() {
        return "this->group > 0".into();
    }
    let groups =
        setup.groups.iter().filter(|(_, needs)| needs.has(COUNTS.name) || needs.has(FLOW.name));
    let tests: Vec<_> = groups.map(|(group, _)| format!("this->group == {group}")).collect();
    tests.join(" || ")
}

/// Adds the clauses that count and time the calls and, if needed, print their flow.
fn write(script: &mut Script, point: Point) -> Result<()> {
    if point != Point::Last {
        return Ok(());
    }
    // An interpreter has a provider only once it runs.
    script.options.push("zdefs".into());
    script.declarations.extend([
        "self int64_t began[int64_t]",
        "self int64_t first_line[int64_t]",
        "self int64_t in_callees[int64_t]",
        "self int64_t nesting[int64_t]",
    ]);
    let names = ["copyinstr(arg0)", "copyinstr(arg1)"];
    let key = |line| format!("[self->python_group, (int64_t){line}, {}]", names.join(", "));
    let flow = |is_call, line| {
        let record =
            script.record("flow", &["timestamp", "pid", "tid", is_call, line, "arg2"], &names);
        if script.setup.wants(FLOW.name) { record } else { String::new() }
    };
    let entry = [
        // A thread that ends within calls leaves their elements to the next one with its id.
        "self->python_since = self->python_since ? self->python_since : timestamp".into(),
        "self->python_group = this->group".into(),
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
        "self->in_callees[self->depth] = self->depth ? self->in_callees[self->depth] + this->ns : \
         0"
        .into(),
        format!("@python_own{} = sum(this->own)", key("this->first")),
        format!(
            "@python_all{} = sum(self->nesting[this->function] ? 0 : this->ns)",
            key("this->first")
        ),
        flow("0", "this->first"),
    ];
    script.clause("python*:::function-entry", &is_wanted(script.setup), &entry);
    script.clause("python*:::function-return", "self->depth", &exit);
    let forget = ["self->depth = 0", "self->python_since = 0", "self->python_group = 0"];
    script.clause("$EXEC", "self->python_since", &forget);
    script.clause("$THREAD_END", "self->python_since && $THREAD_HAS_ENDED", &forget);
    script.report("python", &["@python_calls", "@python_own", "@python_all"], 2, 2);
    Ok(())
}

fn read(totals: &Totals, reading: &mut Reading) {
    let is_allowed = reading.needs.filter.compile();
    for record in totals.of_group("python", reading.group) {
        let [_, line, calls, exclusive_ns, inclusive_ns] = record.numbers();
        let function = function(record, line);
        if is_allowed(&function) {
            reading.tables.add(Called(function), [calls, exclusive_ns, inclusive_ns].map(amount));
        }
    }
    if totals.is_last && totals.records("python").next().is_none() {
        reading.quality.note("no probe of Python fired; does the interpreter have them?");
    }
}

/// Returns the function that begins at `line`, with the file and the name in the record's texts.
fn function(record: &Record, line: i64) -> Function {
    let [file, name] = [0, 1].map(|index| printable(whole_characters(record.text(index))).into());
    Function { file, name, line: line as u32, qualname: None }
}

/// Reads the calls and returns of the functions that pass its filter.
struct Flow<F>(F);

impl<F: Fn(&Function) -> bool> Reader for Flow<F> {
    fn take(&mut self, records: &[Record], clock: Clock) -> Vec<Input> {
        let event = |record: &Record| {
            let [time, pid, tid, is_call, first_line, line] = record.numbers();
            FlowEvent {
                wall_ns: clock.to_unix(time),
                pid: pid as u32,
                tid: tid as u32,
                is_call: is_call != 0,
                function: function(record, first_line),
                line: line as u32,
            }
        };
        let events: Vec<_> =
            records.iter().map(event).filter(|event| self.0(&event.function)).collect();
        if events.is_empty() { Vec::new() } else { vec![Input::Flow(events)] }
    }
}
