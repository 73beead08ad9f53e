//! Excel workbooks, read and written.

use rust_xlsxwriter::{Format, Workbook};
use serde_json::{Value, json};

use super::{as_json, copy, zipped};
use crate::support::Scratch;

#[test]
fn excel_cells_arrive_as_the_text_of_their_values() {
    let (scratch, mut workbook) = (Scratch::new(), Workbook::new());
    workbook.add_worksheet().set_name("memo").unwrap().write(0, 0, "nothing").unwrap();
    let sheet = workbook.add_worksheet().set_name("売上").unwrap();
    sheet.write(1, 1, "three\nline\ntitle").unwrap().write_row(3, 1, ["id", "day", "at", "n"]).unwrap();
    let (era, japanese, time) = (
        Format::new().set_num_format("[$-411]ggge\"年\"m\"月\"d\"日\""),
        Format::new().set_num_format_index(14),
        Format::new().set_num_format("h:mm"),
    );
    sheet
        .write(4, 1, "007")
        .unwrap()
        .write_with_format(4, 2, 46090, &era)
        .unwrap()
        .write_with_format(4, 3, 0.378_472_222_222, &time)
        .unwrap()
        .write(4, 4, 0.1 + 0.2)
        .unwrap();
    sheet
        .write(6, 1, "a,\"b\"\n")
        .unwrap()
        .write_with_format(6, 2, 46090.5, &japanese)
        .unwrap()
        .write(7, 1, "x")
        .unwrap()
        .write(7, 4, "n/a")
        .unwrap();
    workbook.save(scratch.path("in.xlsx")).unwrap();
    let steps = json!([{"columns": ["id", "day", "at", {"name": "n", "type": "double"}]}]);
    let source = json!({"file": {"path": "in.xlsx", "sheet": "売上"}});
    scratch.run(&json!({"source": source, "steps": steps, "sink": {"file": {"path": "out.csv"}}, "bad_rows": {"max": 1, "path": "bad.jsonl"}})).succeeds();
    assert_eq!(
        scratch.read("out.csv"),
        "id,day,at,n\n007,2026-03-09,09:05:00,0.3\n\"a,\"\"b\"\"\n\",2026-03-09 12:00:00,,\n"
    );
    assert!(scratch.read("bad.jsonl").contains("\"line\":8,"));
}

#[test]
fn a_sheet_keeps_late_hours_and_its_columns_under_given_names() {
    let (scratch, mut workbook) = (Scratch::new(), Workbook::new());
    let sheet = workbook.add_worksheet();
    sheet.write(0, 1, "one@example.jp").unwrap();
    sheet.write_with_format(0, 2, 25.5 / 24.0, &Format::new().set_num_format("h:mm")).unwrap();
    workbook.save(scratch.path("in.xlsx")).unwrap();
    let run = |names: Value| {
        scratch.run(
            &json!({"source": {"file": {"path": "in.xlsx", "header": names}}, "sink": {"file": {"path": "out.csv"}}}),
        )
    };
    run(json!(["memo", "mail", "ends"])).fails(1, "3 names for 2 columns");
    run(json!(["mail", "ends"])).succeeds();
    assert_eq!(scratch.read("out.csv"), "mail,ends\none@example.jp,25:30:00\n");
}

#[test]
fn a_1904_workbook_with_furigana_and_a_built_in_japanese_date() {
    let scratch = Scratch::new();
    let relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let relation = |kind: &str, target: &str| {
        format!(r#"<Relationships><Relationship Id="r1" Type="{relations}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let cells = r#"<row r="1"><c r="A1" t="inlineStr"><is><t>name</t></is></c><c r="B1" t="inlineStr"><is><t>day</t></is></c></row>
                   <row r="2"><c r="A2" t="s"><v>0</v></c><c r="B2" s="1"><v>44628</v></c></row>"#;
    let members = [
        ("_rels/.rels", &*relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &relation("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            &format!(
                r#"<workbook xmlns:r="{relations}"><workbookPr date1904="1"/><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets></workbook>"#
            ),
        ),
        ("xl/styles.xml", r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="58"/></cellXfs></styleSheet>"#),
        ("xl/sharedStrings.xml", r#"<sst><si><t>東京</t><rPh sb="0" eb="2"><t>トウキョウ</t></rPh></si></sst>"#),
        ("xl/worksheets/sheet1.xml", &format!("<worksheet><sheetData>{cells}</sheetData></worksheet>")),
    ];
    scratch.write("in.xlsx", zipped(&members));
    assert_eq!(as_json(&scratch, "in.xlsx"), "{\"name\":\"東京\",\"day\":\"2026-03-09\"}\n");
}

#[test]
fn a_written_workbook_keeps_text_and_every_digit() {
    let scratch = Scratch::new();
    let rows = "s,n,d,t\n=1+1,9007199254740993,1899-01-01,2026-03-09 14:05:00\n_x000D_,12,2026-03-09,\n";
    scratch.write("in.csv", rows);
    let steps = json!([{"columns": ["s", {"name": "n", "type": "long"}, {"name": "d", "type": "date"}, {"name": "t", "type": "timestamp"}]}]);
    copy(&scratch, "in.csv", steps, "out.xlsx").succeeds();
    copy(&scratch, "out.xlsx", json!([]), "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), rows);
}

#[test]
fn a_written_workbook_tells_the_hours_that_a_clock_repeats_apart() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "t\n2026-11-01T05:30:00Z\n2026-11-01T06:30:00Z\n");
    let (source, steps) =
        (json!({"file": {"path": "in.csv"}}), json!([{"cast": {"column": "t", "type": "timestamp"}}]));
    let sink = json!({"file": {"path": "out.xlsx"}});
    scratch.run(&json!({"timezone": "America/New_York", "source": source, "steps": steps, "sink": sink})).succeeds();
    copy(&scratch, "out.xlsx", json!([]), "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), "t\n2026-11-01 01:30:00\n2026-11-01T01:30:00-05:00\n");
}
