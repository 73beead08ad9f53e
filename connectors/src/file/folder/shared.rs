//! A hidden place inside a folder, where other machines stage whole files for one run to publish.

use std::fs::{self, File};
use std::path::PathBuf;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use object_store::ObjectStoreExt;

use super::store::{AT_ONCE, STAGING};
use crate::file::FileSinkOptions;
use crate::file::listing::list_objects;
use crate::file::storage::{Bucket, DurableFile, Location, Staged};
use crate::{Context, parallel};

#[derive(Clone)]
pub struct SharedStaging {
    folder: Root,
    /// Its path below the folder.
    own: String,
}

#[derive(Clone)]
enum Root {
    Local(PathBuf),
    /// With the keys' prefix.
    Remote(Bucket, String),
}

impl SharedStaging {
    /// Does not touch the storage.
    pub fn new(options: &FileSinkOptions, run: &str, context: &Context) -> Result<Self> {
        let folder = match options.location(context)? {
            Location::Object { bucket, key } => {
                Root::Remote(Bucket::connect(&bucket, &options.storage, &context.uncancellable())?, key)
            }
            other => Root::Local(other.canonical().into()),
        };
        Ok(Self { folder, own: format!("{STAGING}/{run}") })
    }

    /// Also clears what a killed run left in a bucket. On disk, opening the folder has done that.
    pub(super) fn make(&self) -> Result<()> {
        match &self.folder {
            Root::Local(path) => {
                fs::create_dir(path.join(&self.own)).doing(|| format!("cannot write to {}", path.display()))
            }
            Root::Remote(bucket, prefix) => remove_all(bucket, &format!("{prefix}{STAGING}")),
        }
    }

    /// Stages a file under a new name, so that no two attempts at the same rows can meet.
    pub fn put(&self, bytes: Vec<u8>) -> Result<String> {
        let name = uuid::Uuid::new_v4().simple().to_string();
        match &self.folder {
            Root::Remote(bucket, prefix) => bucket.put(&format!("{prefix}{}/{name}", self.own), bytes.into())?,
            Root::Local(path) => {
                let created = File::create_new(path.join(&self.own).join(&name));
                if created.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
                    return Err(Error::failed(format!(
                        "an executor cannot see {}. Write to object storage, or mount the folder at the same path on every machine",
                        path.display()
                    )));
                }
                created
                    .map(|file| DurableFile::new(file.into()))
                    .and_then(|mut file| file.append(&bytes).and_then(|()| file.finish()))
                    .doing(|| format!("an executor cannot write to {}", path.display()))?;
            }
        }
        Ok(name)
    }

    /// The file that [`SharedStaging::put`] named `staged`, to be published as `target`.
    pub(super) fn adopt(&self, staged: &str, target: &str) -> Result<Box<dyn Staged>> {
        let staged = uuid::Uuid::try_parse(staged).map_err(|_| crate::sink::foreign_rows())?.simple();
        Ok(Box::new(Adopted {
            folder: self.folder.clone(),
            from: format!("{}/{staged}", self.own),
            to: target.to_owned(),
        }))
    }

    /// Removes every attempt's files from a bucket. What this misses, the next run on a cluster removes.
    /// On disk, closing the folder does it.
    pub(super) fn clear(&self) {
        if let Root::Remote(bucket, prefix) = &self.folder {
            let _ = remove_all(bucket, &format!("{prefix}{}", self.own));
        }
    }
}

fn remove_all(bucket: &Bucket, prefix: &str) -> Result<()> {
    let own = bucket.clone();
    let delete = move |object: object_store::ObjectMeta| own.delete(object.location.as_ref());
    parallel::map(&bucket.context, AT_ONCE, list_objects(bucket, prefix, true)?.objects, delete).map(drop)
}

struct Adopted {
    folder: Root,
    from: String,
    to: String,
}

impl Staged for Adopted {
    fn publish(self: Box<Self>) -> Result<()> {
        let Self { folder, from, to } = *self;
        match folder {
            Root::Local(path) => fs::rename(path.join(from), path.join(&to))
                .doing(|| format!("cannot write {}", path.join(to).display())),
            Root::Remote(bucket, prefix) => {
                let (from, to) = (bucket.path(&format!("{prefix}{from}"))?, bucket.path(&format!("{prefix}{to}"))?);
                bucket.wait("write", &to, bucket.store.copy(&from, &to))
            }
        }
    }
}
