//! Adding an interval to times: months and days on a zone's clock, and then the time that passes.

use std::sync::Arc;

use arrow::datatypes::{Date32Type, IntervalMonthDayNano};

use super::calendar::Date;
use super::{DAY, Instant, NANOS, Reading, Zone};
use crate::cast::instants::{Instants, collect};
use crate::kernel::map_to_values;
use crate::{Checked, Kernel, Type};

/// `output` is the input's type. `by` has whole seconds, and none for a date.
pub fn shift(by: IntervalMonthDayNano, output: Type, zone: &Zone) -> Kernel {
    let zone = zone.clone();
    let moved = move |reading: Reading| {
        let days = reading.local.div_euclid(DAY);
        let later = if by.months == 0 { days } else { Date::from_days(days).add_months(by.months.into()).to_days() };
        Reading { local: reading.local.saturating_add((later - days + i64::from(by.days)) * DAY), ..reading }
    };
    Kernel::new(output, move |input| {
        let times = Instants::new(input, &zone)?;
        if output == Type::Date {
            let (dates, faults) = map_to_values::<Date32Type>(input, |row| moved(times.reading(row)).date().map(Some));
            return Ok(Checked { values: Arc::new(dates), faults });
        }
        collect(input, output, |row| {
            let mut time = times.instant(row).in_range()?;
            if (by.months, by.days) != (0, 0) {
                time = moved(times.reading(row)).instant(&zone);
            }
            Ok(Some(Instant { seconds: time.seconds + by.nanoseconds / NANOS, ..time }))
        })
    })
}
