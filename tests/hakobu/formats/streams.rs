//! Packed files and pipes.

use std::io::Write;

use serde_json::json;

use super::{copy, zipped};
use crate::support::{Scratch, numbered_csv};

#[test]
fn packed_files_are_read_whole_or_refused() {
    let (scratch, text) = (Scratch::new(), numbered_csv(3000, "v", 0));
    scratch.write("in.csv", &text);
    for name in ["a.csv.gz", "a.csv.zst"] {
        copy(&scratch, "in.csv", json!([]), name).succeeds();
    }
    let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    scratch.write("a.CSV.BZ2", bzip.write_all(text.as_bytes()).and_then(|()| bzip.finish()).unwrap());
    scratch.write("a.zip", zipped(&[("readme.txt", "hello"), ("__MACOSX/._a.csv", "\0"), ("rows/a.csv", &text)]));
    for name in ["a.csv.gz", "a.csv.zst", "a.CSV.BZ2", "a.zip"] {
        copy(&scratch, name, json!([]), "out.csv").succeeds();
        assert!(scratch.read("out.csv") == text, "{name}");
        let bytes = std::fs::read(scratch.path(name)).unwrap();
        scratch.write(name, &bytes[..bytes.len() - 5]);
        copy(&scratch, name, json!([]), "out.csv").fails(1, "cut off");
    }
}

#[test]
fn standard_input_goes_to_standard_output() {
    let scratch = Scratch::new();
    scratch.write("job.yaml", "source: {file: {path: '-', format: jsonl}}\nsteps: [{cast: {column: a, type: long}}]\nsink: {file: {path: '-'}}");
    assert_eq!(scratch.shell(r#"echo '{"a": "1"}' | hakobu run job.yaml"#).succeeds().stdout, "a\n1\n");
    assert_eq!(
        scratch.shell(r#"echo '{"a": "x"}' | hakobu run job.yaml"#).fails(1, "standard input line 1").stdout,
        ""
    );
}
