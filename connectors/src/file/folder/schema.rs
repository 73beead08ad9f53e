//! A directory's schema as its manifest stores it.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Schema};
use hakobu_sql::{Error, Result, Type, types};
use serde::{Deserialize, Serialize};

use crate::file::options::Character;
use crate::file::parquet::StringEncodings;
use crate::file::split::{from_text, to_text};
use crate::file::storage::InputFile;
use crate::file::{Encoding, FileSinkOptions, FileSource, FileSourceOptions, Format};
use crate::options::Either;
use crate::{Context, Hints, Source, parallel};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectorySchema {
    /// The columns in the files. A column is only ever added at the end.
    pub columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition_columns: Vec<StoredColumn>,
    /// The sink options that a reader needs to parse the files, so all files must share them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub format_options: BTreeMap<String, String>,
    /// The Parquet encodings that all files must share, because fastparquet misreads a column that has two.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub string_encodings: StringEncodings,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredColumn {
    pub name: String,
    /// Absent if the column takes any type, as in CSV.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    type_name: Option<String>,
    /// An Arrow IPC schema in Base64, if `type_name` does not describe the type exactly.
    #[serde(rename = "arrow", default, skip_serializing_if = "Option::is_none")]
    arrow_schema: Option<String>,
}

impl StoredColumn {
    /// Stores the name of `field`, and its type if `is_typed`.
    pub fn new(field: &Field, is_typed: bool) -> Result<Self> {
        let mut column = Self { name: field.name().clone(), type_name: None, arrow_schema: None };
        if !is_typed || field.data_type().is_null() {
            return Ok(column);
        }

        column.type_name = Some(types::describe(field));
        if Type::of(field).is_none_or(|known| known.field(field.name()) != field.clone().with_nullable(true)) {
            column.arrow_schema = Some(to_text(&Schema::new(vec![field.clone()]))?);
        }
        Ok(column)
    }

    /// Returns the column's field, which has the type `Null` if the column takes any type.
    pub fn to_field(&self) -> Result<Field> {
        let field = match (&self.arrow_schema, &self.type_name) {
            (Some(encoded), _) => {
                let schema = parallel::guarded(|| from_text(encoded)).ok();
                schema.and_then(|schema| Some(schema.fields().first()?.as_ref().clone()))
            }
            (None, Some(type_name)) => type_name.parse::<Type>().ok().map(|known| known.field("")),
            (None, None) => Some(Field::new("", DataType::Null, true)),
        };

        let Some(field) = field else {
            return Err(Error::failed(format!(
                "the type of column `{}` in _hakobu_manifest is corrupt. Restore the manifest, or remove its `schema` key",
                self.name
            )));
        };
        Ok(field.with_name(&self.name).with_nullable(true))
    }
}

/// Returns whether all files of a directory in `format` must have the same column types.
pub fn has_column_types(format: Format) -> bool {
    matches!(format, Format::Parquet | Format::Arrow)
}

/// Returns the effective value of each option that affects how files in `format` are parsed.
pub fn collect_format_options(options: &FileSinkOptions, format: Format) -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    let to_string = |character: Character| character.0.map(char::from).into_iter().collect::<String>();

    if format.is_text() {
        values.insert("encoding".to_owned(), options.encoding.unwrap_or_default().0.name().to_owned());
    }
    if matches!(format, Format::Csv | Format::Tsv | Format::Xlsx) {
        values.insert("header".to_owned(), options.header.unwrap_or(true).to_string());
    }
    if let Some(delimiter) = get_delimiter(options, format) {
        values.insert("delimiter".to_owned(), to_string(delimiter));
        values.insert("quote".to_owned(), options.quote.map_or("\"".to_owned(), to_string));
        values.insert("null_value".to_owned(), options.null_value.clone().unwrap_or_default());
    }
    values
}

fn get_delimiter(options: &FileSinkOptions, format: Format) -> Option<Character> {
    match format {
        Format::Csv => options.delimiter.or(Some(Character(Some(b',')))),
        Format::Tsv => options.delimiter.or(Some(Character(Some(b'\t')))),
        _ => None,
    }
}

impl DirectorySchema {
    /// Returns `options` with each unset CSV or Excel option taken from `format_options`, or `None` for other formats.
    pub fn complete_source_options(&self, options: &FileSourceOptions) -> Option<FileSourceOptions> {
        let get_option = |name: &str| self.format_options.get(name).cloned();
        let get_character = |name: &str| get_option(name).and_then(|text| Character::try_from(text).ok());

        let header = if get_option("header")? == "false" {
            Either::Full(self.columns.iter().map(|column| column.name.clone()).collect())
        } else {
            Either::Short(true)
        };
        let encoding = get_option("encoding").and_then(|label| Encoding::try_from(label).ok());
        let null_values = get_option("null_value").filter(|text| !text.is_empty()).map(Either::Short);

        Some(FileSourceOptions {
            header: options.header.clone().or(Some(header)),
            skip_rows: options.skip_rows.or(Some(0)),
            encoding: options.encoding.or(encoding),
            delimiter: options.delimiter.or(get_character("delimiter")),
            quote: options.quote.or(get_character("quote")),
            null_values: options.null_values.clone().or(null_values),
            ..options.clone()
        })
    }

    /// Reads the schema from `files`, for a manifest that has none. Returns `None` if the files have no column names.
    ///
    /// `input` is the schema of the rows that this run writes.
    pub fn derive(
        files: Vec<InputFile>,
        input: &Schema,
        options: &FileSinkOptions,
        context: &Context,
    ) -> Result<Option<Self>> {
        let Some(format) = files.last().and_then(|file| file.format).filter(|_| options.header != Some(false)) else {
            return Ok(None);
        };

        let source_options = FileSourceOptions {
            encoding: options.encoding,
            delimiter: get_delimiter(options, format),
            quote: options.quote,
            header: Some(Either::Short(true)),
            allow_empty: true,
            ..FileSourceOptions::default()
        };
        let file_schema = FileSource::open(&source_options, files, &Hints::default(), context)?.schema();

        let mut columns = Vec::new();
        for field in file_schema.fields() {
            columns.push(StoredColumn::new(field, has_column_types(format))?);
        }

        // The CSV and Excel readers trim the names in a header.
        for field in input.fields().iter().filter(|field| field.name().trim() != field.name()) {
            if let Some(column) = columns.iter_mut().find(|column| column.name == field.name().trim()) {
                column.name.clone_from(field.name());
            }
        }
        Ok(Some(Self { columns, ..Self::default() }))
    }
}
