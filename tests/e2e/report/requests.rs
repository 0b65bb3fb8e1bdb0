//! The outputs of `requests`, from a recording that was made up to have known answers.

use super::{SAMPLES, report, report_on, sample};
use crate::harness::*;

const SAMPLE: &str = "recording/requests.tracer";
const HOSTILE: &str = "POST /cart/<img src=x onerror=alert(1)></script>";

#[test]
fn host_only_the_page_draws_a_path_down_to_its_lock_and_runs_no_name() {
    let folder = Folder::new();
    let path = folder.join("page.html");
    report(&format!("{SAMPLES}/{SAMPLE} -o {path}")).success();
    let mut page = Page::open(&path);
    let waterfall = page.evaluate("document.querySelector('.waterfall').textContent").to_string();
    for text in [HOSTILE, "GET ×200", "checkout (/srv/app.py:30)", "a lock, released by postgres"]
    {
        assert!(waterfall.contains(text), "{text} is not in {waterfall}");
    }
    assert_eq!(page.evaluate("document.querySelectorAll('#requests img').length"), 0);
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_csv_has_the_rows_of_requests() {
    let csv = report(&format!("{SAMPLES}/{SAMPLE} -f csv --top 3")).success().stdout;
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines.len() == 4 && lines[0].starts_with("pid,comm,role,protocol,name,peer,"), "{csv}");
    let calls = "20,gunicorn,client,redis,GET,127.0.0.1:6379,640,redis-server,100000,0,";
    assert!(lines[3].starts_with(calls), "{csv}");
}

#[test]
fn host_only_requests_that_nobody_asked_for_are_unseen_if_there_are_none_and_fail_nothing() {
    let header = sample(SAMPLE).lines().next().unwrap().to_owned();
    let recording = header.replace(r#""options":{"#, r#""options":{"optional":["requests"],"#)
        + r#"
{"counter":{"lost":"request_ring_full"}}
{"slice":{"end_ns":9,"add":[[0,5]]}}
{"end":{"duration_ns":9}}
"#;
    assert_eq!(report_on(&recording, "--strict").exits(0, &["request_ring_full"]).stdout, "");
    let asked = report_on(&recording, "--strict -c requests").exits(3, &["request_ring_full"]);
    assert_eq!(asked.stdout, "requests: 0 served, 0 calls made\n");
}
