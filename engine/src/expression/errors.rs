//! DataFusion's errors in a user's words.

use arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::logical_expr::Expr;
use hakobu_connectors::parallel::describe_thread_panic;
use hakobu_connectors::redaction::Redactor;
use hakobu_sql::functions::BadValue;
use hakobu_sql::{Error, Reason, names};

pub fn text_against_number(column: &str) -> Error {
    Error::invalid(format!(
        "`{column}` is text, so it cannot be compared or reckoned with a number. Add a step before this one, \
         `cast: {{column: {column}, type: long}}` (or a decimal type), or put the number in quotes to compare as text"
    ))
    .about(column)
}

pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn refuse_aggregates(expression: &Expr) -> Result<(), DataFusionError> {
    if expression
        .exists(|part| Ok(matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_))))?
    {
        return Err(external(Error::invalid(
            "this step works on one row at a time. For aggregates and windows, use the step `sql`",
        )));
    }
    Ok(())
}

fn cause<'a, T: std::error::Error + 'static>(error: &'a DataFusionError) -> Option<&'a T> {
    std::iter::successors(Some(error as &'a (dyn std::error::Error + 'static)), |error| error.source())
        .find_map(|error| error.downcast_ref())
}

pub fn in_planning(error: &DataFusionError, columns: &[&str]) -> Error {
    if let Some(own) = cause::<Error>(error) {
        return own.clone();
    }
    let DataFusionError::SchemaError(schema_error, _) = error.find_root() else { return Error::invalid(plain(error)) };
    match schema_error.as_ref() {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let known: indexmap::IndexSet<&str> =
                columns.iter().copied().chain(valid_fields.iter().map(|field| field.name.as_str())).collect();
            let name = field
                .relation
                .as_ref()
                .filter(|_| valid_fields.iter().all(|field| field.relation.is_none()))
                .map_or(field.name.clone(), |table| format!("{table}.{}", field.name));
            names::unknown_column(&name, known.iter().copied())
        }
        SchemaError::DuplicateQualifiedField { name, .. } => Error::invalid(format!(
            "two columns are named `{name}` under one table name. If both sides of a join have it, name each side with AS"
        )),
        SchemaError::DuplicateUnqualifiedField { name } if name.contains('(') => Error::invalid(format!(
            "`{name}` stands here twice, with different CASTs. Cast in a subquery, or write one with `convert_to`"
        )),
        SchemaError::AmbiguousReference { field } => Error::invalid(format!(
            "`{}` may mean more than one column here. Put its table before it, or select it under another name with AS",
            field.name
        )),
        _ => Error::invalid(plain(error)),
    }
}

/// The first sentences of the message, without Arrow's names for types or any talk of bugs.
fn plain(error: &DataFusionError) -> String {
    let full = cause::<BadValue>(error).map_or_else(|| error.find_root().message().into_owned(), BadValue::to_string);
    if let Some(call) = full
        .split("No function matches the given name and argument types '")
        .nth(1)
        .and_then(|rest| rest.split('\'').next())
    {
        return format!("{} does not take arguments of these types. Cast them first", in_our_types(call));
    }
    if ["Unsupported interval argument", "Invalid interval arithmetic"].iter().any(|start| full.contains(start)) {
        return "an interval must be a constant, such as INTERVAL '3 days'. To add `n` days to a date, write day + n"
            .to_owned();
    }
    let first =
        full.split("\nThis issue was likely").next().unwrap_or_default().lines().take(2).collect::<Vec<_>>().join(" ");
    in_our_types(&first).replace("datafusion.public.", "").replace("DataFusion", "SQL here")
}

fn in_our_types(text: &str) -> String {
    let names = [
        ("Utf8View", "string"),
        ("LargeUtf8", "string"),
        ("Utf8", "string"),
        ("Int64", "long"),
        ("Float64", "double"),
        ("Decimal128", "decimal"),
        ("Date32", "date"),
        ("Boolean", "boolean"),
        ("Timestamp", "timestamp"),
    ];
    names.into_iter().fold(text.to_owned(), |text, (arrow, own)| text.replace(arrow, own))
}

/// Why an expression failed on a row, and a remark that may quote its values.
pub fn in_row(error: &DataFusionError, redactor: &Redactor) -> (Reason, Option<String>) {
    if let Some(BadValue(reason)) = cause(error) {
        return (redactor.redact_sql_text(reason).into(), None);
    }
    match cause::<ArrowError>(error) {
        Some(ArrowError::DivideByZero) => ("division by zero; guard it with NULLIF or CASE".into(), None),
        Some(ArrowError::ArithmeticOverflow(_)) => ("the result overflows its type".into(), None),
        _ => ("the expression fails on this row".into(), Some(redactor.redact_sql_text(&plain(error)))),
    }
}

pub fn in_query(error: &DataFusionError, redactor: &Redactor) -> Error {
    if let Some(own) = cause::<Error>(error) {
        return redactor.redact_sql_error(own.clone());
    }
    if matches!(error.find_root(), DataFusionError::ExecutionJoin(task) if task.is_panic()) {
        return describe_thread_panic();
    }
    if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        return Error::failed(
            "the query needs more memory than it may use, even with spilling to disk. Raise --memory",
        );
    }
    if matches!(error.find_root(), DataFusionError::NotImplemented(what) if what.starts_with("Physical plan")) {
        return Error::failed("a subquery cannot stand here, or read the outer row in this way. Write it as a join");
    }
    let (reason, remark) = in_row(error, redactor);
    let error = Error::failed(format!(
        "the query failed on a row: {reason}. To set such rows aside, compute the value in a `derive` step"
    ));
    remark.into_iter().fold(error, Error::with_data)
}
