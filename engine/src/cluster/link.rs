//! Listening and connecting. Ballista has no sign-in, so a peer proves itself by mutual TLS,
//! or else must be a process of the same user on loopback.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hakobu_connectors::local_path::require_local_path;
use hakobu_connectors::network::{explain, is_loopback};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig, Uri};

use super::Cluster;
use super::same_user::SameUser;

/// A message holds a pipeline and a source's columns.
pub const LARGEST_MESSAGE: usize = 256 << 20;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(10);
const NEEDS_TLS: &str = "which needs mutual TLS. Pass `--tls DIR`, a folder with ca.crt, tls.crt and tls.key";

/// Accepted connections whose user is looked up at a time.
const MAX_PENDING_CONNECTIONS: usize = 16;

type Connections = BoxStream<'static, std::io::Result<TcpStream>>;

/// How one process authenticates its peers.
#[derive(Clone, Default)]
pub struct Security {
    certificates: Option<(Certificate, Identity)>,
    /// Set if there are no certificates.
    user: Option<SameUser>,
}

impl Security {
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else { return Ok(Self { certificates: None, user: Some(SameUser::new()?) }) };
        require_local_path(folder, "--tls")?;
        let read = |name: &str| {
            let path = folder.join(name);
            std::fs::read(&path).map_err(|error| {
                Error::invalid(format!(
                    "cannot read {}: {error}. The folder of --tls needs ca.crt, tls.crt and tls.key, as PEM",
                    path.display()
                ))
            })
        };
        let authority = Certificate::from_pem(read("ca.crt")?);
        let identity = Identity::from_pem(read("tls.crt")?, read("tls.key")?);
        Ok(Self { certificates: Some((authority, identity)), user: None })
    }

    pub fn has_tls(&self) -> bool {
        self.certificates.is_some()
    }

    pub fn scheme(&self) -> &'static str {
        if self.has_tls() { "https" } else { "http" }
    }

    /// Adds the certificates, and pings that notice a peer whose machine is gone.
    pub fn secure(&self, endpoint: Endpoint) -> Result<Endpoint> {
        let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_EVERY);
        let Some((authority, identity)) = self.certificates.clone() else { return Ok(endpoint) };
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = ClientTlsConfig::new().ca_certificate(authority).identity(identity).domain_name(host);
        endpoint.tls_config(tls).map_err(unusable)
    }

    /// [`Security::secure`], for the connections that Ballista makes.
    pub fn for_ballista(self) -> EndpointOverrideFn {
        Arc::new(move |endpoint| {
            if let Some(user) = self.user {
                user.check_uri(endpoint.uri())?;
            }
            Ok(self.secure(endpoint)?)
        })
    }

    /// A server, and the socket for it with its address.
    pub fn listen(&self, address: &str) -> Result<(Server, Connections, SocketAddr)> {
        let found = address.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or_else(|| {
            Error::invalid(format!("cannot listen on `{address}`. Write HOST:PORT, such as 127.0.0.1:50050"))
        })?;
        let mut server = Server::builder();
        match self.certificates.clone() {
            Some((authority, identity)) => {
                let tls = ServerTlsConfig::new().identity(identity).client_ca_root(authority);
                server = server.tls_config(tls).map_err(unusable)?;
            }
            None if found.ip().is_loopback() => {}
            None => return Err(Error::invalid(format!("{address} is open to other machines, {NEEDS_TLS}"))),
        }
        let failed = || format!("cannot listen on {address}");
        let incoming = TcpIncoming::bind(found).doing(failed)?.with_nodelay(Some(true));
        let bound = incoming.local_addr().doing(failed)?;
        let connections = match self.user {
            Some(user) => filter_by_user(incoming, user),
            None => incoming.boxed(),
        };
        Ok((server, connections, bound))
    }
}

/// Closes the connections of other users before any byte is read, which covers every service on the port.
fn filter_by_user(incoming: TcpIncoming, user: SameUser) -> Connections {
    let check_connection = move |stream: TcpStream| async move {
        let (Ok(client), Ok(server)) = (stream.peer_addr(), stream.local_addr()) else { return Ok(None) };
        let is_own = tokio::task::spawn_blocking(move || user.owns_client(client, server)).await;
        Ok(is_own.unwrap_or(false).then_some(stream))
    };
    let checked = incoming.map_ok(check_connection).try_buffer_unordered(MAX_PENDING_CONNECTIONS);
    checked.try_filter_map(|stream| std::future::ready(Ok(stream))).boxed()
}

fn unusable(error: tonic::transport::Error) -> Error {
    Error::invalid(format!(
        "the files of --tls cannot be used ({}). Each must be PEM, and tls.key must be the key of tls.crt",
        explain(&error)
    ))
}

/// The way to one scheduler. It connects on first use, and again after a break.
#[derive(Clone)]
pub struct Link {
    pub url: String,
    pub channel: Channel,
    pub security: Security,
}

impl Link {
    /// Needs a runtime around it.
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let malformed = || Error::invalid("write the scheduler's address as http://HOST:PORT or https://HOST:PORT");
        let uri: Uri = cluster.url.parse().map_err(|_| malformed())?;
        let (host, port) = uri.host().zip(uri.port_u16()).ok_or_else(malformed)?;
        let security = Security::load(cluster.tls.as_deref())?;
        match uri.scheme_str() {
            Some(scheme) if !matches!(scheme, "http" | "https") => return Err(malformed()),
            _ if security.has_tls() => {}
            Some("https") => return Err(Error::invalid(format!("https://{host}:{port} is a scheduler {NEEDS_TLS}"))),
            _ if !is_loopback(host) => {
                return Err(Error::invalid(format!("the scheduler at {host} is not on loopback, {NEEDS_TLS}")));
            }
            _ => {}
        }
        let url = format!("{}://{host}:{port}", security.scheme());
        let endpoint = security.secure(Endpoint::from_shared(url.clone()).map_err(|_| malformed())?)?;
        let channel = match security.user {
            Some(user) => endpoint.connect_with_connector_lazy(user),
            None => endpoint.connect_lazy(),
        };
        Ok(Self { url, channel, security })
    }

    pub fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        let cause =
            root.downcast_ref::<tonic::Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned());
        Error::failed(format!(
            "cannot reach the scheduler at {}: {cause}. Check that `hakobu scheduler` runs there, and that both sides have --tls from one authority or run as one user without it",
            self.url
        ))
    }
}

/// Ends at Ctrl-C or SIGTERM. They are caught from this call on.
pub fn told_to_stop() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
