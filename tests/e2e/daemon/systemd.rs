//! The package and its unit, in a guest whose first process is systemd.

mod container;
mod upgrade;

use std::fs;

use crate::harness::*;

const ADDRESS: &str = "127.0.0.1:9977";
const BEARER: &str = "Authorization: Bearer 0123456789abcdef\r\n";
/// CAP_BPF and CAP_PERFMON, in a process's status.
const TWO_CAPABILITIES: &str = "CapEff:\t000000c000000000";
const OPTIONS: &str = "/etc/default/tracer";

/// Runs a script that must succeed. Only a failure reads the journal, which is slow in an emulator.
#[track_caller]
fn sh(script: &str) -> String {
    let on_exit = "[ $? = 0 ] || journalctl --no-pager -n 30 -u tracer >&2";
    finish(&mut shell("", &format!("set -e; trap '{on_exit}' EXIT; {script}"))).success().stdout
}

fn add_service(name: &str, kind: &str, line: &str) {
    let unit = format!("[Service]\nType={kind}\nExecStart={line}\n");
    fs::write(format!("/run/systemd/system/{name}.service"), unit).unwrap();
}

/// It is one test, as each start of the daemon takes an emulator many seconds.
#[test]
#[ignore = "runs in a guest"]
fn systemd_only_the_package_runs_without_root_and_only_a_first_install_has_the_preset() {
    needs_guest!();
    add_service("calls", "oneshot", &format!("{WORKLOAD} threads 2 500"));
    add_service("spins", "simple", &format!("{WORKLOAD} spin 0 600000 0"));
    add_service(
        "python",
        "simple",
        &format!("{PYTHON} -c \"import time\\ndef tick(): time.sleep(0.1)\\nwhile 1: tick()\""),
    );
    first_install();
    upgrade_with_the_drop_in();
    // These are from the first daemon, which is gone: nothing has to wait for it to write.
    sh("journalctl -o cat -u tracer | grep /usr/share/tracer/stacks.conf
        journalctl -o cat -p warning -u tracer | grep '^incident '");
    let history = sh("tracer history --from -30m --group calls.service");
    assert!(history.contains("workload"), "{history}");

    // The upgrade has done without this file, which a purge must remove too.
    fs::write(OPTIONS, "").unwrap();
    sh("/usr/bin/dpkg --purge tracer");
    for path in [OPTIONS, "/var/lib/tracer", "/usr/bin/tracer"] {
        assert!(!fs::exists(path).unwrap(), "{path} is left");
    }
}

fn first_install() {
    // By its path, as busybox has one of its own.
    sh("/usr/bin/dpkg -i /tracer.deb; systemctl enable --now tracer; systemctl start calls
        test -s /usr/share/man/man1/tracer-daemon.1.gz
        test -s /usr/share/bash-completion/completions/tracer");
    let status = sh("cat /proc/$(systemctl show -P MainPID tracer)/status");
    assert!(status.contains(TWO_CAPABILITIES) && !status.contains("Uid:\t0"), "{status}");
    sh("systemctl start spins");
    eventually("the end of a slice", || {
        Metrics::scrape(ADDRESS).sum("held_up_seconds_total", &["spins.service", "cpu"]) > 0.0
    });
    sh("systemctl stop spins");
    let before = Metrics::scrape(ADDRESS);
    assert_eq!(before.series("syscalls_total", &[]).count(), 0);

    sh("cd /etc/tracer; echo 0123456789abcdef >token; chown root:tracer token; chmod 640 token
        echo 'token_file = \"token\"' >>tracer.toml; echo 'wakeup_threshold = \"1us\"' >>tracer.toml
        systemctl reload tracer");
    eventually("the reload", || get(ADDRESS, "/groups", BEARER).status == 200);
    sh("systemctl start calls");
    eventually("an incident", || {
        Metrics::scrape(ADDRESS).after(&before).sum("incidents_total", &["wakeup"]) > 0.0
    });
    let profile = get(ADDRESS, "/profile?group=systemd-journald.service&seconds=1", BEARER);
    assert!(profile.text(403).contains("CAP_SYS_ADMIN"));
}

/// The last release made no file of options. Of an upgrade from it, this runs only the step that
/// could make one, which also restarts the daemon: unpacking again would take seconds.
fn upgrade_with_the_drop_in() {
    fs::remove_file(OPTIONS).unwrap();
    sh("sed -i /1us/d /etc/tracer/tracer.toml; cd /etc/systemd/system; mkdir tracer.service.d
        cp /usr/share/tracer/stacks.conf tracer.service.d
        /var/lib/dpkg/info/tracer.postinst configure 0.1.0; systemctl start calls spins");
    assert!(!fs::exists(OPTIONS).unwrap());
    let metrics = Metrics::scrape(ADDRESS).complete();
    assert_eq!(metrics.calls("calls.service", "getppid"), 2000);
    assert_eq!(metrics.series("held_up_seconds_total", &[]).count(), 0);

    let profile = get(ADDRESS, "/profile?group=spins.service&seconds=1&format=folded", BEARER);
    let stacks = profile.text(200);
    assert!(stacks.contains("workload::causes::spin") && !stacks.contains("kernel+0x"), "{stacks}");
    sh("systemctl stop spins; systemctl start python
        printf '[[group]]\\nname = \"app\"\\ncgroup = \"**/python.service\"\\ncollect = \"python\"\\n' >>/etc/tracer/tracer.toml
        systemctl reload tracer");
    eventually("Python's calls", || {
        Metrics::scrape(ADDRESS).sum("python_calls_total", &["app", "tick"]) > 0.0
    });
    sh("systemctl stop tracer python; test $(systemctl show -P Result tracer) = success");
}
