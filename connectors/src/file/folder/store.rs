//! A folder on disk or in a bucket, as far as a sink uses it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use hakobu_sql::Result;
use hakobu_sql::error::Doing;

use super::part::StagedFile;
use crate::file::FileSinkOptions;
use crate::file::listing::{FileSystem, Table, redact_partition_values};
use crate::file::storage::{Bucket, LocalOutput, Location, MadeFolders, Output, Uploads, check_writable, sync_folder};
use crate::{Context, parallel, stored};

pub const STAGING: &str = ".hakobu-staging";
/// Requests and syncs are mostly waiting.
pub const AT_ONCE: usize = 16;

pub struct Folder {
    shown: String,
    place: Place,
    dry_run: bool,
    /// For the steps of a publish, which a signal must not cut short.
    uncancelled: Context,
}

enum Place {
    Local { path: PathBuf, staged: AtomicU64, made: Mutex<Option<MadeFolders>>, _lock: Option<File> },
    Remote { bucket: Bucket, prefix: String, uploads: Option<Arc<Uploads>> },
}

impl Folder {
    /// Locks a local folder, and clears what a killed run left.
    pub fn open(options: &FileSinkOptions, context: &Context) -> Result<Self> {
        let uncancelled = context.uncancellable();
        let place = match options.location(context)? {
            Location::Object { bucket, key } => {
                let bucket = Bucket::connect(&bucket, &options.storage, context)?;
                let uploads = (!context.dry_run).then(|| Uploads::new(bucket.clone()));
                Place::Remote {
                    bucket: Bucket { context: Arc::new(uncancelled.clone()), ..bucket },
                    prefix: key,
                    uploads,
                }
            }
            other => {
                let path = PathBuf::from(other.canonical());
                let (made, lock) = if context.dry_run {
                    check_writable(&path.join(STAGING).join("0")).map(|()| None)?
                } else {
                    Some(claim(&path)?)
                }
                .unzip();
                Place::Local { path, staged: AtomicU64::new(0), made: Mutex::new(made), _lock: lock }
            }
        };
        let shown = redact_partition_values(&options.path, context).into_owned();
        Ok(Self { shown, place, dry_run: context.dry_run, uncancelled })
    }

    pub fn describe(&self, name: &str) -> String {
        format!("{}{name}", self.shown)
    }

    /// Fails if the directory belongs to a Delta Lake, Iceberg or Hudi table.
    pub fn check_outside_table(&self) -> Result<()> {
        let (file_system, directory) = match &self.place {
            Place::Local { path, .. } => (FileSystem::Local, format!("{}/", path.display())),
            Place::Remote { bucket, prefix, .. } => (FileSystem::Bucket(bucket), prefix.clone()),
        };

        let table = Table::find_at(file_system, &directory).or_else(|| Table::find_above(file_system, &directory));
        let Some(table) = table else {
            return Ok(());
        };
        let consequence = "Its readers would ignore the new files. Write to another directory";
        Err(table.build_error(file_system, consequence, &self.uncancelled))
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match &self.place {
            Place::Local { path, .. } => stored::read_if_present(&path.join(name)),
            Place::Remote { bucket, prefix, .. } => Ok(bucket.get(&format!("{prefix}{name}"))?.map(Vec::from)),
        }
    }

    /// Replaces a small file in one step.
    pub fn write(&self, name: &str, text: String) -> Result<()> {
        match &self.place {
            _ if self.dry_run => Ok(()),
            Place::Remote { bucket, prefix, .. } => bucket.put(&format!("{prefix}{name}"), text.into()),
            Place::Local { path, .. } => {
                let mut output = self.create(name)?;
                output.write_all(text.as_bytes())?;
                output.finish()?.publish()?;
                sync_folder(path)
            }
        }
    }

    /// Like [`Folder::write`], but only in place of content that `is_expected`. Tells whether it was.
    pub fn replace(
        &self,
        name: &str,
        text: String,
        is_expected: impl Fn(Option<&[u8]>) -> Result<bool>,
    ) -> Result<bool> {
        match &self.place {
            _ if self.dry_run => Ok(true),
            Place::Remote { bucket, prefix, .. } => {
                bucket.replace(&format!("{prefix}{name}"), text.into(), is_expected)
            }
            Place::Local { .. } if is_expected(self.read(name)?.as_deref())? => self.write(name, text).map(|()| true),
            Place::Local { .. } => Ok(false),
        }
    }

    pub fn create(&self, name: &str) -> Result<Box<dyn Output>> {
        match &self.place {
            Place::Local { path, staged, .. } if !self.dry_run => {
                let partial = path.join(STAGING).join(format!(".{}", staged.fetch_add(1, Ordering::Relaxed)));
                Ok(Box::new(LocalOutput::create_as(partial, path.join(name))?))
            }
            Place::Remote { prefix, uploads: Some(uploads), .. } => uploads.create(&format!("{prefix}{name}"), false),
            _ => Ok(Box::new(io::sink())),
        }
    }

