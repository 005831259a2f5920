//! BM25 in Lucene's form and precision. In that form rounding never lowers a score when the
//! frequency rises or the length falls, which the bounds rely on.

use ysearch_segment::decode_length;

use crate::FieldStatistics;

const K1: f32 = 1.2;

const LENGTHS: [f32; 256] = {
    let (mut lengths, mut code) = ([0.0; 256], 0);
    while code < 256 {
        lengths[code] = decode_length(code as u8) as f32;
        code += 1;
    }
    lengths
};

/// For each length code, one over `k1 × (1 − b + b × length / average)`.
pub struct LengthFactors([f32; 256]);

impl LengthFactors {
    pub fn new(b: f32, field: FieldStatistics) -> Self {
        let average = (field.tokens.max(1) as f64 / field.documents.max(1) as f64) as f32;
        let mut factors = LENGTHS;
        for factor in &mut factors {
            *factor = 1.0 / (K1 * ((1.0 - b) + b * *factor / average));
        }
        Self(factors)
    }
}

pub fn idf(term_documents: u64, field: FieldStatistics) -> f32 {
    let without = field.documents.saturating_sub(term_documents) as f64;
    (1.0 + (without + 0.5) / (term_documents as f64 + 0.5)).ln() as f32
}

#[derive(Clone, Copy)]
pub struct Scorer<'a> {
    /// Boost times idf: what the score tends to as the frequency grows.
    pub weight: f32,
    pub factors: &'a LengthFactors,
}

impl Scorer<'_> {
    /// Widened, so that a sum of scores is the same in any order.
    #[inline(always)]
    pub fn score(self, frequency: f32, length: u8) -> f64 {
        let saturation = 1.0 + frequency * self.factors.0[usize::from(length)];
        f64::from(self.weight - self.weight / saturation)
    }

    /// What frequency times length factor must come to for a score of `need`, less a margin for
    /// rounding. Infinite if nothing is enough.
    #[inline(always)]
    pub fn effort(self, need: f64) -> f32 {
        let weight = f64::from(self.weight);
        let need = need - weight * 1e-6;
        if need <= 0.0 { 0.0 } else { (need / (weight - need).max(0.0)) as f32 }
    }

    /// The least frequency that makes such an effort at this length, capped at 255.
    #[inline(always)]
    pub fn least_frequency(self, effort: f32, length: u8) -> u8 {
        (effort / self.factors.0[usize::from(length)] + 0.999) as u8
    }
}
