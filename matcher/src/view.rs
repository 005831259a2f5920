//! One generation with its campaigns. The search evaluator has the last word on every match, and
//! gives its score.

use std::{convert::Infallible, ops::Range, sync::Arc};

use futures::{TryFutureExt, future::try_join_all};
use roaring::RoaringBitmap;
use ysearch_catalog::{ActiveSegment, CampaignPlace, Campaigns, Catalog, Generation};
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_proto::v1::Match;
use ysearch_search::{LiveSegment, Prepared};
use ysearch_segment::{Content, Segment};
use ysearch_service::ServiceResult;
use ysearch_store::{BlockCache, StoreError, attempt_all};

use crate::{
    LocalMatcher,
    shortlist::{Planned, Shortlist, TURN},
};

pub struct View<'a> {
    pub matcher: &'a LocalMatcher,
    pub namespace: NamespaceName,
    pub generation: Arc<Generation>,
    pub campaigns: Campaigns,
}

/// Some articles of one segment, dead or alive.
pub struct Articles<'a> {
    pub cache: &'a BlockCache,
    pub segment: &'a Arc<Segment>,
    pub ordinals: Range<u32>,
}

#[derive(Clone, Copy)]
pub struct Scored {
    pub ordinal: u32,
    pub campaign: CampaignPlace,
    pub score: f32,
}

impl LocalMatcher {
    pub(crate) async fn head(
        &self,
        namespace: &NamespaceName,
        at_least: Option<u64>,
    ) -> ServiceResult<Arc<Generation>> {
        let at_least = GenerationNumber(at_least.unwrap_or(0));
        Ok(self.parts.follower.at_least(namespace, at_least).await?.generation)
    }

    pub(crate) async fn view(
        &self,
        namespace: &NamespaceName,
        generation: Arc<Generation>,
    ) -> Result<View<'_>, StoreError> {
        let campaigns = self.shelf.load(namespace, &generation.state.campaigns).await?;
        Ok(View { matcher: self, namespace: namespace.clone(), generation, campaigns })
    }
}

impl View<'_> {
    pub fn cache(&self) -> &BlockCache {
        &self.matcher.parts.cache
    }

    pub async fn segment(&self, active: &ActiveSegment) -> Result<Arc<Segment>, StoreError> {
        let open = Segment::open(self.cache(), &self.namespace, &active.summary).map_ok(Arc::new);
        self.matcher.segments.get_or_load(&(self.namespace.clone(), active.id), open).await
    }

    pub async fn segments(&self) -> Result<Vec<Arc<Segment>>, StoreError> {
        try_join_all(self.generation.state.segments.iter().map(|active| self.segment(active))).await
    }

    pub async fn dead(&self, active: &ActiveSegment) -> Result<Arc<RoaringBitmap>, StoreError> {
        let catalog = Catalog::new(self.cache().bucket().clone(), self.namespace.clone());
        let key = (self.generation.digest(), active.id);
        self.matcher.dead.get_or_load(&key, catalog.dead(active).map_ok(Arc::new)).await
    }

    pub async fn shortlist(&self, batch: usize) -> Arc<Shortlist> {
        let (batch, Generation { schema, state, .. }) =
            (&self.campaigns.0[batch], &*self.generation);
        let make = async { Ok::<_, Infallible>(Arc::new(Shortlist::new(batch, schema).await)) };
        let key = (batch.link.digest, state.schema.digest);
        let Ok(shortlist) = self.matcher.shortlists.get_or_load(&key, make).await;
        shortlist
    }

    pub async fn candidates(
        &self,
        batch: usize,
        articles: &Articles<'_>,
    ) -> Result<Vec<CampaignPlace>, StoreError> {
        let Articles { cache, segment, ordinals } = articles;
        let numbers =
            self.shortlist(batch).await.candidates(cache, segment, ordinals.clone()).await?;
        Ok(numbers.into_iter().map(|number| CampaignPlace { batch, number }).collect())
    }

    /// The live campaigns' matches that reach their `min_score`, by ordinal and then by ID.
    pub async fn score(
        &self,
        articles: &Articles<'_>,
        mut candidates: Vec<CampaignPlace>,
    ) -> Result<Vec<Scored>, StoreError> {
        candidates.retain(|place| self.campaigns.is_live(*place));
        let (mut matches, mut segments) = (Vec::new(), Vec::new());
        for (turn, places) in candidates.chunks(TURN).enumerate() {
            let mut prepared = self.prepare(articles, places, turn).await?;
            prepared.retain(|(.., prepared)| prepared.matches_any(articles.ordinals.clone()));
            if segments.is_empty() && !prepared.is_empty() {
                segments = self.segments().await?;
            }
            let statistics = self.cache().read(|blocks| {
                attempt_all(
                    prepared
                        .iter()
                        .map(|(_, planned, _)| planned.plan.try_statistics(blocks, &segments)),
                )
            });
            for (&(campaign, ref planned, ref prepared), statistics) in
                prepared.iter().zip(statistics.await?)
            {
                prepared.for_each_score(
                    0,
                    articles.ordinals.clone(),
                    &statistics,
                    |ordinal, score| {
                        let found = Scored { ordinal: ordinal as u32, campaign, score };
                        matches.extend((score >= planned.min_score).then_some(found));
                    },
                );
            }
        }
        matches.sort_unstable_by_key(|found| {
            (found.ordinal, &self.campaigns.record(found.campaign).id)
        });
        Ok(matches)
    }

    /// Fetches for many campaigns in the same rounds, so that a cold segment is read in long ranges.
    pub async fn prepare(
        &self,
        Articles { cache, segment, .. }: &Articles<'_>,
        places: &[CampaignPlace],
        turn: usize,
    ) -> Result<Vec<(CampaignPlace, Planned, Prepared)>, StoreError> {
        if turn > 0 {
            tokio::task::yield_now().await;
        }
        let (whole, mut planned) = ([LiveSegment::whole(Arc::clone(segment))], Vec::new());
        for places in places.chunk_by(|one, other| one.batch == other.batch) {
            let key = (
                self.campaigns.0[places[0].batch].link.digest,
                self.generation.state.schema.digest,
            );
            let shortlist = self.matcher.shortlists.get(&key);
            planned.extend(places.iter().filter_map(|&place| {
                let kept = shortlist.as_ref().and_then(|it| it.kept_plan(place.number)).cloned();
                Some((
                    place,
                    kept.or_else(|| {
                        Planned::new(self.campaigns.record(place), &self.generation.schema)
                    })?,
                ))
            }));
        }
        let prepared = cache.read(|blocks| {
            attempt_all(planned.iter().map(|(_, it)| it.plan.try_prepare(blocks, &whole)))
        });
        let prepared = prepared.await?;
        let with = |((place, planned), prepared): (_, Result<_, _>)| {
            Some((place, planned, prepared.ok()?))
        };
        Ok(planned.into_iter().zip(prepared).filter_map(with).collect())
    }

    /// As the API gives them.
    pub async fn named(
        &self,
        segment: &Segment,
        matches: &[Scored],
    ) -> Result<Vec<Match>, StoreError> {
        let records = Vec::from_iter(matches.iter().map(|found| (segment, found.ordinal)));
        let rows = ysearch_segment::fetch(self.cache(), &records, Content::Key).await?;
        let named = matches.iter().zip(rows).map(|(found, row)| Match {
            campaign: self.campaigns.record(found.campaign).id.clone(),
            article: row.key,
            version: row.version.to_string(),
            score: found.score,
        });
        Ok(named.collect())
    }
}
