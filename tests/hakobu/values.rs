//! A value's text and digits must not depend on other rows.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::cases::{Plain, play_file};
use crate::support::{Dice, Outcome, Scratch, skip};

/// Checks `out.csv` against the quotients, products and averages of `in.csv`, as Python's `decimal` computes them.
const DECIMAL_REFERENCE: &str = r#"
import csv, decimal, sys
from decimal import Decimal
decimal.setcontext(decimal.Context(prec=120, rounding=decimal.ROUND_HALF_UP))
def round_to(value, scale): return value.quantize(Decimal(10) ** -scale)
inputs, outputs = (list(csv.DictReader(open(name))) for name in ("in.csv", "out.csv"))
assert len(inputs) == len(outputs) > 0
for row, output in zip(inputs, outputs):
    a, b, c = (Decimal(row[name]) for name in "abc")
    group = [Decimal(other["a"]) for other in inputs if other["k"] == row["k"]]
    expected = {
        "wide": round_to(a / b, 16),
        "narrow": round_to(c / b, 16),
        "product": round_to(round_to(c / b, 16) * round_to(c / 7, 16), 18),
        "mean": round_to(sum(group) / len(group), 16),
    }
    assert {name: Decimal(output[name]) for name in expected} == expected, (row, output, expected)
"#;

#[test]
fn cases() {
    play_file("values", &[&[], &["--threads", "3", "--chunk-bytes", "16"]], &Plain);
}

fn run_steps(scratch: &Scratch, steps: &Value) -> Outcome {
    scratch.run(&json!({"source": {"file": {"path": "in.csv"}}, "steps": steps, "sink": {"file": {"path": "out.csv"}}}))
}

/// Returns a nonzero number with at most `max_integer_digits` digits before the point and `scale` after it.
fn generate_decimal(random: &mut Dice, max_integer_digits: u64, scale: u64) -> String {
    let mut text = if random.below(2) == 0 { "-0" } else { "0" }.to_owned();
    for _ in 0..random.below(max_integer_digits + 1) {
        write!(text, "{}", random.below(10)).unwrap();
    }

    text.push('.');
    for _ in 1..scale {
        write!(text, "{}", random.below(10)).unwrap();
    }
    format!("{text}{}", 1 + random.below(9))
}

#[test]
fn decimal_arithmetic_matches_python() {
    let scratch = Scratch::new();
    let mut random = Dice(21);
    let mut input = "id,k,a,b,c\n".to_owned();
    for id in 0..500 {
        let large = generate_decimal(&mut random, 32, 6);
        let divisor = generate_decimal(&mut random, 9, 3);
        let small = generate_decimal(&mut random, 8, 2);
        writeln!(input, "{id},{},{large},{divisor},{small}", random.below(60)).unwrap();
    }
    scratch.write("in.csv", input);

    let steps = json!([
        {"cast": {"column": "id", "type": "long"}},
        {"cast": {"column": "a", "type": "decimal(38,6)"}},
        {"cast": {"column": "b", "type": "decimal(12,3)"}},
        {"cast": {"column": "c", "type": "decimal(10,2)"}},
        {"sql": "SELECT a / b AS wide, c / b AS narrow, (c / b) * (c / 7) AS product, \
            avg(a) OVER (PARTITION BY k) AS mean FROM input ORDER BY id"},
    ]);
    run_steps(&scratch, &steps).succeeds();

    let Ok(output) = scratch.program("python3").args(["-c", DECIMAL_REFERENCE]).output() else {
        return skip("python3 is not installed");
    };
    Outcome::of(output).succeeds();
}

/// Returns `template` nested `depth` times at its `{}`, around `innermost`.
fn nest_expression(template: &str, innermost: &str, depth: usize) -> String {
    (0..depth).fold(innermost.to_owned(), |inner, _| template.replace("{}", &inner))
}

#[test]
fn deeply_nested_coalesce_is_evaluated() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a,n\n5,0\n,2\n");

    for (template, depth) in [("coalesce({}, 10 / n)", 20), ("ifnull(nullif({}, 9), 10 / n)", 20), ("nvl(a, {})", 40)] {
        let expression = nest_expression(template, "coalesce(a, 10 / n)", depth);
        let query = format!("SELECT {expression} AS r FROM input");
        for step in [json!({"derive": {"r": expression}}), json!({"sql": query})] {
            let steps = json!([{"cast": {"columns": "*", "type": "long"}}, step, {"columns": ["r"]}]);
            run_steps(&scratch, &steps).succeeds();
            assert_eq!(scratch.read("out.csv"), "r\n5\n5\n", "{template}");
        }
    }
}

