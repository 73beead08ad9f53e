//! `hakobu import` for TROCCO and LabKey jobs.

use serde_json::{Value, json};

use crate::cases::play_file;
use crate::support::bucket::{Bucket, SECRET};
use crate::support::database::{Engine, Server};
use crate::support::{Outcome, Scratch};

#[test]
fn cases() {
    play_file("importers", &[&[]], &Server::start(Engine::Sqlite).unwrap());
}

/// Returns a job definition in the form of TROCCO's API.
fn build_job(input_type: &str, input: Value, output_type: &str, output: Value) -> Value {
    json!({
        "name": "job",
        "input_option_type": input_type,
        "input_option": {format!("{input_type}_input_option"): input},
        "output_option_type": output_type,
        "output_option": {format!("{output_type}_output_option"): output},
    })
}

/// Imports `definition` to `job.yaml`, and returns that file's text.
fn import_job(scratch: &Scratch, definition: &Value) -> String {
    scratch.write("job.json", definition.to_string());
    let pipeline = scratch.hakobu(&["import", "job.json"]).succeeds().stdout;
    scratch.write("job.yaml", &pipeline);
    pipeline
}

fn run_pipeline(scratch: &Scratch, url: &str) -> Outcome {
    scratch.hakobu(&["run", "job.yaml", "--var", &format!("source_url={url}"), "--var", &format!("sink_url={url}")])
}

#[track_caller]
fn assert_contains_all(pipeline: &str, expected: &[&str]) {
    for text in expected {
        assert!(pipeline.contains(text), "{text} is not in:\n{pipeline}");
    }
}

fn build_bucket_job() -> Value {
    let columns = json!([{"name": "id", "type": "long"}, {"name": "memo", "type": "string"}]);
    let input = json!({"bucket": "lake", "path_prefix": "in[1]/v1.0", "csv_parser": {"columns": columns}});
    let output = json!({"bucket": "lake", "path_prefix": "out/", "formatter_type": "csv", "csv_formatter": {}});
    build_job("s3", input, "s3", output)
}

#[test]
fn an_attribute_without_a_translation_becomes_a_placeholder() {
    let input = "/input_option/s3_input_option";
    let parser = "/input_option/s3_input_option/csv_parser";
    let output = "/output_option/s3_output_option";
    let formatter = "/output_option/s3_output_option/csv_formatter";
    let scratch = Scratch::new();
    assert!(!import_job(&scratch, &build_bucket_job()).contains("not_imported"));

    for (parent, key, value) in [
        ("", "filter_from_the_future", json!([{"name": "id"}])),
        ("/input_option", "gcs_input_option", json!({"bucket": "other"})),
        (input, "new_flag", json!(false)),
        (input, "path_match_pattern", json!(".*csv")),
        (input, "decompression_type", json!("targz")),
        (input, "is_skip_header_line", json!(true)),
        (input, "stop_when_file_not_found", json!("perhaps")),
        (parser, "allow_extra_columns", json!(true)),
        (parser, "default_date", json!("2020-01-01")),
        (parser, "delimiter", json!("||")),
        (parser, "charset", json!("UTF-32")),
        (&format!("{parser}/columns/0"), "new_setting", json!("x")),
        (output, "canned_acl", json!("BucketOwnerFullControl")),
        (output, "encoder_type", json!("bzip2")),
        (output, "file_ext", json!(".txt")),
        (formatter, "quote_policy", json!("ALL")),
        (formatter, "newline_in_field", json!("CRLF")),
    ] {
        let mut job = build_bucket_job();
        job.pointer_mut(parent).unwrap()[key] = value;
        let pipeline = import_job(&scratch, &job);

        let placeholders: Vec<&str> = pipeline.lines().filter(|line| line.contains("not_imported")).collect();
        assert!(matches!(placeholders[..], [only] if only.contains(key)), "{key}:\n{pipeline}");
    }
}

#[test]
fn a_bucket_job_runs_with_the_providers_defaults() {
    let bucket = Bucket::start();
    let mut scratch = Scratch::new();
    for (name, value) in [
        ("AWS_ENDPOINT", format!("http://{}", bucket.address).as_str()),
        ("AWS_ACCESS_KEY_ID", "tester"),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
    ] {
        scratch.env.push((name.to_owned(), value.to_owned()));
    }
    std::fs::create_dir_all(bucket.path("in[1]/v1.0")).unwrap();
    std::fs::write(bucket.path("in[1]/v1.0.csv"), "1,\"5\\\" disk\"\nx,invalid\n").unwrap();
    std::fs::write(bucket.path("in[1]/v1.0/more.csv"), "2,nested\n").unwrap();
    std::fs::write(bucket.path("in[1]/v2.csv"), "3,other prefix\n").unwrap();

    assert_contains_all(&import_job(&scratch, &build_bucket_job()), &["ap-northeast-1", "allow_empty: true"]);
    for _ in 0..2 {
        scratch.hakobu(&["run", "job.yaml"]).succeeds();
    }

    let output_keys = bucket.keys().into_iter().filter(|key| key.starts_with("out/") && key.ends_with(".csv"));
    let contents: Vec<String> = output_keys.map(|key| std::fs::read_to_string(bucket.path(&key)).unwrap()).collect();
    assert_eq!(contents, ["id,memo\r\n1,\"5\"\" disk\"\r\n2,nested\r\n"]);
    assert!(scratch.read("rejects/job-1.jsonl").contains("invalid"));
}

