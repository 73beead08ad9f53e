//! The command line.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use hakobu_engine::Settings;
use hakobu_engine::cluster::{Cluster, ExecutorSettings, SchedulerSettings};
use hakobu_engine::sql::time::{Instant, Zone, read_spelled};

/// Moves tables between files, object storage, databases and kintone, and cleans them on the way.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done; 1 the run failed; 2 the command or pipeline is wrong, and nothing was written."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

// Only the options of the command that is run are built. A doc comment on a struct of them would replace the command's own.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a pipeline
    #[command(
        after_help = "Examples:\n  hakobu run nightly.yaml\n  hakobu run nightly.yaml --dry-run\n  hakobu run nightly.yaml --var day=20260309 --report report.json"
    )]
    Run {
        file: PathBuf,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Read all of an input, guess its options and types, and print a pipeline for it
    #[command(
        after_help = "Examples:\n  hakobu init orders.csv -o orders.yaml\n  hakobu init 's3://lake/in/*.csv.gz'\n  hakobu init postgres://me@db/shop --table orders\n  KINTONE_TOKEN=… hakobu init https://example.cybozu.com/k/12/\n  hakobu init orders.yaml --refresh"
    )]
    Init(InitOptions),
    /// Guess and run in one line, with no pipeline file
    #[command(
        after_help = "Examples:\n  hakobu copy orders.csv orders.parquet\n  hakobu copy orders.xlsx - --select id,total --where 'total > 1000'\n  hakobu copy orders.csv sqlite:shop.db --into orders --key id"
    )]
    Copy(Box<CopyOptions>),
    /// Show the first rows of the output, or of any step, and write nothing
    #[command(after_help = "Examples:\n  hakobu preview nightly.yaml\n  hakobu preview nightly.yaml --step 2 --rows 5")]
    Preview {
        file: PathBuf,
        #[command(flatten)]
        options: PreviewOptions,
    },
    /// Check the file, the connections, and every column against source and sink
    #[command(after_help = "Example:\n  hakobu check nightly.yaml")]
    Check {
        file: PathBuf,
        #[command(flatten)]
        options: PipelineOptions,
    },
    /// Print the pipeline for a TROCCO job definition or a LabKey ETL file
    #[command(after_help = "Examples:\n  hakobu import job.tf -o job.yaml\n  hakobu import etl.xml")]
    Import {
        /// Terraform, the JSON of TROCCO's API, or LabKey's XML
        file: PathBuf,
        #[command(flatten)]
        save: SaveOptions,
    },
    /// List a pipeline's past runs
    #[command(after_help = "Example:\n  hakobu runs nightly.yaml --last 5")]
    Runs {
        file: PathBuf,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        last: usize,
        #[command(flatten)]
        options: PipelineOptions,
    },
    /// Show, set, rebind or reset where an incremental transfer has got to
    #[command(
        after_help = "Examples:\n  hakobu state nightly.yaml\n  hakobu state nightly.yaml --set 2026-03-01T00:00:00+09:00\n  hakobu state nightly.yaml --reset"
    )]
    State {
        file: PathBuf,
        #[command(flatten)]
        options: StateOptions,
    },
    /// Hand out the work of runs with --cluster to executors
    #[command(
        after_help = "Examples:\n  hakobu scheduler\n  hakobu scheduler --listen 10.0.0.5:50050 --tls /etc/hakobu/tls"
    )]
    Scheduler(SchedulerOptions),
    /// Read and transform the splits that a scheduler hands out
    #[command(
        after_help = "Examples:\n  hakobu executor --scheduler http://127.0.0.1:50050\n  hakobu executor --scheduler https://10.0.0.5:50050 --listen 10.0.0.6:0 --tls /etc/hakobu/tls"
    )]
    Executor(ExecutorOptions),
    /// Print the JSON Schema of the pipeline file, for editors
    #[command(after_help = "Example:\n  hakobu schema > hakobu.schema.json")]
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  hakobu completions bash >> ~/.bashrc")]
    Completions { shell: clap_complete::Shell },
}

