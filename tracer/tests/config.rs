//! `tracer daemon --check`, which needs no root.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Gives the exit status and the message.
fn check(config: impl AsRef<[u8]>) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tracer.toml"), config).unwrap();
    for (name, text, mode) in [("open", "0123456789abcdef", 0o644), ("short", "secret\n", 0o600)] {
        std::fs::write(folder.path().join(name), text).unwrap();
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(mode))
            .unwrap();
    }
    let mut tracer = Command::new(env!("CARGO_BIN_EXE_tracer"));
    tracer.args(["daemon", "--check", "--config", "tracer.toml"]).current_dir(&folder);
    let output = tracer.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_cure() {
    let web = "[[group]]\nname = 'web'\ncomm = 'nginx'\n";
    for (config, words) in [
        ("\nlisten_on = 'x'".into(), &["line 2", "did you mean `listen`"][..]),
        (format!("{web}wakeup_treshold = '5ms'"), &["line 4", "did you mean `wakeup_threshold`"]),
        (format!("{web}wakeup_threshold = '5 moments'"), &["line 4", "500ms"]),
        (format!("{web}wakeup_threshold = 50"), &["line 4", "give a unit"]),
        (format!("{web}wakeup_threshold = 50ms"), &["line 4", "in quotes"]),
        (format!("{web}\n{web}"), &["line 6", "already on line 2", "rename"]),
        (format!("{web}collect = [\n'sumary']"), &["line 5", "did you mean `summary`"]),
        (format!("{web}collect = ['offcpu']"), &["line 4", "tracer attach"]),
        (format!("{web}listen = '127.0.0.1:1'"), &["line 4", "move it above"]),
        (format!("{web}cgroup = '[a'"), &["line 4", "missing ']'"]),
        ("[[groups]]".into(), &["line 1", "did you mean `group`"]),
        ("[[group]]\nname = 'web'".into(), &["line 1", "selects nothing"]),
        ("[[group]]\nname = 'other'".into(), &["line 2", "another name"]),
        ("listen = '9977'".into(), &["line 1", "127.0.0.1:9977"]),
        ("[incidents]\nmax_size = 'a lot'".into(), &["line 2", "256MB"]),
        ("preset = 'on'".into(), &["line 1", "always-on"]),
        ("max_overhead = 3".into(), &["line 1", "\"3%\""]),
        ("[history]\nmax_size = 100".into(), &["line 2", "1GB"]),
        ("collect = []\nstall_threshold = '5s'".into(), &["line 2", "add \"requests\""]),
        (format!("{web}routes = ['users/{{id}}']"), &["line 4", "start with a slash"]),
        ("payload = false\nroutes = '/a'".into(), &["line 2", "reads no paths"]),
        ("backend = 'dtrace'\npreset = 'always-on'".into(), &["need the eBPF backend"]),
        ("token_file = 'open'".into(), &["chmod o="]),
        ("token_file = 'short'".into(), &["openssl rand"]),
        (format!("x = {}", "[".repeat(100_000)), &["line 1"]),
    ] {
        let (status, message) = check(&config);
        assert_eq!((status, message.lines().count()), (1, 1), "{config}: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "{config}: {message}");
    }
}

#[test]
fn other_encodings_and_line_ends_read_as_the_clean_file() {
    let good = "listen = '[::1]:1'\n\n[[group]]\nname = 'café'\npid = 1\n";
    for (clean, status) in [(good.to_owned(), 0), (format!("{good}pids = 2\n"), 1)] {
        let (expected, windows) =
            (check(&clean), format!("\u{feff}{}", clean.replace('\n', "\r\n")));
        assert_eq!(expected.0, status);
        let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([check(windows), check(wide)], [expected.clone(), expected]);
    }
}

#[test]
fn values_read_as_prometheus_and_people_write_them() {
    for (config, words) in [
        ("listen = ':9977'", ":9977 (every interface)"),
        ("listen = 'LocalHost:9977'", "127.0.0.1:9977"),
        ("[incidents]\nmax_age = '2w'\ninterval = '1h30m'\nmax_size = '1 gigabyte'", "good"),
        ("[incidents]\nmax_age = '1y'\nmax_size = 1_000_000", "good"),
        ("preset = 'Always_On'\nmax_overhead = '2.5 %'", "and a history"),
        ("request_threshold = '1s'\n[history]", "and a history"),
        ("collect = ['Wakeup']\nwakeup_threshold = 'Off'", "good"),
        ("```toml\nlisten\u{a0}=\u{a0}'[::1]:1'\n```\n", "[::1]:1"),
    ] {
        let (status, message) = check(config);
        assert!(status == 0 && message.contains(words), "{config}: {message}");
    }
    assert!(check("[incidents]\nmax_age = '1M'").1.contains("minutes or months"));
}
