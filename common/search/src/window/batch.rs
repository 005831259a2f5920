//! Candidates travel in batches, a clause at a time, so that the loops over them need no branch:
//! each writes its candidate, and moves on only if it stays.

use super::mask::Mask;

/// So that a byte names a candidate, and indexing needs no check.
pub const CAPACITY: usize = 256;

/// Takes a batch, which it may change, and gives the least score that is still of use.
pub type Sink<'a> = dyn FnMut(&mut Batch) -> f64 + 'a;

/// Documents of one window, ascending, each with the sum of its scores so far.
#[derive(Clone)]
pub struct Batch {
    pub len: usize,
    pub offsets: [u16; CAPACITY],
    pub sums: [f64; CAPACITY],
}

/// The candidates that a clause matches, in their order.
pub struct Found {
    pub len: usize,
    pub places: [u8; CAPACITY],
    /// For a list of postings: which of them each is.
    pub postings: [u16; CAPACITY],
    /// With the clause's score added.
    pub sums: [f64; CAPACITY],
}

impl Default for Batch {
    fn default() -> Self {
        Self { len: 0, offsets: [0; CAPACITY], sums: [0.0; CAPACITY] }
    }
}

impl Default for Found {
    fn default() -> Self {
        Self { len: 0, places: [0; CAPACITY], postings: [0; CAPACITY], sums: [0.0; CAPACITY] }
    }
}

impl Batch {
    #[inline(always)]
    pub fn offsets(&self) -> &[u16] {
        &self.offsets[..self.len]
    }

    pub fn iter(&self) -> impl Iterator<Item = (u16, f64)> {
        self.offsets().iter().copied().zip(self.sums.iter().copied())
    }

    /// Hands a stream of candidates to a sink, less those below `need`.
    pub fn feed(
        &mut self,
        candidates: impl Iterator<Item = (u16, f64)>,
        mut need: f64,
        sink: &mut Sink<'_>,
    ) -> f64 {
        self.len = 0;
        candidates.for_each(|(offset, sum)| {
            (self.offsets[self.len % CAPACITY], self.sums[self.len % CAPACITY]) = (offset, sum);
            self.len += usize::from(sum >= need);
            if self.len == CAPACITY {
                need = self.flush(need, sink);
            }
        });
        self.flush(need, sink)
    }

    /// Hands the documents of a mask over, each with a sum of zero.
    pub fn feed_unscored(&mut self, mask: &Mask, mut take: impl FnMut(&mut Self)) {
        self.feed(mask.offsets().map(|offset| (offset, 0.0)), 0.0, &mut |batch| {
            take(batch);
            0.0
        });
    }

    #[inline]
    pub fn flush(&mut self, need: f64, sink: &mut Sink<'_>) -> f64 {
        let need = if self.len > 0 { sink(self) } else { need };
        self.len = 0;
        need
    }

    /// Keeps those that were found, and reach `need`.
    pub fn require(&mut self, found: &Found, need: f64) {
        let mut kept = 0;
        for (&place, &sum) in found.places[..found.len].iter().zip(&found.sums) {
            self.offsets[kept % CAPACITY] = self.offsets[usize::from(place)];
            self.sums[kept % CAPACITY] = sum;
            kept += usize::from(sum >= need);
        }
        self.len = kept;
    }

    /// Raises those that were found, and keeps all that reach `need`.
    pub fn raise(&mut self, found: &Found, need: f64) {
        for (&place, &sum) in found.places[..found.len].iter().zip(&found.sums) {
            self.sums[usize::from(place)] = sum;
        }
        self.retain(|_, sum| sum >= need);
    }

    pub fn exclude(&mut self, found: &Found) {
        if found.len > 0 {
            found.places[..found.len]
                .iter()
                .for_each(|&place| self.sums[usize::from(place)] = -1.0);
            self.retain(|_, sum| sum >= 0.0);
        }
    }

    #[inline]
    pub fn retain(&mut self, keep: impl Fn(u16, f64) -> bool) {
        let mut kept = 0;
        for at in 0..self.len.min(CAPACITY) {
            let (offset, sum) = (self.offsets[at], self.sums[at]);
            (self.offsets[kept % CAPACITY], self.sums[kept % CAPACITY]) = (offset, sum);
            kept += usize::from(keep(offset, sum));
        }
        self.len = kept;
    }
}

impl Found {
    /// Finds the candidates that `test` gives a new sum for. It is told how many were found.
    #[inline]
    pub fn select(&mut self, batch: &Batch, test: impl Fn(usize, u16, f64) -> (bool, f64)) {
        let mut kept = 0;
        for (place, (offset, sum)) in batch.iter().enumerate() {
            let (matches, sum) = test(kept, offset, sum);
            (self.places[kept % CAPACITY], self.sums[kept % CAPACITY]) = (place as u8, sum);
            kept += usize::from(matches);
        }
        self.len = kept;
    }
}
