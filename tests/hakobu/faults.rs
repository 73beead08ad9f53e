//! Runs that die at bad moments. The old output must be whole or the new one complete, and the next run must clear up.

use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::bucket::Bucket;
use crate::support::{Dice, Scratch, files_below, numbered_csv, wait_until};

const ROWS: usize = 30_000;

fn to(sink: Value) -> Value {
    json!({"source": {"file": {"path": "in.csv"}}, "steps": [{"cast": {"column": "id", "type": "long"}}], "sink": {"file": sink}})
}

fn to_folder(path: &str) -> Value {
    json!({"path": path, "format": "csv", "partition_by": ["part"], "mode": "replace", "max_rows_per_file": 1500})
}

/// The version that all rows of these files have. None may be missing.
#[track_caller]
fn whole_version(folder: &std::path::Path, files: &[String]) -> String {
    let texts: Vec<String> = files.iter().map(|name| std::fs::read_to_string(folder.join(name)).unwrap()).collect();
    let versions: Vec<&str> =
        texts.iter().flat_map(|text| text.lines().skip(1)).map(|row| row.rsplit(',').next().unwrap()).collect();
    assert!(
        versions.len() == ROWS && versions.iter().all(|version| *version == versions[0]),
        "{} rows",
        versions.len()
    );
    versions[0].to_owned()
}

fn listed(folder: &std::path::Path) -> Vec<String> {
    let manifest: Value = serde_json::from_slice(&std::fs::read(folder.join("_hakobu_manifest")).unwrap()).unwrap();
    serde_json::from_value(manifest["files"].clone()).unwrap()
}

/// Stops runs at seeded moments, by turns with each signal. `files` tells which files make up the output.
fn survives_signals(
    scratch: &Scratch,
    sink: Value,
    folder: &std::path::Path,
    files: impl Fn() -> Vec<String>,
    others: usize,
) {
    scratch.write("in.csv", numbered_csv(ROWS, "v0", 0));
    let started = Instant::now();
    scratch.run(&to(sink)).succeeds();
    let (usual, mut dice, mut stopped) = (started.elapsed(), Dice(7), 0);
    let mut current = "v0".to_owned();
    for (round, signal) in ["KILL", "TERM", "KILL", "INT"].iter().cycle().take(12).enumerate() {
        let version = format!("v{}", round + 1);
        scratch.write("in.csv", numbered_csv(ROWS, &version, 0));
        let mut child = scratch.command(&["run", "job.yaml"]).spawn().unwrap();
        std::thread::sleep(usual * dice.below(110) as u32 / 100);
        scratch.shell(&format!("kill -{signal} {}", child.id()));
        let succeeded = child.wait().unwrap().success();
        let found = whole_version(folder, &files());
        assert!(
            found == version && (succeeded || *signal == "KILL") || found == current && !succeeded,
            "{signal}: {found}"
        );
        stopped += usize::from(!succeeded);
        current = found;
    }
    assert!(stopped > 0, "no run was stopped");
    scratch.hakobu(&["run", "job.yaml"]).succeeds();
    assert_eq!(whole_version(folder, &files()), "v12");
    assert_eq!(files_below(folder).len(), files().len() + others, "{:?}", files_below(folder));
}

#[test]
fn a_file_survives_signals() {
    let scratch = Scratch::new();
    survives_signals(&scratch, json!({"path": "out/all.csv"}), &scratch.path("out"), || vec!["all.csv".to_owned()], 0);
}

#[test]
fn a_folder_survives_signals() {
    let scratch = Scratch::new();
    survives_signals(&scratch, to_folder("out/"), &scratch.path("out"), || listed(&scratch.path("out")), 1);
}

#[test]
fn a_folder_in_a_bucket_survives_signals() {
    let (scratch, bucket) = (Scratch::new(), Bucket::start());
    let mut sink = to_folder("s3://lake/out/");
    sink["storage"] = Bucket::storage(bucket.address);
    sink["max_rows_per_file"] = json!(5000);
    survives_signals(&scratch, sink, &bucket.path("out"), || listed(&bucket.path("out")), 1);
}

