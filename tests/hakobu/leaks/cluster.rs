//! What is sent to a cluster, and who may use one.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::cluster::{copying, finish, save};
use crate::support::cluster::Cluster;
use crate::support::{Scratch, tell_skipped};

#[test]
fn a_hash_key_inside_sql_is_not_sent() {
    let (cluster, scratch) = (Cluster::empty(&[]).with_executor(&[], &[("OTHER_KEY", "x")]), Scratch::new());
    scratch.write("in.csv", "token\n1\n");
    let mut pipeline = copying("in.csv", "out.csv");
    for expression in ["hash(token, 'Qz')", "hash(token, ${key})"] {
        pipeline["steps"] = json!([{"derive": {"token": expression}}]);
        save(&scratch, &pipeline);
        finish(cluster.command(&scratch).args(["--var", "key=Qz"])).fails(2, "none is sent to a cluster");
    }

    // Neither a column named like a secret option nor a file named like a URL scheme keeps a run off the cluster.
    scratch.write("http-codes.csv", "code,name\n1,one\n");
    let lookup = json!({"source": {"file": {"path": "http-codes.csv"}}, "match": {"token": "code"}, "take": {"password": "name"}});
    pipeline["steps"] = json!([{"lookup": lookup}]);
    save(&scratch, &pipeline);
    assert!(!finish(&mut cluster.command(&scratch)).succeeds().said.contains("not on the cluster"));

    // The executor would otherwise take the default where the client has a value.
    pipeline["steps"] = json!([{"hash": {"column": "token", "key": "${env.HASH_KEY:-${env.OTHER_KEY}}"}}]);
    save(&scratch, &pipeline);
    finish(cluster.command(&scratch).env("HASH_KEY", "Qz")).fails(2, "HASH_KEY has another value");
}

/// Sends the HTTP/2 preface to the loopback `address` as the user `user_id`, and returns whether the server replies.
fn is_served(address: &str, user_id: u32) -> bool {
    let script = format!(
        r"exec 3<>/dev/tcp/{} && printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n' >&3 && head -c 9 <&3",
        address.replace(':', "/")
    );
    let output = Command::new("bash").args(["-c", &script]).current_dir("/").uid(user_id).output().unwrap();
    !output.stdout.is_empty()
}

#[test]
fn a_loopback_cluster_serves_only_its_own_user() {
    const OTHER_USER_ID: u32 = 65534;
    let scratch = Scratch::new();
    if scratch.path("").metadata().unwrap().uid() != 0 {
        return tell_skipped("only root can start a process as another user");
    }

    let cluster = Cluster::empty(&[]).with_executor(&[], &[]);
    let executor_log = cluster.executors[0].log();
    for address in [cluster.url.trim_start_matches("http://"), executor_log.split_whitespace().nth(2).unwrap()] {
        assert!(is_served(address, 0), "{address}");
        assert!(!is_served(address, OTHER_USER_ID), "{address}");
    }

    // The other user may not be able to reach the build directory, so the binary is run through an open descriptor.
    scratch.write("in.csv", "a\n1\n");
    save(&scratch, &copying("in.csv", "out.csv"));
    std::os::unix::fs::chown(scratch.path(""), Some(OTHER_USER_ID), None).unwrap();
    for arguments in [&["run", "job.yaml", "--cluster"][..], &["executor", "--scheduler"]] {
        let mut command = scratch.program("/proc/self/fd/0");
        command.stdin(std::fs::File::open(env!("CARGO_BIN_EXE_hakobu")).unwrap());
        finish(command.args(arguments).arg(&cluster.url).uid(OTHER_USER_ID)).fails(1, "belongs to another user");
    }
    finish(&mut cluster.command(&scratch)).succeeds();
}
