//! The scores of chosen documents, and what they are made of.

use serde::Serialize;
use ysearch_model::{FieldId, Schema};
use ysearch_segment::WINDOW;

use crate::{
    Hit, Prepared, Statistics,
    bm25::Scorer,
    plan::{Condition, Step},
    window::{Batch, Clause, Found, Window},
};

/// One clause's part of a score.
#[derive(Clone, Debug, Serialize)]
struct Contribution {
    clause: String,
    score: f32,
    /// A word or a phrase tends to `boost` times `idf` as it grows more frequent in the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    boost: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idf: Option<f32>,
}

impl Prepared {
    /// Gives hits that were chosen in another way the scores that ranking would give them.
    pub fn score(&self, statistics: &Statistics, hits: &mut [Hit]) {
        let mut in_order: Vec<_> = hits.iter_mut().collect();
        in_order.sort_unstable_by_key(|hit| (hit.segment, hit.ordinal));
        let window_of = |hit: &Hit| (hit.segment, hit.ordinal as usize / WINDOW);
        let mut probe = Probe::default();
        self.with_scorers(statistics, |scorers| {
            for hits in in_order.chunk_by_mut(|one, other| window_of(one) == window_of(other)) {
                let Some(clause) = self.window_of(hits[0], scorers).and_then(Window::open) else {
                    continue;
                };
                hits.iter_mut()
                    .for_each(|hit| hit.score = probe.score(&clause, hit).unwrap_or(0.0));
            }
        });
    }

    /// For each hit, a JSON array of the clauses whose scores add up to its own.
    pub fn explain(&self, schema: &Schema, statistics: &Statistics, hits: &[Hit]) -> Vec<String> {
        let mut probe = Probe::default();
        self.with_scorers(statistics, |scorers| {
            let explain = |hit: &Hit| {
                let mut parts = Vec::new();
                if let Some(window) = self.window_of(hit, scorers) {
                    probe.explain(window, &self.plan.0.root, hit, schema, &mut parts);
                }
                serde_json::to_string(&parts).expect("it has only string keys")
            };
            hits.iter().map(explain).collect()
        })
    }

    fn window_of<'a>(&'a self, hit: &Hit, scorers: &'a [Scorer<'a>]) -> Option<Window<'a>> {
        let index =
            self.segments.binary_search_by_key(&hit.segment, |loaded| loaded.live.segment().id());
        let (segment, number) = (&self.segments[index.ok()?], hit.ordinal as usize / WINDOW);
        Some(Window { plan: &self.plan.0, segment, number, scorers: Some(scorers) })
    }
}

#[derive(Default)]
struct Probe {
    batch: Batch,
    found: Found,
}

impl Probe {
    fn score(&mut self, clause: &Clause<'_>, hit: &Hit) -> Option<f32> {
        let Self { batch, found } = self;
        (batch.len, batch.offsets[0], batch.sums[0]) =
            (1, (hit.ordinal as usize % WINDOW) as u16, 0.0);
        clause.find(batch, f64::NEG_INFINITY, found);
        (found.len == 1).then_some(found.sums[0] as f32)
    }

    fn explain<'a>(
        &mut self,
        window: Window<'a>,
        step: &'a Step,
        hit: &Hit,
        schema: &Schema,
        parts: &mut Vec<Contribution>,
    ) {
        let score = window.open_step(step).and_then(|clause| self.score(&clause, hit));
        let Some(score) = score.filter(|&score| score > 0.0) else { return };
        let needs = &window.plan.needs;
        let name = |id: FieldId| schema.field_by_id(id).map_or("?", |field| &field.name);
        match step {
            Step::Group(group) => {
                for step in group.must.iter().chain(&group.should) {
                    self.explain(window, step, hit, schema, parts);
                }
            }
            Step::Text(at) => {
                let text = &needs.texts[*at];
                let words = Vec::from_iter(text.terms.iter().map(|&term| &*needs.terms[term].text))
                    .join(" ");
                let words = match (&text.terms[..], text.slop) {
                    (&[only], _) if needs.terms[only].typos.is_some() => words + "~",
                    ([_], _) => words,
                    (_, 0) => format!("\"{words}\""),
                    (_, slop) => format!("\"{words}\"~{slop}"),
                };
                let idf = window.scorers.map(|scorers| scorers[*at].weight / text.boost);
                let clause = format!("{}:{words}", name(needs.fields[text.field].id));
                parts.push(Contribution { clause, score, boost: Some(text.boost), idf });
            }
            Step::Condition { condition, .. } => {
                let clause = match &needs.conditions[*condition] {
                    Condition::Prefix(id, prefix) => format!("{}:{prefix}*", name(*id)),
                    Condition::Values(id, _)
                    | Condition::Range(id, ..)
                    | Condition::HasText(id) => name(*id).to_owned(),
                    Condition::Keys(_) => schema.key.clone(),
                    _ => "*".to_owned(),
                };
                parts.push(Contribution { clause, score, boost: None, idf: None });
            }
        }
    }
}
