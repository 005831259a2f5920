//! Directions in a byte for each component, with a bound on what rounding lost.

use fearless_simd::{Level, dispatch, i8x64, i16x32, i32x16, prelude::*};
use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::Decoded;

const LANES: usize = 64;
/// Memory delivers several far-apart runs faster than one, and they share each load of the probe.
const STREAMS: usize = 4;
/// Covers the rounding of the floats in an estimate and in a true cosine.
const MARGIN: f32 = 1e-5;

/// Vectors no longer than one.
#[derive(Clone, Debug)]
pub struct Codes {
    dimensions: usize,
    /// What a step of each vector's components is worth, and the length of its rounding error.
    scales_and_errors: Vec<[f32; 2]>,
    /// Each vector is padded with zeros to whole lanes.
    lanes: Vec<[i8; LANES]>,
}

/// A direction to compare codes with, in two bytes for each component.
#[derive(Debug)]
pub struct Probe {
    lanes: Vec<[[i16; LANES / 2]; 2]>,
    scale: f32,
    error: f32,
}

/// The true product is within `error` of `product`.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub product: f32,
    pub error: f32,
}

/// Rounds to whole steps, and gives the length of what that lost.
fn round<T>(values: &[f32], scale: f32, steps: &mut [T], cast: impl Fn(f32) -> T) -> f32 {
    // Adding and taking away 1.5 × 2²³ rounds, in code that vectorizes on every processor.
    const ROUNDER: f32 = 12_582_912.0;
    let (inverse, mut squares) = (scale.recip(), [0.0_f32; 16]);
    for (values, steps) in values.chunks(16).zip(steps.chunks_mut(16)) {
        for ((&value, step), square) in values.iter().zip(steps).zip(&mut squares) {
            let whole = value * inverse + ROUNDER - ROUNDER;
            *step = cast(whole);
            *square += (value - whole * scale) * (value - whole * scale);
        }
    }
    squares.iter().sum::<f32>().sqrt() * 1.001
}

fn greatest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0)).max(1e-20)
}

impl Probe {
    pub fn new(direction: &[f32]) -> Self {
        // Half of what an i32 holds is left for the rounding of each component.
        let sum: f32 = direction.iter().map(|value| value.abs()).sum();
        let scale = (greatest(direction) / 32_000.0).max(sum * 128.0 / (1 << 30) as f32);
        let mut lanes = vec![[[0; LANES / 2]; 2]; direction.len().div_ceil(LANES)];
        let steps = lanes.as_flattened_mut().as_flattened_mut();
        let error = round(direction, scale, steps, |step| step as i16);
        Self { lanes, scale, error }
    }
}

