//! The daemon's pages, in Chromium.

use super::server::{BEARER, WITH_TOKEN, folder_with_token};
use super::{PRESET, Program};
use crate::harness::*;

const NAME: &str = "<img src=x>shop";
const IN_ADDRESS: &str = "%3Cimg+src%3Dx%3Eshop";

fn browser(daemon: &Daemon) -> Page {
    Page::of_daemon(&daemon.address, BEARER.split_whitespace().last().unwrap())
}

#[track_caller]
fn assert_is_whole(page: &mut Page) {
    page.shows("nav.daemon", &["Groups", "Incidents", "History", "Metrics"]);
    assert_eq!(page.count("img"), 0);
    page.turn_into_dark_phone();
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_the_pages_lead_from_a_group_to_its_history_and_its_incidents() {
    needs_root!(alone);
    let server = Server::workload();
    let shop = group(NAME, &format!("pid = {}\nrequest_threshold = '200ms'", server.pid()));
    let config = format!("{PRESET}{WITH_TOKEN}{shop}");
    let daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    server.ask("/slow", 3);
    daemon.await_incident("request");
    drop(daemon.process);
    let daemon = Daemon::start_in(daemon.folder, &config, &mut tracer(""));
    let began = unix_seconds();
    let mut page = browser(&daemon);
    server.ask("/pool", 1);
    eventually("the first rates", || {
        get(&daemon.address, "/groups", BEARER).text(200).contains("<svg")
    });

    page.go_to("/groups");
    page.shows("table", &[NAME, "Requests/s", "Their mean time"]);
    let table = page.text("table");
    assert!((300..350).any(|ms| table.contains(&format!("{ms} ms"))), "{table}");
    let incidents = daemon.listed_incidents().len();
    assert!(incidents == 2 && page.text("td a[href^='/incidents']") == "2", "{incidents}");
    assert_is_whole(&mut page);
    page.click("td a[href^='/incidents']", "");
    page.await_page("location.pathname == '/incidents'");
    assert_is_whole(&mut page);
    page.click("h3 a", "GET /slow");
    page.await_page("document.querySelector('#answer')");
    page.shows("#answer", &["GET /slow took", "be_slow"]);
    assert_is_whole(&mut page);

    page.click("nav.daemon a", "History");
    page.await_page("location.pathname == '/history'");
    page.shows("h1", &["GET /slow"]);
    assert_is_whole(&mut page);
    page.drag(".overview", [0.1, 0.3]);
    page.await_page("location.search.includes('from=')");
    page.shows("main", &["There is nothing here", "The history has nothing from"]);
    page.drag(".overview", [0.6, 1.02]);
    page.await_page("document.querySelector('#answer')");
    page.shows("h1", &["GET /slow"]);

    let now = unix_seconds();
    page.go_to(&format!("/history?group={IN_ADDRESS}&from={began}&to={now}"));
    page.shows("h1", &["GET /pool"]);
    page.fill("[name=diff]", &(began - (now - began)).to_string());
    page.press(&["Enter"]);
    page.await_page("location.search.includes('diff=') && document.querySelector('#answer')");
    page.shows("h1", &["the median of server GET /", "went from"]);
    assert_is_whole(&mut page);
    let download =
        page.evaluate("document.querySelector('.downloads a:nth-of-type(3)').getAttribute('href')");
    let reply = get(&daemon.address, download.as_str().unwrap(), BEARER);
    assert!(
        reply.head.contains("filename=\"-img-src-x-shop-history-20")
            && reply.head.contains("Z.json\""),
        "{}",
        reply.head
    );
    assert_eq!(Report::parse(&reply.text(200)).row("requests", "server GET /pool")["after"], 1);
}

#[test]
fn host_only_a_profile_shows_its_progress_and_an_error_says_what_to_do() {
    needs_root!(alone);
    let program = Program::new('p');
    let _spinning = Process::start(&mut command(&program.path, "spin 0 60000 0"));
    let config = format!("{WITH_TOKEN}{}", program.group(NAME, ""));
    let daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    let path = format!("/profile?group={IN_ADDRESS}&seconds=1");
    let as_browser = format!("{BEARER}Accept: text/html\r\n");
    assert!(get(&daemon.address, &path, &as_browser).text(200).contains("<progress"));

    let mut page = browser(&daemon);
    page.go_to(&path);
    page.await_page("document.querySelector('#cpu')");
    page.shows("h1", &["% is in spin_until"]);
    assert_is_whole(&mut page);
    let download =
        page.evaluate("document.querySelector('.downloads a:nth-of-type(3)').getAttribute('href')");
    let reply = get(&daemon.address, download.as_str().unwrap(), BEARER);
    assert!(
        reply.head.contains("attachment") && reply.head.contains("Z.pb.gz\""),
        "{}",
        reply.head
    );

    for (path, text) in [
        ("/profile?group=mail", "No such group is running"),
        ("/history?from=noon", "expected a time such as"),
        ("/incidents/1", "There is no incident"),
        ("/group", "No such page"),
    ] {
        page.go_to(path);
        page.shows("main", &[text, "the groups"]);
        assert_is_whole(&mut page);
    }
    let refusal = get(&daemon.address, "/groups", "Accept: text/html\r\n");
    assert!(refusal.head.contains("Basic realm") && refusal.text(401).contains("token_file"));
}
