//! The documents of a term or a value. Stored as a count and packed gaps; for a term, packed
//! frequencies and impacts follow. In the cache they are unpacked and cut into windows.

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_store::Decoded;

use super::impact::{self, Impact};
use crate::encoding::packed::{close_gaps, pack_lots, push_gaps, unpack};

/// How many ordinals are evaluated at a time. A window's bitsets and lengths fit the first-level
/// cache together. Impacts are stored by window, so it is part of the format.
pub const WINDOW: usize = 1 << 14;
pub const WINDOW_WORDS: usize = WINDOW / 64;
/// Entries that follow the last posting, so that a vector can be loaded at any posting.
pub const PADDING: usize = 64;
/// From this many postings on, a window also gets a bitset.
const DENSE: usize = WINDOW / 64;

#[derive(Default)]
pub struct PostingsWriter {
    numbers: Vec<u32>,
    front: Vec<Impact>,
    bytes: Vec<u8>,
}

impl PostingsWriter {
    pub fn documents(&mut self, ordinals: &[u32]) -> &[u8] {
        self.bytes.clear();
        self.bytes.varint(ordinals.len() as u64);
        let mut least = 0;
        pack_lots(ordinals, &mut self.numbers, &mut self.bytes, |lot, gaps| {
            push_gaps(lot, gaps);
            gaps[0] -= least;
            least = lot[lot.len() - 1] + 1;
        });
        &self.bytes
    }

    pub fn scored(&mut self, ordinals: &[u32], frequencies: &[u32], lengths: &[u8]) -> &[u8] {
        self.documents(ordinals);
        pack_lots(frequencies, &mut self.numbers, &mut self.bytes, |lot, more| {
            more.extend(lot.iter().map(|frequency| frequency - 1));
        });
        if ordinals.len() > impact::MOST_POSTINGS_WITHOUT {
            let mut frequencies = frequencies.iter();
            for window in by_window(ordinals) {
                let impacts = window.iter().zip(&mut frequencies).map(|(&ordinal, &frequency)| {
                    Impact { frequency, length: lengths[ordinal as usize] }
                });
                impact::write(impacts, &mut self.front, &mut self.bytes);
            }
        }
        &self.bytes
    }
}

pub fn read_ordinals(reader: &mut Reader<'_>, documents: u32) -> Result<Vec<u32>, Malformed> {
    let count = reader.varint()?;
    let mut ordinals = unpack(reader, count)?;
    close_gaps(&mut ordinals, documents)?;
    Ok(ordinals)
}

pub fn read_frequencies(reader: &mut Reader<'_>, count: usize) -> Result<Vec<u32>, Malformed> {
    let mut frequencies = unpack(reader, count)?;
    frequencies.iter_mut().for_each(|frequency| *frequency = frequency.saturating_add(1));
    Ok(frequencies)
}

fn by_window(mut ordinals: &[u32]) -> impl Iterator<Item = &[u32]> {
    std::iter::from_fn(move || {
        let last = ordinals.first()? | (WINDOW as u32 - 1);
        ordinals.split_off(..ordinals.partition_point(|&ordinal| ordinal <= last))
    })
}

#[derive(Debug, Default)]
pub struct Postings {
    /// For each window up to the last that has a posting, and for the end.
    starts: Vec<WindowStart>,
    offsets: Vec<u16>,
    /// Capped at 255, which stands for an entry of `high_frequencies`.
    frequencies: Vec<u8>,
    high_frequencies: Vec<(u32, u32)>,
    impacts: Vec<Impact>,
    bitsets: Vec<Bitset>,
}

#[derive(Clone, Copy, Debug)]
struct WindowStart {
    posting: u32,
    impact: u32,
    bitset: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Bitset {
    pub words: [u64; WINDOW_WORDS],
    /// How many bits are set before each word.
    pub ranks: [u16; WINDOW_WORDS],
}

/// The postings of one window. There is at least one.
#[derive(Clone, Copy, Debug)]
pub struct PostingsWindow<'a> {
    postings: &'a Postings,
    /// The number of the first among all the term's postings.
    pub first: usize,
    pub len: usize,
    /// Empty for a very short list.
    pub impacts: &'a [Impact],
    pub bitset: Option<&'a Bitset>,
}

