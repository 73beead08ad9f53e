//! From a pipeline file to a checked plan to a run.
//!
//! ```no_run
//! let report = hakobu_engine::run("nightly.yaml".as_ref(), &hakobu_engine::Settings::default());
//! assert!(report.error.is_none());
//! ```

pub mod cluster;
mod endpoints;
mod expression;
pub mod guess;
mod incremental;
mod index;
mod inspect;
pub mod pipeline;
mod plan;
mod run;
mod settings;
pub mod state;
mod steps;

pub use datafusion;
pub use hakobu_connectors as connectors;
pub use hakobu_sql as sql;
pub use hakobu_sql::{Error, ErrorKind, Result};

pub use self::endpoints::{SinkOptions, SourceOptions};
pub use self::inspect::{Checked, Preview, check, preview};
pub use self::pipeline::{Document, Pipeline};
pub use self::run::{Report, TransferReport, record_early_failure, run, run_document};
pub use self::settings::Settings;
