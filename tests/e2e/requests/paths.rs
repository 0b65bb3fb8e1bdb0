//! Why a request was slow.

use serde_json::Value;

use super::client::{Client, postgres_client};
use super::session::*;
use crate::harness::*;

/// Returns whether a step lies within a wait of this function.
fn is_awaited_by(step: &Value, function: &str) -> bool {
    items(&step["via"]).iter().any(|wait| is_in(wait, function))
}

/// Returns whether a step is held up by this function.
fn is_behind(step: &Value, function: &str) -> bool {
    items(&step["behind"]).iter().any(|other| is_in(other, function))
}

#[test]
fn host_only_a_path_leads_into_a_thread_pool_and_to_the_holder_of_a_mutex() {
    needs_root!();
    let server = Server::workload();
    let session = Session::start(&server, "--explain 10");
    let mut client = Client::connect(server.port);
    client.get("/pool");
    client.get("/mutex");
    let requests = session.end(&server);

    requests.assert_spent("GET /pool", 150, |step| {
        is_in(step, "work_in_pool") && is_awaited_by(step, "ask_pool")
    });
    requests.assert_spent("GET /mutex", 100, |step| {
        text(&step["on"]).starts_with("a lock")
            && is_in(step, "contend")
            && is_behind(step, "hold_mutex")
    });
}

#[test]
fn host_only_time_in_the_socket_and_in_the_listen_queue_belongs_to_the_request() {
    needs_root!();
    let mut gunicorn = Server::start("gunicorn");
    let session = Session::start(&gunicorn, "--explain 10");
    let mut first = Client::connect(gunicorn.port);
    first.send(&["/busy?500"]);
    gunicorn.process.prints("busy");
    Client::connect(gunicorn.port).get("/nap?0");
    assert_eq!(first.receive(), 200);
    let requests = session.end(&gunicorn);
    assert!(number(&requests.row("server", "GET /nap")["queued_ns"]) >= 150 * MILLISECOND);
    requests.assert_spent("GET /nap", 150, |step| {
        step["state"] == "queued" && is_behind(step, "hold_worker")
    });

    // This connection has been accepted, and its thread is busy with the request before.
    let server = Server::workload();
    let session = Session::start(&server, "--explain 10");
    let mut client = Client::connect(server.port);
    client.send(&["/slow"]);
    server.await_idle();
    client.send(&["/next"]);
    assert_eq!([(); 2].map(|()| client.receive()), [200; 2]);
    let requests = session.end(&server);
    assert!(number(&requests.row("server", "GET /next")["queued_ns"]) >= 50 * MILLISECOND);
    requests.assert_spent("GET /next", 50, |step| step["state"] == "queued");
}

#[test]
fn host_only_python_names_the_function_that_computes_calls_or_waits_for_a_pool() {
    needs_root!();
    let redis = Server::start("redis");
    let gunicorn = Server::in_front_of("gunicorn", &redis);
    let session = Session::start(&gunicorn, "--explain 20");
    for path in ["/crunch?200", "/pool?200", "/cart?200", "/cart?200", "/cart?200"] {
        Client::connect(gunicorn.port).get(path);
    }
    let requests = session.end(&gunicorn);

    requests.assert_spent("GET /crunch", 40, |step| {
        step["state"] == "running" && is_in(step, "crunch")
    });
    requests.assert_spent("GET /pool", 100, |step| {
        is_in(step, "nap") && is_awaited_by(step, "ask_pool")
    });

    // Without --follow, the server of a call is named, and is not traced.
    let calls = requests.row("client", "GET");
    assert!(
        calls["count"] == 600 && calls["peer"] == format!("127.0.0.1:{}", redis.port),
        "{calls}"
    );
    assert!(calls["peer_pid"] == redis.pid() && calls["peer_comm"] == "redis-server", "{calls}");
    assert!(requests.rows().iter().all(|row| row["pid"] != redis.pid()), "{requests}");
    let comparisons = requests.report.list("requests", "comparisons");
    let cart = comparisons.iter().find(|comparison| comparison["name"] == "GET /cart").unwrap();
    let backend = &cart["backends"][0];
    assert!(
        backend["peer_comm"] == "redis-server" && backend["calls_per_request"] == 200.0,
        "{cart}"
    );
    let report = requests.output("txt");
    assert!(report.contains(" makes 200 calls to redis-server (GET)"), "{report}");
    assert!(report.contains("crunch (/"), "{report}");
}

#[test]
fn host_only_follow_leads_from_nginx_through_python_to_a_row_lock_in_postgres() {
    needs_root!();
    let postgres = Server::start("postgres");
    let gunicorn = Server::in_front_of("gunicorn", &postgres);
    let nginx = Server::in_front_of("nginx", &gunicorn);
    let mut holder = Process::start(&mut command("env", &postgres_client("psql", &postgres)));
    let mut client = Client::connect(nginx.port);
    // The application is connected to its database before the attach, as it would be in use.
    client.get("/orders/1");
    nginx.await_idle();

    // On a busy machine, the first wait can come before tracer has read the followed Python.
    let session = Session::start(&nginx, "--follow --explain 9");
    for order in 1..=150 {
        let is_locked = order % 50 == 0;
        if is_locked {
            holder.send(&format!("BEGIN; UPDATE orders SET total = 0 WHERE id = {order};\n"));
            holder.prints("UPDATE 1");
        }
        client.send(&[&format!("/orders/{order}")]);
        if is_locked {
            holder.send("SELECT pg_sleep(0.4); COMMIT;\n");
        }
        assert_eq!(client.receive(), 200);
    }
    let requests = session.end(&nginx);

    requests.assert_counts(&[("comm", "nginx"), ("role", "server")], &[("GET /orders/{id}", 150)]);
    requests.assert_spent("GET /orders/{id}", 200, |step| {
        step["comm"] == "postgres"
            && text(&step["on"]).starts_with("a lock")
            && is_awaited_by(step, "update_order")
            && step["via"][0]["comm"] == "nginx"
    });
    let report = requests.output("txt");
    let query = "UPDATE orders SET total = total + ? WHERE id = ?";
    assert!(["a lock", "update_order", query].iter().all(|part| report.contains(part)), "{report}");
}