impl Postings {
    pub fn from_ordinals(ascending: &[u32]) -> Self {
        let windows = ascending.last().map_or(0, |&last| last as usize / WINDOW + 1);
        let mut postings = Self {
            starts: Vec::with_capacity(windows + 1),
            offsets: Vec::with_capacity(ascending.len() + PADDING),
            ..Self::default()
        };
        for ordinals in by_window(ascending) {
            postings.start_windows(ordinals[0] as usize / WINDOW + 1);
            postings
                .offsets
                .extend(ordinals.iter().map(|ordinal| (ordinal % WINDOW as u32) as u16));
            if ordinals.len() >= DENSE {
                postings.bitsets.push(Bitset::of(ordinals));
            }
        }
        postings.start_windows(windows + 1);
        postings.offsets.extend([u16::MAX; PADDING]);
        postings.bitsets.shrink_to_fit();
        postings
    }

    pub(crate) fn decode_documents(bytes: &[u8], documents: u32) -> Result<Self, Malformed> {
        Ok(Self::from_ordinals(&read_ordinals(&mut Reader(bytes), documents)?))
    }

    pub(crate) fn decode_scored(bytes: &[u8], documents: u32) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let mut postings = Self::from_ordinals(&read_ordinals(&mut reader, documents)?);
        let frequencies = read_frequencies(&mut reader, postings.len())?;
        postings.frequencies.reserve_exact(frequencies.len() + PADDING);
        postings.frequencies.extend(frequencies.iter().map(|&frequency| frequency.min(255) as u8));
        postings.frequencies.extend([0; PADDING]);
        postings.high_frequencies.extend((0..).zip(frequencies).filter(|&(_, high)| high >= 255));
        if postings.len() > impact::MOST_POSTINGS_WITHOUT {
            for end in 1..postings.starts.len() {
                if postings.starts[end].posting > postings.starts[end - 1].posting {
                    impact::read(&mut reader, &mut postings.impacts)?;
                }
                postings.starts[end].impact = postings.impacts.len() as u32;
            }
        }
        Ok(postings)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - PADDING
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn window(&self, number: usize) -> Option<PostingsWindow<'_>> {
        let [start, end] = self.starts.get(number..)?.first_chunk()?;
        (start.posting < end.posting).then(|| PostingsWindow {
            postings: self,
            first: start.posting as usize,
            len: (end.posting - start.posting) as usize,
            impacts: &self.impacts[start.impact as usize..end.impact as usize],
            bitset: self.bitsets[start.bitset as usize..end.bitset as usize].first(),
        })
    }

    #[inline]
    pub(crate) fn frequency(&self, posting: usize) -> u32 {
        match self.frequencies[posting] {
            255 => self.high_frequency(posting as u32),
            frequency => frequency.into(),
        }
    }

    #[cold]
    fn high_frequency(&self, posting: u32) -> u32 {
        self.high_frequencies[self.high_frequencies.partition_point(|high| high.0 < posting)].1
    }

    fn start_windows(&mut self, windows: usize) {
        let (posting, bitset) = (self.offsets.len() as u32, self.bitsets.len() as u32);
        self.starts.resize(windows, WindowStart { posting, impact: 0, bitset });
    }
}

impl<'a> PostingsWindow<'a> {
    /// Ordinals less the window's first, ascending.
    #[inline]
    pub fn offsets(&self) -> &'a [u16] {
        &self.padded_offsets()[..self.len]
    }

    /// With at least [`PADDING`] more entries, which mean nothing.
    #[inline]
    pub fn padded_offsets(&self) -> &'a [u16] {
        &self.postings.offsets[self.first..]
    }

    /// A term's frequencies, capped at 255 and padded as the offsets are.
    #[inline]
    pub fn capped_frequencies(&self) -> &'a [u8] {
        &self.postings.frequencies[self.first..]
    }

    /// For a term: of the window's posting of this number.
    #[inline]
    pub fn frequency(&self, posting: usize) -> u32 {
        self.postings.frequency(self.first + posting)
    }
}

impl Bitset {
    fn of(ordinals: &[u32]) -> Self {
        let mut words = [0_u64; WINDOW_WORDS];
        for &ordinal in ordinals {
            words[ordinal as usize % WINDOW / 64] |= 1 << (ordinal % 64);
        }
        let mut before = 0;
        let ranks = words.map(|word| {
            let rank = before;
            before += word.count_ones() as u16;
            rank
        });
        Self { words, ranks }
    }
}

impl Decoded for Postings {
    fn heap_bytes(&self) -> usize {
        let Self { starts, offsets, frequencies, high_frequencies, impacts, bitsets } = self;
        [starts as &dyn Decoded, offsets, frequencies, high_frequencies, impacts, bitsets]
            .map(Decoded::heap_bytes)
            .iter()
            .sum()
    }
}
