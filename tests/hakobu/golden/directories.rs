//! Manifests and pending lists at format version 1.

use serde_json::{Value, json};

use crate::support::{Outcome, Scratch, files_below, repository};

/// Returns a scratch directory with a copy of the golden directory `name` as `lake/`.
fn copy_golden_directory(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let directory = repository().join("tests/golden/v1/directories").join(name);
    for file in files_below(&directory) {
        scratch.write(&format!("lake/{file}"), std::fs::read(directory.join(&file)).unwrap());
    }
    scratch
}

fn write_rows(scratch: &Scratch, rows: &str, steps: Value, mut sink: Value) -> Outcome {
    scratch.write("in.jsonl", rows);
    sink["path"] = json!("lake/");
    scratch.run(&json!({"source": {"file": {"path": "in.jsonl"}}, "steps": steps, "sink": {"file": sink}}))
}

fn append_rows(scratch: &Scratch, rows: &str) -> Outcome {
    write_rows(scratch, rows, json!([]), json!({"mode": "append"}))
}

fn read_as_csv(scratch: &Scratch) -> String {
    scratch.hakobu(&["copy", "lake/", "-"]).succeeds().stdout
}

#[test]
fn an_append_takes_the_schema_from_the_files() {
    let scratch = copy_golden_directory("plain");
    append_rows(&scratch, r#"{"id":3,"price":1.125}"#).fails(1, "`price`");
    append_rows(&scratch, r#"{"price":30,"id":3}"#).succeeds();
    assert_eq!(read_as_csv(&scratch), "id,price\n1,10.25\n2,20.75\n3,30.00\n");

    let manifest: Value = serde_json::from_str(&scratch.read("lake/_hakobu_manifest")).unwrap();
    assert_eq!(manifest["schema"]["columns"][1], json!({"name": "price", "type": "decimal(18,2)"}));
}

#[test]
fn a_pipeline_that_masks_notices_a_new_column() {
    let scratch = copy_golden_directory("plain");
    let steps = json!([{"hash": {"column": "id"}}]);
    write_rows(&scratch, r#"{"id":3,"price":1,"phone":"1"}"#, steps.clone(), json!({})).fails(1, "`phone`");
    write_rows(&scratch, r#"{"id":3,"price":1}"#, steps, json!({})).succeeds();
    assert_eq!(scratch.files("lake").len(), 2);
}

#[test]
fn files_with_different_schemas_are_read_and_appended_to() {
    let scratch = copy_golden_directory("drifted");
    let expected = "id,price,note,campaign\n1,10.0,,\n2,10.5,5,x\n";
    assert_eq!(read_as_csv(&scratch), expected);

    append_rows(&scratch, r#"{"id":3,"price":7,"note":"n"}"#).succeeds();
    assert_eq!(read_as_csv(&scratch), format!("{expected}3,7.0,n,\n"));
}

#[test]
fn a_partition_is_replaced_only_with_a_mode() {
    let scratch = copy_golden_directory("partitioned");
    let rows = r#"{"v":"c","id":3,"day":"d2"}"#;
    let mut sink = json!({"format": "csv", "partition_by": "day"});
    write_rows(&scratch, rows, json!([]), sink.clone()).fails(1, "Day=d2");

    sink["mode"] = json!("replace");
    write_rows(&scratch, rows, json!([]), sink).succeeds();
    assert_eq!(read_as_csv(&scratch), "id,v,Day\n1,a,d1\n3,c,d2\n");
    assert_eq!(scratch.shell("cat lake/Day=d2/*").stdout, "id,v\n3,c\n");
}

#[test]
fn an_incremental_run_resumes_from_the_position() {
    let scratch = copy_golden_directory("positions");
    scratch.write("in/1.csv", "id\n1\n");
    scratch.write("in/2.csv", "id\n2\n");
    let pipeline = json!({
        "name": "orders",
        "source": {"file": {"path": "in/"}},
        "incremental": {"files": true},
        "sink": {"file": {"path": "lake/", "mode": "append"}},
    });
    scratch.run(&pipeline).succeeds();
    assert_eq!(read_as_csv(&scratch), "id\n1\n2\n");
}

/// Both runs were killed while they replaced the row 1 with 2: one before it saved the manifest, and one after.
#[test]
fn a_killed_publish_is_read_as_its_manifest_says_and_cleaned_up() {
    for (name, expected) in [("unpublished", "id\n1\n"), ("unremoved", "id\n2\n")] {
        let scratch = copy_golden_directory(name);
        assert_eq!(read_as_csv(&scratch), expected);

        append_rows(&scratch, r#"{"id":3}"#).succeeds();
        assert_eq!(read_as_csv(&scratch), format!("{expected}3\n"));
        assert_eq!(scratch.files("lake").len(), 3, "{:?}", scratch.files("lake"));
    }
}
