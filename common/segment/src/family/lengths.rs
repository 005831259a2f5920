//! A text field's length in each document, as the one-byte code that Lucene uses.

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::Decoded;

use super::postings::WINDOW;
use crate::encoding::packed::{pack, unpack};

/// The codes below this are left over by the float, and stand for themselves.
const EXACT: u32 = 24;
const STRETCH: usize = 256;

/// Rounds down to four significant bits above [`EXACT`].
pub fn encode_length(tokens: u32) -> u8 {
    let Some(above) = tokens.min(i32::MAX as u32).checked_sub(EXACT) else { return tokens as u8 };
    let code = match (u32::BITS - above.leading_zeros()).checked_sub(4) {
        None => above,
        Some(shift) => (above >> shift & 7) | (shift + 1) << 3,
    };
    (EXACT + code) as u8
}

pub const fn decode_length(code: u8) -> u32 {
    let Some(above) = (code as u32).checked_sub(EXACT) else { return code as u32 };
    match (above >> 3).checked_sub(1) {
        None => EXACT + above,
        Some(shift) => EXACT + ((above & 7 | 8) << shift),
    }
}

pub fn write(codes: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack(&codes.iter().map(|&code| u32::from(code)).collect::<Vec<_>>(), &mut bytes);
    bytes
}

pub fn read(bytes: &[u8], documents: u32) -> Result<Vec<u8>, Malformed> {
    Ok(unpack(&mut Reader(bytes), documents as usize)?.iter().map(|&code| code as u8).collect())
}

#[derive(Debug)]
pub struct Lengths {
    /// Zero for a document without the field.
    codes: Vec<u8>,
    /// For each stretch, the least code but zero from its start to the end of its window.
    floors: Vec<u8>,
}

impl Lengths {
    pub(crate) fn decode(bytes: &[u8], documents: u32) -> Result<Self, Malformed> {
        let codes = read(bytes, documents)?;
        let least = |codes: &[u8]| codes.iter().map(|code| code.wrapping_sub(1)).fold(254, u8::min);
        let mut floors: Vec<u8> = codes.chunks(STRETCH).map(|codes| least(codes) + 1).collect();
        for window in floors.chunks_mut(WINDOW / STRETCH) {
            for stretch in (1..window.len()).rev() {
                window[stretch - 1] = window[stretch - 1].min(window[stretch]);
            }
        }
        Ok(Self { codes, floors })
    }

    /// The codes of a window's documents, and of those after it.
    #[inline]
    pub fn from_window(&self, window: usize) -> &[u8] {
        &self.codes[window * WINDOW..]
    }

    /// No document of the window, from this one on, has the field with a lower code.
    #[inline]
    pub fn floor(&self, window: usize, offset: u16) -> u8 {
        self.floors[(window * WINDOW + usize::from(offset)) / STRETCH]
    }
}

impl Decoded for Lengths {
    fn heap_bytes(&self) -> usize {
        self.codes.heap_bytes() + self.floors.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_gets_the_greatest_code_that_does_not_exceed_it() {
        assert_eq!(
            [39, 40, 41, 42, 1000].map(encode_length).map(decode_length),
            [39, 40, 40, 42, 984]
        );
        assert_eq!(decode_length(255), 2_013_265_944);
        for code in 1..=255 {
            assert_eq!(encode_length(decode_length(code)), code);
            assert_eq!(encode_length(decode_length(code) - 1), code - 1);
        }
    }
}
