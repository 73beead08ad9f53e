//! What a build without the feature `cluster` answers.

use std::sync::Arc;

use hakobu_connectors::{Sink, Source, Wanted};
use hakobu_sql::{Error, Result};

use super::{Cluster, ExecutorSettings, SchedulerSettings, Spread};
use crate::Document;
use crate::run::flow::{Outcomes, Worker};
use crate::steps::Barrier;

fn absent() -> Error {
    Error::invalid(
        "this build of hakobu cannot use a cluster. In hakobu's source folder, run `cargo install --locked --path . --features cluster`",
    )
}

pub fn serve_scheduler(_: &SchedulerSettings, _: &dyn Fn(&str)) -> Result<()> {
    Err(absent())
}

pub fn serve_executor(_: &ExecutorSettings, _: &dyn Fn(&str)) -> Result<()> {
    Err(absent())
}

pub enum Client {}

impl Client {
    pub fn connect(_: &Cluster, _: &Document) -> Result<Self> {
        Err(absent())
    }
}

pub enum Remote {}

impl Remote {
    pub fn finish(self, _: Box<dyn Barrier>, _: &str) -> Result<Box<dyn Source>> {
        match self {}
    }
}

pub fn spread(
    (client, _): Spread,
    _: &Arc<Worker>,
    _: &mut dyn Source,
    _: &Wanted,
    _: &mut dyn Sink,
) -> Result<Option<(Outcomes, Remote)>> {
    match *client {}
}
