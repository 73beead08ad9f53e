//! hakobu's work as an operator in a Ballista plan.
//!
//! The scheduler hands each task its own part of a memory source, but runs any other leaf whole in every task.
//! So each leaf is a memory source that says what to read, and the operator stands above it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use ballista_core::config::{
    BALLISTA_CLIENT_IO_RETRIES_TIMES, BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, BALLISTA_SHUFFLE_COMPRESSION_CODEC,
    BALLISTA_SHUFFLE_SORT_BASED_BATCH_SIZE, BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES,
};
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_core::utils::default_config_producer;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension as Converter,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt};
use hakobu_connectors::Monitor;
use hakobu_connectors::parallel::stopped;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Sender, channel};

use super::link::Security;
use super::parcel;
use super::task::Tasks;
use crate::expression::STACK_BYTES;

/// No plan of Ballista's own starts like these.
const SPLIT_MARK: &[u8] = b"\0hakobu split";
const STAGE_MARK: &[u8] = b"\0hakobu stage";

pub fn session_config(security: &Security) -> SessionConfig {
    default_config_producer()
        // Results are mostly compressed already.
        .set_str(BALLISTA_SHUFFLE_COMPRESSION_CODEC, "none")
        // Each row of a shuffle is a whole batch.
        .set_usize(BALLISTA_SHUFFLE_SORT_BASED_BATCH_SIZE, 4)
        .set_usize(BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, 64 << 20)
        .set_usize(BALLISTA_CLIENT_IO_RETRIES_TIMES, 2)
        .set_usize(BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 200)
        .with_round_robin_repartition(false)
        // Each stage counts on the shuffles that the client planned.
        .with_ballista_adaptive_query_planner(false)
        .with_ballista_use_tls(security.has_tls())
        .with_ballista_override_create_grpc_client_endpoint(security.clone().for_ballista())
}

/// The plan that carries out the `order` for one split, as the scheduler takes it.
pub fn encoded_split(order: &[u8]) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_new(parcel::schema(), vec![Arc::new(LargeBinaryArray::from_vec(vec![order]))])?;
    let input = MemorySourceConfig::try_new_exec(&[vec![batch]], parcel::schema(), None)?;
    encoded(WorkExec::above(Work::Split, vec![input], Arc::default())?)
}

pub fn encoded(plan: Arc<dyn ExecutionPlan>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default())?.try_encode(&mut bytes)?;
    Ok(bytes)
}

#[derive(Clone)]
pub enum Work {
    /// Orders in, parcels out.
    Split,
    /// The order for a stage of a query. Pieces in, pieces out.
    Stage(Arc<[u8]>),
}

/// Its inputs and its output have one schema and one number of partitions.
pub struct WorkExec {
    work: Work,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    tasks: Arc<Tasks>,
    properties: Arc<PlanProperties>,
}

impl WorkExec {
    pub fn above(work: Work, inputs: Vec<Arc<dyn ExecutionPlan>>, tasks: Arc<Tasks>) -> Result<Arc<dyn ExecutionPlan>> {
        let first = inputs.first().ok_or_else(|| internal_datafusion_err!("a task has no input"))?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(first.schema()),
            Partitioning::UnknownPartitioning(first.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Arc::new(Self { work, inputs, tasks, properties: Arc::new(properties) }))
    }
}

impl fmt::Debug for WorkExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for WorkExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WorkExec {
    fn name(&self) -> &'static str {
        "WorkExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Self::above(self.work.clone(), children, self.tasks.clone())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (work, tasks, (sender, mut receiver)) = (self.work.clone(), self.tasks.clone(), channel(1));
        let open = move |(number, input): (usize, Arc<dyn ExecutionPlan>)| {
            input.execute(partition, context.clone()).map(|batches| batches.map_ok(move |batch| (number, batch)))
        };
        let inputs = futures::stream::iter(self.inputs.clone().into_iter().enumerate()).map(open).try_flatten();
        let (mut inputs, runtime) = (inputs.boxed(), Handle::current());
        // Steps compute and storage blocks, so neither may run on a thread of the runtime.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            // Ballista must see a failed fetch as it is, to run the lost tasks again.
            let hand_over = |error| {
                sender.blocking_send(Err(error)).ok();
                stopped()
            };
            let mut inputs = std::iter::from_fn(|| Some(runtime.block_on(inputs.next())?.map_err(hand_over)));
            let post = &mut |batch| sender.blocking_send(Ok(batch)).is_ok();
            match work {
                Work::Stage(order) => tasks.run_stage(&order, &mut inputs, Arc::new(Watch(sender.clone())), post),
                Work::Split => inputs.map_while(|input| input.ok()).for_each(|(_, orders)| {
                    let orders = orders.columns().iter().filter_map(|column| column.as_binary_opt::<i64>());
                    orders.flatten().flatten().for_each(|order| tasks.run_split(order, post));
                }),
            }
        })?;
        let batches = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// Stops a task that nobody waits for.
struct Watch(Sender<Result<RecordBatch>>);

impl Monitor for Watch {
    fn is_cancelled(&self) -> bool {
        self.0.is_closed()
    }
}

#[derive(Default)]
pub struct Codec {
    pub ballista: BallistaPhysicalExtensionCodec,
    pub tasks: Arc<Tasks>,
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("hakobu")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let work = match bytes.strip_prefix(STAGE_MARK) {
            Some(order) => Work::Stage(order.into()),
            None if bytes == SPLIT_MARK => Work::Split,
            None => return self.ballista.try_decode(bytes, inputs, context, converter),
        };
        WorkExec::above(work, inputs.to_vec(), self.tasks.clone())
    }

    fn try_encode(&self, node: Arc<dyn ExecutionPlan>, bytes: &mut Vec<u8>, converter: &dyn Converter) -> Result<()> {
        match node.downcast_ref::<WorkExec>().map(|node| &node.work) {
            Some(Work::Split) => bytes.extend_from_slice(SPLIT_MARK),
            Some(Work::Stage(order)) => bytes.extend([STAGE_MARK, order].concat()),
            None => return self.ballista.try_encode(node, bytes, converter),
        }
        Ok(())
    }
}
