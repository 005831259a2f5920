use std::{path::Path, sync::Arc};

use ysearch_control::{Member, SledDatabase, Tuning};
use ysearch_model::{DocumentId, SystemClock, SystemEntropy};
use ysearch_service::control::{Control, HeadCommit, RunSwap};

use crate::harness::*;

async fn open(folder: &Path) -> Member {
    let database = Arc::new(SledDatabase::open(folder).unwrap());
    let clock = Arc::new(SystemClock::default());
    Member::alone(database, clock, Arc::new(SystemEntropy), Tuning::default()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lone_member_on_sled_reopens_with_all_that_it_knew() {
    let folder = tempfile::tempdir().unwrap();
    let member = open(folder.path()).await;
    let client = member.client();
    client.record_claim(FIRST_CLAIM).await.unwrap();
    let fence = lease(&client, &books(), 1).await;
    let swap = Some(RunSwap { add: vec![run(1, 0..100_000, 1)], ..RunSwap::default() });
    client.commit_head(&fence, HeadCommit { swap, ..child(&fence, None) }).await.unwrap();
    let stamp = client.stamp(&books(), batch("a")).await.unwrap().stamp;
    let ids = [DocumentId(0), DocumentId(99_999)];
    let known = (client.ownership().await, client.locate(&books(), &ids).await);
    member.shutdown().await;
    drop((member, client));

    // sled never syncs these files, so nothing may end up in them.
    assert_eq!(folder.path().join("blobs").read_dir().unwrap().count(), 0);
    let client = open(folder.path()).await.client();
    assert_eq!((client.ownership().await, client.locate(&books(), &ids).await), known);
    assert_eq!(known.1.unwrap().locators.len(), 2);
    assert_eq!(client.stamp(&books(), batch("a")).await.unwrap().stamp, stamp);
}
