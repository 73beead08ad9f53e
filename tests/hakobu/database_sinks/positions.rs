//! Positions in `hakobu_runs`.

use serde_json::json;

use super::Fixture;
use crate::support::database::{Engine, Server};

pub fn run_checks(server: &Server) {
    check_recreated_table_resets_all_containers(server);
    check_large_position_is_saved_in_parts(server);
    if server.engine == Engine::Postgres {
        check_table_privileges_suffice(server);
    }
}

fn check_table_privileges_suffice(server: &Server) {
    let fixture = Fixture::new(server);
    let mut pipeline = fixture.build_pipeline("t", "append");
    pipeline["incremental"] = json!({"files": true});
    fixture.load_input("id\n1\n", &pipeline).succeeds();

    fixture.run_sql("CREATE ROLE appender LOGIN; GRANT SELECT, INSERT, UPDATE ON t, hakobu_runs TO appender");
    pipeline["sink"]["database"]["url"] = json!(fixture.database.url.replace("tester@", "appender@"));
    fixture.load_input("id\n1\n2\n", &pipeline).succeeds();
    assert_eq!(fixture.run_sql("SELECT id FROM t ORDER BY 1"), ["1", "2"]);
}

fn check_recreated_table_resets_all_containers(server: &Server) {
    let fixture = Fixture::new(server);
    fixture.scratch.write("in.tsv", "id\tContainer\n1\tx\n");
    let run_transfer = |table: &str, container: &str| {
        let mut pipeline = fixture.build_pipeline(table, "append");
        pipeline["container"] = json!(container);
        pipeline["incremental"] = json!({"files": true});
        fixture.scratch.run(&pipeline).succeeds();
    };

    // The name `t in b` looks like that of a container of `t`, but its position must stay.
    let transfers = [["t", "/A"], ["t in b", "/A"], ["t", "/B"]];
    for [table, container] in transfers {
        run_transfer(table, container);
    }
    fixture.run_sql("DROP TABLE t");
    fixture.scratch.hakobu(&["state", "job.yaml", "--reset"]).succeeds();
    for [table, container] in transfers.into_iter().rev() {
        run_transfer(table, container);
    }

    assert_eq!(fixture.run_sql("SELECT \"Container\" FROM t ORDER BY 1"), ["/A", "/B"]);
    assert_eq!(fixture.run_sql("SELECT count(*) FROM \"t in b\""), ["1"]);
}

fn check_large_position_is_saved_in_parts(server: &Server) {
    let fixture = Fixture::new(server);
    let source = rusqlite::Connection::open(fixture.scratch.path("source.db")).unwrap();
    let run_source_sql = |sql: &str| source.execute_batch(sql).unwrap();
    run_source_sql(
        "CREATE TABLE s (id INTEGER, modified TIMESTAMP); \
        WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 110000) \
        INSERT INTO s SELECT id, '2026-01-01 00:00:00' FROM ids",
    );

    // The position has every row that was read, and the filter keeps the load small.
    let mut pipeline = fixture.build_pipeline("t", "append");
    pipeline["source"] = json!({"database": {"url": "sqlite:source.db", "table": "s"}});
    pipeline["incremental"] = json!({"column": "modified"});
    pipeline["steps"] = json!([{"filter": "id % 1000 = 0"}]);
    let count_parts =
        || fixture.run_sql("SELECT count(*), count(SavedPosition) FROM hakobu_runs WHERE Status = 'POSITION PART'");

    fixture.scratch.run(&pipeline).succeeds();
    run_source_sql("INSERT INTO s VALUES (0, '2026-01-01 00:00:00')");
    fixture.scratch.run(&pipeline).succeeds();
    assert_eq!(fixture.run_sql("SELECT count(*), count(DISTINCT id) FROM t"), ["111\t111"]);
    assert_eq!(count_parts(), ["2\t2"]);

    fixture.run_sql("DELETE FROM hakobu_runs WHERE Status = 'POSITION PART' AND SavedPosition LIKE '{%'");
    fixture.scratch.run(&pipeline).fails(1, "has 2 parts, but hakobu_runs has 1");

    fixture.scratch.hakobu(&["state", "job.yaml", "--reset"]).succeeds();
    assert_eq!(count_parts(), ["1\t0"]);
}
