//! The HTML page in Chromium, and the Perfetto trace against Perfetto's schema.

use crate::harness::*;

const HOSTILE: &str = "</script><b>x";

#[test]
fn host_only_the_page_draws_every_report_and_runs_no_name() {
    needs_root!();
    let folder = Folder::new();
    let (path, collectors) =
        (folder.join("page.html"), "summary,cpu,offcpu,wakeup,timeline,syscall,python,python-flow");
    let script = format!(
        "$WORKLOAD rename '{HOSTILE}' 300000; $WORKLOAD burn 2 200; $WORKLOAD io-uring; {PYTHON} {KNOWN_PY} times"
    );
    finish(
        tracer(&format!("run -c {collectors} --latency -o {path} -- sh -c"))
            .arg(script)
            .env("WORKLOAD", WORKLOAD),
    )
    .success();

    let mut page = Page::open(&path);
    let text = |page: &mut Page, selector: &str| {
        page.evaluate(&format!("document.querySelector({selector:?}).textContent"))
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(page.evaluate("document.querySelectorAll('section').length"), 9);
    assert!(
        text(&mut page, "#summary").contains(HOSTILE)
            && page.evaluate("document.querySelectorAll('section b').length") == 0
    );
    assert!(
        text(&mut page, ".loss").contains("io_uring")
            && text(&mut page, "#wakeup pre").starts_with("Processing wakeup_latency")
    );
    assert!(text(&mut page, "#python-flow pre").contains("-> busy ("));

    assert!(text(&mut page, "#syscall tbody tr").starts_with("getppid"));
    page.click("document.querySelector('#syscall th')");
    assert!(text(&mut page, "#syscall tbody tr").starts_with('a'));

    let picture = |page: &mut Page, id| {
        page.evaluate(&format!("document.querySelector('#{id} canvas').toDataURL()"))
    };
    let before = picture(&mut page, "timeline");
    page.click("document.querySelector('#timeline button')");
    assert!(picture(&mut page, "timeline") != before);
    page.evaluate("{ const box = document.querySelector('#cpu input'); box.value = 'cpu_clock'; box.oninput() }");
    assert!(text(&mut page, "#cpu .tools span").starts_with("Matched "));
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_the_page_holds_a_million_events() {
    needs_root!(alone);
    let folder = Folder::new();
    let path = folder.join("page.html");
    finish(&mut shell(
        "",
        &format!("echo | $TRACER run -c timeline -o {path} -- $WORKLOAD time-switch 1 1000000"),
    ))
    .success();
    let mut page = Page::open(&path);
    let slices = "readLanes(embedded('timeline-data'), '0').reduce((sum, lane) => sum + lane.ends.length, 0)";
    assert!(page.evaluate(slices).as_u64().unwrap() >= 900_000);
    page.click("document.querySelector('#timeline button')");
    assert_eq!(page.complaints, [""; 0]);
}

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
