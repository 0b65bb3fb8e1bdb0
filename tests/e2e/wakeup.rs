//! `wakeup`: the distribution, and who was in the way.

use crate::harness::*;

#[test]
fn a_real_time_hog_is_named_with_its_calls() {
    needs_root!(alone);
    let mut victim = gated("victim");
    let tracer = attach(&format!("{} -c wakeup", victim.pid()));
    let starved_ns = starve(&mut victim);

    let report = tracer.report().complete();
    let worst = &report.list("wakeup", "worst")[0];
    assert_eq!(
        (&worst["tid"], &worst["cpu"], &worst["cause"]),
        (&victim.pid().into(), &0.into(), &"woken".into())
    );
    assert_within(
        if in_guest() { 50.0 } else { 5.0 },
        worst["delay_ns"].as_u64().unwrap(),
        starved_ns,
    );
    let of_hog = worst["ran"].as_array().unwrap().iter().filter(|it| it["comm"] == "hog");
    assert_eq!(
        of_hog.filter_map(|it| it["events"]["sys_getppid"].as_u64()).sum::<u64>(),
        25,
        "{worst}"
    );
    assert!(
        worst["text"].as_str().unwrap().contains("on target CPU 0, currently running hog ("),
        "{worst}"
    );
    assert_eq!(report.0["reports"]["wakeup"]["max_ns"], worst["delay_ns"]);
}

#[test]
fn the_story_follows_a_task_that_is_woken_from_afar_and_then_moved() {
    needs_root!(alone);
    let (folder, mut victim) = (Folder::new(), gated("victim"));
    let tracer = attach(&format!("{} -c wakeup", victim.pid()));
    let hog = folder.copy_program(WORKLOAD, "hog");
    // All but the hog stay on CPU 1: the victim is queued behind it, and then taken away.
    let script = format!(
        "{hog} hold 700 & sleep 0.2; echo >/proc/{0}/fd/0; sleep 0.1; taskset -p 2 {0}; wait",
        victim.pid()
    );
    finish(&mut shell("taskset 2", &script)).success();
    eventually("the victim to exit", || !victim.is_running());

    let report = tracer.report();
    let worst = &report.list("wakeup", "worst")[0];
    let story = worst["text"].as_str().unwrap();
    assert!(
        story.contains("on target CPU 0, currently running hog (")
            && story.contains("] Migrated to CPU 1,"),
        "{story}"
    );
    assert_eq!(worst["cpu"], 1);
}

#[test]
fn a_wait_that_outlasts_the_session_is_told_as_unfinished() {
    needs_root!(alone);
    let (folder, victim) = (Folder::new(), gated("victim"));
    let tracer = attach(&format!("{} -c wakeup", victim.pid()));
    let hog = folder.copy_program(WORKLOAD, "hog");
    let script = format!(
        "taskset -ap 2 {1}; {hog} hold 850 & sleep 0.2; echo >/proc/{0}/fd/0; sleep 0.1; kill -INT {1}; wait",
        victim.pid(),
        tracer.pid()
    );
    finish(&mut shell("taskset 2", &script)).success();

    let report = tracer.report();
    let worst = &report.list("wakeup", "worst")[0];
    let story = worst["text"].as_str().unwrap();
    assert!(story.contains("running hog (") && story.contains("] Still waiting"), "{story}");
    assert!(worst["unfinished"] == true && worst["delay_ns"].as_u64().unwrap() > 90_000_000);
    assert!(report.notes().contains("had not ended"));
}

#[test]
fn host_only_percentiles_are_those_that_the_threads_saw() {
    needs_root!(alone);
    let target = gated("staircase 100");
    let tracer =
        attach(&format!("{0} --tid {0} -c wakeup --explain 3 --threshold 9550us", target.pid()));
    let printed = target.finish().success().stdout;
    let mut waits: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    waits.sort();
    let report = tracer.report();
    let wakeup = &report.0["reports"]["wakeup"];
    // The thread's last wakeups, as it ends, are not among those that it timed.
    let extra = wakeup["count"].as_u64().unwrap() as usize - waits.len();
    assert!(extra < 5, "{extra} more waits than wakeups");
    let all: Vec<_> = std::iter::repeat_n(0, extra).chain(waits).collect();
    for (key, percent) in [("p50_ns", 50), ("p99_ns", 99), ("max_ns", 100)] {
        assert_within(
            5.0,
            wakeup[key].as_u64().unwrap(),
            all[(all.len() * percent).div_ceil(100) - 1],
        );
    }
    assert!((4..=12).contains(&report.list("wakeup", "worst").len()));
}

