//! A server that stops responding ends the run by a timeout or a signal, and a slow one does not.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};

use super::{build_query_pipeline, run_query};
use crate::support::database::{Database, Engine, Server, send_signal};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Outcome, Scratch, numbered_csv, wait_until};

/// Runs `pipeline`, sends SIGTERM once `is_waiting` holds, and returns how the run ended.
fn terminate_run(scratch: &Scratch, pipeline: &Value, is_waiting: impl FnMut() -> bool) -> Outcome {
    scratch.write("job.yaml", pipeline.to_string());
    let process = scratch.command(&["run", "job.yaml"]).spawn().unwrap();
    wait_until("the run waits for the database", is_waiting);

    send_signal(&process, "TERM");
    Outcome::of(process.wait_with_output().unwrap())
}

pub fn check_stalls(server: &Server) {
    let is_postgres = server.engine == Engine::Postgres;
    let load_marker = if is_postgres { "PGCOPY" } else { "INSERT INTO" };
    let commit_marker = if is_postgres { "COMMIT\0" } else { "\x03COMMIT" };
    let phases = [
        ("hakobu_source", Fault::Stall, false),
        ("hakobu_source", Fault::StallResponse, false),
        (load_marker, Fault::Stall, true),
        (commit_marker, Fault::Stall, true),
    ];

    std::thread::scope(|scope| {
        for (marker, fault, writes) in phases {
            scope.spawn(move || check_stalled_phase(server, marker, fault, writes, false));
            scope.spawn(move || check_stalled_phase(server, marker, fault, writes, true));
        }
        scope.spawn(|| check_long_query(server));
    });
    check_frozen_server(server);
}

/// Stalls the first request that contains `marker`, and ends the run by SIGTERM or else by the timeout.
fn check_stalled_phase(server: &Server, marker: &'static str, fault: Fault, writes: bool, sends_signal: bool) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    scratch.write("in.csv", numbered_csv(500, "", 200));
    scratch.hakobu(&["copy", "in.csv", &database.url, "--into", "t"]).succeeds();

    let proxy = Proxy::start(SocketAddr::from((Ipv4Addr::LOCALHOST, server.port)), marker, fault, 1);
    let stall_timeout = if sends_signal { 3600 } else { 3 };
    let url = format!("{}?stall_timeout={stall_timeout}", database.get_url_with_port(proxy.address.port()));
    let pipeline = match writes {
        true => {
            json!({"source": {"file": {"path": "in.csv"}}, "sink": {"database": {"url": url, "table": "t", "mode": "append"}}})
        }
        false => json!({"source": {"database": {"url": url, "table": "t"}}, "sink": {"file": {"path": "out.csv"}}}),
    };

    if sends_signal {
        terminate_run(&scratch, &pipeline, || proxy.hits() > 0).fails(1, "signal");
    } else {
        scratch.run(&pipeline).fails(1, "stall_timeout");
    }
    assert_eq!(database.sql("SELECT count(*) FROM t"), ["500"]);
    assert!(!scratch.path("out.csv").exists());
}

fn count_sleeping_queries(database: &Database) -> usize {
    let sql = match database.server.engine {
        Engine::Postgres => "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
        _ => "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'",
    };
    database.sql(sql).len()
}

fn check_long_query(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    let sleep = if server.engine == Engine::Postgres { "pg_sleep" } else { "sleep" };

    let url = format!("{}?stall_timeout=3", database.url);
    run_query(&scratch, &url, &format!("SELECT {sleep}(5) AS slept")).succeeds();

    // A signal also stops the query on the server.
    let pipeline = build_query_pipeline(&database.url, &format!("SELECT {sleep}(3600) AS slept"));
    terminate_run(&scratch, &pipeline, || count_sleeping_queries(&database) == 1).fails(1, "signal");
    wait_until("the server cancels the query", || count_sleeping_queries(&database) == 0);
}

fn check_frozen_server(server: &Server) {
    let scratch = Scratch::new();
    let url = format!("{}?stall_timeout=1", server.database(&scratch).url);

    server.send_signal("STOP");
    let outcome = run_query(&scratch, &url, "SELECT 1 AS n");
    server.send_signal("CONT");
    outcome.fails(1, "timeout after 1 s");
}

#[test]
fn sqlite_stops_a_long_query_on_a_signal() {
    let scratch = Scratch::new();
    let database = rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap();
    database.execute_batch("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1); PRAGMA busy_timeout = 0").unwrap();
    let endless = "WITH RECURSIVE n (i) AS (SELECT id FROM t UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS i FROM n";

    let is_reading = || database.execute_batch("BEGIN EXCLUSIVE; ROLLBACK").is_err();
    terminate_run(&scratch, &build_query_pipeline("sqlite:db.sqlite", endless), is_reading).fails(1, "signal");
}
