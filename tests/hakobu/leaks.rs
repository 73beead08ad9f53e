//! Secrets and masked values must reach no output or message.
//!
//! A case in `leaks.yaml` has the keys of `kintone.yaml`, and also `env`, `stdin: FILE` and `file_excludes: {glob: texts}`.

#[cfg(feature = "cluster")]
mod cluster;

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use hakobu_engine::connectors::parallel::install_panic_hook;
use hakobu_engine::{Document, Settings};
use hakobu_sql::{Kernel, Type, functions};
use serde_json::{Value, json};

use crate::cases::{Run, Setting, Stage, entries, list, play_file, text};
use crate::kintone::Kintone;
use crate::support::database::{Engine, Server};
use crate::support::{Outcome, Scratch};

struct LeakFixtureFactory;

struct LeakFixture {
    kintone: Box<dyn Stage>,
    stdin_path: Option<PathBuf>,
}

impl Setting for LeakFixtureFactory {
    fn begin(&self, case: &Run, scratch: &mut Scratch) -> Box<dyn Stage + '_> {
        let kintone = Kintone.begin(case, scratch);
        scratch.env.extend(entries(case.get("env")).map(|(name, value)| (name.clone(), text(value).to_owned())));
        Box::new(LeakFixture { kintone, stdin_path: case.get("stdin").map(|name| scratch.path(text(name))) })
    }
}

impl Stage for LeakFixture {
    fn adjust(&self, pipeline: &mut Value) {
        self.kintone.adjust(pipeline);
    }

    fn run(&self, mut command: Command) -> Outcome {
        if let Some(path) = &self.stdin_path {
            command.stdin(File::open(path).unwrap());
        }
        self.kintone.run(command)
    }

    fn check(&self, run: &Run, scratch: &Scratch, outcome: &Outcome) {
        self.kintone.check(run, scratch, outcome);
        for (pattern, excluded_texts) in entries(run.get("file_excludes")) {
            for path in glob::glob(scratch.path(pattern).to_str().unwrap()).unwrap().flatten() {
                let content = std::fs::read_to_string(&path).unwrap();
                for excluded in list(Some(excluded_texts)) {
                    assert!(!content.contains(text(excluded)), "{excluded} is in {}: {content}", path.display());
                }
            }
        }
    }
}

#[test]
fn cases() {
    play_file("leaks", &[&[]], &LeakFixtureFactory);
}

#[test]
fn a_repeated_header_in_a_workbook_must_be_masked_too() {
    let scratch = Scratch::new();
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["email", "email"]).unwrap().write_row(1, 0, ["a@example.com"; 2]).unwrap();
    workbook.save(scratch.path("in.xlsx")).unwrap();

    let pipeline = json!({
        "source": {"file": {"path": "in.xlsx"}},
        "steps": [{"hash": {"column": "email"}}],
        "sink": {"file": {"path": "out.csv"}},
    });
    scratch.run(&pipeline).fails(2, "email_2");
    scratch.hakobu(&["check", "job.yaml"]).fails(2, "email_2");
}

#[test]
fn a_secret_in_a_source_query_reaches_no_column_name_or_message() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MariaDb] {
        let Some(server) = Server::start(engine) else { continue };
        let mut scratch = Scratch::new();
        let database = server.database(&scratch);
        database.sql("CREATE TABLE t (id INTEGER, email VARCHAR(20)); INSERT INTO t VALUES (1, 'a@example.com')");

        // MySQL truncates the long secret in both column names and messages.
        for secret in ["Qz".to_owned(), "Qz'\\Qz".to_owned(), "Qz".repeat(200)] {
            scratch.env = vec![("K".to_owned(), secret)];
            let run_source = |options: Value| {
                let mut source = options;
                source["url"] = json!(database.url);
                let outcome = scratch.run(&json!({"source": {"database": source}, "sink": {"file": {"path": "-"}}}));
                assert!(
                    !outcome.said.contains("Qz") && !scratch.read("report.json").contains("Qz"),
                    "{}",
                    outcome.said
                );
                outcome.status
            };

            assert_eq!(run_source(json!({"query": "SELECT id, length(replace(email, 'x', ${env.K})) FROM t"})), 0);
            assert_ne!(run_source(json!({"query": "SELECT length(email '${env.K}') FROM t"})), 0);
            assert_ne!(run_source(json!({"table": "t", "where": "email ${env.K}"})), 0);
            // PostgreSQL fails on the first row, and the others take the text for a number.
            run_source(json!({"table": "t", "where": "CAST(concat(id, ${env.K}) AS DECIMAL) = 1"}));
        }
    }
}

/// The panic hook belongs to the process, so this test runs itself again in a child process.
#[test]
fn a_panic_is_an_internal_error_with_a_location_and_no_data() {
    const CHILD_VARIABLE: &str = "HAKOBU_TEST_PANIC_CHILD";
    let scratch = Scratch::new();
    if std::env::var_os(CHILD_VARIABLE).is_none() {
        let mut command = scratch.program(std::env::current_exe().unwrap());
        command.args(["a_panic_is_an_internal_error", "--nocapture"]).env(CHILD_VARIABLE, "1");
        let output = Outcome::of(command.output().unwrap()).succeeds().said;

        assert_eq!(output.matches("internal error: panic at tests/hakobu/leaks.rs:").count(), 3, "{output}");
        assert!(!output.contains("cell-value"), "{output}");
        return;
    }

    install_panic_hook(|_| {});
    scratch.write("in.csv", "a\ncell-value\n");
    let explode = functions::from_kernel("explode(x)", &Default::default(), |call| {
        call.on_text(Kernel::on_text(Type::String, |texts| panic!("cannot handle {}", texts.value(0))))
    });
    let settings = Settings { functions: vec![explode], ..Settings::default() };
    for step in [
        json!({"derive": {"b": "explode(a)"}}),
        json!({"sql": "SELECT explode(a) AS b FROM input"}),
        json!({"sql": "SELECT explode(max(x.a)) AS b FROM input x JOIN input y USING (a) GROUP BY y.a"}),
    ] {
        let pipeline = json!({
            "source": {"file": {"path": "in.csv"}},
            "steps": [step],
            "sink": {"file": {"path": "out.csv"}},
        });
        let document = Document::parse(&pipeline.to_string(), &scratch.path("job.yaml")).unwrap();
        println!("{}", hakobu_engine::run_document(&document, &settings).error.unwrap());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_binary_is_position_independent() {
    const ELF_TYPE_DYNAMIC: u16 = 3;
    let mut header = [0; 18];
    std::io::Read::read_exact(&mut File::open(env!("CARGO_BIN_EXE_hakobu")).unwrap(), &mut header).unwrap();
    assert_eq!(u16::from_ne_bytes([header[16], header[17]]), ELF_TYPE_DYNAMIC);
}
