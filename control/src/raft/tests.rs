use std::sync::Arc;

use openraft::{
    EntryPayload, RaftLogReader, StorageError,
    storage::{RaftLogStorage, RaftLogStorageExt},
    testing::log::{StoreBuilder, Suite},
};
use tempfile::TempDir;
use ysearch_service::control::protocol::GroupName;

use super::*;
use crate::{Database, MemoryDatabase, SledDatabase, storage::Store};

struct OnSled;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnSled {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        let store = Store::open(Arc::new(SledDatabase::open(&folder).unwrap())).unwrap();
        let log = Log::open(store.clone(), &GroupName::Root).await.unwrap();
        Ok((folder, log, Machine::open(store, &GroupName::Root).await.unwrap()))
    }
}

#[tokio::test]
async fn the_log_and_the_machine_pass_the_suite_of_openraft() {
    Suite::test_all(OnSled).await.unwrap();
}

async fn open(database: Arc<dyn Database>) -> Log {
    Log::open(Store::open(database).unwrap(), &GroupName::Root).await.unwrap()
}

fn entry(term: u64, index: u64, bytes: usize) -> Entry {
    let payload = EntryPayload::Normal(Proposal(vec![vec![term as u8; bytes].into()]));
    Entry { log_id: LogId::new(Vote::new(term, 1).leader_id, index), payload }
}

async fn contents(log: &mut Log) -> Vec<String> {
    log.try_get_log_entries(..).await.unwrap().iter().map(|entry| format!("{entry:?}")).collect()
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_loss_of_power() {
    let database = Arc::new(MemoryDatabase::default());
    let mut log = open(database.clone()).await;
    log.save_vote(&Vote::new(2, 3)).await.unwrap();
    assert_eq!(open(database.crash()).await.read_vote().await.unwrap(), Some(Vote::new(2, 3)));

    let database = Arc::new(MemoryDatabase::default());
    let mut log = open(database.clone()).await;
    // Sizes on both sides of the length at which a value is cut into parts.
    log.blocking_append((0..30).map(|index| entry(1, index, 4080 + index as usize))).await.unwrap();
    log.truncate_after(Some(entry(1, 25, 0).log_id)).await.unwrap();
    log.purge(entry(1, 2, 0).log_id).await.unwrap();
    log.blocking_append([entry(2, 26, 10)]).await.unwrap();

    let mut reopened = open(database.crash()).await;
    assert_eq!(contents(&mut reopened).await.len(), 24);
    assert_eq!(contents(&mut reopened).await, contents(&mut log).await);
    assert_eq!(reopened.get_log_state().await.unwrap(), log.get_log_state().await.unwrap());
}

#[tokio::test]
async fn a_disk_that_fails_acknowledges_nothing() {
    let database = Arc::new(MemoryDatabase::default());
    let mut log = open(database.clone()).await;
    database.crash();
    assert!(log.blocking_append([entry(1, 0, 1)]).await.is_err());
    assert!(log.save_vote(&Vote::new(1, 1)).await.is_err());
}
