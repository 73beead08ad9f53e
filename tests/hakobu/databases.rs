//! One suite for SQLite, PostgreSQL, MariaDB and MySQL.
//!
//! A case in `tables.yaml` may run `sql` first and check `query: {SQL: rows}`. Its `sqlite:db.sqlite` stands for each database in turn.

use std::time::Instant;

use serde_json::{Value, json};

use crate::cases::{Run, Setting, Stage, entries, list, play_file, text};
use crate::support::database::{Database, Engine, Server};
use crate::support::{Dice, Outcome, Scratch, repository, skip};

#[test]
fn sqlite() {
    suite(Engine::Sqlite);
}

#[test]
fn a_sqlite_date_keeps_its_time_of_day_from_being_dropped() {
    let scratch = Scratch::new();
    let rows = "CREATE TABLE t (day DATE); INSERT INTO t VALUES ('2026-01-01 00:00:00'), ('2026-01-01 05:30:00')";
    rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap().execute_batch(rows).unwrap();
    scratch
        .hakobu(&["copy", "sqlite:db.sqlite", "out.csv", "--table", "t"])
        .fails(1, "row 2, column `day`: a date with a time");
}

#[test]
fn a_sqlite_merge_takes_the_row_that_spells_its_time_alike() {
    let scratch = Scratch::new();
    let database = rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap();
    let rows = "CREATE TABLE t (k TIMESTAMP PRIMARY KEY, v INTEGER); ANALYZE; \
        INSERT INTO t VALUES ('2026-01-01 00:00:00', 2), ('2026-01-01T00:00:00Z', 1)";
    database.execute_batch(rows).unwrap();
    scratch.write("in.csv", "k,v\n2026-01-01 00:00:00,9\n");
    scratch.hakobu(&["copy", "in.csv", "sqlite:db.sqlite", "--into", "t", "--key", "k"]).succeeds();
    let values = database.query_row("SELECT group_concat(v ORDER BY k) FROM t", [], |row| row.get::<_, String>(0));
    assert_eq!(values.unwrap(), "9,1");
}

#[test]
fn a_sqlite_merge_matches_times_as_it_reads_them() {
    let scratch = Scratch::new();
    let database = rusqlite::Connection::open(scratch.path("db.sqlite")).unwrap();
    let rows = "CREATE TABLE t (day DATE, at TIMESTAMP, v INTEGER, PRIMARY KEY (day, at)); \
        INSERT INTO t VALUES ('2026-01-01T00:00:00+09:00', '2026-01-01 00:00:00.123456789', 1)";
    database.execute_batch(rows).unwrap();
    scratch.write("in.csv", "day,at,v\n2026-01-01,2026-01-01 00:00:00.123456789,9\n");
    let sink = json!({"database": {"url": "sqlite:db.sqlite", "table": "t", "mode": "merge"}});
    scratch.run(&json!({"source": {"file": {"path": "in.csv"}}, "sink": sink})).succeeds();
    assert_eq!(database.query_row("SELECT sum(v) FROM t", [], |row| row.get(0)), Ok(9));
}

#[test]
fn postgres() {
    suite(Engine::Postgres);
}

#[test]
fn mariadb() {
    suite(Engine::MariaDb);
}

#[test]
fn mysql() {
    suite(Engine::MySql);
}

fn suite(engine: Engine) {
    let Some(server) = Server::start(engine) else { return };
    every_type_survives_parquet(&server);
    play_file("tables", &[&["--threads", "3", "--chunk-bytes", "16"]], &server);
    killed_runs_leave_each_row_once(&server);
    if engine == Engine::Postgres {
        check_keys_compare_by_value(&server);
        views_rules_and_deferred_constraints_are_obeyed(&server);
    }
    if !engine.speaks_mysql() {
        rows_that_a_trigger_skips_are_told(&server);
    }
    if engine.speaks_mysql() {
        invisible_columns_and_computed_bits_are_read(&server);
    }
    if engine == Engine::MySql {
        primary_keys_may_be_required_or_added(&server);
    }
    if engine != Engine::Sqlite {
        what_the_server_would_change_is_a_bad_row(&server);
        certificates_are_verified(&server);
    }
}

