use std::io::{Read, Write};

use proptest::prelude::*;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::sheet_as_csv;
use super::styles::{Shown, of_code};
use crate::Context;
use crate::file::storage::InputFile;
use crate::spool::temporary_file;

const BOOK: &str = r#"<workbook><sheets><sheet name="S" r:id="a"/></sheets></workbook>"#;
const STYLES: &str = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="[h]:mm"/></numFmts>
    <cellXfs><mc:AlternateContent><mc:Choice><xf numFmtId="22"/></mc:Choice><mc:Fallback><xf/></mc:Fallback></mc:AlternateContent>
    <xf numFmtId="22"><alignment/></xf><xf numFmtId="164"/></cellXfs></styleSheet>"#;

/// Its parts are stored as they are.
fn workbook(rows: &str, strings: &str) -> Vec<u8> {
    let link = |kind, target| format!(r#"<Links><Relationship Id="a" Type="x/{kind}" Target="{target}"/></Links>"#);
    let parts = [
        ("_rels/.rels", link("officeDocument", "/xl/book.xml")),
        ("xl\\_rels\\book.xml.rels", link("worksheet", "../xl/%53heet.xml")),
        ("xl/book.xml", BOOK.to_owned()),
        ("xl/styles.xml", STYLES.to_owned()),
        ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
        ("xl/sheet.xml", format!("<worksheet><cols><col/></cols><sheetData>{rows}</sheetData></worksheet>")),
    ];
    let mut archive = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (path, xml) in parts {
        archive.start_file(path, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn csv_of(workbook: &[u8]) -> Result<String, String> {
    let (mut file, context, mut text) = (temporary_file().unwrap(), Context::default(), String::new());
    file.write_all(workbook).unwrap();
    let converted = sheet_as_csv(&InputFile::temporary("in.xlsx".to_owned(), file).unwrap(), None, 0, &context);
    let (csv, _) = converted.map_err(|error| error.to_string())?;
    csv.stream(&context).unwrap().reader.read_to_string(&mut text).unwrap();
    Ok(text.replacen('\u{FEFF}', "", 1))
}

/// The same XML, in a spelling that only the library reads.
fn prefixed(xml: &str) -> String {
    xml.replace('<', "<x:").replace("<x:/", "</x:").replace("<x:!", "<!")
}

#[test]
fn each_kind_of_cell_gives_its_value() {
    let cells = [
        ("><v>12345678901234567890</v>", "12345678901234567890"),
        ("><v>-1.5E+3</v>", "-1500"),
        (r#" t="n"><v> 007 </v>"#, "7"),
        ("><f>A1&amp;B1</f><v>0.30000000000000004</v>", "0.3"),
        (r#" s="1"><v>59</v>"#, "1900-02-28"),
        (r#" s="1"><v>60</v>"#, "1900-02-29"),
        (r#" s="1"><v>61.5</v>"#, "1900-03-01 12:00:00"),
        (r#" s="1"><v>46090.9999999999</v>"#, "2026-03-10"),
        (r#" s="1"><v>2958465</v>"#, "9999-12-31"),
        (r#" s="1"><v>2958466</v>"#, "2958466"),
        (r#" s="1"><v>0.50000579</v>"#, "12:00:00.500"),
        (r#" s="2"><v>-1.25</v>"#, "-30:00:00"),
        (r#" t="b"><v>0</v>"#, "false"),
        (r#" t="e"><v>#N/A</v>"#, "#N/A"),
        (r#" t="d"><v>2026-03-09T01:02:03</v>"#, "2026-03-09T01:02:03"),
        (r#" t="str"><v>a&lt;&#x42;<![CDATA[&]]></v>"#, "a<B&"),
        (r#" t="inlineStr"><is><t> _xD83D__xDE00__x005F_x000D_ _x1_</t></is>"#, "😀_x000D_ _x1_"),
        (r#" t="s"><v>0</v>"#, "\" a\""),
        (r#" t="s"><v>1</v>"#, "東京都"),
        (r#" t="s"><v>2</v>"#, "大阪"),
        (r#" t="s"><v>3</v>"#, ""),
    ];
    let strings = concat!(
        r#"<si><t xml:space="preserve"> a</t></si><si><r><rPr><b/></rPr><t>東京</t></r><r><t>都</t></r></si>"#,
        r#"<si><t>大阪</t><rPh sb="0" eb="2"><t>オオサカ</t></rPh><phoneticPr fontId="1"/></si><si/>"#
    );
    for (cell, expected) in cells {
        let row = format!(r#"<row><c r="A1"{cell}</c></row>"#);
        assert_eq!(csv_of(&workbook(&row, strings)).unwrap(), expected);
        assert_eq!(csv_of(&workbook(&prefixed(&row), &prefixed(strings))).unwrap(), expected);
    }
}

#[test]
fn cells_keep_their_places() {
    let rows = r#"<row r="2"><c r="B2"/><c><v>1</v></c><c r="E2"><v>2</v></c></row><row/><row><c/><c/><c/><c><v>3</v></c></row>"#;
    assert_eq!(csv_of(&workbook(rows, "")).unwrap(), "\n1,,2\n\n,3");
    let rows = "<row><c/><c><v>1</v></c></row>".repeat(17_000) + "<row><c><v>2</v></c></row>";
    assert!(csv_of(&workbook(&rows, "")).unwrap() == ",1\n".repeat(17_000) + "2");
}

#[test]
fn damage_is_refused() {
    let cells = [
        (r#"<c r="B1"/><c r="A1"/>"#, "out of order"),
        (r#"<c r="XFE1"/>"#, "address is wrong"),
        ("<cell><v>1</v></cell>", "`cell` stands for `c`"),
        (r#"<c t="s"><v>1</v></c>"#, "row 1, column 1: its text is missing"),
        (r#"<c t="s"><v>first</v></c>"#, "not of its type"),
        (r#"<c t="n"><v>1,5</v></c>"#, "not of its type"),
        ("<c><v>1</c>", "damaged"),
    ];
    for (cells, expected) in cells {
        let error = csv_of(&workbook(&format!("<row>{cells}</row>"), "<si><t>a</t></si>")).unwrap_err();
        assert!(error.starts_with("cannot read in.xlsx") && error.contains(expected), "{error}");
    }
    let rows = format!("<row><c><v>424242</v></c></row>{}", " ".repeat(200_000));
    let mut changed = workbook(&format!("{rows}</sheetData><sheetData>{rows}"), "");
    let digit = memchr::memmem::find(&changed, b"424242").unwrap();
    changed[digit] = b'5';
    assert!(csv_of(&changed).unwrap_err().contains("checksum"));
    assert!(csv_of(b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1").unwrap_err().contains("password"));
}

#[test]
fn a_format_tells_a_time_from_a_number() {
    let numbers = [
        "General",
        "G/標準",
        "G/通用格式",
        "Standard",
        "#,##0.00 EUR",
        "CHF 0",
        "0 g",
        "0E0",
        "0.0E+00",
        "#,##0\"yen\"",
        "[Red]0\\m;d",
        "[$¥-411]0_d",
        "[DBNum1]0",
        "@",
        "0\"",
        "",
    ];
    numbers.into_iter().for_each(|code| assert_eq!(of_code(code), Shown::Number, "{code}"));
    let times = [
        "yyyy/m/d",
        "m/d 0:00",
        "\"R\"0e.mm",
        "gee.mm.01",
        "yyyy-mm-dd 00:00",
        "[$-411]GGGE",
        "(aaa)",
        "\"令和\"e",
        "A/P",
    ];
    times.into_iter().for_each(|code| assert_eq!(of_code(code), Shown::Time, "{code}"));
    let clocks = ["mm:ss.000", "mm:ss,000", "[$-F400]h:mm\\ AM/PM", "[Magenta]s"];
    clocks.into_iter().for_each(|code| assert_eq!(of_code(code), Shown::Clock, "{code}"));
    ["[h]:mm", "[Red][mm]:ss"].into_iter().for_each(|code| assert_eq!(of_code(code), Shown::Duration, "{code}"));
}

fn text() -> impl Strategy<Value = String> {
    "<t( xml:space=\"preserve\")?>([a, \"\r\n>あ]|&amp;|_x000D_|<!--/t-->){0,4}</t>"
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_usual_spelling_reads_as_any_other(
        cells in prop::collection::vec(prop_oneof![
            "<c( s=\"[0-3]\")?( t=\"(n|s|b|str|inlineStr)\")?(/>|><v>[0-2]{0,2}(\\.5)?</v></c>)",
            text().prop_map(|text| format!("<c t=\"inlineStr\"><is>{text}</is></c>")),
        ], 0..5),
        strings in prop::collection::vec((text(), "(<rPh sb=\"0\"><t>ア</t></rPh>){0,2}(<phoneticPr fontId=\"1\"/>)?"), 23),
    ) {
        let row = format!("<row>{}</row>", cells.concat());
        let strings: String = strings.iter().map(|(text, reading)| format!("<si>{text}{reading}</si>")).collect();
        prop_assert_eq!(csv_of(&workbook(&row, &strings)), csv_of(&workbook(&prefixed(&row), &prefixed(&strings))));
    }
}
