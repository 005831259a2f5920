//! `search` and `get`.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexSet;
use serde_json::{Value, json, value::RawValue};
use ysearch_proto::v1::{
    self, Consistency, Document, FieldNames, GetDocumentRequest, Highlight, Hit, Query,
    SearchRequest, SearchResponse, VectorQuery, query::Form,
};

use super::Namespace;
use crate::{
    client::{Client, call},
    output::{self, Members, Table, counted},
};

/// A table is for skimming; `get` and `--json` give whole values.
const MAX_CELL_WIDTH: usize = 160;
const SNIPPET_LEAD_BYTES: usize = 16;

#[derive(Debug, clap::Args)]
pub struct Search {
    #[command(flatten)]
    namespace: Namespace,
    /// In the query language, or a JSON tree [default: everything]
    #[arg(allow_hyphen_values = true, value_parser = parse_query)]
    query: Option<Query>,
    /// Words as a person typed them, with no syntax
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    text: Option<String>,
    /// How the words of --text are joined
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    operator: Operator,
    /// The last word of --text may be unfinished
    #[arg(long)]
    prefix_last: bool,
    /// Where bare words look [default: every indexed text field]
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',')]
    search_fields: Vec<String>,
    /// Narrow the hits without changing their scores
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true, value_parser = parse_query)]
    filter: Option<Query>,
    /// Rank by cosine, as in embedding=[0.1,0.7]; beside a query, fuse the two rankings
    #[arg(long, value_name = "FIELD=[NUMBER,…]", value_parser = parse_vector)]
    vector: Option<VectorQuery>,
    /// Scan only this many cells of each segment, which is faster and not exact
    #[arg(long, value_name = "N", requires = "vector")]
    probes: Option<u32>,
    /// How many hits [default: 10]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// The stored fields to show [default: all but vectors]
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',')]
    fields: Option<Vec<String>>,
    /// Order by these fields, each descending with a - in front
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',', allow_hyphen_values = true)]
    sort: Vec<String>,
    /// Count the matches under each of a field's ten most frequent values
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',')]
    facet: Vec<String>,
    /// Aggregations as the HTTP API takes them
    #[arg(long, value_name = "JSON", conflicts_with = "facet")]
    aggregations: Option<String>,
    /// Add snippets to what --json prints; a table always has them
    #[arg(long)]
    highlight: bool,
    /// Show what each score is made of
    #[arg(long)]
    explain: bool,
    /// Count all matches
    #[arg(long)]
    count: bool,
    /// Continue from a page that --json printed
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    #[command(flatten)]
    freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Operator {
    #[default]
    Or,
    And,
}

/// Which generation a read sees.
#[derive(Debug, clap::Args)]
struct Freshness {
    /// Read an earlier generation, by its number or a snapshot's name
    #[arg(long, value_name = "GENERATION")]
    at: Option<String>,
    /// Read at least this generation, which a write printed
    #[arg(long, value_name = "GENERATION")]
    min_generation: Option<u64>,
    /// See every write that was answered before
    #[arg(long)]
    strong: bool,
}

impl Freshness {
    fn consistency(&self) -> i32 {
        if self.strong { Consistency::Strong } else { Consistency::Eventual }.into()
    }
}

/// No query in the language starts with `{`. One that starts with `--` is a mistyped option.
pub(super) fn parse_query(text: &str) -> Result<Query, &'static str> {
    if text.starts_with("--") {
        return Err("there is no such option");
    }
    let form = if text.trim_start().starts_with('{') { Form::TreeJson } else { Form::Language };
    Ok(Query { form: Some(form(text.to_owned())) })
}

fn parse_vector(text: &str) -> Result<VectorQuery, &'static str> {
    let parts = text
        .rsplit_once('=')
        .and_then(|(field, json)| Some((field, serde_json::from_str(json).ok()?)));
    let (field, values) = parts.ok_or("expected a field, = and a JSON array of numbers")?;
    Ok(VectorQuery { field: field.to_owned(), values, ..VectorQuery::default() })
}

