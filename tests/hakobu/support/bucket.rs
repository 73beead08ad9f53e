//! An S3 server in this process, with one bucket, `lake`.

use std::net::SocketAddr;
use std::path::PathBuf;

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::{Value, json};

pub const SECRET: &str = "loopback-secret-key";

pub struct Bucket {
    pub address: SocketAddr,
    root: tempfile::TempDir,
    _runtime: tokio::runtime::Runtime,
}

impl Bucket {
    pub fn start() -> Self {
        let (root, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
        std::fs::create_dir(root.path().join("lake")).unwrap();
        let mut service = s3s::service::S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap());
        service.set_auth(s3s::auth::SimpleAuth::from_single("tester", SECRET));
        let (service, listener) =
            (service.build(), runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = service.clone();
                tokio::spawn(async move {
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await
                });
            }
        });
        Self { address, root, _runtime: runtime }
    }

    /// The `storage` option. With an endpoint and keys, the client looks for credentials nowhere else.
    pub fn storage(address: SocketAddr) -> Value {
        json!({"endpoint": format!("http://{address}"), "region": "us-east-1", "access_key_id": "tester", "secret_access_key": SECRET})
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.root.path().join("lake").join(key)
    }

    pub fn keys(&self) -> Vec<String> {
        super::files_below(&self.path(""))
    }

    /// The server keeps a file for each upload that is neither completed nor aborted.
    pub fn open_uploads(&self) -> usize {
        super::files_below(self.root.path()).iter().filter(|name| name.starts_with(".upload-")).count()
    }
}
