//! What each kind of query means for each kind of field.

use std::ops::Bound;

use foldhash::HashMap;
use ysearch_model::{
    Analyzer, DocumentId, Field, FieldError, FieldKind, Limits, Query, Schema, Vector,
};
use ysearch_segment::Probe;

use super::{
    Condition, Direction, Group, Needs, Operator, PlanError, Question, Resolved, Step,
    VectorQuestion, words::Form,
};

/// Leaves room for the idf and the sum, so that no score is infinite.
const MAX_BOOST: f32 = 1e24;

/// Nothing for a clause without a token, such as `&`: it is left out, as Lucene does.
pub type Outcome = Result<Option<Step>, PlanError>;

pub fn resolve(
    schema: &Schema,
    question: &Question,
    limits: &Limits,
) -> Result<Resolved, PlanError> {
    let mut search_fields = Vec::new();
    for name in &question.search_fields {
        let target = Target::named(schema, name)?;
        if !matches!(target, Target::Field(Field { indexed: true, .. })) {
            target.whole_values()?;
        }
        if !search_fields.contains(&target) {
            search_fields.push(target);
        }
    }
    if search_fields.is_empty() {
        search_fields.extend(schema.fields.iter().filter(|field| field.indexed).map(Target::Field));
    }
    let mut resolver = Resolver {
        schema,
        limits,
        search_fields,
        needs: <_>::default(),
        terms: <_>::default(),
        fuzzy_characters: 0,
    };

    let (scored, filtering) =
        (Scope { boost: 1.0, filters: false }, Scope { boost: 0.0, filters: true });
    let mut root = Group::default();
    let mut require = |step: Option<_>| root.require(step.unwrap_or(Step::Group(<_>::default())));
    if let Some(query) = &question.query {
        require(resolver.query(query, scored)?);
    }
    if let Some(text) = &question.text {
        require(resolver.typed_text(text, question, scored)?);
    }
    if question.query.is_none() && question.text.is_none() {
        require(resolver.query(&Query::All, scored)?);
    }
    if let Some(filter) = &question.filter {
        require(resolver.query(filter, filtering)?);
    }
    let direction = question.vector.as_ref().map(|vector| direction(schema, vector)).transpose()?;
    Ok(Resolved { direction, root: root.into_step(), needs: resolver.needs, limits: *limits })
}

fn direction(schema: &Schema, question: &VectorQuestion) -> Result<Direction, PlanError> {
    let field = schema.field(&question.field)?;
    let refuse = |cause: &str| Target::Field(field).refuse(cause);
    if field.kind != FieldKind::Vector {
        return Err(refuse("it is not of the type vector; declare one that is, in the schema"));
    }
    if question.probes == Some(0) {
        return Err(refuse("`probes` is at least 1; leave it out for an exact search"));
    }
    let values = Vector::direction_of(&question.values, field.dimensions);
    let values = values.map_err(|cause| refuse(&cause.to_string()))?;
    Ok(Direction { field: field.id, probe: Probe::new(&values), values, probes: question.probes })
}

#[derive(Clone, Copy)]
struct Scope {
    boost: f32,
    filters: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Target<'a> {
    Field(&'a Field),
    Key(&'a str),
}

impl<'a> Target<'a> {
    fn named(schema: &'a Schema, name: &str) -> Result<Self, PlanError> {
        match schema.index_of(name).map(|index| &schema.fields[index]) {
            Some(field) if field.indexed || field.filterable => Ok(Self::Field(field)),
            _ if name == schema.key => Ok(Self::Key(&schema.key)),
            _ => Ok(Self::Field(schema.field(name)?)),
        }
    }

    /// The field whose values can be compared, or nothing for the key.
    fn whole_values(self) -> Result<Option<&'a Field>, PlanError> {
        match self {
            Self::Key(_) => Ok(None),
            Self::Field(field) if field.filterable => Ok(Some(field)),
            Self::Field(Field { indexed: true, .. }) => Err(self.refuse(
                "it is not filterable, so its whole value cannot be compared; search its words in the query",
            )),
            Self::Field(_) => Err(self.refuse("it is neither indexed nor filterable")),
        }
    }

    fn ordered_values(self) -> Result<&'a Field, PlanError> {
        let cause = "the key can only be compared whole, unless the schema lists it as filterable";
        self.whole_values()?.ok_or_else(|| self.refuse(cause))
    }

