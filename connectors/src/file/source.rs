//! Any number of files as one source.

use std::collections::{HashMap, HashSet};
use std::iter::{once, once_with};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, StringViewArray, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use hakobu_sql::time::Zone;
use hakobu_sql::{Checked, Error, Fault, Result, Type, names, types};

use super::columns::Union;
use super::csv::CsvTable;
use super::folder::{FileStatus, ManifestCache};
use super::format::{Format, Stretch, Table};
use super::listing::{redact_error_paths, redact_partition_values};
use super::lossless_cast::cast_losslessly;
use super::options::FileSourceOptions;
use super::storage::{InputFile, Location, Selection};
use super::{Splits, ipc, json, parquet, xlsx};
use crate::context::Unit;
use crate::options::Either;
use crate::rows::Counting;
use crate::source::{Bound, batches, changed, coded_type};
use crate::{Chunk, Chunks, Context, Decoded, Hints, Place, Rows, Source, Wanted, parallel};

/// Opening a remote file is mostly waiting.
const REMOTE_OPENS: usize = 16;
/// A file up to this share of a chunk's size is opened, read and decoded as one job.
const SMALL_FILE_SHARE: u64 = 2;

pub struct FileSource {
    pub(super) schema: SchemaRef,
    pub(super) parts: Vec<Part>,
    pub(super) context: Context,
}

pub(super) struct Part {
    /// The file's name as it was listed. That in `file` may be redacted.
    pub path: String,
    pub file: InputFile,
    pub table: Box<dyn Table>,
    /// The source's column for each of the table's, and then for each partition folder's.
    pub positions: Vec<usize>,
    pub zone: Zone,
}

impl FileSourceOptions {
    fn selections(&self, context: &Context) -> Result<Vec<Selection>> {
        self.path.as_slice().iter().map(|path| Selection::new(path, self.format, &context.folder)).collect()
    }

    /// Whether this source would read a file at `location`.
    pub fn would_read(&self, location: &Location, context: &Context) -> Result<bool> {
        Ok(self.selections(context)?.iter().any(|selection| selection.would_read(location)))
    }

    /// The files to read, in order. One that several paths match is read once.
    pub fn list(&self, context: &Context) -> Result<Vec<InputFile>> {
        let mut files = indexmap::IndexMap::new();
        let selections = self.selections(context)?;
        for (path, selection) in self.path.as_slice().iter().zip(&selections) {
            let found = selection.list(&self.storage, context).map_err(|error| redact_error_paths(error, context))?;
            if found.is_empty() && !self.allow_empty && !selection.is_empty_dataset(&self.storage, context)? {
                let (shown, start) = match Location::new(path, &context.folder)? {
                    Location::Web(url) => (crate::network::without_secrets(&url), String::new()),
                    Location::Local(_) if !path.starts_with('/') => {
                        let folder = Location::Local(context.folder.join(".")).canonical();
                        (path.clone(), format!(" in {folder}"))
                    }
                    _ => (path.clone(), String::new()),
                };
                let shown = redact_partition_values(&shown, context);
                return Err(Error::failed(format!(
                    "no file matches {shown}{start}. Check `path`, or set `allow_empty: true`"
                )));
            }
            for file in found {
                let identity =
                    Location::new(&file.name, &context.folder).ok().filter(|_| self.path.as_slice().len() > 1);
                files
                    .entry(identity.map_or_else(|| file.name.clone(), |location| location.canonical()))
                    .or_insert(file);
            }
        }

        // A column that one of several paths spells out is null in the files of the others.
        let mut files: Vec<InputFile> = files.into_values().collect();
        let path_columns: indexmap::IndexSet<String> =
            selections.iter().flat_map(Selection::list_path_columns).collect();
        for file in &mut files {
            for name in &path_columns {
                if names::position(name, file.partition.iter().map(|(name, _)| name.as_str())).is_none() {
                    file.partition.push((name.clone(), None));
                }
            }
        }
        Ok(files)
    }
}

