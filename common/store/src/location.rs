//! Opens the bucket that a path or a URL names.

use crate::Bucket;

#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    pub conditional_writes: bool,
    /// Whether a cloud's metadata address may be asked for credentials.
    pub instance_credentials: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot open the bucket: {0}")]
pub struct InvalidStore(pub(crate) String);

impl InvalidStore {
    pub(crate) fn because(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl Bucket {
    /// Takes a path, `file://`, `s3://bucket/prefix`, `gs://` or `az://`. A cloud's settings come
    /// from its usual environment variables. No request is sent yet.
    pub fn open(location: &str, options: &StoreOptions) -> Result<Self, InvalidStore> {
        let bucket = match location.split_once("://") {
            _ if location.is_empty() => return Err(InvalidStore::because("its path is empty")),
            None => Self::folder(location.as_ref()).map_err(InvalidStore::because)?,
            Some(("file", _)) => {
                let path = url::Url::parse(location).ok().and_then(|url| url.to_file_path().ok());
                let path = path.ok_or(InvalidStore::because("write file:///absolute/path"))?;
                Self::folder(&path).map_err(InvalidStore::because)?
            }
            #[cfg(feature = "cloud")]
            Some((scheme @ ("s3" | "gs" | "az"), rest)) => {
                let variables = std::env::vars_os().filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                });
                let variables: Vec<_> = variables.collect();
                Self::new(crate::cloud::open(scheme, rest, &variables, options)?, true)
            }
            Some((scheme, _)) => {
                let known = "a path, file://, s3://, gs:// or az://";
                return Err(InvalidStore(format!("{scheme}:// is not supported; use {known}")));
            }
        };
        Ok(bucket.with_conditional_writes(options.conditional_writes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: StoreOptions =
        StoreOptions { conditional_writes: true, instance_credentials: false };

    #[tokio::test]
    async fn a_path_and_its_file_url_are_one_bucket() {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/a b", folder.path().display());
        let by_path = Bucket::open(&path, &OPTIONS).unwrap();
        by_path.put_once(&"x".into(), "bytes".into()).await.unwrap();
        let by_url = Bucket::open(&format!("file://{}", path.replace(' ', "%20")), &OPTIONS);
        assert_eq!(by_url.unwrap().size(&"x".into()).await, Ok(Some(5)));
    }

    #[test]
    fn what_is_no_bucket_is_refused() {
        for (location, cause) in [("", "empty"), ("ftp://a", "ftp://"), ("file://a/b", "absolute")]
        {
            assert!(Bucket::open(location, &OPTIONS).unwrap_err().0.contains(cause), "{location}");
        }
    }
}
