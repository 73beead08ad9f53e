//! Writing a large file past the system's cache, on a thread of its own.
//!
//! The file must reach the disk before the run ends anyway. Caching it first would cost three times the work,
//! and push out what other programs have cached.

use std::fs::File;
use std::io::ErrorKind::{Interrupted, InvalidInput};
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use memmap2::MmapMut;

/// One huge page, which the disk can take in one piece.
const BLOCK: usize = 2 << 20;
/// Enough to take a row group while a slow disk is busy.
const MOST_BLOCKS: usize = 8;
/// A sync may wait long for what other programs wrote. After so long the work goes on, until all files together have so many blocks.
const STALL: Duration = Duration::from_millis(25);
const MOST_BLOCKS_IN_A_STALL: usize = 32;
/// Often at first, so that little of a small file is left to wait for at its end. An idle disk is given a block that holds as much.
const SYNC_EVERY: RangeInclusive<usize> = 512 << 10..=8 << 20;
/// The system wants direct writes to start and end at multiples of the disk's sector, and so of this.
const ALIGNMENT: usize = 256 << 10;
/// That of most disks, or a multiple of it. With another, the last block is written in the usual way.
const SECTOR: usize = 4096;
const START_BUFFER: usize = 64 << 10;

/// A new file that is written from start to end, and then synced.
pub struct DurableFile {
    /// The first [`ALIGNMENT`] bytes, which are all that many files have, are written in the usual way.
    start: BufWriter<Arc<File>>,
    start_room: usize,
    rest: Option<DirectWriter>,
}

impl DurableFile {
    pub fn new(file: Arc<File>) -> Self {
        Self { start: BufWriter::with_capacity(START_BUFFER, file), start_room: ALIGNMENT, rest: None }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (first, later) = bytes.split_at(bytes.len().min(self.start_room));
        self.start.write_all(first)?;
        self.start_room -= first.len();
        if self.rest.is_none() && !later.is_empty() {
            self.start.flush()?;
            self.rest = Some(DirectWriter::start(self.start.get_ref().clone())?);
        }
        self.rest.as_mut().map_or(Ok(()), |rest| rest.write_all(later))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.rest.map_or_else(|| self.start.flush(), DirectWriter::finish)?;
        self.start.get_ref().sync_all()
    }
}

struct Block {
    memory: MmapMut,
    filled: usize,
}

/// Left by files that are finished. A fresh block takes longer to get than to fill.
static SPARE: Mutex<Vec<Block>> = Mutex::new(Vec::new());
static ALL_BLOCKS: AtomicUsize = AtomicUsize::new(0);

impl Block {
    fn new() -> io::Result<Self> {
        if let Some(spare) = SPARE.lock().ok().and_then(|mut spare| spare.pop()) {
            return Ok(spare);
        }
        let memory = MmapMut::map_anon(BLOCK)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        ALL_BLOCKS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { memory, filled: 0 })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        ALL_BLOCKS.fetch_sub(1, Ordering::Relaxed);
    }
}

struct DirectWriter {
    filling: Block,
    blocks: usize,
    sent: usize,
    is_stalled: bool,
    is_idle: Arc<AtomicBool>,
    full: Sender<Block>,
    empty: Receiver<Block>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl DirectWriter {
    /// The position of `file` is a multiple of [`ALIGNMENT`].
    fn start(file: Arc<File>) -> io::Result<Self> {
        let ((full, to_write), (written, empty)) = (channel(), channel());
        let is_idle = Arc::new(AtomicBool::new(true));
        let shown = is_idle.clone();
        let thread = std::thread::Builder::new().spawn(move || write_blocks(&file, &to_write, &written, &shown))?;
        Ok(Self {
            filling: Block::new()?,
            blocks: 1,
            sent: 0,
            is_stalled: false,
            is_idle,
            full,
            empty,
            thread: Some(thread),
        })
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let Block { memory, filled } = &mut self.filling;
            let (taken, rest) = bytes.split_at(bytes.len().min(ALIGNMENT - *filled % ALIGNMENT));
            memory[*filled..][..taken.len()].copy_from_slice(taken);
            (*filled, bytes) = (*filled + taken.len(), rest);
            let is_due = *filled >= sync_interval(self.sent) / 2 && self.is_idle.load(Ordering::Relaxed);
            if *filled == BLOCK || is_due && filled.is_multiple_of(ALIGNMENT) {
                self.send()?;
            }
        }
        Ok(())
    }

