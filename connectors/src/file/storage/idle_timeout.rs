//! An HTTP client for object storage whose requests time out when they make no progress, whatever their total duration.
//!
//! The `object_store` crate limits a whole request to 30 seconds. Its `read_timeout` is no substitute, because that
//! timer also runs while a request body is being sent.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, PutPayload};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, timeout};

use crate::options::parse_duration;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// Linux's largest default send buffer. That much of a request body can be in transit after its last write.
const MAX_SOCKET_BUFFER_MEBIBYTES: usize = 4;
/// On Linux, reqwest's `TCP_USER_TIMEOUT` ends a stalled upload after 30 seconds. This rate bounds it on other systems.
const MIN_UPLOAD_BYTES_PER_SECOND: u64 = 1024;
/// The HTTP client may copy a frame of any size into its own buffer, which would count as having sent it.
const MAX_FRAME_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct IdleTimeoutConnector;

impl HttpConnector for IdleTimeoutConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let idle_timeout = match options.get_config_value(&ClientConfigKey::ReadTimeout) {
            None => DEFAULT_IDLE_TIMEOUT,
            Some(text) => parse_duration(&text).ok_or_else(|| object_store::Error::Generic {
                store: "Config",
                source: "`read_timeout` must be a duration such as 30s or 5m".into(),
            })?,
        };

        // A `timeout` that the user has set still limits the whole request.
        let get_total_timeout = |options: &ClientOptions| options.get_config_value(&ClientConfigKey::Timeout);
        let mut options = options.clone().with_read_timeout_disabled();
        if get_total_timeout(&options) == get_total_timeout(&ClientOptions::new()) {
            options = options.with_timeout_disabled();
        }

        let client = ReqwestConnector::default().connect(&options)?;
        Ok(HttpClient::new(IdleTimeoutService { client, idle_timeout }))
    }
}

#[derive(Debug)]
struct IdleTimeoutService {
    client: HttpClient,
    idle_timeout: Duration,
}

impl IdleTimeoutService {
    /// Completes when the response headers of a request with a body of `body_bytes` are overdue.
    async fn wait_for_deadline(&self, body_bytes: usize, body_sent: oneshot::Receiver<()>) {
        let started = Instant::now();
        let send_timeout = Duration::from_secs(body_bytes as u64 / MIN_UPLOAD_BYTES_PER_SECOND);
        if timeout(self.idle_timeout.saturating_add(send_timeout), body_sent).await.is_err() {
            return;
        }

        // The end of the body is still in socket buffers, which drain at the rate at which the rest was sent.
        let buffered_mebibytes = (body_bytes >> 20).min(MAX_SOCKET_BUFFER_MEBIBYTES) as u32;
        let response_timeout = self.idle_timeout.saturating_mul(1 + buffered_mebibytes);
        tokio::time::sleep(response_timeout.max(started.elapsed())).await;
    }
}

#[async_trait::async_trait]
impl HttpService for IdleTimeoutService {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let body_bytes = request.body().content_length();
        let body_sent = track_body(request.body_mut()).await?;

        let response = tokio::select! {
            biased;
            response = self.client.execute(request) => response?,
            () = self.wait_for_deadline(body_bytes, body_sent) => return Err(create_timeout_error()),
        };

        let idle_timeout = self.idle_timeout;
        Ok(response.map(|body| HttpResponseBody::new(IdleTimeoutBody { body, idle_timeout, timer: None })))
    }
}

fn create_timeout_error() -> HttpError {
    HttpError::new_boxed(HttpErrorKind::Timeout, "timed out: the server sent no data within `read_timeout`".into())
}

/// One buffer of a request body. The HTTP client drops it once it has been written to the socket.
struct TrackedBuffer {
    bytes: Bytes,
    _drop_signal: Arc<oneshot::Sender<()>>,
}

impl AsRef<[u8]> for TrackedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Returns a channel that closes when all of `body` has been written to the socket. No bytes are copied.
async fn track_body(body: &mut HttpRequestBody) -> Result<oneshot::Receiver<()>, HttpError> {
    let (sender, receiver) = oneshot::channel();
    // A body that is not a `PutPayload` is a short document, such as a list of parts.
    if body.as_bytes().is_some() {
        return Ok(receiver);
    }

    let sender = Arc::new(sender);
    let mut buffers = Vec::new();
    while let Some(frame) = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await {
        if let Ok(bytes) = frame?.into_data() {
            let mut tracked = Bytes::from_owner(TrackedBuffer { bytes, _drop_signal: sender.clone() });
            while !tracked.is_empty() {
                buffers.push(tracked.split_to(tracked.len().min(MAX_FRAME_BYTES)));
            }
        }
    }
    *body = PutPayload::from_iter(buffers).into();
    Ok(receiver)
}

/// A response body that fails when no data arrives for `idle_timeout`.
struct IdleTimeoutBody {
    body: HttpResponseBody,
    idle_timeout: Duration,
    /// It runs only while the reader waits for the next frame.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Body for IdleTimeoutBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.timer = None;
            return Poll::Ready(frame);
        }

        let idle_timeout = self.idle_timeout;
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(idle_timeout)));
        timer.as_mut().poll(context).map(|()| Some(Err(create_timeout_error())))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
