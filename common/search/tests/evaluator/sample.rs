//! Random documents and queries over a small, skewed vocabulary.

use std::ops::Bound;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};
use ysearch_model::Query;
use ysearch_search::Question;

use crate::index::{Document, spell};

pub struct Sample(pub Xoshiro256PlusPlus);

impl Sample {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    /// The first words are in most documents, and the last in a few.
    fn words(&mut self, count: usize) -> Vec<u16> {
        (0..count).map(|_| 2_f32.powf(self.0.random_range(0.0..9.0)) as u16).collect()
    }

    pub fn documents(&mut self, count: usize) -> Vec<Document> {
        let (dead_share, longest) = (self.pick(&[0.0, 0.005, 0.3]), self.pick(&[4, 12, 40]));
        let document = |_| {
            let [title, body, tags] = [3, longest, 3].map(|most| {
                let count = self.0.random_range(0..most);
                self.words(count)
            });
            // Frequencies past 255 and positions past 32 have paths of their own.
            let body = if self.0.random_bool(0.002) { body.repeat(300) } else { body };
            let year = self.0.random_bool(0.9).then(|| self.0.random_range(0..100));
            Document { texts: [title, body], tags, year, is_dead: self.0.random_bool(dead_share) }
        };
        (0..count).map(document).collect()
    }

    pub fn question(&mut self) -> Question {
        let query = Some(self.tree(2, &Self::leaf));
        let filter = self.0.random_bool(0.3).then(|| self.tree(1, &Self::condition));
        Question { query, filter, ..Question::default() }
    }

    fn tree(&mut self, depth: u32, leaf: &impl Fn(&mut Self) -> Query) -> Query {
        if depth == 0 || self.0.random_bool(0.15) {
            return leaf(self);
        }
        let widest = if depth == 2 && self.0.random_bool(0.2) { 40 } else { 5 };
        let counts = [&[0, 0, 0, 1, 2, 3][..], &[0, 1, 2, 3, widest], &[0, 0, 0, 1]];
        let [must, should, must_not] = counts.map(|counts| {
            let child = |this: &mut Self| {
                let depth = if this.0.random_bool(0.2) { depth - 1 } else { 0 };
                this.tree(depth, leaf)
            };
            (0..self.pick(counts)).map(|_| child(self)).collect()
        });
        let query = Query::Clauses { must, should, must_not };
        match self.pick(&[1.0, 1.0, 1.0, 1.0, 0.0, 0.5, 30.0]) {
            1.0 => query,
            factor => Query::Boost { query: Box::new(query), factor },
        }
    }

    fn leaf(&mut self) -> Query {
        let field = self.pick(&[None, Some("title"), Some("body"), Some("body")]).map(String::from);
        match self.pick(&[0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 5]) {
            0 => self.condition(),
            1 => Query::Word { field, text: spell(&self.words(1)).concat() },
            4 => Query::Prefix { field, text: spell(&self.words(1)).concat() },
            5 => {
                let text = spell(&self.words(1)).concat() + self.pick(&["", "7", "x0"]);
                Query::Fuzzy { field, text, distance: self.pick(&[1, 1, 1, 2]) }
            }
            length => {
                let common: Vec<_> = self.words(length).iter().map(|word| word.isqrt()).collect();
                Query::Phrase {
                    field,
                    text: spell(&common).join(" "),
                    slop: self.pick(&[0, 0, 0, 1, 2, 5]),
                }
            }
        }
    }

    fn condition(&mut self) -> Query {
        match self.pick(&[0, 0, 1, 1, 2]) {
            0 => {
                let count = self.pick(&[0, 1, 1, 3, 40]);
                Query::In { field: "tag".into(), values: spell(&self.words(count)) }
            }
            1 => {
                let [lower, upper] = [0..70, 30..110].map(|years| {
                    let year = self.0.random_range(years);
                    let bound = self.pick(&[
                        Bound::Included(year),
                        Bound::Excluded(year),
                        Bound::Unbounded,
                    ]);
                    bound.map(|year: u16| year.to_string())
                });
                Query::Range { field: "year".into(), lower, upper }
            }
            _ => Query::Exists { field: self.pick(&["title", "tag"]).into() },
        }
    }
}
