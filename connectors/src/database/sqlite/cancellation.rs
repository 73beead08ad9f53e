//! Makes SQLite's lock waits and long statements stop when the run is cancelled.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hakobu_sql::Result;

use crate::Context;
use crate::context::CANCEL_POLL;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Retries a locked database until [`BUSY_TIMEOUT`] has passed or the run is cancelled.
pub fn set_busy_handler(database: &mut rusqlite::Connection, context: &Context) -> rusqlite::Result<()> {
    let context = context.clone();
    let mut wait_start = Instant::now();

    database.busy_handler(Some(move |retry_count| {
        if retry_count == 0 {
            wait_start = Instant::now();
        }
        wait_start.elapsed() < BUSY_TIMEOUT && context.pause(BUSY_RETRY_DELAY).is_ok()
    }))
}

/// A thread that interrupts the running statement once the run is cancelled. Dropping this stops the thread.
pub struct Interrupter {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Interrupter {
    pub fn spawn(database: &rusqlite::Connection, context: &Context) -> Result<Self> {
        let handle = database.get_interrupt_handle();
        let monitor = context.monitor.clone();
        let (stop, stop_receiver) = mpsc::channel();

        let thread = std::thread::Builder::new().spawn(move || {
            while stop_receiver.recv_timeout(CANCEL_POLL) == Err(RecvTimeoutError::Timeout) {
                if monitor.is_cancelled() {
                    handle.interrupt();
                }
            }
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Interrupter {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
