//! The report page, in Chromium.

mod flame;
mod size;
mod timeline;

use crate::harness::*;

const HOSTILE: &str = "</script><b>x";

#[test]
fn host_only_the_page_draws_every_report_and_runs_no_name() {
    needs_root!();
    let folder = Folder::new();
    let path = folder.join("page.html");
    let collectors = "summary,cpu,offcpu,wakeup,timeline,syscall,python,python-flow";
    let script = format!(
        "$WORKLOAD rename '{HOSTILE}' 300000; $WORKLOAD burn 2 200; $WORKLOAD io-uring; {PYTHON} {KNOWN_PY} times"
    );
    let mut run = tracer(&format!("run -c {collectors} --latency --top 20 -o {path} -- sh -c"));
    finish(run.arg(script).env("WORKLOAD", WORKLOAD)).success();

    let mut page = Page::open(&path);
    assert_eq!([page.count("section"), page.count("section b")], [9, 0]);
    page.shows("#summary", &[HOSTILE]);
    page.shows(".loss", &["io_uring"]);
    page.shows("#wakeup pre", &["Processing wakeup_latency"]);
    page.shows("header .faint", &["s from 20"]);
    page.fill("#python-flow input", "-> BUSY");
    page.shows("#python-flow tbody tr", &["-> busy ("]);

    page.shows("#syscall", &["12 of 20 rows", "--top has cut off"]);
    assert!(page.text("#syscall tbody tr").starts_with("getppid"));
    page.focus("#syscall th button", "Name");
    page.press(&["Enter"]);
    assert!(page.text("#syscall tbody tr").as_str() < "getppid");
    page.fill("#syscall input", "^GETP+ID");
    assert_eq!(page.count("#syscall tbody tr"), 1);

    let light = page.picture("#timeline canvas");
    page.use_dark_colours();
    assert!(page.picture("#timeline canvas") != light);
    page.turn_into_dark_phone();
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_each_claim_leads_to_its_evidence_by_keyboard() {
    needs_root!(alone);
    let folder = Folder::new();
    let path = folder.join("page.html");
    let server = Server::workload();
    let tracer =
        attach(&format!("{} -c summary,requests,cpu,offcpu,timeline -o {path}", server.pid()));
    server.ask("/slow", 3);
    server.ask("/cart", 5);
    tracer.signal(rustix::process::Signal::INT);
    tracer.finish().success();

    let mut page = Page::open(&path);
    page.shows("h1", &["GET /slow takes", "sleeping"]);
    let follow = |page: &mut Page, selector, text| {
        page.focus(selector, text);
        page.press(&["Enter"]);
        let is_in_view = "Math.abs(document.activeElement.getBoundingClientRect().y - 300) < 700";
        assert_eq!(page.evaluate(is_in_view), true);
        page.evaluate("document.activeElement.closest('section').id")
    };
    assert_eq!(follow(&mut page, "header .lead a", "wait_here"), "offcpu");
    page.shows("#offcpu .status", &["90", "wait_here"]);
    assert_eq!(follow(&mut page, ".evidence a", "That moment"), "timeline");
    page.shows("#timeline .status", &["ms in clock_nanosleep"]);

    // The slowest of all is not the only request with a path.
    assert_eq!(follow(&mut page, "#requests td a", "GET /cart"), "requests");
    page.shows(".paths", &["GET /cart in workload", "waiting for a call to workload"]);
    assert_eq!(follow(&mut page, "h1 a", "GET /slow"), "requests");
    page.shows("#requests .histogram", &["268 ms – 403 ms3", "median"]);
    page.shows(".waterfall", &["in wait_here (service.rs:", "): blocked in clock_nanosleep"]);
    page.fill("#requests .flame input", "^GET /slow");
    page.shows("#requests .flame .status", &["Matched 9"]);
    page.turn_into_dark_phone();
    assert_eq!(page.complaints, [""; 0]);
}
