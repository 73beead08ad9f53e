//! A scheduler and its executors, as processes on loopback.

use std::process::{Child, Command};

use super::{Scratch, wait_until};

/// It is killed when dropped.
pub struct Process {
    pub child: Child,
    /// Its working folder and `TMPDIR`, with its `log`.
    pub home: Scratch,
}

impl Process {
    /// Returns once it has said that it is ready.
    pub fn start(arguments: &[&str], env: &[(&str, &str)]) -> Self {
        let home = Scratch::new();
        let log = std::fs::File::create(home.path("log")).unwrap();
        let mut command = home.command(arguments);
        command.env("TMPDIR", home.path("")).env("RUST_LOG", "trace").envs(env.iter().copied());
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let process = Self { child, home };
        wait_until("it has started", || process.log().ends_with('\n'));
        assert!(!process.log().starts_with("error"), "{}", process.log());
        process
    }

    pub fn log(&self) -> String {
        self.home.read("log")
    }

    /// The jobs that an executor is running, or holds the result of.
    pub fn jobs(&self) -> Vec<std::path::PathBuf> {
        glob::glob(self.home.path("hakobu-executor-*/*").to_str().unwrap()).unwrap().flatten().collect()
    }

    /// Sends SIGTERM, and tells whether it ended well.
    pub fn stop(&mut self) -> bool {
        assert!(Command::new("bash").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap().success());
        self.child.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Cluster {
    pub url: String,
    pub scheduler: Process,
    pub executors: Vec<Process>,
}

impl Cluster {
    /// With two executors of one thread.
    pub fn start() -> Self {
        Self::empty(&[]).with_executor(&[], &[]).with_executor(&[], &[])
    }

    pub fn empty(arguments: &[&str]) -> Self {
        let scheduler = Process::start(&[&["scheduler", "--listen", "127.0.0.1:0"], arguments].concat(), &[]);
        let url = scheduler.log().split_whitespace().last().unwrap().to_owned();
        Self { url, scheduler, executors: Vec::new() }
    }

    pub fn with_executor(mut self, arguments: &[&str], env: &[(&str, &str)]) -> Self {
        let arguments = [&["executor", "--scheduler", &self.url, "--threads", "1"], arguments].concat();
        self.executors.push(Process::start(&arguments, env));
        self
    }

    /// Runs `job.yaml` in small splits.
    pub fn command(&self, scratch: &Scratch) -> Command {
        scratch.command(&[
            "run",
            "job.yaml",
            "--report",
            "report.json",
            "--chunk-bytes",
            "2048",
            "--cluster",
            &self.url,
        ])
    }
}
