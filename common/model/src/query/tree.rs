//! Queries as JSON. A node is a string in the query language, or an object with one member that
//! names its kind.

use std::{fmt, ops::Bound};

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Query, QueryError, Reading, Syntax, language};

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Kind {
    And,
    Or,
    Not,
    Bool,
    Boost,
    All,
    #[serde(alias = "term")]
    Word,
    Phrase,
    Prefix,
    Fuzzy,
    Range,
    In,
    Exists,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Occurrence {
    Must,
    Should,
    MustNot,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum BoostMember {
    Query,
    Factor,
}

macro_rules! leaves {
    ($($item:item)*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

leaves! {
    struct All {}
    struct Word { field: Option<String>, #[serde(alias = "value")] text: Literal }
    struct Phrase { field: Option<String>, text: Literal, #[serde(default)] slop: u32 }
    struct Fuzzy { field: Option<String>, text: Literal, distance: Option<u32> }
    struct Range {
        field: String,
        gt: Option<Literal>,
        gte: Option<Literal>,
        lt: Option<Literal>,
        lte: Option<Literal>,
    }
    struct In<'a> { field: String, #[serde(borrow)] values: &'a RawValue }
    struct Exists { field: String }
}

/// A string, or a number or boolean as it was written.
struct Literal(String);

struct Tree<'r, 'l> {
    reading: &'r mut Reading<'l>,
    /// Why the reading stopped, since serde's error can only carry text.
    refusal: Option<QueryError>,
}

struct Node<'t, 'r, 'l>(&'t mut Tree<'r, 'l>);
struct Nodes<'t, 'r, 'l>(&'t mut Tree<'r, 'l>);
struct Bool<'t, 'r, 'l>(&'t mut Tree<'r, 'l>);
struct Boost<'t, 'r, 'l>(&'t mut Tree<'r, 'l>);

/// Hands the next value, whatever its type, to a visitor.
struct Any<V>(V);

pub(super) fn parse(json: &str, reading: &mut Reading<'_>) -> Result<Query, QueryError> {
    let mut tree = Tree { reading, refusal: None };
    let mut parser = serde_json::Deserializer::from_str(json);
    // A level of the tree is several of JSON. `Reading::descend` bounds them.
    parser.disable_recursion_limit();
    let query =
        parser.deserialize_any(Node(&mut tree)).and_then(|query| parser.end().map(|()| query));
    query.map_err(|error| tree.refusal.unwrap_or_else(|| QueryError::Tree(error.to_string())))
}

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for Any<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        match json.as_bytes().first() {
            Some(b'"') => serde_json::from_str(json).map(Self).map_err(D::Error::custom),
            Some(b'{' | b'[' | b'n') => {
                Err(D::Error::custom("expected a string, number or boolean"))
            }
            _ => Ok(Self(json.to_owned())),
        }
    }
}

impl Tree<'_, '_> {
    fn check<T, E: Error>(&mut self, step: Result<T, impl Into<QueryError>>) -> Result<T, E> {
        step.map_err(|error| {
            self.refusal = Some(error.into());
            E::custom("refused")
        })
    }

    fn branch<T, E: Error>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let descended = self.reading.descend();
        self.check(descended)?;
        let value = read(self)?;
        self.reading.ascend();
        Ok(value)
    }

    fn count_clause<E: Error>(&mut self) -> Result<(), E> {
        let counted = self.reading.count_clause();
        self.check(counted)
    }

    fn leaf<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
        &mut self,
        node: &mut A,
    ) -> Result<T, A::Error> {
        self.count_clause()?;
        node.next_value()
    }

    fn set<E: Error>(&mut self, In { field, values }: In<'_>) -> Result<Query, E> {
        // Counted first, which takes no memory.
        let counted: Vec<IgnoredAny> = serde_json::from_str(values.get()).map_err(E::custom)?;
        self.check(self.reading.limits.check_set_values(counted.len()))?;
        let values: Vec<Literal> = serde_json::from_str(values.get()).map_err(E::custom)?;
        Ok(Query::In { field, values: values.into_iter().map(|value| value.0).collect() })
    }
}

impl Range {
    fn into_query(self) -> Result<Query, &'static str> {
        let bound = |excluded, included| match (excluded, included) {
            (None, None) => Ok(Bound::Unbounded),
            (Some(Literal(text)), None) => Ok(Bound::Excluded(text)),
            (None, Some(Literal(text))) => Ok(Bound::Included(text)),
            _ => Err("a range takes one of `gt` and `gte`, and one of `lt` and `lte`"),
        };
        match (bound(self.gt, self.gte)?, bound(self.lt, self.lte)?) {
            (Bound::Unbounded, Bound::Unbounded) => Err("a range needs `gt`, `gte`, `lt` or `lte`"),
            (lower, upper) => Ok(Query::Range { field: self.field, lower, upper }),
        }
    }
}

