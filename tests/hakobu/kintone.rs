//! kintone, against the simulator.
//!
//! A case in `kintone.yaml` describes the app under `kintone`, and may check `records` (part of each),
//! `record_count`, and the app's counters with `at_most`.

use std::process::Command;

use serde_json::{Value, json};

use crate::cases::{Run, Setting, Stage, assert_parts, entries, list, play_file};
use crate::support::kintone::{Simulator, TOKEN};
use crate::support::{Dice, Outcome, Scratch, repository};

pub struct Kintone;

impl Setting for Kintone {
    fn begin(&self, case: &Run, scratch: &mut Scratch) -> Box<dyn Stage + '_> {
        let simulator = Simulator::start(case.get("kintone").unwrap_or(&json!({"fields": {}})));
        scratch.env =
            vec![("KINTONE_URL".to_owned(), simulator.url.clone()), ("KINTONE_TOKEN".to_owned(), TOKEN.to_owned())];
        Box::new(simulator)
    }
}

impl Stage for Simulator {
    fn adjust(&self, pipeline: &mut Value) {
        for end in ["source", "sink"] {
            if let Some(Value::Object(own)) = pipeline[end].get_mut("kintone") {
                for (key, value) in [
                    ("url", json!("${env.KINTONE_URL}")),
                    ("app", json!(1)),
                    ("token", json!("${env.KINTONE_TOKEN}")),
                    ("patience", json!(0.05)),
                ] {
                    own.entry(key).or_insert(value);
                }
            }
        }
    }

    fn run(&self, mut command: Command) -> Outcome {
        let mut app = self.app();
        let child = command.spawn().unwrap();
        app.client = child.id();
        drop(app);
        Outcome::of(child.wait_with_output().unwrap())
    }

    fn check(&self, run: &Run, _: &Scratch, outcome: &Outcome) {
        let app = self.app();
        assert!(!outcome.said.contains(TOKEN));
        run.get("records").inspect(|records| assert_parts(&app.plain_records(), list(Some(records))));
        run.get("record_count").inspect(|count| assert_eq!(app.records.len(), **count));
        for (name, most) in entries(run.get("at_most")) {
            let count = app.counts.get(name.as_str()).copied().unwrap_or(0);
            assert!(count <= most.as_u64().unwrap(), "{name} is {count}");
        }
    }
}

#[test]
fn cases() {
    play_file("kintone", &[&[], &["--threads", "3", "--chunk-bytes", "16", "--memory", "1MiB"]], &Kintone);
}

#[test]
fn the_example_loads_its_tables() {
    let folder = repository().join("data/kintone");
    let simulator =
        Simulator::start(&serde_json::from_slice(&std::fs::read(folder.join("app.json")).unwrap()).unwrap());
    let (url, token) = (format!("url={}", simulator.url), format!("token={TOKEN}"));
    Scratch::new()
        .hakobu(&[
            "run",
            folder.join("pipeline.yaml").to_str().unwrap(),
            "--var",
            &url,
            "--var",
            &token,
            "--state-dir",
            "state",
        ])
        .succeeds();
    let days = |record: &Value| list(record.get("history")).iter().map(|row| row["day"].clone()).collect::<Value>();
    assert_eq!(
        simulator.app().plain_records().iter().map(days).collect::<Value>(),
        json!([["2026-03-02", "2026-03-09"], ["2026-03-05"], []])
    );
}