fn check_keys_compare_by_value(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (k timetz, v INTEGER)");
    scratch.write("in.csv", "k,v\n09:00,1\n09:00:00+09,2\n");
    let sink = json!({"database": {"url": database.url, "table": "t", "mode": "merge", "key": "k"}});
    scratch.run(&json!({"timezone": "+09:00", "source": {"file": {"path": "in.csv"}}, "sink": sink})).succeeds();
    assert_eq!(database.sql("SELECT v FROM t"), ["2"]);
}

fn what_the_server_would_change_is_a_bad_row(server: &Server) {
    let mut columns = ["26-01-01 11:00:00", "20260101T110000", "11:00:00+09", "11:00:00 JST"]
        .map(|bad| ("TIME", ["10:00", "10:00:00", bad]))
        .to_vec();
    columns.extend(match server.engine {
        Engine::Postgres => vec![
            ("money", ["1.5", "$1.500", "1.505"]),
            ("interval(0)", ["1 min", "60 sec", "1.5 sec"]),
            ("interval day", ["1 day", "P1D", "2 days 3 hours"]),
            ("interval minute to second", ["0:01:30", "1:30.0", "1:30"]),
            ("numeric(5,2)[]", ["{1.5}", "[1.50]", "{1.555}"]),
            ("real[]", ["{0.1,1073741824}", "[0.10,1073741824]", "[0.123456789012]"]),
            ("timestamp(0)[]", ["{2026-01-01}", "{2026-01-01 00:00}", "{2026-01-01 00:00:01.5}"]),
            ("timestamp", AROUND_THE_CHANGE),
            ("inet", ["10.0.0.1", "10.0.0.1/32", "ten"]),
            ("numeric(5,-2)", ["1200", "1.2e3", "1250"]),
        ],
        _ => vec![
            ("DATETIME", AROUND_THE_CHANGE),
            ("SET('a','b')", ["a,b", "b,a", "3"]),
            ("VARCHAR(5) CHARSET sjis", ["あ", "あ", "😀"]),
        ],
    });
    for (kind, [first, same, bad]) in columns {
        let scratch = Scratch::new();
        let database = server.database(&scratch);
        database.sql(&format!("CREATE TABLE t (k {kind}, v INTEGER)"));
        scratch.write("in.tsv", format!("k\tv\n{first}\t1\n{same}\t2\n{bad}\t3\n"));
        let pipeline = json!({
            "timezone": "America/New_York",
            "source": {"file": {"path": "in.tsv"}},
            "sink": {"database": {"url": database.url, "table": "t", "mode": "merge", "key": "k"}},
            "bad_rows": {"max": 1, "path": "rejects.jsonl"},
        });
        scratch.run(&pipeline).succeeds();
        assert_eq!(database.sql("SELECT v FROM t"), ["2"], "{kind}");
        assert!(scratch.read("rejects.jsonl").contains("\"line\":4"), "{kind}");
    }
}

/// New York's clocks show 1:30 for each.
const AROUND_THE_CHANGE: [&str; 3] = ["2026-11-01 01:30", "2026-11-01T05:30:00Z", "2026-11-01T06:30:00Z"];

