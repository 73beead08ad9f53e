//! Which column goes to which field, and each row read as a record of its own.

use std::collections::BTreeMap;

use arrow::array::Array;
use arrow::datatypes::Schema;
use hakobu_sql::kernel::as_text;
use hakobu_sql::number::Number;
use hakobu_sql::time::Zone;
use hakobu_sql::{Error, Kernel, Reason, Result, Type, cast, names};
use sha2::{Digest, Sha256};

use super::records::Record;
use crate::kintone::KintoneSinkOptions;
use crate::kintone::form::{self, Field, ID, Kind};
use crate::kintone::options::{FieldOptions, Mode, Nulls};
use crate::kintone::value::{Cell, Reading, Remarks};
use crate::{BadRow, Context, Encoded, Encoder, Piece, Rows};

/// A field that is written. A record has one cell for each.
pub struct Target {
    pub field: Field,
    /// Its column's name, or its table's.
    pub name: String,
    /// Its rows come from `table.field` columns.
    pub is_flat_table: bool,
    pub sort_by: Option<usize>,
}

struct Column {
    index: usize,
    name: String,
    target: usize,
    /// Its field within a flat table.
    inner: Option<usize>,
    text: Kernel,
    reading: Reading,
}

struct Grouping {
    column: usize,
    text: Kernel,
    /// How it is read, if its groups are told apart by number.
    as_number: Option<Reading>,
}

pub struct Mapping {
    pub targets: Vec<Target>,
    pub key: Option<usize>,
    /// A required field that no column gives, and that has no default.
    pub unfilled: Option<String>,
    pub options: KintoneSinkOptions,
    columns: Vec<Column>,
    grouping: Option<Grouping>,
    /// Whether text keeps the date and time that it spells in every zone, for the sake of an older journal.
    keeps_offsets: bool,
    context: Context,
}

/// Each row's record, packed, with the key of its group.
pub struct Packed(pub Vec<(Option<String>, Vec<u8>)>);

impl Mapping {
    pub fn new(
        schema: &Schema,
        form: &[Field],
        options: &KintoneSinkOptions,
        keeps_offsets: bool,
        context: &Context,
    ) -> Result<Self> {
        let mut mapping = Self {
            targets: Vec::new(),
            key: None,
            unfilled: None,
            options: options.clone(),
            columns: Vec::new(),
            grouping: None,
            keeps_offsets,
            context: context.clone(),
        };
        let column_of = |name: &Option<String>| name.as_ref().map(|name| names::column(schema, name)).transpose();
        let (key, table_key) = (column_of(&options.key)?, column_of(&options.table_key)?);
        let known: Vec<&str> =
            names::of(schema).chain(names::of(schema).filter_map(|name| Some(name.split_once('.')?.0))).collect();
        if let Some(stray) =
            options.fields.iter().find(|own| !known.iter().any(|name| name.to_lowercase() == own.column.to_lowercase()))
        {
            return Err(names::unknown_column(&stray.column, names::of(schema)));
        }
        let mut left_out = Vec::new();
        for (index, column) in schema.fields().iter().enumerate() {
            let (name, field, inner) = match mapping.resolve(column.name(), form) {
                Err(_)
                    if Some(index) == table_key
                        && Some(index) != key
                        && mapping.own_options(column.name()).is_none() =>
                {
                    continue;
                }
                other => other?,
            };
            if inner.map_or(field, |inner| &field.fields[inner]).is_read_only
                && !(Some(index) == key && field.code == ID)
            {
                left_out.push(column.name().as_str());
                continue;
            }
            mapping.add_column(index, schema, name, field, inner)?;
        }
        if !left_out.is_empty() {
            context.note(format!(
                "kintone sets these fields itself, or they cannot be written, so they are left out: {}",
                names::list(left_out)
            ));
        }
        mapping.key = key.map(|key| mapping.key_target(key, schema)).transpose()?;
        mapping.grouping = table_key.map(|column| mapping.grouping(column, schema)).transpose()?;
        let is_unfilled = |field: &&Field| {
            field.is_required
                && !field.has_default
                && !field.is_read_only
                && mapping.targets.iter().all(|target| target.field.code != field.code)
        };
        mapping.unfilled = form.iter().find(is_unfilled).map(|field| field.code.clone());
        mapping.check(schema).map(|()| mapping)
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        if let Some(table) = self.targets.iter().find(|target| target.is_flat_table && self.grouping.is_none()) {
            return Err(Error::invalid(format!(
                "the columns of the table `{}` need `table_key`, the column that tells which rows make one record",
                table.name
            )));
        }
        match &self.unfilled {
            _ if schema.fields().is_empty() => Ok(()),
            _ if self.targets.is_empty() => Err(Error::invalid("no column can be written to the app")),
            Some(code) if self.options.mode == Mode::Insert => Err(Error::invalid(format!(
                "the field `{code}` is required, but no column gives it. Add one, for example with `constants`"
            ))),
            _ => Ok(()),
        }
    }

