//! Publishing a batch of campaigns, be it new or a fold of others.

use std::sync::Arc;

use prost::Message;
use ysearch_catalog::{BatchLink, CampaignBatch, CampaignRecord, Change, Generation};
use ysearch_model::{Entropy, NamespaceName, SegmentId};
use ysearch_proto::storage as proto;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Life, Proposal},
};

use super::{
    Publisher, Refused,
    drafting::{Edition, Outcome},
};
use crate::heads::{dropped, life_of};

impl Publisher {
    /// Gives the head that has it, or none if an input has left or the floor has passed it.
    pub async fn publish_batch_of(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        base: &Generation,
        records: &[CampaignRecord],
        inputs: &[BatchLink],
        entropy: &dyn Entropy,
    ) -> ServiceResult<Option<Arc<Generation>>> {
        let batch =
            CampaignBatch::new(self.press.mint_segment_id(namespace, entropy), records.to_vec());
        let output = proto::BatchLink::from(&self.press.shelf.store(namespace, batch).await?);
        let (output, inputs) =
            (output.encode_to_vec().into(), inputs.iter().map(|input| input.id).collect());
        match self
            .propose(namespace, Proposal::Campaigns { life: life_of(&base.state), inputs, output })
            .await?
        {
            Ok(published) => self.press.heads.at_least(namespace, published.head).await.map(Some),
            Err(Refused::Stale) => Ok(None),
            Err(Refused::Dropped) => Err(dropped(namespace)),
        }
    }

    /// Folds the tiers that are full, or with `wholly` everything. Winning tombstones stay.
    pub async fn fold_campaigns(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        entropy: &dyn Entropy,
        wholly: bool,
    ) -> ServiceResult<()> {
        let mut next = self.press.heads.known(namespace);
        while let Some(head) = next {
            let inputs =
                if wholly { head.state.campaigns.clone() } else { head.state.batches_to_fold() };
            if inputs.len() < 2 {
                break;
            }
            let batches = self.press.shelf.load(namespace, &inputs).await?.0;
            let records = Vec::from_iter(batches.iter().flat_map(|batch| batch.records.clone()));
            next = self.publish_batch_of(namespace, &head, &records, &inputs, entropy).await?;
        }
        Ok(())
    }
}

impl Edition<'_> {
    pub(super) fn campaigns(
        &mut self,
        life: Life,
        inputs: Vec<SegmentId>,
        output: &[u8],
    ) -> ServiceResult<Outcome> {
        let output =
            BatchLink::try_from(proto::BatchLink::decode(output).map_err(ServiceError::invalid)?)?;
        let state = self.draft.state();
        if state.is_dropped() || life_of(state) != life {
            return Ok(Outcome::Dropped);
        }
        match state.campaigns.contains(&output) {
            true => Ok(Outcome::Taken(Vec::new())),
            false => self.apply(Change::Campaigns { inputs, output }),
        }
    }
}
