//! Differently named pipelines that run at the same time.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};

use super::commit_proxy::{CommitFault, CommitProxy};
use super::{Fixture, wait_for_job};
use crate::support::database::{Engine, Server, send_signal};

pub fn run_checks(server: &Server) {
    check_fifteen_jobs_share_runs_table(&Fixture::new(server));
    if server.engine == Engine::Sqlite {
        return;
    }

    for mode in ["truncate", "merge"] {
        for table_exists in [true, false] {
            check_pipelines_take_turns(server, mode, table_exists);
        }
    }
    check_waiting_obeys_sigterm(server);
    if server.engine == Engine::Postgres {
        check_view_and_partition_share_lock(server);
        check_locks_through_pgbouncer(server);
    }
}

fn check_fifteen_jobs_share_runs_table(fixture: &Fixture) {
    fixture.scratch.write("in.tsv", "id\tContainer\n1\tx\n2\tx\n");

    // Five tables that do not exist yet, with three containers each.
    let mut jobs = Vec::new();
    for index in 0..15 {
        let mut pipeline = fixture.build_pipeline(&format!("t{}", index % 5), "append");
        pipeline["container"] = json!(format!("/{index}"));
        pipeline["incremental"] = json!({"files": true});
        jobs.push(fixture.spawn_job(&format!("job{index}"), &pipeline));
    }
    for job in jobs {
        wait_for_job(job).succeeds();
    }

    for index in 0..5 {
        assert_eq!(fixture.run_sql(&format!("SELECT count(*), count(DISTINCT \"Container\") FROM t{index}")), ["6\t3"]);
    }
    let runs = fixture.run_sql("SELECT Status, count(SavedPosition) FROM hakobu_runs GROUP BY Status");
    assert_eq!(runs, ["COMPLETE\t15"]);
}

/// A job that holds a table's lock because its `COMMIT` is delayed, and a second job that waits for that lock.
struct BlockedJobs {
    proxy: CommitProxy,
    holder: Child,
    waiter: Child,
}

impl BlockedJobs {
    fn start(fixture: &Fixture, mut first: Value, second: &Value) -> Self {
        fixture.scratch.write("in.tsv", "id\tv\n1\ta\n2\tb\n");
        let proxy = CommitProxy::start(&fixture.database, CommitFault::Delay);
        first["sink"]["database"]["url"] = json!(proxy.url);
        let holder = fixture.spawn_job("first", &first);
        proxy.wait_for_commit();

        let mut waiter = fixture.spawn_job("second", second);
        let mut messages = BufReader::new(waiter.stderr.as_mut().unwrap()).lines();
        assert!(messages.any(|message| message.unwrap().contains("waiting for another run")));
        Self { proxy, holder, waiter }
    }

    fn finish_both(self) {
        self.proxy.release_commit();
        wait_for_job(self.holder).succeeds();
        wait_for_job(self.waiter).succeeds();
    }
}

fn check_pipelines_take_turns(server: &Server, mode: &str, table_exists: bool) {
    let fixture = Fixture::new(server);
    if table_exists {
        fixture.run_sql("CREATE TABLE orders (id INTEGER, v TEXT)");
    }

    let mut first = fixture.build_pipeline("orders", mode);
    first["sink"]["database"]["key"] = json!("id");

    // The second pipeline writes the name in another way, and on MySQL connects to another database.
    let mut second = first.clone();
    if server.engine == Engine::Postgres {
        second["sink"]["database"]["table"] = json!("public.\"ORDERS\"");
    } else {
        let (server_url, database_name) = fixture.database.url.rsplit_once('/').unwrap();
        second["sink"]["database"]["url"] = json!(format!("{server_url}/mysql"));
        second["sink"]["database"]["table"] = json!(format!("{database_name}.ORDERS"));
    }

    BlockedJobs::start(&fixture, first, &second).finish_both();
    assert_eq!(fixture.run_sql("SELECT id FROM orders ORDER BY id"), ["1", "2"], "{mode}");
}

fn check_waiting_obeys_sigterm(server: &Server) {
    let fixture = Fixture::new(server);
    let pipeline = fixture.build_pipeline("t", "append");
    let jobs = BlockedJobs::start(&fixture, pipeline.clone(), &pipeline);

    send_signal(&jobs.waiter, "TERM");
    let waiter = wait_for_job(jobs.waiter);
    assert!(waiter.status != 0 && waiter.said.contains("stopped by a signal"), "{}", waiter.said);

    jobs.proxy.release_commit();
    wait_for_job(jobs.holder).succeeds();
    assert_eq!(fixture.run_sql("SELECT count(*) FROM t"), ["2"]);
}

fn check_view_and_partition_share_lock(server: &Server) {
    let fixture = Fixture::new(server);
    fixture.run_sql(
        "CREATE TABLE parent (id int, v text) PARTITION BY RANGE (id); CREATE TABLE child PARTITION OF parent DEFAULT; \
        CREATE VIEW parent_view AS SELECT * FROM parent",
    );

    let mut second = fixture.build_pipeline("parent_view", "merge");
    second["sink"]["database"]["key"] = json!("id");
    BlockedJobs::start(&fixture, fixture.build_pipeline("child", "truncate"), &second).finish_both();
    assert_eq!(fixture.run_sql("SELECT id FROM parent ORDER BY id"), ["1", "2"]);
}

/// The pool has one server connection, so a job that needed a second one, or left a lock or a table behind, would fail.
fn check_locks_through_pgbouncer(server: &Server) {
    let Some(pooler) = server.start_pgbouncer() else { return };
    let Fixture { scratch, database } = Fixture::new(server);
    let fixture = Fixture { scratch, database: database.reach_through(&pooler) };
    check_fifteen_jobs_share_runs_table(&fixture);

    fixture.run_sql("CREATE TABLE t (k text, v int CHECK (v > 0))");
    for _ in 0..2 {
        fixture.load_input("k\tv\na\t1\na\t2\nb\t0\n", &fixture.build_merge_pipeline()).succeeds();
    }
    assert_eq!(fixture.run_sql("SELECT k, v FROM t"), ["a\t2"]);
    assert_eq!(database.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), ["0"]);
}
