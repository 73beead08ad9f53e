//! A folder of files, with Hive partitions, that a manifest keeps track of.

mod contents;
mod manifest;
mod mapping;
mod part;
mod partitions;
mod reader;
mod schema;
mod shared;
mod sink;
mod store;

use hakobu_sql::{Result, Type};

pub use partitions::partition_folder;
pub use reader::{FileStatus, ManifestCache};
pub use shared::SharedStaging;
pub use sink::DirectorySink;

use self::contents::DirectoryContents;
pub use self::manifest::Manifest;
use self::store::Folder;
use super::FileSinkOptions;
use crate::Context;

pub fn saved_position(options: &FileSinkOptions, context: &Context) -> Result<Option<String>> {
    let folder = Folder::open(options, &Context { dry_run: true, ..context.clone() })?;
    Ok(Manifest::load(&folder)?.positions.remove(&context.name))
}

pub fn save_position(options: &FileSinkOptions, position: Option<&str>, context: &Context) -> Result<()> {
    let folder = Folder::open(options, context)?;
    let earlier = Manifest::recover(&folder)?;
    let mut manifest = earlier.clone();
    match position {
        Some(position) => manifest.positions.insert(context.name.clone(), position.to_owned()),
        None => manifest.positions.remove(&context.name),
    };
    manifest.save_in_place_of(&earlier, &folder)?;
    folder.keep()
}

/// Returns the names of the columns that the directory stores as strings or JSON, if a run may keep its files.
pub fn list_string_columns(options: &FileSinkOptions, context: &Context) -> Result<Vec<String>> {
    let folder = Folder::open(options, &Context { dry_run: true, ..context.clone() })?;
    let mut contents = DirectoryContents::load(&Manifest::load(&folder)?, options, context)?;
    contents.derive_missing_schema(&arrow::datatypes::Schema::empty())?;

    let mut names = Vec::new();
    if let Some(schema) = contents.schema.as_ref().filter(|_| !contents.data_files.is_empty()) {
        for column in schema.columns.iter().chain(&schema.partition_columns) {
            if matches!(Type::of(&column.to_field()?), Some(Type::String | Type::Json)) {
                names.push(column.name.clone());
            }
        }
    }
    Ok(names)
}
