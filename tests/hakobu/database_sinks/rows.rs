//! Rows that the database would merge, change, skip or reject.

use serde_json::json;

use super::Fixture;
use crate::cases::assert_parts;
use crate::support::database::{Engine, Server};

const ACCENT_INSENSITIVE_COLLATION: &str =
    "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)";

pub fn run_checks(server: &Server) {
    check_keys_equal_only_by_collation(server);
    check_constraint_violations_are_isolated(server);
    if server.engine != Engine::Sqlite {
        check_different_key_in_target_is_not_overwritten(server);
    }
    if !server.engine.speaks_mysql() {
        check_skipped_rows_are_not_counted_as_written(server);
    }
    if matches!(server.engine, Engine::Postgres | Engine::MySql) {
        check_lossy_literals_are_rejected(server);
    }
    if server.engine == Engine::Postgres {
        check_created_table_keeps_types(server);
    }
}

fn check_keys_equal_only_by_collation(server: &Server) {
    let fixture = Fixture::new(server);
    let long_keys = ["a".repeat(300), "A".repeat(300)];
    let cases = match server.engine {
        Engine::Sqlite => vec![["TEXT COLLATE NOCASE", "abc", "ABC"], ["TEXT COLLATE RTRIM", "a", "a "]],
        Engine::Postgres => {
            fixture.run_sql(&format!("CREATE EXTENSION citext; {ACCENT_INSENSITIVE_COLLATION}"));
            vec![["citext", "abc", "ABC"], ["char(3)", "a", "a "], ["text COLLATE loose", "はは", "パパ"]]
        }
        Engine::MariaDb | Engine::MySql => vec![
            ["VARCHAR(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY", "はは", "パパ"],
            ["VARCHAR(9) COLLATE utf8mb4_bin", "a", "a "],
            ["CHAR(3)", "a", "a "],
            ["TEXT", &long_keys[0], &long_keys[1]],
        ],
    };

    for [key_type, key, other_key] in cases {
        fixture.run_sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (k {key_type}, v INTEGER)"));
        let input = format!("k\tv\n{key}\t1\n{other_key}\t2\n{key}\t3\nz\t4\n");
        let output = fixture.load_input(&input, &fixture.build_merge_pipeline()).succeeds().said;

        assert!(output.contains("differs from that of in.tsv line 2"), "{key_type}: {output}");
        assert_eq!(fixture.list_rejected_lines(), [3], "{key_type}");
        assert_eq!(fixture.run_sql("SELECT v FROM t ORDER BY v"), ["3", "4"], "{key_type}");
        assert_parts(&[fixture.scratch.report()], &[json!({"inserted": 2, "superseded": 1, "unchanged": 0})]);
    }
}

fn check_different_key_in_target_is_not_overwritten(server: &Server) {
    let fixture = Fixture::new(server);
    let mut collation = "utf8mb4_unicode_ci";
    if server.engine == Engine::Postgres {
        fixture.run_sql(ACCENT_INSENSITIVE_COLLATION);
        collation = "loose";
    }
    fixture.run_sql(&format!("CREATE TABLE t (k VARCHAR(9) COLLATE {collation} PRIMARY KEY, v INTEGER)"));

    fixture.load_input("k\tv\nはは\t1\nabc\t2\n", &fixture.build_merge_pipeline()).succeeds();
    fixture.load_input("k\tv\nパパ\t3\nABC\t4\n", &fixture.build_merge_pipeline()).succeeds();
    assert_eq!(fixture.list_rejected_lines(), [2]);
    assert_eq!(fixture.run_sql("SELECT v FROM t ORDER BY v"), ["1", "4"]);
}

/// Each table has another way to find a matched row again: the key itself, another primary key, or a row id.
fn check_constraint_violations_are_isolated(server: &Server) {
    let fixture = Fixture::new(server);
    let build_input = |row_count: u64, get_value: fn(u64) -> i32| {
        let rows: String = (0..row_count).map(|key| format!("{key}\t{key}\t{}\n", get_value(key))).collect();
        format!("k\tid\tv\n{rows}")
    };

    for primary_key in [", PRIMARY KEY (k)", ", PRIMARY KEY (id)", ""] {
        fixture.run_sql(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (k INTEGER, id INTEGER, v INTEGER CHECK (v > 0){primary_key})"
        ));
        fixture.load_input(&build_input(20, |_| 1), &fixture.build_merge_pipeline()).succeeds();
        let input = build_input(40, |key| [-1, 1, 2, 2, 2][key as usize % 5]);
        fixture.load_input(&input, &fixture.build_merge_pipeline()).succeeds();

        assert_eq!(fixture.list_rejected_lines(), [2, 7, 12, 17, 22, 27, 32, 37]);
        assert_eq!(fixture.run_sql("SELECT v, count(*) FROM t GROUP BY v ORDER BY v"), ["1\t12", "2\t24"]);
        assert_parts(&[fixture.scratch.report()], &[json!({"inserted": 16, "updated": 12, "unchanged": 4})]);
    }
}