fn rows_that_a_trigger_skips_are_told(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (id INTEGER)");
    database.sql(match server.engine {
        Engine::Sqlite => "CREATE TRIGGER odd BEFORE INSERT ON t WHEN NEW.id = 2 BEGIN SELECT RAISE(IGNORE); END",
        _ => {
            "CREATE FUNCTION skip() RETURNS trigger AS 'BEGIN RETURN NULL; END' LANGUAGE plpgsql; \
            CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION skip()"
        }
    });
    for (rows, is_told) in [("id\n1\n", false), ("id\n2\n3\n", true)] {
        scratch.write("in.csv", rows);
        let said = scratch.hakobu(&["copy", "in.csv", &database.url, "--into", "t", "--quiet"]).succeeds().said;
        assert_eq!(said.contains("kept 1 row(s) out"), is_told, "{said}");
    }
}

fn invisible_columns_and_computed_bits_are_read(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (b BIT(8), unseen INT INVISIBLE); INSERT INTO t (b, unseen) VALUES (5, 7)");
    assert_eq!(scratch.hakobu(&["copy", &database.url, "-", "--table", "t"]).succeeds().stdout, "b,unseen\n5,7\n");
    let read = |query: &str| {
        scratch.run(
            &json!({"source": {"database": {"url": database.url, "query": query}}, "sink": {"file": {"path": "-"}}}),
        )
    };
    database.sql("INSERT INTO t (b) VALUES (200), (49); CREATE VIEW v AS SELECT coalesce(b, b) AS n, if(b > 0, b, NULL) AS m FROM t");
    read("SELECT b FROM t ORDER BY b LOCK IN SHARE MODE").fails(2, "+ 0");
    for (query, rows) in [
        ("SELECT * FROM v ORDER BY n + 0 DESC -- last", "200,200\n49,49\n5,5\n"),
        ("SELECT ifnull(b, b) AS n, b AS m FROM t ORDER BY b DESC LIMIT 2", "200,200\n49,49\n"),
        (
            "WITH w AS (SELECT b AS n, b AS m FROM t WHERE b = 49) SELECT * FROM w UNION ALL SELECT * FROM w",
            "49,49\n49,49\n",
        ),
    ] {
        assert_eq!(read(query).succeeds().stdout, format!("n,m\n{rows}"), "{query}");
    }
    assert_eq!(
        scratch.hakobu(&["copy", &database.url, "-", "--table", "v"]).succeeds().stdout,
        "n,m\n5,5\n200,200\n49,49\n"
    );
}

fn primary_keys_may_be_required_or_added(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("SET sql_generate_invisible_primary_key = ON; CREATE TABLE added (v INT); SET GLOBAL sql_require_primary_key = ON");
    assert_eq!(scratch.hakobu(&["copy", &database.url, "-", "--table", "added"]).succeeds().stdout, "v\n");
    let merge = || scratch.hakobu(&["copy", "in.jsonl", &database.url, "--into", "t", "--key", "id"]);
    scratch.write("in.jsonl", "{\"id\":1,\"j\":[]}\n{\"id\":1,\"j\":[true,0.1234567890123456,\"1e999\"]}\n");
    merge().succeeds();
    scratch.write("in.jsonl", "{\"id\":1,\"j\":[12345678901234567890123]}\n");
    merge().fails(1, "would round");
    assert_eq!(database.sql("SET GLOBAL sql_require_primary_key = OFF; SELECT json_length(j) FROM t"), ["3"]);
}

fn views_rules_and_deferred_constraints_are_obeyed(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE VIEW seen AS SELECT * FROM t; CREATE TABLE inbox (id int); \
        CREATE RULE onward AS ON INSERT TO inbox DO INSTEAD INSERT INTO t VALUES (NEW.id + 1); \
        CREATE TABLE later (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED)",
    );
    scratch.write("in.csv", "id\n1\n");
    let append = |table: &str, more: &[&str]| {
        scratch.hakobu(&[&["copy", "in.csv", &database.url, "--into", table], more].concat())
    };
    append("later", &["--dry-run"]).fails(1, "foreign key");
    append("seen", &[]).succeeds();
    append("inbox", &[]).succeeds();
    assert_eq!(database.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}

