//! The sink that writes a run's files to a directory and publishes them with its manifest.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use hakobu_sql::{Error, Result, names};

use super::contents::{DirectoryContents, describe_partitions};
use super::manifest::Manifest;
use super::mapping::{ColumnMapping, MappedEncoder};
use super::part::{PartFile, Plan, StagedFile};
use super::partitions::{Folders, Partitioner};
use super::schema::{DirectorySchema, StoredColumn, collect_format_options, has_column_types};
use super::shared::SharedStaging;
use super::store::Folder;
use crate::context::Unit;
use crate::file::format::FileEncoder;
use crate::file::{FileSinkOptions, FolderMode};
use crate::options::listed;
use crate::{Context, Counts, Encoded, Encoder, Piece, Rejects, Rows, Sink, parallel};

pub struct DirectorySink {
    plan: Arc<Plan>,
    manifest: Manifest,
    contents: DirectoryContents,
    /// The run's columns without the partition columns.
    file_schema: SchemaRef,
    partition_columns: Vec<StoredColumn>,
    added_columns: Vec<String>,
    /// Whether the encoder writes the directory's columns, and not just the run's own.
    uses_stored_schema: bool,
    flow: Flow,
    /// The files that have rows.
    staged: Vec<StagedFile>,
    /// The file that shows the columns of a directory with no rows.
    empty_file: Option<StagedFile>,
    /// The number of data files that the commit has removed.
    removed_file_count: usize,
    shared: Option<SharedStaging>,
    options: FileSinkOptions,
    context: Context,
}

enum Flow {
    /// One file, encoded as the rows come.
    Direct(PartFile),
    /// Rows are sorted into partitions first, and each partition's files are encoded at the end.
    Sorted(Arc<Partitioner>, Box<Folders>),
    Finished,
}

/// Returns the indexes of the `partition_by` columns in `schema`.
fn find_partition_indexes(options: &FileSinkOptions, schema: &Schema) -> Result<Vec<usize>> {
    let remedy = "Use the name that the column has after the last step, as `hakobu preview` shows it";
    let mut indexes = Vec::new();
    for name in listed(&options.partition_by) {
        let index = names::column(schema, name).map_err(|error| error.at("partition_by").and(remedy))?;
        if indexes.contains(&index) {
            return Err(Error::invalid("`partition_by` names a column twice").about("partition_by"));
        }
        indexes.push(index);
    }

    if !indexes.is_empty() && indexes.len() == schema.fields().len() {
        let message = "`partition_by` names every column, which leaves nothing for the files";
        return Err(Error::invalid(message).about("partition_by"));
    }
    Ok(indexes)
}

/// Returns the encoder for rows of `file_schema`. With `uses_stored_schema`, it writes the directory's columns.
fn create_encoder(
    file_schema: &SchemaRef,
    uses_stored_schema: bool,
    contents: &DirectoryContents,
    options: &FileSinkOptions,
    context: &Context,
) -> Result<Arc<MappedEncoder>> {
    let stored_schema = contents.schema.as_ref().filter(|_| uses_stored_schema);
    let stored_columns = match stored_schema {
        Some(schema) => &schema.columns[..],
        None => &[],
    };
    let mapping = ColumnMapping::new(file_schema, stored_columns, contents.describe_directory(), context)?;
    let encoder = options.encoder(&mapping.output, context)?;
    if let Some(schema) = stored_schema {
        encoder.set_string_encodings(&schema.string_encodings);
    }
    Ok(Arc::new(MappedEncoder { mapping, encoder }))
}