impl<'de> Visitor<'de> for Node<'_, '_, '_> {
    type Value = Query;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a query: a string, or an object such as {\"and\": […]}")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Query, E> {
        let query = language::parse(text, self.0.reading);
        self.0.check(query)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut node: A) -> Result<Query, A::Error> {
        let one_member =
            || A::Error::custom("a node has exactly one member, such as `and` or `in`");
        let tree = self.0;
        let query = match node.next_key()?.ok_or_else(one_member)? {
            Kind::And => match tree.branch(|tree| node.next_value_seed(Any(Nodes(tree))))? {
                // Logic says that it matches everything, which a filter must not do by accident.
                must if must.is_empty() => return Err(A::Error::custom("`and` is empty")),
                must => Query::clauses(must, Vec::new(), Vec::new()),
            },
            Kind::Or => {
                let should = tree.branch(|tree| node.next_value_seed(Any(Nodes(tree))))?;
                if should.is_empty() {
                    tree.count_clause()?;
                }
                Query::clauses(Vec::new(), should, Vec::new())
            }
            Kind::Not => tree.branch(|tree| node.next_value_seed(Any(Node(tree))))?.negated(),
            Kind::Bool => tree.branch(|tree| node.next_value_seed(Any(Bool(tree))))?,
            Kind::Boost => tree.branch(|tree| node.next_value_seed(Any(Boost(tree))))?,
            Kind::All => tree.leaf(&mut node).map(|All {}| Query::All)?,
            Kind::Word => {
                let Word { field, text } = tree.leaf(&mut node)?;
                Query::Word { field, text: text.0 }
            }
            Kind::Phrase => {
                let Phrase { field, text, slop } = tree.leaf(&mut node)?;
                Query::Phrase { field, text: text.0, slop }
            }
            Kind::Prefix => {
                let Word { field, text } = tree.leaf(&mut node)?;
                Query::Prefix { field, text: text.0 }
            }
            Kind::Fuzzy => {
                let Fuzzy { field, text, distance } = tree.leaf(&mut node)?;
                Query::fuzzy(field, text.0, distance).map_err(A::Error::custom)?
            }
            Kind::Range => Range::into_query(tree.leaf(&mut node)?).map_err(A::Error::custom)?,
            Kind::In => tree.leaf(&mut node).and_then(|set| tree.set(set))?,
            Kind::Exists => tree.leaf(&mut node).map(|Exists { field }| Query::Exists { field })?,
        };
        node.next_key::<IgnoredAny>()?.map_or(Ok(query), |_| Err(one_member()))
    }
}

impl<'de> Visitor<'de> for Nodes<'_, '_, '_> {
    type Value = Vec<Query>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array of queries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut nodes: A) -> Result<Vec<Query>, A::Error> {
        std::iter::from_fn(|| nodes.next_element_seed(Any(Node(self.0))).transpose()).collect()
    }
}

impl<'de> Visitor<'de> for Bool<'_, '_, '_> {
    type Value = Query;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with `must`, `should` or `must_not`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Query, A::Error> {
        let mut lists: [Option<Vec<Query>>; 3] = Default::default();
        while let Some(occurrence) = members.next_key::<Occurrence>()? {
            let nodes = members.next_value_seed(Any(Nodes(self.0)))?;
            lists[occurrence as usize].get_or_insert_default().extend(nodes);
        }
        if lists.iter().flatten().all(Vec::is_empty) {
            return Err(A::Error::custom("`bool` has no clause"));
        }
        let [must, mut should, must_not] = lists;
        let mut must = must.unwrap_or_default();
        // A filter has no score for `should` to add to, and to ignore it would let more through.
        if let Some(should) = should.take_if(|_| self.0.reading.syntax == Syntax::Filter) {
            must.push(Query::clauses(Vec::new(), should, Vec::new()));
        }
        Ok(Query::clauses(must, should.unwrap_or_default(), must_not.unwrap_or_default()))
    }
}

impl<'de> Visitor<'de> for Boost<'_, '_, '_> {
    type Value = Query;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with `query` and `factor`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Query, A::Error> {
        let (mut query, mut factor) = (None, None);
        while let Some(member) = members.next_key()? {
            match member {
                BoostMember::Query => query = Some(members.next_value_seed(Any(Node(self.0)))?),
                BoostMember::Factor => factor = Some(members.next_value()?),
            }
        }
        let query = query.ok_or_else(|| A::Error::missing_field("query"))?;
        let factor = factor.ok_or_else(|| A::Error::missing_field("factor"))?;
        query.boosted(factor).map_err(A::Error::custom)
    }
}
