//! A slow request as spans within spans.

use super::sentences::guess_mark;
use super::slowest::{SlowRequest, Step};
use crate::output::report::{NestedSpan, SpanTree};

/// Returns a request with its steps inside it. Steps that were merged are one span, which is
/// where the first of them was.
pub fn tree(request: &SlowRequest) -> SpanTree {
    let SlowRequest { kind, started_ns, duration_ns, path, .. } = request;
    let mark = if request.is_unfinished { " [unfinished]" } else { "" };
    let root = NestedSpan {
        name: format!("{}{mark}", kind.name),
        times: *started_ns..started_ns + duration_ns,
        annotations: vec![
            ("protocol", kind.protocol.name().into()),
            ("peer", kind.peer.to_string()),
        ],
        inner: spans(path, *started_ns),
    };
    SpanTree { track: "Slow requests", process: kind.process, root }
}

fn spans(steps: &[Step], mut time_ns: u64) -> Vec<NestedSpan> {
    let span = |step: &Step| {
        let began_ns = time_ns;
        time_ns += step.ns;
        NestedSpan {
            name: format!("{}{}", step.title(), guess_mark(step.is_inferred)),
            times: began_ns..time_ns,
            annotations: vec![
                ("process", step.place.process.to_string()),
                ("stack", step.place.code.labels.join("\n")),
            ],
            inner: spans(&step.inner, began_ns),
        }
    };
    steps.iter().map(span).collect()
}
