use proptest::prelude::*;

use super::*;
use crate::text::Padded;

/// With digits after it, which must not be read.
fn padded<T>(text: &str, read: impl FnOnce(Padded) -> T) -> T {
    read(Padded::new(format!("{text}{}", "7.".repeat(20)).as_bytes(), 0..text.len()))
}

/// What [`PlainRows`] should make of a text.
fn plain(text: &str) -> Option<Plain> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    let has_form = unsigned.len() <= 24 && !unsigned.ends_with('.') && digits.bytes().all(|byte| byte.is_ascii_digit());
    let digits = digits.parse::<i64>().ok().filter(|_| has_form)?.cast_unsigned();
    Some(Plain { digits, decimals: fraction.len(), negative: unsigned.len() < text.len() })
}

fn printed(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    print(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn a_zero_keeps_its_sign_however_it_is_spelled() {
    for text in ["-0", "-0.00000000000000000000", "－０", "-0e5"] {
        assert_eq!(read_double(text, None).unwrap().map(f64::to_bits), Some((-0f64).to_bits()), "{text}");
    }
}

#[test]
fn longs_as_people_type_them() {
    for (text, value) in [
        ("+007", 7),
        ("12.0", 12),
        ("1e3", 1000),
        ("1,234", 1234),
        ("　－１２ ", -12),
        ("-9223372036854775808", i64::MIN),
    ] {
        assert_eq!(read_long(text, None), Ok(Some(value)), "{text}");
    }
    for text in
        ["2.6", "12,5", "0,123", "1,23,456", "9223372036854775808", "-", ".", "1e", "1 2", "0x10", "1e999999999"]
    {
        assert!(read_long(text, None).is_err(), "{text}");
    }
    assert_eq!(read_long("1.234", Some(DecimalMark::Comma)), Ok(Some(1234)));
    assert_eq!(read_long(" ", None), Ok(None));
}

#[test]
fn a_lone_comma_needs_a_decimal_mark() {
    for text in ["1,234", "12,5", "1.234,5"] {
        assert!(read_double(text, None).unwrap_err().contains("decimal_mark"), "{text}");
    }
    assert_eq!(read_double("1,234,567", None), Ok(Some(1_234_567.0)));
    assert_eq!(read_decimal("1.234,5", 9, 2, Some(DecimalMark::Comma)), Ok(Some(123_450)));
    assert_eq!(read_decimal("1,234", 9, 2, Some(DecimalMark::Point)), Ok(Some(123_400)));
}

#[test]
fn a_double_keeps_every_digit_or_fails() {
    for text in [
        "9007199254740993",
        "1e400",
        "1e-400",
        "NaN",
        "inf",
        "0.10000000000000000001",
        "3e-324",
        "1.2345678901234567891E5",
    ] {
        assert!(read_double(text, None).is_err(), "{text}");
    }
    for text in ["0.10000000000000001", "1.000000e-01", "+100E-3", "1.000000000000000056e-01", "１ｅ－１"] {
        assert_eq!(read_double(text, None), Ok(Some(0.1)), "{text}");
    }
    for text in ["584118418194602.2", "584118418194602.3"] {
        assert_eq!(read_double(text, None), Ok(Some(584_118_418_194_602.0 + 0.25)), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn doubles_agree_with_the_standard_library(text in "-?[0-9]{1,8}(\\.[0-9]{1,7})?(e-?[0-9]{1,2})?") {
        prop_assert_eq!(read_double(&text, None), Ok(text.parse::<f64>().ok()));
    }

    #[test]
    fn doubles_survive_printing(value in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::NEGATIVE) {
        let text = printed(|out| print_float(value, out));
        prop_assert!(!text.contains('e'));
        prop_assert_eq!(read_double(&text, None), Ok(Some(value)));
    }

    #[test]
    fn decimals_survive_printing(value in any::<i128>(), cut in 1u32..127, scale in 0u8..=38) {
        let value = value >> cut;
        let text = printed(|out| print_decimal(value, scale, out));
        prop_assert_eq!(read_decimal(&text, 38, scale, None), Ok(Some(value)));
    }

    #[test]
    fn short_decimals_print_as_long_ones_do(value in any::<i128>(), cut in 60u32..128, scale in 0u8..17) {
        let value = value >> cut;
        let mut slot = [0; 16];
        let short = ShortDecimals::new(scale).and_then(|short| short.print(ShortDecimals::digits(&[value])[0], value < 0, &mut slot));
        prop_assert_eq!(short.is_some(), scale < 14 && value.abs() < 10i128.pow(14));
        if let Some(span) = short {
            prop_assert_eq!(String::from_utf8_lossy(&slot[span.range()]), printed(|out| print_decimal(value, scale, out)));
        }
    }

    #[test]
    fn many_rows_at_once_read_as_one_at_a_time(
        texts in prop_oneof![
            prop::collection::vec("-?[0-9]{0,9}[-./:é]?[0-9]{0,9}[.]?", 1..150),
            prop::collection::vec("-?[-./0-9]{0,8}", 1..150),
            prop::collection::vec("-?[0-9]{0,7}\\.?[0-9]{0,3}|[0-9]{12}", 1..150),
            prop::collection::vec("-?[0-9./]{0,3}[0-9]{0,7}[./]?[0-9]{0,5}", 1..150),
            prop::collection::vec("-?[0.]{0,8}(9223372036854775|1844674407370955|[0-9.]{16})[0-9]{0,4}", 1..150),
        ],
        point in prop::option::of(Just(b'.')),
    ) {
        let (column, mut rows) = (arrow::array::StringViewArray::from_iter_values(&texts), PlainRows::default());
        for (row, text) in texts.iter().enumerate() {
            if row % 64 == 0 {
                rows.read(&crate::text::PaddedColumn::new(&column), row, point);
            }
            prop_assert_eq!(rows.get(row), plain(text).filter(|plain| point.is_some() || plain.decimals == 0), "{}", text);
        }
    }

    #[test]
    fn a_long_plain_double_is_the_one_that_was_printed(
        values in prop::collection::vec((prop_oneof![0u64..1 << 52, 0u64..4, (1u64 << 52) - 4..1 << 52], 1005u64..1080), 40),
        decimals in 0usize..22,
    ) {
        for value in values.into_iter().map(|(mantissa, exponent)| f64::from_bits(exponent << 52 | mantissa)) {
            let (shortest, is_usual) = (value.to_string(), (0.001..1e9).contains(&value) && value.to_bits() << 12 >> 20 != 0);
            let changed = format!("{}7", &shortest[..shortest.len() - 1]);
            for text in [&shortest, &changed, &format!("{value:.decimals$}")] {
                let quick = plain(text).and_then(Plain::to_double);
                prop_assert!(quick.is_none() || read_double(text, None) == Ok(quick), "{}", text);
            }
            prop_assert!(!is_usual || value.to_bits().wrapping_add(9) << 12 >> 20 == 0 || plain(&shortest).and_then(Plain::to_double) == Some(value), "{}", shortest);
        }
    }

    #[test]
    fn a_usual_number_has_the_digits_that_it_shows(text in "-?[-.0019]{0,4}|-?[01]{1,20}(\\.[01]{1,14})?") {
        let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
        let has_form = regex::Regex::new(r"^-?(0|[1-9]\d{0,17})(\.\d+)?$").unwrap().is_match(&text);
        let is_usual = has_form && text.len() < 32 && (!text.starts_with('-') || text.contains(['1', '9']));
        let expected = Digits { whole: whole.len() as u64, fraction: fraction.len() as u64, ..Digits::default() };
        prop_assert_eq!(padded(&text, Digits::of_usual), is_usual.then_some(expected));
    }

    #[test]
    fn the_quick_path_agrees_with_the_general_one(text in "-?[0-9]{0,19}(\\.[0-9]{1,9})?", precision in 1u8..=38, scale in 0u8..=38) {
        let scale = scale.min(precision);
        let decimal = plain(&text).and_then(|plain| plain.to_decimal(&Scaling::new(precision, scale)));
        prop_assert!(decimal.is_none() || read_decimal(&text, precision, scale, None) == Ok(decimal));
        let (long, double) = (plain(&text).and_then(Plain::to_long), plain(&text).and_then(Plain::to_double));
        prop_assert!(long.is_none() || read_long(&text, None) == Ok(long));
        prop_assert!(double.is_none() || read_double(&text, None) == Ok(double));
    }

    #[test]
    fn a_padded_or_grouped_number_is_read_as_the_general_way_reads_it(
        text in " ?-? ?[019]{0,4}(\\.5)?[ \t]?|-?[019]{0,4}(,[059]{3}){0,6}(\\.[05]{0,4})?|[19]{1,3}(\\.[059]{3}){1,3}(,5)?|1[,.]000[,.0e]{0,4}",
        mark in prop::sample::select(vec![None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]),
    ) {
        let (grouped, general) = (Plain::of_dressed(&text, mark), Number::read(&text, mark));
        let spelled = |number: Plain| format!("{}{}e-{}", if number.negative { "-" } else { "" }, number.digits, number.decimals);
        prop_assert!(grouped.is_none_or(|number| Number::read(&spelled(number), None) == general));
        prop_assert!(grouped.is_some() || general.is_err() || !text.contains(',') || !text.contains('.') || mark == Some(DecimalMark::Comma) || text.len() > 22 || text.contains('e'));
    }

    #[test]
    fn a_column_of_doubles_prints_as_each_does_alone(
        numbers in prop::collection::vec((any::<i64>(), 10u32..64), 1..80),
        scale in 0i32..11,
        odd in prop::sample::select(vec![-0.0, f64::NAN, f64::NEG_INFINITY, 0.1 + 0.2, 1e-7, -1e-300, 1e22]),
    ) {
        let values = numbers.iter().map(|(number, cut)| (number >> (*cut).max(22)) as f64 / 10f64.powi(scale));
        let values: Vec<f64> = values.chain([odd]).collect();
        let kernel = crate::cast::text(&crate::Type::Double.field(""), &crate::time::Zone::utc()).unwrap();
        let texts = kernel.apply(&(std::sync::Arc::new(arrow::array::Float64Array::from(values.clone())) as _)).unwrap();
        for (text, value) in crate::kernel::as_text(&texts.values).unwrap().iter().zip(values) {
            prop_assert_eq!(text.unwrap(), value.to_string().replace("inf", "Infinity"));
        }
    }

    #[test]
    fn numbers_order_and_print_by_value(left in -99_999i32..99_999, right in -99_999i32..99_999) {
        let number = |value: i32| Number::read(&format!("{value}e-3"), None).unwrap().unwrap();
        prop_assert_eq!(number(left).cmp(&number(right)), left.cmp(&right));
        prop_assert_eq!(number(left).to_plain(), (f64::from(left) / 1000.0).to_string());
    }
}