impl FileSource {
    pub fn open(
        options: &FileSourceOptions,
        mut files: Vec<InputFile>,
        hints: &Hints,
        context: &Context,
    ) -> Result<Self> {
        attach_manifests(&mut files)?;
        let mut paths = Vec::with_capacity(files.len());
        for file in &mut files {
            let redacted_name = redact_partition_values(&file.name, context).into_owned();
            paths.push(std::mem::replace(&mut file.name, redacted_name));
            file.format = Some(options.format.or(file.format).ok_or_else(|| {
                let message = format!("the name {} does not tell its format. Set `format` to csv, tsv, jsonl, json, parquet, xlsx or arrow", file.name);
                Error::invalid(message).about("path")
            })?);
        }
        let json_files: Vec<_> =
            files.iter().filter(|file| matches!(file.format, Some(Format::Jsonl | Format::Json))).cloned().collect();
        let json_fields = json::find_columns(&json_files, options, hints, context)?;
        let threads = if files.iter().any(InputFile::is_remote) { REMOTE_OPENS } else { context.threads };
        let (own_options, hints, own_context) = (options.clone(), remembering(hints, &files), context.clone());
        let is_alone = files.len() == 1;
        // A thread is there to be left behind when a run is stopped, and only a workbook takes long to open.
        let is_quick = is_alone && files.iter().all(|file| file.format != Some(Format::Xlsx));
        let open = move |(path, file)| {
            Ok(open_table(&file, &own_options, &json_fields, is_alone, &hints, &own_context)?
                .map(|table| Part::new(path, file, table, &own_context)))
        };
        let files: Vec<(String, InputFile)> = paths.into_iter().zip(files).collect();
        let tables = if is_quick {
            files.into_iter().map(open).collect()
        } else {
            parallel::map(context, threads, files, open)
        }?;

        let mut parts: Vec<Part> = tables.into_iter().flatten().collect();
        let schema = Arc::new(unify_columns(&mut parts)?);
        Ok(Self { schema, parts, context: context.clone() })
    }

    pub(super) fn check_columns(&self, wanted: &Wanted) -> Result<()> {
        for part in &self.parts {
            let mut lacking = wanted.needed.clone();
            part.positions.iter().for_each(|position| lacking[*position] = false);
            let mut lacking_fields = self.schema.fields().iter().zip(lacking).filter(|(_, is_lacking)| *is_lacking);
            if let Some((field, _)) = lacking_fields.find(|(field, _)| !part.may_lack_column(field.name())) {
                let message = format!(
                    "{} lacks a column that other files have. Add it there, or leave it out with a leading `columns` step",
                    part.file.name
                );
                return Err(Error::failed(message).with_data(format!("the column is `{}`", field.name())));
            }
        }
        Ok(())
    }
}

/// Sets the `manifest` of each of `files` that hakobu has published to a directory.
pub(super) fn attach_manifests(files: &mut [InputFile]) -> Result<()> {
    let mut manifests = ManifestCache::default();
    for file in files {
        if let FileStatus::Published(manifest) = file.get_status(&mut manifests)? {
            file.manifest = Some(manifest);
        }
    }
    Ok(())
}

/// Returns the union of the files' columns, followed by the partition columns, and sets each part's `positions`.
fn unify_columns(parts: &mut [Part]) -> Result<Schema> {
    // Before manifests had a schema, the runs that wrote to one directory could each use another type for a column.
    let falls_back_to_text = parts.iter().all(|part| part.file.manifest.is_some());
    let mut union = Union::default();
    for part in &mut *parts {
        part.positions = union.add(&part.file.name, part.table.fields(), falls_back_to_text)?;
    }

    // A column that was added to a directory is there even if only older files are read.
    let mut known_names: HashSet<String> = union.fields.iter().map(|field| field.name().to_lowercase()).collect();
    for part in &*parts {
        let schema = part.file.manifest.as_ref().and_then(|manifest| manifest.schema.as_ref());
        for column in schema.iter().flat_map(|schema| schema.columns.iter().skip(part.table.fields().len())) {
            if known_names.insert(column.name.to_lowercase()) {
                let field = column.to_field()?;
                let field = if field.data_type().is_null() { Type::String.field(field.name()) } else { field };
                union.add(&part.file.name, &[field], false)?;
            }
        }
    }

    for part in parts {
        let fields: Vec<Field> = part.file.partition.iter().map(|(name, _)| Type::String.field(name)).collect();
        part.positions.extend(union.add(&part.file.name, &fields, falls_back_to_text)?);
    }
    Ok(Schema::new(union.fields))
}

