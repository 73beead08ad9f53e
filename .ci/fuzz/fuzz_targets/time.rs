//! The first line is a format and the rest a time. Whatever is read can be printed.
#![no_main]

use std::sync::LazyLock;

use hakobu_sql::time::{Format, Zone, read_spelled, read_time_of_day};

static ZONE: LazyLock<Zone> = LazyLock::new(|| Zone::named("America/New_York").unwrap());

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (format, text) = input.split_once('\n').unwrap_or(("%Y-%m-%d %H:%M:%S.%N %z", input));
    let _ = read_time_of_day(text);
    let Ok(format) = Format::new(format) else { return };
    for reading in [read_spelled(text, &ZONE), format.read(text, &ZONE)].into_iter().flatten().flatten() {
        if let Ok(instant) = reading.instant(&ZONE).in_range() {
            let _ = format.read(&format.to_text(instant, &ZONE), &ZONE);
        }
    }
});
