//! Clearing what lies under nulls. Kernels leave the old value there, and Arrow's buffers are written whole.

use arrow::array::{ArrayData, MutableArrayData};
use arrow::error::ArrowError;

/// The same values, with zeros or nothing under each null at any depth.
pub fn blanked(data: ArrayData) -> Result<ArrayData, ArrowError> {
    let data = match data.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            let mut copy = MutableArrayData::try_new(vec![&data], true, data.len())?;
            for (start, end) in nulls.valid_slices() {
                copy.try_extend_nulls(start - copy.len())?;
                copy.try_extend(0, start, end)?;
            }
            copy.try_extend_nulls(data.len() - copy.len())?;
            copy.freeze()
        }
        None => data,
    };
    if data.child_data().is_empty() {
        return Ok(data);
    }
    let parts = data.child_data().iter().cloned().map(blanked).collect::<Result<_, _>>()?;
    data.into_builder().child_data(parts).build()
}
