//! Runs on a scheduler and executors that are real processes.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cases::{Run, Setting, Stage, play_file};
use crate::support::bucket::{Bucket, SECRET};
use crate::support::cluster::{Cluster, Process};
use crate::support::{Outcome, Scratch, numbered_csv, wait_until};

const REFUSAL: &str = "none is sent to a cluster";

impl Setting for Cluster {
    fn begin(&self, _: &Run, _: &mut Scratch) -> Box<dyn Stage + '_> {
        Box::new(self)
    }
}

impl Stage for &Cluster {
    fn run(&self, mut command: Command) -> Outcome {
        if command.get_args().next().is_none_or(|first| first != "run") {
            return Outcome::of(command.output().unwrap());
        }
        let mut spread = Command::new(command.get_program());
        spread.args(command.get_args()).args(["--cluster", &self.url]).current_dir(command.get_current_dir().unwrap());
        spread.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let outcome = Outcome::of(spread.output().unwrap());
        // A case with a secret in its pipeline does not apply to a cluster.
        if outcome.said.contains(REFUSAL) { Outcome::of(command.output().unwrap()) } else { outcome }
    }
}

/// Chunks so small that a file of a few lines has several splits, and a long one more splits than there are cores.
const CUTS: [&[&str]; 2] = [&["--threads", "2", "--chunk-bytes", "1"], &["--threads", "2", "--chunk-bytes", "16384"]];

#[test]
fn step_cases() {
    play_file("steps", &CUTS, &Cluster::start());
}

#[test]
fn file_cases() {
    play_file("files", &CUTS, &Cluster::start());
}

#[test]
fn sql_cases() {
    let cluster = Cluster::start();
    play_file("sql", &CUTS[..1], &cluster);
    play_file("sql_traps", &CUTS[..1], &cluster);
}

/// The cases bring their own simulator.
#[test]
fn kintone_cases() {
    let cluster = Cluster::start();
    play_file(
        "kintone",
        &[&["--threads", "2", "--chunk-bytes", "512", "--cluster", &cluster.url]],
        &crate::kintone::Kintone,
    );
}

pub fn finish(command: &mut Command) -> Outcome {
    Outcome::of(command.output().unwrap())
}

pub fn save(scratch: &Scratch, pipeline: &Value) {
    scratch.write("job.yaml", format!("{pipeline:#}"));
}

pub fn copying(from: &str, to: &str) -> Value {
    json!({"source": {"file": {"path": from}}, "sink": {"file": {"path": to}}})
}

/// Every seventh cell has lines that look like records, and every 97th row is bad.
fn awkward_csv(rows: usize) -> String {
    let row = |id: usize| {
        let text = if id.is_multiple_of(7) { "\"a\r\n1,2,\"\"b\"\"\n3,4,c\"" } else { "5\" disk" };
        format!("{id},{},{text}\r\n", if id.is_multiple_of(97) { "many".to_owned() } else { (id % 3).to_string() })
    };
    std::iter::once("\u{FEFF}id,part,text\r\n".to_owned()).chain((0..rows).map(row)).collect()
}

