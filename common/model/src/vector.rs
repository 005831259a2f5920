//! Vectors as they are stored: fp16 components and one power of two, so that none overflows.

use half::{f16, slice::HalfFloatSliceExt};

use crate::wire::{Malformed, Reader};

/// The greatest component is scaled to just under 2 to this power, which leaves room below.
const SCALED_EXPONENT: i32 = 9;

#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    exponent: i8,
    components: Vec<f16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidVector {
    #[error(
        "expected a vector of {expected} numbers, as the schema's `dimensions` says, found {found}"
    )]
    Dimensions { expected: u32, found: usize },
    #[error("a vector's numbers must be finite, and below 1e38")]
    NotFinite,
    #[error("a vector of zeros has no direction, so it has no cosine; leave the field out")]
    Zero,
}

/// Checks a vector, and gives its greatest magnitude.
fn check(values: &[f32], dimensions: u32) -> Result<f32, InvalidVector> {
    if values.len() != dimensions as usize {
        return Err(InvalidVector::Dimensions { expected: dimensions, found: values.len() });
    }
    if !values.iter().all(|value| value.abs() < 1e38) {
        return Err(InvalidVector::NotFinite);
    }
    let greatest = values.iter().fold(0.0, |greatest, value| value.abs().max(greatest));
    (greatest > 0.0).then_some(greatest).ok_or(InvalidVector::Zero)
}

/// Scales to a length of one.
fn normalize(values: &mut [f32]) {
    let inverse = Vector::product(values, values).sqrt().recip();
    values.iter_mut().for_each(|value| *value = (f64::from(*value) * inverse) as f32);
}

impl Vector {
    pub fn new(values: &[f32], dimensions: u32) -> Result<Self, InvalidVector> {
        // An f64 is normal even where the f32 is not, so its bits give the exponent.
        let greatest = (f64::from(check(values, dimensions)?).to_bits() >> 52) as i32 - 1022;
        let exponent = (greatest - SCALED_EXPONENT).max(i8::MIN.into());
        let scaled: Vec<_> = values
            .iter()
            .map(|&value| (f64::from(value) * power_of_two(-exponent)) as f32)
            .collect();
        let mut components = vec![f16::ZERO; values.len()];
        components.convert_from_f32_slice(&scaled);
        Ok(Self { exponent: exponent as i8, components })
    }

    /// A query's direction, which is not rounded.
    pub fn direction_of(values: &[f32], dimensions: u32) -> Result<Vec<f32>, InvalidVector> {
        check(values, dimensions)?;
        let mut direction = values.to_vec();
        normalize(&mut direction);
        Ok(direction)
    }

    /// Summed in a fixed order, so that every processor gives the same bits.
    pub fn product(one: &[f32], other: &[f32]) -> f64 {
        let mut sums = [0.0; 8];
        let mut add = |one: &[f32], other: &[f32]| {
            for ((sum, &one), &other) in sums.iter_mut().zip(one).zip(other) {
                *sum += f64::from(one) * f64::from(other);
            }
        };
        let ((ones, one_rest), (others, other_rest)) =
            (one.as_chunks::<8>(), other.as_chunks::<8>());
        ones.iter().zip(others).for_each(|(one, other)| add(one, other));
        add(one_rest, other_rest);
        sums.iter().sum()
    }

    pub fn direction(&self) -> Vec<f32> {
        let mut direction = vec![0.0; self.components.len()];
        self.components.convert_to_f32_slice(&mut direction);
        normalize(&mut direction);
        direction
    }

    /// As they were pushed, at fp16 precision.
    pub fn values(&self) -> Vec<f32> {
        let scale = power_of_two(self.exponent.into());
        self.components.iter().map(|component| (component.to_f64() * scale) as f32).collect()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.exponent.cast_unsigned());
        out.extend(self.components.iter().flat_map(|component| component.to_le_bytes()));
    }

    pub fn decode(bytes: &[u8], dimensions: u32) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let exponent = reader.byte()?.cast_signed();
        let (components, _) = reader.take(2 * dimensions as usize)?.as_chunks();
        Ok(Self {
            exponent,
            components: components.iter().copied().map(f16::from_le_bytes).collect(),
        })
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_nans_and_other_lengths_are_refused() {
        assert_eq!(Vector::new(&[0.0; 3], 3), Err(InvalidVector::Zero));
        assert_eq!(Vector::new(&[1.0, f32::NAN], 2), Err(InvalidVector::NotFinite));
        assert_eq!(
            Vector::new(&[1.0], 2),
            Err(InvalidVector::Dimensions { expected: 2, found: 1 })
        );
    }

    #[test]
    fn any_magnitude_keeps_its_direction_and_is_rounded_only_once() {
        for magnitude in [1e-44, 1e-9, 0.1, 3.0, 100_000.0, 9e37] {
            let vector = Vector::new(&[magnitude, 0.0, -magnitude], 3).unwrap();
            assert_eq!(vector.direction(), [0.5_f32.sqrt(), 0.0, -0.5_f32.sqrt()]);
            assert!((vector.values()[0] / magnitude - 1.0).abs() < 5e-4, "{magnitude}");
            assert_eq!(Vector::new(&vector.values(), 3).unwrap().values(), vector.values());
        }
    }
}
