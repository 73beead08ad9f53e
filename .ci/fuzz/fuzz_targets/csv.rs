//! Any text is cut into cells without a panic, and alike by the bitwise scan and the bytewise one.
#![no_main]

use hakobu_connectors::file::csv::{Dialect, Tokens};

fn cells(dialect: &Dialect, text: &[u8]) -> (Vec<(u32, Option<usize>, Vec<String>)>, bool) {
    let tokens = Tokens::new(dialect, text);
    let rows =
        tokens.records.iter().map(|record| (record.line, tokens.malformed_cell(record), tokens.texts(text, record)));
    (rows.collect(), tokens.unclosed)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let plain = Dialect::new(b',');
    cells(&Dialect { escape: Some(b'\\'), comment: Some(b'#'), ..plain }, text);
    cells(&Dialect { quote: None, ..plain }, text);
    // An escape that never occurs changes nothing but the scan.
    if !text.contains(&1) {
        assert_eq!(cells(&plain, text), cells(&Dialect { escape: Some(1), ..plain }, text));
    }
});
