//! Sorts, facets, ranges, prefixes, typos, highlights and large filters, beside tantivy. Our time is
//! the server's `took_ms`, which includes parsing the request and reading the hits' keys.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tantivy::{
    Order, Searcher, TantivyDocument, Term,
    aggregation::AggregationCollector,
    collector::{Count, TopDocs},
    query::{FuzzyTermQuery, Query, QueryParser, TermSetQuery},
    snippet::SnippetGenerator,
    tokenizer::TokenizerManager,
};
use ysearch_bench::{
    clients::language,
    corpus::{self, Article},
    setup::CORPUS,
    table::Table,
    timing::{best_of, wall_time},
};
use ysearch_proto::v1::{self, FieldNames, SearchRequest, SearchResponse, query::Form};

use crate::served::Served;

const QUERIES: usize = 100;
const SET_VALUES: usize = 100_000;

/// One question for both. Each side's answer is reduced to numbers, which must be equal.
struct Case<'a> {
    request: SearchRequest,
    ours: fn(&SearchResponse) -> Option<Vec<f64>>,
    theirs: Box<dyn Fn() -> Result<Vec<f64>> + 'a>,
}

type Row = (&'static str, Inputs, for<'a> fn(&'a Searcher, &str) -> Result<Case<'a>>);

#[derive(Clone, Copy)]
enum Inputs {
    Unions,
    Words,
    Everything,
}

const ROWS: [Row; 13] = [
    ("sort, a union", Inputs::Unions, sort),
    ("sort, everything", Inputs::Everything, sort),
    ("terms facet, a union", Inputs::Unions, terms),
    ("terms facet, everything", Inputs::Everything, terms),
    ("histogram, a union", Inputs::Unions, histogram),
    ("histogram, everything", Inputs::Everything, histogram),
    ("stats, a union", Inputs::Unions, stats),
    ("range facet, a union", Inputs::Unions, range_facet),
    ("range, counted", Inputs::Words, range),
    ("prefix, counted", Inputs::Words, prefix),
    ("fuzzy, counted", Inputs::Words, fuzzy),
    ("highlight, a union", Inputs::Unions, highlight),
    ("filter of 100,000 keys, counted", Inputs::Everything, large_filter),
];

fn rows() -> impl Iterator<Item = &'static Row> {
    ROWS.iter().filter(|(name, ..)| corpus::is_selected(&format!("features: {name}")))
}

pub fn is_selected() -> bool {
    rows().next().is_some()
}

pub fn run(served: &Served, peer: &Searcher) -> Result<()> {
    let table = Table::start("Features, mean µs", "tantivy");
    for (name, inputs, case) in rows() {
        let cases =
            inputs.texts()?.iter().map(|text| case(peer, text)).collect::<Result<Vec<_>>>()?;
        let grpc = served.connect()?;
        for Case { request, ours, theirs } in &cases {
            let fields = Some(FieldNames { names: vec!["words".into()] });
            let reply = grpc.search(SearchRequest { fields, ..request.clone() })?;
            let (ours, theirs) = (ours(&reply).context("another reply")?, theirs()?);
            ensure!(
                ours == theirs,
                "{name}, {:?}: {ours:?}, and tantivy {theirs:?}",
                request.query
            );
        }
        let took = |case: &Case<'_>| {
            Ok(((), Duration::from_secs_f64(grpc.search(case.request.clone())?.took_ms / 1e3)))
        };
        let (_, ours) = best_of(|| cases.iter().map(took).collect())?;
        let (_, theirs) =
            best_of(|| Ok(cases.iter().map(|case| wall_time(&case.theirs)).collect()))?;
        table.cost(name, ours, theirs, Some(1.0));
    }
    Ok(())
}

impl Inputs {
    fn texts(self) -> Result<Vec<String>> {
        let class = match self {
            Self::Unions => "union",
            Self::Words => "term",
            Self::Everything => return Ok(vec!["*".into(); 3]),
        };
        let queries = corpus::queries()?.into_iter().filter(|tagged| tagged.tags == [class]);
        let texts =
            queries.map(|tagged| tagged.query).filter(|text| text.is_ascii() && text.len() > 3);
        Ok(texts.take(QUERIES).collect())
    }
}

fn request(query: &str) -> SearchRequest {
    SearchRequest {
        namespace: CORPUS.into(),
        query: language(query),
        search_fields: vec!["body".into()],
        fields: Some(FieldNames::default()),
        ..SearchRequest::default()
    }
}

fn parse(peer: &Searcher, query: &str) -> Result<Box<dyn Query>> {
    Ok(QueryParser::for_index(peer.index(), vec![peer.schema().get_field("body")?])
        .parse_query(query)?)
}

fn sort<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    let query = parse(peer, text)?;
    Ok(Case {
        request: SearchRequest { sort: vec!["-words".into()], ..request(text) },
        ours: |reply| {
            let fields =
                reply.hits.iter().map(|hit| serde_json::from_str::<Value>(&hit.fields_json));
            fields.map(|fields| fields.ok()?["words"].as_f64()).collect()
        },
        theirs: Box::new(move || {
            let top = TopDocs::with_limit(10).order_by_fast_field::<i64>("words", Order::Desc);
            Ok(peer
                .search(&query, &top)?
                .iter()
                .filter_map(|(words, _)| Some((*words)? as f64))
                .collect())
        }),
    })
}