fn check_skipped_rows_are_not_counted_as_written(server: &Server) {
    let fixture = Fixture::new(server);
    fixture.run_sql("CREATE TABLE t (k INTEGER, v INTEGER)");
    fixture.run_sql(match server.engine {
        Engine::Sqlite => {
            "CREATE TRIGGER skip_insert BEFORE INSERT ON t WHEN NEW.v = 0 BEGIN SELECT RAISE(IGNORE); END; \
            CREATE TRIGGER skip_update BEFORE UPDATE ON t WHEN NEW.v = 0 BEGIN SELECT RAISE(IGNORE); END"
        }
        _ => {
            "CREATE FUNCTION skip_row() RETURNS trigger AS 'BEGIN RETURN NULL; END' LANGUAGE plpgsql; \
            CREATE TRIGGER skip_write BEFORE INSERT OR UPDATE ON t FOR EACH ROW WHEN (NEW.v = 0) EXECUTE FUNCTION skip_row()"
        }
    });

    fixture.load_input("k\tv\n1\t1\n2\t1\n3\t1\n4\t0\n", &fixture.build_pipeline("t", "append")).succeeds();
    assert_parts(&[fixture.scratch.report()], &[json!({"written": 3, "filtered": 1})]);

    let input = "k\tv\n1\t1\n2\t2\n3\t0\n4\t0\n5\t1\n";
    let output = fixture.load_input(input, &fixture.build_merge_pipeline()).succeeds().said;
    assert!(output.contains("kept 2 row(s) out"), "{output}");
    let expected = json!({"written": 3, "filtered": 2, "inserted": 1, "updated": 1, "unchanged": 1});
    assert_parts(&[fixture.scratch.report()], &[expected]);
}

fn check_lossy_literals_are_rejected(server: &Server) {
    const JSON_VALUES: [&str; 2] = [r#"[{"a":{"a":"\"a\":"}},{"a":1}]"#, r#"[{"a":1,"b":{},"\u0061":2}]"#];
    let mut cases =
        vec![[if server.engine == Engine::MySql { "JSON" } else { "jsonb" }, JSON_VALUES[0], JSON_VALUES[1]]];
    if server.engine == Engine::Postgres {
        cases.extend([
            ["date[]", "{2026-01-01 00:00,NULL,infinity}", "{2026-01-01,2026-01-02 10:30}"],
            ["date[]", r#"["2026-01-01"]"#, r#"["2026-01-01T10:30:00"]"#],
            ["date[]", "{Jan 8 2026}", "{Jan 8 2026 10:30}"],
            ["daterange", "[2026-01-01,)", "[2026-01-01,2026-01-02 10:30)"],
            ["timestamptz[]", "{2026-01-01 00:00:00.123456000Z}", "{2026-01-01 00:00:00.1234567Z}"],
            ["timestamp[]", "{2026-01-01T00:00:00+09:00}", "{2026-01-01T00:00:00Z}"],
            ["tsrange", "[2026-01-01 00:00:00.5,)", "[2026-01-01 00:00:00.0000005,)"],
            ["time[]", "[0:1]={10:00,10:00:00.5}", "{10:00:00+09}"],
            ["interval", "1.5 years 0.1234567 days 1.001 ms", "00:00:01.0000001"],
            ["interval[]", "{PT1.5S}", "{1.55 years}"],
        ]);
    }

    let fixture = Fixture::new(server);
    let mut pipeline = fixture.build_merge_pipeline();
    pipeline["timezone"] = json!("Asia/Tokyo");
    for [column_type, exact_value, lossy_value] in cases {
        fixture.run_sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (k INTEGER, v {column_type})"));
        fixture.load_input(&format!("k\tv\n1\t{exact_value}\n2\t{lossy_value}\n"), &pipeline).succeeds();
        assert_eq!(fixture.list_rejected_lines(), [3], "{column_type}");
        assert_eq!(fixture.run_sql("SELECT k FROM t"), ["1"], "{column_type}");
    }
}

fn check_created_table_keeps_types(server: &Server) {
    let fixture = Fixture::new(server);
    fixture.run_sql(
        "CREATE TABLE s (k int, local_time timestamp, instant timestamptz, amount numeric); \
        INSERT INTO s VALUES (1, '2026-03-09 01:00', '2026-03-09 01:00Z', 100)",
    );
    let mut pipeline = fixture.build_merge_pipeline();
    pipeline["timezone"] = json!("Asia/Tokyo");
    pipeline["source"] = json!({"database": {"url": fixture.database.url, "table": "s"}});
    pipeline["steps"] = json!([{"filter": "k > 0"}]);

    // The second run has more decimals than any value that the table was created from.
    fixture.scratch.run(&pipeline).succeeds();
    fixture.run_sql("INSERT INTO s VALUES (2, NULL, NULL, 19.123456789012345678901)");
    fixture.scratch.run(&pipeline).succeeds();

    let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 1 ORDER BY attnum";
    assert_eq!(fixture.run_sql(types), ["timestamp without time zone", "timestamp with time zone", "numeric"]);
    assert_eq!(fixture.run_sql("SELECT * FROM t ORDER BY k"), fixture.run_sql("SELECT * FROM s ORDER BY k"));
}
