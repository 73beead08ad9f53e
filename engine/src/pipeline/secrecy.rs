//! What must stay out of messages: secrets always, and cell values when the pipeline masks anything.

use std::sync::Arc;

use hakobu_connectors::Monitor;
use hakobu_connectors::context::Unit;
use hakobu_connectors::options::{FilledVariable, Scalar};
use hakobu_connectors::redaction::{REDACTED, Redactor};
use hakobu_sql::Error;

use super::Transfer;
use super::secret_options::{list_sink_secrets, list_source_secrets, list_step_secrets};
use crate::SourceOptions;
use crate::expression::summarize_sql;
use crate::steps::Step;

#[derive(Clone, Default)]
pub struct Secrecy {
    pub(super) redactor: Arc<Redactor>,
    /// Whether any step of any transfer masks or hashes.
    pub hides_values: bool,
}

impl Secrecy {
    pub(super) fn from_transfers(transfers: &[Arc<Transfer>]) -> Self {
        let mut redactor = Redactor::default();
        let mut hides_values = false;
        for transfer in transfers {
            let mut secrets = [list_source_secrets(&transfer.source), list_sink_secrets(&transfer.sink)].concat();
            secrets.extend(transfer.steps.iter().flat_map(list_step_secrets));
            for secret in secrets {
                redactor.add_secret(secret);
            }

            for source in transfer.list_sources() {
                let SourceOptions::Database(options) = source else { continue };
                for sql in options.query.iter().chain(&options.r#where) {
                    add_secret_variables(&mut redactor, sql, &summarize_sql(sql).secret_variables);
                }
            }

            hides_values |= transfer.steps.iter().any(Step::masks_columns);
            for sql in transfer.steps.iter().flat_map(Step::list_sql) {
                let summary = summarize_sql(sql);
                hides_values |= summary.masks_values;
                add_secret_variables(&mut redactor, sql, &summary.secret_variables);
                for key in &summary.literal_keys {
                    redactor.add_sql_secret(key, REDACTED);
                }
            }
        }
        Self { redactor: Arc::new(redactor), hides_values }
    }

    /// Treats all `values` as secrets. It is for the errors of a file whose options cannot be read.
    pub(super) fn from_values<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let mut redactor = Redactor::default();
        for value in values {
            redactor.add_secret(value);
        }
        Self { redactor: Arc::new(redactor), hides_values: false }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.redactor.redact_text(text)
    }

    pub fn fit_to_show(&self, error: Error) -> Error {
        let error = if self.hides_values { error.without_data() } else { error };
        Error::new(error.kind(), self.scrub(&error.to_string()))
    }

    /// `monitor`, with its notes scrubbed.
    pub fn guard(&self, monitor: &Arc<dyn Monitor>) -> Arc<dyn Monitor> {
        Arc::new(Guarded { secrecy: self.clone(), inner: monitor.clone() })
    }
}

fn add_secret_variables(redactor: &mut Redactor, sql: &Scalar, variables: &[&FilledVariable]) {
    for FilledVariable { name, range, .. } in variables {
        let label = format!("${{{name}}}");
        redactor.add_sql_secret(&sql.text[range.clone()], &label);

        // A short secret is matched as a whole word, which in `'salt${env.KEY}'` starts before the variable.
        let start = sql.text[..range.start].trim_end_matches(char::is_alphanumeric).len();
        let end = sql.text.len() - sql.text[range.end..].trim_start_matches(char::is_alphanumeric).len();
        if !range.is_empty() && (start..end) != *range {
            redactor.add_sql_secret(&sql.text[start..end], &label);
        }
    }
}

struct Guarded {
    secrecy: Secrecy,
    inner: Arc<dyn Monitor>,
}

impl Monitor for Guarded {
    fn note(&self, text: &str) {
        self.inner.note(&self.secrecy.scrub(text));
    }

    fn warn(&self, text: &str) {
        self.inner.warn(&self.secrecy.scrub(text));
    }

    fn stage(&self, name: &str, total: Option<u64>, unit: Unit) {
        self.inner.stage(name, total, unit);
    }

    fn advance(&self, amount: u64) {
        self.inner.advance(amount);
    }

    fn done(&self) {
        self.inner.done();
    }

    fn is_cancelled(&self) -> bool {
        self.inner.is_cancelled()
    }
}
