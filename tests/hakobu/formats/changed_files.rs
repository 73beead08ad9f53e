//! Local files that are modified during a run. The source is driven in this process, to modify them at an exact point.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use hakobu_engine::connectors::file::{FileSource, FileSourceOptions};
use hakobu_engine::connectors::{Context, Hints, Source, Wanted};
use serde_json::json;

use super::{copy, zipped};
use crate::support::{Dice, Scratch};

const ROW_COUNT: usize = 20_000;

#[derive(Clone, Copy, Debug)]
enum Modification {
    Truncate,
    Overwrite,
    Append,
}

fn modify_file(path: &Path, modification: Modification) {
    let mut file = File::options().write(true).append(matches!(modification, Modification::Append)).open(path).unwrap();
    let middle = file.metadata().unwrap().len() / 2;
    match modification {
        Modification::Truncate => file.set_len(middle).unwrap(),
        Modification::Overwrite => file.write_all_at(b"7", middle).unwrap(),
        Modification::Append => file.write_all(b"1,half of a r").unwrap(),
    }
}

/// Reads `name`, and calls `modify` after `batches_before` batches. Returns the row count or the error message.
fn read_file(scratch: &Scratch, name: &str, batches_before: usize, modify: impl Fn()) -> Result<usize, String> {
    let path = scratch.path(name);
    File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let options: FileSourceOptions = serde_json::from_value(json!({"path": path})).unwrap();
    let context = Context { chunk_bytes: 16 << 10, ..Context::default() };

    let read_rows = || -> hakobu_sql::Result<usize> {
        let files = options.list(&context)?;
        if batches_before == 0 {
            modify();
        }

        let source = Box::new(FileSource::open(&options, files, &Hints::default(), &context)?);
        let column_count = source.schema().fields().len();
        let mut row_count = 0;
        let mut batch_count = 0;
        for chunk in source.read(Wanted::all(column_count))? {
            for batch in chunk? {
                row_count += batch?.rows.len();
                batch_count += 1;
                if batch_count == batches_before {
                    modify();
                }
            }
        }
        Ok(row_count)
    };
    read_rows().map_err(|error| error.to_string())
}

/// The values are random, so that a compressed copy is larger than a decompressor's buffer.
fn create_csv() -> String {
    let mut random = Dice(1);
    let mut text = "id,code\n".to_owned();
    for id in 0..ROW_COUNT {
        let [first, second, third, fourth] = [(); 4].map(|()| random.below(1 << 31));
        text += &format!("{id},{first:x}-{second:x}-{third:x}-{fourth:x}\n");
    }
    text
}

#[test]
fn a_file_that_is_modified_while_it_is_read_fails_in_every_format() {
    let scratch = Scratch::new();
    scratch.write("source.csv", create_csv());
    scratch.write("in.zip", zipped(&[("rows.csv", &scratch.read("source.csv"))]));
    scratch.write("job.yaml", "source: {file: {path: source.csv}}\nsink: {file: {path: '${out}'}}");

    for name in ["in.csv", "in.jsonl", "in.csv.gz", "in.parquet", "in.arrow", "in.xlsx", "in.zip"] {
        if name != "in.zip" {
            scratch.hakobu(&["run", "job.yaml", "--chunk-bytes", "65536", "--var", &format!("out={name}")]).succeeds();
        }
        let original = std::fs::read(scratch.path(name)).unwrap();

        // A workbook is read completely before its first batch, and a small archive may be.
        let points: &[usize] = if matches!(name, "in.xlsx" | "in.zip") { &[0] } else { &[0, 1] };
        for modification in [Modification::Truncate, Modification::Overwrite, Modification::Append] {
            for batches_before in points {
                scratch.write(name, &original);
                let modify = || modify_file(&scratch.path(name), modification);
                let result = read_file(&scratch, name, *batches_before, modify);
                assert!(
                    result.as_ref().is_err_and(|error| error.contains(name) && error.contains("changed while")),
                    "{name}, {modification:?} after {batches_before} batches: {result:?}"
                );
            }
        }
    }
}

#[test]
fn an_open_file_that_is_replaced_by_a_rename_is_read_completely() {
    let scratch = Scratch::new();
    scratch.write("in.csv", create_csv());
    scratch.write("next.csv", "id,code\n1,a\n");
    let rename = || std::fs::rename(scratch.path("next.csv"), scratch.path("in.csv")).unwrap();

    assert_eq!(read_file(&scratch, "in.csv", 1, rename), Ok(ROW_COUNT));
    copy(&scratch, "in.csv", json!([]), "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), "id,code\n1,a\n");
}