/// Under any mix of faults and kills, the app ends with exactly the expected records, or the run names the rows in doubt.
#[test]
fn no_mix_of_faults_doubles_or_drops_a_record() {
    const FAULTS: [&str; 10] = [
        "lock",
        "busy",
        "maintenance",
        "lost_request",
        "lost_reply",
        "gateway",
        "late",
        "foreign",
        "kill",
        "kill_before",
    ];
    let (mut doubts, mut kills) = (0, 0);
    for seed in 0..60 {
        let (mut dice, scratch) = (Dice(seed), Scratch::new());
        let faults: Value =
            (0..dice.below(7)).map(|_| ((1 + dice.below(12)).to_string(), FAULTS[dice.below(10) as usize])).collect();
        let (is_upsert, can_read) = (dice.below(2) == 0, dice.below(6) > 0);
        let fields =
            json!({"code": {"type": "SINGLE_LINE_TEXT", "unique": true}, "n": "NUMBER", "at": "SINGLE_LINE_TEXT"});
        let rights = if can_read { json!(["read", "add", "edit"]) } else { json!(["add", "edit"]) };
        let simulator = Simulator::start(&json!({"fields": fields, "faults": faults, "rights": rights}));
        // Rows without a key repeat, so that a record cannot be known by its content alone.
        let mut rows: Vec<(String, String)> = (0..30)
            .map(|row| (if dice.below(2) == 0 { format!("K{row}") } else { String::new() }, dice.below(3).to_string()))
            .collect();
        scratch
            .write("in.csv", rows.iter().fold("code,n\n".to_owned(), |text, (code, n)| format!("{text}{code},{n}\n")));
        let mut sink = json!({"url": simulator.url, "app": 1, "token": TOKEN, "mode": "insert", "batch_size": 4, "patience": 0.01});
        if is_upsert {
            (sink["mode"], sink["key"]) = (json!("upsert"), json!("code"));
        }
        let steps = json!([{"add_time": {"name": "at", "type": "string"}}]);
        scratch.write(
            "job.yaml",
            json!({"source": {"file": {"path": "in.csv"}}, "steps": steps, "sink": {"kintone": sink}}).to_string(),
        );
        let runs = std::iter::repeat_with(|| Stage::run(&simulator, scratch.command(&["run", "job.yaml"])));
        let last = runs
            .inspect(|outcome| kills += usize::from(outcome.status == -9))
            .find(|outcome| outcome.status != -9)
            .unwrap();

        let records: Vec<Value> =
            simulator.app().plain_records().into_iter().filter(|record| record["n"] != "").collect();
        assert!(records.iter().all(|record| record["at"] == records[0]["at"]), "seed {seed}: the start time changed");
        for record in &records {
            let row = rows.iter().position(|(code, n)| record["code"] == *code && record["n"] == *n);
            rows.swap_remove(row.unwrap_or_else(|| panic!("seed {seed}: doubled {record}")));
        }
        if last.status == 0 {
            assert_eq!(rows, [], "seed {seed}: dropped");
        } else {
            assert!(!can_read || faults.to_string().contains("foreign"), "seed {seed}: {}", last.said);
            last.fails(1, "The rows in doubt are in.csv line");
            doubts += 1;
        }
    }
    assert!(doubts > 0 && doubts < 30 && kills > 2, "{doubts} doubts, {kills} kills");
}

/// The field codes are short, so the URL stays under its length limit and only their count rules it out.
#[test]
fn an_app_with_over_100_fields_is_read_and_compared() {
    let mut fields: Value = (0..120).map(|index| (format!("f{index}"), "SINGLE_LINE_TEXT")).collect();
    fields["f0"] = json!({"type": "SINGLE_LINE_TEXT", "unique": true});
    let record: Value = (0..120).map(|index| (format!("f{index}"), index.to_string())).collect();
    let simulator = Simulator::start(&json!({"fields": fields, "records": [record]}));

    let source = json!({"url": simulator.url, "app": 1, "token": TOKEN});
    let sink = json!({"url": simulator.url, "app": 1, "token": TOKEN, "mode": "upsert", "key": "f0"});
    let scratch = Scratch::new();
    scratch.run(&json!({"source": {"kintone": source}, "sink": {"kintone": sink}})).succeeds();

    assert_parts(&[scratch.report()], &[json!({"read": 1, "unchanged": 1, "requests": 2})]);
}
