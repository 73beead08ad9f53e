//! A number is read alike by a cast and by the general readers, and prints as the number that it was.
#![no_main]

use hakobu_sql::Type;
use hakobu_sql::cast::{Options, literal};
use hakobu_sql::number::{DecimalMark, Digits, Number, print_decimal, read_decimal, read_double, read_long};
use hakobu_sql::text::Padded;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let followed = format!("{text}{}", "9.".repeat(16));
    let (alone, padded) = (Padded::from(text), Padded::new(followed.as_bytes(), 0..text.len()));
    assert_eq!(Digits::of(alone), Digits::of(padded));
    for mark in [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)] {
        let options = Options { decimal_mark: mark, ..Options::default() };
        let cast = |output| {
            let column = literal(Some(text), output, &options).ok()?;
            Some(column.is_valid(0).then(|| column.to_data().buffers()[0].to_vec()))
        };
        let bytes = |value: Option<i128>| value.map(|value| value.to_le_bytes().to_vec());
        assert_eq!(cast(Type::Long), read_long(text, mark).ok().map(|long| Some(long?.to_le_bytes().to_vec())));
        assert_eq!(cast(Type::Double), read_double(text, mark).ok().map(|double| Some(double?.to_le_bytes().to_vec())));
        let decimal = read_decimal(text, 38, 6, mark).ok();
        assert_eq!(cast(Type::Decimal { precision: 38, scale: 6 }), decimal.map(bytes));
        if let Some(Some(value)) = decimal {
            let mut printed = Vec::new();
            print_decimal(value, 6, &mut printed);
            assert_eq!(Number::read(&String::from_utf8_lossy(&printed), None), Number::read(text, mark));
        }
    }
});
