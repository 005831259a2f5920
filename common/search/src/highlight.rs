//! Snippets of stored text, with the places where the query's words are.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use foldhash::HashMap;
use serde_json::Value as Json;
use ysearch_model::{Analyzer, Field, FieldId, Schema};
use ysearch_segment::{Automaton, Verdict};

use crate::{
    Plan,
    plan::{Condition, Needs, Step},
};

const SNIPPET_BYTES: usize = 200;
/// How much of the room that the marks leave goes in front of them.
const LEAD_SHARE: usize = 4;

pub struct Highlighter {
    plan: Plan,
    fields: Vec<(Field, Sought)>,
}

/// What the query looks for in one field. The numbers are places in the plan's lists.
#[derive(Default)]
struct Sought {
    terms: HashMap<String, usize>,
    /// By their first terms.
    sequences: HashMap<usize, Vec<Vec<usize>>>,
    fuzzy_terms: Vec<usize>,
    prefixes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    pub field: String,
    pub text: String,
    /// Ascending ranges of the bytes of `text`.
    pub marks: Vec<Range<usize>>,
}

/// A token's place in the text as it was written, and the plan's term that it is, if any.
struct Token {
    span: Range<usize>,
    term: Option<usize>,
    /// Which part of the query it answers. It is marked if there is one.
    cause: Option<usize>,
}

impl Plan {
    pub fn highlighter(&self, schema: &Schema) -> Highlighter {
        let mut sought = BTreeMap::new();
        gather(&self.0.root, &self.0.needs, &mut sought);
        let stored = |(id, sought)| {
            Some((schema.field_by_id(id).filter(|field| field.stored)?.clone(), sought))
        };
        Highlighter { plan: self.clone(), fields: sought.into_iter().filter_map(stored).collect() }
    }
}

/// Leaves out what is negated.
fn gather(step: &Step, needs: &Needs, sought: &mut BTreeMap<FieldId, Sought>) {
    match step {
        Step::Group(group) => {
            group.must.iter().chain(&group.should).for_each(|step| gather(step, needs, sought))
        }
        Step::Condition { condition, .. } => {
            if let Condition::Prefix(field, prefix) = &needs.conditions[*condition] {
                sought.entry(*field).or_default().prefixes.push(prefix.clone());
            }
        }
        Step::Text(text) => {
            let text = &needs.texts[*text];
            let sought = sought.entry(needs.fields[text.field].id).or_default();
            if needs.terms[text.terms[0]].typos.is_some() {
                return sought.fuzzy_terms.push(text.terms[0]);
            }
            sought
                .terms
                .extend(text.terms.iter().map(|&term| (needs.terms[term].text.clone(), term)));
            // The words of a phrase with slop are marked wherever they are.
            for sequence in text.terms.chunks(if text.slop == 0 { text.terms.len() } else { 1 }) {
                sought.sequences.entry(sequence[0]).or_default().push(sequence.to_vec());
            }
        }
    }
}

impl Highlighter {
    /// One for each field in which something is found. `stored` is a document's JSON object.
    pub fn snippets(&self, stored: &str) -> Vec<Snippet> {
        let document =
            if self.fields.is_empty() { None } else { serde_json::from_str(stored).ok() };
        let snippet = |(field, sought): &(Field, Sought)| {
            let mut texts = Vec::new();
            texts_at(document.as_ref()?, &field.name, &mut texts);
            let passages = texts
                .iter()
                .filter_map(|text| best_passage(text, &self.tokens(field.analyzer, sought, text)));
            let (_, text, marks) = passages.min_by_key(|(worth, ..)| std::cmp::Reverse(*worth))?;
            Some(Snippet { field: field.name.clone(), text: text.to_owned(), marks })
        };
        self.fields.iter().filter_map(snippet).collect()
    }

    fn tokens(&self, analyzer: Analyzer, sought: &Sought, text: &str) -> Vec<Token> {
        let (terms, mut tokens) = (&self.plan.0.needs.terms, Vec::new());
        let mut add = |span: Range<usize>, word: &str| {
            let refined = analyzer.refine(word);
            let is_near = |&term: &usize| {
                terms[term].typos.as_ref().is_some_and(|typos| {
                    matches!(typos.judge(refined.as_bytes()), Verdict::Accepted)
                })
            };
            let prefix = || sought.prefixes.iter().position(|prefix| refined.starts_with(prefix));
            let cause = sought
                .fuzzy_terms
                .iter()
                .copied()
                .find(is_near)
                .or_else(|| Some(terms.len() + prefix()?));
            tokens.push(Token { span, term: sought.terms.get(&*refined).copied(), cause });
        };
        let mut lowercase = String::new();
        for span in pieces(text) {
            let piece = &text[span.clone()];
            if piece.is_ascii() {
                piece.clone_into(&mut lowercase);
                lowercase.make_ascii_lowercase();
                add(span, &lowercase);
            } else {
                Analyzer::split(piece, |word| add(span.clone(), word.text));
            }
        }
        for at in 0..tokens.len() {
            for sequence in
                tokens[at].term.and_then(|first| sought.sequences.get(&first)).into_iter().flatten()
            {
                let Some(run) = tokens.get_mut(at..at + sequence.len()) else { continue };
                if run.iter().zip(sequence).all(|(token, &term)| token.term == Some(term)) {
                    run.iter_mut().for_each(|token| token.cause = token.term);
                }
            }
        }
        tokens
    }
}

