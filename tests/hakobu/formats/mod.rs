//! Files that a case cannot hold, most of them made by other libraries.

mod arrow;
mod changed_files;
mod encodings;
mod excel;
mod limits;
mod object_storage;
mod parquet;
mod parquet_limits;
mod parquet_output;
mod streams;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::Scratch;

fn copy(scratch: &Scratch, from: &str, steps: Value, to: &str) -> crate::support::Outcome {
    scratch.run(&json!({"source": {"file": {"path": from}}, "steps": steps, "sink": {"file": {"path": to}}}))
}

fn as_json(scratch: &Scratch, from: &str) -> String {
    copy(scratch, from, json!([]), "out.jsonl").succeeds();
    scratch.read("out.jsonl")
}

fn zipped(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