#[test]
fn every_kind_of_split_and_sink_matches_a_local_run() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    scratch.write("in.csv", awkward_csv(5000));
    (0..40).for_each(|number| scratch.write(&format!("many/day={number}/in.csv"), awkward_csv(number * 9)));
    scratch.run(&copying("in.csv", "in.jsonl")).succeeds();
    // Each split becomes a row group, which the runs below read as splits again.
    save(&scratch, &copying("in.csv", "in.parquet"));
    finish(&mut cluster.command(&scratch)).succeeds();
    let footer = parquet::file::metadata::ParquetMetaDataReader::new();
    assert!(
        footer.parse_and_finish(&std::fs::File::open(scratch.path("in.parquet")).unwrap()).unwrap().num_row_groups()
            > 4
    );
    let file = |path: &str| json!({"file": {"path": path}});
    let table = json!({"database": {"url": "sqlite:out.db", "table": "rows", "mode": "truncate"}});
    let table_again = json!({"database": {"url": "sqlite:out.db", "table": "rows"}});
    for (input, sink, written) in [
        ("in.csv", file("out.parquet"), file("out.parquet")),
        ("in.jsonl", file("out.csv.gz"), file("out.csv.gz")),
        ("in.parquet", file("folder/"), file("folder/")),
        ("many/", json!({"file": {"path": "ipc/", "format": "arrow"}}), file("ipc/")),
        ("many/", file("out.arrow"), file("out.arrow")),
        (
            "in.csv",
            json!({"file": {"path": "parts/", "partition_by": "part", "mode": "replace", "max_rows_per_file": 700}}),
            file("parts/"),
        ),
        ("in.csv", table, table_again),
    ] {
        let steps = json!([{"cast": {"columns": ["id", "part"], "type": "long"}}, {"filter": "id % 10 <> 3"}]);
        let bad_rows = json!({"path": "rejects.jsonl", "max": 1000});
        let pipeline = json!({"source": file(input), "steps": steps, "sink": sink, "bad_rows": bad_rows});
        let result = |mut command: Command| {
            save(&scratch, &pipeline);
            assert!(!finish(&mut command).succeeds().said.contains("this machine"));
            let mut report = scratch.report();
            report["seconds"].take();
            // The second run replaces the files of the first.
            report["files_removed"].take();
            scratch.run(&json!({"source": written, "sink": file("seen.jsonl")})).succeeds();
            (report, scratch.read("rejects.jsonl"), scratch.read("seen.jsonl"))
        };
        let local = result(scratch.command(&["run", "job.yaml", "--report", "report.json"]));
        assert!(local.0["rejected"].as_u64() > Some(50) && local.2.len() > 100_000);
        assert!(result(cluster.command(&scratch)) == local, "{input} to {sink}");
    }
    wait_until("the results are cleared away", || cluster.executors.iter().all(|executor| executor.jobs().is_empty()));
}

#[test]
fn an_incremental_run_reads_only_new_files() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    let sink = json!({"file": {"path": "out/", "format": "csv", "mode": "append"}});
    save(&scratch, &json!({"source": {"file": {"path": "in/"}}, "incremental": {"files": true}, "sink": sink}));
    for (name, rows) in [("in/b.csv", 900), ("in/a.csv", 700)] {
        scratch.write(name, numbered_csv(rows, name, 0));
        finish(&mut cluster.command(&scratch)).succeeds();
        assert_eq!(scratch.report()["written"], rows);
    }
    assert!(scratch.hakobu(&["run", "job.yaml"]).succeeds().said.contains("no file is new"));
}

/// Starts a long run, and returns once the first executor has finished a task and has another.
fn start_long_run(cluster: &Cluster, scratch: &Scratch, sink: &Value) -> Child {
    scratch.write("in.csv", numbered_csv(60_000, "new", 100));
    scratch.write("out.csv", "old");
    save(scratch, &json!({"source": {"file": {"path": "in.csv"}}, "sink": {"file": sink}}));
    let (mut client, mut seen) = (cluster.command(scratch).spawn().unwrap(), HashSet::new());
    wait_until("a task has succeeded", || {
        assert!(client.try_wait().unwrap().is_none(), "the run ended too soon");
        let jobs = cluster.executors[0].jobs();
        seen.extend(jobs.clone());
        seen.len() > 2 && !jobs.is_empty()
    });
    client
}

/// The client writes the first, and executors the second.
fn both_sinks() -> [Value; 2] {
    [json!({"path": "out.csv"}), json!({"path": "out/", "format": "csv"})]
}

#[test]
fn a_killed_executor_loses_and_doubles_nothing() {
    let kill_during = |sink: Value| {
        let mut cluster = Cluster::empty(&["--executor-timeout", "7"]).with_executor(&[], &[]).with_executor(&[], &[]);
        let scratch = Scratch::new();
        let client = start_long_run(&cluster, &scratch, &sink);
        cluster.executors[0].child.kill().unwrap();
        assert!(scratch.read("out.csv") == "old" && !scratch.path("out/_hakobu_manifest").exists());
        Outcome::of(client.wait_with_output().unwrap()).succeeds();
        assert_eq!(scratch.report()["written"], 60_000);
        assert!(scratch.files("").iter().all(|name| !name.contains("staging")));
        scratch.run(&copying(sink["path"].as_str().unwrap(), "seen.csv")).succeeds();
        assert!(scratch.read("seen.csv") == scratch.read("in.csv"));
    };
    // Most of the time goes to waiting for the scheduler's timeout.
    std::thread::scope(|scope| drop(both_sinks().map(|sink| scope.spawn(|| kill_during(sink)))));
}

