use arrow::array::{Array, AsArray, StringViewArray};
use proptest::prelude::*;

use crate::json::path::{Extractor, Form, Path};

const VALUE: &str = r#"|"(x|あ|y{14,15}|z{29,32}|\\["\\nt/x]|\\u00e9|\t){0,4}"?|-?(0|7|07|12|3{29,33})?(\.|\.5)?(e2)?|null|nul|true| 1|\[(1|1,"a")?\]|\{"c":1\}"#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn rows_together_give_what_each_does_alone(
        frame in prop::sample::select(vec![
            r#"{"a":<,"b":{"c":>,"d":[<,>]}}"#,
            r#" { "a" : <, "a key that is longer than one window of bytes": [>], "a": {"c": >} } "#,
            "[<,>]",
            "<",
        ]),
        values in prop::collection::vec((VALUE, prop_oneof!["[1-9]", VALUE]), 16..150),
        paths in prop::sample::subsequence(vec!["$", "a", "a.c", "b", "b.c", "b.d", "b.d[1]", "[0]"], 1..4),
    ) {
        let texts = values.iter().map(|(one, other)| frame.replace('<', one).replace('>', other));
        let texts = StringViewArray::from_iter_values(texts);
        let extractor = Extractor::new(paths.iter().map(|path| (Path::new(path).unwrap(), Form::Text)).collect());
        let (columns, faults) = extractor.extract(&texts).unwrap();
        for row in 0..texts.len() {
            let (alone, fault) = extractor.extract(&vec![texts.value(row)].into()).unwrap();
            let reason = faults.iter().find(|fault| fault.row == row).map(|fault| &fault.reason);
            prop_assert_eq!(reason, fault.first().map(|fault| &fault.reason));
            for (column, alone) in columns.iter().zip(alone) {
                prop_assert_eq!(&column.as_string_view().slice(row, 1), alone.as_string_view());
            }
        }
    }
}
