//! Object storage: credentials, timeouts, and objects that are replaced during a run.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::bucket::Bucket;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Outcome, Scratch, numbered_csv, wait_until};

fn copy_file(scratch: &Scratch, from: &str, to: &str, storage: &Value) -> Outcome {
    let create_endpoint = |path: &str| {
        let storage = if path.contains("://") { storage.clone() } else { json!({}) };
        json!({"file": {"path": path, "storage": storage}})
    };
    scratch.run(&json!({"source": create_endpoint(from), "sink": create_endpoint(to)}))
}

/// Reads `url` from a server that denies access, and returns the lowercase head of the first request.
fn capture_request(url: &str, environment: &[(&str, &str)], create_storage: impl Fn(&str) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut head = [0; 8192];
            let length = client.read(&mut head).unwrap();
            sender.send(String::from_utf8_lossy(&head[..length]).to_lowercase()).unwrap();
            client.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
        }
    });

    let mut scratch = Scratch::new();
    scratch.env.extend(environment.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    copy_file(&scratch, url, "out.csv", &create_storage(&endpoint)).fails(1, "Check the keys");
    requests.try_recv().unwrap()
}

#[test]
fn s3_keys_come_from_the_pipeline_or_from_the_environment() {
    let environment = [
        ("AWS_ACCESS_KEY_ID", "environment-id"),
        ("AWS_SECRET_ACCESS_KEY", "environment-secret"),
        ("AWS_SESSION_TOKEN", "environment-token"),
        ("AWS_REGION", "ap-northeast-1"),
    ];

    let create_storage =
        |endpoint: &str| json!({"endpoint": endpoint, "access_key_id": "pipeline-id", "secret_access_key": "secret"});
    let request = capture_request("s3://lake/a.csv", &environment, create_storage);
    assert!(request.contains("pipeline-id") && request.contains("ap-northeast-1"), "{request}");
    assert!(!request.contains("environment"), "{request}");

    let request = capture_request("s3://lake/a.csv", &environment, |endpoint| json!({"endpoint": endpoint}));
    assert!(request.contains("environment-id") && request.contains("environment-token"), "{request}");
}

#[test]
fn an_azure_token_from_the_environment_does_not_replace_the_key_of_the_pipeline() {
    let environment = [("AZURE_STORAGE_TOKEN", "environment-token"), ("AZURE_STORAGE_ACCOUNT_NAME", "tester")];
    let request = capture_request(
        "az://lake/a.csv",
        &environment,
        |endpoint| json!({"endpoint": endpoint, "access_key": "a2V5", "disable_system_certificates": "true"}),
    );
    assert!(request.contains("authorization: sharedkey tester:") && !request.contains("environment"), "{request}");
}

#[test]
fn a_google_token_from_the_environment_does_not_replace_the_key_of_the_pipeline() {
    let request = capture_request("gs://lake/a.csv", &[("GOOGLE_BEARER_TOKEN", "environment-token")], |endpoint| {
        let key = json!({
            "gcs_base_url": endpoint, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""
        });
        json!({"service_account_key": key.to_string(), "allow_http": "true", "disable_system_certificates": "true"})
    });
    assert!(!request.contains("environment"), "{request}");
}

#[test]
fn an_object_that_is_replaced_between_range_requests_fails_the_run() {
    let scratch = Scratch::new();
    let bucket = Bucket::start();
    scratch.write("out.csv", "old\n");
    std::fs::write(bucket.path("a.csv"), numbered_csv(1000, "v1", 1000)).unwrap();
    let proxy = Proxy::start(bucket.address, "range: bytes=262144", Fault::Hold, usize::MAX);

    std::thread::scope(|scope| {
        let run = scope.spawn(|| copy_file(&scratch, "s3://lake/a.csv", "out.csv", &Bucket::storage(proxy.address)));
        wait_until("the second range is requested", || proxy.hits() > 0);
        std::fs::write(bucket.path("a.csv"), numbered_csv(1000, "v2", 1000)).unwrap();
        proxy.release();
        run.join().unwrap().fails(1, "changed while it was being read");
    });
    assert_eq!(scratch.read("out.csv"), "old\n");
}

/// Starts a relay to `server`, which calls `after_block` with a direction's byte count after each forwarded block.
fn start_relay(server: SocketAddr, after_block: impl Fn(usize) + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let after_block = Arc::new(after_block);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let after_block = after_block.clone();
                std::thread::spawn(move || {
                    let mut block = vec![0; 64 << 10];
                    let mut byte_count = 0;
                    while let Ok(length @ 1..) = from.read(&mut block)
                        && to.write_all(&block[..length]).is_ok()
                    {
                        byte_count += length;
                        after_block(byte_count);
                    }
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    address
}

fn create_storage_with_short_timeout(address: SocketAddr) -> Value {
    let mut storage = Bucket::storage(address);
    storage["read_timeout"] = json!("1s");
    storage
}

#[test]
fn a_slow_transfer_may_last_longer_than_the_timeout() {
    let scratch = Scratch::new();
    let bucket = Bucket::start();
    let content = numbered_csv(4500, "v1", 1000);
    scratch.write("in.csv", &content);
    let relay = start_relay(bucket.address, |_| std::thread::sleep(Duration::from_millis(20)));
    let storage = create_storage_with_short_timeout(relay);

    copy_file(&scratch, "in.csv", "s3://lake/a.csv", &storage).succeeds();
    copy_file(&scratch, "s3://lake/a.csv", "out.csv", &storage).succeeds();
    assert!(scratch.read("out.csv") == content);
}

#[test]
fn a_stalled_request_times_out_and_is_retried() {
    let scratch = Scratch::new();
    let bucket = Bucket::start();
    let content = numbered_csv(100, "v1", 1000);
    scratch.write("in.csv", &content);

    let proxy = Proxy::start(bucket.address, "PUT /lake/a.csv", Fault::Stall, 1);
    copy_file(&scratch, "in.csv", "s3://lake/a.csv", &create_storage_with_short_timeout(proxy.address)).succeeds();
    assert!(proxy.hits() > 1);

    // The first response that is long enough stops in the middle of its body.
    let has_stalled = AtomicBool::new(false);
    let relay = start_relay(bucket.address, move |byte_count| {
        if byte_count > 20_000 && !has_stalled.swap(true, Ordering::SeqCst) {
            loop {
                std::thread::park();
            }
        }
    });
    copy_file(&scratch, "s3://lake/a.csv", "out.csv", &create_storage_with_short_timeout(relay)).succeeds();
    assert!(scratch.read("out.csv") == content);
}
