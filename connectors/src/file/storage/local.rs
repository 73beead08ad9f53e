//! A local file that is written under a hidden name, synced, and then renamed into place.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};

use super::direct::DurableFile;
use super::location::resolve;
use super::{Output, Staged};
use crate::stored::{busy, fingerprint, try_lock};

const PARTIAL: &str = ".hakobu-partial";

pub struct LocalOutput {
    file: DurableFile,
    staged: StagedFile,
}

impl LocalOutput {
    /// The file gets the permissions `mode`, else those of the file that it replaces.
    ///
    /// Its hidden name is the same in every run and is locked, which keeps a second run out
    /// and tells a later one that what it finds there is litter.
    pub fn create(path: &Path, mode: Option<u32>) -> Result<Self> {
        let target = resolve(path);
        let failed = || cannot_write(&target);
        let folder = target.parent().filter(|_| !target.is_dir()).ok_or_else(|| is_a_folder(path))?;
        let folders = MadeFolders::make(folder)?;
        clear_litter(folder);
        let partial = folder.join(format!(".{}{PARTIAL}", fingerprint(&[&target.to_string_lossy()])));
        let mode = mode.or_else(|| Some(target.metadata().ok()?.mode() & 0o777));
        let file = claim(&partial, mode.unwrap_or(0o666)).doing(failed)?.ok_or_else(|| busy(target.display()))?;
        if let Some(mode) = mode {
            // Some mounts have no permissions to set. The file was created no wider than this.
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        let file = Arc::new(file);
        Ok(Self::new(file.clone(), StagedFile { partial, target, lock: Some(file), folders: Some(folders) }))
    }

    /// For a file of a folder that the caller has locked, and that it syncs after publishing.
    pub fn create_as(partial: PathBuf, target: PathBuf) -> Result<Self> {
        let file = File::create_new(&partial).doing(|| cannot_write(&target))?;
        Ok(Self::new(Arc::new(file), StagedFile { partial, target, lock: None, folders: None }))
    }

    fn new(file: Arc<File>, staged: StagedFile) -> Self {
        Self { file: DurableFile::new(file), staged }
    }
}

impl Write for LocalOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.append(bytes).doing(|| cannot_write(&self.staged.target))?;
        Ok(bytes.len())
    }

    /// Nobody can see the bytes before [`Output::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for LocalOutput {
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>> {
        self.file.finish().doing(|| cannot_write(&self.staged.target))?;
        Ok(Box::new(self.staged))
    }
}

struct StagedFile {
    partial: PathBuf,
    target: PathBuf,
    lock: Option<Arc<File>>,
    folders: Option<MadeFolders>,
}

impl Staged for StagedFile {
    fn publish(mut self: Box<Self>) -> Result<()> {
        fs::rename(&self.partial, &self.target).doing(|| cannot_write(&self.target))?;
        // From here on, that name may be another run's.
        self.partial.clear();
        self.folders.take().map_or(Ok(()), MadeFolders::keep)
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
        self.lock.take();
    }
}

/// Folders that were made for a run. They are removed again, if empty, unless it succeeds.
pub struct MadeFolders {
    deepest: PathBuf,
    count: usize,
}

impl MadeFolders {
    pub fn make(folder: &Path) -> Result<Self> {
        let made = Self {
            deepest: folder.to_owned(),
            count: folder.ancestors().take_while(|folder| !folder.exists()).count(),
        };
        fs::create_dir_all(folder).doing(|| format!("cannot make the folder {}", folder.display()))?;
        Ok(made)
    }

    /// Syncs the folder, and each new one's parent.
    pub fn keep(mut self) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        self.deepest.ancestors().take(count + 1).try_for_each(sync_folder)
    }
}

impl Drop for MadeFolders {
    fn drop(&mut self) {
        let _ = self.deepest.ancestors().take(self.count).try_for_each(fs::remove_dir);
    }
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Network mounts and write-only folders cannot be synced.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported | PermissionDenied) => Ok(()),
        other => other.doing(|| cannot_write(folder)),
    }
}

/// Whether a file could be made at `path`, without leaving a trace.
pub fn check_writable(path: &Path) -> Result<()> {
    let target = resolve(path);
    if target.is_dir() {
        return Err(is_a_folder(path));
    }
    let folder = target.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    tempfile::tempfile_in(folder).map(drop).doing(|| cannot_write(&target))
}

fn is_a_folder(path: &Path) -> Error {
    Error::invalid(format!(
        "{} is a folder. Name a file, or end `path` with `/` to write files into it",
        path.display()
    ))
    .about("path")
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Makes and locks a file. `None` if another run has it.
fn claim(partial: &Path, mode: u32) -> io::Result<Option<File>> {
    const MOST_ATTEMPTS: usize = 100;
    // Until it is locked, a run that writes beside it may take it for litter.
    for _ in 0..MOST_ATTEMPTS {
        let file = match OpenOptions::new().write(true).create_new(true).mode(mode).open(partial) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => break,
            other => other?,
        };
        // A file system without locks still gets the rename.
        let _ = file.lock();
        if is_named(&file, partial) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

fn is_named(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()), (Ok(open), Ok(named)) if open.ino() == named.ino())
}

/// Removes what killed runs left in `folder`.
fn clear_litter(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(PARTIAL)).map(|entry| entry.path())
    {
        if let Ok(file) = File::open(&path)
            && try_lock(&file).unwrap_or(true)
            && is_named(&file, &path)
        {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_that_write_side_by_side_do_not_get_in_each_others_way() {
        let folder = tempfile::tempdir().unwrap();
        let write =
            |name: &str| (0..2000).for_each(|_| drop(LocalOutput::create(&folder.path().join(name), None).unwrap()));
        std::thread::scope(|threads| ["a", "b", "c", "d"].map(|name| threads.spawn(move || write(name))).map(drop));
    }
}
