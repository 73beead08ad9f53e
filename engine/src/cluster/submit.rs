//! Ballista jobs from the client's side: submitting one, waiting for it, fetching its result and withdrawing it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CancelJobParams, CleanJobDataParams, ExecuteQueryParams, RemoveSessionParams};
use ballista_core::version::insert_version_header;
use hakobu_connectors::network;
use hakobu_connectors::parallel::stopped;
use hakobu_sql::{Error, Result};
use tokio::sync::{Semaphore, watch};
use tonic::transport::Channel;

use super::address::Address;
use super::census::count_cores;
use super::link::{CONNECT_TIMEOUT, Link, Security};
use super::operator::encoded_split;

const WATCH_EVERY: Duration = Duration::from_secs(1);
/// For each core, one split runs while one waits at the scheduler.
const JOBS_A_CORE: usize = 2;
pub const MOST_ATTEMPTS: usize = 4;

/// The jobs of one transfer.
pub struct Jobs {
    link: Link,
    session: String,
    pub cores: usize,
    /// One for each job that may be waiting or running.
    turns: Semaphore,
    /// Those that have not been cleared away, and whether each has finished.
    open: Mutex<HashMap<String, bool>>,
    /// Set once no job can finish any more.
    doom: watch::Sender<Option<Error>>,
}

/// A job whose results wait on executors.
pub struct Finished {
    id: String,
    /// One for each partition.
    pub results: Vec<Address>,
}

pub fn no_executors(link: &Link) -> Error {
    Error::failed(format!(
        "the scheduler at {0} has no executors. Start one with `hakobu executor --scheduler {0}`",
        link.url
    ))
}

impl Jobs {
    pub fn new(link: &Link, session: &str, cores: usize) -> Result<Arc<Self>> {
        let (turns, open, doom) = (Semaphore::new(JOBS_A_CORE * cores), Mutex::default(), watch::Sender::new(None));
        let jobs = Arc::new(Self { link: link.clone(), session: session.to_owned(), cores, turns, open, doom });
        network::runtime()?.spawn(jobs.clone().watch());
        Ok(jobs)
    }

    /// The scheduler would let jobs wait for ever for an executor.
    async fn watch(self: Arc<Self>) {
        while self.doom.borrow().is_none() {
            tokio::time::sleep(WATCH_EVERY).await;
            match count_cores(&self.link).await {
                Ok(0) => drop(self.doom.send_replace(Some(no_executors(&self.link)))),
                Ok(_) => {}
                Err(error) => drop(self.doom.send_replace(Some(error))),
            }
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, bool>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scheduler(&self) -> SchedulerGrpcClient<Channel> {
        SchedulerGrpcClient::new(self.link.channel.clone())
    }

    /// Like [`Jobs::run`] for the `order` of a split, once there is room.
    pub async fn run_in_turn(self: Arc<Self>, order: Arc<[u8]>) -> Result<Finished> {
        let _turn = self.turns.acquire().await;
        self.run_split(&order).await
    }

    pub async fn run_split(&self, order: &[u8]) -> Result<Finished> {
        self.run(encoded_split(order).map_err(|_| Error::failed("a split cannot be described to the cluster"))?).await
    }

    pub async fn run(&self, plan: Vec<u8>) -> Result<Finished> {
        let mut doom = self.doom.subscribe();
        let doomed = async { doom.wait_for(Option::is_some).await.ok().and_then(|error| error.clone()) };
        tokio::select! {
            biased;
            Some(error) = doomed => Err(error),
            finished = self.follow(plan) => finished,
        }
    }

    async fn follow(&self, plan: Vec<u8>) -> Result<Finished> {
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan)),
            session_id: self.session.clone(),
            ..ExecuteQueryParams::default()
        });
        insert_version_header(request.metadata_mut());
        let lost = |status: tonic::Status| self.link.unreachable(&status);
        let mut news = self.scheduler().execute_query_push(request).await.map_err(lost)?.into_inner();
        while let Some(news) = news.message().await.map_err(lost)? {
            let Some(job) = news.status else { continue };
            self.open().insert(job.job_id.clone(), matches!(job.status, Some(Status::Successful(_))));
            match job.status {
                Some(Status::Successful(done)) => {
                    let results = done.partition_location.into_iter().map(Address::of).collect::<Option<_>>();
                    return Ok(Finished { id: job.job_id, results: results.ok_or_else(|| gave_up(""))? });
                }
                Some(Status::Failed(failure)) => return Err(gave_up(&failure.error)),
                _ => {}
            }
        }
        Err(self.link.unreachable(&Error::failed("it has dropped a job")))
    }

    pub fn security(&self) -> &Security {
        &self.link.security
    }

    /// Has the executor delete a result.
    pub async fn clear(&self, finished: &Finished) {
        self.open().remove(&finished.id);
        self.order_deletion(finished.id.clone()).await;
    }

    /// Like [`Jobs::clear`], but [`Jobs::withdraw`] gives the order again. On a busy scheduler, Ballista's own order
    /// to delete only the earlier stages can overwrite one.
    pub async fn clear_stages(&self, finished: &Finished) {
        self.order_deletion(finished.id.clone()).await;
    }

    async fn order_deletion(&self, job_id: String) {
        let _ = self.scheduler().clean_job_data(CleanJobDataParams { job_id, ..Default::default() }).await;
    }

    /// Ends all jobs. What this misses, the scheduler clears away later.
    pub async fn withdraw(&self) {
        self.doom.send_replace(Some(stopped()));
        let open = std::mem::take(&mut *self.open());
        let withdraw = |(job_id, has_finished): (String, bool)| async move {
            if !has_finished {
                let _ = self.scheduler().cancel_job(CancelJobParams { job_id: job_id.clone() }).await;
            }
            self.order_deletion(job_id).await;
        };
        let all = async {
            futures::future::join_all(open.into_iter().map(withdraw)).await;
            self.scheduler().remove_session(RemoveSessionParams { session_id: self.session.clone() }).await
        };
        let _ = tokio::time::timeout(CONNECT_TIMEOUT, all).await;
    }
}

/// Errors in the data come back as results, so this is a fault of a machine. Only the system's own words are kept.
fn gave_up(reason: &str) -> Error {
    let system = reason.split_once("(os error").and_then(|(before, _)| before.rsplit([':', '"']).next());
    let system = system.or_else(|| reason.split_once("message: \"")?.1.split('"').next());
    Error::failed(format!(
        "the cluster gave up on a task{}. Check that the executors stay up and have room in TMPDIR",
        system.map(|cause| format!(" ({})", cause.trim())).unwrap_or_default()
    ))
}