/// The counts of its buckets, less the empty ones, or else its sum.
fn figures(aggregations: &Value, count: &str) -> Vec<f64> {
    let buckets = aggregations["a"]["buckets"].as_array().into_iter().flatten();
    let counts = buckets.filter_map(|bucket| bucket[count].as_f64()).filter(|count| *count > 0.0);
    counts.chain(aggregations["a"]["sum"].as_f64()).collect()
}

fn aggregation<'a>(peer: &'a Searcher, text: &str, asked: Value) -> Result<Case<'a>> {
    let (query, asked) = (parse(peer, text)?, json!({"a": asked}));
    Ok(Case {
        request: SearchRequest {
            limit: Some(0),
            aggregations_json: Some(asked.to_string()),
            ..request(text)
        },
        ours: |reply| {
            Some(figures(&serde_json::from_str(reply.aggregations_json.as_ref()?).ok()?, "count"))
        },
        theirs: Box::new(move || {
            let collector = AggregationCollector::from_aggs(
                serde_json::from_value(asked.clone())?,
                <_>::default(),
            );
            Ok(figures(&serde_json::to_value(peer.search(&query, &collector)?)?, "doc_count"))
        }),
    })
}

fn terms<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    aggregation(peer, text, json!({"terms": {"field": "source"}}))
}

fn histogram<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    aggregation(peer, text, json!({"histogram": {"field": "words", "interval": 50}}))
}

fn stats<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    aggregation(peer, text, json!({"stats": {"field": "words"}}))
}

fn range_facet<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    let ranges = json!([{"to": 20}, {"from": 20, "to": 100}, {"from": 100}]);
    aggregation(peer, text, json!({"range": {"field": "words", "ranges": ranges}}))
}

/// The top 10 and the count.
fn counted<'a>(
    peer: &'a Searcher,
    request: SearchRequest,
    query: impl Fn() -> Box<dyn Query> + 'a,
) -> Result<Case<'a>> {
    Ok(Case {
        request: SearchRequest { count: true, ..request },
        ours: |reply| Some(vec![reply.total? as f64]),
        theirs: Box::new(move || {
            let both = (TopDocs::with_limit(10).order_by_score(), Count);
            Ok(vec![peer.search(&query(), &both)?.1 as f64])
        }),
    })
}

fn range<'a>(peer: &'a Searcher, word: &str) -> Result<Case<'a>> {
    let from = word.bytes().map(usize::from).sum::<usize>() % 100;
    let text = format!("words:[{from} TO {}]", from + 5 * word.len());
    let query = parse(peer, &text)?;
    counted(peer, request(&text), move || query.box_clone())
}

fn prefix<'a>(peer: &'a Searcher, word: &str) -> Result<Case<'a>> {
    let term = Term::from_field_text(peer.schema().get_field("body")?, &word[..3]);
    let query = move || Box::new(FuzzyTermQuery::new_prefix(term.clone(), 0, true)) as _;
    counted(peer, request(&format!("{}*", &word[..3])), query)
}

fn fuzzy<'a>(peer: &'a Searcher, word: &str) -> Result<Case<'a>> {
    let term = Term::from_field_text(peer.schema().get_field("body")?, word);
    counted(peer, request(&format!("{word}~1")), move || {
        Box::new(FuzzyTermQuery::new(term.clone(), 1, true))
    })
}

fn large_filter<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    let key = |line| Ok(serde_json::from_str::<Article>(line)?.id);
    let corpus = corpus::read("corpus.jsonl")?;
    let keys = corpus
        .lines()
        .step_by((corpus.lines().count() / SET_VALUES).max(1))
        .take(SET_VALUES)
        .map(key)
        .collect::<Result<Vec<_>>>()?;
    let tree = json!({"in": {"field": "id", "values": keys}}).to_string();
    let (filter, id) =
        (Some(v1::Query { form: Some(Form::TreeJson(tree)) }), peer.schema().get_field("id")?);
    let query = move || {
        Box::new(TermSetQuery::new(keys.iter().map(|key| Term::from_field_text(id, key)))) as _
    };
    counted(peer, SearchRequest { filter, ..request(text) }, query)
}

/// How many of the top 10 have a snippet. tantivy marks the words with its own tokenizer.
fn highlight<'a>(peer: &'a Searcher, text: &str) -> Result<Case<'a>> {
    let (query, body) = (parse(peer, text)?, peer.schema().get_field("body")?);
    let tokenizer = TokenizerManager::default().get("default").context("no tokenizer")?;
    let words = text.split(' ').map(|word| (word.to_owned(), 1.0)).collect();
    let marker = SnippetGenerator::new(words, tokenizer, body, 150);
    Ok(Case {
        request: SearchRequest { highlight: true, ..request(text) },
        ours: |reply| {
            Some(vec![reply.hits.iter().filter(|hit| !hit.highlights.is_empty()).count() as f64])
        },
        theirs: Box::new(move || {
            let mut marked = 0;
            for (_, address) in peer.search(&query, &TopDocs::with_limit(10).order_by_score())? {
                marked += u8::from(
                    !marker.snippet_from_doc(&peer.doc::<TantivyDocument>(address)?).is_empty(),
                );
            }
            Ok(vec![marked.into()])
        }),
    })
}
