//! Redis, Postgres and MariaDB, from both ends.

use std::fs;

use super::client::{gated_script, postgres_client, punctual};
use super::session::*;
use crate::harness::*;

const ROLES: [&str; 2] = ["server", "client"];

#[test]
fn host_only_redis_has_the_counts_of_its_benchmark_with_and_without_pipelines() {
    needs_root!();
    let redis = Server::start("redis");
    let address = format!("-h 127.0.0.1 -p {}", redis.port);
    let clients = gated_script(&format!(
        "set -e
        redis-benchmark {address} -q -c 4 -n 200 SET $SECRET $SECRET
        redis-benchmark {address} -q -c 4 -n 320 -P 16 GET $SECRET
        redis-benchmark -s {} -q -c 1 -n 40 -P 4 HGETALL other:$SECRET
        redis-cli {address} -r 3 INCR $SECRET
        redis-cli {address} AUTH $SECRET",
        redis.folder.join("redis.sock")
    ));
    let session = Session::start(&redis, &clients.pid().to_string());
    clients.finish().success();
    let requests = session.end(&redis);

    for role in ROLES {
        let wanted = [("role", role), ("protocol", "redis")];
        let mut counts = requests.sums("count", &wanted);
        // The benchmark asks for the server's settings.
        counts.retain(|name, _| !name.starts_with("CONFIG"));
        let expected = [("SET", 200), ("GET", 320), ("HGETALL", 40), ("INCR", 3), ("AUTH", 1)];
        assert_eq!(counts, expected.into(), "as {role}: {requests}");
        assert_eq!(requests.sums("errors", &wanted), [("INCR", 3), ("AUTH", 1)].into());
    }
}

#[test]
fn host_only_postgres_has_the_counts_and_the_times_of_pgbench() {
    needs_root!();
    let postgres = Server::start("postgres");
    let pgbench = format!("{} -n -f", postgres_client("pgbench", &postgres));
    let script = postgres.folder.join("script.sql");
    // pgbench can crash on a script that does not end with a newline.
    fs::write(&script, "\\set id random(1, 200)\nSELECT * FROM orders WHERE id = :id\n").unwrap();
    let psql = postgres_client("psql", &postgres);
    let clients = gated_script(&format!(
        "set -e
        for mode in simple extended prepared; do {pgbench} {script} -c 2 -t 25 -M $mode; done
        echo \"SELECT length(:word)\" | {pgbench} - -t 4 -M prepared -D word=$SECRET
        {psql} -c \"SELECT upper('$SECRET') /* $SECRET */\" -c \"SELECT lower(\\$\\$$SECRET\\$\\$)\"
        ! {psql} -c \"SELECT * FROM orders WHERE total = '$SECRET'\""
    ));
    let session = Session::start(&postgres, &clients.pid().to_string());
    assert_eq!(clients.finish().success().stdout.matches("processed: 50/50").count(), 3);
    let requests = session.end(&postgres);

    for role in ROLES {
        let wanted = [("role", role), ("protocol", "postgres")];
        let counts = requests.sums("count", &wanted);
        let names = ["* FROM orders WHERE id = ?", "length(?)", "upper(?)", "lower(?)"];
        let counted = names.map(|name| counts.get(format!("SELECT {name}").as_str()).copied());
        assert_eq!(counted, [150, 4, 1, 1].map(Some), "as {role}: {requests}");
        assert!(counts.contains_key("[connect]"), "as {role}: {requests}");
        let failed = [("SELECT * FROM orders WHERE total = ?", 1)];
        assert_eq!(requests.sums("errors", &wanted), failed.into(), "as {role}: {requests}");
    }

    let naps = "\\set turn :turn + 1\n\\set nap CASE WHEN :turn % 4 = 0 THEN 0.12 ELSE 0.04 END\n";
    fs::write(&script, format!("{naps}SELECT pg_sleep(:nap)\n")).unwrap();
    assert_times_agree(|| {
        let session = Session::start(&postgres, "");
        let log = postgres.folder.join("log");
        let words = format!("{pgbench} {script} -t 9 -D turn=0 -M extended -l --log-prefix {log}");
        let client = Process::start(&mut punctual(&words));
        let log = format!("{log}.{}", client.pid());
        client.finish().success();
        let time = |line: &str| 1000 * line.split(' ').nth(2).unwrap().parse::<u64>().unwrap();
        let times = fs::read_to_string(log).unwrap().lines().map(time).collect();
        (session.end(&postgres).row("server", "SELECT pg_sleep(?)").clone(), times)
    });
}