#[test]
fn sql_that_would_grow_exponentially_is_rejected() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a\n5\n");

    let templates = [
        "({} BETWEEN false AND true)",
        "(({}, a) < (true, 'x'))",
        "({} = ALL([true]))",
        "CASE WHEN a = 'x' THEN NOT {} END",
        "nvl2({}, true, false)",
    ];
    for template in templates {
        let expression = nest_expression(template, "true", 15);
        run_steps(&scratch, &json!([{"derive": {"r": expression}}])).fails(2, "doubles the time");
    }

    let mut query = "WITH t0 AS (SELECT * FROM input)".to_owned();
    for index in 0..30 {
        write!(query, ", t{} AS (SELECT * FROM t{index} UNION ALL SELECT * FROM t{index})", index + 1).unwrap();
    }
    run_steps(&scratch, &json!([{"sql": format!("{query} SELECT * FROM t30")}])).fails(2, "`t13` expands to");
}

/// Returns the first column of `query` on `db.sqlite`, whose values must be text.
fn query_texts(scratch: &Scratch, query: &str) -> Vec<String> {
    let database = rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap();
    let mut statement = database.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn existing_text_columns_get_the_text_of_the_input() {
    let scratch = Scratch::new();
    let database = rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap();
    database.execute_batch("CREATE TABLE t (k TEXT PRIMARY KEY, n TEXT, flag TEXT, day TEXT)").unwrap();
    scratch.write("in.csv", "k,n,flag,day\n1.1,3,TRUE,2026/3/9\n1.10,4.25,false,2026/3/10\n");
    scratch.write("in.jsonl", "{\"k\":2.1,\"n\":3}\n{\"k\":2.10,\"n\":4.25}\n");

    for input in ["in.csv", "in.jsonl"] {
        scratch.hakobu(&["copy", input, "sqlite:db.sqlite", "--into", "t", "--key", "k"]).succeeds();
    }

    let rows = query_texts(&scratch, "SELECT concat_ws(' ', k, n, flag, day) FROM t ORDER BY k");
    assert_eq!(rows, ["1.1 3 TRUE 2026/3/9", "1.10 4.25 false 2026/3/10", "2.1 3", "2.10 4.25"]);
}

#[test]
fn copy_creates_a_typed_table_with_a_text_key_for_section_numbers() {
    let scratch = Scratch::new();

    for input in ["k,n,day\n1.1,1,2026/3/9\n", "k,n,day\n1.10,2,2026/3/10\n"] {
        scratch.write("in.csv", input);
        scratch.hakobu(&["copy", "in.csv", "sqlite:db.sqlite", "--into", "t", "--key", "k"]).succeeds();
    }

    assert_eq!(query_texts(&scratch, "SELECT type FROM pragma_table_info('t')"), ["TEXT", "INTEGER", "DATE"]);
    assert_eq!(
        query_texts(&scratch, "SELECT k || ' ' || day FROM t ORDER BY n"),
        ["1.1 2026-03-09", "1.10 2026-03-10"]
    );
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_computes_the_same_decimals() {
    let cluster = crate::support::cluster::Cluster::start();
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"k\":1,\"d\":1}\n{\"k\":1,\"d\":0.50}\n{\"k\":1,\"d\":0.5}\n{\"k\":2,\"d\":10}\n");
    let pipeline = json!({
        "source": {"file": {"path": "in.jsonl"}},
        "steps": [{"sql": "SELECT k, avg(d) AS mean, sum(d) AS total FROM input GROUP BY k ORDER BY k"}],
        "sink": {"file": {"path": "out.csv"}},
    });
    scratch.write("job.yaml", pipeline.to_string());

    let outcome = Outcome::of(cluster.command(&scratch).output().unwrap()).succeeds();

    assert!(!outcome.said.contains("this machine"), "{}", outcome.said);
    assert_eq!(scratch.read("out.csv"), "k,mean,total\n1,0.6666666666666667,2\n2,10,10\n");
}
