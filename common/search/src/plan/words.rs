//! What words mean in an indexed field: terms, phrases, prefixes and typos.

use ysearch_model::{Analyzer, Field};

use super::{
    Condition, Group, PlanError, ScoredField, Step, Term, Text,
    resolve::{Outcome, Resolver, boosted},
    typos::{self, Typos},
};

/// How the words of a clause are to be found.
#[derive(Clone, Copy)]
pub enum Form {
    /// A word, or a phrase with this slop.
    Near(u32),
    Prefix,
    /// A prefix that may be a whole word already, which then scores higher.
    Unfinished,
    Fuzzy(u8),
}

impl Resolver<'_> {
    pub(super) fn words(&mut self, field: &Field, text: &str, form: Form, boost: f32) -> Outcome {
        let (mut words, limits) = (Vec::new(), self.limits);
        Analyzer::split(text, |word| {
            if words.len() <= limits.query_clauses {
                words.push(word.text.to_owned());
            }
        });
        limits.check_query_clauses(words.len())?;
        let Some((last, before)) = words.split_last() else { return Ok(None) };
        let boost = boosted(boost, field.weight);
        let mut either = Group::default();
        match form {
            Form::Near(slop) => return self.phrase(field, &words, slop, boost).map(Some),
            // A typo cannot be told from a word's end where a word is several tokens.
            Form::Fuzzy(edits) if edits == 0 || !before.is_empty() => {
                return self.phrase(field, &words, 0, boost).map(Some);
            }
            Form::Fuzzy(edits) => {
                either.allow(self.phrase(field, &words, 0, boost)?);
                either.allow(self.typos(field, last, edits, boost)?);
                return Ok(Some(either.into_step()));
            }
            Form::Unfinished => {
                either.allow(self.phrase(field, &words[before.len()..], 0, boost)?)
            }
            Form::Prefix => {}
        }
        let prefix = field.analyzer.without_stemming().refine(last).into_owned();
        either.allow(self.condition(Condition::Prefix(field.id, prefix), boost));
        let mut all = Group::default();
        if !before.is_empty() {
            all.require(self.phrase(field, before, 0, boost)?);
        }
        all.require(either.into_step());
        Ok(Some(all.into_step()))
    }

    fn phrase(
        &mut self,
        field: &Field,
        words: &[String],
        slop: u32,
        boost: f32,
    ) -> Result<Step, PlanError> {
        let (slot, terms) = (self.slot(field), &mut self.needs.terms);
        let number = |word: &String| {
            let key = (slot, field.analyzer.refine(word).into_owned());
            let number = *self.terms.entry(key).or_insert_with_key(|(_, text)| {
                terms.push(Term {
                    field: slot,
                    text: text.clone(),
                    needs_positions: false,
                    typos: None,
                });
                terms.len() - 1
            });
            terms[number].needs_positions |= words.len() > 1;
            number
        };
        let terms = words.iter().map(number).collect();
        self.text(Text { field: slot, terms, slop, boost })
    }

    /// The spellings share one idf, so that a rare misspelling does not outrank the common word.
    fn typos(
        &mut self,
        field: &Field,
        word: &str,
        edits: u8,
        boost: f32,
    ) -> Result<Step, PlanError> {
        let (slot, text) = (self.slot(field), field.analyzer.refine(word).into_owned());
        self.fuzzy_characters += text.chars().count();
        if self.fuzzy_characters > typos::MOST_CHARACTERS {
            return Err(PlanError::TooFuzzy(typos::MOST_CHARACTERS));
        }
        let typos = Some(Typos::new(&text, edits));
        self.needs.terms.push(Term { field: slot, text, needs_positions: false, typos });
        self.text(Text { field: slot, terms: vec![self.needs.terms.len() - 1], slop: 0, boost })
    }

    fn text(&mut self, text: Text) -> Result<Step, PlanError> {
        self.needs.texts.push(text);
        self.limits.check_set_values(self.needs.terms.len().max(self.needs.texts.len()))?;
        Ok(Step::Text(self.needs.texts.len() - 1))
    }

    fn slot(&mut self, field: &Field) -> usize {
        let fields = &mut self.needs.fields;
        fields.iter().position(|known| known.id == field.id).unwrap_or_else(|| {
            fields.push(ScoredField { id: field.id, b: field.b });
            fields.len() - 1
        })
    }
}