    fn own_options(&self, column: &str) -> Option<&FieldOptions> {
        names::position(column, self.options.fields.iter().map(|own| own.column.as_str()))
            .map(|position| &self.options.fields[position])
    }

    /// The field of a column, and for a table's column also the field within. The name is the column's or the table's.
    fn resolve<'a>(&self, column: &'a str, form: &'a [Field]) -> Result<(&'a str, &'a Field, Option<usize>)> {
        let code = |name: &'a str| self.own_options(name).and_then(|own| own.code.as_deref());
        let find = |fields: &'a [Field], name: &'a str, code: &str| {
            let field = form::find(fields, code)
                .map_err(|error| error.and("Rename the column with `map`, or give its `code` under `fields`"))?;
            match self
                .own_options(name)
                .and_then(|own| own.r#type.as_ref())
                .filter(|given| !given.eq_ignore_ascii_case(&field.type_name))
            {
                Some(given) => Err(Error::invalid(format!(
                    "`{name}` is given the type {given}, but the app's field `{}` is a {}",
                    field.code, field.type_name
                ))
                .about(given)),
                None => Ok(field),
            }
        };
        let whole = code(column).unwrap_or(column);
        let (table_name, table_code, inner_code) =
            match (code(column).and_then(|code| code.split_once('.')), column.split_once('.')) {
                _ if form::position(form, whole).is_some() => return Ok((column, find(form, column, whole)?, None)),
                (Some((table, inner)), own) => (own.map_or("", |(table, _)| table), table, inner),
                (None, Some((table, inner))) => (table, code(table).unwrap_or(table), code(column).unwrap_or(inner)),
                (None, None) => return Ok((column, find(form, column, whole)?, None)),
            };
        let table = find(form, table_name, table_code)?;
        let inner =
            find(&table.fields, column, inner_code).map_err(|error| error.at(format!("in `{}`", table.code)))?;
        Ok((
            if table_name.is_empty() { &table.code } else { table_name },
            table,
            form::position(&table.fields, &inner.code),
        ))
    }

