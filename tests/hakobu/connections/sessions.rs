//! The settings under which SQL runs: time zone, `sql_mode`, TLS, and a connection pooler.

use serde_json::{Value, json};

use super::{build_query_pipeline, run_query};
use crate::support::Scratch;
use crate::support::database::{Database, Engine, Server};

const NEW_YORK: &str = "America/New_York";

pub fn check_time_zones(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    let (set_utc, instant_type, local_type) = match server.engine {
        Engine::Postgres => ("SET TIME ZONE 'UTC'", "timestamptz", "timestamp"),
        _ => ("SET time_zone = '+00:00'", "TIMESTAMP NULL", "DATETIME"),
    };
    // Each pair is around midnight in Tokyo, around midnight in New York in winter and summer, or in its repeated hour.
    database.sql(&format!(
        "{set_utc}; CREATE TABLE t (id INT, at {instant_type}); INSERT INTO t VALUES \
        (1, '2026-01-08 14:59:59'), (2, '2026-01-08 15:00:00'), (3, '2026-01-09 04:59:59'), (4, '2026-01-09 05:00:00'), \
        (5, '2026-07-09 03:59:59'), (6, '2026-07-09 04:00:00'), (7, '2026-11-01 05:30:00'), (8, '2026-11-01 06:30:00'); \
        CREATE TABLE copies (id INT, at {instant_type}, loaded {local_type} DEFAULT CURRENT_TIMESTAMP)"
    ));
    let query_in_zone = |zone: &str, query: &str| {
        let mut pipeline = build_query_pipeline(&database.url, query);
        pipeline["timezone"] = json!(zone);
        scratch.run(&pipeline)
    };
    let check_queries = || {
        for zone in ["Asia/Tokyo", "+09:00"] {
            let output = query_in_zone(zone, "SELECT id, at FROM t WHERE at >= '2026-01-09' ORDER BY at LIMIT 1");
            assert_eq!(output.succeeds().stdout, "id,at\n2,2026-01-09T00:00:00+09:00\n");
        }
        let output =
            query_in_zone(NEW_YORK, "SELECT id FROM t WHERE t.at >= '2026-01-09' AND at < '2026-07-09' ORDER BY id");
        assert_eq!(output.succeeds().stdout, "id\n4\n5\n");
        let output = query_in_zone(NEW_YORK, "SELECT at FROM t WHERE id > 6 AND at IS NOT NULL ORDER BY id DESC");
        assert_eq!(output.succeeds().stdout, "at\n2026-11-01T01:30:00-05:00\n2026-11-01T01:30:00-04:00\n");
    };

    check_queries();
    let date_query = "SELECT id FROM t WHERE CAST(at AS DATE) IN ('2026-01-09', '2026-07-09') ORDER BY id";
    if server.engine.speaks_mysql() {
        query_in_zone(NEW_YORK, date_query).fails(1, "mysql_tzinfo_to_sql");
        server.load_time_zone(NEW_YORK);
        check_queries();
        query_in_zone(NEW_YORK, "SELECT at FROM t WHERE CAST(at AS DATE) = '2026-11-01'").fails(1, "UNIX_TIMESTAMP");
    }
    let source = json!({"database": {"url": database.url, "table": "t", "where": "CAST(at AS DATE) = '2026-11-01'"}});
    let output = scratch.run(&json!({"timezone": NEW_YORK, "source": source, "sink": {"file": {"path": "-"}}}));
    assert_eq!(output.succeeds().stdout, "id,at\n7,2026-11-01T01:30:00-04:00\n8,2026-11-01T01:30:00-05:00\n");
    let output = query_in_zone(NEW_YORK, "SELECT at FROM t WHERE CAST(at AS DATE) = '2026-07-09'");
    assert_eq!(output.succeeds().stdout, "at\n2026-07-09T00:00:00-04:00\n");
    assert_eq!(query_in_zone(NEW_YORK, date_query).succeeds().stdout, "id\n4\n6\n");

    for (zone, offset_hours) in [("Asia/Tokyo", 9), ("America/Phoenix", -7)] {
        let sink = json!({"database": {"url": database.url, "table": "copies", "mode": "truncate"}});
        let source = json!({"database": {"url": database.url, "table": "t"}});
        scratch.run(&json!({"timezone": zone, "source": source, "sink": sink})).succeeds();

        let matching_rows = format!(
            "{set_utc}; SELECT count(*) FROM t JOIN copies USING (id, at) WHERE loaded - INTERVAL '{offset_hours}' HOUR \
            BETWEEN LOCALTIMESTAMP - INTERVAL '20' MINUTE AND LOCALTIMESTAMP + INTERVAL '1' MINUTE"
        );
        assert_eq!(database.sql(&matching_rows), ["8"], "{zone}");
    }

    check_incremental_condition(&database, set_utc, &scratch);
}

