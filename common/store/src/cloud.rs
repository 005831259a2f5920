//! S3, GCS and Azure. Left without credentials, each client would ask the cloud's metadata
//! address for some, so that case is refused here unless it was asked for.

use std::{str::FromStr, sync::Arc, time::Duration};

use object_store::{
    BackoffConfig, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as S3},
    azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google},
    path::Path,
    prefix::PrefixStore,
};

use crate::{InvalidStore, StoreOptions, stalls::Connector};

type Variables = [(String, String)];

/// The default is three minutes. Callers have retries of their own, and users wait for an answer.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(2),
        base: 3.0,
    },
    max_retries: 4,
    retry_timeout: Duration::from_secs(10),
};

pub fn open(
    scheme: &str,
    bucket_and_prefix: &str,
    variables: &Variables,
    options: &StoreOptions,
) -> Result<Arc<dyn ObjectStore>, InvalidStore> {
    let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if bucket.is_empty() || !bucket.bytes().all(is_plain) {
        return Err(InvalidStore(format!("write {scheme}://BUCKET or {scheme}://BUCKET/PREFIX")));
    }
    let prefix = Path::parse(prefix).map_err(InvalidStore::because)?;
    // It fails only if the process has a provider already.
    #[expect(deprecated, reason = "the other provider takes minutes to compile")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let require = |found: bool, wanted: &str| match found || options.instance_credentials {
        true => Ok(()),
        false => Err(InvalidStore(format!(
            "there are no credentials. Set {wanted}, or allow the cloud's metadata address with \
             store.instance_credentials"
        ))),
    };
    let store: object_store::Result<Arc<dyn ObjectStore>> = match scheme {
        "s3" => {
            let builder = AmazonS3Builder::new().with_retry(RETRIES).with_http_connector(Connector);
            let builder = configure(builder, AmazonS3Builder::with_config, variables, "AWS_");
            let has = |key| builder.get_config_value(&key).is_some();
            let found = has(S3::AccessKeyId) || has(S3::WebIdentityTokenFile) && has(S3::RoleArn);
            require(found, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
            builder.with_bucket_name(bucket).build().map(|store| Arc::new(store) as _)
        }
        "gs" => {
            let builder =
                GoogleCloudStorageBuilder::new().with_retry(RETRIES).with_http_connector(Connector);
            let set = GoogleCloudStorageBuilder::with_config;
            let builder = configure(builder, set, variables, "GOOGLE_");
            let keys =
                [Google::ServiceAccount, Google::ServiceAccountKey, Google::ApplicationCredentials];
            let found = keys.iter().any(|key| builder.get_config_value(key).is_some());
            require(found, "GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_SERVICE_ACCOUNT")?;
            builder.with_bucket_name(bucket).build().map(|store| Arc::new(store) as _)
        }
        _ => {
            let builder =
                MicrosoftAzureBuilder::new().with_retry(RETRIES).with_http_connector(Connector);
            let builder =
                configure(builder, MicrosoftAzureBuilder::with_config, variables, "AZURE_");
            require(has_azure_credentials(&builder), "AZURE_STORAGE_ACCOUNT_KEY")?;
            builder.with_container_name(bucket).build().map(|store| Arc::new(store) as _)
        }
    };
    Ok(Arc::new(PrefixStore::new(store.map_err(InvalidStore::because)?, prefix)))
}

fn configure<B, K: FromStr>(
    builder: B,
    set: fn(B, K, String) -> B,
    variables: &Variables,
    prefix: &str,
) -> B {
    let wanted =
        variables.iter().filter(|(name, value)| name.starts_with(prefix) && !value.is_empty());
    let known = wanted.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
    known.fold(builder, |builder, (key, value)| set(builder, key, value.clone()))
}

fn has_azure_credentials(builder: &MicrosoftAzureBuilder) -> bool {
    let has = |key| builder.get_config_value(&key).is_some();
    let has_principal = has(Azure::ClientId)
        && has(Azure::AuthorityId)
        && (has(Azure::ClientSecret) || has(Azure::FederatedTokenFile));
    match builder.get_config_value(&Azure::CredentialType).as_deref() {
        None | Some("auto") => {
            has(Azure::AccessKey) || has(Azure::SasKey) || has(Azure::Token) || has_principal
        }
        Some(chosen) => chosen != "managed_identity",
    }
}

/// These only make clients. They send nothing.
#[cfg(test)]
mod tests {
    use super::*;

    fn opened(location: &str, variables: &[(&str, &str)]) -> Result<(), String> {
        let variables: Vec<_> = variables.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        let options = StoreOptions { conditional_writes: true, instance_credentials: false };
        let (scheme, rest) = location.split_once("://").unwrap();
        open(scheme, rest, &variables, &options).map(drop).map_err(|error| error.0)
    }

    #[test]
    fn no_cloud_opens_without_credentials() {
        let partial = [
            ("AWS_ACCESS_KEY_ID", ""),
            ("AWS_ROLE_ARN", "role"),
            ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
            ("AZURE_CLIENT_ID", "client"),
        ];
        for location in ["s3://b/p", "gs://b/p", "az://b/p"] {
            let refusal = opened(location, &partial).unwrap_err();
            assert!(refusal.contains("store.instance_credentials"), "{refusal}");
        }
    }

    #[test]
    fn every_cloud_opens_with_static_credentials() {
        let google = r#"{"private_key": "", "private_key_id": "", "client_email": "",
            "disable_oauth": true, "gcs_base_url": "http://127.0.0.1:1"}"#;
        let variables = [
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", google),
            ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
            ("AZURE_STORAGE_ACCOUNT_KEY", "c2VjcmV0"),
            ("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1:1"),
        ];
        for location in ["s3://b", "s3://b/p/q/", "gs://b/p", "az://b/p"] {
            assert_eq!(opened(location, &variables), Ok(()), "{location}");
        }
        for location in ["s3://", "s3://key:secret@b", "s3://b/../p"] {
            assert!(opened(location, &variables).is_err(), "{location}");
        }
    }
}
