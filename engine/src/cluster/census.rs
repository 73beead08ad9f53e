//! The one question that hakobu adds to Ballista's scheduler: which version is it, and how many cores has it?

use std::convert::Infallible;
use std::task::{Context, Poll};

use ballista_scheduler::state::executor_manager::ExecutorManager;
use hakobu_sql::{Error, Result};
use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::server::NamedService;

use super::link::{CONNECT_TIMEOUT, Link};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const VERSION_HEADER: &str = "hakobu-version";
const CORES_HEADER: &str = "hakobu-cores";

/// It answers in headers, which any version can read.
#[derive(Clone)]
pub struct Census(pub ExecutorManager);

impl NamedService for Census {
    const NAME: &'static str = "hakobu.Census";
}

impl Service<Request<Body>> for Census {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        let executors = self.0.clone();
        Box::pin(async move {
            let executors = executors.get_executors_state().await.unwrap_or_default();
            let cores: u64 = executors.iter().map(|(executor, ..)| u64::from(executor.specification.vcores)).sum();
            let mut response = Response::new(Body::empty());
            response.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            response.headers_mut().insert(CORES_HEADER, cores.into());
            Ok(response)
        })
    }
}

async fn ask(link: &Link) -> Result<Response<Body>> {
    let request = Request::post(format!("/{}/Take", Census::NAME)).body(Body::empty()).map_err(Error::failed)?;
    let mut channel = link.channel.clone();
    let call = async {
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        channel.call(request).await
    };
    tokio::time::timeout(2 * CONNECT_TIMEOUT, call)
        .await
        .map_err(|_| link.unreachable(&Error::failed("it does not answer")))?
        .map_err(|error| link.unreachable(&error))
}

pub async fn answers(link: &Link) -> bool {
    ask(link).await.is_ok()
}

/// The cores of all executors. Fails unless the scheduler is of this very version.
pub async fn count_cores(link: &Link) -> Result<usize> {
    let response = ask(link).await?;
    let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
    match header(VERSION_HEADER) {
        Some(VERSION) => Ok(header(CORES_HEADER).and_then(|cores| cores.parse().ok()).unwrap_or(0)),
        Some(other) => Err(other_version(&format!("the scheduler at {}", link.url), other, VERSION)),
        None => Err(Error::failed(format!("{} is not a hakobu scheduler. Check the address", link.url))),
    }
}

pub fn other_version(who: &str, theirs: &str, ours: &str) -> Error {
    Error::failed(format!("{who} is hakobu {theirs}, but this is {ours}. Run the same version on every machine"))
}