impl Search {
    pub async fn run(self, client: &Client) -> Result<()> {
        let operator = match self.operator {
            Operator::Or => v1::Operator::Or,
            Operator::And => v1::Operator::And,
        };
        let named = |names: Vec<String>| names.into_iter().filter(|name| !name.is_empty());
        let facet = |field: &String| (field.clone(), json!({"terms": {"field": field}}));
        let facets = (!self.facet.is_empty())
            .then(|| Value::from_iter(self.facet.iter().map(facet)).to_string());
        let request = SearchRequest {
            namespace: self.namespace.name(),
            query: self.query,
            text: self.text,
            operator: operator.into(),
            prefix_last: self.prefix_last,
            search_fields: self.search_fields,
            filter: self.filter,
            vector: self.vector.map(|vector| VectorQuery { probes: self.probes, ..vector }),
            limit: self.limit,
            fields: self.fields.map(|names| FieldNames { names: named(names).collect() }),
            count: self.count,
            sort: self.sort,
            aggregations_json: self.aggregations.or(facets),
            highlight: self.highlight || !client.json,
            explain: self.explain,
            cursor: self.cursor,
            consistency: self.freshness.consistency(),
            min_generation: self.freshness.min_generation,
            at: self.freshness.at,
            ..SearchRequest::default()
        };
        let reply = call!(client, search.search(request)).await?;
        if client.json { output::print(serde_json::to_string(&reply)?) } else { show_hits(&reply) }
    }
}

fn show_hits(reply: &SearchResponse) -> Result<()> {
    if !reply.hits.is_empty() {
        let table = hit_table(&reply.hits)?;
        let (rendered, left_out) = table.render_fitted(2);
        output::print(rendered)?;
        if !left_out.is_empty() {
            output::note(format_args!("no room for {}; choose with --fields", left_out.join(", ")));
        }
    }
    for hit in &reply.hits {
        if let Some(parts) = &hit.explanation_json {
            let title = format!("score of {}", hit.key);
            output::print(object_table(&title, &serde_json::from_str::<Vec<_>>(parts)?))?;
        }
    }
    for (name, result) in members_of(reply.aggregations_json.as_deref().unwrap_or_default())? {
        let result = members_of(result.get())?;
        let rows =
            result.get("buckets").map(|rows| serde_json::from_str(rows.get())).transpose()?;
        output::print(object_table(&name, &rows.unwrap_or_else(|| vec![result])))?;
    }
    if let Some(total) = reply.total {
        output::print(format_args!("total: {total}"))?;
    }
    reply.stale.iter().for_each(|cause| output::note(format_args!("may be stale: {cause}")));
    let hits = counted(reply.hits.len() as u64, "hit");
    output::note(format_args!(
        "{hits} in {:.2} ms, generation {}",
        reply.took_ms, reply.generation
    ));
    Ok(())
}

fn hit_table(hits: &[Hit]) -> Result<Table> {
    let fields = hits.iter().map(|hit| members_of(&hit.fields_json)).collect::<Result<Vec<_>>>()?;
    let mut names = IndexSet::<&String>::from_iter(fields.iter().flat_map(Members::keys));
    names.extend(hits.iter().flat_map(|hit| &hit.unavailable));
    let cell = |hit: &Hit, fields: &Members, name: &String| match fields.get(name) {
        Some(value) => text_of(value),
        None if hit.unavailable.contains(name) => "(unavailable)".to_owned(),
        None => String::new(),
    };
    let rows = || hits.iter().zip(&fields);
    let key =
        names.iter().position(|name| rows().all(|(hit, all)| cell(hit, all, name) == hit.key));
    let key = key.and_then(|at| names.shift_remove_index(at)).map_or("key", String::as_str);

    let mut table = Table::new(["score", key].into_iter().chain(names.iter().map(|name| &***name)));
    for (hit, fields) in rows() {
        let cells = names.iter().map(|name| {
            let found = hit.highlights.iter().find(|found| found.field == **name);
            let whole = cell(hit, fields, name);
            let shown = found.map_or_else(|| output::plain(&whole), |found| snippet(found, &whole));
            console::truncate_str(&shown, MAX_CELL_WIDTH, "…").into()
        });
        table.add_styled(
            [format!("{:.3}", hit.score), output::plain(&hit.key)].into_iter().chain(cells),
        );
    }
    Ok(table)
}

