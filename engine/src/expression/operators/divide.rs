//! Dividing rows into parts that each fit in the cache or at least in memory, and working on several parts at once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, future, stream};
use hakobu_connectors::Context;
use hakobu_connectors::partitions::{Divided, Part, Partitions};

use super::{Batches, in_parallel, rows_of, running_ahead};
use crate::expression::errors::external;
use crate::expression::parked::scanned;

/// It is fixed, so that the order of rows does not depend on the number of threads.
pub const PARTS: usize = 64;
const LEAST_HELD_BYTES: usize = 16 << 20;

pub struct Parts {
    partitions: Partitions,
    schema: SchemaRef,
    context: Context,
}

/// Beyond this, rows wait on disk.
pub fn most_held(context: &Context) -> usize {
    (context.memory / 4).max(LEAST_HELD_BYTES)
}

impl Parts {
    /// `route` gives each row's part, which is under [`PARTS`].
    pub async fn divide(
        rows: Batches,
        schema: SchemaRef,
        context: Context,
        route: impl Fn(&RecordBatch) -> Result<Vec<u32>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut partitions = Partitions::new(&context, most_held(&context));
        let mut divided = in_parallel(rows, 4 * context.threads, move |batch: Result<RecordBatch>| {
            let batch = batch?;
            Divided::new(&rows_of(&batch), &route(&batch)?, PARTS).map_err(external)
        });
        while let Some(batch) = divided.try_next().await? {
            partitions.add(batch, |part| part).map_err(external)?;
        }
        Ok(Self { partitions, schema, context })
    }

    /// What `work` makes of each part, in the parts' order.
    pub fn each(
        self,
        task: Arc<TaskContext>,
        work: impl Fn(Batches, Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Batches {
        let (Self { partitions, schema, context }, work) = (self, Arc::new(work));
        let fitting = context.memory / 8 / partitions.largest().max(1);
        // A large part has the memory to itself. Small ones have no limit, or a race for it could make one spill and change its order.
        let task = if fitting < 2 {
            task
        } else {
            Arc::new(TaskContext::default().with_session_config(task.session_config().clone()))
        };
        let start = move |part: Part| {
            let (work, schema, task) = (work.clone(), schema.clone(), task.clone());
            let rows = part.batches().map({
                let schema = schema.clone();
                move |rows| scanned(&rows.map_err(external)?.compacted(), &schema)
            });
            let work = future::lazy(move |_| work(stream::iter(rows).boxed(), task));
            future::ready(running_ahead(schema, stream::once(work).try_flatten().boxed()))
        };
        stream::iter(partitions.into_parts(usize::MAX))
            .map(start)
            .buffered(fitting.clamp(1, context.threads))
            .flatten()
            .boxed()
    }
}