#[test]
fn a_job_that_masks_saves_no_unmasked_rows() {
    let mut job = build_bucket_job();
    job["filter_masks"] = json!([{"name": "memo", "mask_type": "all"}]);

    let pipeline = import_job(&Scratch::new(), &job);
    assert!(!pipeline.contains("bad_rows:"), "{pipeline}");
}

#[test]
fn excel_and_google_cloud_storage_take_the_providers_defaults() {
    let parser = json!({"sheet_name": "S", "columns": [{"name": "at", "type": "timestamp"}]});
    let input = json!({"bucket": "b", "path_prefix": "in/", "excel_parser": parser});
    let output = json!({"bucket": "b", "path_prefix": "out/day", "file_ext": ".csv", "encoder_type": "gzip"});

    let pipeline = import_job(&Scratch::new(), &build_job("gcs", input, "gcs", output));
    assert_contains_all(
        &pipeline,
        &["skip_rows: 1", "timezone: Asia/Tokyo", "gs://b/in/**", "gs://b/out/day.000.00.csv.gz"],
    );
}

#[test]
fn each_connection_gets_its_own_variables() {
    let build_mysql = |id: u32, database: &str| json!({"mysql_connection_id": id, "database": database, "table": "t"});
    let build_app = |id: u32| json!({"kintone_connection_id": id, "app_id": "1"});
    let mut bucket_job = build_bucket_job();
    bucket_job["input_option"]["s3_input_option"]["s3_connection_id"] = json!(1);
    bucket_job["output_option"]["s3_output_option"]["s3_connection_id"] = json!(2);
    let jobs = json!([
        build_job("mysql", build_mysql(1, "shop"), "mysql", build_mysql(9, "mart")),
        build_job("mysql", build_mysql(2, "shop"), "mysql", build_mysql(9, "mart")),
        build_job("mysql", build_mysql(1, "crm"), "mysql", build_mysql(9, "mart")),
        build_job("kintone", build_app(1), "kintone", build_app(2)),
        bucket_job,
    ]);

    let pipeline = import_job(&Scratch::new(), &jobs);
    let variables: Vec<&str> = pipeline.split("${").skip(1).filter_map(|rest| rest.split('}').next()).collect();
    assert_eq!(
        variables.join(" "),
        "source_url sink_url source_url_2 sink_url source_url_3 sink_url \
         source_url_4 env.KINTONE_TOKEN sink_url_2 env.KINTONE_TOKEN_2 \
         env.AWS_ACCESS_KEY_ID_2 env.AWS_SECRET_ACCESS_KEY_2"
    );
}

#[test]
fn a_postgresql_input_keeps_its_schema_and_its_time_zone() {
    let Some(server) = Server::start(Engine::Postgres) else { return };
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    database.sql(
        "CREATE SCHEMA \"Sales\"; CREATE TABLE \"Sales\".orders (at timestamp); CREATE TABLE orders (at timestamp); \
         INSERT INTO \"Sales\".orders VALUES ('2026-03-09 09:00'); CREATE TABLE loaded (at timestamp)",
    );
    let input = json!({"schema": "Sales", "query": "SELECT * FROM orders", "source_time_zone": "Asia/Tokyo"});
    let output = json!({"schema": "public", "table": "loaded", "mode": "insert", "default_time_zone": "Asia/Kolkata"});

    import_job(&scratch, &build_job("postgresql", input, "postgresql", output));
    run_pipeline(&scratch, &database.url).succeeds();
    assert_eq!(database.sql("SELECT at::text FROM loaded"), ["2026-03-09 05:30:00"]);
}

#[test]
fn a_labkey_job_reads_and_truncates_only_its_container() {
    for server in [Engine::Sqlite, Engine::Postgres, Engine::MariaDb].into_iter().filter_map(Server::start) {
        let scratch = Scratch::new();
        let database = server.database(&scratch);
        for (table, rows) in [("staged", "(1, '/A'), (2, '/B'), (3, '/a')"), ("visits", "(8, '/A'), (9, '/B')")] {
            database.sql(&format!("CREATE TABLE {table} (id INTEGER, container VARCHAR(36))"));
            database.sql(&format!("INSERT INTO {table} VALUES {rows}"));
        }
        let schema = match server.engine {
            Engine::Sqlite => "main".to_owned(),
            Engine::Postgres => "public".to_owned(),
            _ => database.sql("SELECT DATABASE()").remove(0),
        };
        scratch.write(
            "etl.xml",
            format!(
                r#"<transform><source schemaName="{schema}" queryName="staged"/>
                <destination schemaName="{schema}" queryName="visits" targetOption="truncate"/></transform>"#
            ),
        );

        scratch.hakobu(&["import", "etl.xml", "-o", "job.yaml"]).succeeds();
        run_pipeline(&scratch, &database.url).fails(2, "`container`");
        scratch.write("job.yaml", format!("container: /A\n{}", scratch.read("job.yaml")));
        run_pipeline(&scratch, &database.url).succeeds();
        assert_eq!(database.sql("SELECT id FROM visits ORDER BY id"), ["1", "9"]);
    }
}