    fn free_block(&mut self) -> io::Result<Block> {
        let has_few = self.blocks < MOST_BLOCKS;
        let returned = self.empty.recv_timeout(if has_few || self.is_stalled { Duration::ZERO } else { STALL });
        self.is_stalled = !has_few && matches!(returned, Err(RecvTimeoutError::Timeout));
        match returned {
            Ok(block) => Ok(block),
            Err(_) if has_few || self.is_stalled && ALL_BLOCKS.load(Ordering::Relaxed) < MOST_BLOCKS_IN_A_STALL => {
                Block::new().inspect(|_| self.blocks += 1)
            }
            Err(_) => self.empty.recv().map_err(|_| self.failure()),
        }
    }

    fn send(&mut self) -> io::Result<()> {
        let next = self.free_block()?;
        self.sent += self.filling.filled;
        self.is_idle.store(false, Ordering::Relaxed);
        self.full.send(std::mem::replace(&mut self.filling, next)).map_err(|_| self.failure())
    }

    /// Why the thread has ended early.
    fn failure(&mut self) -> io::Error {
        join(self.thread.take()).err().unwrap_or_else(|| io::ErrorKind::Other.into())
    }

    /// Waits until all is written, though not yet synced.
    fn finish(self) -> io::Result<()> {
        let Self { filling, full, empty, thread, .. } = self;
        full.send(filling).ok();
        drop(full);
        join(thread)?;
        if let Ok(mut spare) = SPARE.lock() {
            spare.extend(empty);
            spare.truncate(2 * MOST_BLOCKS);
        }
        Ok(())
    }
}

fn join(thread: Option<JoinHandle<io::Result<()>>>) -> io::Result<()> {
    thread.and_then(|thread| thread.join().ok()).unwrap_or_else(|| Err(io::ErrorKind::Other.into()))
}

fn sync_interval(written: usize) -> usize {
    (written / 16).clamp(*SYNC_EVERY.start(), *SYNC_EVERY.end())
}

/// Syncs whenever it has nothing else to do and enough is unsynced.
fn write_blocks(
    mut file: &File,
    full: &Receiver<Block>,
    empty: &Sender<Block>,
    is_idle: &AtomicBool,
) -> io::Result<()> {
    super::prompt::be_prompt();
    let (mut written, mut synced) = (ALIGNMENT, 0);
    set_direct(file, true);
    while let Ok(first) = full.recv() {
        for mut block in std::iter::once(first).chain(full.try_iter()) {
            let mut bytes = &block.memory[..block.filled];
            written += bytes.len();
            let refused =
                |error: io::Error| matches!(error.kind(), InvalidInput | Interrupted).then_some(0).ok_or(error);
            bytes = &bytes[file.write(&bytes[..bytes.len() / SECTOR * SECTOR]).or_else(refused)?..];
            // The file's end, or what the system would not take directly.
            if !bytes.is_empty() {
                set_direct(file, false);
                file.write_all(bytes)?;
            }
            block.filled = 0;
            empty.send(block).ok();
        }
        if written - synced >= sync_interval(written) {
            file.sync_data()?;
            synced = written;
        }
        is_idle.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// A file system that cannot do it gets ordinary writes.
fn set_direct(file: &File, is_direct: bool) {
    #[cfg(target_os = "linux")]
    let _ =
        rustix::fs::fcntl_setfl(file, if is_direct { rustix::fs::OFlags::DIRECT } else { rustix::fs::OFlags::empty() });
    #[cfg(not(target_os = "linux"))]
    let _ = (file, is_direct);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_wherever_the_file_ends() {
        for size in [0, 1, ALIGNMENT, ALIGNMENT + 1, ALIGNMENT + SECTOR, 2 * ALIGNMENT, 40 * ALIGNMENT - 1] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let bytes: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(size / 251 + 1)[..size].to_vec();
            let mut writer = DurableFile::new(Arc::new(file.reopen().unwrap()));
            bytes.chunks(3_000_001).try_for_each(|part| writer.append(part)).and(writer.finish()).unwrap();
            assert!(std::fs::read(file.path()).unwrap() == bytes, "{size}");
        }
    }
}
