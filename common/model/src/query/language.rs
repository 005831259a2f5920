//! The query language, by recursive descent. From the loosest binding to the tightest:
//!
//! ```text
//! sequence    = disjunction+
//! disjunction = conjunction ("OR" conjunction)*
//! conjunction = signed ("AND" signed)*               a filter may leave the AND out
//! signed      = ("+" | "-" | "NOT")* [field ":"] atom ["^" number]
//! atom        = "(" sequence ")" | range | comparison | phrase ["~" slop] | word ["*" | "~" edits]
//! ```

use std::ops::Bound;

use super::{Query, QueryError, Reading, Syntax};

type Parsed<T> = Result<T, QueryError>;

const AND: [&str; 2] = ["AND", "&&"];
const OR: [&str; 2] = ["OR", "||"];

enum Signed {
    Plain(Query),
    Required(Query),
    Excluded(Query),
}

#[derive(Default)]
struct Group {
    must: Vec<Query>,
    should: Vec<Query>,
    must_not: Vec<Query>,
}

struct Parser<'t, 'r, 'l> {
    text: &'t str,
    rest: &'t str,
    reading: &'r mut Reading<'l>,
}

pub(super) fn parse(text: &str, reading: &mut Reading<'_>) -> Parsed<Query> {
    let mut parser = Parser { text, rest: text.trim_start(), reading };
    if parser.rest.is_empty() {
        parser.reading.count_clause()?;
        let is_filter = parser.reading.syntax == Syntax::Filter;
        return if is_filter { Err(QueryError::EmptyFilter) } else { Ok(Query::All) };
    }
    let query = parser.sequence(None)?;
    if parser.rest.is_empty() { Ok(query) } else { Err(parser.error("this ) closes nothing")) }
}

impl Signed {
    fn into_query(self) -> Query {
        match self {
            Self::Plain(query) | Self::Required(query) => query,
            Self::Excluded(query) => query.negated(),
        }
    }
}

impl Group {
    fn into_query(self) -> Query {
        Query::clauses(self.must, self.should, self.must_not)
    }
}

impl<'t> Parser<'t, '_, '_> {
    fn sequence(&mut self, field: Option<&str>) -> Parsed<Query> {
        let mut group = Group::default();
        loop {
            self.disjunction(field, &mut group)?;
            if self.at_group_end() {
                return Ok(group.into_query());
            }
        }
    }

    /// `a -b` excludes `b` from the whole group, where `a OR -b` offers everything but `b`.
    fn disjunction(&mut self, field: Option<&str>, group: &mut Group) -> Parsed<()> {
        let mut follows_or = false;
        loop {
            let clause = self.conjunction(field)?;
            let precedes_or = self.operator(&OR);
            match clause {
                Signed::Excluded(query) if !follows_or && !precedes_or => {
                    group.must_not.push(query)
                }
                Signed::Required(query) if self.reading.syntax == Syntax::Query => {
                    group.must.push(query);
                }
                clause => group.should.push(clause.into_query()),
            }
            if !precedes_or {
                return Ok(());
            }
            follows_or = true;
        }
    }

    fn conjunction(&mut self, field: Option<&str>) -> Parsed<Signed> {
        let first = self.signed(field)?;
        if !self.and() {
            return Ok(first);
        }
        let mut group = Group::default();
        let mut add = |clause| match clause {
            Signed::Plain(query) | Signed::Required(query) => group.must.push(query),
            Signed::Excluded(query) => group.must_not.push(query),
        };
        add(first);
        loop {
            add(self.signed(field)?);
            if !self.and() {
                return Ok(Signed::Plain(group.into_query()));
            }
        }
    }

    /// Whether an AND comes next, written or implied.
    fn and(&mut self) -> bool {
        self.operator(&AND)
            || self.reading.syntax == Syntax::Filter
                && !self.at_group_end()
                && self.after_operator(&OR).is_none()
    }

