//! The terms without which a plan cannot match, for ruling documents out before it is evaluated.

use ysearch_segment::term_hash;

use crate::{
    Plan,
    plan::{Group, Needs, Step},
};

impl Plan {
    /// Sets of term hashes. A match has a term of each set.
    pub fn necessary_terms(&self) -> Vec<Vec<u32>> {
        necessary(&self.0.root, &self.0.needs)
    }
}

fn necessary(step: &Step, needs: &Needs) -> Vec<Vec<u32>> {
    match step {
        Step::Text(text) => {
            let terms = needs.texts[*text].terms.iter().map(|&term| &needs.terms[term]);
            let exact = terms.filter(|term| term.typos.is_none());
            exact
                .map(|term| vec![term_hash(needs.fields[term.field].id, term.text.as_bytes())])
                .collect()
        }
        Step::Condition { .. } => Vec::new(),
        Step::Group(Group { must, .. }) if !must.is_empty() => {
            must.iter().flat_map(|step| necessary(step, needs)).collect()
        }
        // Any choice of a set from each alternative is necessary. Taking them side by side keeps
        // both words of a phrase that is looked for in two fields.
        Step::Group(Group { should, .. }) => {
            let alternatives = Vec::from_iter(should.iter().map(|step| necessary(step, needs)));
            let sets = alternatives.iter().map(Vec::len).min().unwrap_or(1);
            let union = |at| {
                alternatives
                    .iter()
                    .flat_map(|sets: &Vec<Vec<u32>>| &sets[at] as &[u32])
                    .copied()
                    .collect()
            };
            (0..sets).map(union).collect()
        }
    }
}
