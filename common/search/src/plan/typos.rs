//! The terms within an edit or two of a word. Swapping two neighbours is one edit.

use std::{fmt, sync::LazyLock};

use levenshtein_automata::{DFA, Distance, LevenshteinAutomatonBuilder, SINK_STATE};
use ysearch_segment::Verdict;

/// Over all the fuzzy words of a query and their fields. An automaton takes some 50 KB for each.
pub const MOST_CHARACTERS: usize = 512;

static ONE_EDIT: LazyLock<LevenshteinAutomatonBuilder> =
    LazyLock::new(|| LevenshteinAutomatonBuilder::new(1, true));
static TWO_EDITS: LazyLock<LevenshteinAutomatonBuilder> =
    LazyLock::new(|| LevenshteinAutomatonBuilder::new(2, true));

pub struct Typos(DFA);

impl Typos {
    pub fn new(word: &str, edits: u8) -> Self {
        Self(if edits < 2 { &ONE_EDIT } else { &TWO_EDITS }.build_dfa(word))
    }

    #[inline]
    pub fn judge(&self, term: &[u8]) -> Verdict {
        let mut state = self.0.initial_state();
        for (before, &byte) in term.iter().enumerate() {
            state = self.0.transition(state, byte);
            if state == SINK_STATE {
                return Verdict::Hopeless(before + 1);
            }
        }
        match self.0.distance(state) {
            Distance::Exact(_) => Verdict::Accepted,
            Distance::AtLeast(_) => Verdict::Rejected,
        }
    }
}

impl fmt::Debug for Typos {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Typos").finish_non_exhaustive()
    }
}
