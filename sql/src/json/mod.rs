//! The `json` type: compact JSON text that keeps key order and the digits of numbers.

mod controls;
mod from_values;
pub mod path;
mod print;
pub mod scan;
pub mod shapes;

use std::sync::Arc;

use arrow::array::{Array, StringViewArray};

pub use controls::rewriting;
pub use from_values::{from_values, needs_escape, print_escaped, print_string};
pub use print::{has_escapes, has_spaces, print_compact, print_text, string_tracker};

use crate::kernel::{also_null, map_text, map_text_rows};
use crate::number::DecimalMark;
use crate::text::PaddedColumn;
use crate::{Checked, Kernel, Result, Type};

/// Checks text and makes it compact. Empty text is null.
pub fn from_text() -> Kernel {
    Kernel::on_text(Type::Json, |input| {
        let texts = PaddedColumn::new(input);
        let checked = map_text_rows(input, |row, out| {
            if !input.value(row).trim().is_empty() {
                scan::validate(texts.get(row))?;
                print_compact(texts.get(row), out);
            }
            Ok(())
        })?;
        null_where(checked, str::is_empty)
    })
}

/// A JSON string's own text, null for JSON's null, and any other value's JSON.
/// With a `mark`, numbers are spelled with it, to be read like the strings beside them.
pub fn scalars_to_text(mark: Option<DecimalMark>) -> Kernel {
    Kernel::on_text(Type::String, move |input| {
        let input = null_where(Checked::clean(Arc::new(input.clone())), |json| json == "null")?.values;
        let texts = crate::kernel::as_text(&input)?;
        if mark.is_none() && !texts.iter().flatten().any(|json| json.starts_with('"') || json.contains('\\')) {
            return Ok(Checked::clean(input));
        }
        map_text(texts, |json, out| match mark {
            Some(DecimalMark::Comma) if !json.starts_with('"') => {
                out.extend(json.bytes().map(|byte| if byte == b'.' { b',' } else { byte }));
                Ok(())
            }
            _ => print_text(json.as_bytes(), out),
        })
    })
}

/// Turns the texts that `is_null` accepts into nulls.
pub fn null_where(checked: Checked, is_null: impl Fn(&str) -> bool) -> Result<Checked> {
    let texts: &StringViewArray = crate::kernel::as_text(&checked.values)?;
    let rows = || (0..texts.len()).filter(|row| texts.is_valid(*row) && is_null(texts.value(*row)));
    if rows().next().is_none() {
        return Ok(checked);
    }
    let nulls = also_null(texts.nulls(), texts.len(), rows());
    let values = StringViewArray::try_new(texts.views().clone(), texts.data_buffers().to_vec(), nulls)?;
    Ok(Checked { values: Arc::new(values), faults: checked.faults })
}