    fn signed(&mut self, field: Option<&str>) -> Parsed<Signed> {
        self.skip_space();
        // A sign with a space after it is punctuation, as in `this - that`.
        let is_sign = |rest: &&str| rest.starts_with(|next: char| !next.is_whitespace());
        let sign: fn(Query) -> Signed =
            if let Some(rest) = self.rest.strip_prefix('+').filter(is_sign) {
                self.rest = rest;
                Signed::Required
            } else if let Some(rest) = self.rest.strip_prefix(['-', '!']).filter(is_sign) {
                self.rest = rest;
                Signed::Excluded
            } else if self.operator(&["NOT"]) {
                Signed::Excluded
            } else {
                return self.clause(field).map(Signed::Plain);
            };
        self.reading.descend()?;
        let query = self.signed(field)?.into_query();
        self.reading.ascend();
        Ok(sign(query))
    }

    fn clause(&mut self, outer_field: Option<&str>) -> Parsed<Query> {
        if self.after_operator(&AND).or(self.after_operator(&OR)).is_some() {
            return Err(self.error("expected a word before this operator"));
        }
        let field = self.field()?;
        let query = self.atom(field.as_deref().or(outer_field))?;
        if !self.eat('^') {
            return Ok(query);
        }
        let start = self.rest;
        let factor = self.number().parse().map_err(|_| self.error_at(start, "expected a boost"))?;
        query.boosted(factor).map_err(|cause| self.error_at(start, cause))
    }

    fn field(&mut self) -> Parsed<Option<String>> {
        let start = self.rest;
        if self.rest.starts_with("*:*") {
            self.rest = &self.rest[2..];
            return Ok(None);
        }
        let name = match self.rest.chars().next() {
            Some('(' | '[' | '{' | '<' | '>') => return Ok(None),
            _ => self.literal(|character| character == ':' || ends_word(character))?,
        };
        if self.rest.len() < start.len() && self.eat(':') {
            self.skip_space();
            return Ok(Some(name));
        }
        self.rest = start;
        Ok(None)
    }

    fn atom(&mut self, field: Option<&str>) -> Parsed<Query> {
        let start = self.rest;
        if self.eat('(') {
            self.reading.descend()?;
            let query = self.sequence(field)?;
            self.reading.ascend();
            let closed = self.eat(')').then_some(query);
            return closed.ok_or_else(|| self.error_at(start, "this ( is never closed"));
        }
        self.reading.count_clause()?;
        match (self.rest.chars().next(), field.map(str::to_owned)) {
            (Some('[' | '{'), Some(field)) => self.range(field),
            (Some('<' | '>'), Some(field)) => self.comparison(field),
            (Some('[' | '{'), None) => {
                Err(self.error("a range needs a field, as in year:[1 TO 5]"))
            }
            (Some('"'), field) => {
                let text = self.literal(ends_word)?;
                let slop = if self.eat('~') { self.distance()?.unwrap_or(0) } else { 0 };
                Ok(Query::Phrase { field, text, slop })
            }
            (_, field) => self.word(field),
        }
    }

    fn word(&mut self, field: Option<String>) -> Parsed<Query> {
        let text = self.literal(|character| character == '*' || ends_word(character))?;
        let mark = self.rest;
        if self.eat('*') {
            if self.rest.starts_with(|next| !ends_word(next)) {
                return Err(
                    self.error_at(mark, "* can only end a word; write \\* for the character")
                );
            }
            return Ok(match (text.is_empty(), field) {
                (true, None) => Query::All,
                (true, Some(field)) => Query::Exists { field },
                (false, field) => Query::Prefix { field, text },
            });
        }
        if text.is_empty() {
            return Err(self.error("expected a word, a phrase or a bracket"));
        }
        if !self.eat('~') {
            return Ok(Query::Word { field, text });
        }
        Query::fuzzy(field, text, self.distance()?).map_err(|cause| self.error_at(mark, cause))
    }

