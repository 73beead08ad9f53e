//! Timeouts and cancellation for requests to a database server.
//!
//! A healthy query may send nothing for hours, so a read timeout would be wrong. While a request is silent, a second
//! connection asks the server what the session is doing, and the answer decides how long the silence may last.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hakobu_sql::{Error, Result};
use url::Url;

use super::connection::{CONNECT_TIMEOUT, Failure, Outcome, take_parameter};
use crate::context::CANCEL_POLL;
use crate::{Context, Monitor, network};

const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PROBES_PER_TIMEOUT: u32 = 4;
/// Multiples of the stall timeout.
const BLOCKED_TIMEOUT_FACTOR: u32 = 10;
const UNKNOWN_TIMEOUT_FACTOR: u32 = 60;
/// The time allowed for cancelling an abandoned statement on the server.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a commit or a cleanup may go on after a signal.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The requests of all connections that are waiting for a reply, or being cancelled.
static PENDING_REQUEST_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What a session is doing while the client waits for its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionState {
    /// It is executing the statement.
    Running,
    /// It is idle, gone or waiting for the client, or the server does not respond at all.
    Stalled,
    /// It is waiting for a lock or for a synchronous replica.
    Blocked,
    /// The server is up but did not answer the probe, for example because a connection pool is exhausted.
    Unknown,
}

impl SessionState {
    /// Parses the result of a probe query.
    pub fn parse(state: Option<&str>) -> Self {
        match state {
            Some("running") => Self::Running,
            Some("stalled") => Self::Stalled,
            Some("blocked") => Self::Blocked,
            _ => Self::Unknown,
        }
    }
}

/// Reaches a session from outside, through a second connection.
pub trait SessionProbe {
    /// Returns the session's state. `timeout` applies to connecting, and again to the query.
    async fn query_state(&self, timeout: Duration) -> SessionState;

    /// Asks the server to stop the session's statement, so that its locks are released. Errors are ignored.
    async fn cancel_statement(&self);
}

/// Counts the messages of a long transfer, each of which shows that the connection is alive.
#[derive(Clone, Default)]
pub struct ProgressCounter(Arc<AtomicU64>);

impl ProgressCounter {
    #[inline]
    pub fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get_count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Watchdog<P> {
    pub probe: P,
    pub progress: ProgressCounter,
    pub context: Context,
    stall_timeout: Duration,
    /// Set once a request was abandoned, which leaves the connection in the middle of a message.
    is_broken: AtomicBool,
}

impl<P: SessionProbe> Watchdog<P> {
    pub fn new(probe: P, stall_timeout: Duration, context: &Context) -> Self {
        Self {
            probe,
            progress: ProgressCounter::default(),
            context: context.clone(),
            stall_timeout,
            is_broken: AtomicBool::new(false),
        }
    }

    /// Blocks until `request` completes, the run is cancelled or the server stalls.
    pub fn wait_for<T>(&self, request: impl Future<Output = T>) -> Outcome<T> {
        self.context.check_cancelled()?;
        if self.is_broken.load(Ordering::Relaxed) {
            return Err(Failure::Unreachable("the connection was abandoned after a timeout".to_owned()));
        }

        PENDING_REQUEST_COUNT.fetch_add(1, Ordering::Relaxed);
        let supervised = async {
            tokio::select! {
                biased;
                reply = request => Ok(reply),
                failure = self.detect_stall() => Err(failure),
            }
        };
        let result = network::wait(&self.context, supervised).unwrap_or_else(|error| Err(error.into()));

        if result.is_err() {
            self.is_broken.store(true, Ordering::Relaxed);
            let cancel = async { tokio::time::timeout(CANCEL_TIMEOUT, self.probe.cancel_statement()).await };
            let _ = network::runtime().map(|runtime| runtime.block_on(cancel));
        }
        PENDING_REQUEST_COUNT.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// Completes only when the session has been in one state, with no progress, for that state's timeout.
    async fn detect_stall(&self) -> Failure {
        let mut state = SessionState::Stalled;
        let mut state_start = Instant::now();
        let mut message_count = self.progress.get_count();

        loop {
            tokio::time::sleep(self.stall_timeout / PROBES_PER_TIMEOUT).await;

            let mut new_state = SessionState::Running;
            if self.progress.get_count() == message_count {
                new_state = Box::pin(self.probe.query_state(self.stall_timeout.min(CONNECT_TIMEOUT))).await;
            }
            if self.progress.get_count() != message_count {
                message_count = self.progress.get_count();
                new_state = SessionState::Running;
            }
            if new_state != state {
                state = new_state;
                state_start = Instant::now();
            }

            let (factor, cause) = match state {
                SessionState::Running => continue,
                SessionState::Stalled => (1, "the server is not executing the request"),
                SessionState::Blocked => (BLOCKED_TIMEOUT_FACTOR, "the statement is waiting for a lock or a replica"),
                SessionState::Unknown => (UNKNOWN_TIMEOUT_FACTOR, "a second connection could not check the session"),
            };
            let timeout = self.stall_timeout * factor;
            if state_start.elapsed() >= timeout {
                return Failure::Unreachable(format!(
                    "timeout after {} s with no reply: {cause}. To wait longer, raise `stall_timeout` in `url`, which is {} s",
                    timeout.as_secs(),
                    self.stall_timeout.as_secs()
                ));
            }
        }
    }
}

/// Gives other threads time to cancel their statements on the server. Call this before exiting after a signal.
pub fn wait_for_cancelled_statements() {
    let deadline = Instant::now() + 2 * CANCEL_TIMEOUT;
    while PENDING_REQUEST_COUNT.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
        std::thread::sleep(CANCEL_POLL);
    }
}

/// Removes the `stall_timeout` parameter from `url` and returns its value, or the default.
pub fn take_stall_timeout(url: &mut Url) -> Result<Duration> {
    let Some(value) = take_parameter(url, &["stalltimeout"]) else { return Ok(DEFAULT_STALL_TIMEOUT) };

    match value.parse::<u32>() {
        Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
        _ => Err(Error::invalid("`stall_timeout` in `url` must be a positive number of seconds").about("url")),
    }
}

/// Returns a context that is cancelled [`GRACE_PERIOD`] later than `context`, for a commit or a cleanup.
pub fn add_grace_period(context: &Context) -> Context {
    let monitor = GracePeriodMonitor { inner: context.monitor.clone(), cancelled_at: OnceLock::new() };
    Context { monitor: Arc::new(monitor), ..context.clone() }
}

struct GracePeriodMonitor {
    inner: Arc<dyn Monitor>,
    cancelled_at: OnceLock<Instant>,
}

impl Monitor for GracePeriodMonitor {
    fn is_cancelled(&self) -> bool {
        self.inner.is_cancelled() && self.cancelled_at.get_or_init(Instant::now).elapsed() >= GRACE_PERIOD
    }
}
