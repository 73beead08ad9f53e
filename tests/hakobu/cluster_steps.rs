//! The steps that need more than one row at a time, on a cluster of real processes.

use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::{copying, finish, save};
use crate::support::cluster::Cluster;
use crate::support::{Outcome, Scratch, wait_until};

/// `shop` has nulls, and every 97th `qty` is bad.
fn sales(rows: usize) -> String {
    let row = |id: usize| {
        let shop =
            if id.is_multiple_of(11) { String::new() } else { format!("a shop with a long name {}", id * 7 % 13) };
        let qty = if id % 97 == 96 { "many".to_owned() } else { (id * id % 101).to_string() };
        format!("{id},{shop},{qty},0.{}\n", id * 31 % 997)
    };
    std::iter::once("id,shop,qty,rate\n".to_owned()).chain((0..rows).map(row)).collect()
}

fn with_steps(more: &[Value]) -> Value {
    let casts = [
        json!({"cast": {"columns": ["id", "qty"], "type": "long"}}),
        json!({"cast": {"column": "rate", "type": "double"}}),
    ];
    let mut pipeline = copying("in.csv", "out.jsonl");
    pipeline["steps"] = json!([&casts[..], more].concat());
    pipeline["bad_rows"] = json!({"path": "rejects.jsonl", "max": "50%"});
    pipeline
}

fn local(scratch: &Scratch) -> Command {
    scratch.command(&["run", "job.yaml", "--report", "report.json"])
}

/// The report, the bad rows and the output of the run that has just succeeded.
fn result(scratch: &Scratch) -> (Value, String, String) {
    let mut report = scratch.report();
    report["seconds"].take();
    (report, scratch.read("rejects.jsonl"), scratch.read("out.jsonl"))
}

const QUERIES: [&str; 21] = [
    "SELECT * FROM input WHERE qty > 50",
    "SELECT id, row_number() OVER () AS n FROM input LIMIT 700 OFFSET 900",
    "SELECT count(*) AS n, count(shop) AS named, sum(qty) AS qty, min(shop) AS low, max(rate) AS high FROM input",
    "SELECT count(*) AS n, sum(qty) AS qty FROM input WHERE id < 0",
    "SELECT shop, count(*) FILTER (WHERE qty > 9) AS n, sum(qty) AS qty FROM input GROUP BY shop ORDER BY shop",
    "SELECT qty % 7 AS k, sum(rate) AS rate, avg(id) AS mean, count(DISTINCT shop) AS n FROM input GROUP BY 1 ORDER BY 1",
    "SELECT shop, string_agg(id || '', '-') AS ids, first_value(qty) AS qty FROM input GROUP BY shop ORDER BY shop",
    "SELECT DISTINCT shop, qty % 2 AS odd FROM input ORDER BY 1, 2",
    "SELECT shop, qty % 2 AS odd, count(*) AS n FROM input GROUP BY ROLLUP (shop, qty % 2) ORDER BY 1, 2, 3",
    "SELECT count(*) AS n FROM (SELECT DISTINCT rate FROM input)",
    "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY shop ORDER BY qty DESC, id) AS n FROM input) WHERE n = 1 ORDER BY id",
    "SELECT id, sum(qty) OVER (PARTITION BY shop) AS a, lag(qty) OVER (PARTITION BY qty ORDER BY id) AS b FROM input ORDER BY id",
    "SELECT id, qty FROM input ORDER BY qty DESC, id LIMIT 20 OFFSET 5",
    "SELECT a.id, b.id AS other FROM input a FULL JOIN input b ON a.id = b.id * 2 AND a.qty < b.qty ORDER BY 1, 2",
    "SELECT count(*) AS n FROM input WHERE shop NOT IN (SELECT shop FROM input WHERE id < 3)",
    "SELECT id FROM input a WHERE NOT EXISTS (SELECT 1 FROM input b WHERE b.id = a.id + 1) ORDER BY id",
    "SELECT id FROM input WHERE qty > (SELECT avg(qty) + 45 FROM input) ORDER BY id",
    "SELECT name, count(id) AS n FROM (VALUES (1, 'one'), (-1, 'none')) t (qty, name) LEFT JOIN input USING (qty) GROUP BY 1 ORDER BY 1",
    "SELECT id FROM input WHERE id < 9 UNION SELECT qty FROM input UNION SELECT -1 ORDER BY 1",
    "WITH RECURSIVE up AS (SELECT id FROM input WHERE id = 1 UNION ALL SELECT i.id FROM up JOIN input i ON i.id = up.id * 2) SELECT * FROM up ORDER BY id",
    "SELECT 1 AS one",
];

#[test]
fn queries_match_a_local_run() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    scratch.write("in.csv", sales(2000));
    for query in QUERIES {
        save(&scratch, &with_steps(&[json!({"sql": query})]));
        finish(&mut local(&scratch)).succeeds();
        let expected = result(&scratch);
        assert!(!expected.2.is_empty(), "{query}");
        assert!(!finish(&mut cluster.command(&scratch)).succeeds().said.contains("this machine"));
        assert_eq!(result(&scratch), expected, "{query}");
    }
    wait_until("the results are cleared away", || cluster.executors.iter().all(|executor| executor.jobs().is_empty()));
}

