//! kintone apps, over the REST API.

mod client;
mod form;
mod identity;
mod options;
mod query;
mod sink;
mod source;
mod value;

pub use options::{Access, KintoneSinkOptions, KintoneSourceOptions};
pub use sink::{Attempt, STALE_JOURNAL, Unfinished};
