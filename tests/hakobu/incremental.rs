//! Incremental runs over several nights.

use serde_json::{Value, json};

use crate::cases::play_file;
use crate::support::Scratch;
use crate::support::database::{Database, Engine, Server};

#[test]
fn cases() {
    let server = Server::start(Engine::Sqlite).unwrap();
    play_file("incremental", &[&[], &["--threads", "3", "--chunk-bytes", "1"]], &server);
}

#[test]
fn postgres_rows_of_open_transactions_arrive_once() {
    check_open_transactions(Engine::Postgres);
}

#[test]
fn mariadb_rows_of_open_transactions_arrive_once() {
    check_open_transactions(Engine::MariaDb);
}

#[test]
fn mysql_rows_of_open_transactions_arrive_once() {
    check_open_transactions(Engine::MySql);
}

fn check_open_transactions(engine: Engine) {
    let Some(server) = Server::start(engine) else { return };
    for cursor in ["id", "modified"] {
        check_overlapping_transactions(&server, cursor);
    }
    check_updated_rows_are_not_appended_again(&server);
    check_timezone_change(&server);
    if engine.speaks_mysql() {
        check_missing_grant(&server);
    } else {
        check_caching_sequence(&server);
    }
}

/// Each row is one day after the previous one, far beyond the default `lookback`.
fn build_insert(id: u32) -> String {
    format!("INSERT INTO s VALUES ({id}, '2026-01-{id:02} 12:00:00')")
}

fn create_tables(database: &Database) {
    let time_type = if database.server.engine.speaks_mysql() { "DATETIME" } else { "TIMESTAMP" };
    database.sql(&format!("CREATE TABLE s (id INT PRIMARY KEY, modified {time_type})"));
    database.sql(&format!("CREATE TABLE t (id INT, modified {time_type})"));
}

fn check_overlapping_transactions(server: &Server, cursor: &str) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    create_tables(&database);
    let pipeline = json!({
        "source": {"database": {"url": database.url, "table": "s"}},
        "incremental": {"column": cursor},
        "sink": {"database": {"url": database.url, "table": "t", "mode": "append"}},
    });
    let run_and_expect = |expected_ids: &str| {
        scratch.run(&pipeline).succeeds();
        assert_eq!(database.sql("SELECT id FROM t ORDER BY id").join(" "), expected_ids, "cursor {cursor}");
    };

    // The first transaction is open before there is a position, and during two runs.
    let mut first = database.open_session();
    first.execute("BEGIN");
    first.execute(&build_insert(1));
    database.sql(&build_insert(2));
    run_and_expect("2");

    let mut second = database.open_session();
    second.execute("BEGIN");
    second.execute(&build_insert(3));
    database.sql(&build_insert(4));
    run_and_expect("2 4");

    first.execute("COMMIT");
    database.sql(&build_insert(5));
    run_and_expect("1 2 4 5");

    second.execute("COMMIT");
    run_and_expect("1 2 3 4 5");
    run_and_expect("1 2 3 4 5");

    // With no transaction open, the window has shrunk to the last row: 8 bytes are 12 characters of base64.
    let saved = database.sql("SELECT SavedPosition FROM hakobu_runs WHERE SavedPosition IS NOT NULL");
    let position: Value = serde_json::from_str(&saved[0]).unwrap();
    assert_eq!(position["seen"].as_str().unwrap().len(), 12, "{position}");
}

/// An open transaction keeps sent rows in the window, where an update changes their fingerprints.
fn check_updated_rows_are_not_appended_again(server: &Server) {
    // 1 and 2^46 + 1 have the same low 64 bits once they are scaled.
    const LARGE_ID: u64 = (1 << 46) + 1;

    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE s (id BIGINT PRIMARY KEY, status INT); INSERT INTO s VALUES (1, 0), (3, 0), (4, 0)");
    let pipeline = json!({
        "source": {"database": {"url": database.url, "table": "s"}},
        "incremental": {"column": "id"},
        "sink": {"database": {"url": database.url, "table": "t", "mode": "append"}},
    });

    let mut session = database.open_session();
    session.execute("BEGIN");
    session.execute("INSERT INTO s VALUES (2, 0)");
    scratch.run(&pipeline).succeeds();
    session.execute("COMMIT");

    database.sql(&format!("UPDATE s SET status = 1; DELETE FROM s WHERE id = 1; INSERT INTO s VALUES ({LARGE_ID}, 0)"));
    scratch.run(&pipeline).succeeds();
    assert_eq!(database.sql("SELECT id FROM t ORDER BY id").join(" "), format!("1 2 3 4 {LARGE_ID}"));
}

