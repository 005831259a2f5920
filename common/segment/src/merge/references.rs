//! Where each input's terms are in the output, for the forward rows.

use ysearch_model::wire::{Reader, Writer};

pub const DEAD: u32 = u32::MAX;

/// They are kept as gaps, a byte or two each, until the terms' own buffers are free again.
pub struct References {
    /// For each input, its gaps, with zero for a term that died, and one more than its last place.
    inputs: Vec<(Vec<u8>, u32)>,
    live_terms: u32,
}

impl References {
    pub fn new(inputs: usize) -> Self {
        Self { inputs: vec![<_>::default(); inputs], live_terms: 0 }
    }

    /// Takes the next term, and the inputs that have it.
    pub fn push(&mut self, inputs: &[usize], is_live: bool) {
        self.live_terms += u32::from(is_live);
        for &input in inputs {
            let Some((gaps, end)) = self.inputs.get_mut(input) else { return };
            let gap = if is_live { self.live_terms - *end } else { 0 };
            gaps.varint(gap.into());
            *end += gap;
        }
    }

    /// For each input, each of its references' place in the output, or [`DEAD`].
    pub fn places(self) -> Vec<Vec<u32>> {
        let expand = |(gaps, _): (Vec<u8>, u32)| {
            let (mut reader, mut end) = (Reader(&gaps), 0);
            let mut places = Vec::with_capacity(gaps.len());
            while let Ok(gap) = reader.varint::<u32>() {
                end += gap;
                places.push(if gap == 0 { DEAD } else { end - 1 });
            }
            places
        };
        self.inputs.into_iter().map(expand).collect()
    }
}
