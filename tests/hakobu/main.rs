//! The one test binary. Most behaviour is in `tests/cases/*.yaml`; the modules here cover what a case cannot say.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a failed test is a panic")]

mod cases;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_steps;
mod connections;
mod database_sinks;
mod databases;
mod directories;
mod docs;
mod faults;
mod formats;
mod golden;
mod importers;
mod incremental;
mod kintone;
mod leaks;
mod queries;
mod s3;
mod support;
mod values;