    pub fn publish(&self, files: Vec<StagedFile>) -> Result<()> {
        let Place::Local { path, .. } = &self.place else { return self.each(files, |file| file.content.publish()) };
        let folders = folders_of(path, files.iter().map(|file| &file.name).filter(|_| !self.dry_run));
        for folder in &folders {
            fs::create_dir_all(folder).doing(|| format!("cannot make a folder in {}", self.shown))?;
        }
        files.into_iter().try_for_each(|file| file.content.publish())?;
        self.each(folders, |folder| sync_folder(&folder))
    }

    pub fn remove(&self, names: Vec<String>) -> Result<()> {
        let path = match &self.place {
            _ if self.dry_run => return Ok(()),
            Place::Local { path, .. } => path,
            Place::Remote { bucket, prefix, .. } => {
                let (bucket, prefix) = (bucket.clone(), prefix.clone());
                return self.each(names, move |name| bucket.delete(&format!("{prefix}{name}")));
            }
        };
        for name in &names {
            match fs::remove_file(path.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other.doing(|| format!("cannot remove an old file in {}", self.shown))?,
            }
        }
        let mut folders = folders_of(path, names.iter());
        folders.reverse();
        folders.retain(|folder| folder.exists() && (folder == path || fs::remove_dir(folder).is_err()));
        self.each(folders, |folder| sync_folder(&folder))
    }

    /// Every item is done or has failed before this returns, so that clearing up after a failure misses none.
    fn each<T: Send + 'static>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        parallel::map(&self.uncancelled, AT_ONCE, items, move |item| Ok(work(item)))?.into_iter().collect()
    }

    /// Keeps the folder if it was made for this run.
    pub fn keep(&self) -> Result<()> {
        self.take_made().map_or(Ok(()), MadeFolders::keep)
    }

    fn take_made(&self) -> Option<MadeFolders> {
        let Place::Local { made, .. } = &self.place else { return None };
        made.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Removes what is staged. Worker threads may hold on to this value past the end of a failed run, so the sink calls it.
    pub fn close(&self) {
        match &self.place {
            Place::Local { path, .. } if !self.dry_run => drop(clear_staging(path)),
            Place::Remote { uploads: Some(uploads), .. } => uploads.close(),
            _ => {}
        }
        self.take_made();
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.close();
    }
}

fn claim(path: &Path) -> Result<(MadeFolders, File)> {
    let failed = || format!("cannot write to {}", path.display());
    let made = MadeFolders::make(path)?;
    let lock = File::open(path).doing(failed)?;
    if !stored::try_lock(&lock).unwrap_or(true) {
        return Err(stored::busy(path.display()));
    }
    clear_staging(path)
        .doing(|| format!("cannot remove what an earlier run left in {}", path.join(STAGING).display()))?;
    fs::create_dir(path.join(STAGING)).doing(failed)?;
    Ok((made, lock))
}

/// Executors may still be adding files for a run that has ended or was killed.
fn clear_staging(folder: &Path) -> io::Result<()> {
    const MOST_ATTEMPTS: usize = 100;
    let staging = folder.join(STAGING);
    if staging.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        // Once a run's place is renamed, its executors fail to create more. The loop is for files that were under way.
        for entry in fs::read_dir(&staging).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir()) {
            let _ = fs::rename(entry.path(), entry.path().with_extension("closed"));
        }
    }
    let mut attempts = 1;
    loop {
        match fs::remove_dir_all(&staging) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && attempts < MOST_ATTEMPTS => attempts += 1,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            other => return other,
        }
    }
}

/// The folders that `names` are in, up to `root`, each before those inside it.
fn folders_of<'a>(root: &Path, names: impl Iterator<Item = &'a String>) -> Vec<PathBuf> {
    let folders: BTreeSet<&Path> = names.flat_map(|name| Path::new(name).ancestors().skip(1)).collect();
    folders.into_iter().map(|folder| root.join(folder)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_claimed_while_executors_add_files_for_a_killed_run() {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..20 {
            let theirs = folder.path().join(STAGING).join("killed");
            fs::create_dir_all(&theirs).unwrap();
            let add_files = |writer| (0..).all(|number| File::create(theirs.join(format!("{writer}{number}"))).is_ok());
            std::thread::scope(|threads| {
                threads.spawn(|| add_files("a"));
                threads.spawn(|| add_files("b"));
                while !theirs.join("a50").exists() {
                    std::thread::yield_now();
                }
                let claimed = claim(folder.path());
                // Ends the writers even if the claim has failed.
                let _ = fs::rename(&theirs, folder.path().join("left"));
                claimed.unwrap();
            });
            assert_eq!(fs::read_dir(folder.path().join(STAGING)).unwrap().count(), 0);
        }
    }
}
