//! The encodings and checksums of the Parquet files that hakobu writes, and what other readers make of them.

use parquet::basic::Encoding;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde_json::{Value, json};

use super::copy;
use crate::support::{Scratch, skip};

/// The list and the binary column are written by the library, and the others by hakobu's page writer.
const QUERY: &str = "SELECT id, id % 3 AS category, 'name ' || id AS name, 'group ' || (id % 3) AS label, \
    nullif(id % 7, 0) * 1000003 * id AS sparse, id * 5e-1 AS half, id % 2 = 0 AS is_even, \
    make_array(id % 5, 1) AS items, decode(md5('' || id), 'hex') AS digest FROM input";

fn write_table(scratch: &Scratch, row_count: usize, sink: Value) -> ParquetMetaData {
    scratch.write("in.jsonl", (0..row_count).map(|id| format!("{{\"id\":{id}}}\n")).collect::<String>());
    let source = json!({"file": {"path": "in.jsonl"}});
    scratch.run(&json!({"source": source, "steps": [{"sql": QUERY}], "sink": {"file": sink}})).succeeds();
    ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(scratch.path("out.parquet")).unwrap()).unwrap()
}

#[test]
fn delta_encodings_are_used_only_on_request() {
    let scratch = Scratch::new();
    let portable = [Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY];
    for (plain_encoding, expects_portable) in [(json!(null), true), (json!(true), true), (json!(false), false)] {
        let mut sink = json!({"path": "out.parquet"});
        if !plain_encoding.is_null() {
            sink["plain_encoding"] = plain_encoding;
        }
        let metadata = write_table(&scratch, 3000, sink);
        let mut encodings = metadata.row_group(0).columns().iter().flat_map(|column| column.encodings());
        assert_eq!(encodings.all(|encoding| portable.contains(&encoding)), expects_portable);
    }
}

#[test]
fn a_flipped_bit_in_any_page_fails_the_run() {
    let scratch = Scratch::new();
    for compression in ["none", "snappy"] {
        let metadata = write_table(&scratch, 3000, json!({"path": "out.parquet", "compression": compression}));
        let original = std::fs::read(scratch.path("out.parquet")).unwrap();

        for column in metadata.row_group(0).columns() {
            let (start, length) = column.byte_range();
            // These are the last bytes of the last data page and of the dictionary page.
            let mut offsets = vec![(start + length) as usize - 1];
            offsets.extend(column.dictionary_page_offset().map(|_| column.data_page_offset() as usize - 1));
            for offset in offsets {
                let mut corrupt = original.clone();
                corrupt[offset] ^= 1;
                scratch.write("corrupt.parquet", corrupt);
                copy(&scratch, "corrupt.parquet", json!([]), "out.jsonl").fails(1, "checksum");
            }
        }
    }
}

#[test]
fn other_readers_return_the_same_values() {
    const SCRIPT: &str = r#"
import duckdb, fastparquet, hashlib, pandas, polars, pyarrow.parquet

ids = range(30000)
expected = {
    "id": list(ids),
    "category": [i % 3 for i in ids],
    "name": [f"name {i}" for i in ids],
    "label": [f"group {i % 3}" for i in ids],
    "sparse": [i % 7 * 1000003 * i if i % 7 else None for i in ids],
    "half": [i / 2 for i in ids],
    "is_even": [i % 2 == 0 for i in ids],
    "items": [[i % 5, 1] for i in ids],
    "digest": [hashlib.md5(str(i).encode()).digest() for i in ids],
}
frame = fastparquet.ParquetFile("out.parquet").to_pandas()
results = {
    "pyarrow": pyarrow.parquet.read_table("out.parquet", page_checksum_verification=True).to_pydict(),
    "polars": polars.read_parquet("out.parquet").to_dict(as_series=False),
    "duckdb": dict(zip(expected, map(list, zip(*duckdb.sql("FROM 'out.parquet'").fetchall())))),
    "fastparquet": {name: [None if v is pandas.NA else v for v in frame[name].tolist()] for name in frame},
}
for reader, columns in results.items():
    for name, values in expected.items():
        assert columns[name] == values, (reader, name, columns[name][:9])
"#;

    let scratch = Scratch::new();
    write_table(&scratch, 30_000, json!({"path": "out.parquet"}));
    run_python(&scratch, SCRIPT);
}

fn run_python(scratch: &Scratch, script: &str) {
    if scratch.shell("python3 -c 'import duckdb, fastparquet, polars, pyarrow'").status != 0 {
        return skip(
            "duckdb, fastparquet, polars or pyarrow is not installed, so other Parquet readers are not tested",
        );
    }
    scratch.write("compare.py", script);
    scratch.shell("python3 compare.py").succeeds();
}

#[test]
fn strings_whose_cardinality_changes_are_read_back_by_fastparquet() {
    const SCRIPT: &str = r#"
import fastparquet, pandas, pyarrow.parquet

expected = pandas.read_csv("in.csv", dtype=str).fillna("").to_dict("list")
assert fastparquet.ParquetFile("1.parquet").to_pandas().fillna("").to_dict("list") == expected

# This reader requires the entries of a dictionary to be distinct.
table = pyarrow.parquet.read_table("1.parquet", read_dictionary=["rising"])
assert table["rising"].to_pylist() == expected["rising"]
"#;

    let scratch = Scratch::new();
    let mut csv = "rising,falling,late\n".to_owned();
    for row in 0..50_000 {
        let repeated = format!("r{}", row % 3);
        let distinct = format!("d{:050}", row % 30_000);
        csv += &match row {
            ..10_000 | 45_000.. => format!("{repeated},{distinct},\n"),
            _ => format!("{distinct},{repeated},{distinct}\n"),
        };
    }
    scratch.write("in.csv", csv);
    scratch.write("job.yaml", "source: {file: {path: in.csv}}\nsink: {file: {path: '${out}'}}");
    for threads in ["1", "4"] {
        let output = format!("out={threads}.parquet");
        scratch
            .hakobu(&["run", "job.yaml", "--chunk-bytes", "200000", "--threads", threads, "--var", &output])
            .succeeds();
    }

    let [one_thread, four_threads] = ["1.parquet", "4.parquet"].map(|name| std::fs::read(scratch.path(name)).unwrap());
    assert!(one_thread == four_threads);
    run_python(&scratch, SCRIPT);
}

#[test]
fn runs_that_add_to_a_directory_keep_its_string_encodings() {
    const SCRIPT: &str = r#"
import os, pandas

expected = pandas.concat(pandas.read_csv(f"{run}.csv", dtype=str) for run in range(3))
actual = pandas.read_parquet(os.path.abspath("lake"), engine="fastparquet")
assert actual.fillna("").to_dict("list") == expected.fillna("").to_dict("list")
"#;

    let scratch = Scratch::new();
    for run in 0..3 {
        let mut csv = "id,rising,falling\n".to_owned();
        for row in 0..2000 {
            csv += &match run {
                0 => format!("i{row},repeated,d{row}\n"),
                1 => format!("i{row},d{row},repeated\n"),
                _ => format!("i{row},,\n"),
            };
        }
        let input_name = format!("{run}.csv");
        scratch.write(&input_name, csv);
        scratch.hakobu(&["copy", &input_name, "lake/"]).succeeds();
    }

    let manifest: Value = serde_json::from_str(&scratch.read("lake/_hakobu_manifest")).unwrap();
    let expected = json!({"id": "plain", "rising": "dictionary", "falling": "plain"});
    assert_eq!(manifest["schema"]["string_encodings"], expected);
    run_python(&scratch, SCRIPT);
}