#[test]
fn waking_a_task_that_still_runs_makes_no_false_wait() {
    needs_root!(alone);
    let script = format!("trap : USR1; echo ready; {}", loop_while_parent_lives(":"));
    let mut target = Process::at_gate(&mut shell("", &script));
    let mut tracer = attach(&format!("{} -c wakeup,summary -d 1", target.pid()));
    while tracer.is_running() {
        target.signal(rustix::process::Signal::USR1);
    }
    let report = tracer.report();
    let runnable = report.list("summary", "threads")[0]["runnable_ns"].as_u64().unwrap();
    // Waits are recorded until the probes are off, a little after the accounts are closed.
    let margin = if in_guest() { 200_000_000 } else { 20_000_000 };
    let wakeup = &report.0["reports"]["wakeup"];
    assert!(wakeup["max_ns"].as_u64().unwrap() <= runnable + margin, "{runnable} {wakeup}");
    assert!(target.is_running());
}

/// Traces the wait behind a crowd, and gives its JSON and the text of the report.
fn wait_behind_crowd(kind: &str, prefix: &str) -> (serde_json::Value, String) {
    let folder = Folder::new();
    let victim = gated("victim");
    let outputs = format!("-o {} -o {}", folder.join("a.json"), folder.join("a.txt"));
    let tracer = attach(&format!("{} -c wakeup {outputs}", victim.pid()));
    let hog = folder.copy_program(WORKLOAD, "hog");
    let script = format!("{prefix} exec {hog} crowd {} {kind} bystander", victim.pid());
    finish(&mut shell("", &script)).success();
    tracer.finish().success();
    let worst = Report::read(&folder.join("a.json")).list("wakeup", "worst")[0].clone();
    (worst, std::fs::read_to_string(folder.join("a.txt")).unwrap())
}

#[test]
fn the_threads_of_a_process_outweigh_a_bystander_that_ran_longer_than_each() {
    needs_root!(alone);
    let (worst, text) = wait_behind_crowd("threads", "");
    let [hog, bystander] = [0, 1].map(|rank| &worst["shares"]["processes"][rank]);
    assert_eq!([&hog["comm"], &bystander["comm"]], ["hog", "bystander"], "{text}");
    let blamed = format!("; hog ({}) had the CPU for ", hog["pid"]);
    assert!(worst["blame"].as_str().unwrap().contains(&blamed), "{text}");
    assert!(hog["threads"].as_u64().unwrap() >= 8 && text.contains(" threads"), "{text}");
    let percent = if in_guest() { 50.0 } else { 10.0 };
    assert_within(percent, hog["ns"].as_u64().unwrap(), 160_000_000);
    assert_within(percent, (bystander["share"].as_f64().unwrap() * 210.0) as u64, 50);
}

#[test]
fn the_processes_of_a_program_outweigh_a_bystander_too() {
    needs_root!(alone);
    let (worst, text) = wait_behind_crowd("processes", "");
    assert!(worst["blame"].as_str().unwrap().contains("; hog (9 processes) had the"), "{text}");
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_the_processes_of_a_cgroup_add_up() {
    needs_guest!();
    std::fs::create_dir_all("/sys/fs/cgroup/batch").unwrap();
    let (worst, text) = wait_behind_crowd("names", "echo $$ >/sys/fs/cgroup/batch/cgroup.procs;");
    let group = &worst["shares"]["groups"][0];
    assert!(group["group"] == "/batch" && group["share"].as_f64().unwrap() > 0.9, "{text}");
    assert!(text.contains("together, 10 processes in /batch"), "{text}");
}

#[test]
fn host_only_the_page_blames_once_and_gives_the_shares() {
    needs_root!(alone);
    let folder = Folder::new();
    let mut victim = gated("victim");
    let tracer = attach(&format!("{} -c wakeup -o {}", victim.pid(), folder.join("a.html")));
    starve(&mut victim);
    tracer.finish().success();
    let mut page = Page::open(&folder.join("a.html"));
    let text = page.evaluate("document.querySelector('main').textContent").to_string();
    assert_eq!(text.matches(") had the CPU for ").count(), 1, "{text}");
    let first_share = page.evaluate("document.querySelector('#wakeup tbody tr').textContent");
    assert!(first_share.as_str().unwrap().starts_with("hog ("), "{first_share}");
}
