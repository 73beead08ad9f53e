//! What the caller decides about a run, as opposed to what the pipeline file says.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use hakobu_connectors::{Context, Monitor};
use hakobu_sql::time::Instant;

use crate::cluster::Cluster;

#[derive(Clone)]
pub struct Settings {
    /// These win over the file's `vars`.
    pub vars: Vec<(String, String)>,
    /// The run's start time.
    pub now: Instant,
    /// For audit columns.
    pub user: String,
    pub threads: usize,
    /// Bytes that sorting and grouping may hold before they spill to disk.
    pub memory: usize,
    /// Bytes of text that are decoded at a time. It changes no row.
    pub chunk_bytes: usize,
    /// Default: `.hakobu/` beside the pipeline.
    pub state_dir: Option<PathBuf>,
    pub dry_run: bool,
    /// Lets a pipeline that masks or hashes values add columns to a directory.
    pub accept_schema_change: bool,
    /// Whether the run is added to the history in the state folder.
    pub keeps_history: bool,
    /// More functions for SQL in `filter`, `derive` and `sql`.
    pub functions: Vec<ScalarUDF>,
    /// Where the input is read and transformed, if not on this machine.
    pub cluster: Option<Cluster>,
    pub monitor: Arc<dyn Monitor>,
}

impl Default for Settings {
    fn default() -> Self {
        let Context { started, threads, memory, chunk_bytes, monitor, .. } = Context::default();
        Self {
            vars: Vec::new(),
            now: started,
            user: whoami::username().unwrap_or_default(),
            threads,
            memory,
            chunk_bytes,
            state_dir: None,
            dry_run: false,
            accept_schema_change: false,
            keeps_history: true,
            functions: Vec::new(),
            cluster: None,
            monitor,
        }
    }
}
