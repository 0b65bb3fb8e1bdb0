//! Requests in each format, and in recordings.

use std::fs;
use std::time::{Duration, Instant};

use super::client::Client;
use super::session::*;
use crate::harness::*;

const HOSTILE: &str = "/<b>bold";

fn record(server: &Server, paths: &[&str]) -> Requests {
    let session = Session::start(server, "--explain 3");
    let mut client = Client::connect(server.port);
    paths.iter().for_each(|path| client.get(path));
    session.end(server)
}

fn report(words: &str) -> String {
    finish(&mut tracer(&format!("report {words}"))).success().stdout
}

#[test]
fn host_only_csv_the_page_and_perfetto_have_the_requests() {
    needs_root!();
    let Ok(with_perfetto) = std::env::var("TRACER_PERFETTO_PYTHON") else {
        return skip("it needs Perfetto's Python package");
    };
    let requests = record(&Server::workload(), &["/a,b", "/a,b", "/slow", HOSTILE]);

    let mut csv = csv::Reader::from_path(requests.file("csv")).unwrap();
    let header = csv.headers().unwrap().clone();
    let [name, count] =
        ["name", "count"].map(|key| header.iter().position(|column| column == key).unwrap());
    let rows: Vec<_> = csv.records().map(Result::unwrap).collect();
    let counts = rows.iter().map(|row| (&row[name], row[count].parse().unwrap())).collect();
    assert_eq!(requests.sums("count", &[]), counts);
    assert_eq!(counts.values().sum::<u64>(), 4);

    let mut page = Page::open(&requests.file("html"));
    let shown = page.evaluate("document.querySelector('#requests').textContent");
    assert!(text(&shown).contains("GET /slow") && text(&shown).contains("be_slow"), "{shown}");
    assert_eq!(page.evaluate("document.querySelectorAll('section b').length"), 0);
    assert_eq!(page.complaints, [""; 0]);

    let reader = KNOWN_PY.replace("known.py", "read_perfetto.py");
    let slices = finish(command(with_perfetto, &reader).arg(requests.file("pftrace"))).success();
    assert_eq!(Report::parse(&slices.stdout).0["GET /slow"], 1, "{}", slices.stdout);
}

#[test]
fn host_only_a_recording_gives_the_live_report_a_window_and_a_difference() {
    needs_root!();
    let server = Server::workload();
    let before = record(&server, &["/early", "/cart", "/slow"]);
    let folder = Folder::new();
    for extension in FORMATS {
        let again = folder.join(&format!("again.{extension}"));
        report(&format!("{} -o {again}", before.file("tracer")));
        let is_same = fs::read(&again).unwrap() == fs::read(before.file(extension)).unwrap();
        let difference = || finish(command("diff", &again).arg(before.file(extension))).stdout;
        assert!(is_same, "{extension}: {:.3000}", difference());
    }

    // A window ends between slices, which can be late on a busy machine.
    let session = Session::start(&server, "");
    let began = Instant::now();
    let mut client = Client::connect(server.port);
    (0..3).for_each(|_| client.get("/early"));
    let middle = began.elapsed().as_millis() + 1000;
    std::thread::sleep(Duration::from_secs(2));
    (0..2).for_each(|_| client.get("/late"));
    let after = session.end(&server);
    let window =
        |words| Report::parse(&report(&format!("{} -f json {words}", after.file("tracer"))));
    assert_eq!(window(format!("--to {middle}ms")).counts("requests"), [("GET /early", 3)].into());
    assert_eq!(window(format!("--from {middle}ms")).counts("requests"), [("GET /late", 2)].into());

    let words = format!("--diff {} {} -f json", before.file("tracer"), after.file("tracer"));
    let changes = Report::parse(&report(&words));
    let change = |name| changes.row("requests", name)["change"].as_i64();
    let names = ["server GET /early", "server GET /late", "server GET /slow", "client GET"];
    assert_eq!(names.map(change), [2, 2, -1, -3].map(Some), "{}", changes.0);
}

#[test]
fn dtrace_refuses_the_collector_by_name() {
    let mut print = tracer("attach 812 -c requests --dialect macos --print-script");
    finish(&mut print).exits(2, &["cannot give requests"]);
}
