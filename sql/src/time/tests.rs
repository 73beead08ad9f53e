//! Formats and zones, checked against chrono and chrono-tz.

use chrono::{DateTime, Datelike, Offset, TimeZone};
use proptest::prelude::*;

use super::calendar::Date;
use super::spelled::read_any_spelling;
use super::*;

const ZONES: [&str; 6] =
    ["UTC", "Asia/Tokyo", "America/New_York", "Europe/London", "Australia/Lord_Howe", "Asia/Kolkata"];
/// 1950 to 2037, where both libraries know every rule and offsets are whole minutes.
const MODERN: std::ops::Range<i64> = -631_152_000..2_145_916_800;

fn read(format: &str, text: &str) -> Result<String, Reason> {
    let utc = Zone::utc();
    Ok(Format::new(format).unwrap().read(text, &utc)?.unwrap().instant(&utc).to_text(&utc))
}

#[test]
fn formats_are_read_as_ruby_does() {
    for (format, text, expected) in [
        ("%d %b %y %l:%M %p", "9 MAR 26 2:05 pm", "2026-03-09T14:05:00Z"),
        ("%F %T.%L", "2026-03-09 14:05:00.1234567891", "2026-03-09T14:05:00.123456789Z"),
        ("%Y%m%d%H%M%S%L", "20260309140500250", "2026-03-09T14:05:00.250Z"),
        ("%F %R %Z", "2026-07-01 12:00 America/New_York", "2026-07-01T16:00:00Z"),
        ("%Y（%m）", "２０２６（３）", "2026-03-01T00:00:00Z"),
        ("%Q", "-1", "1969-12-31T23:59:59.999Z"),
        ("%H:%M", "9:5", "1970-01-01T09:05:00Z"),
    ] {
        assert_eq!(read(format, text).as_deref(), Ok(expected), "{format}");
    }
}

#[test]
fn doubtful_text_is_refused() {
    for (format, text) in [
        ("%F %Z", "2026-03-09 CST"),
        ("%F %Z", "2026-03-09 XYZ"),
        ("%Y/%m/%d", "26/3/9"),
        ("%Y%m%d", "2024111"),
        ("%a %F", "Tue 2026-03-09"),
        ("%I %p", "13 pm"),
        ("%Y %j", "2026 366"),
    ] {
        assert!(read(format, text).is_err(), "{text}");
    }
}

#[test]
fn spellings_without_a_format() {
    let tokyo = Zone::named("Asia/Tokyo").unwrap();
    for text in [
        "2026/3/9 14:05",
        "2026年3月9日 14時5分",
        "20260309T140500",
        "2026-03-09 5:05:00 UTC",
        "2026.03.09 2:05 PM JST",
        "2026-03-09T00:05-0500",
    ] {
        let instant = read_spelled(text, &tokyo).unwrap().unwrap().instant(&tokyo);
        assert_eq!(instant.to_text(&tokyo), "2026-03-09T14:05:00+09:00", "{text}");
    }
    for text in ["03/04/2026", "26-03-09", "2026-03", "2026-03-091", "2026-03-09 14", "2026-03/09", "1701444645"] {
        assert!(read_spelled(text, &tokyo).unwrap_err().contains("format"), "{text}");
    }
}

