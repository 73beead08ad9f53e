//! One compiled step: operations that make new columns, a choice of columns, and maybe a choice of rows.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use hakobu_connectors::options::{OneOrMany, listed};
use hakobu_connectors::rows::{cell_text, repeat};
use hakobu_connectors::source::Bound;
use hakobu_connectors::{BadRow, Rows};
use hakobu_sql::kernel::true_rows;
use hakobu_sql::{Checked, Error, Kernel, Reason, Result, names};

use super::{ColumnSet, Exposure};

/// What an operation makes of a batch. A faulty row may hold anything in `columns`.
pub struct Made {
    pub columns: Vec<ArrayRef>,
    /// The row, the reason, and a remark that may quote cells.
    pub faults: Vec<(usize, Reason, Option<String>)>,
}

impl From<Checked> for Made {
    fn from(checked: Checked) -> Self {
        Self {
            columns: vec![checked.values],
            faults: checked.faults.into_iter().map(|fault| (fault.row, fault.reason, None)).collect(),
        }
    }
}

type Run = dyn Fn(&[ArrayRef], usize) -> Result<Made> + Send + Sync;

struct Operation {
    inputs: Vec<usize>,
    /// The inputs whose values can reach its outputs without a mask or hash.
    exposed_inputs: ColumnSet,
    /// The inputs that it masks or hashes.
    masked_inputs: ColumnSet,
    outputs: usize,
    /// The column that its bad rows are reported in.
    blamed: Option<String>,
    run: Box<Run>,
}

/// Columns are numbered in one list: first the input's, then those that the operations make.
pub struct Stage {
    input: SchemaRef,
    /// Shared between stages, or many steps on many columns would take gigabytes.
    fields: Vec<FieldRef>,
    operations: Vec<Operation>,
    /// The name and number of each column that goes on.
    pub outputs: Vec<(String, usize)>,
    /// Each column that was only cast, and the column that it became.
    conversions: Vec<(usize, usize)>,
    /// The column that tells which rows go on.
    keep: Option<usize>,
    /// Rows outside these do not go on, and cannot be bad here.
    pub bounds: Vec<Bound>,
}

impl Stage {
    /// A stage that changes nothing yet.
    pub fn new(input: &SchemaRef) -> Self {
        let fields = input.fields().to_vec();
        let outputs = names::of(input).map(str::to_owned).zip(0..).collect();
        Self {
            input: input.clone(),
            fields,
            operations: Vec::new(),
            outputs,
            conversions: Vec::new(),
            keep: None,
            bounds: Vec::new(),
        }
    }

    pub fn field(&self, column: usize) -> &Field {
        &self.fields[column]
    }

    /// The input columns that a step's `column` or `columns` names. `*` names all.
    pub fn targets(&self, column: &Option<String>, columns: &Option<OneOrMany>) -> Result<Vec<usize>> {
        let named: Vec<&String> = column.iter().chain(listed(columns)).collect();
        match named.as_slice() {
            [] => Err(Error::invalid("`column` or `columns` is missing")),
            [all] if *all == "*" && self.input.index_of("*").is_err() => Ok((0..self.input.fields().len()).collect()),
            _ => {
                let found: indexmap::IndexSet<usize> =
                    named.iter().map(|name| names::column(&self.input, name)).collect::<Result<_>>()?;
                Ok(found.into_iter().collect())
            }
        }
    }

    /// Replaces each of the named columns by what a kernel makes of it.
    pub fn replacing(
        input: &SchemaRef,
        column: &Option<String>,
        columns: &Option<OneOrMany>,
        kernel: impl Fn(&Field) -> Result<Kernel>,
    ) -> Result<Self> {
        let mut stage = Self::new(input);
        for target in stage.targets(column, columns)? {
            let field = input.field(target);
            stage.outputs[target].1 = stage.apply(target, field.name(), kernel(field)?);
        }
        Ok(stage)
    }

