//! Loads and saves a transfer's position.

use std::path::{Path, PathBuf};

use hakobu_connectors::file::FileSinkOptions;
use hakobu_connectors::{Context, stored};
use hakobu_sql::Result;
use hakobu_sql::error::Doing;
use serde::{Deserialize, Serialize};

use super::Position;
use crate::SinkOptions;
use crate::pipeline::Transfer;

/// A position that takes effect once the output file at `path` exists.
#[derive(Serialize, Deserialize)]
struct PendingPosition {
    path: String,
    position: Position,
}

/// A database keeps the position in its transaction, and a folder in its manifest. For other sinks it is in the state folder.
pub struct Store<'a> {
    pub transfer: &'a Transfer,
    pub context: &'a Context,
}

impl Store<'_> {
    pub fn is_in_sink(&self) -> bool {
        match &self.transfer.sink {
            SinkOptions::Database(_) => true,
            SinkOptions::File(options) => options.is_folder(),
            SinkOptions::Kintone(_) => false,
        }
    }

    /// Returns a fingerprint of the transfer's name and its sink.
    /// A file whose name has variables is one sink, whatever their values are in this run.
    pub fn get_key(&self) -> Result<String> {
        let sink = self.transfer.varying_file_name().map_or_else(|| self.transfer.sink.identity(self.context), Ok)?;
        Ok(stored::fingerprint(&[&self.transfer.name, &sink]))
    }

    fn path(&self) -> Result<PathBuf> {
        Ok(self.context.state_dir.join("positions").join(self.get_key()?))
    }

    fn get_pending_path(&self) -> Result<PathBuf> {
        Ok(self.path()?.with_extension("pending"))
    }

    /// Returns the position of a run that published its output file but was killed before it saved the position.
    fn load_published_pending(&self) -> Result<Option<Position>> {
        let SinkOptions::File(options) = &self.transfer.sink else { return Ok(None) };
        let Some(pending) = stored::load::<PendingPosition>(&self.get_pending_path()?)? else { return Ok(None) };

        let output = FileSinkOptions { path: pending.path, ..options.clone() };
        Ok(output.exists(self.context)?.then_some(pending.position))
    }

    /// Saves `position` so that it takes effect when the sink's file is published. Call [`Store::save`] after that.
    pub fn save_pending(&self, position: &Position) -> Result<()> {
        let SinkOptions::File(options) = &self.transfer.sink else { return Ok(()) };
        if let Some(earlier) = self.load_published_pending()? {
            self.save(Some(&earlier))?;
        }
        stored::save(
            &self.get_pending_path()?,
            &PendingPosition { path: options.path.clone(), position: position.clone() },
        )
    }

    /// As it is stored.
    pub fn load_text(&self) -> Result<Option<String>> {
        match &self.transfer.sink {
            SinkOptions::Database(options) => options.saved_position(self.transfer.container.as_deref(), self.context),
            SinkOptions::File(options) if options.is_folder() => options.saved_position(self.context),
            _ => match self.load_published_pending()? {
                Some(position) => stored::encode(&position).map(Some),
                None => {
                    let bytes = stored::read_if_present(&self.path()?)?;
                    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned()))
                }
            },
        }
    }

    pub fn decode(&self, text: Option<&str>) -> Result<Option<Position>> {
        text.map(|text| stored::decode(text.as_bytes(), &format!("the position of `{}`", self.transfer.name)))
            .transpose()
    }

    pub fn load(&self) -> Result<Option<Position>> {
        self.decode(self.load_text()?.as_deref())
    }

    /// Apart from any data. `None` makes the next run start from the beginning.
    pub fn save(&self, position: Option<&Position>) -> Result<()> {
        let text = position.map(stored::encode).transpose()?;
        match (&self.transfer.sink, position) {
            (SinkOptions::Database(options), _) => {
                options.save_position(text.as_deref(), self.transfer.container.as_deref(), self.context)
            }
            (SinkOptions::File(options), _) if options.is_folder() => {
                options.save_position(text.as_deref(), self.context)
            }
            (_, Some(position)) => {
                stored::save(&self.path()?, position)?;
                remove_if_present(&self.get_pending_path()?)
            }
            (_, None) => {
                remove_if_present(&self.path()?)?;
                remove_if_present(&self.get_pending_path()?)
            }
        }
    }

    /// Finds out before any data is written that the position could not be saved after it.
    pub fn check_writable(&self) -> Result<()> {
        if self.is_in_sink() {
            Ok(())
        } else {
            hakobu_connectors::file::storage::check_writable(&self.path()?)
                .map_err(|error| error.and("Set --state-dir to another folder"))
        }
    }
}

fn remove_if_present(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.doing(|| format!("cannot remove {}", path.display())),
    }
}
