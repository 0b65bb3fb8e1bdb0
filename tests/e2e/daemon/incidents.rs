//! Incidents: what they say, how many there are, and that they survive.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rustix::process::Signal;

use super::Program;
use crate::harness::*;

#[test]
fn a_starved_thread_leaves_an_incident_that_names_the_culprit() {
    needs_root!(alone);
    let program = Program::new('i');
    let mut daemon = Daemon::start(&program.group("web", "wakeup_threshold = '30ms'"));
    assert_eq!(daemon.metrics().0[r#"incidents_total{group="web",trigger="wakeup"}"#], 0.0);
    // In a guest, starting a process makes long waits of its own.
    if in_guest() {
        let config = format!(
            "[incidents]\ninterval = 0\n{}",
            program.group("web", "wakeup_threshold = '30ms'")
        );
        daemon.reload(&config, "reloaded");
    }
    program.starve();
    daemon.process.says("behind hog (");
    assert!(daemon.metrics().sum("incidents_total", &["web"]) >= 1.0);

    let listed = daemon.listed_incidents();
    let incident = listed.iter().find(|it| it["culprit_comm"] == "hog").unwrap();
    assert!(
        incident["group"] == "web"
            && incident["trigger"] == "wakeup"
            && incident["time_ns"].is_string()
    );
    let show = |format| {
        finish(&mut daemon.incidents(&format!("{} -f {format}", incident["id"].as_str().unwrap())))
            .success()
            .stdout
    };
    let report = Report::parse(&show("json"));
    let ran = report.list("wakeup", "worst")[0]["ran"].as_array().unwrap().iter();
    let of_hog =
        ran.filter(|it| it["comm"] == "hog").filter_map(|it| it["events"]["sys_getppid"].as_u64());
    assert_eq!(of_hog.sum::<u64>(), 25);
    for format in ["text", "html", "csv", "folded", "svg", "stacks", "perfetto"] {
        assert!(show(format).contains("hog"), "{format}");
    }
    let mode =
        std::fs::metadata(daemon.folder.join("state/incidents")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    finish(&mut daemon.incidents("../tracer")).exits(1, &["no incident", "lists them"]);
}

#[test]
fn host_only_waits_of_one_length_make_one_incident_in_an_interval() {
    needs_root!(alone);
    let program = Program::new('j');
    let daemon = Daemon::start(&program.group("web", "wakeup_threshold = '40ms'"));
    (0..3).for_each(|_| program.starve());
    eventually("an incident", || daemon.metrics().sum("incidents_total", &[]) > 0.0);
    let metrics = daemon.metrics().complete();
    assert!(metrics.sum("slow_wakeups_total", &[]) >= 3.0);
    assert_eq!((metrics.sum("incidents_total", &[]), daemon.listed_incidents().len()), (1.0, 1));
}

#[test]
fn host_only_after_kill_9_every_listed_incident_opens_and_the_quota_holds() {
    needs_root!();
    let _busy = Process::start(&mut command(WORKLOAD, "paced-switches 1000"));
    let keys = format!("pid = {}\nwakeup_threshold = '1ns'", _busy.pid());
    let config = format!("[incidents]\ninterval = 0\nmax_size = '80KiB'\n{}", group("web", &keys));
    let mut folder = Folder::new();
    for round in 0..5 {
        let mut daemon = Daemon::start_in(folder, &config, &mut tracer(""));
        (0..10).for_each(|_| drop(daemon.process.says("incident ")));
        std::thread::sleep(Duration::from_micros(round * 700));
        daemon.process.signal(Signal::KILL);
        eventually("the daemon to die", || !daemon.process.is_running());

        let listed = finish(&mut daemon.incidents("")).success();
        assert_eq!(listed.stderr, "");
        let ids: Vec<_> =
            listed.stdout.lines().skip(1).map(|it| it.split(' ').next().unwrap()).collect();
        assert!((10..=20).contains(&ids.len()), "{}", listed.stdout);
        for id in ids {
            let shown = finish(&mut incidents(&daemon.folder, &format!("{id} -f json"))).success();
            assert_eq!(Report::parse(&shown.stdout).complete().list("wakeup", "worst").len(), 1);
        }
        folder = daemon.folder;
    }
}

#[test]
fn an_incident_blames_the_group_whose_processes_add_up_to_most() {
    needs_root!(alone);
    let [web, batch, bystander] = ['k', 'l', 'm'].map(Program::new);
    let config = [
        "[incidents]\ninterval = 0\n".into(),
        web.group("web", "wakeup_threshold = '150ms'"),
        bystander.group("cron", "wakeup_threshold = 'off'"),
        batch.group("batch", "wakeup_threshold = 'off'"),
    ];
    let mut daemon = Daemon::start(&config.concat());
    let victim = web.gated("victim");
    batch.run(&format!("crowd {} names {}", victim.pid(), bystander.name));
    daemon.process.says(", behind 9 processes in batch for ");

    let listed = daemon.listed_incidents();
    let incident = listed.iter().find(|incident| incident["culprit_group"] == "batch").unwrap();
    assert!(incident["culprit_comm"].as_str().unwrap().starts_with("job"), "{incident}");
    assert_eq!(incident["culprit_pid"], incident["culprit_tid"]);
    assert!(incident["summary"].as_str().unwrap().contains(" in batch for "), "{incident}");
    let words = format!("{} -f json", incident["id"].as_str().unwrap());
    let report = Report::parse(&finish(&mut daemon.incidents(&words)).success().stdout);
    let groups = &report.list("wakeup", "worst")[0]["shares"]["groups"];
    assert_eq!([&groups[0]["group"], &groups[1]["group"]], ["batch", "cron"]);
}