#[test]
fn summer_time_goes_on_to_the_year_9999() {
    let zone = Zone::named("America/New_York").unwrap();
    for year in [2100, 2499, 2500, 9999] {
        assert_eq!(zone.offset_at(Date { year, month: 7, day: 1 }.to_days() * DAY), -4 * 3600);
        assert_eq!(zone.offset_at(Date { year, month: 12, day: 31 }.to_days() * DAY), -5 * 3600);
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_calendar_agrees_with_chrono(seconds in SECONDS_IN_RANGE) {
        let theirs = DateTime::from_timestamp(seconds, 0).unwrap();
        let ours = Date::from_days(seconds.div_euclid(DAY));
        prop_assert_eq!(ours, Date { year: theirs.year().into(), month: theirs.month(), day: theirs.day() });
        prop_assert_eq!(ours.checked_days(), Ok(seconds.div_euclid(DAY)));
    }

    #[test]
    fn printing_agrees_with_chrono(
        seconds in MODERN,
        zone in prop::sample::select(&ZONES[..]),
        format in "(%[-_0]?[YyCmdejHkIlMSuwUWGV][ /年]?|%[spPaAbBzFTRD%]|%:z){0,6}%[YmdHMS]",
    ) {
        let theirs = zone.parse::<chrono_tz::Tz>().unwrap().timestamp_opt(seconds, 0).unwrap();
        let ours = Format::new(&format).unwrap().to_text(Instant { seconds, nanos: 0 }, &Zone::named(zone).unwrap());
        prop_assert_eq!(ours, theirs.format(&format).to_string());
    }

    #[test]
    fn what_chrono_prints_is_read_back(
        seconds in MODERN,
        zone in prop::sample::select(&ZONES[..]),
        format in prop::sample::select(vec![
            "%F %T %z", "%Y%m%d%H%M%S%:z", "%a, %e %B %Y %l:%M:%S %p %z", "%G-W%V-%u %T%z", "%Y %j %T %z",
            "%Y %U %w %T %z", "%Y %W %a %T %z", "%C%y/%-m/%-d %-H:%-M:%-S %Z", "%s",
        ]),
    ) {
        let text = zone.parse::<chrono_tz::Tz>().unwrap().timestamp_opt(seconds, 0).unwrap().format(format).to_string();
        let zone = Zone::named(zone).unwrap();
        let reading = Format::new(format).unwrap().read(&text, &zone).unwrap().unwrap();
        prop_assert_eq!(reading.instant(&zone).seconds, seconds);
    }

    #[test]
    fn local_times_agree_with_chrono_tz(year in 1980i64..2037, month in prop::sample::select(vec![3u32, 4, 10, 11]), zone in prop::sample::select(&ZONES[..])) {
        let (theirs, ours) = (zone.parse::<chrono_tz::Tz>().unwrap(), Zone::named(zone).unwrap());
        for day in 1..=30 {
            for half_hour in 0..8 {
                let local = Date { year, month, day }.to_days() * DAY + half_hour * 1800;
                let naive = |local| DateTime::from_timestamp(local, 0).unwrap().naive_utc();
                // A skipped time keeps the offset from before the gap.
                let offset = [local, local - 7200].into_iter().find_map(|local| theirs.offset_from_local_datetime(&naive(local)).earliest());
                prop_assert_eq!(ours.offset_of_local(local), offset.unwrap().fix().local_minus_utc());
            }
        }
    }

    #[test]
    fn quick_paths_agree_with_general_ones(text in "[12:][09]2[46][-/][01][0-9][-/][0-3][0-9]([ T][0-2][0-9]:[0-6]0:[0-9a]0(\\.[0-9]{0,11})?(Z|\\+09:00)?)?") {
        let (zone, format) = (Zone::utc(), Format::new("%Y/%m/%d %H:%M:%S").unwrap());
        prop_assert_eq!(read_spelled(&text, &zone), read_any_spelling(&text, &zone));
        prop_assert_eq!(format.read(&text, &zone), format.read_items(&text, &zone));
    }

    #[test]
    fn rfc_3339_is_read_back(seconds in SECONDS_IN_RANGE, nanos in 0u32..1_000_000_000, zone in prop::sample::select(&ZONES[..])) {
        let (instant, zone) = (Instant { seconds, nanos }, Zone::named(zone).unwrap());
        let text = instant.to_text(&zone);
        prop_assert_eq!(DateTime::parse_from_rfc3339(&text).unwrap().timestamp(), seconds);
        prop_assert_eq!(read_spelled(&text, &Zone::utc()).unwrap().unwrap().instant(&zone), instant);
    }

    #[test]
    fn a_column_prints_as_each_of_its_times_does(
        seconds in SECONDS_IN_RANGE.start - 99 * DAY..SECONDS_IN_RANGE.end + 99 * DAY,
        (nanos, cut) in (0u32..1_000_000_000, 0u32..10),
        zone in prop::sample::select(&ZONES[..]),
    ) {
        let (instant, zone) = (Instant { seconds, nanos: nanos - nanos % 10u32.pow(cut) }, Zone::named(zone).unwrap());
        let (one_row, mut date) = (arrow::array::Int8Array::from(vec![0]), Vec::new());
        let text = |printed: crate::Result<crate::Checked>| crate::kernel::as_text(&printed.unwrap().values).unwrap().value(0).to_owned();
        prop_assert_eq!(text(print_all_rfc3339(&one_row, |_| Ok(instant), &zone)), instant.to_text(&zone));
        print_date(seconds.div_euclid(DAY), &mut date);
        prop_assert_eq!(text(print_all_dates(&one_row, |_| seconds)).into_bytes(), date);
    }
}
