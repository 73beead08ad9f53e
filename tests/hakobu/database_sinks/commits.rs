//! What a run reports when its connection is lost during `COMMIT`.

use serde_json::json;

use super::Fixture;
use super::commit_proxy::{CommitFault, CommitProxy};
use crate::support::database::Server;

pub fn run_checks(server: &Server) {
    for is_incremental in [false, true] {
        check_lost_reply_is_success(server, is_incremental);
        check_lost_request_is_failure(server, is_incremental);
    }
    if server.engine.speaks_mysql() {
        check_unknown_status_is_reported(server);
    }
}

fn check_lost_reply_is_success(server: &Server, is_incremental: bool) {
    let fixture = Fixture::new(server);
    let proxy = CommitProxy::start(&fixture.database, CommitFault::DropReply);
    let mut pipeline = fixture.build_pipeline("t", "append");
    pipeline["sink"]["database"]["url"] = json!(proxy.url);
    if is_incremental {
        pipeline["incremental"] = json!({"files": true});
    }

    let output = fixture.load_input("id\n1\n2\n", &pipeline).succeeds().said;
    assert!(output.contains("confirms that it committed"), "{output}");
    assert_eq!(fixture.scratch.report()["written"], 2);
    assert_eq!(fixture.run_sql("SELECT count(*) FROM t"), ["2"]);
}

fn check_lost_request_is_failure(server: &Server, is_incremental: bool) {
    let fixture = Fixture::new(server);
    fixture.run_sql("CREATE TABLE t (id INTEGER)");
    let proxy = CommitProxy::start(&fixture.database, CommitFault::DropRequest);
    let mut pipeline = fixture.build_pipeline("t", "append");
    pipeline["sink"]["database"]["url"] = json!(proxy.url);
    if is_incremental {
        pipeline["incremental"] = json!({"files": true});
    }

    fixture.load_input("id\n1\n2\n", &pipeline).fails(1, "rolled back and no row changed");
    assert_eq!(fixture.run_sql("SELECT count(*) FROM t"), ["0"]);

    fixture.scratch.run(&pipeline).succeeds();
    assert_eq!(fixture.run_sql("SELECT count(*) FROM t"), ["2"]);
}

/// A user with privileges on the target alone can still load it, but leaves no row in `hakobu_runs` to look for.
fn check_unknown_status_is_reported(server: &Server) {
    let fixture = Fixture::new(server);
    fixture
        .run_sql("CREATE TABLE t (id INTEGER); CREATE USER loader@'127.0.0.1'; GRANT ALL ON t TO loader@'127.0.0.1'");
    let proxy = CommitProxy::start(&fixture.database, CommitFault::DropReply);
    let mut pipeline = fixture.build_pipeline("t", "append");
    pipeline["sink"]["database"]["url"] = json!(proxy.url.replace("root@", "loader@"));

    fixture.load_input("id\n1\n", &pipeline).fails(1, "unknown whether the rows are in `t`");
    fixture.load_input("id\n2\n", &pipeline).succeeds();
    assert_eq!(fixture.run_sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}
