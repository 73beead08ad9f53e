//! `hakobu scheduler`: Ballista's scheduler, behind hakobu's rules for listening.

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::execution::SessionStateBuilder;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use hakobu_connectors::network;
use hakobu_sql::Result;
use hakobu_sql::error::Doing;

use super::SchedulerSettings;
use super::census::Census;
use super::link::{LARGEST_MESSAGE, Security, told_to_stop};
use super::operator::{Codec, session_config};

/// How long a result that no client fetches stays on its executor.
const KEEP_SECONDS: u64 = 600;

/// Serves until Ctrl-C or SIGTERM. `log` is told the address.
pub fn serve_scheduler(settings: &SchedulerSettings, log: &dyn Fn(&str)) -> Result<()> {
    network::runtime()?.block_on(serve(settings, log))
}

async fn serve(settings: &SchedulerSettings, log: &dyn Fn(&str)) -> Result<()> {
    let security = Security::load(settings.tls.as_deref())?;
    let (mut server, incoming, address) = security.listen(&settings.listen)?;
    let session = session_config(&security);
    let config = SchedulerConfig {
        // To push tasks, the scheduler would first call each executor without TLS.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: settings.executor_timeout_seconds,
        expire_dead_executor_interval_seconds: 1,
        finished_job_data_clean_up_interval_seconds: KEEP_SECONDS,
        finished_job_state_clean_up_interval_seconds: KEEP_SECONDS,
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_config_producer: Some(Arc::new(move || session.clone())),
        // Plans come finished, and setting up SQL for each would take longer than scheduling it.
        override_session_builder: Some(Arc::new(|config| Ok(SessionStateBuilder::new().with_config(config).build()))),
        ..SchedulerConfig::default()
    };
    let failed = || "cannot start the scheduler";
    let cluster = BallistaCluster::new_from_config(&config).await.doing(failed)?;
    let scheduler =
        create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await.doing(failed)?;
    let census = Census(scheduler.state.executor_manager.clone());
    let service = SchedulerGrpcServer::new(scheduler).max_decoding_message_size(LARGEST_MESSAGE);
    let stop = told_to_stop()?;
    log(&format!("scheduler listening on {}://{address}", security.scheme()));
    tokio::select! {
        ended = server.add_service(service).add_service(census).serve_with_incoming(incoming) => {
            ended.doing(|| "the scheduler has stopped listening")
        }
        () = stop => Ok(()),
    }
}