    fn refuse(self, cause: &str) -> PlanError {
        let field = match self {
            Self::Field(field) => &field.name,
            Self::Key(name) => name,
        };
        FieldError { field: field.to_owned(), cause: cause.to_owned() }.into()
    }
}

pub(super) struct Resolver<'a> {
    schema: &'a Schema,
    pub(super) limits: &'a Limits,
    search_fields: Vec<Target<'a>>,
    pub(super) needs: Needs,
    pub(super) terms: HashMap<(usize, String), usize>,
    pub(super) fuzzy_characters: usize,
}

impl<'a> Resolver<'a> {
    fn query(&mut self, query: &Query, scope: Scope) -> Outcome {
        let condition = match query {
            Query::All => Condition::All,
            Query::Word { field, text } => {
                return self.leaf(field.as_deref(), text, Form::Near(0), scope);
            }
            Query::Phrase { field, text, slop } => {
                return self.leaf(field.as_deref(), text, Form::Near(*slop), scope);
            }
            Query::Prefix { field, text } => {
                return self.leaf(field.as_deref(), text, Form::Prefix, scope);
            }
            Query::Fuzzy { field, text, distance } => {
                return self.leaf(field.as_deref(), text, Form::Fuzzy(*distance), scope);
            }
            Query::Range { field, lower, upper } => {
                let field = Target::named(self.schema, field)?.ordered_values()?;
                Condition::Range(field.id, bound(field, lower)?, bound(field, upper)?)
            }
            Query::In { field, values } => {
                self.limits.check_set_values(values.len())?;
                let target = self.target(field, Scope { filters: true, ..scope })?;
                one_of(target, values.iter().map(String::as_str))?
            }
            Query::Exists { field } => match Target::named(self.schema, field)? {
                Target::Key(_) => Condition::All,
                Target::Field(field) if field.indexed && !field.filterable => {
                    Condition::HasText(field.id)
                }
                target => Condition::Range(
                    target.ordered_values()?.id,
                    Bound::Unbounded,
                    Bound::Unbounded,
                ),
            },
            Query::Boost { query, factor } => {
                return self.query(query, Scope { boost: boosted(scope.boost, *factor), ..scope });
            }
            Query::Clauses { must, should, must_not } => {
                return self.clauses(must, should, must_not, scope);
            }
        };
        Ok(Some(self.condition(condition, scope.boost)))
    }

    fn clauses(
        &mut self,
        must: &[Query],
        should: &[Query],
        not: &[Query],
        scope: Scope,
    ) -> Outcome {
        let (mut group, mut keeps_a_positive) = (Group::default(), false);
        for (queries, add) in [(must, Group::require as fn(&mut _, _)), (should, Group::allow)] {
            for query in queries {
                if let Some(step) = self.query(query, scope)? {
                    add(&mut group, step);
                    keeps_a_positive = true;
                }
            }
        }
        for query in not {
            self.query(query, scope)?.into_iter().for_each(|step| group.exclude(step));
        }
        let has_positives = !(must.is_empty() && should.is_empty());
        if !has_positives && !not.is_empty() {
            group.require(self.condition(Condition::All, 0.0));
        }
        Ok((keeps_a_positive || !has_positives).then(|| group.into_step()))
    }

    /// Cuts at everything that is no part of a token, so only scripts without spaces give phrases.
    fn typed_text(&mut self, text: &str, question: &Question, scope: Scope) -> Outcome {
        let separates = |character: char| {
            !character.is_alphanumeric()
                && (character.is_ascii()
                    || Analyzer::default().tokens(character.encode_utf8(&mut [0; 4])).is_empty())
        };
        let mut group = Group::default();
        let (mut pieces, mut words) = (text.split(separates).peekable(), 0);
        while let Some(word) = pieces.next() {
            words += usize::from(!word.is_empty());
            self.limits.check_query_clauses(words)?;
            // A space behind the last word finishes it.
            let is_unfinished = question.prefix_last && pieces.peek().is_none();
            let form = if is_unfinished { Form::Unfinished } else { Form::Near(0) };
            let step = if word.is_empty() { None } else { self.bare_word(word, form, scope)? };
            match (step, question.operator) {
                (Some(step), Operator::And) => group.require(step),
                (Some(step), Operator::Or) => group.allow(step),
                (None, _) => {}
            }
        }
        Ok(Some(group.into_step()))
    }