/// Trying a header compiles the pipeline, and the files of one source mostly share theirs.
pub(super) fn remembering(hints: &Hints, files: &[InputFile]) -> Hints {
    let partition_names: Vec<String> =
        files.iter().take(1).flat_map(|file| file.partition.iter().map(|(name, _)| name.clone())).collect();
    let (fits, known) = (hints.fits.clone(), Mutex::new(HashMap::<Vec<String>, bool>::new()));
    let fits = move |header: &[String]| {
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(header).copied().unwrap_or_else(|| {
            let folders = partition_names
                .iter()
                .filter(|name| names::position(name, header.iter().map(String::as_str)).is_none());
            *known.entry(header.to_vec()).or_insert(fits(&header.iter().chain(folders).cloned().collect::<Vec<_>>()))
        })
    };
    Hints { fits: Arc::new(fits), ..hints.clone() }
}

/// `None` for an empty file that may be passed over.
pub(super) fn open_table(
    file: &InputFile,
    options: &FileSourceOptions,
    json_fields: &Arc<[Field]>,
    is_alone: bool,
    hints: &Hints,
    context: &Context,
) -> Result<Option<Box<dyn Table>>> {
    let stored_schema = file.manifest.as_ref().and_then(|manifest| manifest.schema.as_ref());
    let completed_options = stored_schema.and_then(|schema| schema.complete_source_options(options));
    let options = completed_options.as_ref().unwrap_or(options);

    let csv = match file.format {
        Some(Format::Parquet) => return Ok(Some(Box::new(parquet::ParquetTable::open(file, context)?))),
        Some(Format::Arrow) => return Ok(Some(Box::new(ipc::IpcTable::open(file, context)?))),
        Some(Format::Jsonl | Format::Json) => {
            return Ok(Some(Box::new(json::JsonTable::new(file, options, json_fields, context))));
        }
        Some(Format::Xlsx) => {
            let names = if let Some(Either::Full(names)) = &options.header { names.len() } else { 0 };
            let (text, width) = xlsx::sheet_as_csv(file, options.sheet.as_deref(), names, context)?;
            CsvTable::open(text, options, Some(width), is_alone, hints, context)?
        }
        _ => CsvTable::open(file.clone(), options, None, is_alone, hints, context)?,
    };
    if csv.is_none() && !options.allow_empty {
        return Err(Error::failed(format!(
            "{} is empty, without even a header. If that is normal, set `allow_empty: true`",
            file.name
        )));
    }
    Ok(csv.map(|table| Box::new(table) as _))
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn size(&self) -> (Option<u64>, Unit) {
        (Some(self.parts.iter().map(|part| part.table.size()).sum()), Unit::Bytes)
    }

    fn split(&mut self, wanted: &Wanted, bytes: u64) -> Result<Option<Splits>> {
        self.take_splits(wanted, bytes)
    }

    fn read(self: Box<Self>, wanted: Wanted) -> Result<Chunks> {
        self.check_columns(&wanted)?;
        let Self { schema, parts, context } = *self;
        let wanted = Arc::new(wanted);
        Ok(Box::new(parts.into_iter().flat_map(move |part| {
            let start = context.inputs.add(&part.file.name, part.counting());
            let is_small = part.file.has_ranges() && part.table.size() * SMALL_FILE_SHARE <= context.chunk_bytes as u64;
            let (schema, wanted) = (schema.clone(), wanted.clone());
            let open = move || Arc::new(part).chunks(schema, wanted, start, None);
            let chunks = move || open().unwrap_or_else(|error| Box::new(once(Err(error))));
            if is_small {
                Box::new(once(Ok(Box::new(batches(once_with(chunks).flatten())) as Chunk)))
            } else {
                chunks()
            }
        })))
    }
}

impl Part {
    /// Without its positions yet.
    pub fn new(path: String, mut file: InputFile, table: Box<dyn Table>, context: &Context) -> Self {
        // A column that is also in the file is taken from there.
        file.partition.retain(|(name, _)| {
            names::position(name, table.fields().iter().map(|field| field.name().as_str())).is_none()
        });
        Self { path, file, table, positions: Vec::new(), zone: context.zone().clone() }
    }

    /// Returns whether the column `name` reads as null in this file because other runs wrote it to the directory.
    fn may_lack_column(&self, name: &str) -> bool {
        self.file.manifest.as_ref().is_some_and(|manifest| {
            manifest.schema.as_ref().is_none_or(|schema| {
                names::position(name, schema.columns.iter().map(|column| column.name.as_str())).is_some()
            })
        })
    }