// An input that is named on the command line.
#[derive(Args, Clone)]
pub struct InputOptions {
    /// A file, glob, folder or URL, `-`, a database's URL, or a kintone app's address
    pub input: String,
    /// The table of a database, or the table of a kintone app to flatten
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// csv, tsv, jsonl, json, parquet, xlsx or arrow [default: from the extension]
    #[arg(long)]
    pub format: Option<String>,
    /// Such as shift_jis [default: guessed]
    #[arg(long)]
    pub encoding: Option<String>,
    /// [default: found from the header]
    #[arg(long, value_name = "CHARACTER")]
    pub delimiter: Option<String>,
    /// Lines above the header [default: guessed]
    #[arg(long, value_name = "N")]
    pub skip_rows: Option<usize>,
    /// The Excel sheet [default: the first]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The path to the array of rows in a JSON file
    #[arg(long, value_name = "JSONPATH")]
    pub root: Option<String>,
    /// The first line is the header, even if it looks like a row
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,
    /// The first line is a row
    #[arg(long)]
    pub no_header: bool,
    /// The zone of times that name none [default: UTC]
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
}

#[derive(Args)]
pub struct SaveOptions {
    /// Save the pipeline here instead of printing it
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long)]
    force: bool,
}

impl SaveOptions {
    pub fn check(&self) -> hakobu_engine::Result<()> {
        match self.output.as_ref().filter(|path| path.metadata().is_ok_and(|about| about.len() > 0) && !self.force) {
            Some(path) => Err(hakobu_engine::Error::invalid(format!(
                "{} exists. Pass --force to overwrite it, or update a pipeline with `hakobu init FILE --refresh`",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn write(&self, text: &str) -> hakobu_engine::Result<()> {
        self.output.as_ref().map_or_else(|| crate::terminal::print(text), |path| crate::run::save(path, text))
    }
}

#[derive(Args)]
pub struct InitOptions {
    #[command(flatten)]
    pub input: InputOptions,
    #[command(flatten)]
    pub save: SaveOptions,
    /// INPUT is a pipeline: add its source's new columns and take out those that are gone, keeping all else
    #[arg(long)]
    pub refresh: bool,
    #[command(flatten)]
    pub pipeline: PipelineOptions,
}

#[derive(Args)]
pub struct CopyOptions {
    #[command(flatten)]
    pub input: InputOptions,
    /// A file, a folder ending in `/`, `-`, a database's URL, or a kintone app's address
    pub output: String,
    /// Keep only the rows that this SQL is true for
    #[arg(long, value_name = "SQL")]
    pub r#where: Option<String>,
    /// Keep only these columns, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub select: Vec<String>,
    /// The output's format [default: from the extension]
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<String>,
    /// The table to write [default: that of --table]
    #[arg(long, value_name = "TABLE")]
    pub into: Option<String>,
    /// The sink's mode [default: add rows, or with --key, update those that match]
    #[arg(long)]
    pub mode: Option<String>,
    /// The columns that rows are matched on
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub key: Vec<String>,
    #[command(flatten)]
    pub run: RunOptions,
}

#[derive(Args)]
pub struct PreviewOptions {
    /// How many rows to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub rows: usize,
    /// Show the rows after this step; 0 is the source
    #[arg(long, value_name = "N")]
    pub step: Option<usize>,
    /// Which transfer [default: the first]
    #[arg(long, value_name = "NAME")]
    pub transfer: Option<String>,
    #[command(flatten)]
    pub pipeline: PipelineOptions,
}

#[derive(Args)]
pub struct StateOptions {
    /// Read the rows with this value or more next
    #[arg(long, value_name = "VALUE", group = "change", allow_hyphen_values = true)]
    pub set: Option<String>,
    /// Forget the position, and any run to kintone that stopped part of the way
    #[arg(long, group = "change")]
    pub reset: bool,
    /// Keep the position, for the source that the pipeline has now
    #[arg(long, group = "change")]
    pub rebind: bool,
    /// Say what became of the kintone records that a run is in doubt about
    #[arg(long, group = "change")]
    pub settle: Option<Settle>,
    /// Which transfer [default: all]
    #[arg(long, value_name = "NAME")]
    pub transfer: Option<String>,
    #[command(flatten)]
    pub pipeline: PipelineOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Settle {
    Stored,
    Unsent,
}

// What any command that reads a pipeline takes.
#[derive(Args)]
pub struct PipelineOptions {
    /// Set a variable (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    vars: Vec<(String, String)>,
    /// The run's start time, for backfills and tests
    #[arg(long, value_name = "RFC3339", value_parser = instant)]
    now: Option<Instant>,
    /// The user for audit columns [default: the system user]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Threads that compute [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// Memory that sorting and grouping may use before they spill to disk
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    memory: usize,
    /// Where positions, journals and past runs are kept [default: .hakobu/ beside the pipeline]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Bytes of text to decode at a time
    #[arg(long, value_name = "BYTES", hide = true)]
    chunk_bytes: Option<usize>,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub pipeline: PipelineOptions,
    /// Write the counts as JSON, on failure too
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Print only errors, and a warning if bad rows were set aside
    #[arg(long, short)]
    pub quiet: bool,
    /// Take all input through every step and check it against the target, but write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Let a pipeline that masks or hashes values add columns to a directory
    #[arg(long)]
    pub accept_schema_change: bool,
    /// Read and transform the input on the executors of this scheduler
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// For mutual TLS with the cluster: a folder with ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR", requires = "cluster")]
    tls: Option<PathBuf>,
}

impl RunOptions {
    pub fn cluster(&self) -> Option<Cluster> {
        self.cluster.clone().map(|url| Cluster { url, tls: self.tls.clone() })
    }
}

#[derive(Args)]
pub struct SchedulerOptions {
    /// Any address but loopback needs --tls. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    listen: String,
    /// For mutual TLS: a folder with ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// How long an executor may be silent before its work goes to others. A busy one reports every 5 seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(7..=3600))]
    executor_timeout: u64,
}

impl SchedulerOptions {
    pub fn settings(self) -> SchedulerSettings {
        SchedulerSettings { listen: self.listen, tls: self.tls, executor_timeout_seconds: self.executor_timeout }
    }
}

#[derive(Args)]
pub struct ExecutorOptions {
    /// The scheduler's address
    #[arg(long, value_name = "URL")]
    scheduler: String,
    /// Where runs fetch its results. Any address but loopback needs --tls. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    listen: String,
    /// The name that runs reach it by, which its certificate must hold [default: the host of --listen]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// For mutual TLS: a folder with ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// Splits to work on at a time [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// Let pipelines start programs on this machine, by `exec` steps with `per_split`
    #[arg(long)]
    allow_exec: bool,
}

impl ExecutorOptions {
    pub fn settings(self) -> ExecutorSettings {
        ExecutorSettings {
            cluster: Cluster { url: self.scheduler, tls: self.tls },
            listen: self.listen,
            advertise: self.advertise,
            allow_exec: self.allow_exec,
            threads: self.threads.map_or_else(|| Settings::default().threads, |threads| threads.get().into()),
        }
    }
}

impl PipelineOptions {
    pub fn settings(&self) -> Settings {
        let usual = Settings::default();
        Settings {
            vars: self.vars.clone(),
            now: self.now.unwrap_or(usual.now),
            user: self.user.clone().unwrap_or(usual.user),
            threads: self.threads.map_or(usual.threads, |threads| threads.get().into()),
            memory: self.memory,
            chunk_bytes: self.chunk_bytes.unwrap_or(usual.chunk_bytes),
            state_dir: self.state_dir.clone(),
            ..usual
        }
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn instant(text: &str) -> Result<Instant, &'static str> {
    let reading = read_spelled(text, &Zone::utc()).ok().flatten().filter(|reading| reading.offset.is_some());
    reading
        .and_then(|reading| reading.instant(&Zone::utc()).in_range().ok())
        .ok_or("write a time with its offset, such as 2026-03-09T02:00:00+09:00")
}

fn size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit.to_lowercase().as_str() {
        "" | "b" => Some(1u64),
        "kb" => Some(1000),
        "mb" => Some(1000 * 1000),
        "gb" => Some(1000 * 1000 * 1000),
        other => ["k", "m", "g", "t"]
            .iter()
            .position(|letter| other.trim_end_matches("ib") == *letter)
            .map(|power| 1024 << (10 * power)),
    };
    let bytes = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, number)| (unit as f64 * number) as usize);
    bytes.filter(|bytes| *bytes >= 1 << 20).ok_or("write a size of at least 1MiB, such as 512MiB or 2GiB")
}
