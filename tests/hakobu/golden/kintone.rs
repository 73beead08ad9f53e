//! kintone journals at format version 1.
//!
//! The golden run inserts six records in batches of two, and was killed in its second request. `app.json` has the
//! URL that it wrote to, the form, and the four records that the app had by then. That version wrote a DATE or TIME
//! as its text spells it, whatever the offset, so the rest of the run must do the same.

use std::path::PathBuf;

use hakobu_engine::connectors::stored::fingerprint;
use serde_json::{Value, json};

use crate::cases::assert_parts;
use crate::support::kintone::{Simulator, TOKEN};
use crate::support::{Outcome, Scratch, repository};

/// The hash of the transfer's name and of `ORIGIN/k/APP`, for the URL in `app.json`.
const JOURNAL_NAME: &str = "4c051463822da92f905e9113";

fn get_golden_path(name: &str) -> PathBuf {
    repository().join("tests/golden/v1/kintone").join(name)
}

fn load_app() -> Value {
    serde_json::from_slice(&std::fs::read(get_golden_path("app.json")).unwrap()).unwrap()
}

/// Copies the pipeline, its input and the journal, which gets the name `journal_name`.
fn restore_run(journal_name: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in ["job.yaml", "in.jsonl"] {
        scratch.write(name, std::fs::read(get_golden_path(name)).unwrap());
    }
    let journal = std::fs::read(get_golden_path("journals").join(JOURNAL_NAME)).unwrap();
    scratch.write(&format!(".hakobu/journals/{journal_name}"), journal);
    scratch
}

fn run_command(scratch: &Scratch, url: &str, arguments: &[&str]) -> Outcome {
    let variables = ["--var", &format!("url={url}"), "--var", &format!("token={TOKEN}")];
    scratch.hakobu(&[arguments, &variables].concat()).succeeds()
}

/// `state` opens no connection, so it can be given the golden run's URL.
#[test]
fn the_journal_is_found_by_its_name() {
    let scratch = restore_run(JOURNAL_NAME);
    let url = load_app()["url"].as_str().unwrap().to_owned();

    for same_url in [url.clone(), format!("{url}/k/1/")] {
        let output = run_command(&scratch, &same_url, &["state", "job.yaml"]).stdout;
        assert!(output.contains("in doubt"), "{output}");
    }
    let output = run_command(&scratch, &url.replace("127.0.0.1", "localhost"), &["state", "job.yaml"]).stdout;
    assert!(!output.contains("in doubt"), "{output}");
}

#[test]
fn a_resumed_run_adds_each_record_once() {
    // The app has four records if the batch in doubt was stored, and two if it was not.
    for stored_count in [4, 2] {
        let mut app = load_app();
        let golden_records = app["records"].as_array().unwrap().clone();
        app["records"] = json!(golden_records[..stored_count]);
        let simulator = Simulator::start(&app);
        let scratch = restore_run(&fingerprint(&["job", &format!("{}/k/1", simulator.url)]));

        run_command(&scratch, &simulator.url, &["run", "job.yaml", "--report", "report.json"]);

        // Records 5 and 6 differ from 1 and 2 only in `num`, so they have the first attempt's start time too.
        let mut expected = golden_records.clone();
        for (index, number) in ["5", "6"].into_iter().enumerate() {
            expected.push(golden_records[index].clone());
            expected[4 + index]["num"] = json!(number);
        }
        // The golden app had no default for its radio button, where this one takes the first option.
        for record in expected.iter_mut().filter(|record| record["radio"].is_null()) {
            record["radio"] = json!("x");
        }
        assert_parts(&simulator.app().plain_records(), &expected);
        assert_parts(&[scratch.report()], &[json!({"inserted": 6 - stored_count, "unchanged": stored_count})]);
        assert!(scratch.files(".hakobu/journals").is_empty());
    }
}
