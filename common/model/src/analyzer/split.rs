//! Normalizes text and finds its words. Each is given as a range of the normalized text.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;
use icu_properties::{
    CodePointMapData,
    props::{GeneralCategory, GeneralCategoryGroup, LineBreak},
};

pub fn split_unicode(text: &str, mut emit: impl FnMut(&str, Range<usize>)) {
    let normalized = ComposingNormalizer::new_nfkc().normalize(text);
    let folded = CaseMapper::new().fold_string(&normalized);
    let mut run_start = 0;
    for (start, character) in folded.char_indices().chain([(folded.len(), ' ')]) {
        let in_token = is_token_character(character);
        if in_token && !is_written_without_spaces(character) {
            continue;
        }
        if run_start < start {
            emit(&folded, run_start..start);
        }
        run_start = start + character.len_utf8();
        if in_token {
            emit(&folded, start..run_start);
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
#[inline]
pub fn split_ascii(text: &str, mut emit: impl FnMut(&str, Range<usize>)) {
    let mut padded = String::with_capacity(text.len() + 80);
    padded.push_str(text);
    padded.make_ascii_lowercase();
    // The last token ends within a whole chunk, and has sixteen bytes behind it.
    padded.push_str(&SPACES[text.len() % 64..]);
    padded.push_str(&SPACES[..16]);
    let level = Level::new();
    let (mut start, mut in_token) = (0, 0);
    for (number, chunk) in padded.as_bytes().as_chunks().0.iter().enumerate() {
        let inside = dispatch!(level, simd => alphanumeric_bits(simd, chunk));
        let before = inside << 1 | in_token;
        let (mut starts, mut ends) = (inside & !before, !inside & before);
        let mut open = in_token != 0;
        while ends != 0 {
            if !open {
                start = number * 64 + starts.trailing_zeros() as usize;
                starts &= starts - 1;
            }
            emit(&padded, start..number * 64 + ends.trailing_zeros() as usize);
            ends &= ends - 1;
            open = false;
        }
        if starts != 0 {
            start = number * 64 + starts.trailing_zeros() as usize;
        }
        in_token = inside >> 63;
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
            let (mut fast, mut general) = (Vec::new(), Vec::new());
            split_ascii(&text, |all, token| fast.push(all[token].to_owned()));
            split_unicode(&text, |all, token| general.push(all[token].to_owned()));
            prop_assert_eq!(fast, general);
        }
    }
}
