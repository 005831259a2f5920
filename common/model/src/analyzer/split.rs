//! Normalizes text, and lists where its words start and end in what results.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;
use icu_properties::{
    CodePointMapData,
    props::{GeneralCategory, GeneralCategoryGroup, LineBreak},
};

pub fn split_unicode(text: &str, folded: &mut String, words: &mut Vec<[u32; 2]>) {
    let normalized = ComposingNormalizer::new_nfkc().normalize(text);
    *folded = CaseMapper::new().fold_string(&normalized).into_owned();
    let mut run_start = 0;
    for (start, character) in folded.char_indices().chain([(folded.len(), ' ')]) {
        let (start, in_token) = (start as u32, is_token_character(character));
        if in_token && !is_written_without_spaces(character) {
            continue;
        }
        if run_start < start {
            words.push([run_start, start]);
        }
        run_start = start + character.len_utf8() as u32;
        if in_token {
            words.push([start, run_start]);
        }
    }
}

fn is_token_character(character: char) -> bool {
    const GROUP: GeneralCategoryGroup = GeneralCategoryGroup::Letter
        .union(GeneralCategoryGroup::Mark)
        .union(GeneralCategoryGroup::Number);
    GROUP.contains(CodePointMapData::<GeneralCategory>::new().get(character))
}

/// Chinese, Japanese, Thai and their like are the scripts in which a line may break mid-run.
fn is_written_without_spaces(character: char) -> bool {
    matches!(
        CodePointMapData::<LineBreak>::new().get(character),
        LineBreak::Ideographic
            | LineBreak::ConditionalJapaneseStarter
            | LineBreak::Nonstarter
            | LineBreak::ComplexContext
    )
}

/// [`split_unicode`] for ASCII, 64 bytes at a time.
pub fn split_ascii(text: &str, padded: &mut String, words: &mut Vec<[u32; 2]>) {
    padded.reserve(text.len() + 80);
    padded.push_str(text);
    padded.make_ascii_lowercase();
    // The last word ends within a whole chunk, and has sixteen bytes behind it.
    padded.push_str(&SPACES[text.len() % 64..]);
    padded.push_str(&SPACES[..16]);
    let level = Level::new();
    let (mut edges, mut count, mut in_word) = ([0; 1 + 64], 0, 0);
    for (chunk, first) in padded.as_bytes().as_chunks().0.iter().zip((0..).step_by(64)) {
        let inside = dispatch!(level, simd => alphanumeric_bits(simd, chunk));
        let mut bits = inside ^ (inside << 1 | in_word);
        let found = bits.count_ones() as usize;
        // Eight at a time, whether there are as many or not: the count would be mispredicted.
        for eight in edges[count..].as_chunks_mut::<8>().0.iter_mut().take(found.div_ceil(8).max(3))
        {
            for edge in eight {
                (*edge, bits) = (first + bits.trailing_zeros(), bits & bits.wrapping_sub(1));
            }
        }
        let (whole, open) = edges[..count + found].as_chunks();
        words.extend_from_slice(whole);
        (count, edges[0], in_word) = (open.len(), open.first().copied().unwrap_or(0), inside >> 63);
    }
}

const SPACES: &str = "                                                                ";

#[inline(always)]
fn alphanumeric_bits<S: Simd>(simd: S, lowercase: &[u8; 64]) -> u64 {
    let bytes = u8x64::from_slice(simd, lowercase);
    ((bytes - b'a').simd_lt(26) | (bytes - b'0').simd_lt(10)).to_bitmask()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::Analyzer;

    fn tokens(text: &str) -> String {
        Analyzer::UnicodeSimpleV1.tokens(text).join("|")
    }

    #[test]
    fn text_is_normalized_folded_and_split() {
        assert_eq!(tokens("Don't PANIC, c++ v2.0!"), "don|t|panic|c|v2|0");
        assert_eq!(tokens("Straße ＡＢ ﬁn cafe\u{301}"), "strasse|ab|fin|café");
        assert_eq!(tokens("Go💼od luck."), "go|od|luck");
        assert_eq!(tokens("हिन्दी 한국어"), "हिन्दी|한국어");
    }

    #[test]
    fn scripts_without_spaces_give_a_token_per_character() {
        assert_eq!(tokens("東京バナナx2 ｺｰﾋｰ"), "東|京|バ|ナ|ナ|x2|コ|ー|ヒ|ー");
        assert_eq!(tokens("ไทย人々"), "ไ|ท|ย|人|々");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_ascii_path_agrees_with_the_general_one(text in "([a-zA-Z0-9]{1,150}|[\\x00-\\x7f]{0,9}){0,9}") {
            let [fast, general] = [split_ascii, split_unicode].map(|split| {
                let (mut normalized, mut words) = <_>::default();
                split(&text, &mut normalized, &mut words);
                (normalized[..text.len()].to_owned(), words)
            });
            prop_assert_eq!(fast, general);
        }
    }
}
