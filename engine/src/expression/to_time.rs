//! DataFusion's `to_timestamp`, `to_date` and their kin, mended. Formats are read as a cast reads them, since DataFusion
//! takes `26` for the year 26, `.25` for 25 nanoseconds, and a time that lacks a part for midnight.
//! Without one, it drops the zone from a column of text, takes whole seconds for the zone's clock and cuts a large double off.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::functions::datetime;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use hakobu_sql::cast::{self, Options};
use hakobu_sql::functions::{Call, from_kernel};
use hakobu_sql::time::Format;
use hakobu_sql::{Error, Kernel, Type};

/// DataFusion's spellings of a fraction that may be missing, along with its point.
const OPTIONAL_FRACTIONS: [&str; 4] = ["%.f", "%.3f", "%.6f", "%.9f"];
/// Its other directives that Ruby spells otherwise.
const RESPELLED: [(&str, &str); 7] =
    [("%+", "%FT%T%.f%z"), ("%#z", "%z"), ("%h", "%b"), ("%f", "%N"), ("%3f", "%3N"), ("%6f", "%6N"), ("%9f", "%9N")];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mended {
    plain: Arc<ScalarUDF>,
    by_formats: ScalarUDF,
}

pub fn functions(config: &ConfigOptions, options: &Options) -> [ScalarUDF; 8] {
    [
        (datetime::to_timestamp(config), Type::TimestampNanos),
        (datetime::to_timestamp_nanos(config), Type::TimestampNanos),
        (datetime::to_timestamp_micros(config), Type::Timestamp),
        (datetime::to_timestamp_millis(config), Type::Timestamp),
        (datetime::to_timestamp_seconds(config), Type::Timestamp),
        (datetime::to_unixtime(), Type::Timestamp),
        (datetime::to_time(), Type::TimestampNanos),
        (datetime::to_date(), Type::Date),
    ]
    .map(|(plain, output)| {
        let usage = format!("{}(x, format, …)", plain.name());
        Mended { plain, by_formats: from_kernel(&usage, options, move |call| by_formats(call, output)) }.into()
    })
}

/// Each row is read by the first format that it fits.
fn by_formats(call: &Call, output: Type) -> hakobu_sql::Result<Kernel> {
    let read = |format: String| {
        cast::kernel(
            call.input,
            output,
            &Options { format: Some(Format::new(&format)?), ..Options::in_zone(call.zone()) },
        )
    };
    let kernels = call.texts().flat_map(in_ruby).map(read).collect::<hakobu_sql::Result<Vec<_>>>()?;
    kernels.into_iter().reduce(Kernel::or_else).ok_or_else(|| Error::invalid("the format is null"))
}

fn in_ruby(format: &str) -> Vec<String> {
    let respelled = |point: &str| {
        let part = |part: &str| {
            let part = RESPELLED.iter().fold(part.to_owned(), |part, (theirs, ours)| part.replace(theirs, ours));
            OPTIONAL_FRACTIONS.iter().fold(part, |part, fraction| part.replace(fraction, point))
        };
        format.split("%%").map(part).collect::<Vec<_>>().join("%%")
    };
    let mut formats = vec![respelled(""), respelled(".%N")];
    formats.dedup();
    formats
}

/// DataFusion cuts toward 1970, which moves an earlier time forward. A cast cuts down.
fn of_text(call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let promised = call.return_type().clone();
    let unit = if let DataType::Timestamp(unit, _) = promised { unit } else { TimeUnit::Second };
    let nanos = datetime::to_timestamp_nanos(&call.config_options).inner().invoke_with_args(call)?;
    nanos.cast_to(&DataType::Timestamp(unit, None), None)?.cast_to(&DataType::Int64, None)?.cast_to(&promised, None)
}

impl Mended {
    fn with_formats(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let scalars =
            call.args.iter().map(|value| if let ColumnarValue::Scalar(one) = value { Some(one) } else { None });
        let arguments = ReturnFieldArgs { arg_fields: &call.arg_fields, scalar_arguments: &Vec::from_iter(scalars) };
        let (promised, return_field) = (call.return_type().clone(), self.by_formats.return_field_from_args(arguments)?);
        let times = self.by_formats.invoke_with_args(ScalarFunctionArgs { return_field, ..call })?;
        match promised {
            DataType::Int64 => times.cast_to(&DataType::Timestamp(TimeUnit::Second, Some("UTC".into())), None)?,
            _ => times,
        }
        .cast_to(&promised, None)
    }
}

impl ScalarUDFImpl for Mended {
    fn name(&self) -> &str {
        self.plain.name()
    }

    fn signature(&self) -> &Signature {
        self.plain.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.plain.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        if call.arg_fields.len() > 1 {
            self.by_formats.return_field_from_args(ReturnFieldArgs { ..call })?;
        }
        self.plain.return_field_from_args(call)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let promised = call.return_type().clone();
        match (self.name(), &mut call.args[..], &promised) {
            (_, [_, _, ..], _) => return self.with_formats(call),
            (_, [text], DataType::Timestamp(..) | DataType::Int64) if text.data_type().is_string() => {
                return of_text(call);
            }
            ("to_timestamp", [seconds], DataType::Timestamp(_, zone)) => match seconds.data_type() {
                whole if whole.is_integer() => {
                    *seconds = seconds.cast_to(&DataType::Timestamp(TimeUnit::Second, zone.clone()), None)?;
                }
                double if double.is_floating() => *seconds = seconds.cast_to(&DataType::Decimal128(38, 6), None)?,
                _ => {}
            },
            (_, _, DataType::Timestamp(..)) => {}
            _ => return self.plain.inner().invoke_with_args(call),
        }
        self.plain.inner().invoke_with_args(call)?.cast_to(&DataType::Int64, None)?.cast_to(&promised, None)
    }
}
