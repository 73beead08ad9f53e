//! A file source cut into splits, which another machine that sees the same files can read.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use super::format::{Format, Stretch, Stretches};
use super::source::{Part, attach_manifests, open_table, remembering};
use super::storage::InputFile;
use super::{FileSource, FileSourceOptions};
use crate::{Chunks, Context, Hints, Inputs, Place, Wanted, stored};

/// Opening a file takes time however small it is.
const MOST_FILES: usize = 256;

pub type Splits = Box<dyn Iterator<Item = Result<Split>> + Send>;

/// Some whole files, or part of one. It names no credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    /// The columns of the whole source, and those of its JSON files, which take all of the files to find.
    schema: String,
    json_schema: String,
    shares: Vec<Share>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Share {
    /// Identifies the file. `name` is for messages, and may be redacted.
    path: String,
    name: String,
    size: u64,
    stamp: String,
    /// A fingerprint of the file's own columns.
    columns: String,
    positions: Vec<usize>,
    start: Place,
    /// `None` for all of the file.
    stretch: Option<Stretch>,
}

pub(super) fn to_text(schema: &Schema) -> Result<String> {
    Ok(BASE64_STANDARD.encode(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?))
}

pub(super) fn from_text(text: &str) -> Result<SchemaRef> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::failed("the description of a split is damaged"))?;
    Ok(StreamReader::try_new(bytes.as_slice(), None)?.schema())
}

fn fingerprint(fields: &[Field]) -> String {
    stored::fingerprint(&fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>())
}

impl FileSource {
    /// Takes the files out of this source, unless one of them is only on this machine.
    pub(super) fn take_splits(&mut self, wanted: &Wanted, bytes: u64) -> Result<Option<Splits>> {
        if !self.parts.iter().all(|part| part.file.is_stored()) {
            return Ok(None);
        }
        self.check_columns(wanted)?;
        let json = self.parts.iter().find(|part| matches!(part.file.format, Some(Format::Jsonl | Format::Json)));
        let json_schema = to_text(&Schema::new(json.map_or(&[][..], |part| part.table.fields()).to_vec()))?;
        let blank = Split { schema: to_text(&self.schema)?, json_schema, shares: Vec::new() };
        let (parts, inputs) = (std::mem::take(&mut self.parts).into(), self.context.inputs.clone());
        let mut cutter = Cutter { parts, large: None, bytes, inputs };
        Ok(Some(Box::new(std::iter::from_fn(move || {
            let shares = cutter.next_shares().map(|shares| Some(shares).filter(|shares| !shares.is_empty()));
            Some(shares.transpose()?.map(|shares| Split { shares, ..blank.clone() }))
        }))))
    }
}

struct Cutter {
    parts: VecDeque<Part>,
    /// The file that is being cut.
    large: Option<(Share, Stretches)>,
    bytes: u64,
    inputs: Inputs,
}

impl Cutter {
    /// Empty at the end.
    fn next_shares(&mut self) -> Result<Vec<Share>> {
        let (mut shares, mut room) = (Vec::new(), self.bytes);
        loop {
            if let Some((share, stretches)) = &mut self.large {
                if let Some(stretch) = stretches.next() {
                    return Ok(vec![Share { stretch: Some(stretch), ..share.clone() }]);
                }
                self.large = None;
            }
            let fits = |part: &mut Part| shares.is_empty() || part.table.size() <= room && shares.len() < MOST_FILES;
            let Some(part) = self.parts.pop_front_if(fits) else { return Ok(shares) };
            let start = self.inputs.add(&part.file.name, part.counting());
            let share = Share {
                path: part.path,
                name: part.file.name.clone(),
                size: part.file.size,
                stamp: part.file.stamp().to_owned(),
                columns: fingerprint(part.table.fields()),
                start,
                positions: part.positions,
                stretch: None,
            };
            // The text of a sheet and the like is made anew by each reader, so it is not cut.
            let is_large =
                part.table.size() > self.bytes && part.file.has_ranges() && part.file.format != Some(Format::Xlsx);
            match if is_large { part.table.cut(self.bytes)? } else { None } {
                Some(stretches) => self.large = Some((share, stretches)),
                None => {
                    room = room.saturating_sub(part.table.size());
                    shares.push(share);
                }
            }
        }
    }
}

impl Split {
    pub fn schema(&self) -> Result<SchemaRef> {
        from_text(&self.schema)
    }
}

/// Reads the splits of one source.
pub struct SplitReader {
    options: FileSourceOptions,
    files: HashMap<String, InputFile>,
    hints: Hints,
}

impl SplitReader {
    pub fn new(options: &FileSourceOptions, hints: &Hints, context: &Context) -> Result<Self> {
        let mut files = FileSourceOptions { allow_empty: true, ..options.clone() }.list(context)?;
        attach_manifests(&mut files)?;
        let hints = remembering(hints, &files);
        let files = files.into_iter().map(|file| (file.name.clone(), file)).collect();
        Ok(Self { options: options.clone(), files, hints })
    }

    /// The rows have the places that they have when the whole source is read.
    pub fn read(self: Arc<Self>, split: Split, wanted: Wanted, context: &Context) -> Result<Chunks> {
        let (schema, wanted) = (split.schema()?, Arc::new(wanted));
        let json_fields: Arc<[Field]> =
            from_text(&split.json_schema)?.fields().iter().map(|field| field.as_ref().clone()).collect();
        let context = Context { inputs: Inputs::default(), ..context.clone() };
        Ok(Box::new(split.shares.into_iter().flat_map(move |share| {
            let chunks = self.open(&share, &json_fields, &context).and_then(|part| {
                context.inputs.put(share.start, &share.name, part.counting());
                Arc::new(part).chunks(schema.clone(), wanted.clone(), share.start, share.stretch)
            });
            chunks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }

    fn open(&self, share: &Share, json_fields: &Arc<[Field]>, context: &Context) -> Result<Part> {
        let name = &share.name;
        let mut file = self.files.get(&share.path).cloned().ok_or_else(|| {
            let path = super::storage::Location::new(name, &context.folder).map(|location| location.canonical());
            Error::failed(format!(
                "an executor cannot see {}. Put the input in object storage, or mount it at the same path on every machine",
                path.as_deref().unwrap_or(name)
            ))
        })?;
        let differs = || {
            Error::failed(format!(
                "an executor sees another version of {name} than this machine did. Run again once it has stopped changing, from storage that all machines share"
            ))
        };
        if file.size != share.size || file.stamp() != share.stamp || file.has_changed() {
            return Err(differs());
        }
        file.name.clone_from(name);
        file.format = self.options.format.or(file.format);
        let table = open_table(&file, &self.options, json_fields, false, &self.hints, context)?
            .filter(|table| fingerprint(table.fields()) == share.columns)
            .ok_or_else(differs)?;
        let mut part = Part::new(share.path.clone(), file, table, context);
        part.positions.clone_from(&share.positions);
        Ok(part)
    }
}
