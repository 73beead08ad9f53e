//! What a run did.

use hakobu_sql::Error;
use hakobu_sql::time::{Instant, Zone};
use serde_json::{Value, json};

use crate::Settings;

#[derive(Clone, Debug)]
pub struct Report {
    pub run_id: u64,
    pub started: Instant,
    pub seconds: f64,
    pub dry_run: bool,
    /// Those that were begun, in order.
    pub transfers: Vec<TransferReport>,
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Default)]
pub struct TransferReport {
    pub name: String,
    pub succeeded: bool,
    pub read: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub written: u64,
    /// What the sink counts besides, such as `inserted`.
    pub details: Vec<(&'static str, u64)>,
    /// For each `sql` or `exec` step: its number, its rows in and its rows out.
    pub steps: Vec<(usize, u64, u64)>,
    pub seconds: f64,
}

impl TransferReport {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn to_json(&self) -> Value {
        let Self { name, read, filtered, rejected, written, .. } = self;
        let mut json = json!({"name": name, "status": status(self.succeeded), "read": read, "filtered": filtered, "rejected": rejected, "written": written});
        self.details.iter().for_each(|(name, count)| json[*name] = json!(count));
        if !self.steps.is_empty() {
            json["steps"] = self
                .steps
                .iter()
                .map(|(step, rows_in, rows_out)| json!({"step": step, "in": rows_in, "out": rows_out}))
                .collect();
        }
        json["seconds"] = rounded(self.seconds);
        json
    }
}

impl Report {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            run_id: 0,
            started: settings.now,
            seconds: 0.0,
            dry_run: settings.dry_run,
            transfers: Vec::new(),
            error: None,
        }
    }

    /// Of a run that failed before it began.
    pub fn of_failure(error: Error, settings: &Settings) -> Self {
        Self { error: Some(error), ..Self::new(settings) }
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!({
            "status": status(self.error.is_none()),
            "run_id": self.run_id,
            "started": self.started.to_text(&Zone::utc()),
            "seconds": rounded(self.seconds),
            "dry_run": self.dry_run,
            "transfers": self.transfers.iter().map(TransferReport::to_json).collect::<Value>(),
        });
        if let Some(error) = &self.error {
            json["error"] = json!(error.to_string());
        }
        json
    }
}

fn status(succeeded: bool) -> &'static str {
    if succeeded { "ok" } else { "failed" }
}

fn rounded(seconds: f64) -> Value {
    json!((seconds * 1000.0).round() / 1000.0)
}