    fn bare_word(&mut self, text: &str, form: Form, scope: Scope) -> Outcome {
        if scope.filters {
            return Err(PlanError::FilterWithoutField);
        }
        let (mut group, mut is_left_out) = (Group::default(), !self.search_fields.is_empty());
        for at in 0..self.search_fields.len() {
            match self.word(self.search_fields[at], text, form, scope) {
                Ok(None) => continue,
                Ok(Some(step)) => group.allow(step),
                // A word that is no number is just not found in a field of numbers.
                Err(PlanError::Field(_)) => {}
                Err(error) => return Err(error),
            }
            is_left_out = false;
        }
        Ok((!is_left_out).then(|| group.into_step()))
    }

    fn word(&mut self, target: Target<'a>, text: &str, form: Form, scope: Scope) -> Outcome {
        let condition = match (target, form) {
            (Target::Field(field), _) if field.indexed && !scope.filters => {
                return self.words(field, text, form, scope.boost);
            }
            (_, Form::Near(0)) => one_of(target, [text].into_iter())?,
            (_, Form::Prefix | Form::Unfinished) => Self::value_prefix(target, text)?,
            (_, Form::Near(_) | Form::Fuzzy(_)) => {
                return Err(
                    target.refuse("~ needs an indexed text field, and a query and not a filter")
                );
            }
        };
        Ok(Some(self.condition(condition, scope.boost)))
    }

    fn leaf(&mut self, field: Option<&str>, text: &str, form: Form, scope: Scope) -> Outcome {
        match field {
            Some(name) => self.word(self.target(name, scope)?, text, form, scope),
            None => self.bare_word(text, form, scope),
        }
    }

    fn value_prefix(target: Target<'_>, text: &str) -> Result<Condition, PlanError> {
        let field = target.ordered_values()?;
        if !matches!(field.kind, FieldKind::Text | FieldKind::Keyword) {
            return Err(target.refuse("only a string has a prefix; use a range"));
        }
        // No UTF-8 holds the byte 0xff.
        let end = [text.as_bytes(), &[0xff]].concat();
        Ok(Condition::Range(field.id, Bound::Included(text.into()), Bound::Excluded(end)))
    }

    /// In a filter the key is compared whole, even if it is also a text field.
    fn target(&self, name: &str, scope: Scope) -> Result<Target<'a>, PlanError> {
        match Target::named(self.schema, name)? {
            Target::Field(field)
                if scope.filters && !field.filterable && name == self.schema.key =>
            {
                Ok(Target::Key(&self.schema.key))
            }
            target => Ok(target),
        }
    }

    pub(super) fn condition(&mut self, condition: Condition, score: f32) -> Step {
        self.needs.conditions.push(condition);
        Step::Condition { condition: self.needs.conditions.len() - 1, score }
    }
}

pub fn boosted(boost: f32, factor: f32) -> f32 {
    (boost * factor).clamp(0.0, MAX_BOOST).abs()
}

fn one_of<'t>(
    target: Target<'_>,
    texts: impl Iterator<Item = &'t str>,
) -> Result<Condition, PlanError> {
    let Some(field) = target.whole_values()? else {
        return Ok(Condition::Keys(texts.map(DocumentId::of_key).collect()));
    };
    let mut keys = texts.map(|text| sort_key(field, text)).collect::<Result<Vec<_>, _>>()?;
    keys.sort_unstable();
    keys.dedup();
    Ok(Condition::Values(field.id, keys))
}

fn bound(field: &Field, bound: &Bound<String>) -> Result<Bound<Vec<u8>>, FieldError> {
    Ok(match bound {
        Bound::Included(text) => Bound::Included(sort_key(field, text)?),
        Bound::Excluded(text) => Bound::Excluded(sort_key(field, text)?),
        Bound::Unbounded => Bound::Unbounded,
    })
}

fn sort_key(field: &Field, text: &str) -> Result<Vec<u8>, FieldError> {
    let mut key = Vec::new();
    field.parse(text)?.sort_key(&mut key);
    Ok(key)
}
