//! Field metadata that keeps the text of a value independent of the other rows in its column.
//!
//! An Arrow decimal has one scale for the entire column. If no one declared that scale, it must not show in the text:
//!
//! - An *unpadded* decimal prints without trailing zeros. See [`ScaleOrigin`].
//! - A column with an *inferred type* holds the original text of each value. It is converted to that type only where
//!   a number, boolean or time is required, so that `10` beside `10.50` is hashed and written as `10`.

use arrow::datatypes::{DataType, Field};

use crate::Type;

const INFERRED_TYPE_KEY: &str = "hakobu:inferred_type";
const UNPADDED_KEY: &str = "hakobu:unpadded";

/// The type of a `numeric` with no declared precision and scale. It holds every `long`.
pub const UNDECLARED_DECIMAL: Type = Type::Decimal { precision: 38, scale: 18 };

/// Where the scale of a decimal column comes from. A computed column has the maximum of its operands' origins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScaleOrigin {
    /// The scale is part of a declared type, and every value prints with that many decimals.
    #[default]
    Declared,
    /// The scale is only the capacity of the column. Values are exact and print without trailing zeros.
    Undeclared,
    /// Like `Undeclared`, but the last digit may be rounded, so a cast to `double` may round it again.
    Rounded,
}

/// Returns the origin that is recorded in a decimal field, or in a field with an inferred type.
pub fn get_scale_origin(field: &Field) -> ScaleOrigin {
    // DataFusion copies metadata through a cast to any type.
    if !field.data_type().is_decimal() && get_inferred_type(field).is_none() {
        return ScaleOrigin::Declared;
    }

    match field.metadata().get(UNPADDED_KEY).map(String::as_str) {
        None => ScaleOrigin::Declared,
        Some("rounded") => ScaleOrigin::Rounded,
        Some(_) => ScaleOrigin::Undeclared,
    }
}

/// Returns `field` with `origin` in place of the origin that it records.
pub fn with_scale_origin(field: Field, origin: ScaleOrigin) -> Field {
    let mut metadata = field.metadata().clone();
    match origin {
        ScaleOrigin::Declared => metadata.remove(UNPADDED_KEY),
        ScaleOrigin::Undeclared => metadata.insert(UNPADDED_KEY.to_owned(), "true".to_owned()),
        ScaleOrigin::Rounded => metadata.insert(UNPADDED_KEY.to_owned(), "rounded".to_owned()),
    };
    field.with_metadata(metadata)
}

/// Creates a field of the type `decimal` whose values print without trailing zeros.
pub fn create_unpadded_field(name: impl Into<String>, decimal: Type) -> Field {
    with_scale_origin(decimal.field(name), ScaleOrigin::Undeclared)
}

/// Returns whether `field` is a decimal whose values print without trailing zeros.
pub fn is_unpadded(field: &Field) -> bool {
    field.data_type().is_decimal() && get_scale_origin(field) != ScaleOrigin::Declared
}

/// Creates a field that holds the text of values of `inferred_type`. The text of a number must be valid JSON.
pub fn create_inferred_field(name: impl Into<String>, inferred_type: Type) -> Field {
    let field = Type::String.field(name);
    let mut metadata = field.metadata().clone();
    metadata.insert(INFERRED_TYPE_KEY.to_owned(), inferred_type.to_string());
    field.with_metadata(metadata)
}

/// Returns the type of a field that [`create_inferred_field`] created, and `None` for any other field.
pub fn get_inferred_type(field: &Field) -> Option<Type> {
    if *field.data_type() != DataType::Utf8View {
        return None;
    }
    field.metadata().get(INFERRED_TYPE_KEY)?.parse().ok()
}

/// Returns the field that `field` has after conversion to its inferred type. A field without one is returned as it is.
pub fn resolve_inferred_field(field: &Field) -> Field {
    match get_inferred_type(field) {
        Some(inferred_type) => with_scale_origin(inferred_type.field(field.name()), get_scale_origin(field)),
        None => field.clone(),
    }
}
