//! `hakobu executor`: Ballista's executor and its result server, behind hakobu's rules for listening.

use std::future::poll_fn;
use std::os::unix::fs::PermissionsExt;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::ids::new_instance_id;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{ExecutorRegistration, ExecutorStoppedParams};
use ballista_core::serde::scheduler::{ExecutorOperatingSystemSpecification, ExecutorSpecification};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use hakobu_connectors::network;
use hakobu_connectors::spool::cannot_spill;
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use tonic::transport::Channel;

use super::ExecutorSettings;
use super::census::{answers, count_cores};
use super::link::{CONNECT_TIMEOUT, LARGEST_MESSAGE, Link, told_to_stop};
use super::operator::{Codec, session_config};
use super::task::Tasks;

/// Results may hold rows that no step has masked.
const OWNER_ONLY: u32 = 0o700;
const REJOIN_EVERY: Duration = Duration::from_millis(500);

/// Works until Ctrl-C or SIGTERM. `log` is told when it joins or loses its scheduler.
pub fn serve_executor(settings: &ExecutorSettings, log: &dyn Fn(&str)) -> Result<()> {
    network::runtime()?.block_on(serve(settings, log))
}

async fn serve(settings: &ExecutorSettings, log: &dyn Fn(&str)) -> Result<()> {
    let link = Link::new(&settings.cluster)?;
    let (mut server, incoming, address) = link.security.listen(&settings.listen)?;
    let host = match &settings.advertise {
        Some(host) => host.as_str(),
        None if address.ip().is_unspecified() => {
            return Err(Error::invalid(format!(
                "{} is no address that a run could fetch results from. Pass `--advertise HOST`",
                settings.listen
            )));
        }
        None => settings.listen.rsplit_once(':').map_or("", |(host, _)| host),
    };
    count_cores(&link).await?;
    let stop = told_to_stop()?;
    let folder = tempfile::Builder::new()
        .prefix("hakobu-executor-")
        .permissions(std::fs::Permissions::from_mode(OWNER_ONLY))
        .tempdir()
        .doing(cannot_spill)?;
    let path = folder.path().to_string_lossy().into_owned();
    let results = FlightServiceServer::new(BallistaFlightService::new(path.clone()));
    let threads = settings.threads.max(1);
    let tasks = Arc::new(Tasks::new(link.security.clone(), settings.allow_exec));
    let mut member = Member { link, host, port: address.port(), threads, tasks, folder: &path, id: new_instance_id() };
    let ended = tokio::select! {
        ended = member.work(log) => ended,
        ended = server.add_service(results).serve_with_incoming(incoming) => {
            ended.doing(|| "the executor has stopped listening")
        }
        () = stop => Ok(()),
    };
    member.leave().await;
    ended
}

/// The executor as its scheduler knows it.
struct Member<'a> {
    link: Link,
    host: &'a str,
    port: u16,
    threads: usize,
    tasks: Arc<Tasks>,
    folder: &'a str,
    id: String,
}

impl Member<'_> {
    /// A call to the scheduler that fails may lose a task or its report, and Ballista would then wait for ever.
    /// So the executor comes back under a new name, and the old name's tasks run again.
    async fn work(&mut self, log: &dyn Fn(&str)) -> Result<()> {
        loop {
            self.work_until_cut_off(log).await?;
            log(&format!("lost the scheduler at {}; trying again", self.link.url));
            while !answers(&self.link).await {
                tokio::time::sleep(REJOIN_EVERY).await;
            }
            count_cores(&self.link).await?;
            self.leave().await;
            // A scheduler that has restarted would never have these deleted.
            for job in std::fs::read_dir(self.folder).into_iter().flatten().flatten() {
                let _ = std::fs::remove_dir_all(job.path());
            }
            self.id = new_instance_id();
        }
    }

    async fn work_until_cut_off(&self, log: &dyn Fn(&str)) -> Result<()> {
        let Self { link, host, port, threads, .. } = self;
        let registration = ExecutorRegistration {
            id: self.id.clone(),
            host: Some((*host).to_owned()),
            port: (*port).into(),
            grpc_port: (*port).into(),
            specification: Some(ExecutorSpecification::default().with_vcores(*threads as u32).into()),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        let (executor, health) =
            (new_executor(registration, self.folder, *threads, session_config(&link.security)), ExecutorHealth::new());
        let codec: BallistaCodec = BallistaCodec::new(
            Arc::new(BallistaLogicalExtensionCodec::default()),
            Arc::new(Codec { tasks: self.tasks.clone(), ..Codec::default() }),
        );
        let mut work = pin!(poll_loop(self.scheduler(), Arc::new(executor), codec, None, None, health.clone()));
        let mut has_joined = false;
        // The loop pauses after a call that failed, so a look each time that it yields misses none.
        poll_fn(|context| {
            if let Poll::Ready(ended) = work.as_mut().poll(context) {
                return Poll::Ready(ended.doing(|| "the executor has stopped working"));
            }
            match (std::mem::replace(&mut has_joined, health.is_ready()), has_joined) {
                (true, false) => return Poll::Ready(Ok(())),
                (false, true) => {
                    log(&format!("executor at {host}:{port} joined {} with {threads} thread(s)", link.url))
                }
                _ => {}
            }
            Poll::Pending
        })
        .await
    }

    fn scheduler(&self) -> SchedulerGrpcClient<Channel> {
        SchedulerGrpcClient::new(self.link.channel.clone()).max_decoding_message_size(LARGEST_MESSAGE)
    }

    /// Without this, the scheduler finds out by its timeout.
    async fn leave(&self) {
        let farewell = ExecutorStoppedParams { executor_id: self.id.clone(), reason: "stopped".to_owned() };
        let _ = tokio::time::timeout(CONNECT_TIMEOUT, self.scheduler().executor_stopped(farewell)).await;
    }
}

fn new_executor(registration: ExecutorRegistration, folder: &str, threads: usize, session: SessionConfig) -> Executor {
    // Steps bring their own functions, and Ballista would copy these for every task.
    let (scalar_functions, aggregate_functions, window_functions, higher_order_functions) = Default::default();
    let functions =
        BallistaFunctionRegistry { scalar_functions, aggregate_functions, window_functions, higher_order_functions };
    let runtime = Arc::new(RuntimeEnv::default());
    Executor::with_default_execution_engine(
        registration,
        folder,
        Arc::new(move |_| Ok(runtime.clone())),
        Arc::new(move || session.clone()),
        Arc::new(functions),
        Arc::new(LoggingMetricsCollector::default()),
        threads,
    )
}
