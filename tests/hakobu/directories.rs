//! Directories as sinks and sources over several runs.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};

use serde_json::{Value, json};

use crate::cases::{Plain, Run, Setting, Stage, play_file};
use crate::support::Scratch;
use crate::support::bucket::Bucket;

#[test]
fn cases_on_disk() {
    play_file("directories", &[&[]], &Plain);
}

#[test]
fn cases_in_a_bucket() {
    play_file("directories", &[&[]], &BucketFixtureFactory);
}

#[cfg(feature = "cluster")]
#[test]
fn cases_on_a_cluster() {
    play_file("directories", &[&["--threads", "2"]], &crate::support::cluster::Cluster::start());
}

/// Serves a case's `lake/` as a bucket, and points its pipelines there.
struct BucketFixtureFactory;

impl Setting for BucketFixtureFactory {
    fn begin(&self, _: &Run, scratch: &mut Scratch) -> Box<dyn Stage + '_> {
        let bucket = Bucket::start();
        std::os::unix::fs::symlink(bucket.path(""), scratch.path("lake")).unwrap();
        Box::new(bucket)
    }
}

impl Stage for Bucket {
    fn adjust(&self, pipeline: &mut Value) {
        for endpoint in ["source", "sink"] {
            let options = &mut pipeline[endpoint]["file"];
            if let Some(path) = options["path"].as_str().filter(|path| path.starts_with("lake/")) {
                options["path"] = json!(format!("s3://{path}"));
                options["storage"] = Bucket::storage(self.address);
            }
        }
    }
}

#[test]
fn a_deleted_file_fails_a_read_unless_its_partition_is_gone() {
    let scratch = Scratch::new();
    let pipeline =
        json!({"source": {"file": {"path": "in.csv"}}, "sink": {"file": {"path": "lake/", "partition_by": "p"}}});
    scratch.write("in.csv", "v,p\n1,a\n2,b\n");
    scratch.run(&pipeline).succeeds();

    scratch.shell("rm lake/p=a/*").succeeds();
    scratch.hakobu(&["copy", "lake/", "-"]).fails(1, "does not exist");
    scratch.shell("rmdir lake/p=a").succeeds();
    assert_eq!(scratch.hakobu(&["copy", "lake/", "-"]).succeeds().stdout, "v,p\n2,b\n");

    scratch.write("in.csv", "v,p\n3,a\n");
    scratch.run(&pipeline).succeeds();
    assert_eq!(scratch.hakobu(&["copy", "lake/", "-"]).succeeds().stdout, "v,p\n3,a\n2,b\n");
}

const OBJECT_CONTENT: &str = "v\n1\n";

/// Returns the body of S3's ListObjectsV2 response for a bucket with `keys`.
fn build_listing(keys: &[&str], query: &HashMap<String, String>) -> String {
    let prefix = query.get("prefix").map_or("", String::as_str);
    let start_after = query.get("start-after").map_or("", String::as_str);
    let token = query.get("continuation-token").map_or("", String::as_str);
    let max_keys = query.get("max-keys").map_or(1000, |count| count.parse().unwrap());

    let mut entries = BTreeSet::new();
    for key in keys.iter().filter(|key| key.starts_with(prefix) && **key > start_after) {
        let slash_index = key[prefix.len()..].find('/').filter(|_| query.contains_key("delimiter"));
        entries.insert(slash_index.map_or(*key, |index| &key[..=prefix.len() + index]));
    }
    let entries: Vec<&str> = entries.into_iter().filter(|entry| *entry > token).collect();

    let mut contents = String::new();
    let mut prefixes = String::new();
    for entry in entries.iter().take(max_keys) {
        if entry.ends_with('/') {
            prefixes += &format!("<CommonPrefixes><Prefix>{entry}</Prefix></CommonPrefixes>");
        } else {
            let size = OBJECT_CONTENT.len();
            contents += &format!(
                "<Contents><Key>{entry}</Key><Size>{size}</Size><LastModified>2026-03-09T00:00:00Z</LastModified></Contents>"
            );
        }
    }
    if entries.len() > max_keys {
        prefixes += &format!("<NextContinuationToken>{}</NextContinuationToken>", entries[max_keys - 1]);
    }
    format!("<ListBucketResult>{contents}{prefixes}</ListBucketResult>")
}

/// Starts a read-only S3 server. [`Bucket`] stores objects as files, so it cannot have `//` in a key.
fn serve_keys(keys: &'static [&'static str]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();

    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let url = url::Url::parse(&format!("http://{address}{}", head[0].split(' ').nth(1).unwrap())).unwrap();
            let query: HashMap<String, String> = url.query_pairs().into_owned().collect();

            let (status, body) = if query.contains_key("list-type") {
                ("200 OK".to_owned(), build_listing(keys, &query))
            } else {
                let size = OBJECT_CONTENT.len();
                (
                    format!("206 Partial Content\r\nContent-Range: bytes 0-{}/{size}", size - 1),
                    OBJECT_CONTENT.to_owned(),
                )
            };
            write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    address
}

#[test]
fn an_invalid_key_fails_a_listing_only_if_it_is_selected() {
    let address = serve_keys(&[
        "in//a.log",
        "in//b.log",
        "in/a.csv",
        "in/b.csv",
        "in/c.csv",
        "in/logs//c.log",
        "in/logs/d.csv",
        "in/z.csv",
    ]);
    let scratch = Scratch::new();
    let read_path = |path: &str| {
        let source = json!({"path": path, "storage": Bucket::storage(address)});
        scratch.run(&json!({"source": {"file": source}, "sink": {"file": {"path": "out.csv"}}}))
    };

    for (path, row_count) in [("s3://lake/in/", 5), ("s3://lake/in/*.csv", 4)] {
        read_path(path).succeeds();
        assert_eq!(scratch.report()["read"], row_count, "{path}");
    }
    read_path("s3://lake/in/logs/**").fails(1, "in/logs//c.log");
}
