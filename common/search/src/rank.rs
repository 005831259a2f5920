//! Top-k and counts. Windows share no state, so those of all segments are visited best bound
//! first, under one threshold, until none is left that could beat it.

use ysearch_segment::WINDOW;

use crate::{
    Hit, Partial, Prepared, Statistics,
    bm25::{LengthFactors, Scorer, idf},
    plan::Text,
    top::{Place, Top},
    window::{Batch, Found, Window},
};

impl Prepared {
    /// `statistics` is the sum over all shards.
    pub fn rank(&self, statistics: &Statistics, limit: usize, count: bool) -> Partial {
        self.rank_after(None, statistics, limit, count)
    }

    /// Only hits that order after `after`, which may be of another shard. The count is of all.
    pub fn rank_after(
        &self,
        after: Option<Hit>,
        statistics: &Statistics,
        limit: usize,
        count: bool,
    ) -> Partial {
        let top = |scorers: &[Scorer<'_>]| self.top(after, scorers, limit);
        let hits = if limit == 0 { Vec::new() } else { self.with_scorers(statistics, top) };
        Partial { hits, total: count.then(|| self.count()) }
    }

    fn count(&self) -> u64 {
        let batch = &mut Batch::default();
        let clauses = self.windows(None).filter_map(|(_, window)| window.open());
        clauses.map(|clause| clause.count(batch) as u64).sum()
    }

    /// There is one for each of the plan's texts.
    pub(crate) fn with_scorers<T>(
        &self,
        statistics: &Statistics,
        work: impl FnOnce(&[Scorer<'_>]) -> T,
    ) -> T {
        let needs = &self.plan.0.needs;
        let field = |slot: usize| statistics.fields.get(slot).copied().unwrap_or_default();
        let factors: Vec<_> = (needs.fields.iter().enumerate())
            .map(|(slot, scored)| LengthFactors::new(scored.b, field(slot)))
            .collect();
        let scorer = |text: &Text| {
            let documents = |&term: &usize| statistics.terms.get(term).copied().unwrap_or(0);
            let idfs =
                text.terms.iter().map(|term| f64::from(idf(documents(term), field(text.field))));
            Scorer { weight: text.boost * idfs.sum::<f64>() as f32, factors: &factors[text.field] }
        };
        work(&Vec::from_iter(needs.texts.iter().map(scorer)))
    }

    fn top(&self, after: Option<Hit>, scorers: &[Scorer<'_>], limit: usize) -> Vec<Hit> {
        let windows: Vec<_> = self.windows(Some(scorers)).collect();
        let bounded =
            |(at, (_, window)): (usize, &(Place, Window<'_>))| Some((window.bound()?, at));
        let mut best_first: Vec<_> = windows.iter().enumerate().filter_map(bounded).collect();
        best_first.sort_unstable_by_key(|&(bound, at)| (!bound.to_bits(), at));

        let hit = |(score, place): (f32, Place)| Hit {
            segment: self.segments[(place >> 32) as usize].live.segment().id(),
            ordinal: place as u32,
            score,
        };
        let (mut top, batch, probed) =
            (Top::new(limit), &mut Batch::default(), &mut Found::default());
        for (bound, at) in best_first {
            let (start, window) = windows[at];
            let need = top.need(start);
            if bound >= need {
                window.collect(need, batch, probed, &mut |batch| {
                    let found = batch.iter().map(|(offset, sum)| (sum, start + u64::from(offset)));
                    match &after {
                        None => found.for_each(|(sum, place)| top.offer(sum, place)),
                        Some(after) => found
                            .filter(|&(sum, place)| after.order(&hit((sum as f32, place))).is_lt())
                            .for_each(|(sum, place)| top.offer(sum, place)),
                    }
                    top.need(start)
                });
                if self.gives_way {
                    std::thread::yield_now();
                }
            }
        }
        top.into_sorted().map(hit).collect()
    }

    /// Each with the place of its first document.
    fn windows<'a>(
        &'a self,
        scorers: Option<&'a [Scorer<'a>]>,
    ) -> impl Iterator<Item = (Place, Window<'a>)> {
        (0_u64..).zip(&self.segments).flat_map(move |(index, segment)| {
            let documents = segment.live.segment().summary().documents as usize;
            (0..documents.div_ceil(WINDOW)).map(move |number| {
                let window = Window { plan: &self.plan.0, segment, number, scorers };
                (index << 32 | (number * WINDOW) as u64, window)
            })
        })
    }
}
