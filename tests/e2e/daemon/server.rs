//! The pages, their token, and clients that misbehave.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use super::Program;
use crate::harness::*;

pub const BEARER: &str = "Authorization: Bearer 0123456789abcdef\r\n";
/// The same token, as the password of `me`.
const BASIC: &str = "Authorization: Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==\r\n";
pub const WITH_TOKEN: &str = "token_file = 'token'\n";
const PAGES: [&str; 7] = [
    "/groups",
    "/incidents",
    "/incidents/latest",
    "/profile?group=web",
    "/profile?from=-1m",
    "/history",
    "/debug/pprof/profile?group=web",
];

pub fn folder_with_token() -> Folder {
    let folder = Folder::new();
    fs::write(folder.join("token"), "0123456789abcdef\n").unwrap();
    fs::set_permissions(folder.join("token"), fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::chown(folder.join("token"), Some(NOBODY), None).unwrap();
    folder
}

#[test]
fn pages_are_off_without_a_token_and_closed_to_those_who_lack_it() {
    needs_root!();
    let web = Program::new('l').group("<b>web", "");
    let mut daemon = Daemon::start_in(folder_with_token(), &web, &mut tracer(""));
    for page in PAGES {
        assert!(get(&daemon.address, page, BEARER).text(404).contains("token_file"));
    }
    daemon.reload(&format!("{WITH_TOKEN}{web}"), "reloaded");
    for page in PAGES {
        for header in
            ["", "Authorization: Bearer \r\n", "Authorization: Bearer 0123456789abcdeF\r\n"]
        {
            let reply = get(&daemon.address, page, header);
            assert!(
                reply.status == 401 && reply.head.contains("Basic realm"),
                "{page}: {}",
                reply.head
            );
        }
    }
    let groups = get(&daemon.address, "/groups", BASIC).text(200);
    assert!(groups.contains("&lt;b&gt;web") && !groups.contains("<b>web"), "{groups}");
    assert!(get(&daemon.address, "/incidents", BEARER).text(200).contains("None has been saved"));
    assert!(get(&daemon.address, "/?group=web", "").text(200).contains("/incidents?group=web"));
    get(&daemon.address, "/incidents?grup=web", BEARER).text(200);
    daemon.process.says("has no parameter \"grup\"");
    get(&daemon.address, "/incidents/..%2f..%2ftoken", BEARER).text(404);
}

#[test]
fn host_only_a_profile_has_the_group_and_nothing_else() {
    needs_root!(alone);
    let (program, other) = (Program::new('m'), Program::new('n'));
    let _spinning = [(&program, 0), (&other, 1)]
        .map(|(it, cpu)| Process::start(&mut command(&it.path, &format!("spin {cpu} 60000 0"))));
    let config = [WITH_TOKEN.into(), other.group("db", ""), program.group("web", "")];
    let daemon = Daemon::start_in(folder_with_token(), &config.concat(), &mut tracer(""));
    let profile = |query| get(&daemon.address, &format!("/profile?group={query}"), BEARER);

    let picture = profile("web&seconds=0.5").text(200);
    assert!(picture.contains("<svg") && picture.contains("workload::causes::spin"), "{picture}");
    assert!(picture.contains(&program.name) && !picture.contains(&other.name));
    assert!(profile("db&seconds=0.1&format=pprof").body.starts_with(b"\x1f\x8b"));
    assert!(profile("web&seconds=61").text(400).contains("60"));
    profile("mail").text(404);
    std::thread::scope(|scope| {
        let queries = ["web&seconds=1", "web&seconds=1", "db&seconds=0.3"];
        let all = queries.map(|query| scope.spawn(move || profile(query).text(200)));
        daemon.metrics().complete();
        let [first, shared, queued] = all.map(|thread| thread.join().unwrap());
        assert!(first == shared && first.contains(&program.name));
        assert!(queued.contains(&other.name) && !queued.contains(&program.name));
    });
}

#[test]
fn host_only_an_incident_is_a_page() {
    needs_root!(alone);
    let program = Program::new('o');
    let config = format!("{WITH_TOKEN}{}", program.group("web", "wakeup_threshold = '40ms'"));
    let mut daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    program.starve();
    daemon.process.says("incident ");
    let list = get(&daemon.address, "/incidents?group=web", BEARER).text(200);
    let link = list.split('"').find(|it| it.starts_with("/incidents/")).unwrap();
    let path = daemon.folder.join("incident.html");
    fs::write(&path, get(&daemon.address, link, BEARER).text(200)).unwrap();
    let mut page = Page::open(&path);
    page.shows("main", &["currently running hog ("]);
    assert_eq!(page.count("nav.daemon"), 0);
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn stuck_scrapers_hold_up_nobody() {
    needs_root!();
    let program = Program::new('p');
    // Long names make a reply that is too large for a socket's buffers.
    let padding = (0..if in_guest() { 10 } else { 900 })
        .map(|number| group(&format!("{number:0200}"), &format!("pid = {}", i32::MAX - number)));
    let daemon = Daemon::start(&(program.group("web", "") + &padding.collect::<String>()));
    let stick = |number: usize| {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        let request = ["", "GET /met", "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"][number % 3];
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let mut stuck: Vec<_> = (0..60).map(stick).collect();
    program.run("getppid 77");
    assert_eq!(daemon.metrics().complete().calls("web", "getppid"), 77);
    assert_eq!(stuck[0].read(&mut [0]).unwrap_or(0), 0);
    get(&daemon.address, "/metrics", &format!("Cookie: {}\r\n", "x".repeat(20_000))).text(431);
}

#[test]
fn host_only_a_crowd_of_scrapers_all_get_their_replies() {
    needs_root!(alone);
    let daemon = Daemon::start(&Program::new('t').group("web", ""));
    std::thread::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|| get(&daemon.address, "/metrics", "").text(200));
        }
    });
}

