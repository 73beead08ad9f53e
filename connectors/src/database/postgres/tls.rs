//! TLS settings from the URL and, as in libpq, from the `PGSSL*` environment variables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::Context;
use crate::database::connection::{Tls, take_parameter};

pub struct TlsSettings {
    mode: Option<String>,
    /// Whether a root certificate makes TLS required when there is no `mode`.
    root_requires_tls: bool,
    has_system_root: bool,
    root_path: Option<PathBuf>,
    certificate_path: Option<PathBuf>,
    key_path: Option<PathBuf>,
    crl_path: Option<PathBuf>,
    min_protocol_version: Option<String>,
    channel_binding: Option<String>,
}

fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl TlsSettings {
    /// Removes the TLS parameters from `url`. Each one that is absent comes from its environment variable.
    pub fn take_from(url: &mut Url, context: &Context) -> Self {
        let mut take_path = |parameter, variable| match take_parameter(url, &[parameter]) {
            Some(path) => Some(context.folder.join(path)),
            None => read_variable(variable).map(PathBuf::from),
        };
        let certificate_path = take_path("sslcert", "PGSSLCERT");
        let key_path = take_path("sslkey", "PGSSLKEY");
        let crl_path = take_path("sslcrl", "PGSSLCRL");

        let url_root = take_parameter(url, &["sslrootcert"]);
        let root = url_root.clone().or_else(|| read_variable("PGSSLROOTCERT"));
        let has_system_root = root.as_deref() == Some("system");
        let base_directory = if url_root.is_some() { &context.folder } else { Path::new("") };

        let legacy_mode =
            read_variable("PGREQUIRESSL").filter(|value| value.starts_with('1')).map(|_| "require".to_owned());
        Self {
            mode: take_parameter(url, &["sslmode", "ssl"]).or_else(|| read_variable("PGSSLMODE")).or(legacy_mode),
            root_requires_tls: has_system_root || url_root.is_some(),
            has_system_root,
            root_path: root.filter(|_| !has_system_root).map(|root| base_directory.join(root)),
            certificate_path,
            key_path,
            crl_path,
            min_protocol_version: take_parameter(url, &["sslminprotocolversion"])
                .or_else(|| read_variable("PGSSLMINPROTOCOLVERSION")),
            channel_binding: take_parameter(url, &["channelbinding"]).or_else(|| read_variable("PGCHANNELBINDING")),
        }
    }

    /// Sets the TLS mode in `config` for `host`, and returns the connector to use with it.
    pub fn apply(&self, config: &mut Config, host: &str) -> Result<MakeRustlsConnect> {
        let mut tls = Tls::new(self.mode.as_deref(), host, self.root_requires_tls)?;
        if self.has_system_root && tls != Tls::Required {
            let message =
                "sslrootcert=system requires TLS, so `sslmode` in `url` or PGSSLMODE must be verify-full or unset";
            return Err(Error::invalid(message).about("url"));
        }
        if read_variable("PGGSSENCMODE").as_deref() == Some("require") {
            let message =
                "PGGSSENCMODE is require, but GSSAPI encryption is not supported. Unset it, and set sslmode=require";
            return Err(Error::invalid(message).about("url"));
        }
        // PostgreSQL has no TLS on a Unix socket, and libpq ignores the mode there.
        if host.starts_with('/') {
            tls = Tls::Off;
        }

        config.ssl_mode(match tls {
            Tls::Off => SslMode::Disable,
            Tls::IfOffered => SslMode::Prefer,
            Tls::Required => SslMode::Require,
        });
        config.channel_binding(match self.channel_binding.as_deref() {
            Some("disable") => ChannelBinding::Disable,
            None | Some("prefer") => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => {
                let message = "`channel_binding` in `url` or PGCHANNELBINDING must be disable, prefer or require";
                return Err(Error::invalid(message).about("url"));
            }
        });
        Ok(MakeRustlsConnect::new(self.build_client_config(tls)?))
    }

    fn build_client_config(&self, tls: Tls) -> Result<rustls::ClientConfig> {
        let requires_tls13 =
            self.min_protocol_version.as_ref().is_some_and(|version| version.eq_ignore_ascii_case("TLSv1.3"));
        let versions = if requires_tls13 { &[&rustls::version::TLS13] } else { rustls::DEFAULT_VERSIONS };
        #[allow(deprecated, reason = "the provider that replaces ring needs cmake to build")]
        let builder = rustls::ClientConfig::builder_with_protocol_versions(versions);

        let mut roots = rustls::RootCertStore::empty();
        if tls == Tls::Off {
            return Ok(builder.with_root_certificates(roots).with_no_client_auth());
        }
        roots.add_parsable_certificates(match &self.root_path {
            Some(path) => read_pem_objects::<CertificateDer>(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });

        let builder = match &self.crl_path {
            None => builder.with_root_certificates(roots),
            Some(path) => {
                let verifier =
                    WebPkiServerVerifier::builder_with_provider(Arc::new(roots), builder.crypto_provider().clone())
                        .with_crls(read_pem_objects::<CertificateRevocationListDer>(path)?)
                        .build()
                        .doing(|| format!("cannot use the revocation list {}", path.display()))?;
                builder.with_webpki_verifier(verifier)
            }
        };

        let Some((certificate_path, key_path)) = self.certificate_path.as_ref().zip(self.key_path.as_ref()) else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key_path).doing(|| format!("cannot read {}", key_path.display()))?;
        builder
            .with_client_auth_cert(read_pem_objects(certificate_path)?, key)
            .doing(|| "cannot use the client certificate")
    }
}

fn read_pem_objects<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    T::pem_file_iter(path).and_then(Iterator::collect).doing(|| format!("cannot read {}", path.display()))
}
