//! Records of open uploads at format version 1.

use serde_json::json;

use crate::support::bucket::Bucket;
use crate::support::{Scratch, files_below, repository};

/// The id in the golden record, which a run left when it was killed while it uploaded `s3://lake/顧客/orders.csv`.
const UPLOAD_ID: &str = "13db3235-f9fb-4beb-a834-03dd16751845";

#[test]
fn the_next_run_aborts_the_upload_of_a_killed_run() {
    let scratch = Scratch::new();
    let golden_directory = repository().join("tests/golden/v1/uploads");
    for name in files_below(&golden_directory) {
        scratch.write(&format!(".hakobu/uploads/{name}"), std::fs::read(golden_directory.join(&name)).unwrap());
    }

    // The server stores an open upload as a file beside its buckets, which names the owner.
    let bucket = Bucket::start();
    std::fs::write(bucket.path(&format!("../.upload-{UPLOAD_ID}.json")), "\"tester\"").unwrap();
    assert_eq!(bucket.open_uploads(), 1);

    scratch.write("in.csv", "a\n1\n");
    let sink = json!({"path": "s3://lake/顧客/orders.csv", "storage": Bucket::storage(bucket.address)});
    scratch.run(&json!({"source": {"file": {"path": "in.csv"}}, "sink": {"file": sink}})).succeeds();

    assert_eq!(bucket.open_uploads(), 0);
    assert_eq!(scratch.files(".hakobu/uploads"), [""; 0]);
    assert_eq!(std::fs::read_to_string(bucket.path("顧客/orders.csv")).unwrap(), "a\n1\n");
}
