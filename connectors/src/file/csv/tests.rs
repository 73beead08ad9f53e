//! The tokenizer, checked against the `csv` crate and against its own bytewise twin.

use proptest::prelude::*;

use super::classify::BLOCK;
use super::scan::STRIP;
use super::{Dialect, Tokens};
use crate::file::text::count_lines;

/// Each record that is not a blank line, with the lines before it, and whether its quotes are sound.
fn records(dialect: &Dialect, text: &[u8]) -> Vec<(Vec<String>, u32, bool)> {
    let tokens = Tokens::new(dialect, text);
    let filled = tokens.records.iter().filter(|record| record.span.start < record.span.end);
    let sound = |record| {
        tokens.malformed_cell(record).is_none() && !(tokens.unclosed && record.span.end as usize == text.len())
    };
    filled.map(|record| (tokens.texts(text, record), record.line, sound(record))).collect()
}

fn read_by_csv_crate(text: &[u8], escape: Option<u8>) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).escape(escape).from_reader(text);
    reader.records().map(|record| record.unwrap().iter().map(str::to_owned).collect()).collect()
}

const NOISE: &str = "([a,\"\n]|\r\n|\r|あ|abcdefghijklmnopq){0,90}";

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_the_csv_crate_writes_is_read_back(rows in prop::collection::vec(prop::collection::vec("[a,\"\r\nあ ]{0,30}", 2..5), 0..12), escaped: bool) {
        let mut writer = csv::WriterBuilder::new().flexible(true).double_quote(!escaped).from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let dialect = Dialect { escape: escaped.then_some(b'\\'), ..Dialect::new(b',') };
        let read = records(&dialect, &writer.into_inner().unwrap());
        prop_assert!(read.iter().all(|(_, _, sound)| *sound));
        prop_assert_eq!(read.into_iter().map(|(cells, ..)| cells).collect::<Vec<_>>(), rows);
    }

    #[test]
    fn any_text_splits_as_the_csv_crate_splits_it(text in NOISE) {
        let (ours, theirs) = (records(&Dialect::new(b','), text.as_bytes()), read_by_csv_crate(text.as_bytes(), None));
        prop_assert_eq!(ours.len(), theirs.len());
        for ((cells, _, sound), theirs) in ours.iter().zip(&theirs) {
            prop_assert_eq!(cells.len(), theirs.len());
            prop_assert!(!sound || cells == theirs);
        }
    }

    #[test]
    fn the_bytewise_scanner_agrees(text in NOISE) {
        let bytewise = Dialect { comment: Some(b'#'), ..Dialect::new(b',') };
        prop_assert_eq!(records(&Dialect::new(b','), text.as_bytes()), records(&bytewise, text.as_bytes()));
    }

    #[test]
    fn the_end_of_a_strip_changes_nothing(text in NOISE, before in 0usize..400) {
        let (dialect, title) = (Dialect::new(b','), "x".repeat(STRIP * BLOCK - before - 1) + "\n");
        for dialect in [dialect, Dialect { comment: Some(b'#'), ..dialect }] {
            let later = records(&dialect, (title.clone() + &text).as_bytes()).into_iter().skip(1);
            let later: Vec<_> = later.map(|(cells, line, sound)| (cells, line - 1, sound)).collect();
            prop_assert_eq!(later, records(&dialect, text.as_bytes()));
        }
    }

    #[test]
    fn the_tail_tells_what_a_whole_scan_does(text in NOISE, tail_bytes in 0usize..60, is_bytewise: bool) {
        let (comment, escape) = (is_bytewise.then_some(b'a'), is_bytewise.then_some(b' '));
        let dialect = Dialect { comment, escape, counts_quoted_lines: false, ..Dialect::new(b',') };
        let end = dialect.last_end_by_tail(text.as_bytes(), tail_bytes);
        prop_assert!(end.is_none_or(|end| end == dialect.last_cut(text.as_bytes()).bytes));
    }

    #[test]
    fn a_cut_changes_neither_records_nor_lines(text in NOISE, seen in 0usize..400) {
        let (dialect, text) = (Dialect::new(b','), text.as_bytes());
        let seen = &text[..seen.min(text.len())];
        let cut = dialect.last_cut(&seen[..seen.iter().rposition(|byte| *byte != b'\r').map_or(0, |last| last + 1)]);
        prop_assert_eq!(cut.lines, count_lines(&text[..cut.bytes]));
        let mut parts = records(&dialect, &text[..cut.bytes]);
        parts.extend(records(&dialect, &text[cut.bytes..]).into_iter().map(|(cells, line, sound)| (cells, line + cut.lines as u32, sound)));
        prop_assert_eq!(parts, records(&dialect, text));
    }
}
