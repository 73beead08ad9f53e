//! What the engine keeps in the state folder.

mod commands;
mod history;
mod position;
mod store;

use std::fs::File;

use hakobu_connectors::file::storage::Location;
use hakobu_connectors::{Context, stored};
use hakobu_sql::Result;

pub use self::commands::{Change, State, state};
pub use self::history::{History, PastRun};
pub(crate) use self::position::QualifiedName;
pub use self::position::{Position, SavedColumn};
pub(crate) use self::store::Store;
use crate::SinkOptions;
use crate::pipeline::Transfer;

/// Keeps a second run of this transfer away from its sink, for as long as the file is open.
pub(crate) fn lock(transfer: &Transfer, context: &Context) -> Result<Option<File>> {
    // Local files and folders have locks of their own, which hold whatever the state folder.
    let is_local = matches!(&transfer.sink, SinkOptions::File(sink) if !matches!(sink.location(context)?, Location::Object { .. }));
    if context.dry_run || is_local && transfer.incremental.is_none() {
        return Ok(None);
    }
    let (target, folder) = (
        transfer
            .varying_file_name()
            .filter(|_| transfer.incremental.is_some())
            .map_or_else(|| transfer.sink.identity(context), Ok)?,
        context.state_dir.join("locks"),
    );
    let path = folder.join(stored::fingerprint(&[&transfer.name, &target]));
    match std::fs::create_dir_all(&folder)
        .and_then(|()| File::create(path))
        .and_then(|file| Ok((stored::try_lock(&file)?, file)))
    {
        Ok((true, file)) => Ok(Some(file)),
        Ok((false, _)) => Err(stored::busy(target)),
        Err(error) => {
            context.note(format!(
                "cannot keep a second run out, since {} cannot be written ({error}). Set --state-dir",
                folder.display()
            ));
            Ok(None)
        }
    }
}