impl Setting for Server {
    fn begin(&self, _: &Run, scratch: &mut Scratch) -> Box<dyn Stage + '_> {
        Box::new(self.database(scratch))
    }
}

impl Stage for Database<'_> {
    fn prepare(&self, setup: &Run, _: &Scratch) {
        // MySQL's TIMESTAMP has a zone and defaults of its own.
        let timestamp = if self.server.engine.speaks_mysql() { " DATETIME(6)" } else { " TIMESTAMP" };
        setup.get("sql").inspect(|sql| drop(self.sql(&text(sql).replace(" TIMESTAMP", timestamp))));
    }

    fn adjust(&self, pipeline: &mut Value) {
        *pipeline = serde_json::from_str(&pipeline.to_string().replace("sqlite:db.sqlite", &self.url)).unwrap();
    }

    fn check(&self, run: &Run, _: &Scratch, _: &Outcome) {
        let cell = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string().replace("null", "NULL"), str::to_owned);
        for (query, rows) in entries(run.get("query")) {
            let expected: Vec<String> = list(Some(rows))
                .iter()
                .map(|row| list(Some(row)).iter().map(cell).collect::<Vec<_>>().join("\t"))
                .collect();
            assert_eq!(self.sql(query), expected, "{query}");
        }
    }
}

/// Each type with its least and its most awkward value.
fn types(engine: Engine) -> Vec<[&'static str; 3]> {
    let mut types = vec![
        ["SMALLINT", "-32768", "32767"],
        ["BIGINT", "-9223372036854775808", "9223372036854775807"],
        ["DECIMAL(12,2)", "-9999999999.99", "0.01"],
        ["DOUBLE PRECISION", "-1.7976931348623157e308", "5e-324"],
        ["BOOLEAN", "FALSE", "TRUE"],
        ["VARCHAR(9)", "''", "' 𠮷''\"; '"],
        ["DATE", "'0001-01-01'", "'9999-12-31'"],
    ];
    types.extend(match engine {
        Engine::Sqlite => vec![
            ["TIMESTAMP", "'1000-01-01 00:00:00'", "'9999-12-31 18:59:59.999999'"],
            ["DECIMAL_TEXT(38,1)", "'-9999999999999999999999999999999999999.9'", "'0.1'"],
            ["BLOB", "x''", "x'00ff'"],
            ["JSON", "'[]'", "'{\"a\":1.50}'"],
            ["", "1", "-2"],
        ],
        Engine::Postgres => vec![
            ["timestamp", "'0001-01-01'", "'9999-12-31 23:59:59.999999'"],
            ["timestamptz(3)", "'1969-12-31 23:59:59.999+00'", "'2026-03-09 14:05+09'"],
            ["numeric(38,10)", "-9999999999999999999999999999.9999999999", "0.0000000001"],
            ["numeric", "'NaN'", "123456789012345678901234567890123456789012345.6780"],
            ["numeric", "10000.25", "-0.05"],
            ["real", "'-Infinity'", "0.1"],
            ["double precision", "'NaN'", "'-0'"],
            ["char(3)", "'a'", "''"],
            ["bytea", "''", "'\\x00ff'"],
            ["uuid", "'00000000-0000-0000-0000-000000000000'", "'ffffffff-ffff-4fff-bfff-fffffffffff1'"],
            ["json", "'\"text\"'", "'{\"b\":1.50,\"a\":null}'"],
            ["jsonb", "'null'", "'[1e2, {}]'"],
            ["int[]", "'{}'", "'{1,NULL}'"],
            ["text[]", "'{\"NULL\",\"\"}'", "ARRAY['a\"b\\c', '{,}']"],
            ["numeric(5,2)[]", "'{-1.5}'", "'{0}'"],
            ["timestamp[]", "'{2026-03-09}'", "'{NULL}'"],
            ["time", "'00:00'", "'24:00'"],
            ["interval", "'-1 mon 2 days 00:00:00.000001'", "'178000000 years'"],
            ["inet", "'::1'", "'192.0.2.0/24'"],
            ["bit(3)", "'000'", "'101'"],
        ],
        Engine::MariaDb | Engine::MySql => vec![
            ["DATETIME(6)", "'1000-01-01'", "'9999-12-31 23:59:59.999999'"],
            ["TIMESTAMP NULL", "'1970-01-02'", "'2038-01-18'"],
            ["BIGINT UNSIGNED", "0", "18446744073709551615"],
            ["DECIMAL(38,10)", "-9999999999999999999999999999.9999999999", "0.0000000001"],
            ["DECIMAL(65,30)", "-99999999999999999999999999999999999.999999999999999999999999999999", "0"],
            ["FLOAT", "-3.402823e38", "0.1"],
            ["TIME(6)", "'-838:59:59'", "'00:00:00.000001'"],
            ["YEAR", "1901", "2155"],
            ["BIT(9)", "0", "511"],
            ["ENUM('2','1')", "'1'", "'2'"],
            ["SET('a\\nz','b')", "''", "'a\\nz,b'"],
            ["GEOMETRY", "POINT(1, 2)", "ST_GeomFromText('LINESTRING(0 0, 1.5 -1)')"],
            ["VARBINARY(4)", "''", "x'00ff'"],
            ["JSON", "'\"text\"'", "'{\"b\":1.50,\"a\":null}'"],
        ],
    });
    if engine == Engine::MySql {
        types.push(["VECTOR(3)", "string_to_vector('[1,2,3.5]')", "string_to_vector('[0]')"]);
    }
    types
}