impl DirectorySink {
    pub fn open(options: &FileSinkOptions, schema: &SchemaRef, context: &Context) -> Result<Self> {
        let key_indexes = find_partition_indexes(options, schema)?;
        let file_indexes: Vec<usize> =
            (0..schema.fields().len()).filter(|index| !key_indexes.contains(index)).collect();
        let key_schema = Arc::new(schema.project(&key_indexes)?);
        let file_schema = Arc::new(schema.project(&file_indexes)?);

        let directory = Folder::open(options, context)?;
        let manifest = Manifest::recover(&directory)?;
        if manifest.files.is_empty() {
            directory.check_outside_table()?;
        }

        let mut contents = DirectoryContents::load(&manifest, options, context)?;
        let mut stored_keys = Vec::new();
        if options.mode != Some(FolderMode::Overwrite) && !contents.data_files.is_empty() {
            contents.check_partition_columns(&Vec::from_iter(names::of(&key_schema)))?;
            stored_keys = contents.list_partition_columns()?;
        }

        contents.derive_missing_schema(schema)?;
        let added_columns = contents.list_added_columns(schema)?;
        contents.check_added_columns(&added_columns)?;

        // Whether `replace` keeps a partition is known only after the last row, so `finish` checks that case.
        let may_replace_all = options.replaces_all_files() || options.mode == Some(FolderMode::Replace);
        let keeps_files = !may_replace_all && !contents.data_files.is_empty();
        if keeps_files {
            contents.check_format(options.chosen_format()?, &added_columns)?;
        }

        let encoder = create_encoder(&file_schema, keeps_files, &contents, options, context)?;
        let max_rows = options.max_rows_per_file.map_or(usize::MAX, usize::from);
        let plan = Arc::new(Plan::new(directory, encoder, manifest.generation + 1, options.extension()?, max_rows));

        let key_mapping = ColumnMapping::new(&key_schema, &stored_keys, contents.describe_directory(), context)?;
        let partition_columns = key_mapping.to_stored_columns(true)?;
        let flow = if key_indexes.is_empty() && max_rows == usize::MAX {
            Flow::Direct(PartFile::new(&plan, String::new()))
        } else {
            let partitioner = Partitioner::new(key_indexes, key_mapping, file_indexes, context)?;
            Flow::Sorted(Arc::new(partitioner), Box::new(Folders::new(context)))
        };

        Ok(Self {
            plan,
            manifest,
            contents,
            file_schema,
            partition_columns,
            added_columns,
            uses_stored_schema: keeps_files,
            flow,
            staged: Vec::new(),
            empty_file: None,
            removed_file_count: 0,
            shared: None,
            options: options.clone(),
            context: context.clone(),
        })
    }

    /// Makes the files that are encoded from now on have the directory's columns.
    fn use_stored_schema(&mut self) -> Result<()> {
        let encoder = create_encoder(&self.file_schema, true, &self.contents, &self.options, &self.context)?;
        Arc::make_mut(&mut self.plan).encoder = encoder;
        self.uses_stored_schema = true;
        Ok(())
    }

