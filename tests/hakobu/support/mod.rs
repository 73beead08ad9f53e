//! A scratch folder to run the binary in, and servers on loopback.

pub mod bucket;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod database;
pub mod kintone;
pub mod proxy;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Scratch {
    folder: tempfile::TempDir,
    pub env: Vec<(String, String)>,
}

pub struct Outcome {
    /// A signal's number is negative.
    pub status: i32,
    pub stdout: String,
    /// Standard output, then standard error.
    pub said: String,
}

impl Outcome {
    pub fn of(output: std::process::Output) -> Self {
        let status = output
            .status
            .code()
            .unwrap_or_else(|| -std::os::unix::process::ExitStatusExt::signal(&output.status).unwrap());
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        Self { status, said: format!("{stdout}{}", String::from_utf8_lossy(&output.stderr)), stdout }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.said);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Self {
        assert!(self.status == status && self.said.contains(saying), "status {}: {}", self.status, self.said);
        self
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The machine's zone is never the pipeline's, so it is set to one that would show.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let binaries = Path::new(env!("CARGO_BIN_EXE_hakobu")).parent().unwrap().display();
        command
            .current_dir(self.folder.path())
            .env("TZ", "America/Denver")
            .env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
        command.envs(self.env.clone()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_hakobu"));
        // As in a bare container, which trusts no authority.
        command.args(arguments).env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR");
        command
    }

    pub fn hakobu(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(arguments).output().unwrap())
    }

    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(self.program("bash").args(["-ec", script]).output().unwrap())
    }

    /// Saves `pipeline` as `job.yaml` and runs it.
    pub fn run(&self, pipeline: &Value) -> Outcome {
        self.write("job.yaml", format!("{pipeline:#}"));
        self.hakobu(&["run", "job.yaml", "--report", "report.json"])
    }

    /// The counts of the last run's first transfer.
    pub fn report(&self) -> Value {
        serde_json::from_str::<Value>(&self.read("report.json")).unwrap()["transfers"][0].take()
    }

    /// Every file below a folder, hidden ones too, by its path from there.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_below(&self.path(folder))
    }
}

pub fn files_below(folder: &Path) -> Vec<String> {
    let paths = glob::glob(&format!("{}/**/*", folder.display())).unwrap().flatten().filter(|path| path.is_file());
    paths.map(|path| path.strip_prefix(folder).unwrap().display().to_string()).collect()
}

/// Asked when the test runs, since clones that share a build cache share its test programs too.
pub fn repository() -> PathBuf {
    std::env::current_dir().unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Seeded numbers, for tests that drive processes and so cannot shrink.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }
}

/// A CSV file whose rows tell which `version` of it they are from.
pub fn numbered_csv(rows: usize, version: &str, padding: usize) -> String {
    let row = |id: usize| format!("{id},{},{version}{}\n", id % 3, "x".repeat(padding));
    std::iter::once("id,part,text\n".to_owned()).chain((0..rows).map(row)).collect()
}

/// Says that a test cannot run here. In CI that is a failure.
pub fn skip(why: &str) {
    assert!(std::env::var_os("HAKOBU_TEST_EVERYTHING").is_none(), "{why}");
    tell_skipped(why);
}

pub fn tell_skipped(why: &str) {
    // Not eprintln!, which a passing test would hide.
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {why}\n").as_bytes()).unwrap();
}
