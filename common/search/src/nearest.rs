//! Cosine top-k within a filter: choose cells, shortlist by the bounds that codes give, and rescore
//! the shortlist on the originals. With every cell chosen, the result is that of brute force.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use ysearch_model::Vector;
use ysearch_segment::{Cell, Estimate, Segment, VectorField, WINDOW};
use ysearch_store::{BlockCache, StoreError, attempt_all};

use crate::{
    Hit, Partial, Plan, Prepared,
    plan::Direction,
    prepare::Loaded,
    window::{Batch, Mask, Window},
};

/// Duplicates can make a shortlist long, so originals are read in lots.
const RESCORED_AT_ONCE: usize = 4096;
/// Up to this many bytes of codes are scanned in about a millisecond.
const LIGHT_BYTES: usize = 32 << 20;

/// The cells that a search will scan.
pub struct Candidates {
    plan: Plan,
    segments: Vec<Admitted>,
    /// The nearest first.
    cells: Vec<Chosen>,
}

/// The live documents of a segment that pass the filter.
struct Admitted {
    segment: Arc<Segment>,
    /// A bit for each, unless that is all of them.
    bits: Option<Vec<u64>>,
    count: usize,
}

struct Chosen {
    segment: usize,
    nearness: f32,
    /// No member has a greater cosine.
    bound: f32,
    cell: Arc<Cell>,
}

/// All that could be among the best.
pub struct Shortlist {
    plan: Plan,
    entries: Vec<(Arc<Segment>, u32)>,
    after: Option<Hit>,
    limit: usize,
    total: Option<u64>,
}

impl Plan {
    pub fn has_vector(&self) -> bool {
        self.0.direction.is_some()
    }

    fn direction(&self) -> &Direction {
        self.0.direction.as_ref().expect("only a plan with a vector has candidates")
    }
}

impl Prepared {
    /// For a plan that has a vector.
    pub async fn candidates(self, cache: &BlockCache) -> Result<Candidates, StoreError> {
        let Direction { field, probe, probes, values, .. } = self.plan.direction();
        let with_field = self
            .segments
            .iter()
            .filter(|loaded| loaded.live.segment().vector_field(*field).is_some());
        let segments: Vec<_> =
            with_field.map(|loaded| self.admit(loaded)).filter(|one| one.count > 0).collect();
        let read = cache.read(|blocks| {
            attempt_all(segments.iter().enumerate().map(|(segment, admitted)| {
                let vectors = vectors_of(&admitted.segment, &self.plan);
                let (centres, mut near) = (vectors.centres(blocks, values.len())?, Vec::new());
                centres.codes.estimate(probe, 0..centres.radii.len(), |cell, estimate| {
                    near.push((estimate, cell))
                });
                // A filter thins every cell, so as many more are probed.
                let documents = admitted.segment.summary().documents as usize;
                let wanted = probes
                    .map_or(usize::MAX, |probes| probes as usize * documents / admitted.count);
                if wanted < near.len() {
                    near.select_nth_unstable_by(wanted, |one, other| {
                        other.0.product.total_cmp(&one.0.product).then(one.1.cmp(&other.1))
                    });
                    near.truncate(wanted);
                }
                attempt_all(near.into_iter().map(|(Estimate { product, error }, cell)| {
                    let bound = product + error + centres.radii[cell];
                    Ok(Chosen {
                        segment,
                        nearness: product,
                        bound,
                        cell: vectors.cell(blocks, cell)?,
                    })
                }))
            }))
        });
        let mut cells: Vec<_> = read.await?.into_iter().flatten().collect();
        cells.sort_unstable_by(|one, other| other.nearness.total_cmp(&one.nearness));
        Ok(Candidates { plan: self.plan, segments, cells })
    }

