//! What a `path` option points at.

use std::path::{Component, Path, PathBuf};

use hakobu_sql::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// Standard input or output.
    Standard,
    Local(PathBuf),
    /// `bucket` is like `s3://name`.
    Object {
        bucket: String,
        key: String,
    },
    Web(String),
}

impl Location {
    /// A relative path starts at `folder`.
    pub fn new(path: &str, folder: &Path) -> Result<Self> {
        let Some((scheme, rest)) =
            path.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        else {
            return match (path, path.strip_prefix("~/").zip(std::env::home_dir())) {
                ("", _) => Err(Error::invalid("`path` is empty").about("path")),
                ("-", _) => Ok(Self::Standard),
                _ if is_malformed_url(path) => Err(build_url_error()),
                (_, Some((rest, home))) => Ok(Self::Local(home.join(rest))),
                _ => Ok(Self::Local(folder.join(path))),
            };
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        match scheme.to_lowercase().as_str() {
            "https" | "http" => Ok(Self::Web(path.to_owned())),
            "file" if matches!(name, "" | "localhost") => Ok(Self::Local(Path::new("/").join(key))),
            scheme @ ("s3" | "gs" | "az") if !name.is_empty() => {
                Ok(Self::Object { bucket: format!("{scheme}://{name}"), key: key.to_owned() })
            }
            _ => Err(build_url_error()),
        }
    }

    /// One spelling for each place, so that two can be compared.
    pub fn canonical(&self) -> String {
        match self {
            Self::Standard => "-".to_owned(),
            Self::Local(path) => resolve(path).to_string_lossy().into_owned(),
            Self::Object { bucket, key } => format!("{bucket}/{key}").trim_end_matches('/').to_owned(),
            Self::Web(url) => url.clone(),
        }
    }
}

/// Returns whether `path`, which does not start with a valid `scheme://`, was still meant as a URL.
fn is_malformed_url(path: &str) -> bool {
    const KNOWN_SCHEMES: [&str; 9] = ["s3", "s3a", "gs", "az", "http", "https", "file", "jdbc", "sqlite"];

    let Some((scheme, rest)) = path.split_once(':') else {
        return false;
    };
    let is_known_scheme = KNOWN_SCHEMES.contains(&scheme.trim().to_lowercase().as_str());
    path.contains("://") || is_known_scheme || !scheme.contains('/') && rest.starts_with(['/', '\\'])
}

fn build_url_error() -> Error {
    let message = "a URL in `path` must be s3://BUCKET/…, gs://BUCKET/…, az://CONTAINER/… or https://…. \
                   Start a local name that has a colon with `./`";
    Error::invalid(message).about("path")
}

/// The absolute path with links followed, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}
