//! The types that a pipeline names, and how each is held in Arrow.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use arrow::datatypes::{DataType, Field, TimeUnit};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

pub use crate::annotations::{
    ScaleOrigin, UNDECLARED_DECIMAL, create_inferred_field, create_unpadded_field, get_inferred_type, get_scale_origin,
    is_unpadded, resolve_inferred_field, with_scale_origin,
};
use crate::{Error, Result, names};

/// The field metadata key of Arrow's extension types.
pub const EXTENSION: &str = "ARROW:extension:name";
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
const JSON: &str = "arrow.json";
const UUID: &str = "arrow.uuid";
const SIMPLE_NAMES: [&str; 8] = ["string", "long", "double", "boolean", "date", "timestamp", "timestamp(9)", "json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum Type {
    String,
    Long,
    Double,
    Decimal { precision: u8, scale: u8 },
    Boolean,
    Date,
    Timestamp,
    TimestampNanos,
    Json,
}

impl Type {
    pub fn data_type(self) -> DataType {
        match self {
            Self::String | Self::Json => DataType::Utf8View,
            Self::Long => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        }
    }

    pub fn field(self, name: impl Into<String>) -> Field {
        let field = Field::new(name, self.data_type(), true);
        if self == Self::Json { with_extension(field, JSON) } else { field }
    }

    /// The type that `field` holds exactly, if it is one of these.
    pub fn of(field: &Field) -> Option<Self> {
        Some(match *field.data_type() {
            DataType::Utf8View if is_json(field) => Self::Json,
            DataType::Utf8View if get_inferred_type(field).is_some() => return None,
            DataType::Utf8View => Self::String,
            DataType::Int64 => Self::Long,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => Self::Decimal { precision, scale: scale.try_into().ok()? },
            DataType::Boolean => Self::Boolean,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => Self::Timestamp,
            DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => Self::TimestampNanos,
            _ => return None,
        })
    }

    /// The type that best holds the values of any column.
    pub fn nearest(field: &Field) -> Self {
        Self::of(field).or_else(|| get_inferred_type(field)).unwrap_or(match field.data_type() {
            DataType::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            whole if whole.is_integer() => Self::Long,
            fraction if fraction.is_floating() => Self::Double,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Self::TimestampNanos,
            DataType::Timestamp(..) => Self::Timestamp,
            nested if nested.is_nested() => Self::Json,
            _ => Self::String,
        })
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Long | Self::Double | Self::Decimal { .. })
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNanos)
    }
}

fn with_extension(field: Field, name: &str) -> Field {
    let mut metadata = HashMap::from([(EXTENSION.to_owned(), name.to_owned())]);
    if name == JSON {
        metadata.insert(EXTENSION_METADATA.to_owned(), String::new());
    }
    field.with_metadata(metadata)
}

pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(JSON)
}

pub fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some(UUID) && field.data_type() == &DataType::FixedSizeBinary(16)
}

pub fn uuid_field(name: &str) -> Field {
    with_extension(Field::new(name, DataType::FixedSizeBinary(16), true), UUID)
}

pub fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string(),
    }
}

/// A list, map or struct with `change` made to its items, entries or members. A list view becomes a list, which more readers know.
pub fn with_parts(data_type: &DataType, mut change: impl FnMut(&Field) -> Field) -> DataType {
    match data_type {
        DataType::List(item) | DataType::ListView(item) => DataType::List(change(item).into()),
        DataType::LargeList(item) | DataType::LargeListView(item) => DataType::LargeList(change(item).into()),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(change(item).into(), *size),
        DataType::Map(entries, sorted) => DataType::Map(change(entries).into(), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(|member| change(member)).collect()),
        other => other.clone(),
    }
}

/// The name of a column's type, for people.
pub fn describe(field: &Field) -> String {
    match Type::of(field).or_else(|| get_inferred_type(field)) {
        Some(known) => known.to_string(),
        None if is_uuid(field) => "uuid".to_owned(),
        None => match field.data_type() {
            text if is_text(text) => "string".to_owned(),
            DataType::Timestamp(_, None) => "timestamp without zone".to_owned(),
            DataType::Timestamp(..) => "timestamp".to_owned(),
            DataType::Time32(_) | DataType::Time64(_) => "time".to_owned(),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => "binary".to_owned(),
            DataType::List(item) | DataType::LargeList(item) => format!("list of {}", describe(item)),
            DataType::Struct(_) => "struct".to_owned(),
            DataType::Map(..) => "map".to_owned(),
            other => other.to_string().to_lowercase(),
        },
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::String => "string",
            Self::Long => "long",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNanos => "timestamp(9)",
            Self::Json => "json",
        })
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_lowercase().replace(' ', "");
        Ok(match name.as_str() {
            "string" => Self::String,
            "long" => Self::Long,
            "double" => Self::Double,
            "boolean" => Self::Boolean,
            "date" => Self::Date,
            "timestamp" | "timestamp(6)" => Self::Timestamp,
            "timestamp(9)" => Self::TimestampNanos,
            "json" => Self::Json,
            _ if name.starts_with("decimal") => decimal(&name).ok_or_else(|| {
                Error::invalid(format!(
                    "`{text}` is not a decimal type. Write \"decimal(12,2)\", in quotes: \
                     1 to 38 digits in all, then how many of them follow the point"
                ))
            })?,
            _ => {
                let usual = match name.as_str() {
                    "int" | "integer" | "bigint" => Some("long"),
                    "float" | "real" => Some("double"),
                    "text" | "varchar" | "str" => Some("string"),
                    "datetime" => Some("timestamp"),
                    _ => names::nearest(&name, SIMPLE_NAMES),
                };
                let hint = usual.map(|usual| format!(" Did you mean `{usual}`?")).unwrap_or_default();
                let all = SIMPLE_NAMES.join(", ");
                return Err(Error::invalid(format!(
                    "unknown type `{text}`.{hint} The types are {all} and decimal(p,s)"
                )));
            }
        })
    }
}

fn decimal(name: &str) -> Option<Type> {
    let inside = name.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = inside.split_once(',').unwrap_or((inside, "0"));
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision).then_some(Type::Decimal { precision, scale })
}

impl TryFrom<String> for Type {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"enum": SIMPLE_NAMES}, {"type": "string", "pattern": r"^(decimal\(\d+(, ?\d+)?\)|.*\$\{.*)$"}]})
    }
}
