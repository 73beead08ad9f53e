//! SQLite, PostgreSQL and MySQL. The source and the sink are written once, over a thin [`Connection`] for each.

mod columns;
mod connection;
mod convert;
mod dialect;
mod identity;
mod kind;
mod mysql;
mod open_transactions;
mod options;
mod postgres;
mod scope;
mod sink;
mod source;
mod sqlite;
mod watchdog;

pub use options::{DatabaseSinkOptions, DatabaseSourceOptions, Mode};
pub use sink::CONTAINER;
pub use watchdog::wait_for_cancelled_statements;
