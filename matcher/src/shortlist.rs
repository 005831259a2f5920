//! Which campaigns of a batch could match, told from the hashes of articles' terms alone. A campaign
//! is filed under its rarest set of necessary terms, and its other sets then rule most articles out.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use ysearch_catalog::{CampaignBatch, CampaignRecord};
use ysearch_model::{Limits, Schema};
use ysearch_search::Plan;
use ysearch_segment::Segment;
use ysearch_service::campaign::Definition;
use ysearch_store::{BlockCache, StoreError};

/// Others get a turn on the thread after this many campaigns, or articles.
pub const TURN: usize = 1024;
/// Evaluating a campaign on a segment costs about as much as reading the terms of so many articles.
const ARTICLES_PER_CAMPAIGN: usize = 8;

/// A campaign, planned under a schema.
#[derive(Clone)]
pub struct Planned {
    pub plan: Plan,
    pub min_score: f32,
}

pub struct Shortlist {
    /// From a term's hash to the campaigns that are filed under it.
    filed: HashMap<u32, Vec<u32>>,
    /// For each campaign in turn, its other sets, each as its size and its hashes.
    sets: Vec<u32>,
    /// Where each campaign's sets start, and where the last one's end.
    starts: Vec<usize>,
    /// Those that need no one term, such as a prefix or a negation. Every segment needs their plans.
    unfiled: HashMap<u32, Planned>,
}

impl Planned {
    /// Nothing for a tombstone, nor for a campaign that a search would refuse under this schema.
    pub fn new(record: &CampaignRecord, schema: &Schema) -> Option<Self> {
        let definition = Definition::read(record.definition.as_ref()?).ok()?;
        let plan = definition.plan(schema, &Limits::NONE).ok()?;
        Some(Self { plan, min_score: definition.min_score.unwrap_or(0.0) })
    }
}

impl Shortlist {
    pub async fn new(batch: &CampaignBatch, schema: &Schema) -> Self {
        let (mut all, mut uses) = (Vec::new(), HashMap::<u32, usize>::default());
        let mut unfiled = HashMap::default();
        for (number, record) in (0..).zip(&batch.records) {
            let planned = Planned::new(record, schema);
            let sets = planned.as_ref().map(|it| it.plan.necessary_terms()).unwrap_or_default();
            unfiled.extend(planned.filter(|_| sets.is_empty()).map(|planned| (number, planned)));
            sets.iter().flatten().for_each(|&hash| *uses.entry(hash).or_default() += 1);
            all.push(sets);
            if all.len() % TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        let mut shortlist =
            Self { filed: HashMap::default(), sets: Vec::new(), starts: vec![0], unfiled };
        for (number, mut sets) in (0..).zip(all) {
            // A term that few campaigns use keeps its list short, and tends to be rare in articles.
            sets.sort_by_key(|set| set.iter().map(|hash| uses[hash]).sum::<usize>());
            for &hash in sets.first().into_iter().flatten() {
                shortlist.filed.entry(hash).or_default().push(number);
            }
            for set in sets.iter().skip(1) {
                shortlist.sets.push(set.len() as u32);
                shortlist.sets.extend(set);
            }
            shortlist.starts.push(shortlist.sets.len());
        }
        shortlist
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn kept_plan(&self, number: u32) -> Option<&Planned> {
        self.unfiled.get(&number)
    }

    /// The numbers of all the campaigns that match one of some articles, and of some that do not.
    pub async fn candidates(
        &self,
        cache: &BlockCache,
        segment: &Segment,
        articles: Range<u32>,
    ) -> Result<Vec<u32>, StoreError> {
        if self.len() * ARTICLES_PER_CAMPAIGN < articles.len() {
            return Ok((0..self.len() as u32).collect());
        }
        let (mut found, mut present) =
            (HashSet::from_iter(self.unfiled.keys().copied()), HashSet::default());
        for start in articles.clone().step_by(TURN * 16) {
            let stretch = start..articles.end.min(start.saturating_add(TURN as u32 * 16));
            let terms = cache.read(|blocks| segment.article_terms(blocks, stretch.clone())).await?;
            for (place, ordinal) in stretch.enumerate() {
                present.clear();
                present.extend(terms.hashes(ordinal));
                let filed = present.iter().filter_map(|hash| self.filed.get(hash)).flatten();
                found.extend(filed.filter(|&&number| self.has_other_sets(number, &present)));
                if place % TURN == TURN - 1 {
                    tokio::task::yield_now().await;
                }
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        Ok(found)
    }

    fn has_other_sets(&self, number: u32, present: &HashSet<u32>) -> bool {
        let mut rest = &self.sets[self.starts[number as usize]..self.starts[number as usize + 1]];
        let mut sets = std::iter::from_fn(|| {
            let size = *rest.split_off_first()? as usize;
            rest.split_off(..size)
        });
        sets.all(|set| set.iter().any(|hash| present.contains(hash)))
    }
}
