//! Analyzers turn text into tokens: they split it into words, and refine each word into a term.
//! Their output is part of the stored format, so a change in behaviour needs a new name.

mod split;

use std::{borrow::Cow, str::FromStr};

use frostem::{Algorithm, Stemmer};
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Analyzer {
    /// NFKC, case folding, then runs of letters, marks and digits.
    #[default]
    UnicodeSimpleV1,
    /// The same, without accents.
    UnicodeFoldedV1,
    /// Snowball stemming, which needs the accents, and then none.
    StemmedV1(Algorithm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub text: &'a str,
    /// The token and whatever lies behind it in memory, for a load of a fixed width.
    pub onward: &'a [u8],
    /// Counts the tokens of one text from zero.
    pub position: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no analyzer {0:?}; the analyzers are: {names}",
    names = Vec::from_iter(Analyzer::all().map(Analyzer::name)).join(", ")
)]
pub struct UnknownAnalyzer(String);

/// No word is longer, and some stemmers take quadratic time.
const LONGEST_STEMMED_BYTES: usize = 256;

impl Analyzer {
    fn all() -> impl Iterator<Item = Self> {
        let stemmed = Algorithm::all().iter().copied().map(Self::StemmedV1);
        [Self::UnicodeSimpleV1, Self::UnicodeFoldedV1].into_iter().chain(stemmed)
    }

    pub fn name(self) -> String {
        let stem = match self {
            Self::UnicodeSimpleV1 => "unicode-simple",
            Self::UnicodeFoldedV1 => "unicode-folded",
            Self::StemmedV1(language) => language.name(),
        };
        format!("{stem}-v1")
    }

    /// The words, before they are refined. Every analyzer splits alike.
    #[inline]
    pub fn split(text: &str, mut emit: impl FnMut(Token<'_>)) {
        let (mut normalized, mut words) =
            (String::new(), Vec::with_capacity(text.len().min(4096) / 2 + 1));
        let split = if text.is_ascii() { split::split_ascii } else { split::split_unicode };
        split(text, &mut normalized, &mut words);
        // A loop of its own, in which the caller's lookups can wait for memory together.
        for ([start, end], position) in words.into_iter().zip(0..) {
            let onward = &normalized[start as usize..];
            emit(Token {
                onward: onward.as_bytes(),
                text: &onward[..(end - start) as usize],
                position,
            });
        }
    }

    /// A word's term. It is never empty.
    pub fn refine(self, word: &str) -> Cow<'_, str> {
        let term = match self {
            Self::UnicodeSimpleV1 => word.into(),
            Self::StemmedV1(language) if word.len() <= LONGEST_STEMMED_BYTES => {
                without_accents(Stemmer::new(language).stem(word))
            }
            _ => without_accents(word.into()),
        };
        if term.is_empty() { word.into() } else { term }
    }

    /// For the start of a word, which cannot be stemmed.
    pub fn without_stemming(self) -> Self {
        if matches!(self, Self::StemmedV1(_)) { Self::UnicodeFoldedV1 } else { self }
    }

    pub fn analyze(self, text: &str, mut emit: impl FnMut(Token<'_>)) {
        Self::split(text, |word| {
            let text = &*self.refine(word.text);
            emit(Token { text, onward: text.as_bytes(), position: word.position });
        });
    }

    pub fn tokens(self, text: &str) -> Vec<String> {
        let mut tokens = Vec::new();
        self.analyze(text, |token| tokens.push(token.text.to_owned()));
        tokens
    }
}

impl FromStr for Analyzer {
    type Err = UnknownAnalyzer;

    fn from_str(name: &str) -> Result<Self, UnknownAnalyzer> {
        let known = Self::all().find(|analyzer| analyzer.name() == name);
        known.ok_or_else(|| UnknownAnalyzer(name.to_owned()))
    }
}

/// Drops the accents of Latin, Greek and Cyrillic. In other scripts a mark may be a vowel.
fn without_accents(word: Cow<'_, str>) -> Cow<'_, str> {
    if word.is_ascii() {
        return word;
    }
    let decomposed = DecomposingNormalizer::new_nfd().normalize_iter(word.chars());
    let bare = decomposed.filter_map(|character| match character {
        '\u{300}'..='\u{36f}' => None,
        // These do not decompose.
        'ø' => Some('o'),
        'ł' => Some('l'),
        'đ' => Some('d'),
        'ħ' => Some('h'),
        'ı' => Some('i'),
        other => Some(other),
    });
    ComposingNormalizer::new_nfc().normalize_iter(bare).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(analyzer: &str, text: &str) -> String {
        analyzer.parse::<Analyzer>().unwrap().tokens(text).join("|")
    }

    #[test]
    fn folding_drops_accents_and_keeps_the_marks_that_are_vowels() {
        let text = "Crème Brûlée Łódź İzmir Ἀθῆναι हिन्दी 한국어 バ";
        assert_eq!(
            tokens("unicode-folded-v1", text),
            "creme|brulee|lodz|izmir|αθηναι|हिन्दी|한국어|バ"
        );
        assert_eq!(tokens("unicode-folded-v1", "a \u{301}"), "a|\u{301}");
    }

    #[test]
    fn a_language_stems_and_then_folds() {
        assert_eq!(tokens("english-v1", "Running runs, cafés"), "run|run|cafe");
        assert_eq!(tokens("french-v1", "élevées élevé"), "elev|elev");
        assert_eq!(tokens("german-v1", "Häuser Haus"), "haus|haus");
    }

    #[test]
    fn every_analyzer_goes_by_its_name_and_takes_any_script() {
        for analyzer in Analyzer::all() {
            assert_eq!(analyzer.name().parse(), Ok(analyzer));
            assert_eq!(analyzer.tokens("ǰ العربية ελληνικά русский தமிழ் 東 s").len(), 7);
        }
        let error = "klingon-v1".parse::<Analyzer>().unwrap_err().to_string();
        assert!(error.contains("unicode-folded-v1") && error.contains("turkish-v1"), "{error}");
    }
}
