//! The past runs of a pipeline file: one line when each begins and one when it ends.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use hakobu_connectors::stored;
use hakobu_sql::Result;
use hakobu_sql::error::Doing;
use hakobu_sql::time::Zone;
use serde::{Deserialize, Serialize};

use crate::pipeline::{check_state_directory, get_state_directory};
use crate::{Document, Pipeline, Report, Settings};

/// The last lines hold the highest number given out, since each line repeats it.
const TAIL_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PastRun {
    pub id: u64,
    pub started: String,
    /// `ok`, `failed`, or `unfinished` for a run that is going on or was killed.
    pub status: String,
    pub seconds: Option<f64>,
    pub read: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub written: u64,
    highest_id: u64,
}

pub struct History {
    path: PathBuf,
}

impl History {
    pub fn of(document: &Document, settings: &Settings) -> Self {
        Self::for_path(&document.path, settings)
    }

    pub(crate) fn for_path(pipeline_path: &Path, settings: &Settings) -> Self {
        let name = pipeline_path.file_name().unwrap_or_default().to_string_lossy();
        Self { path: get_state_directory(pipeline_path, settings).join("runs").join(format!("{name}.log")) }
    }

    /// Opens the history of a pipeline file, which must exist but need not be valid.
    pub fn open(pipeline_path: &Path, settings: &Settings) -> Result<Self> {
        check_state_directory(settings)?;
        if !pipeline_path.is_file() {
            Document::load(pipeline_path)?;
        }
        Ok(Self::for_path(pipeline_path, settings))
    }

    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<PastRun>> {
        let bytes = stored::read_if_present(&self.path)?.unwrap_or_default();
        let mut runs = BTreeMap::new();
        // A line that a power cut left unfinished is passed over.
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"{") && line.ends_with(b"}")) {
            let run: PastRun = stored::decode(line, &self.path.display().to_string())?;
            runs.insert(run.id, run);
        }
        Ok(runs.into_values().collect())
    }

    pub fn next_id(&self) -> u64 {
        File::open(&self.path).map_or(0, |mut file| highest_id(&mut file)) + 1
    }

    /// Gives the run its number. A state folder that cannot be written stops only a pipeline that uses the number.
    pub(crate) fn begin(&self, pipeline: &Pipeline) -> Result<Option<PastRun>> {
        let run = PastRun {
            started: pipeline.settings.now.to_text(&Zone::utc()),
            status: "unfinished".to_owned(),
            ..PastRun::default()
        };
        match self.append(run) {
            Err(error) if !pipeline.variables.contains_key("run.id") => {
                pipeline.settings.monitor.note(&error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Records a run that failed before [`History::begin`], and gives `report` its number.
    pub(crate) fn add_early_failure(&self, report: &mut Report, settings: &Settings) {
        if settings.keeps_history && !settings.dry_run && check_state_directory(settings).is_ok() {
            let run = PastRun { started: report.started.to_text(&Zone::utc()), ..PastRun::default() };
            report.run_id = self.end(run, report, settings).unwrap_or_default();
        }
    }

    /// Records the result of `run`, and returns its number if that succeeded.
    pub(crate) fn end(&self, mut run: PastRun, report: &Report, settings: &Settings) -> Option<u64> {
        run.status = if report.error.is_none() { "ok" } else { "failed" }.to_owned();
        run.seconds = Some((report.seconds * 1000.0).round() / 1000.0);
        for transfer in &report.transfers {
            run.read += transfer.read;
            run.filtered += transfer.filtered;
            run.rejected += transfer.rejected;
            run.written += transfer.written;
        }
        self.append(run).inspect_err(|error| settings.monitor.note(&error.to_string())).ok().map(|run| run.id)
    }

    fn append(&self, mut run: PastRun) -> Result<PastRun> {
        let mut append = || -> Result<()> {
            self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut file = OpenOptions::new().read(true).append(true).create(true).open(&self.path)?;
            // Without locks, as on some network mounts, two runs at once could share a number.
            let _ = file.lock();
            run.highest_id = highest_id(&mut file) + u64::from(run.id == 0);
            if run.id == 0 {
                run.id = run.highest_id;
            }
            Ok(file.write_all(format!("\n{}", stored::encode(&run)?).as_bytes())?)
        };
        append().doing(|| {
            format!("cannot record the run in {} (set --state-dir to another folder)", self.path.display())
        })?;
        Ok(run)
    }
}

fn highest_id(file: &mut File) -> u64 {
    let mut tail = Vec::new();
    let start = file.metadata().map_or(0, |about| about.len().saturating_sub(TAIL_BYTES));
    let _ = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut tail));
    let last = tail.rsplit(|byte| *byte == b'\n').find_map(|line| serde_json::from_slice::<PastRun>(line).ok());
    last.map_or(0, |run| run.highest_id)
}