fn every_type_survives_parquet(server: &Server) {
    let scratch = Scratch::new();
    let (database, types) = (server.database(&scratch), types(server.engine));
    let columns: String = types.iter().enumerate().map(|(index, [name, ..])| format!(", c{index} {name}")).collect();
    let values = |which: usize| types.iter().map(|row| format!(", {}", row[which])).collect::<String>();
    database
        .sql(&format!("CREATE TABLE a (id INT PRIMARY KEY{columns}); CREATE TABLE b (id INT PRIMARY KEY{columns})"));
    database.sql(&format!("INSERT INTO a VALUES (1{}), (2{}); INSERT INTO a (id) VALUES (3)", values(1), values(2)));
    let (table, file) = (
        |name: &str| json!({"database": {"url": database.url, "table": name}}),
        |name: &str| json!({"file": {"path": name}}),
    );
    let run = |source: Value, sink: Value| {
        scratch.run(&json!({"timezone": "America/New_York", "source": source, "sink": sink})).succeeds()
    };
    let into =
        |name: &str, mode: &str| json!({"database": {"url": database.url, "table": name, "mode": mode, "key": "id"}});
    run(table("a"), file("a.parquet"));
    for mode in ["append", "truncate", "merge"] {
        run(file("a.parquet"), into("b", mode));
        assert_eq!(database.sql("SELECT * FROM b ORDER BY id"), database.sql("SELECT * FROM a ORDER BY id"), "{mode}");
    }
    assert_eq!(scratch.report()["unchanged"], 3);

    // A table that hakobu makes holds them too.
    if server.engine != Engine::Sqlite {
        scratch.run(&json!({"source": table("a"), "sink": file("a.parquet")})).succeeds();
    }
    let zone = if server.engine == Engine::Sqlite { "America/New_York" } else { "UTC" };
    for (source, sink) in [
        (file("a.parquet"), into("made", "append")),
        (table("made"), file("made.csv")),
        (file("a.parquet"), file("a.csv")),
    ] {
        scratch.run(&json!({"timezone": zone, "source": source, "sink": sink})).succeeds();
    }
    assert_eq!(scratch.read("made.csv"), scratch.read("a.csv"));
}