/// The lower bound of an incremental run is an instant, whatever the session's zone is.
fn check_incremental_condition(database: &Database, set_utc: &str, scratch: &Scratch) {
    let pipeline = json!({
        "timezone": NEW_YORK,
        "source": {"database": {"url": database.url, "table": "t"}},
        "incremental": {"column": "at"},
        "steps": [{"columns": ["id"]}],
        "sink": {"file": {"path": "-"}},
    });
    scratch.run(&pipeline).succeeds();

    database.sql(&format!("{set_utc}; INSERT INTO t VALUES (9, '2026-11-01 06:31:00')"));
    assert_eq!(scratch.run(&pipeline).succeeds().stdout, "id\n9\n");
}

pub fn check_sql_modes(server: &Server) {
    const AWKWARD_VALUE: &str = r#"a\' OR "b\"#;
    let mut scratch = Scratch::new();
    scratch.env.push(("VALUE".to_owned(), AWKWARD_VALUE.to_owned()));
    let database = server.database(&scratch);
    database.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3), Container VARCHAR(20), legacy DATETIME DEFAULT '0000-00-00')");
    let write = |csv: &str, mode: &str| {
        scratch.write("in.csv", csv);
        let sink = json!({"database": {"url": database.url, "table": "t", "mode": mode}});
        scratch.run(&json!({"container": AWKWARD_VALUE, "source": {"file": {"path": "in.csv"}}, "sink": sink}))
    };
    let read_first_row = |query: &str| {
        let mut pipeline = build_query_pipeline(&database.url, query);
        pipeline["sink"]["file"]["format"] = json!("jsonl");
        serde_json::from_str::<Value>(&scratch.run(&pipeline).succeeds().stdout).unwrap()
    };

    for mode in ["", "ANSI", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "TRADITIONAL"] {
        database.sql(&format!("SET GLOBAL sql_mode = '{mode}'"));

        let row = read_first_row("SELECT ${env.VALUE} AS bare, '${env.VALUE}' AS quoted, 'a\\\\b' AS backslashes");
        let backslashes = if mode.contains("NO_BACKSLASH") { r"a\\b" } else { r"a\b" };
        assert_eq!(row, json!({"bare": AWKWARD_VALUE, "quoted": AWKWARD_VALUE, "backslashes": backslashes}), "{mode}");

        write("id,v,legacy\n1,a,2026-01-01\n", "truncate").succeeds();
        write("id,v,legacy\n1,b,2026-01-01\n2,c,2026-01-01\n", "merge").succeeds();
        write("id,v,legacy\n3,long,2026-01-01\n", "append").fails(1, "`v`");
        assert_eq!(
            database.sql("SELECT group_concat(v ORDER BY id), max(Container) FROM t"),
            [format!("b,c\t{AWKWARD_VALUE}")]
        );
    }

    database.sql("SET GLOBAL sql_mode = 'ANSI'");
    assert_eq!(read_first_row(r#"SELECT "v" || '!' AS v FROM t WHERE id = 1"#), json!({"v": "b!"}));
    database.sql("SET GLOBAL sql_mode = DEFAULT");
}

pub fn check_mroonga_is_rejected(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql(
        "INSTALL SONAME 'ha_mroonga'; CREATE TABLE t (id INT PRIMARY KEY) ENGINE=Mroonga; INSERT INTO t VALUES (1)",
    );
    scratch.write("in.csv", "id\n2\n");
    let sink = json!({"database": {"url": database.url, "table": "t", "mode": "truncate"}});
    scratch.write("job.yaml", json!({"source": {"file": {"path": "in.csv"}}, "sink": sink}).to_string());

    scratch.hakobu(&["run", "job.yaml", "--dry-run"]).fails(2, "without transactions");
    assert_eq!(database.sql("SELECT id FROM t"), ["1"]);
}

pub fn check_pgbouncer(server: &Server) {
    let Some(pooler) = server.start_pgbouncer() else { return };
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql(
        "CREATE TYPE mood AS ENUM ('good'); CREATE TABLE t (id int PRIMARY KEY, m mood); \
        CREATE TABLE s AS SELECT 1 AS id, 'good'::mood AS m",
    );
    let pooled = database.reach_through(&pooler);
    let session_state = "SELECT pg_backend_pid(), name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name' \
        UNION ALL SELECT pg_backend_pid(), name, statement FROM pg_prepared_statements \
        UNION ALL SELECT pg_backend_pid(), 'temporary tables', count(*)::text FROM pg_class WHERE relpersistence = 't' ORDER BY 2";
    let state_before = pooled.sql(session_state);
    let build_pipeline = |source_url: &str, sink_url: &str| {
        json!({
            "timezone": "Asia/Tokyo",
            "source": {"database": {"url": source_url, "table": "s"}},
            "incremental": {"column": "id"},
            "sink": {"database": {"url": sink_url, "table": "t", "mode": "merge"}},
        })
    };

    for _ in 0..2 {
        scratch.run(&build_pipeline(&database.url, &pooled.url)).succeeds();
        scratch.hakobu(&["state", "job.yaml"]).succeeds();
        assert_eq!(pooled.sql(session_state), state_before);
    }
    assert_eq!(database.sql("SELECT * FROM t"), ["1\tgood"]);

    // The only pooled connection is busy, so the session cannot be probed. That must not end a healthy query.
    let slow_query = "SELECT m FROM s, pg_sleep(3)";
    assert_eq!(
        run_query(&scratch, &format!("{}?stall_timeout=1", pooled.url), slow_query).succeeds().stdout,
        "m\ngood\n"
    );
    let mut pipeline = build_pipeline(&pooled.url, &database.url);
    pipeline["name"] = json!("pooled source");
    scratch.run(&pipeline).succeeds();
    assert_eq!(pooled.sql(session_state).len(), state_before.len());
}

pub fn check_tls_variables(server: &Server) {
    let url = server.database(&Scratch::new()).url;
    let certificate = server.certificate();
    let query_tls = |parameters: &str, variables: &[(&str, &str)]| {
        let mut scratch = Scratch::new();
        scratch.env = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        run_query(&scratch, &format!("{url}{parameters}"), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    };

    query_tls("", &[("PGSSLMODE", "require")]).fails(1, "certificate");
    query_tls("", &[("PGREQUIRESSL", "1")]).fails(1, "certificate");
    query_tls("?sslrootcert=system", &[]).fails(1, "certificate");
    query_tls("", &[("PGSSLROOTCERT", "system")]).fails(1, "certificate");
    query_tls("?sslrootcert=system&sslmode=prefer", &[]).fails(2, "requires TLS");
    query_tls("", &[("PGSSLMODE", "requir")]).fails(2, "PGSSLMODE");
    query_tls("", &[("PGCHANNELBINDING", "require")]).fails(1, "channel_binding=prefer");
    query_tls("", &[("PGGSSENCMODE", "require")]).fails(2, "PGGSSENCMODE");

    let trusted = [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", certificate.as_str())];
    assert_eq!(query_tls("", &trusted).succeeds().stdout, "ssl\ntrue\n");
    assert_eq!(query_tls("?sslmode=disable", &trusted).succeeds().stdout, "ssl\nfalse\n");
}