    /// Adds an operation, and returns the number of the first column that it makes.
    pub fn add(
        &mut self,
        inputs: Vec<usize>,
        fields: Vec<Field>,
        blamed: Option<&str>,
        run: impl Fn(&[ArrayRef], usize) -> Result<Made> + Send + Sync + 'static,
    ) -> usize {
        let first = self.fields.len();
        self.operations.push(Operation {
            exposed_inputs: inputs.iter().copied().collect(),
            masked_inputs: ColumnSet::new(),
            inputs,
            outputs: fields.len(),
            blamed: blamed.map(str::to_owned),
            run: Box::new(run),
        });
        self.fields.extend(fields.into_iter().map(Arc::new));
        first
    }

    /// Declares which inputs the latest operation exposes and which it masks. By default it exposes all.
    pub fn declare_masking(&mut self, exposed_inputs: ColumnSet, masked_inputs: ColumnSet) {
        if let Some(operation) = self.operations.last_mut() {
            operation.exposed_inputs = exposed_inputs;
            operation.masked_inputs = masked_inputs;
        }
    }

    /// Declares that every operation masks all of its inputs.
    pub(super) fn declare_all_masking(&mut self) {
        for operation in &mut self.operations {
            operation.masked_inputs.append(&mut operation.exposed_inputs);
        }
    }

    pub(super) fn trace_exposure(&self) -> Exposure {
        let mut exposure = Exposure::identity(self.input.fields().len());
        for operation in &self.operations {
            let exposed = exposure.find_inputs(&operation.exposed_inputs);
            let masked = exposure.find_inputs(&operation.masked_inputs);
            exposure.masked.extend(masked);
            exposure.outputs.extend(std::iter::repeat_n(exposed, operation.outputs));
        }
        let outputs = self.outputs.iter().map(|(_, column)| exposure.outputs[*column].clone()).collect();
        Exposure { outputs, masked: exposure.masked }
    }

    pub fn apply(&mut self, column: usize, name: &str, kernel: Kernel) -> usize {
        if kernel.is_identity() && kernel.output().field(self.fields[column].name()) == *self.fields[column] {
            return column;
        }
        self.add(vec![column], vec![kernel.output().field(name)], Some(name), move |inputs, _| {
            Ok(kernel.apply(&inputs[0])?.into())
        })
    }

    /// Like [`Stage::apply`], for a kernel that changes a column's type but not what it says.
    pub fn convert(&mut self, column: usize, kernel: Kernel) -> usize {
        let converted = self.apply(column, &self.fields[column].name().clone(), kernel);
        self.conversions.push((column, converted));
        converted
    }

    /// `value` has one row.
    pub fn constant(&mut self, field: Field, value: ArrayRef) -> usize {
        let longest = Mutex::new(value);
        self.add(Vec::new(), vec![field], None, move |_, rows| {
            let mut longest = longest.lock().unwrap_or_else(PoisonError::into_inner);
            if longest.len() < rows {
                *longest = repeat(longest.as_ref(), rows)?;
            }
            Ok(Checked::clean(longest.slice(0, rows)).into())
        })
    }

    /// Puts a column in the place of the one with that name, or else at the end.
    pub fn set(&mut self, name: &str, column: usize) {
        match names::position(name, self.outputs.iter().map(|(name, _)| name.as_str())) {
            Some(position) => self.outputs[position].1 = column,
            None => self.outputs.push((name.to_owned(), column)),
        }
    }

    /// Keeps the rows where the boolean `column` is true.
    pub fn keep(&mut self, column: usize) {
        self.keep = Some(column);
    }

    /// Refuses two columns of one name, unless they came in like that.
    pub fn checked(self) -> Result<Self> {
        let is_old = |(name, column): &&(String, usize)| {
            self.input.fields().get(*column).is_some_and(|field| field.name() == name)
        };
        let mut seen = std::collections::HashMap::new();
        for output in &self.outputs {
            if output.0.is_empty() {
                return Err(Error::invalid("a column's name cannot be empty"));
            }
            let Some(earlier) = seen
                .insert(output.0.to_lowercase(), output)
                .filter(|earlier| *earlier == output || !is_old(earlier) || !is_old(&output))
            else {
                continue;
            };
            let (one, other, name) = (self.fields[earlier.1].name(), self.fields[output.1].name(), &output.0);
            let which = if one == other { "two columns".to_owned() } else { format!("`{one}` and `{other}`") };
            return Err(
                Error::invalid(format!("{which} would both be named `{name}`. Give one another name")).about(name)
            );
        }
        Ok(self)
    }

