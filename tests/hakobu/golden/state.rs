//! Positions and run logs at format version 1.

use crate::support::{Scratch, files_below, repository};

fn restore_state() -> Scratch {
    let scratch = Scratch::new();
    let directory = repository().join("tests/golden/v1/state");
    for name in files_below(&directory) {
        scratch.write(&name, std::fs::read(directory.join(&name)).unwrap());
    }
    execute_sql(&scratch, &scratch.read("source.sql"));
    scratch
}

fn execute_sql(scratch: &Scratch, sql: &str) {
    rusqlite::Connection::open(scratch.path("shop.db")).unwrap().execute_batch(sql).unwrap();
}

fn run_pipeline(scratch: &Scratch, file: &str) -> String {
    scratch.hakobu(&["run", file, "--state-dir", "state"]).succeeds().stdout
}

#[test]
fn a_time_position_resumes_with_the_next_run_id() {
    let scratch = restore_state();
    execute_sql(&scratch, "INSERT INTO orders (id, modified) VALUES (4, '2026-03-08 08:58:00')");

    assert_eq!(run_pipeline(&scratch, "by-modified.yaml"), "4,4\n");
    assert_eq!(run_pipeline(&scratch, "by-modified.yaml"), "");
}

#[test]
fn an_id_position_resumes() {
    let scratch = restore_state();
    execute_sql(&scratch, "INSERT INTO orders (id) VALUES (4)");

    assert_eq!(run_pipeline(&scratch, "by-id.yaml"), "4,2\n");
    assert_eq!(run_pipeline(&scratch, "by-id.yaml"), "");
}

#[test]
fn a_position_whose_fingerprints_no_longer_match_fails_with_a_remedy() {
    let scratch = restore_state();
    execute_sql(&scratch, "ALTER TABLE orders ADD region TEXT DEFAULT 'east'");

    scratch.hakobu(&["run", "by-id.yaml", "--state-dir", "state"]).fails(1, "--set 3");
    scratch.hakobu(&["state", "by-id.yaml", "--state-dir", "state", "--set", "3"]).succeeds();
    assert_eq!(run_pipeline(&scratch, "by-id.yaml"), "3,3\n");
}

#[test]
fn a_file_position_resumes_with_new_and_grown_files() {
    let scratch = restore_state();
    scratch.write("in/a.csv", scratch.read("in/a.csv") + "4\n");
    scratch.write("in/d.csv", "id\n5\n");

    assert_eq!(run_pipeline(&scratch, "by-file.yaml"), "4\n5\n");
    assert_eq!(run_pipeline(&scratch, "by-file.yaml"), "");
}

#[test]
fn a_file_position_detects_a_modified_file() {
    let scratch = restore_state();
    scratch.write("in/c.csv", "id\n9\n");

    scratch.hakobu(&["run", "by-file.yaml", "--state-dir", "state"]).fails(1, "in/c.csv was changed");
}

#[test]
fn a_run_log_is_listed() {
    let scratch = restore_state();
    let output = scratch.hakobu(&["runs", "by-modified.yaml", "--state-dir", "state"]).succeeds().stdout;

    let statuses: Vec<&str> = output.split_whitespace().filter(|word| ["ok", "failed"].contains(word)).collect();
    assert_eq!(statuses, ["ok", "ok", "failed"], "{output}");
}

/// The position was saved from the texts that version 1 read for `inet` values, which had a prefix length.
#[test]
fn a_position_with_inet_values_resumes() {
    let scratch = restore_state();
    execute_sql(&scratch, "CREATE TABLE visits (id INTEGER, client TEXT, server TEXT)");
    execute_sql(&scratch, "INSERT INTO visits VALUES (1, '192.0.2.1', '2001:db8::1'), (2, '192.0.2.2', NULL)");

    assert_eq!(run_pipeline(&scratch, "by-inet.yaml"), "2,192.0.2.2,\n");
}