#[test]
fn a_killed_client_publishes_nothing() {
    let cluster = Cluster::start();
    for sink in both_sinks() {
        let scratch = Scratch::new();
        let mut client = start_long_run(&cluster, &scratch, &sink);
        client.kill().and_then(|()| client.wait()).unwrap();
        // By the end of another run, the executors have had their chance with the jobs of the killed one.
        scratch.write("small.csv", numbered_csv(900, "small", 0));
        save(&scratch, &copying("small.csv", "other.csv"));
        finish(&mut cluster.command(&scratch)).succeeds();
        assert_eq!(scratch.read("out.csv"), "old");
        assert!(scratch.files("out").iter().all(|name| name.starts_with(".hakobu-staging/")));
        save(&scratch, &copying("small.csv", "out/"));
        finish(&mut cluster.command(&scratch)).succeeds();
        assert!(scratch.files("").iter().all(|name| !name.contains("partial") && !name.contains("staging")));
    }
}

#[test]
fn a_run_fails_when_its_cluster_goes() {
    for (stops_scheduler, words) in [(false, "has no executors"), (true, "cannot reach the scheduler")] {
        let (mut cluster, scratch) = (Cluster::empty(&[]).with_executor(&[], &[]), Scratch::new());
        let client = start_long_run(&cluster, &scratch, &json!({"path": "out.csv"}));
        let process = if stops_scheduler { &mut cluster.scheduler } else { &mut cluster.executors[0] };
        assert!(process.stop());
        Outcome::of(client.wait_with_output().unwrap()).fails(1, words);
        assert_eq!(scratch.read("out.csv"), "old");
    }
}

#[test]
fn an_executor_joins_a_scheduler_that_has_restarted() {
    let (mut cluster, scratch) = (Cluster::empty(&[]).with_executor(&[], &[]), Scratch::new());
    assert!(cluster.scheduler.stop());
    wait_until("the executor has noticed", || cluster.executors[0].log().contains("lost the scheduler"));
    cluster.scheduler = Process::start(&["scheduler", "--listen", &cluster.url.replace("http://", "")], &[]);
    wait_until("it has joined again", || cluster.executors[0].log().matches("joined").count() == 2);
    scratch.write("in.csv", numbered_csv(900, "text", 0));
    save(&scratch, &copying("in.csv", "out.csv"));
    finish(&mut cluster.command(&scratch)).succeeds();
    assert_eq!(scratch.read("out.csv"), scratch.read("in.csv"));
}

/// Answers as the scheduler of another version would.
fn older_scheduler(runtime: &tokio::runtime::Runtime) -> String {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let answer = |_| async { hyper::Response::builder().header("hakobu-version", "0.0.1").body(String::new()) };
            let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            let _ = server.serve_connection(TokioIo::new(socket), hyper::service::service_fn(answer)).await;
        }
    });
    url
}

#[test]
fn what_is_missing_is_told_at_once() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a\n1\n");
    save(&scratch, &copying("in.csv", "out.csv"));
    let mut cluster = Cluster::empty(&[]);
    finish(&mut cluster.command(&scratch)).fails(1, "has no executors");
    cluster = cluster.with_executor(&[], &[]);

    // This path leads each process to its own working folder, as a disk that is not shared would.
    save(&scratch, &copying("/proc/self/cwd/in.csv", "out.csv"));
    finish(&mut cluster.command(&scratch)).fails(1, "an executor cannot see");
    let cluster_home = &cluster.executors[0].home;
    cluster_home.write("in.csv", "a\n22\n");
    finish(&mut cluster.command(&scratch)).fails(1, "an executor sees another version of");
    save(&scratch, &copying("in.csv", "/proc/self/cwd/out/"));
    finish(&mut cluster.command(&scratch)).fails(1, "Write to object storage, or mount the folder");
    assert!(!scratch.path("out").exists());

    assert!(cluster.executors[0].stop() && cluster.scheduler.stop());
    assert_eq!(cluster.executors[0].home.files(""), ["in.csv", "log"]);
    finish(&mut cluster.command(&scratch)).fails(1, "cannot reach the scheduler");
    scratch.hakobu(&["executor", "--scheduler", &cluster.url]).fails(1, "cannot reach the scheduler");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    cluster.url = older_scheduler(&runtime);
    finish(&mut cluster.command(&scratch)).fails(1, "is hakobu 0.0.1, but this is");
    scratch.hakobu(&["executor", "--scheduler", &cluster.url]).fails(1, "is hakobu 0.0.1, but this is");
    assert!(!scratch.path("out.csv").exists());
}

