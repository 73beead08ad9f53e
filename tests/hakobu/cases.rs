//! Runs `tests/cases/*.yaml`. `CASE=text cargo test cases` runs those whose name holds the text.
//!
//! A case is a name and one run, or `runs:`, a list of runs in one folder that inherit the case's keys. A run has:
//!
//! - `files`: `{name: text}`, or `{text, encoding, gzip}`, or `{head, line, times, tail}` with `{i}` from 1 in `line`
//! - `source`, `steps`, `sink` and other pipeline keys; by default the first file goes to `out.jsonl`
//! - `pipeline`: the file's whole text instead; `args`: more arguments; `command`: all the arguments instead
//!
//! and is checked by:
//!
//! - `rows`: `out.jsonl`, exactly; `count`: its lines; `text`: `{file: content}`; `exists`: `{glob: count}`
//! - `exit` (default 0), `output_contains` (or `says`) and `output_excludes` (or `never_says`)
//! - for `kintone.yaml` and `tables.yaml`, the keys that `kintone.rs` and `databases.rs` list
//! - `report`: part of the first transfer's; `rejects`: part of each line of `rejects.jsonl`

use std::io::Write;

use hakobu_engine::Document;
use hakobu_engine::pipeline::{Node, Value as Yaml};
use serde_json::{Map, Value, json};

use crate::support::{Outcome, Scratch, repository};

const PIPELINE_KEYS: [&str; 12] = [
    "name",
    "timezone",
    "decimal_mark",
    "vars",
    "constants",
    "container",
    "source",
    "incremental",
    "steps",
    "sink",
    "bad_rows",
    "transfers",
];

/// Each case must give one answer however its input is cut up.
const CUTS: [&[&str]; 3] =
    [&[], &["--threads", "1", "--chunk-bytes", "4096"], &["--threads", "5", "--chunk-bytes", "1"]];
/// One record a chunk takes too long beyond this.
const SMALL_INPUT: u64 = 2000;

pub type Run = Map<String, Value>;

#[test]
fn steps() {
    play_file("steps", &CUTS, &Plain);
}

#[test]
fn sql() {
    play_file("sql", &CUTS, &Plain);
}

#[test]
fn sql_traps() {
    play_file("sql_traps", &CUTS[..1], &Plain);
}

#[test]
fn files() {
    play_file("files", &CUTS, &Plain);
}

#[test]
fn mistakes() {
    play_file("mistakes", &CUTS[..1], &Plain);
}

#[test]
fn commands() {
    play_file("commands", &CUTS[..1], &crate::kintone::Kintone);
}

/// What a kind of case needs around the binary, such as a server.
pub trait Setting {
    fn begin(&self, _case: &Run, _scratch: &mut Scratch) -> Box<dyn Stage + '_> {
        Box::new(Plain)
    }
}

pub trait Stage {
    /// `setup` is the case for its first run, and each run's own keys.
    fn prepare(&self, _setup: &Run, _scratch: &Scratch) {}

    fn adjust(&self, _pipeline: &mut Value) {}

    fn run(&self, mut command: std::process::Command) -> Outcome {
        Outcome::of(command.output().unwrap())
    }

    fn check(&self, _run: &Run, _scratch: &Scratch, _outcome: &Outcome) {}
}

pub struct Plain;

impl Setting for Plain {}

impl Stage for Plain {}

pub fn play_file(name: &str, cuts: &[&[&str]], setting: &dyn Setting) {
    let cases = to_json(&Document::load(&repository().join(format!("tests/cases/{name}.yaml"))).unwrap().root);
    let only = std::env::var("CASE").unwrap_or_default();
    let mut failed = Vec::new();
    for case in list(Some(&cases)).iter().filter(|case| text(&case["name"]).contains(&only)) {
        let is_large = case
            .to_string()
            .split("\"times\":")
            .skip(1)
            .any(|rest| rest.split([',', '}']).next().unwrap().parse::<u64>().unwrap() > SMALL_INPUT);
        for cut in cuts.iter().filter(|cut| !(is_large && cut.last() == Some(&"1"))) {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(case.as_object().unwrap(), cut, setting)))
                .is_err()
            {
                eprintln!("^ in: {} {cut:?}", case["name"]);
                failed.push(case["name"].to_string());
                break;
            }
        }
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

fn to_json(node: &Node) -> Value {
    match &node.value {
        Yaml::Scalar(scalar) if scalar.is_null() => Value::Null,
        Yaml::Scalar(scalar) => {
            serde_json::from_str(&scalar.text).ok().filter(|_| scalar.is_bare).unwrap_or_else(|| json!(scalar.text))
        }
        Yaml::List(items) => items.iter().map(to_json).collect(),
        Yaml::Map(entries) => {
            entries.iter().map(|(key, value)| (key.text().unwrap().to_owned(), to_json(value))).collect()
        }
    }
}

pub fn list(value: Option<&Value>) -> &[Value] {
    value.map_or(&[], |value| value.as_array().unwrap())
}