    fn add_column(
        &mut self,
        index: usize,
        schema: &Schema,
        name: &str,
        field: &Field,
        inner: Option<usize>,
    ) -> Result<()> {
        let column = schema.field(index);
        let target =
            self.targets.iter().position(|target| target.field.code == field.code).unwrap_or(self.targets.len());
        if let Some(rival) = self
            .columns
            .iter()
            .find(|other| other.target == target && (other.inner == inner || other.inner.is_none() || inner.is_none()))
        {
            return Err(Error::invalid(format!(
                "`{}` and `{}` would both be written to the field `{}`",
                rival.name,
                column.name(),
                field.code
            ))
            .about(column.name()));
        }
        let (own, table) = (
            self.own_options(column.name()).cloned().unwrap_or_default(),
            self.own_options(name).cloned().unwrap_or_default(),
        );
        if target == self.targets.len() {
            let sort_field = |sort_by: &String| {
                let short = sort_by.rsplit('.').next().unwrap_or(sort_by);
                let code = self
                    .own_options(&format!("{name}.{short}"))
                    .and_then(|own| own.code.as_deref()?.rsplit('.').next())
                    .unwrap_or(short);
                form::position(&field.fields, code).ok_or_else(|| {
                    Error::invalid(format!("`sort_by` must be a field of the table `{}`", field.code)).about("sort_by")
                })
            };
            let sort_by = table.sort_by.as_ref().map(sort_field).transpose()?;
            self.targets.push(Target {
                field: field.clone(),
                name: name.to_owned(),
                is_flat_table: inner.is_some(),
                sort_by,
            });
        }
        let field_zone = own.timezone.or(table.timezone);
        // UTC is the pipeline's default, and converting to a zone that nobody chose would move a local date by a day.
        let has_chosen_zone = field_zone.is_some() || self.context.zone().name() != Zone::utc().name();
        let converts_offsets = has_chosen_zone && !self.keeps_offsets;
        let zone = field_zone.unwrap_or_else(|| self.context.zone().clone());
        let decimal_mark = self.context.casting.decimal_mark.filter(|_| Type::of(column) == Some(Type::String));
        let separator = own
            .separator
            .or(table.separator)
            .filter(|separator| !separator.is_empty())
            .unwrap_or_else(|| ",".to_owned());
        let (text, reading) = (
            cast::text(column, &zone)?,
            Reading { options: cast::Options { format: None, zone, decimal_mark }, separator, converts_offsets },
        );
        self.columns.push(Column { index, name: column.name().clone(), target, inner, text, reading });
        Ok(())
    }

    fn key_target(&self, key: usize, schema: &Schema) -> Result<usize> {
        let is_key = |field: &Field| {
            field.code == ID || field.is_unique && matches!(field.type_name.as_str(), "SINGLE_LINE_TEXT" | "NUMBER")
        };
        let column =
            self.columns.iter().find(|column| column.index == key && is_key(&self.targets[column.target].field));
        column.map(|column| column.target).ok_or_else(|| {
            let message = format!(
                "the key `{}` must be `$id`, or a SINGLE_LINE_TEXT or NUMBER field that prohibits duplicate values. kintone cannot update by any other field, such as a LINK",
                schema.field(key).name()
            );
            Error::invalid(message).about("key")
        })
    }

    fn grouping(&self, index: usize, schema: &Schema) -> Result<Grouping> {
        let column = self.columns.iter().find(|column| column.index == index);
        if column.is_some_and(|column| column.inner.is_some()) {
            return Err(Error::invalid("`table_key` must be a column outside the tables").about("table_key"));
        }
        let as_number = column
            .filter(|column| matches!(self.targets[column.target].field.kind, Kind::Number | Kind::Id))
            .map(|column| column.reading.clone());
        Ok(Grouping { column: index, text: cast::text(schema.field(index), self.context.zone())?, as_number })
    }

    pub fn group_column(&self) -> Option<usize> {
        self.grouping.as_ref().map(|grouping| grouping.column)
    }

    /// One spelling for each group, or `None` for a row that stands alone.
    pub fn group_of(&self, text: &str) -> Result<Option<String>, Reason> {
        match self.grouping.as_ref().and_then(|grouping| grouping.as_number.as_ref()) {
            Some(reading) => {
                let number = Number::read(text, reading.options.decimal_mark)?;
                number
                    .map(|number| {
                        if number.whole_digits() + number.fraction_digits() < 100 {
                            Ok(number.to_plain())
                        } else {
                            Err("too long".into())
                        }
                    })
                    .transpose()
            }
            None => Ok(Some(text).filter(|text| !text.trim().is_empty()).map(str::to_owned)),
        }
    }