    fn range(&mut self, field: String) -> Parsed<Query> {
        let includes_lower = self.rest.starts_with('[');
        self.rest = &self.rest[1..];
        let lower = self.range_end()?;
        if !self.operator(&["TO", "to"]) {
            return Err(self.error("expected TO"));
        }
        let upper = self.range_end()?;
        let includes_upper = self.eat(']');
        if !includes_upper && !self.eat('}') {
            return Err(self.error("expected ] or } to close the range"));
        }
        let (lower, upper) = (bound(lower, includes_lower), bound(upper, includes_upper));
        Ok(Query::Range { field, lower, upper })
    }

    /// None stands for `*`.
    fn range_end(&mut self) -> Parsed<Option<String>> {
        self.skip_space();
        let ends = |character: char| character.is_whitespace() || "]}".contains(character);
        let end = if self.eat('*') { None } else { Some(self.value(ends)?) };
        self.skip_space();
        Ok(end)
    }

    fn comparison(&mut self, field: String) -> Parsed<Query> {
        let is_lower = self.rest.starts_with('>');
        self.rest = &self.rest[1..];
        let inclusive = self.eat('=');
        self.skip_space();
        let end = bound(Some(self.value(ends_word)?), inclusive);
        let (lower, upper) =
            if is_lower { (end, Bound::Unbounded) } else { (Bound::Unbounded, end) };
        Ok(Query::Range { field, lower, upper })
    }

    fn value(&mut self, ends: impl Fn(char) -> bool) -> Parsed<String> {
        let start = self.rest;
        let value = self.literal(ends)?;
        if self.rest.len() < start.len() { Ok(value) } else { Err(self.error("expected a value")) }
    }

    /// Text in quotes, or else up to a character that `ends` it, with its escapes undone.
    fn literal(&mut self, ends: impl Fn(char) -> bool) -> Parsed<String> {
        let start = self.rest;
        let is_quoted = self.eat('"');
        let ends = |character| if is_quoted { character == '"' } else { ends(character) };
        let mut literal = String::new();
        loop {
            literal.push_str(self.take_while(|character| character != '\\' && !ends(character)));
            let Some(escaped) = self.rest.strip_prefix('\\') else { break };
            let mut characters = escaped.chars();
            literal.push(characters.next().ok_or_else(|| self.error("\\ escapes nothing"))?);
            self.rest = characters.as_str();
        }
        if is_quoted && !self.eat('"') {
            return Err(self.error_at(start, "this \" is never closed"));
        }
        Ok(literal)
    }

    fn distance(&mut self) -> Parsed<Option<u32>> {
        let start = self.rest;
        let digits = Some(self.number()).filter(|digits| !digits.is_empty());
        let distance = digits.map(str::parse).transpose();
        distance.map_err(|_| self.error_at(start, "expected a whole number after ~"))
    }

    /// All that is meant as the number after `^` or `~`, so that `a^2x` is an error.
    fn number(&mut self) -> &'t str {
        self.take_while(|character| !ends_word(character))
    }

    fn operator(&mut self, spellings: &[&str]) -> bool {
        self.after_operator(spellings).map(|rest| self.rest = rest).is_some()
    }

    fn after_operator(&self, spellings: &[&str]) -> Option<&'t str> {
        let rest = self.rest.trim_start();
        let mut remainders = spellings.iter().filter_map(|spelling| rest.strip_prefix(spelling));
        remainders.find(|after| after.chars().next().is_none_or(ends_word))
    }

    fn at_group_end(&mut self) -> bool {
        self.skip_space();
        self.rest.is_empty() || self.rest.starts_with(')')
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn eat(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'t str {
        let length = self.rest.find(|character| !belongs(character)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn error(&self, cause: &str) -> QueryError {
        self.error_at(self.rest, cause)
    }

    fn error_at(&self, rest: &str, cause: impl Into<String>) -> QueryError {
        let column = self.text[..self.text.len() - rest.len()].chars().count() + 1;
        QueryError::Syntax { column, cause: cause.into() }
    }
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || matches!(character, '(' | ')' | '"' | '^' | '~')
}

fn bound(end: Option<String>, inclusive: bool) -> Bound<String> {
    end.map_or(Bound::Unbounded, if inclusive { Bound::Included } else { Bound::Excluded })
}
