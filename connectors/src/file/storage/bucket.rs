//! S3, Google Cloud Storage and Azure Blob Storage.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hakobu_sql::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{
    ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};

use super::credentials::{has_credentials, list_environment_settings};
use super::idle_timeout::IdleTimeoutConnector;
use crate::file::options::StorageOptions;
use crate::{Context, network};

pub trait Store: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Store for T {}

#[derive(Clone)]
pub struct Bucket {
    pub url: String,
    /// For messages. `None` is the cloud's own.
    pub endpoint: Option<String>,
    pub store: Arc<dyn Store>,
    pub context: Arc<Context>,
}

/// The three builders have the same methods but no common trait.
macro_rules! configured {
    ($builder:ty, $key:ty, $url:expr, $options:expr) => {{
        let retry = RetryConfig { max_retries: 7, retry_timeout: Duration::from_secs(180), ..RetryConfig::default() };
        let mut builder = <$builder>::new();
        if has_credentials::<$key>($options) {
            for (key, value) in list_environment_settings::<$key>() {
                builder = builder.with_config(key, value);
            }
        } else {
            builder = <$builder>::from_env();
        }
        builder = builder.with_url($url).with_retry(retry).with_http_connector(IdleTimeoutConnector);
        for (name, value) in $options {
            let unknown = |_| Error::invalid(format!("unknown storage option `{name}`. Usual ones are `endpoint`, `region`, `access_key_id` and `secret_access_key`")).about(name);
            builder = builder.with_config(name.parse().map_err(unknown)?, &value.0);
        }
        builder
    }};
}

impl Bucket {
    pub fn connect(url: &str, options: &StorageOptions, context: &Context) -> Result<Self> {
        network::choose_ciphers();
        // Someone who writes an http:// endpoint means it.
        let is_plain =
            |endpoint: &Option<String>| endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
        let mut endpoint = None;
        let store: object_store::Result<Arc<dyn Store>> = if url.starts_with("s3") {
            let mut builder = configured!(AmazonS3Builder, AmazonS3ConfigKey, url, options);
            // Or AWS_ENDPOINT_URL_S3 would win over the pipeline's own endpoint.
            if let Some((_, own)) =
                options.iter().find(|(name, _)| matches!(name.parse(), Ok(AmazonS3ConfigKey::Endpoint)))
            {
                builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, &own.0);
            }
            endpoint = checked(
                builder
                    .get_config_value(&AmazonS3ConfigKey::S3Endpoint)
                    .or_else(|| builder.get_config_value(&AmazonS3ConfigKey::Endpoint)),
            )?;
            if is_plain(&endpoint) {
                builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true");
                // With keys it calls nothing else, so it must work on a machine that has no certificates.
                let has_keys = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some();
                builder = builder.with_config(
                    AmazonS3ConfigKey::Client(ClientConfigKey::NoSystemCertificates),
                    has_keys.to_string(),
                );
            }
            builder.build().map(|store| Arc::new(store) as _)
        } else if url.starts_with("az") {
            let mut builder = configured!(MicrosoftAzureBuilder, AzureConfigKey, url, options);
            endpoint = checked(builder.get_config_value(&AzureConfigKey::Endpoint))?;
            if is_plain(&endpoint) {
                builder = builder.with_allow_http(true);
            }
            builder.build().map(|store| Arc::new(store) as _)
        } else {
            configured!(GoogleCloudStorageBuilder, GoogleConfigKey, url, options)
                .build()
                .map(|store| Arc::new(store) as _)
        };
        let unusable = |error| format!("cannot use {url}: {}. Check `storage`", network::explain(&error));
        let store = store.map_err(|error| Error::invalid(unusable(error)).about("path"))?;
        Ok(Self { url: url.to_owned(), endpoint, store, context: Arc::new(context.clone()) })
    }

    /// `Path::from` would escape a Japanese key.
    pub fn path(&self, key: &str) -> Result<Path> {
        Path::parse(key)
            .map_err(|error| Error::invalid(format!("{}/{key} is not a usable key: {error}", self.url)).about("path"))
    }

    pub fn failure(&self, action: &str, key: impl std::fmt::Display, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
        let full = network::explain(error);
        let between = |open: &str, close: &str| Some(full.split_once(open)?.1.split_once(close)?.0.to_owned());
        let cause = match (between("<Code>", "</Code>"), between("<Message>", "</Message>")) {
            (Some(code), Some(message)) => format!("{} ({code})", message.trim_end_matches('.')),
            (Some(code), None) => code,
            _ => {
                let server =
                    self.endpoint.as_deref().map_or_else(|| "the service".to_owned(), network::without_secrets);
                let asked = if full.contains("/latest/api/token") {
                    "no keys were given, and the machine's role gave none".to_owned()
                } else {
                    format!("the request to {server} failed")
                };
                format!("{asked}: {}", network::root_cause(error).trim_end_matches([':', ' ']))
            }
        };
        let remedy = match error {
            Precondition { .. } => "It changed while it was being read; run again",
            PermissionDenied { .. } | Unauthenticated { .. } => "Check the keys and their rights",
            NotFound { .. } => "Check the bucket's name and the path",
            _ => "Check the endpoint, the region and the keys, in `storage` or the environment",
        };
        let key = crate::file::redact_partition_values(&key.to_string(), &self.context).into_owned();
        Error::failed(format!("cannot {action} {}/{key}: {cause}. {remedy}", self.url))
    }

    pub fn wait<T>(
        &self,
        action: &str,
        key: impl std::fmt::Display,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        network::wait(&self.context, request)?.map_err(|error| self.failure(action, key, &error))
    }

    pub fn head(&self, key: &str) -> Result<Option<ObjectMeta>> {
        let path = self.path(key)?;
        self.wait("read", key, async { if_found(self.store.head(&path).await) })
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.get_with_version(key)?.map(|(bytes, _)| bytes))
    }

    fn get_with_version(&self, key: &str) -> Result<Option<(Bytes, UpdateVersion)>> {
        let path = self.path(key)?;
        let get = async {
            let object = self.store.get(&path).await?;
            let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
            Ok((object.bytes().await?, version))
        };
        self.wait("read", key, async { if_found(get.await) })
    }

    /// Puts it only in place of content that `is_expected`, and tells whether it did.
    pub fn replace(
        &self,
        key: &str,
        bytes: Bytes,
        is_expected: impl Fn(Option<&[u8]>) -> Result<bool>,
    ) -> Result<bool> {
        let (before, version) = self.get_with_version(key)?.unzip();
        if !is_expected(before.as_deref())? {
            return Ok(false);
        }
        let (path, mode) = (self.path(key)?, version.map_or(PutMode::Create, PutMode::Update));
        let put = self.store.put_opts(&path, bytes.clone().into(), mode.into());
        let Err(error) = network::wait(&self.context, put)? else { return Ok(true) };
        match self.get(key)? {
            // The reply may have been lost.
            now if now != before => Ok(now == Some(bytes)),
            _ if is_about_conditions(&error) => self.put(key, bytes).map(|()| true),
            _ => Err(self.failure("write", key, &error)),
        }
    }

    pub fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.wait("write", key, self.store.put(&self.path(key)?, bytes.into())).map(drop)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        let path = self.path(key)?;
        self.wait("remove", key, async { if_found(self.store.delete(&path).await) }).map(drop)
    }

    /// Starts to fetch part of an object, of the very version that was listed.
    pub fn fetch(&self, object: &ObjectMeta, range: Range<u64>) -> Result<Fetch> {
        let store = self.store.clone();
        let listed = object.clone();
        let options = GetOptions { range: Some(range.into()), if_match: object.e_tag.clone(), ..GetOptions::default() };
        let task = network::runtime()?.spawn(async move {
            let response = store.get_opts(&listed.location, options).await?;
            if !is_same_version(&listed, &response.meta) {
                let source = "the object was replaced".into();
                return Err(object_store::Error::Precondition { path: listed.location.to_string(), source });
            }
            response.bytes().await
        });
        Ok(Fetch { task, bucket: self.clone(), path: object.location.clone() })
    }
}

