//! The columns that a transfer writes: those of the input, and those that hakobu fills.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringViewArray};
use arrow::datatypes::Schema;
use bytes::Bytes;
use hakobu_sql::time::Instant;
use hakobu_sql::{Error, Kernel, Result, Type, names};

use super::collation::{KEY_HASH, hash_keys, is_collated_key};
use crate::database::connection::{Description, pack};
use crate::database::dialect::Dialect;
use crate::database::kind::{Column, Kind, LONG, TEXT};
use crate::database::scope::build_container_condition;
use crate::database::{DatabaseSinkOptions, Mode, convert};
use crate::options::listed;
use crate::rows::repeat;
use crate::sink::Extras;
use crate::{BadRow, Context, Encoded, Encoder, Piece, Rows};

pub const CONTAINER: &str = "Container";
pub const RUN_ID: &str = "diTransformRunId";
pub const PLACE: &str = "hakobu_place";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Filled {
    Time,
    User,
    NewUuid,
    RunId,
}

/// The name, its value, whether an update sets it too, and whether the input's own value is used instead.
const AUDIT: [(&str, Filled, bool, bool); 10] = [
    ("Created", Filled::Time, false, true),
    ("CreatedBy", Filled::User, false, true),
    ("Modified", Filled::Time, true, true),
    ("ModifiedBy", Filled::User, true, true),
    ("EntityId", Filled::NewUuid, false, true),
    ("diCreated", Filled::Time, false, false),
    ("diCreatedBy", Filled::User, false, false),
    ("diModified", Filled::Time, true, false),
    ("diModifiedBy", Filled::User, true, false),
    (RUN_ID, Filled::RunId, true, false),
];

enum Feed {
    Input(usize),
    Text(String),
    NewUuid,
    RunId(String),
}

pub struct Written {
    pub column: Column,
    feed: Feed,
    convert: Kernel,
    pub is_updated: bool,
    pub is_key: bool,
}

impl Written {
    pub fn is_input(&self) -> bool {
        matches!(self.feed, Feed::Input(_))
    }
}

pub struct Layout {
    pub columns: Vec<Written>,
    pub dialect: Dialect,
    /// The column's name and the container.
    container: Option<(String, String)>,
    has_places: bool,
    is_merge: bool,
}

pub struct Converted {
    pub rows: Rows,
    pub packed: Option<Bytes>,
}

fn one(text: &str) -> ArrayRef {
    Arc::new(StringViewArray::from(vec![text]))
}

impl Layout {
    pub fn new(
        schema: &Schema,
        table: &Description,
        options: &DatabaseSinkOptions,
        extras: &Extras,
        dialect: Dialect,
        context: &Context,
    ) -> Result<Self> {
        let all = || table.columns.iter().map(|column| column.name.as_str());
        context.container.find_required_filter(&options.table, all())?;
        let find = |name: &str| names::position(name, all()).map(|position| &table.columns[position]);
        let container = extras.container.as_ref().zip(find(CONTAINER));
        let mut layout = Self {
            columns: Vec::new(),
            dialect,
            container: container.map(|(value, column)| (column.name.clone(), value.clone())),
            has_places: false,
            is_merge: options.mode == Mode::Merge,
        };
        if container.is_some() && extras.sets_container {
            return Err(Error::invalid(
                "a step or constant sets `Container`, which `container` decides. Remove one of them",
            )
            .about(CONTAINER));
        }
        for (index, field) in schema.fields().iter().enumerate() {
            let name = field.name();
            let is_overridden = AUDIT.iter().any(|(own, .., uses_input)| !uses_input && own.eq_ignore_ascii_case(name))
                || container.is_some() && name.eq_ignore_ascii_case(CONTAINER);
            match find(name) {
                Some(_) if is_overridden => {}
                Some(column) if column.is_generated => {
                    context.note(format!("the table computes `{name}` itself, so that column is left out"))
                }
                Some(column) => {
                    let convert = convert::kernel(field, column, dialect, &context.casting)?;
                    layout.columns.push(Written {
                        column: column.clone(),
                        feed: Feed::Input(index),
                        convert,
                        is_updated: true,
                        is_key: false,
                    });
                }
                None if extras.constants.iter().any(|constant| constant.to_lowercase() == name.to_lowercase()) => {
                    context.note(format!(
                        "the table `{}` has no column for the constant `{name}`, so it is left out",
                        options.table
                    ));
                }
                None => {
                    let message = format!(
                        "the table `{}` has no column `{name}`. Rename or drop it with `map`{}",
                        options.table,
                        names::suggestion(name, all())
                    );
                    return Err(Error::invalid(message).about("table"));
                }
            }
        }
        if let Some((value, column)) = container {
            layout.fill(column, Feed::Text(value.clone()), false, "`container`", context)?;
        }
        for (name, filled, is_updated, _) in AUDIT {
            let Some(column) =
                find(name).filter(|column| !column.is_generated && layout.position(&column.name).is_none())
            else {
                continue;
            };
            let (feed, what) = match filled {
                Filled::Time => (Feed::Text(start_time(column, context)), "the run's start time"),
                Filled::User => (Feed::Text(context.user.clone()), "the user, which --user sets,"),
                Filled::NewUuid => (Feed::NewUuid, "a UUID"),
                Filled::RunId => (Feed::RunId("0".to_owned()), "the run's id"),
            };
            layout.fill(column, feed, is_updated, what, context)?;
        }
        if layout.columns.is_empty() && !schema.fields().is_empty() {
            return Err(Error::invalid("no column can be written to the table").about("table"));
        }
        layout.mark_keys(table, options, schema).map(|()| layout)
    }