/// The snippet with its marks in bold, and without what a narrow column would show instead of them.
fn snippet(Highlight { text, offsets, .. }: &Highlight, whole: &str) -> String {
    // A short value is shown whole, with the rest of its list.
    let around = whole.split_once(text).filter(|_| whole.len() <= MAX_CELL_WIDTH / 2);
    let first = offsets.first().filter(|_| around.is_none()).map_or(0, |span| span.start as usize);
    let before = &text[..text.floor_char_boundary(first.saturating_sub(SNIPPET_LEAD_BYTES))];
    let mut at = before.rfind(' ').map_or(before.len(), |space| space + 1);
    let (open, close) = around.unwrap_or((
        if at == 0 && whole.starts_with(text) { "" } else { "…" },
        if whole.ends_with(text) { "" } else { "…" },
    ));
    let mut shown = output::plain(open);
    for span in offsets.iter().map(|span| span.start as usize..span.end as usize) {
        let Some((gap, marked)) = text.get(at..span.start).zip(text.get(span.clone())) else {
            break;
        };
        shown += &format!(
            "{}{}",
            output::plain(gap),
            console::style(output::plain(marked)).bold().yellow()
        );
        at = span.end;
    }
    shown + &output::plain(&text[at..]) + &output::plain(close)
}

/// A row for each object, under a title.
fn object_table(title: &str, rows: &[Members<'_>]) -> String {
    let mut names =
        Vec::from_iter(IndexSet::<&String>::from_iter(rows.iter().flat_map(Members::keys)));
    names.sort_by_key(|name| *name == "count");
    let mut table = Table::new(&names);
    for row in rows {
        table.add(
            names.iter().map(|&name| row.get(name).map(|value| text_of(value)).unwrap_or_default()),
        );
    }
    let body = if rows.is_empty() { "none".to_owned() } else { table.render() };
    format!("\n{}:\n{body}", output::plain(title))
}

pub(super) fn members_of(fields_json: &str) -> Result<Members<'_>> {
    Ok(if fields_json.is_empty() { Members::new() } else { serde_json::from_str(fields_json)? })
}

fn text_of(value: &RawValue) -> String {
    let list = || serde_json::from_str::<Vec<String>>(value.get()).map(|items| items.join(", "));
    serde_json::from_str(value.get()).or_else(|_| list()).unwrap_or_else(|_| value.get().to_owned())
}

#[derive(Debug, clap::Args)]
pub struct Get {
    #[command(flatten)]
    namespace: Namespace,
    #[arg(allow_negative_numbers = true)]
    key: String,
    #[command(flatten)]
    freshness: Freshness,
}

impl Get {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = GetDocumentRequest {
            namespace: self.namespace.name(),
            key: self.key,
            consistency: self.freshness.consistency(),
            min_generation: self.freshness.min_generation,
            at: self.freshness.at,
        };
        client.show(&call!(client, search.get_document(request)).await?, document_table)
    }
}

fn document_table(document: &Document) -> Result<String> {
    let mut table = Table::new(["field", "value"]);
    for (name, value) in members_of(&document.fields_json)? {
        table.add([name, text_of(value)]);
    }
    document.unavailable.iter().for_each(|name| table.add([name, "(unavailable)"]));
    table.add(["_version", &document.version]);
    document
        .payload
        .iter()
        .for_each(|bytes| table.add(["_payload", &BASE64_STANDARD.encode(bytes)]));
    Ok(table.render())
}
