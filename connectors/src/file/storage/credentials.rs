//! Selects the environment variables that may configure an object store.
//!
//! The `object_store` builders merge all of their settings and then choose among the credentials by a fixed precedence.
//! A token from the environment could therefore be sent with the pipeline's keys, or in their place, to its endpoint.

use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use crate::file::options::StorageOptions;

/// A setting of one cloud's object store.
pub trait ConfigKey: FromStr {
    /// The prefix of the cloud's environment variables.
    const VARIABLE_PREFIX: &str;

    /// Returns true if the setting is a key or a token, or the location of one.
    fn is_credential(&self) -> bool;

    /// Returns true if the setting changes which credential is used.
    fn selects_credential(&self) -> bool;
}

impl ConfigKey for AmazonS3ConfigKey {
    const VARIABLE_PREFIX: &str = "AWS_";

    fn is_credential(&self) -> bool {
        matches!(
            self,
            Self::AccessKeyId
                | Self::SecretAccessKey
                | Self::Token
                | Self::WebIdentityTokenFile
                | Self::ContainerCredentialsRelativeUri
                | Self::ContainerCredentialsFullUri
                | Self::ContainerAuthorizationTokenFile
        )
    }

    fn selects_credential(&self) -> bool {
        matches!(self, Self::SkipSignature)
    }
}

impl ConfigKey for AzureConfigKey {
    const VARIABLE_PREFIX: &str = "AZURE_";

    fn is_credential(&self) -> bool {
        matches!(
            self,
            Self::AccessKey
                | Self::ClientSecret
                | Self::SasKey
                | Self::Token
                | Self::FederatedTokenFile
                | Self::FabricSessionToken
        )
    }

    fn selects_credential(&self) -> bool {
        matches!(self, Self::SkipSignature | Self::CredentialType | Self::UseAzureCli)
    }
}

impl ConfigKey for GoogleConfigKey {
    const VARIABLE_PREFIX: &str = "GOOGLE_";

    fn is_credential(&self) -> bool {
        matches!(
            self,
            Self::ServiceAccount | Self::ServiceAccountKey | Self::ApplicationCredentials | Self::BearerToken
        )
    }

    fn selects_credential(&self) -> bool {
        matches!(self, Self::SkipSignature)
    }
}

/// Returns true if `options` contains a credential, in which case the environment must not supply any.
pub fn has_credentials<Key: ConfigKey>(options: &StorageOptions) -> bool {
    options.keys().any(|name| name.parse::<Key>().is_ok_and(|key| key.is_credential()))
}

/// Returns the settings in the environment that do not affect credentials, such as the region and the endpoint.
pub fn list_environment_settings<Key: ConfigKey>() -> Vec<(Key, String)> {
    let mut settings = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with(Key::VARIABLE_PREFIX)
            && let Ok(key) = name.to_ascii_lowercase().parse::<Key>()
            && !key.is_credential()
            && !key.selects_credential()
        {
            settings.push((key, value.to_owned()));
        }
    }
    settings
}