/// The scalars under a dotted name, through arrays and through members whose names have dots.
fn texts_at<'a>(value: &'a Json, name: &str, texts: &mut Vec<Cow<'a, str>>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| texts_at(item, name, texts)),
        Json::Object(members) => {
            for (member, value) in members {
                let rest = name.strip_prefix(member.as_str());
                if let Some(rest) =
                    rest.and_then(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some("")))
                {
                    texts_at(value, rest, texts);
                }
            }
        }
        Json::String(text) if name.is_empty() => texts.push(text.into()),
        Json::Number(_) | Json::Bool(_) if name.is_empty() => texts.push(value.to_string().into()),
        _ => {}
    }
}

/// Cuts a text where its tokens begin and end. Normalizing changes lengths, so the analyzer's own
/// places are of no use; it is asked instead whether two neighbours make fewer tokens together.
fn pieces(text: &str) -> Vec<Range<usize>> {
    let count = |text: &str| match text.as_bytes() {
        [ascii] => usize::from(ascii.is_ascii_alphanumeric()),
        [one, other] if text.is_ascii() => {
            usize::from(one.is_ascii_alphanumeric() || other.is_ascii_alphanumeric())
        }
        _ => {
            let mut count = 0;
            Analyzer::split(text, |_| count += 1);
            count
        }
    };
    let (mut pieces, mut before) = (Vec::<Range<usize>>::new(), (0, 0));
    for (start, character) in text.char_indices() {
        let end = start + character.len_utf8();
        let own = count(&text[start..end]);
        match pieces.last_mut() {
            _ if own == 0 => {}
            Some(last) if before.1 > 0 && count(&text[before.0..end]) < before.1 + own => {
                last.end = end
            }
            _ => pieces.push(start..end),
        }
        before = (start, own);
    }
    pieces
}

type Passage<'a> = ((usize, usize), &'a str, Vec<Range<usize>>);

/// The stretch that answers the most parts of the query, and then has the most marks.
fn best_passage<'a>(text: &'a str, tokens: &[Token]) -> Option<Passage<'a>> {
    let marked: Vec<_> = tokens.iter().filter(|token| token.cause.is_some()).collect();
    let (mut causes, mut first, mut best) = (HashMap::<_, usize>::default(), 0, None);
    for (last, token) in marked.iter().enumerate() {
        *causes.entry(token.cause).or_default() += 1;
        while first < last && token.span.end - marked[first].span.start > SNIPPET_BYTES {
            match causes.get_mut(&marked[first].cause) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = causes.remove(&marked[first].cause),
            }
            first += 1;
        }
        let worth = (causes.len(), last - first);
        if best.as_ref().is_none_or(|(most, _)| worth > *most) {
            best = Some((worth, marked[first].span.start..token.span.end));
        }
    }
    let (worth, core) = best?;
    let room = SNIPPET_BYTES.saturating_sub(core.len());
    let lead = (room / LEAD_SHARE).max(room.saturating_sub(text.len() - core.end)).min(core.start);
    let (from, to) = (core.start - lead, core.end + room - lead);
    let mut inside = tokens.iter().filter(|token| from <= token.span.start && token.span.end <= to);
    let start = if from == 0 { 0 } else { inside.clone().next()?.span.start };
    let end = if to >= text.len() { text.len() } else { inside.clone().next_back()?.span.end };

    let mut marks = Vec::<Range<usize>>::new();
    while let Some(Token { span, .. }) = inside.find(|token| token.cause.is_some()) {
        match marks.last_mut() {
            Some(last) if last.end + start >= span.start => last.end = span.end - start,
            _ => marks.push(span.start - start..span.end - start),
        }
    }
    Some((worth, &text[start..end], marks))
}

#[cfg(test)]
mod tests {
    use ysearch_model::{Limits, Query, Syntax};

    use super::*;
    use crate::Question;

    fn marked(query: &str, value: impl Into<Json>) -> String {
        let schema = r#"{"fields": [{"name": "a.b", "type": "text", "analyzer": "english-v1"}]}"#;
        let (schema, limits) = (Schema::from_json(schema).unwrap(), Limits::default());
        let query = Some(Query::parse(query, Syntax::Query, &limits).unwrap());
        let plan = Plan::new(&schema, &Question { query, ..<_>::default() }, &limits).unwrap();
        let stored = serde_json::json!({"a": {"b": value.into()}}).to_string();
        let Some(Snippet { mut text, marks, .. }) =
            plan.highlighter(&schema).snippets(&stored).pop()
        else {
            return String::new();
        };
        for mark in marks.iter().rev() {
            text.insert(mark.end, ']');
            text.insert(mark.start, '[');
        }
        text
    }

    #[test]
    fn marks_cover_just_the_words_as_they_were_written() {
        for (query, text, expected) in [
            ("go", "Go💼od luck.", "[Go]💼od luck."),
            ("strasse fin café", "Straße ﬁn cafe\u{301} ｘ", "[Straße] [ﬁn] [cafe\u{301}] ｘ"),
            ("東京", "京都と東京バナナ", "京都と[東京]バナナ"),
            ("run", "Running, runs; rune", "[Running], [runs]; rune"),
            ("\"a b\" -c", "b a b c a", "b [a] [b] c a"),
            ("pre* tpyo~1", "a prefix typo", "a [prefix] [typo]"),
            ("x", "y", ""),
        ] {
            assert_eq!(marked(query, text), expected);
        }
    }

    #[test]
    fn a_snippet_is_the_stretch_or_the_value_with_the_most_of_the_query() {
        let filler = "é word ".repeat(100);
        let snippet = marked("one two", format!("one one one {filler}two and one {filler}"));
        assert!(snippet.contains("word [two] and [one] é") && snippet.len() <= SNIPPET_BYTES + 4);
        assert_eq!(marked("one two", ["one", "two one", "two"]), "[two] [one]");
    }
}