    pub fn counting(&self) -> Counting {
        if matches!(self.file.format, Some(Format::Csv | Format::Tsv | Format::Jsonl)) {
            Counting::Lines
        } else {
            Counting::Rows
        }
    }

    pub fn chunks(
        self: Arc<Self>,
        schema: SchemaRef,
        wanted: Arc<Wanted>,
        start: Place,
        stretch: Option<Stretch>,
    ) -> Result<Chunks> {
        let own = &self.positions[..self.table.fields().len()];
        let own_column = |column: &usize| own.iter().position(|position| position == column);
        let own_bound = |bound: &Bound| Some(Bound { column: own_column(&bound.column)?, ..bound.clone() });
        let own_wanted = Wanted {
            needed: own.iter().map(|position| wanted.needed[*position]).collect(),
            whole_rows: wanted.whole_rows,
            bounds: wanted.bounds.iter().filter_map(own_bound).collect(),
            since: None,
            coded: wanted.coded.iter().filter_map(own_column).collect(),
        };
        Ok(changed(self.table.read(own_wanted, start, stretch)?, move |decoded| {
            self.arrange(decoded, &schema, &wanted)
        }))
    }

    /// From the file's columns to the source's.
    fn arrange(&self, mut decoded: Decoded, schema: &Schema, wanted: &Wanted) -> Result<Decoded> {
        let count = decoded.rows.len();
        let folders = self.file.partition.iter().map(|(_, value)| {
            let one: ArrayRef = Arc::new(StringViewArray::from(vec![value.as_deref()]));
            crate::rows::repeat(&one, count)
        });
        let partition_field = Type::String.field("");
        let source_fields = self.table.fields().iter().chain(std::iter::repeat(&partition_field));
        let source_columns = decoded.rows.columns.drain(..).map(Ok).chain(folders).zip(source_fields);

        let mut columns: Vec<Option<ArrayRef>> = vec![None; schema.fields().len()];
        for ((column, source), &index) in source_columns.zip(&self.positions) {
            let column = column?;
            if !wanted.decodes(index) {
                continue;
            }

            let target = schema.field(index);
            let is_dictionary = wanted.coded.contains(&index)
                && column.data_type() == &coded_type()
                && source.extension_type_name() == target.extension_type_name();
            columns[index] = Some(if is_dictionary { column } else { self.widen_column(&column, source, target)? });
        }

        let arranged = columns.into_iter().enumerate().map(|(index, column)| match column {
            Some(column) => column,
            None if wanted.decodes(index) => new_null_array(schema.field(index).data_type(), count),
            None => Rows::unread(count),
        });
        decoded.rows.columns = arranged.collect();
        if matches!(self.file.format, Some(Format::Parquet | Format::Arrow)) {
            self.compact_json(&mut decoded.rows, schema, wanted)?;
        }
        Ok(decoded)
    }

    /// Converts a column from its type in this file to the type that it has in the source.
    fn widen_column(&self, column: &ArrayRef, source: &Field, target: &Field) -> Result<ArrayRef> {
        cast_losslessly(column, source, target, &self.zone).map_err(|_| {
            Error::failed(format!(
                "{}: a value of column `{}` does not fit {}, the type that it is read as. Read this file in a separate transfer",
                self.file.name,
                target.name(),
                types::describe(target)
            ))
        })
    }

    /// Other programs store JSON as it was typed, and unchecked. A line break in it would cut a line of JSON Lines in two.
    fn compact_json(&self, rows: &mut Rows, schema: &Schema, wanted: &Wanted) -> Result<()> {
        let fields = schema.fields().iter().enumerate();
        for (index, field) in fields.filter(|(index, field)| types::is_json(field) && wanted.decodes(*index)) {
            let Checked { values, faults } = hakobu_sql::json::from_text().apply(&rows.columns[index])?;
            if let Some(Fault { row, reason }) = faults.first() {
                let (line, name) = (rows.place(*row).line(), field.name());
                return Err(self.file.unreadable(format!("row {line} of the JSON column `{name}` is {reason}")));
            }
            rows.columns[index] = values;
        }
        Ok(())
    }
}