    fn admit(&self, loaded: &Loaded) -> Admitted {
        let (segment, batch, mut bits) =
            (loaded.live.segment().clone(), &mut Batch::default(), Vec::new());
        let (documents, mut count) = (segment.summary().documents as usize, 0);
        for number in 0..documents.div_ceil(WINDOW) {
            let (window, mut mask) = (
                Window { plan: &self.plan.0, segment: loaded, number, scorers: None },
                Mask::CLEAR,
            );
            window.open().inspect(|clause| clause.mark(&mut mask, batch));
            count += mask.count();
            bits.extend(mask.0);
        }
        Admitted { segment, bits: (count < documents).then_some(bits), count }
    }
}

fn vectors_of<'a>(segment: &'a Segment, plan: &Plan) -> &'a VectorField {
    segment.vector_field(plan.direction().field).expect("other segments are not admitted")
}

impl Candidates {
    /// Whether shortlisting is quick enough to run on the caller's thread.
    pub fn is_light(&self) -> bool {
        let codes: usize = self.cells.iter().map(|chosen| chosen.cell.ordinals.len()).sum();
        codes * self.plan.direction().values.len() <= LIGHT_BYTES
    }

    /// For the hits that order after `after`. The count is of all in the chosen cells.
    pub fn shortlist(self, after: Option<Hit>, limit: usize, count: bool) -> Shortlist {
        let ceiling = after.map_or(f32::INFINITY, |after| after.score);
        // The best lower bounds of those that are surely past the cursor. Adding 2 makes them
        // positive, so that their bits order as they do.
        let (mut sure, mut floor) =
            (BinaryHeap::new(), if limit == 0 { f32::INFINITY } else { f32::MIN });
        let (mut possible, mut total) = (Vec::new(), 0);
        for Chosen { segment, bound, cell, .. } in &self.cells {
            let bits = self.segments[*segment].bits.as_deref();
            let members = (0..cell.ordinals.len()).filter(|&member| {
                let ordinal = cell.ordinals[member] as usize;
                bits.is_none_or(|bits| bits[ordinal / 64] >> (ordinal % 64) & 1 == 1)
            });
            total += if count { members.clone().count() as u64 } else { 0 };
            if *bound < floor {
                continue;
            }
            cell.codes.estimate(
                &self.plan.direction().probe,
                members,
                #[inline(always)]
                |member, Estimate { product, error }| {
                    let (lower, upper) = (product - error, product + error);
                    if upper < floor || lower > ceiling {
                        return;
                    }
                    possible.push((upper, *segment, cell.ordinals[member]));
                    if upper < ceiling {
                        sure.push(Reverse((lower + 2.0).to_bits()));
                    }
                    if sure.len() > limit {
                        sure.pop();
                    }
                    if let Some(&Reverse(worst)) = sure.peek().filter(|_| sure.len() == limit) {
                        floor = f32::from_bits(worst) - 2.0;
                    }
                },
            );
        }
        let kept = possible.into_iter().filter(|&(upper, ..)| upper >= floor);
        let entries =
            kept.map(|(_, at, ordinal)| (self.segments[at].segment.clone(), ordinal)).collect();
        Shortlist { plan: self.plan, entries, after, limit, total: count.then_some(total) }
    }
}

impl Shortlist {
    pub async fn rescore(self, cache: &BlockCache) -> Result<Partial, StoreError> {
        let mut hits = Vec::with_capacity(self.entries.len());
        for entries in self.entries.chunks(RESCORED_AT_ONCE) {
            let originals = cache.read(|blocks| {
                attempt_all(
                    entries
                        .iter()
                        .map(|(segment, at)| vectors_of(segment, &self.plan).original(blocks, *at)),
                )
            });
            for ((segment, ordinal), original) in entries.iter().zip(originals.await?) {
                let score = original
                    .map(|vector| cosine(&vector.direction(), &self.plan.direction().values));
                hits.extend(score.map(|score| Hit {
                    segment: segment.id(),
                    ordinal: *ordinal,
                    score,
                }));
            }
        }
        hits.retain(|hit| self.after.is_none_or(|after| after.order(hit).is_lt()));
        Ok(Partial::merge([Partial { hits, total: self.total }], self.limit))
    }
}

fn cosine(one: &[f32], other: &[f32]) -> f32 {
    (Vector::product(one, other) as f32).clamp(-1.0, 1.0)
}