fn killed_runs_leave_each_row_once(server: &Server) {
    let (scratch, mut dice) = (Scratch::new(), Dice(3));
    let database = server.database(&scratch);
    let time = if server.engine.speaks_mysql() { "DATETIME" } else { "TIMESTAMP" };
    database.sql(&format!("CREATE TABLE s (id INT, modified {time}); CREATE TABLE t (id INT, modified {time})"));
    let source = json!({"database": {"url": database.url, "table": "s"}});
    let sinks = [
        json!({"database": {"url": database.url, "table": "t", "mode": "append"}}),
        json!({"file": {"path": "lake/", "mode": "append"}}),
    ];
    let transfers: Value = sinks
        .iter()
        .zip(["table", "folder"])
        .map(
            |(sink, name)| json!({"name": name, "source": source, "sink": sink, "incremental": {"column": "modified"}}),
        )
        .collect();
    let started = Instant::now();
    scratch.run(&json!({"transfers": transfers})).succeeds();
    let (mut usual, mut killed) = (started.elapsed(), 0);
    for round in 0..12 {
        // Some rows are late, by up to nine minutes.
        let rows: Vec<String> = (0..500)
            .map(|row| format!("({}, '2026-01-01 10:{:02}:00')", round * 500 + row, 10 + round * 4 - dice.below(10)))
            .collect();
        database.sql(&format!("INSERT INTO s VALUES {}", rows.join(", ")));
        let mut child = scratch.command(&["run", "job.yaml"]).spawn().unwrap();
        std::thread::sleep(usual * dice.below(100) as u32 / 100);
        child.kill().unwrap();
        killed += usize::from(!child.wait().unwrap().success());
        if round % 3 == 2 {
            let started = Instant::now();
            scratch.hakobu(&["run", "job.yaml"]).succeeds();
            usual = started.elapsed();
        }
    }
    assert!(killed > 0);
    assert_eq!(database.sql("SELECT count(*), count(DISTINCT id) FROM t"), ["6000\t6000"]);
    let count = json!([{"sql": "SELECT count(*) AS n, count(DISTINCT id) AS ids FROM input"}]);
    scratch
        .run(&json!({"source": {"file": {"path": "lake/"}}, "steps": count, "sink": {"file": {"path": "out.csv"}}}))
        .succeeds();
    assert_eq!(scratch.read("out.csv"), "n,ids\n6000,6000\n");
}

fn certificates_are_verified(server: &Server) {
    let scratch = Scratch::new();
    let url = server.database(&scratch).url;
    let (mode, root) = if server.engine == Engine::Postgres {
        ("sslmode=require", "sslrootcert")
    } else {
        ("ssl-mode=REQUIRED", "ssl-ca")
    };
    let read = |url: String| {
        scratch.run(&json!({"source": {"database": {"url": url, "query": "SELECT 1 AS n"}}, "sink": {"file": {"path": "out.csv"}}}))
    };
    read(format!("{url}?{mode}")).fails(1, root);
    read(format!("{url}?{mode}&{root}={}", server.certificate())).succeeds();
    assert!(!read(url.replace("@localhost", "x:hush-hush@localhost")).fails(1, "cannot connect").said.contains("hush"));
}

#[test]
fn the_exec_examples_agree() {
    let scratch = Scratch::new();
    for (name, needs) in
        [("python-jsonl", "python3 -V"), ("python-arrow", "python3 -c 'import pyarrow'"), ("java", "javac -version")]
    {
        if scratch.shell(needs).status != 0 {
            skip(&format!("`{needs}` fails, so the example {name} is not run"));
            continue;
        }
        let pipeline = repository().join(format!("data/exec/{name}.yaml"));
        let outcome = scratch.hakobu(&["run", pipeline.to_str().unwrap(), "--state-dir", "state"]).succeeds();
        assert_eq!(
            outcome.stdout, "email,domain\nsample.one@example.com,example.com\nsample.two@example.jp,example.jp\n",
            "{name}"
        );
    }
}
