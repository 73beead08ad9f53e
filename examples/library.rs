//! Runs a pipeline from Rust, with a SQL function of our own.

use hakobu_engine::{Document, Settings};
use hakobu_sql::functions::from_kernel;
use hakobu_sql::kernel::map_text;
use hakobu_sql::{Kernel, Type, cast};

const INPUT: &str = "shop,zip\nA,〒100-0001\nB,5300001\nC,12\n";
const PIPELINE: &str = "
source: {file: {path: shops.csv}}
steps:
  - derive: {zip: postal_code(zip)}
bad_rows: {max: 1, path: rejects.jsonl}
sink: {file: {path: clean.csv}}
";

/// Writes a Japanese postal code in its usual form. Nulls never reach the closure, and an `Err` makes a bad row.
fn postal_code() -> Kernel {
    Kernel::on_text(Type::String, |column| {
        map_text(column, |text, out| {
            let digits: Vec<u8> = text.bytes().filter(u8::is_ascii_digit).collect();
            if digits.len() != 7 {
                return Err("a postal code has seven digits".into());
            }
            out.extend([&digits[..3], b"-", &digits[3..]].concat());
            Ok(())
        })
    })
}

pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("shops.csv"), INPUT)?;

    let function = from_kernel("postal_code(x)", &cast::Options::default(), |call| call.on_text(postal_code()));
    let settings = Settings { functions: vec![function], ..Settings::default() };
    let document = Document::parse(PIPELINE, &folder.path().join("shops.yaml"))?;
    let report = hakobu_engine::run_document(&document, &settings);
    report.error.map_or(Ok(()), Err)?;

    let output = std::fs::read_to_string(folder.path().join("clean.csv"))?;
    println!("{output}{} row(s) set aside", report.transfers[0].rejected);
    assert_eq!(output, "shop,zip\nA,100-0001\nB,530-0001\n");
    Ok(())
}
