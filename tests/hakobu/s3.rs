//! Object storage, against an S3 server in this process.

use serde_json::{Value, json};

use crate::support::bucket::{Bucket, SECRET};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Scratch, numbered_csv, wait_until};

/// Enough for an upload of two parts.
fn large(version: &str) -> String {
    numbered_csv(9000, version, 1000)
}

fn upload(path: &str, storage: Value) -> Value {
    json!({"source": {"file": {"path": "in.csv"}}, "sink": {"file": {"path": path, "storage": storage}}})
}

fn download(path: &str, storage: Value) -> Value {
    json!({"source": {"file": {"path": path, "storage": storage}}, "sink": {"file": {"path": "back.csv"}}})
}

#[test]
fn files_make_the_round_trip() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    scratch.write("in.csv", large("v1"));
    for key in ["顧客/一覧 100%.csv", "顧客/一覧.parquet", "a+b.csv.zst", "report[1].csv"] {
        scratch.run(&upload(&format!("s3://lake/{key}"), Bucket::storage(bucket.address))).succeeds();
        assert!(bucket.path(key).exists(), "{:?}", bucket.keys());
        scratch.run(&download(&format!("s3://lake/{key}"), Bucket::storage(bucket.address))).succeeds();
        assert!(scratch.read("back.csv") == large("v1"), "{key}");
    }
    assert_eq!(bucket.open_uploads(), 0);
}

#[test]
fn the_endpoint_of_the_pipeline_wins_over_that_of_the_environment() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    scratch.write("in.csv", "a\n1\n");
    scratch.write("p.yaml", upload("s3://lake/a.csv", Bucket::storage(bucket.address)).to_string());
    let mut command = scratch.command(&["run", "p.yaml"]);
    assert!(command.env("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1").output().unwrap().status.success());
    assert!(bucket.path("a.csv").exists());
}

#[test]
fn a_folder_is_replaced_and_read_back_by_glob() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    let mut pipeline = upload("s3://lake/t/", Bucket::storage(bucket.address));
    pipeline["sink"]["file"]["partition_by"] = json!(["area"]);
    pipeline["sink"]["file"]["mode"] = json!("replace");
    for input in ["v,area\n1,東京\n2,a/b\n", "v,area\n3,東京\n"] {
        scratch.write("in.csv", input);
        scratch.run(&pipeline).succeeds();
    }
    assert_eq!(bucket.keys().len(), 3, "{:?}", bucket.keys());
    for path in ["s3://lake/t/", "s3://lake/t", "s3://lake/t/*/*.parquet"] {
        scratch.run(&download(path, Bucket::storage(bucket.address))).succeeds();
        assert_eq!(scratch.read("back.csv"), "v,area\n2,a/b\n3,東京\n");
    }
}

#[test]
fn a_run_whose_files_another_has_cleared_away_fails() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    let slow = Proxy::start(bucket.address, "PUT /lake/t/_hakobu_manifest", Fault::Hold, 1);
    let pipeline = |name: &str, address| {
        let sink =
            json!({"path": "s3://lake/t/", "format": "csv", "mode": "append", "storage": Bucket::storage(address)});
        scratch.write(&format!("{name}.csv"), format!("by\n{name}\n"));
        json!({"name": name, "source": {"file": {"path": format!("{name}.csv")}}, "sink": {"file": sink}})
    };
    std::thread::scope(|threads| {
        scratch.write("first.yaml", pipeline("first", slow.address).to_string());
        let first = threads.spawn(|| scratch.hakobu(&["run", "first.yaml"]));
        wait_until("the first is about to save the manifest", || slow.hits() > 0);
        scratch.run(&pipeline("second", bucket.address)).succeeds();
        slow.release();
        first.join().unwrap().fails(1, "another run wrote");
    });
    scratch.run(&download("s3://lake/t/", Bucket::storage(bucket.address))).succeeds();
    assert_eq!(scratch.read("back.csv"), "by\nsecond\n");
}

#[test]
fn a_manifest_goes_without_its_condition_only_to_a_store_that_takes_none() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    scratch.write("in.csv", "a\n1\n");
    let answered = |status| {
        let proxy = Proxy::start(bucket.address, "if-none-match", Fault::Status(status), usize::MAX);
        scratch.run(&upload("s3://lake/t/", Bucket::storage(proxy.address)))
    };
    answered(424).fails(1, "_hakobu_manifest");
    assert_eq!(bucket.keys().len(), 0);
    answered(501).succeeds();
    assert_eq!(bucket.keys().len(), 2);
}

