//! An operator with one input, made from a function.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Node};

type Run = dyn Fn(&Node, usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync;

#[derive(Clone)]
pub struct Operator {
    name: &'static str,
    input: Node,
    properties: Arc<PlanProperties>,
    run: Arc<Run>,
}

impl Operator {
    /// `run` must give what `original` would of `input`.
    pub fn replacing(
        original: &dyn ExecutionPlan,
        input: &Node,
        name: &'static str,
        run: impl Fn(SendableRecordBatchStream, Arc<TaskContext>) -> Batches + Send + Sync + 'static,
    ) -> Node {
        let run = move |input: &Node, partition, task: Arc<TaskContext>| {
            Ok(run(input.execute(partition, task.clone())?, task))
        };
        Arc::new(Self { name, input: input.clone(), properties: original.properties().clone(), run: Arc::new(run) })
    }

    /// One partition of `input` after another. DataFusion would take their batches as they happen to come.
    pub fn in_turn(input: Node) -> Node {
        let properties = CoalescePartitionsExec::new(input.clone()).properties().clone();
        let run = |input: &Node, _, task: Arc<TaskContext>| {
            let (input, partitions) = (input.clone(), 0..input.output_partitioning().partition_count());
            Ok(stream::iter(partitions)
                .map(move |partition| input.execute(partition, task.clone()))
                .try_flatten()
                .boxed())
        };
        Arc::new(Self { name: "InTurn", input, properties, run: Arc::new(run) })
    }

    /// Stands for `original`, and gives these batches to the first that asks.
    pub fn giving(original: &dyn ExecutionPlan, batches: Batches) -> Node {
        Self::taking(original, Arc::new(Mutex::new(Some(batches))))
    }

    /// Stands for `original`, and takes out whatever `batches` are there each time that it is run.
    pub fn taking(original: &dyn ExecutionPlan, batches: Arc<Mutex<Option<Batches>>>) -> Node {
        let nothing: Node = Arc::new(EmptyExec::new(original.schema()));
        Self::replacing(original, &nothing, "Given", move |_, _| {
            stream::iter(batches.lock().unwrap_or_else(PoisonError::into_inner).take()).flatten().boxed()
        })
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl DisplayAs for Operator {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ExecutionPlan for Operator {
    fn name(&self) -> &'static str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> Result<Node> {
        Ok(Arc::new(Self { input: children.pop().unwrap_or_else(|| self.input.clone()), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = (self.run)(&self.input, partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
