//! A relay in front of a server on loopback, which breaks chosen requests.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answers with this status in the server's place.
    Status(u16),
    /// Drops the connection part of the way through the request.
    CutRequest,
    /// Drops it part of the way through the response.
    CutResponse,
    /// Takes the request and never answers.
    Stall,
    /// Stops forwarding part of the way through the response, and keeps the connection open.
    StallResponse,
    /// Passes it on after [`Proxy::release`].
    Hold,
}

pub struct Proxy {
    pub address: SocketAddr,
    hits: Arc<AtomicUsize>,
    released: Arc<OnceLock<()>>,
}

impl Proxy {
    /// Breaks the first `times` requests whose head holds `marker`.
    pub fn start(server: SocketAddr, marker: &'static str, fault: Fault, times: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), hits: Arc::default(), released: Arc::default() };
        let (hits, released) = (proxy.hits.clone(), proxy.released.clone());
        let strikes = move |head: &[u8]| {
            let is_hit = String::from_utf8_lossy(head).contains(marker) && hits.fetch_add(1, Ordering::SeqCst) < times;
            if is_hit && fault == Fault::Hold {
                released.wait();
            }
            is_hit.then_some(fault)
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let strikes = strikes.clone();
                std::thread::spawn(move || relay(client, TcpStream::connect(server)?, strikes));
            }
        });
        proxy
    }

    pub fn release(&self) {
        self.released.set(()).unwrap();
    }

    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }
}

fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    strikes: impl Fn(&[u8]) -> Option<Fault>,
) -> std::io::Result<()> {
    let allowed = Arc::new(AtomicUsize::new(usize::MAX));
    let stalls_response = Arc::new(AtomicBool::new(false));
    let keeps_client_open = stalls_response.clone();
    let (mut from, mut to, left) = (server.try_clone()?, client.try_clone()?, allowed.clone());
    std::thread::spawn(move || {
        let mut bytes = vec![0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut bytes) {
            let before = left.fetch_sub(count, Ordering::SeqCst);
            if to.write_all(&bytes[..count.min(before)]).is_err() || before <= count {
                break;
            }
        }
        if keeps_client_open.load(Ordering::SeqCst) { Ok(()) } else { to.shutdown(Shutdown::Both) }
    });
    let mut bytes = vec![0; 64 << 10];
    while let Ok(count @ 1..) = client.read(&mut bytes) {
        match strikes(&bytes[..count.min(1024)]) {
            Some(Fault::Status(status)) => {
                write!(client, "HTTP/1.1 {status} Broken\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?;
                return std::io::copy(&mut client, &mut std::io::sink()).map(drop);
            }
            Some(Fault::Stall) => {
                let _ = std::io::copy(&mut client, &mut std::io::sink());
                break;
            }
            Some(Fault::CutRequest) => {
                server.write_all(&bytes[..count])?;
                std::io::copy(&mut (&client).take(100_000), &mut server)?;
                break;
            }
            Some(Fault::CutResponse) => allowed.store(20_000, Ordering::SeqCst),
            Some(Fault::StallResponse) => {
                stalls_response.store(true, Ordering::SeqCst);
                allowed.store(20_000, Ordering::SeqCst);
            }
            Some(Fault::Hold) | None => {}
        }
        server.write_all(&bytes[..count])?;
    }
    server.shutdown(Shutdown::Both).and(client.shutdown(Shutdown::Both))
}
