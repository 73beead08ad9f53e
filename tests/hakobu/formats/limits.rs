//! Input at and past the stated limits.

use std::io::Write;

use serde_json::{Value, json};

use super::copy;
use crate::support::Scratch;

#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory() {
    let scratch = Scratch::new();
    let keys: Vec<String> = (0..16_385).map(|key| format!("\"k{key}\":1")).collect();
    for (name, content, message) in [
        (
            "long.csv",
            format!("a,b\n1,\"{}", "x\n".repeat(34 << 20)),
            "line 2: the record is longer than the limit of 64 MiB",
        ),
        ("long.jsonl", format!("{{\"a\":\"{}\"}}", "x".repeat(65 << 20)), "64 MiB"),
        ("wide.csv", "a,".repeat(16_384) + "z\n", "16,384 columns"),
        ("wide.jsonl", format!("{{{}}}", keys.join(",")), "16,384 columns"),
        (
            "deep.jsonl",
            format!("{{\"a\":1}}\n{{\"a\":{}{}}}", "[".repeat(202), "]".repeat(202)),
            "line 2: the JSON is nested more than 200 deep",
        ),
    ] {
        scratch.write(name, content);
        scratch.write(
            "job.yaml",
            format!(
                "source: {{file: {{path: {name}}}}}\nsink: {{file: {{path: out.csv}}}}\nbad_rows: {{max: 9, path: bad}}"
            ),
        );
        scratch.shell("ulimit -d 2000000; hakobu run job.yaml --threads 2").fails(1, message);
    }
    scratch.write("job.yaml", "# ".repeat(3 << 20));
    scratch.hakobu(&["run", "job.yaml"]).fails(2, "4 MiB");
}

#[test]
fn copy_types_thousands_of_columns_in_a_moment() {
    let scratch = Scratch::new();
    let line = |prefix: &str| (0..5000).map(|column| format!("{prefix}{column}")).collect::<Vec<_>>().join(",");
    scratch.write("in.csv", format!("{}\n{}\n", line("c"), line("")));
    let started = std::time::Instant::now();
    assert!(scratch.command(&["copy", "in.csv", "out.jsonl"]).output().unwrap().status.success());
    assert!(scratch.read("out.jsonl").ends_with("\"c4999\":4999}\n"));
    assert!(started.elapsed().as_secs() < 30);
}

#[test]
fn many_bad_rows_keep_their_order_and_their_lines() {
    let scratch = Scratch::new();
    let is_good = |line: &usize| line.is_multiple_of(7);
    let lines = 2..6000;
    let format_line = |line: usize| if is_good(&line) { format!("{line},\"é\"\r\n") } else { format!("{line}\r\n") };
    scratch.write("in.csv", "a,b\r\n".to_owned() + &lines.clone().map(format_line).collect::<String>());
    scratch.write(
        "job.yaml",
        "source: {file: {path: in.csv}}\nsink: {file: {path: out.csv}}\nbad_rows: {max: 9999, path: bad.jsonl}",
    );
    scratch.hakobu(&["run", "job.yaml"]).succeeds();

    let expected: String = lines.clone().filter(is_good).map(|line| format!("{line},é\n")).collect();
    assert_eq!(scratch.read("out.csv"), format!("a,b\n{expected}"));

    let rejects = scratch.read("bad.jsonl");
    let bad_lines: Vec<usize> = lines.filter(|line| !is_good(line)).collect();
    assert_eq!(rejects.lines().count(), bad_lines.len());
    for (text, line) in rejects.lines().zip(bad_lines) {
        let reject: Value = serde_json::from_str(text).unwrap();
        assert_eq!((&reject["line"], &reject["row"]), (&json!(line), &json!(line.to_string())));
    }
}

#[test]
fn millions_of_short_rows_fail_within_a_memory_limit() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a,b,c\n".to_owned() + &"1\n".repeat(3_000_000));
    scratch.write("job.yaml", "source: {file: {path: in.csv}}\nsink: {file: {path: out.csv}}");
    scratch.shell("ulimit -d 1000000; hakobu run job.yaml --threads 6").fails(1, "line 2: has 1 cell");
}

fn write_workbook(scratch: &Scratch, rows: &str, shared_strings: &str) {
    let create_links = |kind, path| format!(r#"<r><Relationship Id="1" Type="/{kind}" Target="{path}"/></r>"#);
    let parts = [
        ("_rels/.rels", create_links("officeDocument", "book.xml")),
        ("_rels/book.xml.rels", create_links("worksheet", "sheet.xml")),
        ("book.xml", r#"<workbook><sheets><sheet name="a" id="1"/></sheets></workbook>"#.to_owned()),
        ("sheet.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
        ("sharedStrings.xml", format!("<sst>{shared_strings}</sst>")),
    ];

    // Compression would take most of the test's time.
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = zip::ZipWriter::new(std::fs::File::create(scratch.path("in.xlsx")).unwrap());
    for (name, content) in parts {
        archive.start_file(name, options).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
}

#[test]
fn an_excel_cell_past_the_limit_is_rejected() {
    let scratch = Scratch::new();
    let long_text = format!("<t>{}</t>", "x".repeat(65 << 20));

    write_workbook(&scratch, &format!("<row/><row><c><is>{long_text}</is></c></row>"), "");
    copy(&scratch, "in.xlsx", json!([]), "out.csv").fails(1, "row 2: a cell or a row is longer than the limit");

    write_workbook(&scratch, r#"<row><c t="s"><v>0</v></c></row>"#, &format!("<si>{long_text}</si>"));
    copy(&scratch, "in.xlsx", json!([]), "out.csv").fails(1, "shared string 1: a cell or a row is longer");
}

#[test]
fn short_rows_of_a_wide_sheet_are_read_in_several_batches() {
    let scratch = Scratch::new();
    let header = r#"<row><c><is><t>id</t></is></c><c r="ALL1"><is><t>last</t></is></c></row>"#;
    let rows: String = (1..=3000).map(|id| format!("<row><c><v>{id}</v></c></row>")).collect();
    write_workbook(&scratch, &(header.to_owned() + &rows), "");

    let source = json!({"file": {"path": "in.xlsx", "skip_rows": 0}});
    let steps = json!([{"columns": ["id", "last"]}]);
    scratch.run(&json!({"source": source, "steps": steps, "sink": {"file": {"path": "out.csv"}}})).succeeds();
    let expected: String = (1..=3000).map(|id| format!("{id},\n")).collect();
    assert_eq!(scratch.read("out.csv"), format!("id,last\n{expected}"));
}
