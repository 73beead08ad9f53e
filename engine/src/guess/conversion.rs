//! Columns that keep their text and have an inferred type: how they get it, and where they are converted to it.

use arrow::compute::{is_null, nullif};
use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::listed;
use hakobu_sql::types::{self, ScaleOrigin};
use hakobu_sql::{Checked, Kernel, Result, cast, names};

use crate::SinkOptions;
use crate::plan::{Scope, Stage};
use crate::steps::Step;

/// Adds a copy of the text in `column` whose inferred type is the output type of `convert`, and returns its number.
///
/// As in a cast, a value that `convert` rejects is a bad row, and empty text becomes null.
pub fn attach_type(stage: &mut Stage, column: usize, convert: Kernel) -> usize {
    let name = stage.field(column).name().clone();
    let field = types::create_inferred_field(&name, convert.output());

    stage.add(vec![column], vec![field], Some(&name), move |inputs, _| {
        let Checked { values, faults } = convert.apply(&inputs[0])?;
        let texts = nullif(&inputs[0], &is_null(&values)?)?;
        Ok(Checked { values: texts, faults }.into())
    })
}

/// Returns the stage that must run before the step at `step_index`, or before the sink if there is no such step.
///
/// It converts columns to their inferred types for a format that stores types. Text formats, SQL, databases and
/// kintone accept the columns as they are, and use the text wherever they need text.
pub fn compile_conversion(input: &SchemaRef, step_index: usize, scope: &Scope) -> Result<Option<Stage>> {
    if input.fields().iter().all(|field| types::get_inferred_type(field).is_none()) {
        return Ok(None);
    }

    let mut text_columns = Vec::new();
    let mut min_origin = ScaleOrigin::Declared;
    match (scope.transfer.steps.get(step_index), &scope.transfer.sink) {
        // The values come back from the program, and later steps may print them.
        (Some(Step::Exec(exec)), _) if exec.uses_arrow() => min_origin = ScaleOrigin::Undeclared,
        (None, SinkOptions::File(options)) if !options.chosen_format()?.is_text() => {
            // A partition value is written as text, in the name of a directory.
            let stored_as_text = options.list_string_columns(&scope.context)?;
            for name in listed(&options.partition_by).iter().chain(&stored_as_text) {
                text_columns.extend(names::position(name, names::of(input)));
            }
        }
        _ => return Ok(None),
    }

    let mut stage = Stage::new(input);
    for (column, field) in input.fields().iter().enumerate() {
        let Some(inferred_type) = types::get_inferred_type(field) else { continue };
        if text_columns.contains(&column) {
            continue;
        }

        let origin = types::get_scale_origin(field).max(min_origin);
        let output_field = types::with_scale_origin(inferred_type.field(field.name()), origin);
        let convert = cast::kernel(field, inferred_type, &cast::Options::in_zone(scope.context.zone()))?;
        stage.outputs[column].1 = stage.add(vec![column], vec![output_field], Some(field.name()), move |inputs, _| {
            Ok(convert.apply(&inputs[0])?.into())
        });
    }
    Ok(Some(stage))
}
