//! The first line is a path and the rest a document. What passes for JSON is JSON, and so is what is taken from it.
#![no_main]

use hakobu_sql::json::path::{Extractor, Form, Path};
use hakobu_sql::json::scan::validate;
use hakobu_sql::kernel::as_text;

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (path, json) = input.split_once('\n').unwrap_or(("a[0].b", input));
    assert!(validate(json.as_bytes()).is_err() || is_json(json));
    let Ok(path) = Path::new(path) else { return };
    let extractor = Extractor::new(vec![(path.clone(), Form::Json), (path, Form::Text)]);
    let (columns, _) = extractor.extract(&vec![json].into()).unwrap();
    assert!(as_text(&columns[0]).unwrap().iter().flatten().all(is_json));
});