#[test]
fn host_only_mariadb_has_the_counts_of_its_client() {
    needs_root!();
    let mariadb = Server::start("mariadb");
    let statements = [
        ("CREATE DATABASE shop", 1),
        ("CREATE TABLE shop.users (id INT, name TEXT)", 1),
        ("INSERT INTO shop.users VALUES (7, '$SECRET')", 20),
        ("SELECT * FROM shop.users WHERE name = \"$SECRET\"", 30),
        // Its reply takes many writes.
        ("SELECT seq FROM shop.seq_1_to_20000", 2),
        ("SELECT * FROM shop.absent WHERE name = '$SECRET'", 3),
        ("SELECT SLEEP(0.05)", 1),
    ];
    let script = statements.map(|(statement, times)| format!("{statement};\n").repeat(times));
    let client = gated_script(&format!(
        "mariadb --no-defaults -h 127.0.0.1 -P {} -u root -p$SECRET --skip-ssl --force <<END\n{}END",
        mariadb.port,
        script.concat()
    ));
    let session = Session::start(&mariadb, &client.pid().to_string());
    assert_eq!(client.finish().stdout.matches(SECRET).count(), 20 * 30);
    let requests = session.end(&mariadb);

    for role in ROLES {
        let wanted = [("role", role), ("protocol", "mysql")];
        let counts = requests.sums("count", &wanted);
        let count = |start: &str| -> u64 {
            counts.iter().filter(|(name, _)| name.starts_with(start)).map(|(_, count)| count).sum()
        };
        let starts = [
            "[connect]",
            "INSERT INTO shop.users",
            "SELECT * FROM shop.users WHERE name = ?",
            "SELECT seq",
        ];
        assert_eq!(starts.map(count), [1, 20, 30, 2], "as {role}: {requests}");
        let failed = [("SELECT * FROM shop.absent WHERE name = ?", 3)];
        assert_eq!(requests.sums("errors", &wanted), failed.into(), "as {role}: {requests}");
        assert!(number(&requests.row(role, "SELECT SLEEP(?)")["max_ns"]) >= 45 * MILLISECOND);
    }
}

#[test]
fn host_only_what_a_default_session_counts_and_sheds_of_a_saturated_server_adds_up() {
    const REQUESTS: u64 = 300_000;
    const CLIENTS: u64 = 8;
    needs_root!(alone);
    let redis = Server::start("redis");
    let session = attach(&redis.pid().to_string());
    let load = format!("-h 127.0.0.1 -p {} -q -c {CLIENTS} -n {REQUESTS} GET key", redis.port);
    finish(&mut command("redis-benchmark", &load)).success();
    redis.await_idle();
    let report = session.interrupt();

    // A request is one read and one write. Where shedding begins or ends, each client can have a
    // request of which only one is seen.
    let counted = report.requests_named("GET");
    let shed = report.lost("requests_shed");
    let seconds = number(&report.0["session"]["duration_ns"]) / 1_000_000_000 + 2;
    assert!(counted > 0 && shed > REQUESTS / 2, "{counted} were counted, and {shed} shed");
    assert!((counted + shed / 2).abs_diff(REQUESTS) <= 4 * CLIENTS * seconds, "{counted}, {shed}");
}