fn check_timezone_change(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    create_tables(&database);
    database.sql(&build_insert(1));
    let build_pipeline = |cursor: &str, timezone: &str| {
        json!({
            "name": cursor,
            "timezone": timezone,
            "source": {"database": {"url": database.url, "query": "SELECT * FROM s"}},
            "incremental": {"column": cursor},
            "sink": {"file": {"path": "-", "format": "csv", "header": false}},
        })
    };
    for cursor in ["id", "modified"] {
        scratch.run(&build_pipeline(cursor, "UTC")).succeeds();
    }
    database.sql("INSERT INTO s VALUES (2, '2026-01-01 15:00:00')");

    let new_row = "2,2026-01-01T15:00:00+09:00\n";
    assert_eq!(scratch.run(&build_pipeline("id", "Asia/Tokyo")).succeeds().stdout, new_row);

    let pipeline = build_pipeline("modified", "Asia/Tokyo");
    scratch.run(&pipeline).fails(1, "`timezone` UTC, which is now Asia/Tokyo");
    let message = scratch.run(&pipeline).said;
    let floor = message.split("--set ").nth(1).and_then(|rest| rest.split('`').next()).expect(&message);
    scratch.hakobu(&["state", "job.yaml", "--set", floor]).succeeds();
    assert_eq!(scratch.run(&pipeline).succeeds().stdout.lines().count(), 2);
}

fn check_caching_sequence(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE s (id serial); ALTER SEQUENCE s_id_seq CACHE 20; INSERT INTO s DEFAULT VALUES");

    let mut pipeline = json!({
        "source": {"database": {"url": database.url, "query": "SELECT id FROM s"}},
        "incremental": {"column": "id"},
        "sink": {"file": {"path": "-"}},
    });
    scratch.run(&pipeline).fails(1, "ALTER SEQUENCE s_id_seq CACHE 1");

    pipeline["incremental"]["lookback"] = json!(100);
    assert_eq!(scratch.run(&pipeline).succeeds().stdout, "id\n1\n");
}

fn check_missing_grant(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    create_tables(&database);
    database.sql(&build_insert(1));
    database.sql("CREATE USER reader@localhost; GRANT SELECT ON s TO reader@localhost");

    let mut pipeline = json!({
        "source": {"database": {"url": database.url.replace("root@", "reader@"), "table": "s"}},
        "incremental": {"column": "id"},
        "sink": {"file": {"path": "lake/", "mode": "append"}},
    });
    scratch.run(&pipeline).fails(1, "GRANT PROCESS");

    pipeline["incremental"]["lookback"] = json!(100);
    scratch.run(&pipeline).succeeds();
    assert_eq!(scratch.report()["written"], 1);
}

#[test]
fn a_kill_between_the_rejects_and_the_commit_doubles_no_line() {
    let scratch = Scratch::new();
    let pipeline = json!({
        "source": {"file": {"path": "in/"}},
        "incremental": {"files": true},
        "steps": [{"cast": {"column": "n", "type": "long"}}],
        "bad_rows": {"max": 1, "path": "rejects.jsonl"},
        "sink": {"file": {"path": "-"}},
    });
    scratch.write("job.yaml", pipeline.to_string());
    scratch.write("in/a.csv", format!("n\nx\n{}", "1234567\n".repeat(50_000)));

    // Nothing reads the pipe, so the commit blocks once the pipe is full.
    let mut child = scratch.command(&["run", "job.yaml"]).spawn().unwrap();
    crate::support::wait_until("the rejects file is published", || scratch.path("rejects.jsonl").exists());
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());

    assert_eq!(scratch.run(&pipeline).succeeds().stdout.lines().count(), 50_001);
    assert_eq!(scratch.read("rejects.jsonl").lines().count(), 1);
}

#[test]
fn a_pending_position_counts_only_if_its_file_was_published() {
    for (is_published, expected_rows) in [(true, "v\nb\n"), (false, "v\na\nb\n")] {
        let scratch = Scratch::new();
        let pipeline = json!({
            "source": {"file": {"path": "in/"}},
            "incremental": {"files": true},
            "sink": {"file": {"path": "night-${run.id}.csv"}},
        });
        scratch.write("in/a.csv", "v\na\n");
        scratch.run(&pipeline).succeeds();

        // Restore the state of a run that was killed just before or after it published its file.
        let path = format!(".hakobu/positions/{}", scratch.files(".hakobu/positions")[0]);
        let position: Value = serde_json::from_str(&scratch.read(&path)).unwrap();
        let pending = json!({"version": 1, "path": "night-1.csv", "position": position});
        scratch.write(&format!("{path}.pending"), pending.to_string());
        std::fs::remove_file(scratch.path(&path)).unwrap();
        if !is_published {
            std::fs::remove_file(scratch.path("night-1.csv")).unwrap();
        }

        scratch.write("in/b.csv", "v\nb\n");
        scratch.run(&pipeline).succeeds();
        assert_eq!(scratch.read("night-2.csv"), expected_rows);
        assert_eq!(scratch.files(".hakobu/positions").len(), 1);
    }
}