    /// Uses the directory's schema unless the rows for `partitions` replace all of its files.
    fn choose_schema<'a>(&mut self, partitions: impl Iterator<Item = &'a str>) -> Result<()> {
        if self.contents.list_replaced_files(partitions)?.len() == self.contents.data_files.len() {
            return Ok(());
        }

        self.contents.check_format(self.options.chosen_format()?, &self.added_columns)?;
        self.use_stored_schema()
    }

    fn write_partitions(&mut self, Folders { names, partitions }: Folders, rejects: &mut dyn Rejects) -> Result<()> {
        let (plan, context) = (self.plan.clone(), &self.context);
        context.monitor.stage("writing files", Some(partitions.rows()), Unit::Rows);
        let files = partitions.into_parts(plan.most_rows);
        // Each thread has a file of its own, unless there are too few to go round.
        let inner_threads = (context.threads / files.len().max(1)).max(1);
        let own_context = context.clone();
        // A thread spends about a third of its time waiting for its file to be synced or sent.
        let at_once = context.threads * 3 / 2;
        let written = parallel::in_order(context, at_once, files.into_iter().map(Ok), move |file, emit| {
            let (mut part, mut bad) =
                (PartFile::numbered(&plan, names[file.partition].clone(), file.number), Vec::new());
            let encoder = plan.encoder.clone();
            let encode = move |rows: Rows| Ok((rows.len(), encoder.encode(rows)?));
            let pieces: Box<dyn Iterator<Item = Result<(usize, Encoded)>>> = match inner_threads {
                1 => Box::new(file.batches().map(move |rows| encode(rows?))),
                _ => Box::new(parallel::in_order(&own_context, inner_threads, file.batches(), move |rows, emit| {
                    emit(encode(rows)?)
                })?),
            };
            for piece in pieces {
                let (row_count, mut encoded) = piece?;
                own_context.check_cancelled()?;
                own_context.monitor.advance(row_count as u64);
                if row_count > encoded.bad.len() {
                    part.write(encoded.piece)?;
                }
                bad.append(&mut encoded.bad);
            }

            // A partition whose rows were all rejected gets no file, so its earlier files are not replaced.
            let file = if part.is_empty() { None } else { Some(part.finish()?) };
            emit((file, bad))
        })?;
        for result in written {
            let (file, bad) = result?;
            self.staged.extend(file);
            bad.into_iter().try_for_each(|bad| rejects.reject(bad))?;
        }
        Ok(())
    }

    /// Returns the schema that the directory has once this run is published.
    fn build_next_schema(&self, keeps_files: bool) -> Result<Option<DirectorySchema>> {
        // The types of a run with no rows are not backed by any value.
        let has_new_file = !self.staged.is_empty() || self.empty_file.is_some();
        if !has_new_file && (keeps_files || self.contents.schema.is_some()) {
            return Ok(self.contents.schema.clone());
        }

        let format = self.options.chosen_format()?;
        let columns = self.plan.encoder.mapping.to_stored_columns(has_column_types(format))?;

        // `choose_schema` may have counted on replacing a partition whose rows the encoder then rejected.
        if keeps_files && !self.uses_stored_schema {
            self.contents.check_format(format, &self.added_columns)?;
            if self.contents.schema.as_ref().is_some_and(|stored| stored.columns != columns) {
                return Err(Error::failed(format!(
                    "this run changes the columns of {}, but a partition whose rows were all rejected would keep \
                     its earlier files. Correct those rows, or set `mode: overwrite`",
                    self.contents.describe_directory()
                )));
            }
        }

        Ok(Some(DirectorySchema {
            columns,
            partition_columns: self.partition_columns.clone(),
            format_options: collect_format_options(&self.options, format),
            string_encodings: self.plan.encoder.encoder.get_string_encodings(),
        }))
    }

    /// Reports how the run has changed the directory, apart from adding files.
    fn report_changes(&self, replaced_files: &BTreeSet<String>, has_rows: bool) {
        let context = &self.context;
        let directory = self.contents.describe_directory();
        let keeps_files = replaced_files.len() < self.contents.data_files.len();

        if has_rows && !self.added_columns.is_empty() {
            let added = names::list(self.added_columns.iter().map(String::as_str));
            let detail = if keeps_files { ", which read as null in older files" } else { "" };
            context.note(format!("new column(s) in {directory}{detail}: {added}"));
        }

        let missing_columns = self.plan.encoder.mapping.list_missing_columns();
        if has_rows && !missing_columns.is_empty() {
            let missing = names::list(missing_columns);
            context.note(format!("column(s) of {directory} that this run lacks are null in its rows: {missing}"));
        }

        if !self.contents.deleted_files.is_empty() {
            let file_count = self.contents.deleted_files.len();
            context.note(format!("{file_count} file(s) that the manifest of {directory} listed no longer exist"));
        }

        if !replaced_files.is_empty() {
            let verb = if context.dry_run { "would remove" } else { "removed" };
            let partitions = describe_partitions(replaced_files);
            let detail =
                if partitions.is_empty() || context.masks_values { String::new() } else { format!(": {partitions}") };
            context.note(format!("{verb} {} earlier file(s) from {directory}{detail}", replaced_files.len()));
        }
    }
}