pub fn entries(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    value.into_iter().flat_map(|value| value.as_object().unwrap())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn content(given: &Value) -> Vec<u8> {
    let lines = (1..=given["times"].as_u64().unwrap_or(0))
        .map(|number| text(&given["line"]).replace("{i}", &number.to_string()));
    let whole =
        [text(given), text(&given["text"]), text(&given["head"]), &lines.collect::<String>(), text(&given["tail"])]
            .concat();
    let bytes: Vec<u8> = match text(&given["encoding"]) {
        "" => whole.into(),
        "utf-16-le" => whole.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "cp932" => encoding_rs::SHIFT_JIS.encode(&whole).0.into(),
        label => encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(&whole).0.into(),
    };
    let member = |bytes: &[u8]| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(bytes).and_then(|()| packed.finish()).unwrap()
    };
    // Two members, as `cat a.gz b.gz` makes.
    if given["gzip"] == true {
        [member(&bytes[..bytes.len() / 2]), member(&bytes[bytes.len() / 2..])].concat()
    } else {
        bytes
    }
}

fn play(case: &Run, cut: &[&str], setting: &dyn Setting) {
    let mut scratch = Scratch::new();
    let stage = setting.begin(case, &mut scratch);
    let single = [json!({})];
    for (number, own) in case.get("runs").map_or(&single[..], |runs| list(Some(runs))).iter().enumerate() {
        let own = own.as_object().unwrap();
        let run: Run = case.clone().into_iter().filter(|(key, _)| key != "name").chain(own.clone()).collect();
        let is_stale = |name: &String| {
            name.starts_with("out.")
                || name == "report.json"
                || name == "rejects.jsonl" && !run.contains_key("keep_rejects")
        };
        scratch
            .files("")
            .into_iter()
            .filter(is_stale)
            .for_each(|name| std::fs::remove_file(scratch.path(&name)).unwrap());
        for setup in [case, own].into_iter().skip(number.min(1)) {
            entries(setup.get("files")).for_each(|(name, given)| scratch.write(name, content(given)));
            stage.prepare(setup, &scratch);
        }
        let first_file = entries(run.get("files")).next().map_or("", |(name, _)| name);
        let mut pipeline = if run.contains_key("transfers") {
            json!({})
        } else {
            json!({"source": {"file": {"path": first_file}}, "sink": {"file": {"path": "out.jsonl"}}})
        };
        PIPELINE_KEYS.iter().filter(|key| run.contains_key(**key)).for_each(|key| pipeline[key] = run[*key].clone());
        stage.adjust(&mut pipeline);
        scratch.write("pipeline.yaml", run.get("pipeline").map_or(format!("{pipeline:#}").into(), content));
        let mut arguments: Vec<&str> = list(run.get("command").or(run.get("args"))).iter().map(text).collect();
        if !run.contains_key("command") {
            let own_threads = arguments.contains(&"--threads");
            arguments.extend(["run", "pipeline.yaml", "--report", "report.json"]);
            arguments.rotate_right(4);
            arguments.extend(cut.iter().skip(if own_threads { 2 } else { 0 }));
        }
        let outcome = stage.run(scratch.command(&arguments));
        check(&run, &scratch, &outcome);
        stage.check(&run, &scratch, &outcome);
    }
}

/// Compares only the keys that `wanted` mentions.
#[track_caller]
pub fn assert_parts(found: &[Value], wanted: &[Value]) {
    let part = |(found, wanted): (&Value, &Value)| {
        entries(Some(wanted)).map(|(key, _)| (key.clone(), found[key].clone())).collect::<Value>()
    };
    let parts: Vec<Value> =
        found.iter().zip(wanted).map(part).chain(found.iter().skip(wanted.len()).cloned()).collect();
    assert_eq!(parts, wanted);
}

fn check(run: &Run, scratch: &Scratch, Outcome { status, said, .. }: &Outcome) {
    assert_eq!(i64::from(*status), run.get("exit").map_or(0, |exit| exit.as_i64().unwrap()), "{said}");
    for words in list(run.get("says")).iter().chain(list(run.get("output_contains"))) {
        assert!(said.contains(text(words)), "{words} is not in: {said}");
    }
    let excluded = list(run.get("never_says")).iter().chain(list(run.get("output_excludes")));
    for words in excluded.map(text).chain(["panicked", "DataFusion", "Utf8", "Int64", "Arrow error"]) {
        assert!(!said.contains(words), "{words} is in: {said}");
    }
    if *status != 0 && entries(run.get("text")).all(|(name, _)| name != "out.jsonl") {
        assert!(!scratch.path("out.jsonl").exists(), "out.jsonl exists after a failure");
    }
    if let Some(rows) = run.get("rows") {
        assert_eq!(scratch.read("out.jsonl").trim_end(), text(rows).trim_end());
    }
    if let Some(count) = run.get("count") {
        assert_eq!(scratch.read("out.jsonl").lines().count(), *count);
    }
    for (name, wanted) in entries(run.get("text")) {
        let found = std::fs::read(scratch.path(name)).unwrap();
        assert!(found == content(wanted), "{name} is {:?}", String::from_utf8_lossy(&found[..found.len().min(2000)]));
    }
    for (pattern, count) in entries(run.get("exists")) {
        assert_eq!(glob::glob(scratch.path(pattern).to_str().unwrap()).unwrap().count(), *count, "{pattern}");
    }
    if let Some(report) = run.get("report") {
        assert_parts(&[scratch.report()], std::slice::from_ref(report));
    }
    if let Some(rejects) = run.get("rejects") {
        assert_parts(
            &scratch.read("rejects.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>(),
            list(Some(rejects)),
        );
    }
}
