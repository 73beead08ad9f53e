//! Validation of options that take only a path on the local file system.

use std::path::Path;

use hakobu_sql::{Error, Result};

/// Fails if `path` is a URL, which the file system would take for a directory named like `s3:`.
///
/// `option` names the flag or key in the message. The rest of the URL is omitted, since it may contain a password.
pub fn require_local_path(path: impl AsRef<Path>, option: &str) -> Result<()> {
    let text = path.as_ref().to_string_lossy();
    let Some((scheme, _)) = text.trim_start().split_once(":/") else { return Ok(()) };

    let is_scheme_character = |character: char| character.is_ascii_alphanumeric() || "+-.:_".contains(character);
    if scheme.starts_with(|first: char| first.is_ascii_alphabetic()) && scheme.chars().all(is_scheme_character) {
        return Err(Error::invalid(format!(
            "{option} must be a local path, but it is a URL ({scheme}://…). Use a path on a local or mounted disk"
        )));
    }
    Ok(())
}
