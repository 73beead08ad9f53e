//! A database column's type, as far as reading and writing it without loss needs to know.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use hakobu_sql::{Type, types};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Text {
        most: Option<usize>,
    },
    /// MySQL's ENUM or SET, which would take a number for a position or for bits.
    Choice {
        options: Vec<String>,
        is_set: bool,
    },
    Integer {
        least: i64,
        most: i64,
    },
    Unsigned64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A number with no declared digits, read as a decimal of 38 digits and printed without trailing zeros.
    UnconstrainedDecimal {
        scale: u8,
    },
    /// A number with no stated digits, or more than a decimal holds.
    AnyNumber {
        scale: Option<i32>,
    },
    Float32,
    Float64,
    Boolean,
    Date,
    /// `digits` of a second are kept.
    Timestamp {
        zoned: bool,
        digits: u32,
    },
    Json,
    Uuid,
    Binary,
    Array(Box<Kind>),
    /// A SQLite column that turns text into a number where it can.
    Numeric,
    /// A SQLite column that keeps any value as it is given.
    Untyped,
    /// Carried as the database's own text for it. A time of day has `digits` of a second.
    Other {
        digits: Option<u32>,
    },
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// As the database spells it.
    pub type_name: String,
    pub is_generated: bool,
    /// It holds data, but `SELECT *` leaves it out.
    pub is_hidden: bool,
    /// The ways in which the server would change a value without a word.
    pub hazards: Vec<Hazard>,
}

#[derive(Clone, Debug)]
pub struct Hazard {
    /// It holds for a staged row `s` whose value would be changed.
    pub condition: String,
    pub reason: &'static str,
}

impl Column {
    pub fn new(name: &str, kind: Kind, type_name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            type_name: type_name.to_owned(),
            is_generated: false,
            is_hidden: false,
            hazards: Vec::new(),
        }
    }
}

/// The field metadata key that marks a timestamp whose database column has no zone.
const ZONELESS_KEY: &str = "hakobu:zoneless";
/// The scale of a number with no declared digits, unless its values need another.
pub const UNCONSTRAINED_SCALE: u32 = 18;

pub const TEXT: Kind = Kind::Text { most: None };
pub const LONG: Kind = Kind::Integer { least: i64::MIN, most: i64::MAX };

impl Kind {
    pub fn integer(bits: u32, is_signed: bool) -> Self {
        match (bits, is_signed) {
            (64.., false) => Self::Unsigned64,
            (_, false) => Self::Integer { least: 0, most: i64::MAX >> (63 - bits) },
            (_, true) => Self::Integer { least: i64::MIN >> (64 - bits), most: i64::MAX >> (64 - bits) },
        }
    }

    pub fn decimal(precision: u32, scale: u32) -> Self {
        match precision {
            1..=38 if scale <= precision => Self::Decimal { precision: precision as u8, scale: scale as u8 },
            _ => Self::AnyNumber { scale: Some(scale.cast_signed()) },
        }
    }

    /// Returns the kind for a number with no declared digits, or `None` if its values need more than 38 digits.
    ///
    /// The scale depends on the values only if [`UNCONSTRAINED_SCALE`] cannot hold them, so it is stable across runs.
    pub fn fit_unconstrained_decimal(max_integer_digits: u32, max_scale: u32) -> Option<Self> {
        let available_scale = 38u32.checked_sub(max_integer_digits).filter(|available| *available >= max_scale)?;
        let scale = UNCONSTRAINED_SCALE.clamp(max_scale, available_scale);
        Some(Self::UnconstrainedDecimal { scale: scale as u8 })
    }

    /// The column that it is read as.
    pub fn field(&self, name: &str) -> Field {
        let own = match self {
            Self::Integer { .. } => Type::Long,
            Self::Decimal { precision, scale } => Type::Decimal { precision: *precision, scale: *scale },
            Self::Float64 => Type::Double,
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::UnconstrainedDecimal { scale } => {
                return types::create_unpadded_field(name, Type::Decimal { precision: 38, scale: *scale });
            }
            Self::Timestamp { zoned, digits } => {
                let mut field = if *digits > 6 { Type::TimestampNanos } else { Type::Timestamp }.field(name);
                if !zoned {
                    field.metadata_mut().insert(ZONELESS_KEY, "true");
                }
                return field;
            }
            Self::Json => Type::Json,
            Self::Uuid => return types::uuid_field(name),
            Self::Unsigned64 => return Field::new(name, DataType::UInt64, true),
            Self::Float32 => return Field::new(name, DataType::Float32, true),
            Self::Binary => return Field::new(name, DataType::Binary, true),
            Self::Array(item) => return Field::new(name, DataType::List(Arc::new(item.field("item"))), true),
            _ => Type::String,
        };
        own.field(name)
    }

    /// The kind for a new table's column.
    pub fn of(field: &Field) -> Self {
        match field.data_type() {
            _ if types::get_inferred_type(field).is_some() => Self::of(&types::resolve_inferred_field(field)),
            _ if types::is_json(field) => Self::Json,
            _ if types::is_uuid(field) => Self::Uuid,
            DataType::UInt64 => Self::Unsigned64,
            whole if whole.is_integer() => LONG,
            DataType::Decimal128(_, scale @ 0..) if types::is_unpadded(field) => {
                Self::UnconstrainedDecimal { scale: scale.unsigned_abs() }
            }
            DataType::Decimal128(precision, scale @ 0..) => {
                Self::decimal((*precision).into(), scale.unsigned_abs().into())
            }
            DataType::Decimal128(..) | DataType::Decimal256(..) => Self::AnyNumber { scale: None },
            DataType::Float16 | DataType::Float32 => Self::Float32,
            DataType::Float64 => Self::Float64,
            DataType::Boolean => Self::Boolean,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(unit, zone) => {
                let zoned = zone.is_some() && !field.metadata().contains_key(ZONELESS_KEY);
                Self::Timestamp { zoned, digits: if *unit == TimeUnit::Nanosecond { 9 } else { 6 } }
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Binary
            }
            DataType::List(item) | DataType::LargeList(item) if !item.data_type().is_nested() => {
                Self::Array(Box::new(Self::of(item)))
            }
            nested if nested.is_nested() => Self::Json,
            _ => TEXT,
        }
    }
}

/// The numbers in a type such as `DECIMAL(12, 2)`.
pub fn type_arguments(type_name: &str) -> Vec<u32> {
    let inside = type_name.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
    inside.split(',').map_while(|number| number.trim().parse().ok()).collect()
}