#[test]
fn a_publish_that_was_cut_short_is_undone_or_finished() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "id\n1\n");
    let pipeline = to(json!({"path": "out/", "format": "csv", "mode": "append"}));
    scratch.run(&pipeline).succeeds();
    let kept = listed(&scratch.path("out"));
    for name in ["out/part-unlisted.csv", "out/mine.csv", "part-outside.csv"] {
        scratch.write(name, "id\n9\n");
    }
    scratch.write(
        "out/_hakobu_pending",
        json!({"version": 1, "files": [kept[0], "part-unlisted.csv", "mine.csv", "../part-outside.csv"]}).to_string(),
    );
    scratch.run(&pipeline).succeeds();
    assert_eq!(
        scratch.files("out"),
        [vec!["_hakobu_manifest".to_owned(), "mine.csv".to_owned()], listed(&scratch.path("out"))].concat()
    );
    assert!(scratch.path("part-outside.csv").exists() && listed(&scratch.path("out")).len() == 2);
}

/// A limit on the size of files fails a write as a full disk does, and needs no rights to set up.
#[test]
fn a_late_bad_row_or_a_failed_write_leaves_the_old_output() {
    for sink in [
        json!({"path": "out/all.csv"}),
        json!({"path": "out/all.parquet", "compression": "none", "plain_encoding": true}),
        json!({"path": "out/", "format": "csv"}),
        to_folder("out/"),
    ] {
        let scratch = Scratch::new();
        scratch.write("in.csv", numbered_csv(10, "old", 0));
        scratch.run(&to(sink)).succeeds();
        let contents = || {
            scratch
                .files("out")
                .iter()
                .map(|name| (name.clone(), std::fs::read(scratch.path("out").join(name)).unwrap()))
                .collect::<Vec<_>>()
        };
        let before = contents();
        scratch.write("in.csv", numbered_csv(ROWS, "new", 20));
        scratch.shell("ulimit -f 16; hakobu run job.yaml").fails(1, "File too large");
        assert!(contents() == before);
        scratch.write("in.csv", numbered_csv(ROWS, "new", 20) + "oops,1,x\n");
        scratch.hakobu(&["run", "job.yaml"]).fails(1, "line 30002");
        assert!(contents() == before);
    }
}

#[test]
fn a_run_that_waits_for_input_can_be_stopped() {
    let scratch = Scratch::new();
    scratch.write("job.yaml", "source: {file: {path: '-', format: csv}}\nsink: {file: {path: out.csv}}");
    let mut child = scratch.command(&["run", "job.yaml"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    wait_until("the run has begun", || scratch.path(".hakobu/runs/job.yaml.log").exists());
    scratch.shell(&format!("kill {}", child.id())).succeeds();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_run_whose_output_nobody_reads_can_be_stopped() {
    let scratch = Scratch::new();
    scratch.write("in.csv", numbered_csv(ROWS, "new", 200));
    scratch.write("job.yaml", to(json!({"path": "-"})).to_string());
    let mut child = scratch.command(&["run", "job.yaml"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdout.take().unwrap();
    std::io::Read::read_exact(&mut pipe, &mut [0]).unwrap();
    scratch.shell(&format!("kill {}", child.id())).succeeds();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn permissions_are_never_widened() {
    let scratch = Scratch::new();
    scratch
        .shell(
            "printf 'id\\n1\\nx\\n' > in.csv; touch real.csv rejects.jsonl; chmod 640 real.csv; ln -s real.csv out.csv",
        )
        .succeeds();
    let mut pipeline = to(json!({"path": "out.csv"}));
    pipeline["bad_rows"] = json!({"max": 1, "path": "rejects.jsonl"});
    scratch.run(&pipeline).succeeds();
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("real.csv"), mode("rejects.jsonl"), scratch.read("real.csv").as_str()), (0o640, 0o600, "id\n1\n"));
}

#[test]
fn a_write_that_fails_deep_in_a_large_file_fails_the_run() {
    let scratch = Scratch::new();
    scratch.write("in.csv", numbered_csv(10, "old", 0));
    scratch.run(&to(json!({"path": "out/all.csv"}))).succeeds();
    let before = scratch.read("out/all.csv");
    scratch.write("in.csv", numbered_csv(ROWS, "new", 200));
    // Past the first MiB, whether the shell counts in blocks of 512 or 1,024 bytes.
    scratch.shell("ulimit -f 3001; hakobu run job.yaml").fails(1, "File too large");
    assert_eq!((scratch.files("out").len(), scratch.read("out/all.csv")), (1, before));
}