    pub(super) fn schema(&self) -> SchemaRef {
        let named = |(name, column): &(String, usize)| match &self.fields[*column] {
            field if field.name() == name => field.clone(),
            field => Arc::new(Field::clone(field).with_name(name)),
        };
        Arc::new(Schema::new(self.outputs.iter().map(named).collect::<Vec<_>>()))
    }

    /// The input columns that it takes to make the `wanted` outputs, to find bad rows and to filter.
    pub(super) fn needs(&self, wanted: &[bool]) -> Vec<bool> {
        let mut needed = vec![false; self.fields.len()];
        self.outputs.iter().zip(wanted).for_each(|((_, column), wanted)| needed[*column] |= wanted);
        self.operations
            .iter()
            .flat_map(|operation| &operation.inputs)
            .chain(&self.keep)
            .for_each(|column| needed[*column] = true);
        needed.truncate(self.input.fields().len());
        needed
    }

    /// The input column that an output is, if this stage only chooses and renames columns.
    pub(super) fn passes(&self, output: usize) -> Option<usize> {
        self.operations.is_empty().then(|| self.outputs[output].1)
    }

    pub(super) fn untouched(&self, output: usize) -> Option<usize> {
        let column = self.outputs[output].1;
        let others: Vec<bool> = (0..self.outputs.len()).map(|other| other != output).collect();
        (self.needs(&others).get(column) == Some(&false)).then_some(column)
    }

    /// The input column that an output is, perhaps converted.
    pub(super) fn origin(&self, output: usize) -> Option<usize> {
        let column = self.outputs[output].1;
        let origin =
            self.conversions.iter().rev().fold(column, |column, (from, to)| if *to == column { *from } else { column });
        (origin < self.input.fields().len()).then_some(origin)
    }

    /// The outputs for every row, and which rows to keep. Bad rows are added to `bad`.
    pub(super) fn run(&self, rows: &Rows, bad: &mut Vec<BadRow>) -> Result<(Rows, Option<BooleanBuffer>)> {
        let mut columns = rows.columns.clone();
        for operation in &self.operations {
            let inputs: Vec<ArrayRef> = operation.inputs.iter().map(|column| columns[*column].clone()).collect();
            let made = (operation.run)(&inputs, rows.len())?;
            bad.extend(made.faults.into_iter().map(|(row, reason, remark)| {
                let value = remark.or_else(|| if let [only] = inputs.as_slice() { cell_text(only, row) } else { None });
                BadRow { column: operation.blamed.clone(), ..BadRow::new(rows.place(row), reason).showing(value) }
            }));
            columns.extend(made.columns);
        }
        let keep = self.keep.and_then(|column| columns[column].as_boolean_opt()).map(true_rows);
        Ok((self.chosen(&columns, rows), keep))
    }

    /// The outputs for rows that are already bad, with no row left out. `spoiled` has a flag for each column and row,
    /// set where a value could not be made or was made from one that could not.
    pub(super) fn run_leniently(&self, rows: &Rows, spoiled: &mut Vec<Vec<bool>>) -> Result<Rows> {
        let mut columns = rows.columns.clone();
        for operation in &self.operations {
            let inputs: Vec<ArrayRef> = operation.inputs.iter().map(|column| columns[*column].clone()).collect();
            let made = (operation.run)(&inputs, rows.len())?;
            let mut failed: Vec<bool> =
                (0..rows.len()).map(|row| operation.inputs.iter().any(|column| spoiled[*column][row])).collect();
            made.faults.iter().for_each(|(row, ..)| failed[*row] = true);
            spoiled.resize(spoiled.len() + operation.outputs, failed);
            columns.extend(made.columns);
        }
        *spoiled = self.outputs.iter().map(|(_, column)| spoiled[*column].clone()).collect();
        Ok(self.chosen(&columns, rows))
    }

    fn chosen(&self, columns: &[ArrayRef], rows: &Rows) -> Rows {
        Rows {
            columns: self.outputs.iter().map(|(_, column)| columns[*column].clone()).collect(),
            places: rows.places.clone(),
        }
    }
}
