//! Database types whose values or declarations could change in transit.

use serde_json::json;

use super::run_query;
use crate::support::Scratch;
use crate::support::database::{Engine, Server};

#[test]
fn sqlite_decimal_without_digits_is_a_number() {
    let server = Server::start(Engine::Sqlite).unwrap();
    check_plain_numeric(&server);

    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (n DECIMAL)");
    let sink = json!({"database": {"url": database.url, "table": "t", "mode": "append"}});
    let pipeline = json!({"decimal_mark": ".", "source": {"file": {"path": "in.csv"}}, "sink": sink});

    scratch.write("in.csv", "n\n\"1,200\"\n800\n");
    scratch.run(&pipeline).succeeds();
    scratch.write("in.csv", "n\nmany\n");
    scratch.run(&pipeline).fails(1, "`n`");
    assert_eq!(database.sql("SELECT sum(n) FROM t"), ["2000"]);
}

pub fn check_plain_numeric(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (id INTEGER, price NUMERIC, at TIMESTAMP)");
    let source = json!({"database": {"url": database.url, "table": "t"}});

    for row in ["1, 100", "2, 19.99", "3, -0.000000000125"] {
        database.sql(&format!("DELETE FROM t; INSERT INTO t VALUES ({row}, '2026-03-09 10:00:00')"));
        scratch.run(&json!({"source": source, "sink": {"file": {"path": "lake/", "mode": "append"}}})).succeeds();
    }
    let steps = json!([{"sql": "SELECT price FROM input ORDER BY id"}]);
    let output =
        scratch.run(&json!({"source": {"file": {"path": "lake/"}}, "steps": steps, "sink": {"file": {"path": "-"}}}));
    assert_eq!(output.succeeds().stdout, "price\n100\n19.99\n-0.000000000125\n");

    let steps = json!([{"filter": "id > 0"}, {"sql": "SELECT price, at FROM input"}]);
    let sink = json!({"database": {"url": database.url, "table": "created", "mode": "append"}});
    scratch.run(&json!({"timezone": "Asia/Tokyo", "source": source, "steps": steps, "sink": sink})).succeeds();
    assert_eq!(database.sql("SELECT * FROM created"), ["-0.000000000125\t2026-03-09 10:00:00"]);

    if server.engine == Engine::Postgres {
        let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'created'::regclass AND attnum > 0";
        assert_eq!(database.sql(types), ["numeric", "timestamp without time zone"]);

        for digits in ["0.33333333333333333333333", "123456789012345678901234567890.5", &"9".repeat(50)] {
            let output = run_query(&scratch, &database.url, &format!("SELECT {digits}::numeric AS n"));
            assert_eq!(output.succeeds().stdout, format!("n\n{digits}\n"));
        }
    }
}

pub fn check_postgres_text_types(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);

    let query = "SELECT a, ARRAY[a] AS list FROM unnest('{10.0.0.1,10.0.0.0/8,NULL}'::inet[]) AS a";
    let expected = "a,list\n10.0.0.1,\"[\"\"10.0.0.1\"\"]\"\n10.0.0.0/8,\"[\"\"10.0.0.0/8\"\"]\"\n,[null]\n";
    assert_eq!(run_query(&scratch, &database.url, query).succeeds().stdout, expected);

    database
        .sql("CREATE DOMAIN price AS numeric(5,2); CREATE DOMAIN net_price AS price; CREATE DOMAIN prices AS price[]");
    let long_name = format!("{{{}}}", "n".repeat(64));
    for (column_type, exact, lossy) in [
        ("price[]", "{1.50}", "{1.555}"),
        ("net_price[]", "{1.50}", "[1.555]"),
        ("prices", "{1.50}", "{1.555}"),
        ("\"char\"", "a", "ab"),
        ("\"char\"[]", "{a}", "{ab}"),
        ("name[]", "{a}", long_name.as_str()),
    ] {
        database.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {column_type})"));
        scratch.write("in.tsv", format!("v\n{exact}\n{lossy}\n"));
        let pipeline = json!({
            "source": {"file": {"path": "in.tsv"}},
            "sink": {"database": {"url": database.url, "table": "t", "mode": "append"}},
            "bad_rows": {"max": 1, "path": "rejects.jsonl"},
        });
        scratch.run(&pipeline).succeeds();
        assert_eq!(database.sql("SELECT v FROM t"), [exact], "{column_type}");
    }
}
