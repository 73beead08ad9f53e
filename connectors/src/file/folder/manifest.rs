//! The list of hakobu's files in a folder. Saving it is the moment at which a run's files count.
//!
//! Before a run touches any data file, it notes all that it will add or remove. Whoever comes next removes
//! those of them that the manifest does not list, which finishes or undoes a publish that was cut short.
//!
//! A bucket has no lock, so that run may still be going on. A manifest is therefore saved only in place of the one that
//! it was made from, and whoever clears up saves a new one first.

use std::collections::{BTreeMap, BTreeSet};

use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use super::part::StagedFile;
use super::schema::DirectorySchema;
use super::store::Folder;
use crate::stored;

pub const MANIFEST: &str = "_hakobu_manifest";
pub const PENDING: &str = "_hakobu_pending";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// It grows with each publish, and each clearing up.
    pub generation: u64,
    pub files: BTreeSet<String>,
    /// The incremental position of each transfer.
    pub positions: BTreeMap<String, String>,
    /// Absent until a version of hakobu that stores it has published to the directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<DirectorySchema>,
    /// The one of `files` that has no rows and only shows the columns. The next run with rows removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_file: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub files: Vec<String>,
}

fn overtaken(folder: &Folder) -> Error {
    Error::failed(format!("another run wrote to {} meanwhile, so this one has not. Run again", folder.describe("")))
}

impl Manifest {
    pub fn load(folder: &Folder) -> Result<Self> {
        Self::decode(folder.read(MANIFEST)?.as_deref(), folder)
    }

    fn decode(bytes: Option<&[u8]>, folder: &Folder) -> Result<Self> {
        bytes.map_or_else(|| Ok(Self::default()), |bytes| Self::parse_bytes(bytes, &folder.describe(MANIFEST)))
    }

    /// Parses the manifest at `path`, which is used in error messages.
    pub fn parse_bytes(bytes: &[u8], path: &str) -> Result<Self> {
        // Without the manifest, no mode would remove the data files, and a reload would duplicate their rows.
        stored::decode_with_remedy(bytes, path, "move the whole directory away and load its rows again")
    }

    pub fn save_in_place_of(&self, earlier: &Self, folder: &Folder) -> Result<()> {
        let is_earlier = |bytes: Option<&[u8]>| Ok(Self::decode(bytes, folder)? == *earlier);
        folder.replace(MANIFEST, stored::encode(self)?, is_earlier)?.then_some(()).ok_or_else(|| overtaken(folder))
    }

    /// Loads it, and clears up after a run that was cut short.
    pub fn recover(folder: &Folder) -> Result<Self> {
        let manifest = Self::load(folder)?;
        let Some(bytes) = folder.read(PENDING)? else { return Ok(manifest) };
        let next = Self { generation: manifest.generation + 1, ..manifest.clone() };
        next.save_in_place_of(&manifest, folder)?;
        next.settle(folder, stored::decode(&bytes, &folder.describe(PENDING))?)?;
        Self::load(folder)
    }

    fn settle(&self, folder: &Folder, pending: Pending) -> Result<()> {
        // These lists come from the folder, so they are not trusted to stay inside it.
        let is_ours = |name: &str| {
            name.rsplit('/').next().is_some_and(|last| last.starts_with("part-"))
                && !name.split('/').any(|part| matches!(part, "" | ".."))
        };
        folder
            .remove(pending.files.into_iter().filter(|name| is_ours(name) && !self.files.contains(name)).collect())?;
        folder.remove(vec![PENDING.to_owned()])
    }

    /// Publishes `staged`, saves `next` in place of this manifest, and then deletes `removed_files`.
    pub fn publish(
        &self,
        next: &Self,
        folder: &Folder,
        staged: Vec<StagedFile>,
        removed_files: &BTreeSet<String>,
    ) -> Result<()> {
        if Self::load(folder)? != *self {
            return Err(overtaken(folder));
        }

        let added_files = staged.iter().map(|file| &file.name);
        let pending = Pending { files: added_files.chain(removed_files).cloned().collect() };
        folder.write(PENDING, stored::encode(&pending)?)?;
        if let Err(error) = folder.publish(staged).and_then(|()| next.save_in_place_of(self, folder)) {
            // Whether the manifest was saved may be unknown, so it is asked. If that fails too, the next run asks.
            let _ = Self::load(folder).and_then(|now| now.settle(folder, pending));
            return Err(error);
        }
        folder.keep()?;
        next.settle(folder, pending)
            .map_err(|error| error.and("The new files are published; the next run will remove the old ones"))
    }
}
