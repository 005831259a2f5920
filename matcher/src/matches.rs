//! Pages of one generation: its campaigns, a campaign's articles, and an article's campaigns.

use serde::{Deserialize, Serialize};
use ysearch_catalog::{CampaignPlace, Generation};
use ysearch_model::{DocumentId, GenerationNumber, NamespaceName};
use ysearch_proto::v1::{
    Campaign, ListCampaignsRequest, ListCampaignsResponse, Match, MatchesRequest, MatchesResponse,
};
use ysearch_service::{ServiceError, ServiceResult, campaign::Definition};
use ysearch_store::attempt_all;

use crate::{
    LocalMatcher, cursor,
    shortlist::TURN,
    view::{Articles, View},
};

/// Where a page starts: at an article, or after a campaign.
#[derive(Default, Serialize, Deserialize)]
struct Start {
    generation: u64,
    /// A part of its digest, without which nobody can make up a cursor into history.
    digest: [u8; 8],
    segment: usize,
    ordinal: u32,
    after_id: Option<String>,
}

impl LocalMatcher {
    pub(crate) async fn campaigns(
        &self,
        request: ListCampaignsRequest,
    ) -> ServiceResult<ListCampaignsResponse> {
        let ListCampaignsRequest { namespace, limit, cursor, min_generation } = request;
        let (limit, asked) = (self.limit(limit)?, format!("{namespace}/campaigns"));
        let (view, start) =
            self.resume(&namespace.parse()?, min_generation, cursor.as_deref(), &asked).await?;
        let mut places = Vec::new();
        for (batch, found) in view.campaigns.0.iter().enumerate() {
            let first =
                found.records.partition_point(|record| Some(&record.id) <= start.after_id.as_ref());
            let rest =
                (first as u32..found.link.records).map(|number| CampaignPlace { batch, number });
            places.extend(rest.filter(|place| view.campaigns.is_live(*place)).take(limit));
        }
        places.sort_unstable_by_key(|place| &view.campaigns.record(*place).id);
        let campaign = |place: &CampaignPlace| {
            let record = view.campaigns.record(*place);
            let Definition { query, filter, search_fields, min_score, .. } =
                Definition::read(record.definition.as_deref().unwrap_or_default())?;
            let [query_json, filter_json] =
                [query, filter].map(|json| json.map(ToString::to_string));
            let (id, version) = (record.id.clone(), record.version.to_string());
            Ok(Campaign { id, version, query_json, filter_json, search_fields, min_score })
        };
        let campaigns =
            places.iter().take(limit).map(campaign).collect::<ServiceResult<Vec<_>>>()?;
        let generation = start.generation;
        let next =
            campaigns.get(limit - 1).map(|last| Start { after_id: Some(last.id.clone()), ..start });
        Ok(ListCampaignsResponse {
            campaigns,
            generation,
            cursor: next.map(|next| cursor::write(&next, &asked)),
        })
    }

    pub(crate) async fn page_of_matches(
        &self,
        request: MatchesRequest,
    ) -> ServiceResult<MatchesResponse> {
        let MatchesRequest { namespace, campaign, article, limit, cursor, min_generation, .. } =
            request;
        if campaign.is_some() == article.is_some() {
            return Err(ServiceError::invalid("give either `campaign` or `article`"));
        }
        let (limit, asked) = (self.limit(limit)?, format!("{namespace}/{campaign:?}/{article:?}"));
        let (view, mut start) =
            self.resume(&namespace.parse()?, min_generation, cursor.as_deref(), &asked).await?;
        let matches = match campaign {
            Some(id) => view.by_campaign(&id, &mut start, limit).await?,
            None => view.by_article(&article.unwrap_or_default(), &mut start, limit).await?,
        };
        let cursor = (matches.len() == limit).then(|| cursor::write(&start, &asked));
        Ok(MatchesResponse { matches, generation: start.generation, cursor })
    }

