//! What hakobu keeps between runs. Each record carries the version of its format.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::Path;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// One line of JSON.
pub fn encode(content: &impl Serialize) -> Result<String> {
    serde_json::to_string(&Versioned { version: FORMAT_VERSION, content }).doing(|| "cannot write state")
}

/// `name` tells where the record is, for messages.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    decode_with_remedy(bytes, name, "remove it to start afresh")
}

/// Like [`decode`]. `remedy` tells what to do about a corrupt record that has no backup.
pub fn decode_with_remedy<T: DeserializeOwned>(bytes: &[u8], name: &str, remedy: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let damaged = || format!("{name} is damaged; restore it from a backup, or {remedy}");
    check_version(serde_json::from_slice::<Head>(bytes).doing(damaged)?.version.into(), name)?;
    serde_json::from_slice(bytes).doing(damaged)
}

pub fn check_version(version: i64, name: &str) -> Result<()> {
    if version > FORMAT_VERSION.into() {
        return Err(Error::failed(format!("{name} has format version {version}, from a newer hakobu. Upgrade hakobu")));
    }
    Ok(())
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).doing(|| format!("cannot read {}", path.display())),
    }
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read_if_present(path)?.map(|bytes| decode(&bytes, &path.display().to_string())).transpose()
}

/// Replaces the file in one step that survives a power cut.
pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    use crate::file::storage::{LocalOutput, Output};
    let mut output = Box::new(LocalOutput::create(path, None)?);
    writeln!(output, "{}", encode(content)?)?;
    output.finish()?.publish()
}

/// A short name that is safe in a path and tells nothing of what it stands for.
pub fn fingerprint(parts: &[&str]) -> String {
    short_hex(&parts.iter().fold(Sha256::new(), |digest, part| digest.chain_update(part).chain_update([0])).finalize())
}

pub fn short_hex(digest: &[u8]) -> String {
    digest.iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

/// Takes a lock that dies with the process. False means that another process holds it.
pub fn try_lock(file: &File) -> std::io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn busy(target: impl std::fmt::Display) -> Error {
    Error::failed(format!("another run is writing to {target}. Wait for it to end, then run again"))
}