#[test]
fn a_failure_deep_in_a_file_is_told_as_in_a_local_run() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    let mut pipeline = copying("in.csv", "out/");
    pipeline["steps"] = json!([{"cast": {"column": "id", "type": "long"}}]);
    for fault in [&b"x,1,a\n"[..], b"1,1,\xFF\n", b"1,1,\"open\n"] {
        scratch
            .write("in.csv", [awkward_csv(3000).as_bytes(), fault, "1,1,a\n".repeat(3000).as_bytes(), fault].concat());
        let local = scratch.run(&pipeline).fails(1, "in.csv line 3860");
        assert_eq!(finish(&mut cluster.command(&scratch)).fails(1, "").said, local.said);
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn programs_and_pipes_stay_on_the_client() {
    let (cluster, scratch) = (Cluster::start(), Scratch::new());
    scratch.write("in.csv", "a\n1\n");
    let mut pipeline = copying("in.csv", "out.csv");
    pipeline["steps"] = json!([{"exec": {"command": ["sh", "-c", "echo $PPID > parent; cat"], "format": "jsonl"}}]);
    save(&scratch, &pipeline);
    let client = cluster.command(&scratch).spawn().unwrap();
    let id = client.id();
    assert!(Outcome::of(client.wait_with_output().unwrap()).succeeds().said.contains("run on this machine"));
    assert_eq!(scratch.read("parent").trim(), id.to_string());

    save(&scratch, &json!({"source": {"file": {"path": "-", "format": "csv"}}, "sink": {"file": {"path": "-"}}}));
    let outcome = finish(cluster.command(&scratch).stdin(std::fs::File::open(scratch.path("in.csv")).unwrap()));
    assert!(outcome.stdout == "a\n1\n" && outcome.said.contains("not on the cluster"), "{}", outcome.said);
}

/// A way to `url` that keeps all that is sent there.
fn recorded(url: &str) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, sent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (own_url, target, record) =
        (format!("http://{}", listener.local_addr().unwrap()), url.replace("http://", ""), sent.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(&target).unwrap();
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            let mut block = [0; 4096];
            while let Ok(count @ 1..) = client.read(&mut block) {
                record.lock().unwrap().extend(&block[..count]);
                server.write_all(&block[..count]).unwrap();
            }
        }
    });
    (own_url, sent)
}

#[test]
fn no_secret_is_in_a_plan_or_a_log() {
    const KEY: &str = "pepper-for-hashes";
    let env = [("HASH_KEY", KEY), ("LAKE_ID", "tester"), ("LAKE_SECRET", SECRET)];
    let (mut cluster, mut scratch, bucket) =
        (Cluster::empty(&[]).with_executor(&[], &env), Scratch::new(), Bucket::start());
    let sent;
    (cluster.url, sent) = recorded(&cluster.url);
    scratch.env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    std::fs::write(bucket.path("in.csv"), numbered_csv(2000, "text", 0)).unwrap();
    let mut storage = Bucket::storage(bucket.address);
    storage["access_key_id"] = json!("${env.LAKE_ID}");
    storage["secret_access_key"] = json!("${env.LAKE_SECRET}");
    let mut pipeline = json!({
        "vars": {"key": "${env.HASH_KEY}", "for_the_sink": SECRET},
        "source": {"file": {"path": "s3://lake/in.csv", "storage": storage}},
        "steps": [{"hash": {"column": "id", "key": "${key}"}}],
        "sink": {"file": {"path": "s3://lake/out.csv", "storage": Bucket::storage(bucket.address)}},
    });
    scratch.run(&pipeline).succeeds();
    let local = std::fs::read(bucket.path("out.csv")).unwrap();
    std::fs::remove_file(bucket.path("out.csv")).unwrap();
    let mut said = finish(&mut cluster.command(&scratch)).succeeds().said;
    assert!(std::fs::read(bucket.path("out.csv")).unwrap() == local);

    let mut with_query = pipeline.clone();
    with_query["steps"] = json!([{"sql": "SELECT hash(id, ${key}) AS id FROM input GROUP BY 1 ORDER BY 1"}]);
    with_query["sink"] = json!({"file": {"path": "hashes.csv"}});
    scratch.run(&with_query).succeeds();
    let hashes = scratch.read("hashes.csv");
    said += &finish(&mut cluster.command(&scratch)).succeeds().said;
    assert!(scratch.read("hashes.csv") == hashes);

    let mut to_folder = pipeline.clone();
    to_folder["sink"] = json!({"file": {"path": "s3://lake/out/", "format": "csv", "storage": storage}});
    save(&scratch, &to_folder);
    said += &finish(&mut cluster.command(&scratch)).succeeds().said;
    let keys = bucket.keys();
    assert!(keys.iter().filter(|key| key.starts_with("out/part-")).count() > 2, "{keys:?}");
    assert!(keys.iter().all(|key| !key.contains("staging")), "{keys:?}");
    scratch.run(&copying(bucket.path("out").to_str().unwrap(), "seen.csv")).succeeds();
    assert!(scratch.read("seen.csv").as_bytes() == local);
    save(&scratch, &pipeline);

    said +=
        &finish(cluster.command(&scratch).env("HASH_KEY", "salt-instead")).fails(2, "HASH_KEY has another value").said;
    said += &finish(cluster.command(&scratch).args(["--var", &format!("key={KEY}")])).fails(2, REFUSAL).said;
    pipeline["steps"][0]["hash"]["key"] = json!("${env.ONLY_HERE}");
    save(&scratch, &pipeline);
    said += &finish(cluster.command(&scratch).env("ONLY_HERE", KEY)).fails(2, "on an executor: job.yaml line").said;
    pipeline["steps"][0]["hash"]["key"] = json!(KEY);
    save(&scratch, &pipeline);
    said += &finish(&mut cluster.command(&scratch)).fails(2, REFUSAL).said;

    let plans = String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    assert!(plans.contains("${env.HASH_KEY}"));
    let all = [plans, said, cluster.scheduler.log(), cluster.executors[0].log()].concat();
    assert!(!all.contains(KEY) && !all.contains(SECRET));
}