    async fn resume(
        &self,
        namespace: &NamespaceName,
        at_least: Option<u64>,
        cursor: Option<&str>,
        asked: &str,
    ) -> ServiceResult<(View<'_>, Start)> {
        let start: Option<Start> = cursor.map(|text| cursor::read(text, asked)).transpose()?;
        let head =
            self.head(namespace, at_least.max(start.as_ref().map(|it| it.generation))).await?;
        let start = start.unwrap_or(Start {
            generation: head.id.number.0,
            digest: digest(&head),
            ..Start::default()
        });
        let generation =
            self.archive.at(namespace, &head, GenerationNumber(start.generation)).await?;
        if digest(&generation) != start.digest {
            return Err(ServiceError::not_found("the cursor's generation is not of this lineage"));
        }
        Ok((self.view(namespace, generation).await?, start))
    }
}

fn digest(generation: &Generation) -> [u8; 8] {
    generation.digest().0.as_chunks().0[0]
}

impl View<'_> {
    /// In the order of segments and ordinals. It moves `start` past what it gives.
    async fn by_campaign(
        &self,
        id: &str,
        start: &mut Start,
        limit: usize,
    ) -> ServiceResult<Vec<Match>> {
        let place = self.campaigns.winner(id).filter(|place| self.campaigns.is_live(*place));
        let place = place.ok_or_else(|| self.lacks(format_args!("campaign with the ID {id:?}")))?;
        let mut page = Vec::new();
        while let Some(active) = self.generation.state.segments.get(start.segment) {
            let (mut ordinals, dead) =
                futures::try_join!(self.articles_of(active, place), self.dead(active))?;
            ordinals.retain(|&ordinal| ordinal >= start.ordinal && !dead.contains(ordinal));
            for some in ordinals.chunks(limit) {
                let (segment, ordinals) =
                    (&self.segment(active).await?, some[0]..some[some.len() - 1] + 1);
                let mut found = self
                    .score(&Articles { cache: self.cache(), segment, ordinals }, vec![place])
                    .await?;
                found.retain(|found| some.binary_search(&found.ordinal).is_ok());
                found.truncate(limit - page.len());
                page.extend(self.named(segment, &found).await?);
                if let Some(last) = found.last().filter(|_| page.len() == limit) {
                    start.ordinal = last.ordinal + 1;
                    return Ok(page);
                }
            }
            (start.segment, start.ordinal) = (start.segment + 1, 0);
        }
        Ok(page)
    }

    /// In the order of IDs. It moves `start` past what it gives.
    async fn by_article(
        &self,
        key: &str,
        start: &mut Start,
        limit: usize,
    ) -> ServiceResult<Vec<Match>> {
        let (segments, id) = (self.segments().await?, [DocumentId::of_key(key)]);
        let copies = self
            .cache()
            .read(|blocks| attempt_all(segments.iter().map(|it| it.find_keys(blocks, &id))));
        for ((active, segment), copies) in
            self.generation.state.segments.iter().zip(&segments).zip(copies.await?)
        {
            let Some(ordinal) = copies.iter().find(|copy| !copy.tombstone).map(|copy| copy.ordinal)
            else {
                continue;
            };
            if self.dead(active).await?.contains(ordinal) {
                continue;
            }
            let article = Articles { cache: self.cache(), segment, ordinals: ordinal..ordinal + 1 };
            let mut candidates = self.campaigns_of(active, &article).await?;
            candidates.retain(|place| {
                self.campaigns.is_live(*place)
                    && Some(&self.campaigns.record(*place).id) > start.after_id.as_ref()
            });
            candidates.sort_unstable_by_key(|place| &self.campaigns.record(*place).id);
            let (mut found, mut rest) = (Vec::new(), candidates.chunks(limit.max(TURN)));
            while let Some(some) = rest.next().filter(|_| found.len() < limit) {
                found.extend(self.score(&article, some.to_vec()).await?);
            }
            let page = self.named(segment, &found[..limit.min(found.len())]).await?;
            start.after_id = page.last().map(|last| last.campaign.clone());
            return Ok(page);
        }
        Err(self.lacks(format_args!("document with the key {key:?}")))
    }

    fn lacks(&self, what: impl std::fmt::Display) -> ServiceError {
        ServiceError::not_found(format!("namespace {} has no {what}", self.namespace))
    }
}
