//! The Perfetto trace, against Perfetto's schema.

use crate::harness::*;

#[test]
fn host_only_the_perfetto_trace_fits_perfettos_schema() {
    needs_root!();
    let Ok(with_perfetto) = std::env::var("TRACER_PERFETTO_PYTHON") else {
        return skip("it needs Perfetto's Python package");
    };
    let folder = Folder::new();
    let (trace, json) = (folder.join("out.pftrace"), folder.join("out.json"));
    let words = format!(
        "run -c timeline,python-flow,wakeup -o {trace} -o {json} -- {PYTHON} {KNOWN_PY} fib15"
    );
    finish(&mut tracer(&words)).success();
    let reader = KNOWN_PY.replace("known.py", "read_perfetto.py");
    let slices =
        Report::parse(&finish(command(with_perfetto, &reader).arg(trace)).success().stdout).0;

    let report = Report::read(&json);
    assert_eq!(
        (&slices["fib"], &slices["on CPU"]),
        (&1973.into(), &report.amounts("SCHED").len().into())
    );
    let waits = report.list("wakeup", "worst");
    assert!(waits.iter().all(|wait| slices[wait["cause"].as_str().unwrap()] == 1));
}
