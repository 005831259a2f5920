//! Who may call, and over what link: tokens, the keys that sign them, and TLS.

mod keys;
mod reloaded;
mod tls;
mod token;

use std::sync::Arc;

pub use self::{
    keys::Keys,
    reloaded::Reloaded,
    tls::Tls,
    token::{Claims, EVERY_NAMESPACE, Right},
};
use crate::{ServiceResult, Settings};

tokio::task_local! {
    /// The claims of the call that this task is serving. Without keys there are none.
    pub(crate) static CALLER: Option<Arc<Claims>>;
}

pub fn caller() -> Option<Arc<Claims>> {
    CALLER.try_with(Clone::clone).ok().flatten()
}

/// A server's keys and certificates, which follow their files.
#[derive(Clone, Default)]
pub struct Credentials {
    pub keys: Option<Arc<Reloaded<Keys>>>,
    pub tls: Option<Arc<Reloaded<Tls>>>,
}

impl Credentials {
    pub fn load(Settings { auth, tls, .. }: &Settings) -> ServiceResult<Self> {
        let keys = auth
            .keys_file
            .clone()
            .map(|file| Reloaded::new(vec![file.clone()], move || Keys::read(&file)));
        let files = Vec::from_iter(
            [&tls.cert_file, &tls.key_file, &tls.ca_file].into_iter().flatten().cloned(),
        );
        let settings = tls.clone();
        let tls = (!files.is_empty()).then(|| Reloaded::new(files, move || Tls::read(&settings)));
        Ok(Self { keys: keys.transpose()?, tls: tls.transpose()? })
    }
}
