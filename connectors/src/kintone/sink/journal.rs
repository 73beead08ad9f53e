//! What a run has sent so far, on disk before each request that could not safely be sent twice.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hakobu_sql::error::Doing;
use hakobu_sql::time::Instant;
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::file::storage::{MadeFolders, sync_folder};
use crate::{Context, stored};

/// The subject of the error by which a sink asks for its transfer to start afresh.
pub const STALE_JOURNAL: &str = "stale journal";

/// What makes a later attempt give the same rows as the first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub started: Instant,
    pub run_id: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Began {
        attempt: Attempt,
        input: u64,
        /// Whether the fingerprints are of dates and times converted to their field's zone. Absent before that was so.
        #[serde(default)]
        converts_offsets: bool,
    },
    /// The fingerprints of records about to be added, and the highest id before them, if the app can be read.
    Sending {
        records: Vec<u64>,
        above: Option<u64>,
    },
    Settled {
        stored: bool,
    },
}

pub fn path(target: &str, context: &Context) -> PathBuf {
    context.state_dir.join("journals").join(stored::fingerprint(&[&context.name, target]))
}

pub struct Unfinished {
    pub path: PathBuf,
    pub attempt: Attempt,
    input: u64,
    converts_offsets: bool,
    /// The fingerprints of the records that were added.
    pub stored: Vec<u64>,
    /// A request whose outcome was never learned, and the highest id before it.
    pub in_doubt: Option<(Vec<u64>, Option<u64>)>,
    /// The highest id before the first record was added.
    pub(super) highest_id: Option<u64>,
}

impl Unfinished {
    pub(super) fn load(path: PathBuf) -> Result<Option<Self>> {
        let bytes = stored::read_if_present(&path)?.unwrap_or_default();
        let mut unfinished: Option<Self> = None;
        // A line that a crash cut short was never synced, so its request was never sent.
        for line in bytes
            .split(|byte| *byte == b'\n')
            .filter(|line| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok())
        {
            match (stored::decode(line, &path.display().to_string())?, &mut unfinished) {
                (Event::Began { attempt, input, converts_offsets }, None) => {
                    unfinished = Some(Self {
                        path: path.clone(),
                        attempt,
                        input,
                        converts_offsets,
                        stored: Vec::new(),
                        in_doubt: None,
                        highest_id: None,
                    });
                }
                (Event::Sending { records, above }, Some(own)) => {
                    (own.in_doubt, own.highest_id) = (Some((records, above)), own.highest_id.or(above))
                }
                (Event::Settled { stored }, Some(own)) => own
                    .stored
                    .extend(own.in_doubt.take().filter(|_| stored).into_iter().flat_map(|(records, _)| records)),
                _ => {
                    return Err(Error::failed(format!(
                        "the journal {} is damaged. Check the app, then remove the file",
                        path.display()
                    )));
                }
            }
        }
        Ok(unfinished)
    }

    /// Returns whether records were added with the date and time of their text as written, whatever its offset.
    /// The rest of that run must read its input the same way, or the fingerprints would differ and double them.
    pub(super) fn needs_unconverted_offsets(&self) -> bool {
        !self.converts_offsets && (!self.stored.is_empty() || self.in_doubt.is_some())
    }

    /// Takes the user's word for whether the records in doubt were stored.
    pub fn settle(&self, stored: bool) -> Result<()> {
        append(&mut open(&self.path)?, &self.path, &Event::Settled { stored })
    }

    pub fn forget(&self) -> Result<()> {
        std::fs::remove_file(&self.path).doing(|| format!("cannot remove {}", self.path.display()))?;
        self.path.parent().map_or(Ok(()), sync_folder)
    }
}

pub struct Journal {
    path: PathBuf,
    file: Option<File>,
    input: u64,
    is_begun: bool,
    context: Context,
}

impl Journal {
    pub fn new(path: PathBuf, context: &Context) -> Self {
        Self { path, file: None, input: 0, is_begun: false, context: context.clone() }
    }

    pub fn is_begun(&self) -> bool {
        self.is_begun
    }

    /// The earlier attempt, if this run may have to go on from it. `input` is the fingerprint of all records.
    pub fn resume(&mut self, input: u64) -> Result<Option<Unfinished>> {
        self.input = input;
        let Some(earlier) = Unfinished::load(self.path.clone())? else { return Ok(None) };
        self.is_begun = true;
        if earlier.input != input && earlier.stored.is_empty() && earlier.in_doubt.is_none() {
            return self.start_afresh().map(|()| None);
        }
        Ok(Some(earlier))
    }

    /// The journal is of other input. A run that took the earlier start time must begin again with its own.
    pub fn start_afresh(&mut self) -> Result<()> {
        self.remove()?;
        if self.context.is_resumed {
            Err(Error::failed("the input is not that of the run that stopped").about(STALE_JOURNAL))
        } else {
            Ok(())
        }
    }

    /// Called before any write.
    pub fn begin(&mut self) -> Result<()> {
        if !self.is_begun {
            self.add(&Event::Began {
                attempt: Attempt { started: self.context.started, run_id: self.context.run_id },
                input: self.input,
                converts_offsets: true,
            })?;
        }
        self.is_begun = true;
        Ok(())
    }

    pub fn sending(&mut self, records: Vec<u64>, above: Option<u64>) -> Result<()> {
        self.add(&Event::Sending { records, above })
    }

    pub fn settled(&mut self, stored: bool) -> Result<()> {
        self.add(&Event::Settled { stored })
    }

    fn add(&mut self, event: &Event) -> Result<()> {
        let file = match &mut self.file {
            _ if self.context.dry_run => return Ok(()),
            Some(file) => file,
            none => none.insert(open(&self.path)?),
        };
        append(file, &self.path, event)
    }

    pub fn remove(&mut self) -> Result<()> {
        self.file = None;
        let was_begun = std::mem::take(&mut self.is_begun) && !self.context.dry_run;
        if was_begun { Unfinished::load(self.path.clone())?.map_or(Ok(()), |own| own.forget()) } else { Ok(()) }
    }
}

fn cannot_write(path: &std::path::Path) -> String {
    format!("cannot write the journal {} (set --state-dir to another folder)", path.display())
}

fn open(path: &std::path::Path) -> Result<File> {
    let folders = MadeFolders::make(&std::path::absolute(path.with_file_name("")).doing(|| cannot_write(path))?)?;
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path).doing(|| cannot_write(path))?;
    folders.keep().map(|()| file)
}

fn append(file: &mut File, path: &std::path::Path, event: &Event) -> Result<()> {
    file.write_all(format!("\n{}", stored::encode(event)?).as_bytes())
        .and_then(|()| file.sync_data())
        .doing(|| cannot_write(path))
}
