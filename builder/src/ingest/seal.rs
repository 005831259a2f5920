//! One seal's way to a generation: build, upload, announce, and then forget.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;
use tokio::sync::watch;
use ysearch_model::{Digest, GenerationNumber, KeyPage, SegmentId};
use ysearch_proto::storage::SegmentSummary;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Announcement, Loss, Proposal},
};
use ysearch_store::names;

use super::{
    Ingest,
    losses::Tallies,
    spool_file::{self, Contents, SealName},
};
use crate::{
    publish::{Published, Refused, SMALL_RUN_PAGES},
    reserve::disk_error,
    steps,
    tasks::{blocking, stopped},
    upload::{ScratchFiles, segment_error},
};

/// A seal under this size is built at once, and never waits behind a bulk load.
const SMALL_SEAL_BYTES: u64 = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Quick failures are retried this many times before anybody hears of them.
const QUIET_FAILURES: u32 = 3;

/// How a seal ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Published(GenerationNumber),
    /// The namespace was dropped first.
    Dropped,
    /// No batch of it was ever synced.
    Empty,
}

pub type FateWatch = watch::Receiver<Option<Fate>>;

pub struct Seal {
    pub ingest: Arc<Ingest>,
    pub name: SealName,
    /// What this process has synced to it. A seal from before a restart has none.
    pub synced: Option<Synced>,
    /// The seal before it, which must be announced first.
    pub previous: Option<FateWatch>,
    /// Tells whoever waits for this spool why it is stuck.
    pub trouble: watch::Sender<Option<ServiceError>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Synced {
    pub bytes: u64,
    pub records: u64,
}

enum Stage {
    /// An earlier process left it, and may have got as far as the marker.
    Found,
    Sealed,
    Uploaded(Uploaded),
    Done(Fate),
}

struct Uploaded {
    announcement: Announcement,
    tallies: Tallies,
}

impl Seal {
    /// Tries until it succeeds, since the batches were acknowledged.
    pub async fn settle(mut self) -> Fate {
        let mut stage = if self.synced.is_some() { Stage::Sealed } else { Stage::Found };
        let (mut failures, mut pause) = (0, FIRST_PAUSE);
        loop {
            let error = match self.advance(&mut stage).await {
                Ok(Some(fate)) => return fate,
                Ok(None) => continue,
                Err(error) => error,
            };
            tracing::warn!(%error, file = self.name.spool(), "a seal is not published yet");
            failures += 1;
            // An announcement has done its own retrying.
            let was_announced = matches!(stage, Stage::Uploaded(_));
            if failures >= QUIET_FAILURES || was_announced || !error.is_retryable() {
                self.trouble.send_replace(Some(error));
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Takes one step, and after the last gives the fate.
    async fn advance(&mut self, stage: &mut Stage) -> ServiceResult<Option<Fate>> {
        if let (Stage::Uploaded(_) | Stage::Done(_), Some(previous)) = (&*stage, &mut self.previous)
        {
            previous.wait_for(Option::is_some).await.map_err(stopped)?;
        }
        *stage = match &*stage {
            Stage::Found => self.find_uploaded().await?.map_or(Stage::Sealed, Stage::Uploaded),
            Stage::Sealed => {
                self.build_and_upload().await?.map_or(Stage::Done(Fate::Empty), Stage::Uploaded)
            }
            Stage::Uploaded(uploaded) => self.announce(uploaded).await?,
            Stage::Done(fate) => {
                steps::reached("announced");
                let (disk, name) = (self.ingest.disk.clone(), self.name.clone());
                let remove = move || disk.remove(&name.spool()).and(disk.remove(&name.note()));
                blocking(move || remove().map_err(disk_error)).await?;
                return Ok(Some(*fate));
            }
        };
        Ok(None)
    }

    async fn announce(&self, uploaded: &Uploaded) -> ServiceResult<Stage> {
        let Self { ingest, name: SealName { namespace, seal }, .. } = self;
        let proposal = Proposal::Add(uploaded.announcement.clone());
        Ok(match ingest.publisher.propose(namespace, proposal).await? {
            Ok(Published { head, losses }) => {
                ingest.ledger.record(namespace, *seal, self.tally(uploaded, losses).await?);
                Stage::Done(Fate::Published(head.id.number))
            }
            Err(Refused::Dropped) => Stage::Done(Fate::Dropped),
            Err(Refused::Stale) => Stage::Sealed,
        })
    }

    async fn tally(&self, uploaded: &Uploaded, losses: Vec<Loss>) -> ServiceResult<Tallies> {
        let mut tallies = uploaded.tallies.clone();
        if losses.is_empty() {
            return Ok(tallies);
        }
        let counted = self.read(move |_, contents| {
            tallies.count_losses(contents, &losses);
            Ok(tallies)
        });
        Ok(counted.await?.unwrap_or_default())
    }

    /// Every attempt has a fresh ID, and leaves the last one's objects to garbage collection.
    async fn build_and_upload(&self) -> ServiceResult<Option<Uploaded>> {
        let Self { ingest, name, .. } = self;
        steps::reached("sealed");
        let (note, seal, namespace) = (name.note(), name.seal, name.namespace.clone());
        let built = self.read(move |ingest, contents| {
            let id = ingest.press.mint_segment_id(&namespace, &*ingest.entropy);
            let mut scratch = ScratchFiles::new(ingest.scratch.clone(), id);
            let (schema, records) = (&contents.basis.schema, &contents.records);
            let built = ysearch_segment::build(id, schema, records, &mut scratch);
            let built = built.map_err(segment_error)?;
            let mut tallies = Tallies::default();
            tallies.count_superseded(contents, &built.superseded);
            let summary = Bytes::from(built.summary.encode_to_vec());
            // Without the note a restart only builds again, so a full disk may refuse it.
            ingest.disk.remove(&note).and_then(|()| ingest.disk.append(&note, &summary)).ok();
            let announcement = announcement(ingest, seal, contents, summary, Some(built.key_run));
            Ok((scratch, built.files, built.commit, Uploaded { announcement, tallies }))
        });
        let Some((scratch, files, commit, uploaded)) = built.await? else { return Ok(None) };
        steps::reached("built");
        scratch.upload(&ingest.press.bucket, &name.namespace, files, commit).await?;
        steps::reached("marker uploaded");
        metrics::counter!("ysearch_segments_built_total").increment(1);
        Ok(Some(uploaded))
    }

    /// The segment that an earlier process built from this seal, if its marker went up.
    async fn find_uploaded(&self) -> ServiceResult<Option<Uploaded>> {
        let (disk, note, seal) = (self.ingest.disk.clone(), self.name.note(), self.name.seal);
        let note = blocking(move || disk.read(&note).map_err(disk_error)).await?;
        let Some(note) = note.map(Bytes::from) else { return Ok(None) };
        let Ok(summary) = SegmentSummary::decode(note.clone()) else { return Ok(None) };
        let Ok(id) = SegmentId::from_bytes(&summary.id) else { return Ok(None) };
        let marker = names::segment_commit(&self.name.namespace, id);
        let marker = self.ingest.press.bucket.get_revision(&marker).await?;
        if marker.is_none_or(|marker| Digest::of(&marker.bytes).0 != summary.commit_digest[..]) {
            return Ok(None);
        }
        self.read(move |ingest, contents| {
            let announcement = announcement(ingest, seal, contents, note, None);
            Ok(Uploaded { announcement, tallies: Tallies::default() })
        })
        .await
    }

    /// Runs `work` on the seal's records, if it has any.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ingest, &Contents<'_>) -> ServiceResult<T> + Send + 'static,
    ) -> ServiceResult<Option<T>> {
        let _turn = match self.synced {
            Some(synced) if synced.bytes < SMALL_SEAL_BYTES => None,
            _ => Some(self.ingest.builds.acquire().await.map_err(stopped)?),
        };
        let (ingest, name) = (self.ingest.clone(), self.name.clone());
        let synced = self.synced.unwrap_or_default().records;
        blocking(move || {
            let file = ingest.disk.read(&name.spool()).map_err(disk_error)?.unwrap_or_default();
            let contents = spool_file::decode(&file).map_err(|error| name.damaged(error))?;
            if contents.as_ref().map_or(0, |contents| contents.records.len() as u64) < synced {
                return Err(name.damaged("it lacks records that were synced"));
            }
            contents.map(|contents| work(&ingest, &contents)).transpose()
        })
        .await
    }
}

fn announcement(
    ingest: &Ingest,
    seal: u64,
    contents: &Contents<'_>,
    summary: Bytes,
    key_run: Option<Vec<KeyPage>>,
) -> Announcement {
    Announcement {
        spool: ingest.node,
        seal,
        life: contents.basis.life,
        has_caller_versions: contents.has_caller_versions,
        summary,
        key_run: key_run.filter(|pages| pages.len() <= SMALL_RUN_PAGES),
    }
}
