//! Putting a merge's output in the place of its inputs.

use prost::Message;
use roaring::RoaringBitmap;
use ysearch_catalog::{ActiveSegment, Change};
use ysearch_model::{DocumentId, SegmentId};
use ysearch_proto::storage::{self as proto, SegmentSummary};
use ysearch_segment::{Content, Segment, fetch};
use ysearch_service::{ServiceError, ServiceResult, builder::Replacement, control::KeyRun};

use super::drafting::{Edition, Outcome, inconsistent};
use crate::{heads::life_of, steps::Lapse};

const KEYS_PER_READ: usize = 4096;

impl Edition<'_> {
    pub(super) async fn replace(&mut self, replacement: Replacement) -> ServiceResult<Outcome> {
        let Replacement { life, inputs, output, key_run, staged_in } = replacement;
        let inputs =
            inputs.iter().map(|input| read_input(input)).collect::<ServiceResult<Vec<_>>>()?;
        let output = output.map(|output| read_summary(&output)).transpose()?;
        let state = self.draft.state();
        if state.is_dropped() || life_of(state) != life {
            return Ok(Outcome::Dropped);
        }
        match output {
            Some((id, _)) if state.segment(id).is_some() => return Ok(Outcome::Taken(Vec::new())),
            Some((id, _)) if id < state.floor.segment => return Ok(Outcome::Stale),
            _ => {}
        }
        let merged: u64 = inputs.iter().map(|input| u64::from(input.live_records())).sum();
        let kept = output.as_ref().map_or(0, |(_, summary)| summary.records.into());
        if merged != kept && !Lapse::MergeDropsTombstones.is_planted() {
            return Err(ServiceError::internal("a merge's output is not its inputs' live records"));
        }

        let mut dead = RoaringBitmap::new();
        for then in &inputs {
            let Some(died) = self.died_since(then).await? else { return Ok(Outcome::Stale) };
            if let Some((_, summary)) = output.as_ref().filter(|_| !died.is_empty()) {
                dead |= self.ordinals_in(summary, &then.summary, died).await?;
            }
        }
        if let (Some((_, summary)), None) = (&output, &key_run)
            && staged_in != Some(self.fence.fencing_epoch)
        {
            self.press.stage_run(self.fence, summary).await?;
        }

        // The merge never read the inputs that were all dead, so they are no part of its
        // statistics diff, and leave by a change of their own.
        let segment = output.as_ref().map(|(id, _)| *id);
        let ids = |were_read: bool| {
            let inputs = inputs.iter().filter(move |input| (input.live_records() > 0) == were_read);
            inputs.map(|input| input.id).collect::<Vec<_>>()
        };
        for (inputs, output) in [(ids(true), output), (ids(false), None)] {
            if !inputs.is_empty() {
                self.draft
                    .apply(Change::Replace { inputs: inputs.clone(), output })
                    .map_err(inconsistent)?;
                self.swap.remove.extend(inputs);
            }
        }
        match (segment, key_run) {
            (Some(segment), Some(pages)) => self.swap.add.push(KeyRun { segment, pages }),
            (segment, _) => self.swap.add_staged.extend(segment),
        }
        match segment.filter(|_| !dead.is_empty()) {
            Some(segment) => self.apply(Change::Supersede { segment, ordinals: dead }),
            None => Ok(Outcome::Taken(Vec::new())),
        }
    }

    /// Gives none if the input is no longer active, or if a restore has brought back a record
    /// that the merge left out.
    async fn died_since(&self, then: &ActiveSegment) -> ServiceResult<Option<RoaringBitmap>> {
        let Some(now) = self.draft.state().segment(then.id) else { return Ok(None) };
        if now.liveness == then.liveness {
            return Ok(Some(RoaringBitmap::new()));
        }
        let catalog = self.press.catalog(self.namespace);
        match tokio::try_join!(catalog.dead(then), catalog.dead(now)) {
            Ok((then, now)) => Ok(then.is_subset(&now).then(|| now - then)),
            // The merge took so long that the liveness it went by was collected.
            Err(ysearch_store::StoreError::Missing { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Where an input's records are in the output.
    async fn ordinals_in(
        &self,
        output: &SegmentSummary,
        input: &SegmentSummary,
        ordinals: RoaringBitmap,
    ) -> ServiceResult<RoaringBitmap> {
        let cache = &self.press.cache;
        let open = |summary| Segment::open(cache, self.namespace, summary);
        let (output, input) = tokio::try_join!(open(output), open(input))?;
        let mut ids = Vec::new();
        for ordinals in Vec::from_iter(ordinals).chunks(KEYS_PER_READ) {
            let records: Vec<_> = ordinals.iter().map(|ordinal| (&input, *ordinal)).collect();
            let rows = fetch(cache, &records, Content::Key).await?;
            ids.extend(rows.iter().map(|row| DocumentId::of_key(&row.key)));
        }
        ids.sort_unstable();
        let mut found = RoaringBitmap::new();
        for ids in ids.chunks(KEYS_PER_READ) {
            let entries = cache.read(|blocks| output.find_keys(blocks, ids)).await?;
            found.extend(entries.iter().map(|entry| entry.ordinal));
        }
        match found.len() == ids.len() as u64 {
            true => Ok(found),
            false => Err(ServiceError::internal("a merge's output lacks a record of its inputs")),
        }
    }
}

fn read_input(bytes: &[u8]) -> ServiceResult<ActiveSegment> {
    Ok(proto::ActiveSegment::decode(bytes).map_err(ServiceError::invalid)?.try_into()?)
}

pub(super) fn read_summary(bytes: &[u8]) -> ServiceResult<(SegmentId, SegmentSummary)> {
    let summary = SegmentSummary::decode(bytes).map_err(ServiceError::invalid)?;
    Ok((SegmentId::from_bytes(&summary.id)?, summary))
}
