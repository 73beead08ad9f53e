//! `hakobu_runs` tables at format version 1.

use crate::support::database::{Engine, Server};
use crate::support::{Scratch, repository};

#[test]
fn sqlite() {
    resume_from_dump(Engine::Sqlite, "sqlite.sql");
}

#[test]
fn postgres() {
    resume_from_dump(Engine::Postgres, "postgres.sql");
}

#[test]
fn mariadb() {
    resume_from_dump(Engine::MariaDb, "mariadb.sql");
}

#[test]
fn mysql() {
    resume_from_dump(Engine::MySql, "mysql.sql");
}

fn read_golden_file(name: &str) -> String {
    std::fs::read_to_string(repository().join("tests/golden/v1/runs_table").join(name)).unwrap()
}

fn resume_from_dump(engine: Engine, dump_name: &str) {
    let Some(server) = Server::start(engine) else { return };
    let mut scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql(&read_golden_file(dump_name));

    scratch.env.push(("TARGET_URL".to_owned(), database.url.clone()));
    for name in ["visits.yaml", "events.yaml"] {
        scratch.write(name, read_golden_file(name));
    }
    let source = rusqlite::Connection::open(scratch.path("source.db")).unwrap();
    source.execute_batch(&read_golden_file("source.sql")).unwrap();

    let run_pipelines = || {
        scratch.hakobu(&["run", "visits.yaml", "--var", "site=A"]).succeeds();
        scratch.hakobu(&["run", "visits.yaml", "--var", "site=B"]).succeeds();
        scratch.hakobu(&["run", "events.yaml"]).succeeds();
    };

    // Visit 6 is late but inside the saved window, as are 2 and 3. Event 9 is below the position that was set.
    source
        .execute_batch(
            "INSERT INTO visits VALUES (6, 'A', '2026-03-08 08:58:00'), (7, 'B', '2026-03-06 09:00:00'); \
            INSERT INTO events VALUES (9), (10), (11)",
        )
        .unwrap();
    for _ in 0..2 {
        run_pipelines();
        let select_visits =
            |site: &str| database.sql(&format!("SELECT id FROM visits WHERE Container = '/Sites/{site}' ORDER BY id"));
        assert_eq!(select_visits("A"), ["1", "2", "3", "6"]);
        assert_eq!(select_visits("B"), ["4", "5", "7"]);
        assert_eq!(database.sql("SELECT id FROM events ORDER BY id"), ["1", "2", "3", "10", "11"]);
    }

    let statuses = database.sql("SELECT Status, count(*) FROM hakobu_runs GROUP BY Status ORDER BY Status");
    assert_eq!(statuses, ["COMPLETE\t9", "ERROR\t1", "POSITION SET\t1"]);
}
