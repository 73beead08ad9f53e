//! What S3 and Google Cloud Storage inputs and outputs have in common.

use hakobu_engine::connectors::file::Encoding;
use serde_json::{Value, json};

use super::{Endpoint, Job};
use crate::import::attributes::Attribute;
use crate::import::{Misread, unless_empty};
use crate::yaml::verbatim;

impl Job<'_> {
    /// Returns the bucket's URL, with its last slash.
    pub(super) fn read_bucket_url(&self, endpoint: &Endpoint) -> Result<String, Misread> {
        let scheme = if endpoint.connector == "s3" { "s3" } else { "gs" };
        Ok(format!("{scheme}://{}/", self.variables.require_template(&endpoint.options.get("bucket"))?))
    }

    /// Returns the `storage` option. A cloud's first connection uses its standard environment variables, and each
    /// further one gets its own.
    pub(super) fn build_storage_options(&mut self, endpoint: &Endpoint) -> Value {
        let mut storage = json!({});
        let mut credentials = [("service_account", "GOOGLE_SERVICE_ACCOUNT")].as_slice();
        if endpoint.connector == "s3" {
            let region = self.variables.read_template(&endpoint.options.get("region"));
            storage["region"] = json!(region.as_deref().unwrap_or("ap-northeast-1"));
            credentials = &[("access_key_id", "AWS_ACCESS_KEY_ID"), ("secret_access_key", "AWS_SECRET_ACCESS_KEY")];
        }

        let connection = endpoint.describe_connection();
        for &(option, standard_name) in credentials {
            let name = self.shared.connections.assign_name(standard_name, &connection);
            if name != standard_name {
                self.diagnostics.comment(format!("Set {name} for {connection}."));
                storage[option] = json!(format!("${{env.{name}}}"));
            }
        }
        json!(unless_empty(storage))
    }
}

/// Reads a character set's name. Returns `None` for UTF-8, which is hakobu's default.
pub fn read_encoding(attribute: &Attribute) -> Option<String> {
    let encoding = attribute.read_with(|name| Encoding::try_from(name.to_owned()).ok())?;
    (!encoding.is_utf8()).then(|| encoding.0.name().to_lowercase())
}

/// Reads a delimiter, a quote or the like, which hakobu takes only as one ASCII symbol or as empty text.
pub fn read_symbol(attribute: &Attribute) -> Option<String> {
    attribute.read_with(|text| match text.as_bytes() {
        b"\\t" => Some("\t".to_owned()),
        [byte] if byte.is_ascii_alphanumeric() => None,
        [] | [_] => Some(text.to_owned()),
        _ => None,
    })
}

/// Reads `null_string`, which applies only with `null_string_enabled`.
pub fn read_null_string(options: &Attribute) -> Option<String> {
    let is_enabled = options.get("null_string_enabled").read_bool().unwrap_or(false);
    options.get("null_string").read_text().filter(|_| is_enabled).map(|text| verbatim(&text))
}
