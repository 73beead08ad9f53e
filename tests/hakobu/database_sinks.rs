//! Database sinks across several runs: concurrency, lost commits, positions, sequences and keys.
//!
//! Each test starts one server, and each check in it gets a database of its own.

mod commit_proxy;
mod commits;
mod concurrency;
mod positions;
mod rows;
mod sequences;

use std::process::Child;

use serde_json::{Value, json};

use crate::cases::play_file;
use crate::support::database::{Database, Engine, Server};
use crate::support::{Outcome, Scratch};

#[test]
fn sqlite() {
    run_suite(Engine::Sqlite);
}

#[test]
fn postgres() {
    run_suite(Engine::Postgres);
}

#[test]
fn mariadb() {
    run_suite(Engine::MariaDb);
}

#[test]
fn mysql() {
    run_suite(Engine::MySql);
}

fn run_suite(engine: Engine) {
    let Some(server) = Server::start(engine) else { return };
    rows::run_checks(&server);
    positions::run_checks(&server);
    concurrency::run_checks(&server);
    if engine == Engine::Sqlite {
        play_file("database_sinks", &[&[]], &server);
    } else {
        commits::run_checks(&server);
    }
    if engine == Engine::Postgres {
        sequences::run_checks(&server);
    }
}

/// A scratch directory and an empty database.
struct Fixture<'a> {
    scratch: Scratch,
    database: Database<'a>,
}

impl<'a> Fixture<'a> {
    fn new(server: &'a Server) -> Self {
        let scratch = Scratch::new();
        let database = server.database(&scratch);
        Self { scratch, database }
    }

    #[track_caller]
    fn run_sql(&self, sql: &str) -> Vec<String> {
        self.database.sql(sql)
    }

    /// Returns a pipeline from `in.tsv` to `table`.
    fn build_pipeline(&self, table: &str, mode: &str) -> Value {
        json!({
            "source": {"file": {"path": "in.tsv", "delimiter": "\t"}},
            "sink": {"database": {"url": self.database.url, "table": table, "mode": mode}},
        })
    }

    /// Returns a pipeline that merges `in.tsv` into the table `t` on its column `k`, and tolerates bad rows.
    fn build_merge_pipeline(&self) -> Value {
        let mut pipeline = self.build_pipeline("t", "merge");
        pipeline["sink"]["database"]["key"] = json!("k");
        pipeline["bad_rows"] = json!({"max": 1000, "path": "rejects.jsonl"});
        pipeline
    }

    /// Writes `input` to `in.tsv` and runs `pipeline`.
    fn load_input(&self, input: &str, pipeline: &Value) -> Outcome {
        self.scratch.write("in.tsv", input);
        self.scratch.run(pipeline)
    }

    /// Starts `pipeline` under the transfer name `name`.
    fn spawn_job(&self, name: &str, pipeline: &Value) -> Child {
        let file_name = format!("{name}.yaml");
        self.scratch.write(&file_name, pipeline.to_string());
        self.scratch.command(&["run", &file_name]).spawn().unwrap()
    }

    fn list_rejected_lines(&self) -> Vec<u64> {
        let parse_line_number = |line: &str| serde_json::from_str::<Value>(line).unwrap()["line"].as_u64().unwrap();
        self.scratch.read("rejects.jsonl").lines().map(parse_line_number).collect()
    }
}

fn wait_for_job(job: Child) -> Outcome {
    Outcome::of(job.wait_with_output().unwrap())
}