#[test]
fn rows_that_a_query_has_the_source_pass_over_are_counted_as_in_a_local_run() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    scratch.write("in.csv", sales(9000));
    let mut pipeline = with_steps(&[]);
    pipeline["sink"] = json!({"file": {"path": "in/", "format": "parquet", "max_rows_per_file": 1000}});
    scratch.run(&pipeline).succeeds();
    for (condition, rows) in [("id BETWEEN 4000 AND 4009", "10"), ("id < 0", "0")] {
        let mut pipeline = copying("in/", "out.jsonl");
        pipeline["steps"] = json!([{"sql": format!("SELECT count(qty) AS n FROM input WHERE {condition}")}]);
        save(&scratch, &pipeline);
        finish(&mut local(&scratch)).succeeds();
        let expected = result(&scratch);
        assert_eq!(expected.2, format!("{{\"n\":{rows}}}\n"));
        assert!(!finish(&mut cluster.command(&scratch)).succeeds().said.contains("this machine"));
        assert_eq!(result(&scratch), expected);
    }
}

#[test]
fn a_failure_in_or_after_a_query_is_told_as_in_a_local_run() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    scratch.write("in.csv", sales(2000));
    let failing = json!({"sql": "SELECT shop, sum(1 / (id - 1500)) AS n FROM input GROUP BY shop ORDER BY shop"});
    let sorting = json!({"sql": "SELECT id FROM input ORDER BY id DESC"});
    for steps in [vec![failing], vec![sorting, json!({"derive": {"n": "1 / (id - 7)"}})]] {
        let mut pipeline = with_steps(&steps);
        pipeline["bad_rows"]["max"] = json!(20);
        save(&scratch, &pipeline);
        let words = if steps.len() == 1 { "division by zero" } else { "more than 20 bad" };
        let said = finish(&mut local(&scratch)).fails(1, words).said;
        finish(&mut cluster.command(&scratch)).fails(1, said.lines().last().unwrap());
        assert!(!scratch.path("out.jsonl").exists());
    }
}

/// An executor holds the rows of its splits, and has written the second stage of the query or more.
#[test]
fn an_executor_killed_during_a_query_loses_and_doubles_nothing() {
    let mut cluster = Cluster::empty(&["--executor-timeout", "7"]).with_executor(&[], &[]).with_executor(&[], &[]);
    let scratch = Scratch::new();
    scratch.write("in.csv", sales(40_000));
    let query =
        "SELECT a.shop, b.qty, count(*) AS n FROM input a JOIN input b ON a.id = b.id GROUP BY 1, 2 ORDER BY 1, 2";
    save(&scratch, &with_steps(&[json!({"sql": query})]));
    finish(&mut local(&scratch)).succeeds();
    let expected = result(&scratch);
    std::fs::remove_file(scratch.path("out.jsonl")).unwrap();
    let mut client = cluster.command(&scratch).spawn().unwrap();
    wait_until("the query has several stages under way", || {
        assert!(client.try_wait().unwrap().is_none(), "the run ended too soon");
        cluster.executors[0].jobs().iter().any(|job| job.join("2").exists())
    });
    cluster.executors[0].child.kill().unwrap();
    Outcome::of(client.wait_with_output().unwrap()).succeeds();
    assert!(result(&scratch) == expected);
}

#[test]
fn a_program_runs_on_executors_only_if_both_sides_say_so() {
    let scratch = Scratch::new();
    scratch.write("in.csv", sales(2000));
    let program = |format: &str, script: &str| {
        let script = format!("echo $PPID >> parents; {script}");
        with_steps(&[json!({"exec": {"command": ["sh", "-c", script], "format": format, "per_split": true}})])
    };
    save(&scratch, &program("jsonl", "cat"));
    finish(&mut Cluster::start().command(&scratch)).fails(2, "--allow-exec");
    assert!(!scratch.path("parents").exists() && !scratch.path("out.jsonl").exists());

    let cluster = Cluster::empty(&[]).with_executor(&["--allow-exec"], &[]);
    for (format, script) in [("arrow", "cat"), ("jsonl", "sed -n 's/shop with/store of/p' | head -c -1")] {
        save(&scratch, &program(format, script));
        finish(&mut local(&scratch)).succeeds();
        let expected = result(&scratch);
        scratch.write("parents", "");
        finish(&mut cluster.command(&scratch)).succeeds();
        assert!(result(&scratch) == expected);
        let (parents, executor) = (scratch.read("parents"), cluster.executors[0].child.id().to_string());
        assert!(parents.lines().count() > 2 && parents.lines().all(|parent| parent == executor));
    }
    save(&scratch, &program("jsonl", "echo broken >&2; exit 3"));
    finish(&mut cluster.command(&scratch)).fails(1, "broken");
}