impl Codes {
    pub fn new(dimensions: u32) -> Self {
        Self { dimensions: dimensions as usize, scales_and_errors: Vec::new(), lanes: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.scales_and_errors.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, vector: &[f32]) {
        let scale = greatest(vector) / 127.0;
        let error = round(vector, scale, self.grow(), |step| step as i8);
        self.scales_and_errors.push([scale, error]);
    }

    /// The vector that a code stands for, and how far the true one may be from it.
    pub(super) fn restore(&self, number: usize) -> (Vec<f32>, f32) {
        let [scale, error] = self.scales_and_errors[number];
        (self.steps(number).iter().map(|&step| f32::from(step) * scale).collect(), error)
    }

    /// Estimates the product with each of some codes, in no useful order.
    #[inline]
    pub fn estimate(
        &self,
        probe: &Probe,
        numbers: impl Iterator<Item = usize>,
        take: impl FnMut(usize, Estimate),
    ) {
        let mut listed = Vec::with_capacity(self.len());
        listed.extend(numbers);
        dispatch!(Level::new(), simd => self.estimate_with(simd, probe, &listed, take));
    }

    #[inline(always)]
    fn estimate_with<S: Simd>(
        &self,
        simd: S,
        probe: &Probe,
        numbers: &[usize],
        mut take: impl FnMut(usize, Estimate),
    ) {
        let (width, stride) = (probe.lanes.len(), numbers.len().div_ceil(STREAMS));
        for first in 0..stride {
            // A stream that has ended repeats the first.
            let codes: [_; STREAMS] = std::array::from_fn(|stream| {
                let number = numbers.get(first + stream * stride).unwrap_or(&numbers[first]);
                &self.lanes[number * width..][..width]
            });
            let mut sums = [i32x16::splat(simd, 0); STREAMS];
            for (lane, [front, back]) in probe.lanes.iter().enumerate() {
                let (front, back) =
                    (i16x32::from_slice(simd, front), i16x32::from_slice(simd, back));
                for (sum, code) in sums.iter_mut().zip(codes) {
                    let (low, high) = i8x64::from_slice(simd, &code[lane]).widen();
                    *sum += low.pairwise_dot_product(front) + high.pairwise_dot_product(back);
                }
            }
            for (sum, &number) in sums.into_iter().zip(numbers[first..].iter().step_by(stride)) {
                let [scale, error] = self.scales_and_errors[number];
                let product = sum.reduce_sum() as f32 * scale * probe.scale;
                take(
                    number,
                    Estimate { product, error: error + probe.error * (1.0 + error) + MARGIN },
                );
            }
        }
    }

    pub(super) fn write(&self, number: usize, out: &mut Vec<u8>) {
        out.extend(self.scales_and_errors[number].iter().flat_map(|float| float.to_le_bytes()));
        out.extend(self.steps(number).iter().map(|step| step.cast_unsigned()));
    }

    pub(super) fn read(
        reader: &mut Reader<'_>,
        count: usize,
        dimensions: u32,
    ) -> Result<Self, Malformed> {
        let mut codes = Self::new(dimensions);
        let mut reader = Reader(reader.take(count.saturating_mul(8 + codes.dimensions))?);
        codes.lanes.reserve_exact(count * codes.width());
        for _ in 0..count {
            codes
                .scales_and_errors
                .push([reader.array()?, reader.array()?].map(f32::from_le_bytes));
            let bytes = reader.take(codes.dimensions)?;
            codes.grow().iter_mut().zip(bytes).for_each(|(step, byte)| *step = byte.cast_signed());
        }
        Ok(codes)
    }

    fn width(&self) -> usize {
        self.dimensions.div_ceil(LANES)
    }

    fn steps(&self, number: usize) -> &[i8] {
        &self.lanes[number * self.width()..].as_flattened()[..self.dimensions]
    }

    fn grow(&mut self) -> &mut [i8] {
        let start = self.lanes.len();
        self.lanes.resize(start + self.width(), [0; LANES]);
        self.lanes[start..].as_flattened_mut()
    }
}

impl Decoded for Codes {
    fn heap_bytes(&self) -> usize {
        self.scales_and_errors.heap_bytes() + self.lanes.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use ysearch_model::Vector;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn an_estimate_is_within_its_error_and_that_is_small(
            pairs in prop::collection::vec((0.01..1_f32, -1.0..1_f32), 1..150),
            repeats in prop::sample::select(vec![1, 1, 54]),
        ) {
            let (one, other): (Vec<_>, Vec<_>) = pairs.repeat(repeats).into_iter().unzip();
            let unit = |values: &[f32]| Vector::direction_of(values, values.len() as u32).unwrap();
            let (probe, mut codes) = (unit(&one), Codes::new(one.len() as u32));
            let vectors = [unit(&one), unit(&other)];
            vectors.iter().for_each(|vector| codes.push(vector));
            codes.estimate(&Probe::new(&probe), 0..2, |number, Estimate { product, error }| {
                let products = probe.iter().zip(&vectors[number]).map(|(a, b)| f64::from(a * b));
                assert!((products.sum::<f64>() as f32 - product).abs() <= error && error < 0.02);
            });
        }
    }
}