impl Sink for DirectorySink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        let encoder = self.plan.encoder.clone();
        match &self.flow {
            Flow::Sorted(partitioner, _) => partitioner.clone(),
            _ => Arc::new(move |rows: Rows| {
                let count = rows.len();
                let Encoded { piece, bad } = encoder.encode(rows)?;
                Ok(Encoded { piece: Piece::new((count > bad.len()).then_some(piece)), bad })
            }),
        }
    }

    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        match &mut self.flow {
            Flow::Direct(part) => piece.open::<Option<Piece>>()?.map_or(Ok(()), |piece| part.write(piece)),
            Flow::Sorted(_, partitions) => partitions.add(piece.open()?),
            Flow::Finished => Err(crate::sink::out_of_turn()),
        }
    }

    fn takes_segments(&self) -> bool {
        matches!(self.flow, Flow::Direct(_)) && self.plan.encoder.joins()
    }

    fn append(&mut self, segment: Bytes) -> Result<()> {
        let Flow::Direct(part) = &mut self.flow else { return Err(crate::sink::foreign_rows()) };
        part.append(segment)
    }

    /// Executors write the run's own schema. If the directory's differs, they send rows and the client casts them.
    fn can_adopt(&self) -> bool {
        matches!(self.flow, Flow::Direct(_)) && !self.context.dry_run && self.plan.encoder.mapping.is_identity()
    }

    fn share_staging(&mut self, run: &str) -> Result<()> {
        self.shared.insert(SharedStaging::new(&self.options, run, &self.context)?).make()
    }

    fn adopt(&mut self, staged: &str) -> Result<()> {
        let name = self.plan.name("", self.staged.len());
        let content = self.shared.as_ref().ok_or_else(crate::sink::out_of_turn)?.adopt(staged, &name)?;
        self.staged.push(StagedFile { name, content });
        Ok(())
    }

    fn finish(&mut self, rejects: &mut dyn Rejects) -> Result<()> {
        match std::mem::replace(&mut self.flow, Flow::Finished) {
            Flow::Direct(part) if part.is_empty() => {}
            Flow::Direct(part) => self.staged.push(part.finish()?),
            Flow::Sorted(_, partitions) => {
                self.choose_schema(partitions.names.iter().map(String::as_str))?;
                self.write_partitions(*partitions, rejects)?;
            }
            Flow::Finished => return Err(crate::sink::out_of_turn()),
        }

        // No rows still leaves a file with the schema, unless earlier files show it already.
        let keeps_files = self.options.appends() && !self.contents.data_files.is_empty();
        if self.staged.is_empty() && self.partition_columns.is_empty() && !keeps_files {
            self.use_stored_schema()?;
            self.empty_file = Some(PartFile::new(&self.plan, String::new()).finish()?);
        }
        Ok(())
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        let has_rows = !self.staged.is_empty();
        let replaced_files = self.contents.list_replaced_files(self.staged.iter().map(|file| file.name.as_str()))?;
        if !has_rows && !replaced_files.is_empty() && !self.options.allow_empty {
            return Err(Error::failed(format!(
                "this run has no rows, and would remove all {} earlier file(s) from {}. \
                 If that is intended, set `allow_empty: true` on the sink",
                replaced_files.len(),
                self.contents.describe_directory()
            )));
        }

        let kept_files: BTreeSet<String> =
            self.contents.data_files.keys().filter(|name| !replaced_files.contains(*name)).cloned().collect();
        let mut next = Manifest {
            generation: self.manifest.generation + 1,
            schema: self.build_next_schema(!kept_files.is_empty())?,
            files: kept_files,
            positions: self.manifest.positions.clone(),
            empty_file: self.empty_file.as_ref().map(|file| file.name.clone()),
        };
        if let Some(position) = position {
            next.positions.insert(self.context.name.clone(), position.to_owned());
        }

        let mut staged = std::mem::take(&mut self.staged);
        staged.extend(self.empty_file.take());
        next.files.extend(staged.iter().map(|file| file.name.clone()));

        let mut removed_files = replaced_files.clone();
        removed_files.extend(self.manifest.empty_file.clone());
        self.manifest.publish(&next, &self.plan.folder, staged, &removed_files)?;

        self.removed_file_count = replaced_files.len();
        self.report_changes(&replaced_files, has_rows);
        Ok(())
    }

    fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        if self.removed_file_count > 0 {
            counts.details.push(("files_removed", self.removed_file_count as u64));
        }
        counts
    }

    fn rejects_late(&self) -> bool {
        matches!(self.flow, Flow::Sorted(..))
    }

    fn saved_position(&self) -> Option<String> {
        self.manifest.positions.get(&self.context.name).cloned()
    }
}

impl Drop for DirectorySink {
    fn drop(&mut self) {
        self.flow = Flow::Finished;
        self.staged.clear();
        self.empty_file = None;
        self.shared.iter().for_each(SharedStaging::clear);
        self.plan.folder.close();
    }
}
