//! Confines a cluster without TLS to one user, by asking the kernel who owns the other end of each connection.
//!
//! Servers drop the connections of other users, and clients refuse the servers of other users. No credential is stored
//! or sent, so the processes need not share a home directory or an environment.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::task::{Context, Poll};

use hakobu_sql::{Error, Result};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::Uri;

const IPV4_TABLE: &str = "/proc/net/tcp";
const IPV6_TABLE: &str = "/proc/net/tcp6";
const STATE_ESTABLISHED: u8 = 0x01;
const STATE_LISTEN: u8 = 0x0A;
/// A table is not read atomically, so an entry can be skipped while other sockets close.
const LOOKUP_ATTEMPTS: usize = 3;
/// The kernel scans its hash table until a read is satisfied, so a small buffer stops the scan early.
const READ_BUFFER_BYTES: usize = 256;

/// One line of the kernel's table of TCP sockets.
#[derive(Debug, PartialEq, Eq)]
struct SocketEntry {
    local: SocketAddr,
    remote: SocketAddr,
    state: u8,
    user_id: u32,
}

/// The user of this process.
#[derive(Clone, Copy)]
pub struct SameUser {
    user_id: u32,
}

impl SameUser {
    /// Fails on a system that does not show the owners of sockets.
    pub fn new() -> Result<Self> {
        let get_user_id = || {
            File::open(IPV4_TABLE)?;
            File::from(OwnedFd::from(UnixDatagram::unbound()?)).metadata().map(|metadata| metadata.uid())
        };
        let user_id = get_user_id().map_err(|error| {
            Error::invalid(format!(
                "cannot read {IPV4_TABLE} ({error}), so other users of this machine could use the cluster. \
                 Pass `--tls DIR`, a directory with ca.crt, tls.crt and tls.key"
            ))
        })?;
        Ok(Self { user_id })
    }

    /// Returns whether the client of an accepted connection is this user. It blocks for a few milliseconds.
    pub fn owns_client(self, client: SocketAddr, server: SocketAddr) -> bool {
        // A closed socket is listed with user 0, so only an established one counts.
        let is_client = |entry: &SocketEntry| {
            entry.state == STATE_ESTABLISHED && entry.local == normalize(client) && entry.remote == normalize(server)
        };
        let find_client = |_| [IPV4_TABLE, IPV6_TABLE].into_iter().flat_map(read_table).find(is_client);
        (0..LOOKUP_ATTEMPTS).find_map(find_client).is_some_and(|entry| entry.user_id == self.user_id)
    }

    /// Fails if `server` is served by another user, or by nobody on this machine.
    fn check_server(self, server: SocketAddr) -> io::Result<()> {
        let server = normalize(server);
        // The kernel lists listening sockets first, and prefers an exact address to the wildcard.
        let find_listener = |address: &dyn Fn(IpAddr) -> bool| {
            let list_listeners = |path| read_table(path).take_while(|entry| entry.state == STATE_LISTEN);
            let mut listeners = [IPV4_TABLE, IPV6_TABLE].into_iter().flat_map(list_listeners);
            listeners.find(|entry| entry.local.port() == server.port() && address(entry.local.ip()))
        };
        let find_server =
            |_| find_listener(&|ip| ip == server.ip()).or_else(|| find_listener(&|ip| ip.is_unspecified()));

        match (0..LOOKUP_ATTEMPTS).find_map(find_server) {
            Some(entry) if entry.user_id == self.user_id => Ok(()),
            Some(entry) => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!(
                    "it belongs to another user (uid {}), and without --tls a cluster serves only the user who started it",
                    entry.user_id
                ),
            )),
            None => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }

    /// Fails if another user listens on `uri`. It is for the connections that Ballista makes, which take no connector.
    pub fn check_uri(self, uri: &Uri) -> io::Result<()> {
        for address in get_host_and_port(uri).to_socket_addrs()? {
            match self.check_server(address) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Connects only to a server of this user. A channel calls it again for each reconnection.
impl Service<Uri> for SameUser {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<Self::Response, io::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let user = *self;
        Box::pin(async move {
            let stream = TcpStream::connect(get_host_and_port(&uri)).await?;
            stream.set_nodelay(true)?;
            user.check_server(stream.peer_addr()?)?;
            Ok(TokioIo::new(stream))
        })
    }
}

fn get_host_and_port(uri: &Uri) -> (&str, u16) {
    (uri.host().unwrap_or_default().trim_matches(['[', ']']), uri.port_u16().unwrap_or_default())
}

/// Converts an IPv4-mapped IPv6 address to IPv4.
fn normalize(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Returns the entries of a table. The IPv6 table is missing if IPv6 is disabled.
fn read_table(path: &str) -> impl Iterator<Item = SocketEntry> + use<> {
    let reader = File::open(path).map(|file| BufReader::with_capacity(READ_BUFFER_BYTES, file));
    reader.into_iter().flat_map(BufRead::lines).map_while(io::Result::ok).filter_map(|line| parse_entry(&line))
}

fn parse_entry(line: &str) -> Option<SocketEntry> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, user_id, ..] = fields[..] else { return None };
    Some(SocketEntry {
        local: parse_address(local)?,
        remote: parse_address(remote)?,
        state: u8::from_str_radix(state, 16).ok()?,
        user_id: user_id.parse().ok()?,
    })
}

/// Parses `ADDRESS:PORT` in hexadecimal. The address is printed as 32-bit words in the machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut octets = Vec::new();
    for start in (0..address.len()).step_by(8) {
        octets.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }

    let ip = match <[u8; 4]>::try_from(octets.as_slice()) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?),
    };
    Some(normalize(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_the_owner_of_an_open_socket_is_accepted() {
        let owner = SameUser::new().unwrap();
        let other = SameUser { user_id: owner.user_id + 1 };
        // A machine may have no IPv6.
        let listeners = [Some(TcpListener::bind("127.0.0.1:0").unwrap()), TcpListener::bind("[::1]:0").ok()];
        for listener in listeners.into_iter().flatten() {
            let server = listener.local_addr().unwrap();
            let stream = TcpStream::connect(server).unwrap();
            let client = stream.local_addr().unwrap();
            let uri: Uri = format!("http://{server}").parse().unwrap();

            assert!(owner.owns_client(client, server) && owner.check_uri(&uri).is_ok());
            assert!(!other.owns_client(client, server) && other.check_uri(&uri).is_err());

            drop(stream);
            assert!(!SameUser { user_id: 0 }.owns_client(client, server));
        }
    }
}