/// Writes a certificate for loopback to `folder`, from an authority of its own.
fn write_certificates(scratch: &Scratch, folder: &str) -> String {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, folder);
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let own = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    for (name, text) in [("ca.crt", authority.pem()), ("tls.crt", own.pem()), ("tls.key", key.serialize_pem())] {
        scratch.write(&format!("{folder}/{name}"), text);
    }
    scratch.path(folder).display().to_string()
}

#[test]
fn only_loopback_goes_without_mutual_tls() {
    let (scratch, cluster) = (Scratch::new(), Cluster::empty(&[]));
    scratch.hakobu(&["scheduler", "--listen", "0.0.0.0:0"]).fails(2, "needs mutual TLS");
    scratch.hakobu(&["executor", "--scheduler", &cluster.url, "--listen", "0.0.0.0:0"]).fails(2, "needs mutual TLS");
    scratch
        .hakobu(&["scheduler", "--listen", "127.0.0.1:0", "--tls", "nowhere"])
        .fails(2, "cannot read nowhere/ca.crt");
}

#[test]
fn mutual_tls_lets_in_only_its_own() {
    let scratch = Scratch::new();
    let (ours, theirs) = (write_certificates(&scratch, "ours"), write_certificates(&scratch, "theirs"));
    // The stranger trusts the cluster, so it is the cluster that must refuse.
    scratch.write("theirs/ca.crt", scratch.read("ours/ca.crt"));
    let mut cluster = Cluster::empty(&["--tls", &ours]).with_executor(&["--tls", &ours], &[]);
    scratch.write("in.csv", numbered_csv(900, "text", 0));
    save(&scratch, &copying("in.csv", "out.csv"));
    finish(cluster.command(&scratch).args(["--tls", &theirs])).fails(1, "cannot reach the scheduler");
    scratch.hakobu(&["executor", "--scheduler", &cluster.url, "--tls", &theirs]).fails(1, "cannot reach the scheduler");
    finish(cluster.command(&scratch).args(["--tls", &ours])).succeeds();
    assert_eq!(scratch.read("out.csv"), scratch.read("in.csv"));
    // In a query the executors also fetch from each other.
    cluster = cluster.with_executor(&["--tls", &ours], &[]);
    let mut counting = copying("in.csv", "count.csv");
    counting["steps"] = json!([{"sql": "SELECT count(*) AS n FROM input JOIN input other USING (id)"}]);
    save(&scratch, &counting);
    finish(cluster.command(&scratch).args(["--tls", &ours])).succeeds();
    assert_eq!(scratch.read("count.csv"), "n\n900\n");
    finish(&mut cluster.command(&scratch)).fails(2, "needs mutual TLS");
    cluster.url = cluster.url.replace("https", "http");
    finish(&mut cluster.command(&scratch)).fails(1, "cannot reach the scheduler");
}