/// Compares a listing with a response, because some stores ignore `If-Match` and some list no ETag to send in it.
fn is_same_version(listed: &ObjectMeta, fetched: &ObjectMeta) -> bool {
    if listed.size != fetched.size {
        return false;
    }
    match (&listed.e_tag, &fetched.e_tag) {
        // Azure quotes an ETag in a header, but not in a listing.
        (Some(listed), Some(fetched)) => listed.trim_matches('"') == fetched.trim_matches('"'),
        // The `Last-Modified` header has whole seconds.
        _ => fetched.last_modified.timestamp() <= listed.last_modified.timestamp(),
    }
}

/// The library takes any text for an endpoint, and panics at the first request if it is no URL.
fn checked(endpoint: Option<String>) -> Result<Option<String>> {
    let is_url = |text: &str| {
        (text.starts_with("http://") || text.starts_with("https://"))
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:/@[]%+=".contains(&byte))
            && url::Url::parse(text).is_ok()
    };
    if endpoint.as_deref().is_some_and(|text| !is_url(text)) {
        let message = "the endpoint must be a URL that starts with http:// or https://, such as http://127.0.0.1:9000. Correct it in `storage`, or in the environment (AWS_ENDPOINT or AZURE_ENDPOINT)";
        return Err(Error::invalid(message).about("endpoint"));
    }
    Ok(endpoint)
}

/// Whether a store that refused a condition which holds does not take conditions. After any other failure, a plain put could race.
fn is_about_conditions(error: &object_store::Error) -> bool {
    use object_store::Error::{NotImplemented, NotSupported, Precondition};
    let said = network::explain(error);
    matches!(error, NotImplemented { .. } | NotSupported { .. } | Precondition { .. })
        || ["501 Not Implemented", "<Code>NotImplemented<", "ETag required"].iter().any(|sign| said.contains(sign))
}

pub struct Fetch {
    task: tokio::task::JoinHandle<object_store::Result<Bytes>>,
    bucket: Bucket,
    path: Path,
}

impl Fetch {
    pub fn wait(mut self) -> Result<Bytes> {
        self.bucket.wait("read", &self.path, async { (&mut self.task).await? })
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn if_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
