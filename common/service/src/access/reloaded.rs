//! A value that is made from files, and made again when they change.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::RwLock;

use crate::ServiceResult;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloaded<T>(RwLock<Arc<T>>);

impl<T: Send + Sync + 'static> Reloaded<T> {
    /// Files that are half replaced may make no sense together, and the old value then stays.
    pub fn new(
        files: Vec<PathBuf>,
        make: impl Fn() -> ServiceResult<T> + Send + 'static,
    ) -> ServiceResult<Arc<Self>> {
        let contents = move || Vec::from_iter(files.iter().map(|file| std::fs::read(file).ok()));
        let (mut seen, value) = (contents(), Arc::new(Self(RwLock::new(Arc::new(make()?)))));
        let followed = Arc::downgrade(&value);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                let (Some(value), now) = (followed.upgrade(), contents()) else { return };
                if std::mem::replace(&mut seen, now) == seen {
                    continue;
                }
                match make() {
                    Ok(made) => *value.0.write() = Arc::new(made),
                    Err(error) => {
                        tracing::warn!(%error, "the earlier credentials stay in use");
                        metrics::counter!("ysearch_reload_failures_total").increment(1);
                    }
                }
            }
        });
        Ok(value)
    }

    pub fn get(&self) -> Arc<T> {
        self.0.read().clone()
    }
}