#[test]
fn a_wrong_key_is_named_and_not_shown() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    scratch.write("in.csv", "a\n1\n");
    let mut storage = Bucket::storage(bucket.address);
    storage["secret_access_key"] = json!(format!("{SECRET}-2"));
    assert!(!scratch.run(&upload("s3://lake/a.csv", storage)).fails(1, "Check the keys").said.contains(SECRET));
}

#[test]
fn passing_faults_are_retried() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    scratch.write("in.csv", large("v1"));
    for (marker, fault) in [
        ("partNumber=", Fault::Status(500)),
        ("partNumber=", Fault::CutRequest),
        ("range: ", Fault::Status(500)),
        ("range: ", Fault::CutResponse),
    ] {
        let proxy = Proxy::start(bucket.address, marker, fault, 3);
        scratch.run(&upload("s3://lake/a.csv", Bucket::storage(proxy.address))).succeeds();
        scratch.run(&download("s3://lake/a.csv", Bucket::storage(proxy.address))).succeeds();
        assert!(proxy.hits() > 3 && scratch.read("back.csv") == large("v1"), "{fault:?}");
    }
}

#[test]
fn a_failed_or_stopped_upload_leaves_the_old_object() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    std::fs::write(bucket.path("a.csv"), "old\n").unwrap();
    let assert_untouched = || {
        assert_eq!((std::fs::read_to_string(bucket.path("a.csv")).unwrap().as_str(), bucket.keys().len()), ("old\n", 1))
    };

    scratch.write("in.csv", large("v2") + &large("v2")[13..] + "late,bad\n");
    scratch.run(&upload("s3://lake/a.csv", Bucket::storage(bucket.address))).fails(1, "line 18002");
    assert_untouched();
    assert_eq!(bucket.open_uploads(), 0);

    scratch.write("in.csv", large("v2"));
    let broken = Proxy::start(bucket.address, "partNumber=2", Fault::Status(500), usize::MAX);
    scratch.run(&upload("s3://lake/a.csv", Bucket::storage(broken.address))).fails(1, "500");
    assert_untouched();
    assert_eq!(bucket.open_uploads(), 0);

    for (signal, left_open) in [("TERM", 0), ("KILL", 1)] {
        let stalled = Proxy::start(bucket.address, "partNumber=2", Fault::Stall, usize::MAX);
        scratch.write("job.yaml", upload("s3://lake/a.csv", Bucket::storage(stalled.address)).to_string());
        let mut child = scratch.command(&["run", "job.yaml"]).spawn().unwrap();
        wait_until("the second part is sent", || stalled.hits() > 0);
        scratch.hakobu(&["run", "job.yaml"]).fails(1, "another run");
        scratch.shell(&format!("kill -{signal} {}", child.id())).succeeds();
        assert!(!child.wait().unwrap().success());
        assert_untouched();
        assert_eq!(bucket.open_uploads(), left_open);
    }
    scratch.run(&upload("s3://lake/a.csv", Bucket::storage(bucket.address))).succeeds();
    assert_eq!(bucket.open_uploads(), 0);
}

#[test]
fn a_download_that_keeps_failing_leaves_the_old_file() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    std::fs::write(bucket.path("a.csv"), large("v1")).unwrap();
    scratch.write("back.csv", "old\n");
    let proxy = Proxy::start(bucket.address, "range: bytes=4456448", Fault::Status(500), usize::MAX);
    scratch.run(&download("s3://lake/a.csv", Bucket::storage(proxy.address))).fails(1, "cannot read s3://lake/a.csv");
    assert_eq!(scratch.read("back.csv"), "old\n");
}

#[test]
fn a_web_download_is_retried_and_never_taken_short() {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/rows.csv?signature=hush-hush", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let replies = [
            "500 Oops\r\nContent-Length: 0\r\n\r\n",
            "200 OK\r\nContent-Length: 6\r\n\r\na\n1\n",
            "200 OK\r\nContent-Length: 6\r\n\r\na\n1\n2\n",
            "404 No\r\n\r\n",
        ];
        for (reply, mut client) in replies.into_iter().zip(listener.incoming().flatten()) {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            write!(client, "HTTP/1.1 {reply}").unwrap();
        }
    });
    let (scratch, pipeline) = (Scratch::new(), download(&url, json!({})));
    scratch.run(&pipeline).succeeds();
    assert_eq!(scratch.read("back.csv"), "a\n1\n2\n");
    assert!(!scratch.run(&pipeline).fails(1, "404").said.contains("hush"));
}
