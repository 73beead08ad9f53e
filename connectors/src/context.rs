//! What a source or sink may know of the run that it is part of.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use hakobu_sql::time::{Instant, Zone};
use hakobu_sql::{Error, Result, cast};

use crate::Inputs;
use crate::container::ContainerScope;
use crate::redaction::Redactor;

/// How a run talks to whoever started it.
pub trait Monitor: Send + Sync {
    /// Something that the user should know, which is not an error.
    fn note(&self, _text: &str) {}

    /// A note about rows that did not arrive, which is shown even to a user who asked for quiet.
    fn warn(&self, text: &str) {
        self.note(text);
    }

    /// A stage of the work begins, with its size if that is known.
    fn stage(&self, _name: &str, _total: Option<u64>, _unit: Unit) {}

    fn advance(&self, _amount: u64) {}

    /// The stages so far are over, and data may follow on standard output.
    fn done(&self) {}

    /// Whether the run should stop, leaving the sink as it was.
    fn is_cancelled(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Rows,
}

/// A monitor that shows nothing and never cancels.
pub struct Silent;

impl Monitor for Silent {}

#[derive(Clone)]
pub struct Context {
    /// The transfer's name.
    pub name: String,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub state_dir: PathBuf,
    /// The pipeline's zone and decimal mark.
    pub casting: cast::Options,
    pub started: Instant,
    pub run_id: u64,
    /// The start time and number are those of an earlier attempt, which this one goes on from.
    pub is_resumed: bool,
    pub user: String,
    pub threads: usize,
    /// Bytes that sorting and grouping may hold before they spill to disk.
    pub memory: usize,
    /// Bytes of text input that are decoded at a time.
    pub chunk_bytes: usize,
    /// Check everything, write nothing.
    pub dry_run: bool,
    /// Whether `--accept-schema-change` was passed, which lets a pipeline that masks values add columns to its sink.
    pub accept_schema_change: bool,
    /// Whether the pipeline masks or hashes any value. Cell values must then stay out of messages.
    pub masks_values: bool,
    /// Removes the pipeline's secrets from text that may quote its SQL.
    pub redactor: Arc<Redactor>,
    /// The pipeline's `container` and `require_container`.
    pub container: ContainerScope,
    /// Only the first rows are wanted, so a source may find its columns from the start of its input.
    pub glance: bool,
    pub monitor: Arc<dyn Monitor>,
    pub inputs: Inputs,
}

impl Context {
    pub fn zone(&self) -> &Zone {
        &self.casting.zone
    }

    pub fn note(&self, text: impl AsRef<str>) {
        self.monitor.note(text.as_ref());
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.monitor.is_cancelled() { Err(Error::failed("stopped by a signal")) } else { Ok(()) }
    }

    /// For the last steps of a commit or of clearing up, which a signal must not cut short.
    #[must_use]
    pub fn uncancellable(&self) -> Self {
        Self { monitor: Arc::new(Silent), ..self.clone() }
    }

    /// Sleeps, but not past a cancellation.
    pub fn pause(&self, length: std::time::Duration) -> Result<()> {
        let until = std::time::Instant::now() + length;
        while let Some(left) = until.checked_duration_since(std::time::Instant::now()) {
            self.check_cancelled()?;
            std::thread::sleep(left.min(CANCEL_POLL));
        }
        Ok(())
    }
}

/// How often a wait looks for a cancellation.
pub const CANCEL_POLL: std::time::Duration = std::time::Duration::from_millis(50);

/// Finding them reads several files.
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

impl Default for Context {
    fn default() -> Self {
        Self {
            name: String::new(),
            folder: PathBuf::new(),
            state_dir: ".hakobu".into(),
            casting: cast::Options::default(),
            started: Instant::now(),
            run_id: 0,
            is_resumed: false,
            user: String::new(),
            threads: *CORES,
            memory: 1 << 30,
            chunk_bytes: 1 << 20,
            dry_run: false,
            accept_schema_change: false,
            masks_values: false,
            redactor: Arc::default(),
            container: ContainerScope::default(),
            glance: false,
            monitor: Arc::new(Silent),
            inputs: Inputs::default(),
        }
    }
}
