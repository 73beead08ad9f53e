//! The check behind `require_container`, which keeps a pipeline away from the rows of other containers.

use hakobu_sql::{Error, Result};

/// The column that marks the container of a row.
pub const CONTAINER: &str = "Container";

/// The `container` and `require_container` keys of a pipeline.
#[derive(Clone, Debug, Default)]
pub struct ContainerScope {
    pub name: Option<String>,
    pub is_required: bool,
}

/// The column and the value that select one container's rows of a table.
pub struct ContainerFilter<'a> {
    pub column: &'a str,
    pub value: &'a str,
}

impl ContainerScope {
    /// Returns the filter that `require_container` puts on `table`, or `None` if it has no container column.
    /// Fails if the table has such a column and the pipeline has no `container`.
    pub fn find_required_filter<'a>(
        &'a self,
        table: &str,
        column_names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<ContainerFilter<'a>>> {
        if !self.is_required {
            return Ok(None);
        }
        let Some(column) = column_names.into_iter().find(|name| name.eq_ignore_ascii_case(CONTAINER)) else {
            return Ok(None);
        };

        match &self.name {
            Some(value) => Ok(Some(ContainerFilter { column, value })),
            None => Err(Error::invalid(format!(
                "the table `{table}` has a `{column}` column, and `require_container` is set without `container`. \
                 Add `container: VALUE` at the top of the pipeline, with the value that marks this job's rows"
            ))
            .about("table")),
        }
    }
}
