//! Objects that are uploaded in parts and completed only at the commit.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use hakobu_sql::Result;
use object_store::multipart::PartId;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{Bucket, Output, Staged};
use crate::{network, stored};

const FIRST_PART_BYTES: usize = 8 << 20;
/// An upload has at most 10,000 parts, so they grow as it goes on.
const PARTS_PER_DOUBLING: usize = 1000;
const PARTS_IN_FLIGHT: usize = 3;
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
struct Open {
    key: String,
    id: String,
}

/// One run's open uploads. Dropping it aborts them. They are also listed in a locked file
/// in the state folder, so that the next run can abort those that a killed one left.
pub struct Uploads {
    bucket: Bucket,
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<String, Open>,
    list: Option<(File, PathBuf)>,
}

impl Uploads {
    pub fn new(bucket: Bucket) -> Arc<Self> {
        let folder = bucket.context.state_dir.join("uploads").join(stored::fingerprint(&[&bucket.url]));
        let uploads = Self { bucket, folder, state: Mutex::default() };
        for path in fs::read_dir(&uploads.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let Some(_lock) = File::open(&path).ok().filter(|file| stored::try_lock(file).unwrap_or(false)) else {
                continue;
            };
            let lines = fs::read_to_string(&path).unwrap_or_default();
            if uploads.abort(lines.lines().filter_map(|line| stored::decode(line.as_bytes(), "").ok()).collect()) {
                let _ = fs::remove_file(path);
            }
        }
        Arc::new(uploads)
    }

    /// With `hold`, an object of one part waits in memory, and is sent with one request when it is published.
    pub fn create(self: &Arc<Self>, key: &str, hold: bool) -> Result<Box<dyn Output>> {
        let path = self.bucket.path(key)?;
        Ok(Box::new(Upload {
            uploads: self.clone(),
            path,
            hold,
            id: None,
            buffer: Vec::new(),
            sending: VecDeque::new(),
            parts: Vec::new(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, path: &Path) -> Result<String> {
        // Not cancellable, or the upload could be opened without its id being known.
        let created = network::runtime()?.block_on(self.bucket.store.create_multipart(path));
        let open =
            Open { key: path.to_string(), id: created.map_err(|error| self.bucket.failure("write", path, &error))? };
        let mut state = self.state();
        state.open.insert(open.key.clone(), open.clone());
        if let Err(error) = self.record(&mut state, &open) {
            self.bucket.context.note(format!(
                "cannot list open uploads in {} ({error}), so a killed run would leave them open",
                self.folder.display()
            ));
        }
        Ok(open.id)
    }

    fn record(&self, state: &mut State, open: &Open) -> Result<()> {
        let (file, _) = match &mut state.list {
            Some(list) => list,
            none => {
                fs::create_dir_all(&self.folder)?;
                let path = self.folder.join(uuid::Uuid::new_v4().to_string());
                let file = File::create_new(&path)?;
                file.lock()?;
                none.insert((file, path))
            }
        };
        Ok(file.write_all(format!("{}\n", stored::encode(open)?).as_bytes())?)
    }

    /// Whether all are gone.
    fn abort(&self, uploads: Vec<Open>) -> bool {
        let abort = |open: Open| async move {
            let Ok(path) = Path::parse(&open.key) else { return true };
            let aborted = tokio::time::timeout(ABORT_TIMEOUT, self.bucket.store.abort_multipart(&path, &open.id)).await;
            matches!(aborted, Ok(Ok(()) | Err(object_store::Error::NotFound { .. })))
        };
        let all = futures::stream::iter(uploads).map(abort).buffer_unordered(16).all(std::future::ready);
        network::runtime().is_ok_and(|runtime| runtime.block_on(all))
    }

    /// Aborts what is still open. Worker threads may hold on to this value past the end of a failed run, so the sink calls it.
    pub fn close(&self) {
        let State { open, list } = std::mem::take(&mut *self.state());
        if (open.is_empty() || self.abort(open.into_values().collect()))
            && let Some((_lock, path)) = list
        {
            let _ = fs::remove_file(path);
            let _ = self.folder.ancestors().take(2).try_for_each(fs::remove_dir);
        }
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        self.close();
    }
}

struct Upload {
    uploads: Arc<Uploads>,
    path: Path,
    hold: bool,
    id: Option<String>,
    buffer: Vec<u8>,
    sending: VecDeque<JoinHandle<object_store::Result<PartId>>>,
    parts: Vec<PartId>,
}

impl Upload {
    fn next_part(&self) -> usize {
        self.parts.len() + self.sending.len()
    }

    fn send_part(&mut self) -> Result<()> {
        self.wait_for_parts(PARTS_IN_FLIGHT - 1)?;
        let id = match &self.id {
            Some(id) => id.clone(),
            None => self.id.insert(self.uploads.begin(&self.path)?).clone(),
        };
        let (store, path, index) = (self.uploads.bucket.store.clone(), self.path.clone(), self.next_part());
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        self.sending
            .push_back(network::runtime()?.spawn(async move { store.put_part(&path, &id, index, bytes.into()).await }));
        Ok(())
    }

    fn wait_for_parts(&mut self, left: usize) -> Result<()> {
        while self.sending.len() > left
            && let Some(part) = self.sending.front_mut()
        {
            self.parts.push(self.uploads.bucket.wait("write", &self.path, async { part.await? })?);
            self.sending.pop_front();
        }
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part_bytes = FIRST_PART_BYTES << (self.next_part() / PARTS_PER_DOUBLING).min(9);
        if self.buffer.len() == part_bytes {
            self.send_part()?;
            self.buffer.reserve_exact(part_bytes);
            return self.write(bytes);
        }
        let count = bytes.len().min(part_bytes - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Upload {
    fn finish(mut self: Box<Self>) -> Result<Box<dyn Staged>> {
        if !self.buffer.is_empty() && (self.id.is_some() || !self.hold) {
            self.send_part()?;
        }
        self.wait_for_parts(0)?;
        Ok(self)
    }
}

impl Staged for Upload {
    fn publish(mut self: Box<Self>) -> Result<()> {
        use object_store::ObjectStoreExt;
        let (parts, bytes) = (std::mem::take(&mut self.parts), Bytes::from(std::mem::take(&mut self.buffer)));
        let bucket = &self.uploads.bucket;
        // Not cancellable: once it is sent, the object may appear whatever this run goes on to report.
        let published = network::runtime()?.block_on(async {
            match &self.id {
                Some(id) => bucket.store.complete_multipart(&self.path, id, parts).await,
                None => bucket.store.put(&self.path, bytes.into()).await,
            }
        });
        published.map_err(|error| bucket.failure("write", &self.path, &error))?;
        self.uploads.state().open.remove(self.path.as_ref());
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.iter().for_each(JoinHandle::abort);
    }
}