#[test]
fn two_capabilities_serve_the_defaults_and_the_rest_name_what_they_lack() {
    needs_root!();
    let (program, folder) = (Program::new('q'), folder_with_token());
    let capabilities =
        "--bounding-set=-all,+bpf,+perfmon --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon";
    let mut unprivileged = command("/usr/bin/setpriv", &format!("--reuid {NOBODY} {capabilities}"));
    unprivileged.arg(folder.copy_program(tracer_path(), "tracer"));
    let config = |keys| format!("{WITH_TOKEN}{}", program.group("web", keys));
    let mut daemon = Daemon::start_in(folder, &config(""), &mut unprivileged);
    program.run("datagrams 12");
    let metrics = daemon.metrics().complete();
    assert_eq!(
        (metrics.calls("web", "sendto"), metrics.sum("socket_bytes_total", &["write"])),
        (12, 12.0)
    );
    assert!(get(&daemon.address, "/profile?group=web", BEARER).text(403).contains("CAP_SYS_ADMIN"));
    assert!(
        daemon.reload(&config("collect = 'python'"), "keeping the old").contains("CAP_SYS_ADMIN")
    );
}

#[test]
fn host_only_a_port_alone_is_every_interface_and_the_log_says_so() {
    needs_root!();
    let folder = Folder::new();
    let selects_nothing = group("none", &format!("comm = '{}'", unique_name('l')));
    let config = format!("listen = ':9977'\nstate_dir = 'state'\n{selects_nothing}");
    std::fs::write(folder.join("tracer.toml"), config).unwrap();
    // In a network namespace of its own, whose sockets for IPv6 take no IPv4 unasked.
    let script = format!(
        "ip link set lo up && echo 1 >/proc/sys/net/ipv6/bindv6only && exec $TRACER daemon --config {}",
        folder.join("tracer.toml")
    );
    let mut daemon = Process::start(&mut shell("/usr/bin/unshare --net", &script));
    daemon.says("listening on every interface");
    daemon.says("serving");
    for host in ["127.0.0.2", "[::1]"] {
        let words =
            format!("-t {} --net curl -sfg --noproxy * http://{host}:9977/healthz", daemon.pid());
        finish(&mut command("nsenter", &words)).success();
    }
}
