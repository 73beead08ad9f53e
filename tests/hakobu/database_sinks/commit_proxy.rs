//! A loopback proxy in front of a database server, which interferes with the first `COMMIT` that it sees.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::support::database::Database;
use crate::support::wait_until;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitFault {
    /// The server commits, and the connection closes in place of its reply.
    DropReply,
    /// The connection closes before the server gets the statement.
    DropRequest,
    /// The statement is delayed until [`CommitProxy::release_commit`].
    Delay,
}

#[derive(Default)]
struct ProxyState {
    has_seen_commit: AtomicBool,
    release: OnceLock<()>,
}

pub struct CommitProxy {
    /// The database's URL by way of the proxy.
    pub url: String,
    state: Arc<ProxyState>,
}

impl CommitProxy {
    pub fn start(database: &Database, fault: CommitFault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server_port = database.server.port;
        let url = database.get_url_with_port(listener.local_addr().unwrap().port());
        let proxy = Self { url, state: Arc::default() };

        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || relay_connection(client, server_port, fault, &state));
            }
        });
        proxy
    }

    pub fn wait_for_commit(&self) {
        wait_until("the proxy sees COMMIT", || self.state.has_seen_commit.load(Ordering::SeqCst));
    }

    pub fn release_commit(&self) {
        self.state.release.set(()).unwrap();
    }
}

fn relay_connection(
    mut client: TcpStream,
    server_port: u16,
    fault: CommitFault,
    state: &ProxyState,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;

    let drops_reply = Arc::new(AtomicBool::new(false));
    let reply_streams = [server.try_clone()?, client.try_clone()?];
    let reply_flag = drops_reply.clone();
    std::thread::spawn(move || relay_replies(reply_streams, &reply_flag));

    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        if is_commit(&buffer[..length]) && !state.has_seen_commit.swap(true, Ordering::SeqCst) {
            match fault {
                CommitFault::DropReply => drops_reply.store(true, Ordering::SeqCst),
                CommitFault::DropRequest => break,
                CommitFault::Delay => _ = state.release.wait(),
            }
        }
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Both)
}

fn relay_replies([mut server, mut client]: [TcpStream; 2], drops_reply: &AtomicBool) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = server.read(&mut buffer) {
        if drops_reply.load(Ordering::SeqCst) {
            break;
        }
        client.write_all(&buffer[..length])?;
    }
    client.shutdown(Shutdown::Both)
}

/// Other messages may precede the query in `request`. PostgreSQL's protocol ends it with a NUL.
fn is_commit(request: &[u8]) -> bool {
    request.ends_with(b"COMMIT") || request.ends_with(b"COMMIT\0")
}
