//! With no groups configured: services and containers, which these tests make as plain cgroups.

use std::fs;

use crate::harness::*;

const ROOT: &str = "/sys/fs/cgroup";

/// Runs `words` of the workload in a cgroup, which is made if it is missing.
fn within(cgroup: &str, words: &str) {
    let script = format!(
        "mkdir -p '{ROOT}/{cgroup}'; echo 0 >'{ROOT}/{cgroup}/cgroup.procs'; exec $WORKLOAD {words}"
    );
    finish(&mut shell("", &script)).success();
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_services_and_containers_are_groups_and_namesakes_add_up() {
    needs_guest!();
    let [pod, docker] = ["ab", "cd"].map(|it| it.repeat(32));
    fs::create_dir_all("/var/log/containers").unwrap();
    fs::write(format!("/var/log/containers/web-0_shop_nginx-{pod}.log"), "").unwrap();
    let daemon = Daemon::start("");
    within("a.slice/web.service", "getppid 1");
    within("a.slice/web.service/worker", "getppid 20");
    let before = daemon.metrics();
    within("b.slice/web.service", "getppid 300");
    // A restart makes the cgroup anew.
    fs::remove_dir(format!("{ROOT}/b.slice/web.service")).unwrap();
    within("b.slice/web.service", "getppid 4000");
    within(&format!("kubepods.slice/cri-containerd-{pod}.scope/init.service"), "getppid 5");
    within(&format!("docker.service/docker/{docker}"), "getppid 6");
    within("user.slice/session-1.scope", "getppid 7");

    eventually("the container's name", || daemon.metrics().calls("cdcdcdcdcdcd", "getppid") > 0);
    let metrics = daemon.metrics().after(&before).complete();
    let groups = ["web.service", "shop/web-0/nginx", "cdcdcdcdcdcd"];
    assert_eq!(groups.map(|it| metrics.calls(it, "getppid")), [4321, 5, 6]);
    assert_eq!(metrics.series("threads", &[]).count(), 3);
}

/// The entries of the daemon's hash maps count towards this.
fn memory_kib(pid: u32) -> u64 {
    let number = |text: String, key| {
        let line = text.lines().find_map(|line| line.strip_prefix(key));
        line.map_or(0, |it: &str| it.split_whitespace().next().unwrap().parse::<u64>().unwrap())
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let maps =
        descriptors.map(|it| number(fs::read_to_string(it.path()).unwrap_or_default(), "memlock:"));
    maps.sum::<u64>() / 1024
        + number(fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), "RssAnon:")
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_thousands_of_cgroups_leave_series_and_memory_bounded() {
    needs_guest!();
    let daemon = Daemon::start("[limits]\ngroups = 20\nexpire_after = '1h'\n");
    let mut sizes = Vec::new();
    for _ in 0..3 {
        finish(&mut command(WORKLOAD, &format!("churn {ROOT} 700"))).success();
        // A group leaves the kernel at the second reading after its end.
        let metrics = [0, 1, 2].map(|_| daemon.metrics());
        sizes.push((metrics[2].0.len(), memory_kib(daemon.process.pid())));
    }
    let mut daemon = daemon;
    let metrics = daemon.metrics().complete();
    assert_eq!(metrics.sum("syscalls_total", &["getppid"]), 3.0 * 2100.0);
    assert_eq!(metrics.series("threads", &[]).count(), 21);
    assert!(sizes[2].0 < 1000 && sizes[2].1 < sizes[0].1 + 2048, "{sizes:?}");

    daemon.reload("[limits]\nexpire_after = '1s'\n", "reloaded");
    eventually("the groups to expire", || daemon.metrics().series("threads", &[]).count() == 0);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_task_counts_where_it_is_and_its_quota_shows() {
    needs_guest!();
    fs::write(format!("{ROOT}/cgroup.subtree_control"), "+cpu").unwrap();
    fs::create_dir(format!("{ROOT}/limited")).unwrap();
    fs::write(format!("{ROOT}/limited/cpu.max"), "20000 200000").unwrap();
    // With an interval, a long wait of another cause could take the place of the throttled ones.
    let config = format!("[incidents]\ninterval = 0\n{}", group("limited", "cgroup = '/limited'"));
    let mut daemon = Daemon::start(&config);
    within("limited", "spin 0 2000 0");
    let script = format!(
        "for place in limited . limited; do echo 0 >{ROOT}/$place/cgroup.procs; $WORKLOAD getppid 50; done"
    );
    finish(&mut shell("", &script)).success();

    let metrics = daemon.metrics();
    assert_eq!(metrics.calls("limited", "getppid"), 100);
    let [throttled, runnable] =
        ["throttled_seconds_total", "runnable_seconds_total"].map(|it| metrics.sum(it, &[]));
    assert!(1.0 < throttled && throttled <= runnable, "{throttled} of {runnable}");
    daemon.process.says("throttled by its quota");
    assert!(daemon.listed_incidents().iter().any(|it| it["cause"] == "throttled"));
}
