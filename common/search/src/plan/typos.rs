//! The terms within an edit or two of a word. Swapping two neighbours is one edit.

use std::{
    fmt,
    sync::{LazyLock, OnceLock},
};

use levenshtein_automata::{DFA, Distance, LevenshteinAutomatonBuilder, SINK_STATE};
use ysearch_segment::{Automaton, Verdict};

/// Over all the fuzzy words of a query and their fields. An automaton takes some 50 KB for each.
pub const MOST_CHARACTERS: usize = 512;

static ONE_EDIT: LazyLock<LevenshteinAutomatonBuilder> =
    LazyLock::new(|| LevenshteinAutomatonBuilder::new(1, true));
static TWO_EDITS: LazyLock<LevenshteinAutomatonBuilder> =
    LazyLock::new(|| LevenshteinAutomatonBuilder::new(2, true));

pub struct Typos {
    dfa: DFA,
    /// For each state, a bit for each byte that leaves some hope. Few states are ever asked about.
    hopeful: Vec<OnceLock<[u128; 2]>>,
}

impl Typos {
    pub fn new(word: &str, edits: u8) -> Self {
        let dfa = if edits < 2 { &ONE_EDIT } else { &TWO_EDITS }.build_dfa(word);
        Self { hopeful: vec![OnceLock::new(); dfa.num_states()], dfa }
    }

    /// The least hopeful byte from `least` on.
    fn next_byte(&self, state: u32, least: u32) -> Option<u8> {
        let [low, high] = self.hopeful[state as usize].get_or_init(|| {
            let bit = |byte: u8| {
                u128::from(self.dfa.transition(state, byte) != SINK_STATE) << (byte % 128)
            };
            [0..=127, 128..=255].map(|bytes| bytes.map(bit).sum())
        });
        let [low, high] = [
            low & u128::MAX.unbounded_shl(least),
            high & u128::MAX.unbounded_shl(least.saturating_sub(128)),
        ];
        u8::try_from(if low == 0 { 128 + high.trailing_zeros() } else { low.trailing_zeros() }).ok()
    }
}

impl Automaton for Typos {
    fn advance(&self, string: &mut Vec<u8>) -> bool {
        // The last place where a greater byte would do, and the state before it.
        let (mut state, mut turn) = (self.dfa.initial_state(), None);
        for (at, &byte) in string.iter().enumerate() {
            turn = self
                .next_byte(state, u32::from(byte) + 1)
                .map(|greater| (at, state, greater))
                .or(turn);
            state = self.dfa.transition(state, byte);
            if state == SINK_STATE {
                break;
            }
        }
        if state == SINK_STATE {
            let Some((at, before, greater)) = turn else { return false };
            string.truncate(at);
            string.push(greater);
            state = self.dfa.transition(before, greater);
        }
        while let (Distance::AtLeast(_), Some(least)) =
            (self.dfa.distance(state), self.next_byte(state, 0))
        {
            string.push(least);
            state = self.dfa.transition(state, least);
        }
        true
    }

    #[inline]
    fn judge(&self, term: &[u8]) -> Verdict {
        let mut state = self.dfa.initial_state();
        for (before, &byte) in term.iter().enumerate() {
            state = self.dfa.transition(state, byte);
            if state == SINK_STATE {
                return Verdict::Hopeless(before + 1);
            }
        }
        match self.dfa.distance(state) {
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
