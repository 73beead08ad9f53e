//! One data file of a folder, from its name to its staged bytes.

use std::sync::Arc;

use bytes::Bytes;
use hakobu_sql::Result;

use super::mapping::MappedEncoder;
use super::store::Folder;
use crate::Piece;
use crate::file::format::{FileEncoder, FileWriter};
use crate::file::storage::Staged;

const TOKEN_LENGTH: usize = 8;

/// What all files of one run share.
#[derive(Clone)]
pub struct Plan {
    pub folder: Arc<Folder>,
    pub encoder: Arc<MappedEncoder>,
    pub most_rows: usize,
    generation: u64,
    /// Keeps names apart even if the manifest is lost, or another machine writes at the same time.
    token: String,
    extension: String,
}

impl Plan {
    pub fn new(
        folder: Folder,
        encoder: Arc<MappedEncoder>,
        generation: u64,
        extension: String,
        most_rows: usize,
    ) -> Self {
        let token = uuid::Uuid::new_v4().simple().to_string()[..TOKEN_LENGTH].to_owned();
        Self { folder: Arc::new(folder), encoder, most_rows, generation, token, extension }
    }

    /// Names sort in the order that the rows were written.
    pub fn name(&self, partition: &str, number: usize) -> String {
        format!("{partition}part-{:06}-{number:06}-{}.{}", self.generation, self.token, self.extension)
    }
}

/// Returns whether `file_name` has the form that [`Plan::name`] generates.
pub fn is_data_file_name(file_name: &str) -> bool {
    let stem = file_name.split_once('.').map_or(file_name, |(stem, _)| stem);
    let ["part", generation, number, token] = stem.split('-').collect::<Vec<_>>()[..] else {
        return false;
    };

    let is_counter = |text: &str| text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_digit());
    is_counter(generation)
        && is_counter(number)
        && token.len() == TOKEN_LENGTH
        && token.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub struct StagedFile {
    /// Below the folder.
    pub name: String,
    pub content: Box<dyn Staged>,
}

/// The file is created with its first piece.
pub struct PartFile {
    plan: Arc<Plan>,
    name: String,
    writer: Option<Box<dyn FileWriter>>,
}

impl PartFile {
    pub fn new(plan: &Arc<Plan>, partition: String) -> Self {
        Self::numbered(plan, partition, 0)
    }

    pub fn numbered(plan: &Arc<Plan>, partition: String, number: usize) -> Self {
        Self { plan: plan.clone(), name: plan.name(&partition, number), writer: None }
    }

    pub fn is_empty(&self) -> bool {
        self.writer.is_none()
    }

    fn take_writer(&mut self) -> Result<Box<dyn FileWriter>> {
        self.writer.take().map_or_else(|| self.plan.encoder.clone().start(self.plan.folder.create(&self.name)?), Ok)
    }

    pub fn write(&mut self, piece: Piece) -> Result<()> {
        let writer = self.take_writer()?;
        self.writer.insert(writer).write(piece)
    }

    pub fn append(&mut self, segment: Bytes) -> Result<()> {
        let writer = self.take_writer()?;
        self.writer.insert(writer).append(segment)
    }

    pub fn finish(mut self) -> Result<StagedFile> {
        Ok(StagedFile { content: self.take_writer()?.finish()?.finish()?, name: self.name })
    }
}
