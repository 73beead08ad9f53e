//! Arrow's date and timestamp columns, seen as instants.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};

use crate::kernel::map_to_values;
use crate::time::{DAY, Instant, Reading, Zone};
use crate::{Checked, Fault, Kernel, Reason, Result, Type};

/// The raw numbers of a date, time or timestamp column.
pub fn counts(array: &dyn Array) -> Result<ScalarBuffer<i64>> {
    Ok(arrow::compute::cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
}

/// Dates, and timestamps with no zone, are clock readings in the zone given.
pub struct Instants<'a> {
    counts: ScalarBuffer<i64>,
    unit: TimeUnit,
    scale: i64,
    zoned: bool,
    zone: &'a Zone,
}

impl<'a> Instants<'a> {
    pub fn new(array: &dyn Array, zone: &'a Zone) -> Result<Self> {
        let (unit, scale, zoned) = match array.data_type() {
            DataType::Timestamp(unit, zone) => (*unit, 1, zone.is_some()),
            DataType::Date64 => (TimeUnit::Millisecond, 1, false),
            _ => (TimeUnit::Second, DAY, false),
        };
        Ok(Self { counts: counts(array)?, unit, scale, zoned, zone })
    }

    #[inline(always)]
    pub fn instant(&self, row: usize) -> Instant {
        let mut instant = self.stored(row);
        if !self.zoned {
            instant.seconds = instant.seconds.saturating_sub(self.zone.offset_of_local(instant.seconds).into());
        }
        instant
    }

    /// What the zone's clock shows.
    #[inline]
    pub fn reading(&self, row: usize) -> Reading {
        let stored = self.stored(row);
        Reading {
            local: if self.zoned { self.zone.local(stored) } else { stored.seconds },
            nanos: stored.nanos,
            offset: None,
        }
    }

    #[inline(always)]
    fn stored(&self, row: usize) -> Instant {
        Instant::from_count(self.counts[row].saturating_mul(self.scale), self.unit)
    }
}

/// A column of `output`, which is a timestamp type, with a value for each row of `input` that is not null.
#[inline]
pub fn collect(
    input: &dyn Array,
    output: Type,
    mut instant: impl FnMut(usize) -> Result<Option<Instant>, Reason>,
) -> Result<Checked> {
    let unit = unit(output);
    Ok(of_counts(map_to_values(input, |row| instant(row)?.map(|instant| instant.to_count(unit)).transpose()), unit))
}

#[inline]
pub(crate) fn unit(output: Type) -> TimeUnit {
    if output == Type::TimestampNanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
}

pub(crate) fn of_counts((counts, faults): (Int64Array, Vec<Fault>), unit: TimeUnit) -> Checked {
    let values: ArrayRef = match unit {
        TimeUnit::Nanosecond => Arc::new(counts.reinterpret_cast::<TimestampNanosecondType>().with_timezone("UTC")),
        _ => Arc::new(counts.reinterpret_cast::<TimestampMicrosecondType>().with_timezone("UTC")),
    };
    Checked { values, faults }
}

/// From any date or timestamp to `output`, which is one too.
pub(super) fn convert(output: Type, zone: &Zone) -> Kernel {
    let zone = zone.clone();
    Kernel::new(output, move |input| {
        let times = Instants::new(input, &zone)?;
        if output != Type::Date {
            return collect(input, output, |row| Ok(Some(times.instant(row))));
        }
        let (dates, faults) = map_to_values::<Date32Type>(input, |row| times.reading(row).date().map(Some));
        Ok(Checked { values: Arc::new(dates), faults })
    })
}