    fn position(&self, name: &str) -> Option<usize> {
        names::position(name, self.columns.iter().map(|own| own.column.name.as_str()))
    }

    fn fill(&mut self, column: &Column, feed: Feed, is_updated: bool, what: &str, context: &Context) -> Result<()> {
        let convert = convert::kernel(
            &Type::String.field(&column.name),
            column,
            self.dialect,
            &hakobu_sql::cast::Options::in_zone(context.zone()),
        )?;
        let sample =
            if let Feed::Text(text) | Feed::RunId(text) = &feed { text.clone() } else { uuid::Uuid::max().to_string() };
        if let Some(fault) = convert.apply(&one(&sample))?.faults.first() {
            return Err(Error::invalid(format!(
                "the column `{}` gets {what} but `{sample}` does not fit it: {}",
                column.name, fault.reason
            ))
            .about("table"));
        }
        self.columns.push(Written { column: column.clone(), feed, convert, is_updated, is_key: false });
        Ok(())
    }

    fn mark_keys(&mut self, table: &Description, options: &DatabaseSinkOptions, schema: &Schema) -> Result<()> {
        let is_merge = self.is_merge;
        let keys =
            if listed(&options.key).is_empty() && is_merge { &table.primary_key[..] } else { listed(&options.key) };
        if keys.is_empty() && is_merge {
            return Err(Error::invalid(format!(
                "the table `{}` has no primary key. Give `key`, the columns that `merge` matches on",
                options.table
            ))
            .about("mode"));
        }
        // An empty input has no columns to speak of, and no rows to match.
        for name in keys.iter().filter(|_| !schema.fields().iter().all(|field| field.data_type().is_null())) {
            let found = self
                .position(name)
                .filter(|position| self.columns[*position].is_input() || name.eq_ignore_ascii_case(CONTAINER));
            let missing = || {
                Error::invalid(format!(
                    "the key `{name}` is not among the input's columns{}",
                    names::suggestion(name, names::of(schema))
                ))
                .about(name)
            };
            let key = &mut self.columns[found.ok_or_else(missing)?];
            key.is_key = true;
        }
        Ok(())
    }

    pub fn needs_run_id(&self) -> bool {
        self.columns.iter().any(|own| matches!(own.feed, Feed::RunId(_)))
    }

    pub fn set_run_id(&mut self, id: String) {
        self.columns
            .iter_mut()
            .filter(|own| matches!(own.feed, Feed::RunId(_)))
            .for_each(|own| own.feed = Feed::RunId(id.clone()));
    }

    /// With `has_places`, each row's place follows its columns.
    #[must_use]
    pub fn with_places(self, has_places: bool) -> Self {
        Self { has_places, ..self }
    }

    /// Returns whether the staged rows end with [`KEY_HASH`].
    pub fn has_key_hash(&self) -> bool {
        self.is_merge && self.columns.iter().any(is_collated_key)
    }

    /// The columns of a load.
    pub fn loaded_columns(&self) -> Vec<Column> {
        let loaded = |own: &Written| {
            if self.dialect.needs_cast(&own.column) {
                Column::new(&own.column.name, TEXT, "text")
            } else {
                own.column.clone()
            }
        };
        let mut columns: Vec<Column> = self.columns.iter().map(loaded).collect();
        if self.has_places {
            columns.push(Column::new(PLACE, LONG, "int8"));
        }
        if self.has_key_hash() {
            columns.push(Column::new(KEY_HASH, LONG, "int8"));
        }
        columns
    }

    /// That a row is this container's, letter case included. `prefix` is a table's alias with its dot.
    pub fn container_condition(&self, prefix: &str) -> Option<String> {
        let (name, value) = self.container.as_ref()?;
        Some(build_container_condition(&format!("{prefix}{}", self.dialect.name(name)), value, self.dialect))
    }
}

/// As fine as the column keeps it.
fn start_time(column: &Column, context: &Context) -> String {
    let step = if let Kind::Timestamp { digits, .. } = column.kind { 10u32.pow(9 - digits.min(6)) } else { 1000 };
    Instant { nanos: context.started.nanos / step * step, ..context.started }.to_text(context.zone())
}

impl Encoder for Layout {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let (mut bad, mut columns) = (Vec::new(), Vec::new());
        for Written { column, feed, convert, is_key, .. } in &self.columns {
            let values = match feed {
                Feed::Input(index) => {
                    rows.checked(*index, &column.name, convert.apply(&rows.columns[*index])?, &mut bad)
                }
                Feed::Text(text) | Feed::RunId(text) => repeat(&convert.apply(&one(text))?.values, rows.len())?,
                Feed::NewUuid => {
                    let uuids: ArrayRef = Arc::new(StringViewArray::from_iter_values(
                        (0..rows.len()).map(|_| uuid::Uuid::new_v4().to_string()),
                    ));
                    convert.apply(&uuids)?.values
                }
            };
            let null_keys =
                (0..if *is_key && values.null_count() > 0 { rows.len() } else { 0 }).filter(|row| values.is_null(*row));
            bad.extend(null_keys.map(|row| {
                BadRow::new(rows.place(row), "the key is null, so the row cannot be matched").in_column(&column.name)
            }));
            columns.push(values);
        }
        columns.extend(
            self.has_places.then(|| Arc::new(Int64Array::new(rows.places.inner().clone().into(), None)) as ArrayRef),
        );
        if self.has_key_hash() {
            columns.push(hash_keys(&self.columns, &columns, rows.len()));
        }
        let rows = Rows { columns, places: rows.places }.without(&mut bad)?;
        Ok(Encoded {
            piece: Piece::new(Converted { packed: pack(self.dialect, &self.loaded_columns(), &rows)?, rows }),
            bad,
        })
    }
}
