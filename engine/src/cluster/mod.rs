//! The same pipeline on many machines, on Apache DataFusion Ballista.
//!
//! ```text
//! client: cut splits -> scheduler -> executors: decode, steps, encode -> client: stage in order -> commit -> state
//! ```
//!
//! Each split is one Ballista job, whose result waits on its executor. The client takes exactly one result for each
//! split and is the only one to publish, so a task that runs twice cannot double a row.
//! A `sql` step is one more job, of several stages: see `query`.

#[cfg(not(feature = "cluster"))]
mod absent;
#[cfg(feature = "cluster")]
mod address;
#[cfg(feature = "cluster")]
mod census;
#[cfg(feature = "cluster")]
mod client;
#[cfg(feature = "cluster")]
mod collect;
#[cfg(feature = "cluster")]
mod executor;
#[cfg(feature = "cluster")]
mod job;
#[cfg(feature = "cluster")]
mod link;
#[cfg(feature = "cluster")]
mod operator;
#[cfg(feature = "cluster")]
mod outlet;
#[cfg(feature = "cluster")]
mod outputs;
#[cfg(feature = "cluster")]
mod parcel;
#[cfg(feature = "cluster")]
mod query;
#[cfg(feature = "cluster")]
mod same_user;
#[cfg(feature = "cluster")]
mod scheduler;
#[cfg(feature = "cluster")]
mod submit;
#[cfg(feature = "cluster")]
mod task;

use std::path::PathBuf;

#[cfg(not(feature = "cluster"))]
pub(crate) use self::absent::{Client, Remote, spread};
#[cfg(not(feature = "cluster"))]
pub use self::absent::{serve_executor, serve_scheduler};
#[cfg(feature = "cluster")]
pub(crate) use self::{
    client::{Client, Remote, spread},
    outputs::join_outputs,
};
#[cfg(feature = "cluster")]
pub use self::{executor::serve_executor, scheduler::serve_scheduler};

/// The cluster that one pipeline runs on.
pub(crate) type Spread<'a> = (&'a Client, &'a crate::Pipeline);

/// How to reach a scheduler.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub url: String,
    /// A folder with `ca.crt`, `tls.crt` and `tls.key`, for mutual TLS. Any address but loopback needs it.
    pub tls: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct SchedulerSettings {
    /// `HOST:PORT`.
    pub listen: String,
    /// As in [`Cluster::tls`].
    pub tls: Option<PathBuf>,
    /// How long an executor may be silent before its work goes to others.
    pub executor_timeout_seconds: u64,
}

#[derive(Clone, Debug)]
pub struct ExecutorSettings {
    pub cluster: Cluster,
    /// `HOST:PORT`, where clients fetch results.
    pub listen: String,
    /// The host that clients are told. Default: that of `listen`.
    pub advertise: Option<String>,
    /// Splits at a time.
    pub threads: usize,
    /// Whether pipelines may start programs on this machine.
    pub allow_exec: bool,
}