    /// Whether a cell leaves an existing record's field as it is.
    pub fn keeps(&self, cell: &Cell) -> bool {
        *cell == Cell::Null && self.options.nulls == Nulls::Skip
    }

    /// Tells records apart by content, wherever they are in the input and whatever the order of its columns.
    pub fn fingerprint(&self, record: &Record) -> u64 {
        let cells = self.targets.iter().map(|target| &target.field.code).zip(&record.cells);
        let by_code: BTreeMap<_, _> = cells.filter(|(_, cell)| **cell != Cell::Null).collect();
        let digest = Sha256::digest(serde_json::to_vec(&by_code).unwrap_or_default());
        digest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    pub fn codes(&self) -> Vec<String> {
        self.targets.iter().map(|target| target.field.code.clone()).collect()
    }

    /// Fails with the column and the reason.
    fn read_row(
        &self,
        texts: &[&arrow::array::StringViewArray],
        row: usize,
        remarks: &mut Remarks,
    ) -> Result<Vec<Cell>, (String, Reason, Option<String>)> {
        let blank = |target: &Target| {
            if target.is_flat_table { Cell::Table(vec![vec![None; target.field.fields.len()]]) } else { Cell::Null }
        };
        let mut cells: Vec<Cell> = self.targets.iter().map(blank).collect();
        for (column, texts) in self.columns.iter().zip(texts) {
            let (table, text) = (&self.targets[column.target].field, texts.is_valid(row).then(|| texts.value(row)));
            let field = column.inner.map_or(table, |inner| &table.fields[inner]);
            let cell = text.map_or(Ok(Cell::Null), |text| field.read(text, &column.reading, remarks));
            let cell = cell.map_err(|reason| (column.name.clone(), reason, text.map(str::to_owned)))?;
            match (&mut cells[column.target], column.inner) {
                (Cell::Table(rows), Some(inner)) => rows[0][inner] = Some(cell),
                (whole, _) => *whole = cell,
            }
        }
        for (target, cell) in self.targets.iter().zip(&mut cells).filter(|(target, _)| target.is_flat_table) {
            let required =
                |code| (format!("{}.{code}", target.name), "is required in each row of the table".into(), None);
            if let Cell::Table(rows) = cell
                && !target.field.keeps_row(&rows[0]).map_err(required)?
            {
                rows.clear();
            }
        }
        Ok(cells)
    }
}

impl Encoder for Mapping {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let (mut bad, mut remarks, mut packed) = (Vec::new(), Remarks::default(), Vec::with_capacity(rows.len()));
        let mut texts = |index: usize, name: &str, kernel: &Kernel| {
            Ok(rows.checked(index, name, kernel.apply(&rows.columns[index])?, &mut bad))
        };
        let columns = self.columns.iter().map(|column| texts(column.index, &column.name, &column.text));
        let mut columns: Vec<_> = columns.collect::<Result<_>>()?;
        columns.extend(
            self.grouping.as_ref().map(|grouping| texts(grouping.column, "table_key", &grouping.text)).transpose()?,
        );
        let rows = Rows { columns, places: rows.places.clone() }.without(&mut bad)?;
        let texts: Vec<_> = rows.columns.iter().map(|column| as_text(column)).collect::<Result<_>>()?;
        for row in 0..rows.len() {
            match self.read_row(&texts, row, &mut remarks) {
                Ok(cells) => {
                    let group = texts
                        .get(self.columns.len())
                        .filter(|keys| keys.is_valid(row))
                        .and_then(|keys| self.group_of(keys.value(row)).ok()?);
                    packed.push((group, Record { places: vec![rows.place(row)], cells, ..Record::default() }.pack()?));
                }
                Err((column, reason, value)) => {
                    bad.push(BadRow::new(rows.place(row), reason).in_column(&column).showing(value))
                }
            }
        }
        if remarks.dropped_seconds {
            self.context.note("kintone keeps times to the minute, so seconds were dropped");
        }
        Ok(Encoded { piece: Piece::new(Packed(packed)), bad })
    }
}
